import { createHash } from "node:crypto";
import { closeSync, constants, fstatSync, lstatSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { openRegularFile } from "../../common/fs/regular-files.js";
import { tryOrUndefined } from "../../common/process/procfs.js";
import { isWithin } from "../../policy/paths/path-glob.js";
import type { Repository } from "./repository.js";

/** Hashing blocks the daemon. Past this much, a file whose timestamp has changed counts as modified. */
const MAX_HASHED_BYTES = 16 * 1024 * 1024;
const NS = 1_000_000_000n;
const NAMES = ["-r", "--name-only", "--no-renames", "--ignore-submodules"];
const INDEX_ENTRY =
  /(?<tag>\S) (?<mode>\d+) (?<id>\w+) \d\t(?<path>[^\0]+)\0 +ctime: (?<ctime>\d+):\d+\s+mtime: (?<mtime>\d+):(?<ns>\d+)\s+dev: \d+\s+ino: (?<ino>\d+)\s+uid: \d+\s+gid: \d+\s+size: (?<size>\d+)/g;

type IndexEntry = Record<"tag" | "mode" | "id" | "path" | "ctime" | "mtime" | "ns" | "ino" | "size", string>;
export type Files = readonly string[];

export const union = async (...lists: (Files | Promise<Files>)[]): Promise<Files> => (await Promise.all(lists)).flat();

export function intersection(files: Files, others: Files): Files {
  const kept = new Set(others);
  return files.filter((file) => kept.has(file));
}

/** What git knows of the files at or below a work tree's protected paths. All paths are from its top. */
export class ProtectedFiles {
  #index: Promise<IndexEntry[]> | undefined;
  #hashedBytes = 0;

  constructor(
    readonly repository: Repository,
    readonly roots: Files,
    private readonly hiddenRoots: Files,
  ) {}

  /** Those that differ between two commits. */
  async between(from: string | undefined, to: string | undefined): Promise<Files> {
    return from && to && from !== to ? this.repository.queryPaths(["diff-tree", ...NAMES, from, to], this.roots) : [];
  }

  /** Those in which the index differs from a commit. */
  async stagedAgainst(commit: string | undefined): Promise<Files> {
    return commit ? this.repository.queryPaths(["diff-index", "--cached", ...NAMES, commit], this.roots) : [];
  }

  /** Those that any of these commits, or ranges of them, changes. */
  async changedBy(revisions: Files, ...options: string[]): Promise<Files> {
    const input = `${revisions.filter((one) => /^[^-\n].*$/.test(one)).join("\n")}\n`;
    const commits = await this.repository.query(["rev-list", "--no-walk", ...options, "--stdin"], input);
    if (!commits) return [];
    this.repository.inputs.push(commits);
    const args = ["diff-tree", "--stdin", "--root", "-m", "--no-commit-id", ...NAMES] as const;
    return this.repository.queryPaths(args, this.roots, commits);
  }

  untracked(...options: string[]): Promise<Files> {
    return this.repository.queryPaths(["ls-files", "--others", ...options], this.roots);
  }

  async tracked(): Promise<Files> {
    return (await this.#entries()).map(({ path }) => path);
  }

  /** Tracked files that git in the sandbox takes for changed or deleted, whatever they hold. */
  async hidden(): Promise<Files> {
    if (this.hiddenRoots.length === 0) return [];
    return (await this.#watched()).map(({ path }) => path).filter((path) => this.#isHidden(path));
  }

  /** Untracked files that git will see too, once the hidden folders that hold `files` are open. */
  untrackedBeside(files: Files, ...options: string[]): Promise<Files> {
    const roots = this.hiddenRoots.filter((root) => files.some((file) => isWithin(`/${file}`, `/${root}`)));
    return this.repository.queryPaths(["ls-files", "--others", ...options], roots);
  }

  async modified(): Promise<Files> {
    return (await this.#watched()).filter((entry) => this.#isModified(entry)).map(({ path }) => path);
  }

  /** A forced checkout also rewrites a file that has only been touched. */
  async stale(): Promise<Files> {
    const isTouched = ({ path, ctime, mtime, ino }: IndexEntry): boolean => {
      const stats = this.#statsOf(path);
      return (
        !stats ||
        `${stats.ctimeNs / NS} ${stats.mtimeNs / NS} ${BigInt.asUintN(32, stats.ino)}` !== `${ctime} ${mtime} ${ino}`
      );
    };
    return (await this.#watched()).filter((one) => isTouched(one) || this.#isModified(one)).map(({ path }) => path);
  }

  /** Those of `files` that the command's own pathspecs select. `options` tell ls-files where else to look. */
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

  /** Without submodules, and the files that git has been told not to look at. */
  async #watched(): Promise<IndexEntry[]> {
    return (await this.#entries()).filter(({ tag, mode }) => /[HM]/.test(tag) && mode !== "160000");
  }

  #entries(): Promise<IndexEntry[]> {
    this.#index ??= this.repository
      .queryPaths(["ls-files", "-v", "--stage", "--debug"], this.roots)
      .then((parts) => Array.from(parts.join("\0").matchAll(INDEX_ENTRY), ({ groups }) => groups as IndexEntry));
    return this.#index;
  }

  /** Git's own answer would run the repository's filters. */
  #isModified({ path, id, mode, mtime, ns, size }: IndexEntry): boolean {
    const stats = this.#statsOf(path);
    if (!stats || this.#isHidden(path)) return true;
    if (stats.isFile() && (mode === "100755") !== ((stats.mode & 0o100n) !== 0n)) return true;
    if (stats.mtimeNs === BigInt(mtime) * NS + BigInt(ns) && stats.size === BigInt(size)) return false;
    return tryOrUndefined(() => this.#blobId(path, id.length === 40 ? "sha1" : "sha256")) !== id;
  }

  #blobId(path: string, algorithm: string): string | undefined {
    const descriptor = openRegularFile(join(this.repository.top, path), constants.O_RDONLY);
    try {
      this.#hashedBytes += fstatSync(descriptor).size;
      if (this.#hashedBytes > MAX_HASHED_BYTES) return undefined;
      const content = readFileSync(descriptor);
      return createHash(algorithm).update(`blob ${content.length}\0`).update(content).digest("hex");
    } finally {
      closeSync(descriptor);
    }
  }
}
