// Finds and loads a work tree's index without starting git.
import { constants, fstatSync, lstatSync, readFileSync, readSync, realpathSync, type Stats, statSync } from "node:fs";
import { isAbsolute } from "node:path";
import { systemCodeOf, tryOrUndefined } from "../errors.js";
import { fsPath } from "../fs/file-names.js";
import { openRegularFile, readRegularFile, withDescriptor } from "../fs/regular-files.js";
import { GitIndexFile } from "./index-file.js";

/** About a million files. It limits both one index and the cache. */
export const MAX_INDEX_BYTES = 128 * 1024 * 1024;
const MAX_CACHED_FILES = 64;
const MAX_GITFILE_BYTES = 8192;
const CHECKSUM_BYTES = 20;
/** An idle process gives the memory back. */
const IDLE_MS = 60_000;

export interface GitIndex {
  /** A split index is merged into it. Undefined if nothing was ever staged. */
  readonly file: GitIndexFile | undefined;
  readonly writtenMs: number;
}

interface Loaded {
  readonly version: string;
  /** Undefined if it is damaged. */
  readonly file: GitIndexFile | undefined;
  readonly sharedIndex: string | undefined;
  readonly writtenMs: number;
}

/** By path, the least recently used first. */
const cache = new Map<string, Loaded>();
let idleTimer: NodeJS.Timeout | undefined;

export const clearIndexCache = (): void => cache.clear();

function remember(path: string, loaded: Loaded): void {
  cache.delete(path);
  let bytes = [...cache.values(), loaded].reduce((sum, { file }) => sum + (file?.memoryBytes ?? 0), 0);
  for (const [oldest, { file }] of cache) {
    if (bytes <= MAX_INDEX_BYTES && cache.size < MAX_CACHED_FILES) break;
    cache.delete(oldest);
    bytes -= file?.memoryBytes ?? 0;
  }
  cache.set(path, loaded);
  idleTimer = idleTimer?.refresh() ?? setTimeout(clearIndexCache, IDLE_MS).unref();
}

const withIndexFile = <T>(path: string, work: (descriptor: number, stats: Stats) => T): T =>
  withDescriptor(openRegularFile(fsPath(path), constants.O_RDONLY), (descriptor) => {
    const stats = fstatSync(descriptor);
    if (stats.size > MAX_INDEX_BYTES) throw new Error(`${path} has more than ${MAX_INDEX_BYTES} bytes`);
    return work(descriptor, stats);
  });

const parse = (descriptor: number): GitIndexFile | undefined => GitIndexFile.parse(readFileSync(descriptor));

/** It opens the files even if they are cached, so that on a service the kernel checks each user's right to read them. */
const load = (gitDirectory: string, path: string): Loaded | undefined =>
  withIndexFile(path, (descriptor, { dev, ino, size, mtimeMs, ctimeMs }) => {
    // Two writes in one clock tick can have the same stat data.
    const checksum = Buffer.alloc(CHECKSUM_BYTES);
    readSync(descriptor, checksum, 0, CHECKSUM_BYTES, Math.max(0, size - CHECKSUM_BYTES));
    const version = [gitDirectory, dev, ino, size, mtimeMs, ctimeMs, checksum.toString("hex")].join();
    const known = cache.get(path)?.version === version ? cache.get(path) : undefined;
    const file = known ? known.file : parse(descriptor);
    const loaded = known ?? { version, file, sharedIndex: file?.sharedIndex, writtenMs: mtimeMs };
    if (!loaded.sharedIndex) return loaded;
    const merge = (sharedDescriptor: number): Loaded => {
      const shared = parse(sharedDescriptor);
      return { ...loaded, file: shared && file?.mergedWith(shared) };
    };
    return tryOrUndefined(() => withIndexFile(`${gitDirectory}/${loaded.sharedIndex}`, (at) => known ?? merge(at)));
  });

/** The directory that `root/.git` is, or that it names. Undefined if that is not a git directory. */
export function gitDirectoryOf(root: string): string | undefined {
  return tryOrUndefined(() => {
    let directory = `${root === "/" ? "" : root}/.git`;
    if (!statSync(fsPath(directory)).isDirectory()) {
      const named = /^gitdir: (.+?)[\r\n]*$/s.exec(readRegularFile(fsPath(directory), MAX_GITFILE_BYTES))?.[1];
      if (!named) return undefined;
      directory = realpathSync.native(fsPath(isAbsolute(named) ? named : `${root}/${named}`));
    }
    return lstatSync(fsPath(`${directory}/HEAD`)).isDirectory() ? undefined : directory;
  });
}

/** Undefined if the index is unreadable, damaged, too large or not a regular file. */
export function indexIn(gitDirectory: string, path = `${gitDirectory}/index`): GitIndex | undefined {
  try {
    const loaded = load(gitDirectory, path);
    if (loaded) remember(path, loaded);
    return loaded?.file && { file: loaded.file, writtenMs: loaded.writtenMs };
  } catch (error) {
    return systemCodeOf(error) === "ENOENT" ? { file: undefined, writtenMs: 0 } : undefined;
  }
}

/** The index of the work tree whose top is `root`. Undefined if there is none that can be read. */
export function indexOf(root: string): GitIndex | undefined {
  const gitDirectory = gitDirectoryOf(root);
  return gitDirectory === undefined ? undefined : indexIn(gitDirectory);
}
