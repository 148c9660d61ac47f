import { lstatSync, type Stats } from "node:fs";
import { join } from "node:path";
import { tryOrUndefined } from "../../common/errors.js";
import { blobIdAt, fileTypeOf } from "../../common/git/blob-id.js";
import { GIT_MODE, type GitIndexFile, indexKeyOf, pathOfIndexKey } from "../../common/git/index-file.js";
import { isWithin } from "../../policy/paths/path-glob.js";
import { finish } from "../../undo/task.js";
import type { Repository } from "./repository.js";

/** Hashing blocks the daemon. Past this much, a file whose timestamp has changed counts as modified. */
const MAX_HASHED_BYTES = 16 * 1024 * 1024;
const LIST_NAMES = ["-r", "--name-only", "--no-renames", "--ignore-submodules"];

export type Files = readonly string[];

interface Entry {
  readonly path: string;
  readonly index: GitIndexFile;
  readonly position: number;
}

export const union = async (...lists: (Files | Promise<Files>)[]): Promise<Files> => (await Promise.all(lists)).flat();

export function intersection(files: Files, others: Files): Files {
  const kept = new Set(others);
  return files.filter((file) => kept.has(file));
}

/** Git's view of the files at or below a work tree's protected paths. All paths are relative to its top. */
export class ProtectedFiles {
  #entries: Entry[] | undefined;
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

  tracked(): Promise<Files> {
    return this.repository.queryPaths(["ls-files"], this.roots);
  }

  /** Tracked files that look changed or deleted to git in the sandbox, whatever their content. */
  async hidden(): Promise<Files> {
    if (this.hiddenRoots.length === 0) return [];
    return (await this.#select(() => true)).filter((path) => this.#isHidden(path));
  }

  /** Untracked files that git will see too, once the hidden directories that contain `files` are opened. */
  untrackedBeside(files: Files, ...options: string[]): Promise<Files> {
    const roots = this.hiddenRoots.filter((root) => files.some((file) => isWithin(`/${file}`, `/${root}`)));
    return this.repository.queryPaths(["ls-files", "--others", ...options], roots);
  }

  modified(): Promise<Files> {
    return this.#select((entry) => this.#isModified(entry));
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
  stale(): Promise<Files> {
    const isTouched = ({ path, index, position }: Entry): boolean => {
      const stats = this.#statsOf(path);
      return !stats || !index.hasStats(position, stats);
    };
    return this.#select((entry) => isTouched(entry) || this.#isModified(entry));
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

  #statsOf(path: string): Stats | undefined {
    return tryOrUndefined(() => lstatSync(join(this.repository.top, path)));
  }

  /** If the index is too large or damaged, any tracked file may pass `test`, and any root if git cannot list them. */
  async #select(test: (entry: Entry) => boolean): Promise<Files> {
    this.#entries ??= this.#checkedEntries();
    if (this.#entries) return this.#entries.filter(test).map(({ path }) => path);
    const tracked = await this.tracked();
    const isListed = tracked.length > 0 || (await this.repository.query(["ls-files", "--", ".git"])) !== undefined;
    return isListed ? tracked : this.roots;
  }

  /** Excludes submodules, and files marked assume-unchanged or skip-worktree. Undefined if the index cannot be read. */
  #checkedEntries(): Entry[] | undefined {
    const loaded = this.repository.index();
    const index = loaded?.file;
    if (!index) return loaded && [];
    return [...new Set(this.roots.flatMap((root) => [...index.positionsWithin(indexKeyOf(root))]))]
      .filter((position) => index.isChecked(position) && index.modeAt(position) !== GIT_MODE.submodule)
      .sort((one, other) => one - other)
      .map((position) => ({ path: pathOfIndexKey(index.pathAt(position)), index, position }));
  }

  /** Asking git would run the repository's filters. */
  #isModified({ path, index, position }: Entry): boolean {
    const stats = this.#statsOf(path);
    if (!stats || this.#isHidden(path)) return true;
    const isExecutable = index.modeAt(position) === GIT_MODE.executable;
    if (stats.isFile() && isExecutable !== ((stats.mode & 0o100) !== 0)) return true;
    if (index.hasSizeAndTime(position, stats)) return false;
    this.#hashedBytes += stats.size;
    if (this.#hashedBytes > MAX_HASHED_BYTES) return true;
    const blob = index.idAt(position);
    return (
      finish(blobIdAt(join(this.repository.top, path), { type: fileTypeOf(stats), size: stats.size }, blob)) !== blob
    );
  }
}
