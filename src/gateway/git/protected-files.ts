import { closeSync, constants, fstatSync, lstatSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { tryOrUndefined } from "../../common/errors.js";
import { openRegularFile } from "../../common/fs/regular-files.js";
import { blobHash, type ListedEntry, parseIndexListing, SUBMODULE_MODE } from "../../common/git-index.js";
import { isWithin } from "../../policy/paths/path-glob.js";
import type { Repository } from "./repository.js";

/** Hashing blocks the daemon. Past this much, a file whose timestamp has changed counts as modified. */
const MAX_HASHED_BYTES = 16 * 1024 * 1024;
const NS = 1_000_000_000n;
const LIST_NAMES = ["-r", "--name-only", "--no-renames", "--ignore-submodules"];

export type Files = readonly string[];

export const union = async (...lists: (Files | Promise<Files>)[]): Promise<Files> => (await Promise.all(lists)).flat();

export function intersection(files: Files, others: Files): Files {
  const kept = new Set(others);
  return files.filter((file) => kept.has(file));
}

/** Git's view of the files at or below a work tree's protected paths. All paths are relative to its top. */
export class ProtectedFiles {
  #index: Promise<ListedEntry[]> | undefined;
  #hashedBytes = 0;

  constructor(
    readonly repository: Repository,
    readonly roots: Files,
    private readonly hiddenRoots: Files,
  ) {}

  /** The files that differ between two commits. */
  async between(from: string | undefined, to: string | undefined): Promise<Files> {
    return from && to && from !== to
      ? this.repository.queryPaths(["diff-tree", ...LIST_NAMES, from, to], this.roots)
      : [];
  }

  /** The files in which the index differs from a commit. */
  async stagedAgainst(commit: string | undefined): Promise<Files> {
    return commit ? this.repository.queryPaths(["diff-index", "--cached", ...LIST_NAMES, commit], this.roots) : [];
  }

  /** The files that any of these commits, or ranges of them, changes. */
  async changedBy(revisions: Files, ...options: string[]): Promise<Files> {
    const input = `${revisions.filter((one) => /^[^-\n].*$/.test(one)).join("\n")}\n`;
    const commits = await this.repository.query(["rev-list", "--no-walk", ...options, "--stdin"], input);
    if (!commits) return [];
    this.repository.inputs.push(commits);
    const args = ["diff-tree", "--stdin", "--root", "-m", "--no-commit-id", ...LIST_NAMES] as const;
    return this.repository.queryPaths(args, this.roots, commits);
  }

  untracked(...options: string[]): Promise<Files> {
    return this.repository.queryPaths(["ls-files", "--others", ...options], this.roots);
  }

  async tracked(): Promise<Files> {
    return (await this.#entries()).map(({ path }) => path);
  }

  /** Tracked files that look changed or deleted to git in the sandbox, whatever their content. */
  async hidden(): Promise<Files> {
    if (this.hiddenRoots.length === 0) return [];
    return (await this.#checkedEntries()).map(({ path }) => path).filter((path) => this.#isHidden(path));
  }

  /** Untracked files that git will see too, once the hidden directories that contain `files` are opened. */
  untrackedBeside(files: Files, ...options: string[]): Promise<Files> {
    const roots = this.hiddenRoots.filter((root) => files.some((file) => isWithin(`/${file}`, `/${root}`)));
    return this.repository.queryPaths(["ls-files", "--others", ...options], roots);
  }

  async modified(): Promise<Files> {
    return (await this.#checkedEntries()).filter((entry) => this.#isModified(entry)).map(({ path }) => path);
  }

  uncommitted(): Promise<Files> {
    return union(this.stagedAgainst("HEAD"), this.modified());
  }

  /** What a hard reset to `commit` rewrites. With no commit, it restores from the index. */
  resetTo(commit: string | undefined): Promise<Files> {
    return union(this.stagedAgainst(commit), this.stale());
  }

  async inStash(name = "0"): Promise<Files> {
    const stash = await this.repository.resolve(/^\d+$/.test(name) ? `stash@{${name}}` : name);
    return stash ? union(this.between(`${stash}^1`, stash), this.changedBy([`${stash}^3`])) : [];
  }

  /** A forced checkout also rewrites a file that has only been touched. */
  async stale(): Promise<Files> {
    const isTouched = ({ path, ctime, mtime, ino }: ListedEntry): boolean => {
      const stats = this.#statsOf(path);
      return (
        !stats ||
        `${stats.ctimeNs / NS} ${stats.mtimeNs / NS} ${BigInt.asUintN(32, stats.ino)}` !== `${ctime} ${mtime} ${ino}`
      );
    };
    return (await this.#checkedEntries())
      .filter((one) => isTouched(one) || this.#isModified(one))
      .map(({ path }) => path);
  }

  /** The `files` that the command's own pathspecs select. `options` make ls-files search beyond the index. */
  async matching(files: Files, pathspecs: Files | undefined, ...options: string[]): Promise<Files> {
    if (files.length === 0 || !pathspecs?.length) return files;
    const listed = await this.repository.query(["ls-files", "-z", "--full-name", ...options, "--", ...pathspecs]);
    return intersection(files, listed?.split("\0") ?? []);
  }

  #isHidden(path: string): boolean {
    return this.hiddenRoots.some((root) => isWithin(`/${path}`, `/${root}`));
  }

  #statsOf(path: string) {
    return tryOrUndefined(() => lstatSync(join(this.repository.top, path), { bigint: true }));
  }

  /** Excludes submodules, and files marked assume-unchanged or skip-worktree. */
  async #checkedEntries(): Promise<ListedEntry[]> {
    return (await this.#entries()).filter(({ tag = "", mode }) => /[HM]/.test(tag) && mode !== SUBMODULE_MODE);
  }

  #entries(): Promise<ListedEntry[]> {
    this.#index ??= this.repository
      .queryPaths(["ls-files", "-v", "--stage", "--debug"], this.roots)
      .then((parts) => [...parseIndexListing(parts.join("\0"))]);
    return this.#index;
  }

  /** Asking git would run the repository's filters. */
  #isModified({ path, blob, mode, mtime, mtimeNs, size }: ListedEntry): boolean {
    const stats = this.#statsOf(path);
    if (!stats || this.#isHidden(path)) return true;
    if (stats.isFile() && (mode === "100755") !== ((stats.mode & 0o100n) !== 0n)) return true;
    if (`${stats.mtimeNs / NS} ${stats.mtimeNs % NS} ${stats.size}` === `${mtime} ${mtimeNs} ${size}`) return false;
    return tryOrUndefined(() => this.#blobId(path, blob)) !== blob;
  }

  #blobId(path: string, sampleId: string): string | undefined {
    const descriptor = openRegularFile(join(this.repository.top, path), constants.O_RDONLY);
    try {
      this.#hashedBytes += fstatSync(descriptor).size;
      if (this.#hashedBytes > MAX_HASHED_BYTES) return undefined;
      const content = readFileSync(descriptor);
      return blobHash(sampleId, content.length).update(content).digest("hex");
    } finally {
      closeSync(descriptor);
    }
  }
}
