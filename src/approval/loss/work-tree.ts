import { closeSync, constants, openSync, readlinkSync, readSync } from "node:fs";
import { resolve } from "node:path";
import { blobHash, parseIndexListing, SUBMODULE_MODE } from "../../common/git-index.js";
import type { Environment } from "../../common/locations.js";
import { GIT_OPTIONS, GIT_VARIABLES } from "../../common/process/safe-git.js";
import { childOf, type FileState, type Tally } from "./tally.js";

/** Blob ids by absolute path. */
export type Tree = ReadonlyMap<string, string>;

interface IndexEntry {
  readonly blob: string;
  /** Its blob in the last commit. */
  readonly committed: string | undefined;
  readonly isSubmodule: boolean;
  /** The index's cached stat data. The size is NaN where git itself would not trust the cache. */
  readonly size: number;
  readonly mtimeMs: number;
  readonly ctimeMs: number;
}

export interface Index {
  readonly entries: ReadonlyMap<string, IndexEntry>;
  /** Files in the last commit that were removed from the index. */
  readonly removed: Tree;
}

const DIFF_ENTRY = /:\d+ \d+ (\w+) \w+ (\w)\0([^\0]*)\0/g;
const TREE_ENTRY = /\d+ \w+ (\w+)\t([^\0]*)\0/g;

const chunk = Buffer.alloc(256 * 1024);

const millisecondsOf = (seconds = "", nanoseconds = ""): number => Number(seconds) * 1e3 + Number(nanoseconds) / 1e6;

const isSameTime = (one: number, other: number): boolean => Math.abs(one - other) < 0.001;

/** A work tree, read without `git status` or `git diff`, which would run filters that an agent can configure. */
export class WorkTree {
  private constructor(
    readonly tally: Tally,
    private readonly env: Environment,
    readonly root: string,
    readonly objectDirectory: string,
    private readonly indexFile: string,
  ) {}

  /** The work tree that contains `directory`. Undefined if there is none, or git cannot read it. */
  static async at(directory: string, tally: Tally, home?: string): Promise<WorkTree | undefined> {
    const env = { ...GIT_VARIABLES, HOME: home };
    const query = "rev-parse --show-toplevel --absolute-git-dir --git-path objects --git-path index".split(" ");
    const lines = (await tally.output("git", [...GIT_OPTIONS, ...query], directory, env))?.split("\n");
    const [root, gitDir, objects, index] = lines?.length === 5 ? lines : [];
    if (!root || !objects || !index) return undefined;
    // With `core.worktree`, git would not find the repository again from its root.
    const pinned = { ...env, GIT_DIR: gitDir, GIT_WORK_TREE: root };
    return new WorkTree(tally, pinned, root, resolve(directory, objects), resolve(directory, index));
  }

  /** Undefined if it fails. */
  git(args: readonly string[], cwd: string = this.root): Promise<string | undefined> {
    return this.tally.output("git", [...GIT_OPTIONS, ...args], cwd, this.env);
  }

  /** Undefined if `revision` does not name a tree. */
  async tree(revision: string): Promise<Tree | undefined> {
    const listed = await this.git(["ls-tree", "-r", "-z", "--", revision]);
    if (listed === undefined) return undefined;
    const tree = new Map<string, string>();
    for (const [, blob = "", name = ""] of listed.matchAll(TREE_ENTRY)) {
      tree.set(childOf(this.root, name), blob);
      await this.tally.yieldIfDue();
    }
    return tree;
  }

  /** Undefined if it cannot be read. `directory` narrows it, and is relative to the root. */
  async index(directory = "."): Promise<Index | undefined> {
    const written = this.tally.stateOf(this.indexFile);
    const writtenMs = typeof written === "object" ? written.mtimeMs : 0;
    const list = (...args: string[]): Promise<string | undefined> =>
      this.git(["--literal-pathspecs", ...args, "-z", "--", directory]);
    const [listed, staged] = await Promise.all([
      list("ls-files", "--stage", "--debug"),
      // This fails if there is no commit yet.
      list("diff-index", "--cached", "--no-renames", "--ignore-submodules=none", "HEAD"),
    ]);
    if (listed === undefined) return undefined;
    const differing = new Map<string, string | undefined>();
    const removed = new Map<string, string>();
    for (const [, blob = "", status, name = ""] of staged?.matchAll(DIFF_ENTRY) ?? []) {
      if (status === "D") removed.set(childOf(this.root, name), blob);
      else differing.set(name, /^0+$/.test(blob) ? undefined : blob);
      await this.tally.yieldIfDue();
    }
    const entries = new Map<string, IndexEntry>();
    for (const entry of parseIndexListing(listed)) {
      const { mode, blob, stage, path } = entry;
      const ctimeMs = millisecondsOf(entry.ctime, entry.ctimeNs);
      // A file that changed in the clock tick in which the index was written may have changed again since.
      const isTrusted = stage === "0" && entry.flags === "0" && ctimeMs < writtenMs;
      entries.set(childOf(this.root, path), {
        blob,
        committed: staged === undefined || differing.has(path) ? differing.get(path) : blob,
        isSubmodule: mode === SUBMODULE_MODE,
        size: isTrusted ? Number(entry.size) : Number.NaN,
        mtimeMs: millisecondsOf(entry.mtime, entry.mtimeNs),
        ctimeMs,
      });
      await this.tally.yieldIfDue();
    }
    return { entries, removed };
  }

  /** Whether the file's content is one of `blobs`. A file that matches its index `entry` is not read. */
  async hasContent(
    path: string,
    state: FileState,
    blobs: (string | undefined)[],
    entry?: IndexEntry,
  ): Promise<boolean> {
    const [known] = blobs.filter((blob) => blob !== undefined);
    if (known === undefined) return false;
    const isAsCached =
      entry?.size === state.size &&
      isSameTime(entry.mtimeMs, state.mtimeMs) &&
      isSameTime(entry.ctimeMs, state.ctimeMs);
    const blob = isAsCached ? entry.blob : await this.#hashOf(path, state, known);
    return blob !== undefined && blobs.includes(blob);
  }

  async #hashOf(path: string, { type, size }: FileState, sampleId: string): Promise<string | undefined> {
    const hash = blobHash(sampleId, size);
    let descriptor: number | undefined;
    try {
      if (type === "symlink") return hash.update(readlinkSync(path, "buffer")).digest("hex");
      if (type !== "regular") return undefined;
      // A FIFO or a symlink may just have replaced the file.
      descriptor = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOFOLLOW);
      for (let length = readSync(descriptor, chunk); length > 0; length = readSync(descriptor, chunk)) {
        hash.update(chunk.subarray(0, length));
        await this.tally.yieldIfDue();
      }
      return hash.digest("hex");
    } catch {
      await this.tally.yieldIfDue();
      return undefined;
    } finally {
      if (descriptor !== undefined) closeSync(descriptor);
    }
  }
}
