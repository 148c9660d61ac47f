import { createHash } from "node:crypto";
import { closeSync, constants, openSync, readlinkSync, readSync } from "node:fs";
import { resolve } from "node:path";
import { GIT_OPTIONS, GIT_VARIABLES } from "../../common/git.js";
import type { Environment } from "../../common/locations.js";
import { childOf, type FileState, type Tally } from "./tally.js";

/** Blob ids by absolute path. */
export type Tree = ReadonlyMap<string, string>;

export interface IndexEntry {
  readonly blob: string;
  readonly isSubmodule: boolean;
  /** The file as git last saw it with that content. Absent where git itself would not trust it. */
  readonly cached?: Pick<FileState, "size" | "mtimeMs" | "ctimeMs">;
}

const TREE_ENTRY = /\d+ \w+ (\w+)\t([^\0]*)\0/g;
/** Should git ever print its cache in another form, every file is hashed. */
const INDEX_ENTRY =
  /(\d{6}) (\w+) (\d)\t([^\0]*)\0(?: {2}ctime: (\d+):(\d+)\n {2}mtime: (\d+):(\d+)\n.*\n.*\n {2}size: (\d+)\tflags: 0\n)?/g;

const chunk = Buffer.alloc(256 * 1024);

const millisecondsOf = (seconds = "", nanoseconds = ""): number => Number(seconds) * 1e3 + Number(nanoseconds) / 1e6;

const isSameTime = (one: number, other: number): boolean => Math.abs(one - other) < 0.001;

/** A work tree, read without `git status` or `git diff`, which would run filters that an agent can configure. */
export class WorkTree {
  private constructor(
    private readonly tally: Tally,
    private readonly env: Environment,
    readonly root: string,
    /** The folder that holds its objects. */
    readonly store: string,
    private readonly indexFile: string,
  ) {}

  /** The one that `folder` lies in. Undefined if there is none, or git cannot read it. */
  static async at(folder: string, tally: Tally, home?: string): Promise<WorkTree | undefined> {
    const env = { ...GIT_VARIABLES, HOME: home };
    const query = [
      "rev-parse",
      "--show-toplevel",
      "--absolute-git-dir",
      "--git-path",
      "objects",
      "--git-path",
      "index",
    ];
    const lines = (await tally.output("git", [...GIT_OPTIONS, ...query], folder, env))?.split("\n");
    const [root, gitDir, store, index] = lines?.length === 5 ? lines : [];
    if (!root || !store || !index) return undefined;
    // With `core.worktree`, git would not find the repository again from its root.
    return new WorkTree(
      tally,
      { ...env, GIT_DIR: gitDir, GIT_WORK_TREE: root },
      root,
      resolve(folder, store),
      resolve(folder, index),
    );
  }

  /** Undefined if it fails. */
  git(args: readonly string[], cwd: string = this.root): Promise<string | undefined> {
    return this.tally.output("git", [...GIT_OPTIONS, ...args], cwd, this.env);
  }

  /** Undefined if `revision` names none. `folder` narrows it, and is relative to the root. */
  async tree(revision: string, folder = "."): Promise<Tree | undefined> {
    const listed = await this.git(["--literal-pathspecs", "ls-tree", "-r", "-z", "--", revision, folder]);
    if (listed === undefined) return undefined;
    const tree = new Map<string, string>();
    for (const [, blob = "", name = ""] of listed.matchAll(TREE_ENTRY)) {
      tree.set(childOf(this.root, name), blob);
      await this.tally.pause();
    }
    return tree;
  }

  /** Undefined if it cannot be read. */
  async index(folder = "."): Promise<Map<string, IndexEntry> | undefined> {
    const written = this.tally.stateOf(this.indexFile);
    const writtenMs = typeof written === "object" ? written.mtimeMs : 0;
    const listed = await this.git(["--literal-pathspecs", "ls-files", "-z", "--stage", "--debug", "--", folder]);
    if (listed === undefined) return undefined;
    const index = new Map<string, IndexEntry>();
    for (const [, mode, blob = "", stage, name = "", ...times] of listed.matchAll(INDEX_ENTRY)) {
      const cached = {
        ctimeMs: millisecondsOf(times[0], times[1]),
        mtimeMs: millisecondsOf(times[2], times[3]),
        size: Number(times[4]),
      };
      // A file that changed in the clock tick in which the index was written may have changed again since.
      const isTrusted = stage === "0" && times[4] !== undefined && cached.ctimeMs < writtenMs;
      index.set(childOf(this.root, name), { blob, isSubmodule: mode === "160000", ...(isTrusted && { cached }) });
      await this.tally.pause();
    }
    return index;
  }

  /** Whether the file's content is one of `blobs`. */
  async holds(
    path: string,
    state: FileState,
    entry: IndexEntry | undefined,
    ...blobs: (string | undefined)[]
  ): Promise<boolean> {
    const [known] = blobs.filter((blob) => blob !== undefined);
    if (known === undefined) return false;
    const { cached } = entry ?? {};
    const isAsCached =
      cached?.size === state.size &&
      isSameTime(cached.mtimeMs, state.mtimeMs) &&
      isSameTime(cached.ctimeMs, state.ctimeMs);
    const blob = isAsCached ? entry?.blob : await this.#hashOf(path, state, known.length === 40 ? "sha1" : "sha256");
    return blob !== undefined && blobs.includes(blob);
  }

  async #hashOf(path: string, { isLink, isRegular, size }: FileState, algorithm: string): Promise<string | undefined> {
    const hash = createHash(algorithm).update(`blob ${size}\0`);
    let descriptor: number | undefined;
    try {
      if (isLink) return hash.update(readlinkSync(path, "buffer")).digest("hex");
      if (!isRegular) return undefined;
      // A pipe or a link may just have taken the file's place.
      descriptor = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOFOLLOW);
      for (let length = readSync(descriptor, chunk); length > 0; length = readSync(descriptor, chunk)) {
        hash.update(chunk.subarray(0, length));
        await this.tally.pause();
      }
      return hash.digest("hex");
    } catch {
      await this.tally.pause();
      return undefined;
    } finally {
      if (descriptor !== undefined) closeSync(descriptor);
    }
  }
}
