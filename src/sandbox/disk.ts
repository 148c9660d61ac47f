import { constants, type Dirent, lstatSync, readdirSync, readlinkSync, realpathSync, type Stats } from "node:fs";
import { join } from "node:path";
import { systemCodeOf, tryOrUndefined } from "../common/errors.js";
import { readRegularFile } from "../common/fs/regular-files.js";

/** The kernel's limit for one path, after which it returns ELOOP. */
const MAX_SYMLINKS = 40;
const MAX_TEXT_BYTES = 16 * 1024 * 1024;

export const statsOf = (path: string): Stats | undefined =>
  tryOrUndefined(() => lstatSync(path, { throwIfNoEntry: false }));

/** Also false if `lstat` fails for another reason. */
export const isAbsent = (path: string): boolean =>
  tryOrUndefined(() => !lstatSync(path, { throwIfNoEntry: false })) ?? false;

export const isDirectory = (path: string): boolean => statsOf(path)?.isDirectory() ?? false;

/** The mode of such a path protects nothing from a sandbox's programs, since they can change it. */
export const isOwnedByUser = (path: string): boolean => statsOf(path)?.uid === process.geteuid?.();

/** Undefined if the path does not exist. */
export const realPathOf = (path: string): string | undefined =>
  statsOf(path) && tryOrUndefined(() => realpathSync.native(path));

export const realPathsOf = (paths: readonly string[]): string[] => paths.flatMap((path) => realPathOf(path) ?? []);

interface ResolvedPath {
  /** `closed`: the path leads into a directory that cannot be entered, and `real` is that directory. */
  readonly end: "found" | "absent" | "closed";
  readonly real: string;
  /** The real locations of the symlinks that were followed. */
  readonly symlinks: readonly string[];
}

export function resolveSymlinks(path: string): ResolvedPath {
  const names = path.split("/");
  const symlinks: string[] = [];
  let real = "/";
  for (let name = names.shift(); name !== undefined; name = names.shift()) {
    if (name === "") continue;
    const next = join(real, name);
    try {
      const stats = symlinks.length <= MAX_SYMLINKS && lstatSync(next, { throwIfNoEntry: false });
      if (!stats) return { end: "absent", real: join(next, names.join("/")), symlinks };
      if (stats.isSymbolicLink()) {
        const target = readlinkSync(next);
        symlinks.push(next);
        names.unshift(...target.split("/"));
        if (target.startsWith("/")) real = "/";
      } else real = next;
    } catch (error) {
      if (systemCodeOf(error) === "EACCES") return { end: "closed", real, symlinks };
      return { end: "absent", real: next, symlinks };
    }
  }
  return { end: "found", real, symlinks };
}

/** Undefined if the directory cannot be listed. */
export const entriesIn = (directory: string): Dirent[] | undefined =>
  tryOrUndefined(() => readdirSync(directory, { withFileTypes: true }));

export const namesIn = (directory: string): string[] => entriesIn(directory)?.map(({ name }) => name) ?? [];

/** Reads only a regular file of modest size, since an agent can replace it with a FIFO or a huge file at any time. */
export function readTextOrEmpty(file: string): string {
  if (!statsOf(file)?.isFile()) return "";
  return tryOrUndefined(() => readRegularFile(file, MAX_TEXT_BYTES, constants.O_NOFOLLOW)) ?? "";
}

export const SOCKET_LIST = "/proc/net/unix";

/** The real paths to which open Unix sockets were bound. Anything may be at those paths by now. */
export function boundSockets(): string[] {
  const bound = readTextOrEmpty(SOCKET_LIST).matchAll(/^\S+(?: +\S+){6} (\/.*)$/gm);
  return realPathsOf([...new Set(Array.from(bound, ([, path = ""]) => path))]);
}
