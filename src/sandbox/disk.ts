import {
  closeSync,
  constants,
  type Dirent,
  fstatSync,
  lstatSync,
  openSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  realpathSync,
  type Stats,
} from "node:fs";
import { join } from "node:path";
import { systemCodeOf } from "../common/errors.js";
import { tryOrUndefined } from "../common/process/procfs.js";

/** The kernel follows no more in one path. */
const MAX_SYMLINKS = 40;
const MAX_TEXT_BYTES = 16 * 1024 * 1024;

export const statsOf = (path: string): Stats | undefined =>
  tryOrUndefined(() => lstatSync(path, { throwIfNoEntry: false }));

/** False also where that cannot be told. */
export const isAbsent = (path: string): boolean =>
  tryOrUndefined(() => !lstatSync(path, { throwIfNoEntry: false })) ?? false;

export const isDirectory = (path: string): boolean => statsOf(path)?.isDirectory() ?? false;

/** Then its mode keeps nothing from a sandbox's programs, since they can change it. */
export const isOwnedByUser = (path: string): boolean => statsOf(path)?.uid === process.geteuid?.();

/** Undefined when nothing is there. */
export const realPathOf = (path: string): string | undefined =>
  statsOf(path) && tryOrUndefined(() => realpathSync.native(path));

export const realPathsOf = (paths: readonly string[]): string[] => paths.flatMap((path) => realPathOf(path) ?? []);

export interface ResolvedPath {
  /** `closed`: the path leads into a folder that cannot be entered, and `real` is that folder. */
  readonly end: "found" | "absent" | "closed";
  readonly real: string;
  /** Where the links on the way really lie. */
  readonly symlinks: readonly string[];
}

export function resolveSymlinks(path: string): ResolvedPath {
  const names = path.split("/");
  const links: string[] = [];
  let real = "/";
  for (let name = names.shift(); name !== undefined; name = names.shift()) {
    if (name === "") continue;
    const next = join(real, name);
    try {
      const stats = links.length <= MAX_SYMLINKS && lstatSync(next, { throwIfNoEntry: false });
      if (!stats) return { end: "absent", real: join(next, names.join("/")), symlinks: links };
      if (stats.isSymbolicLink()) {
        const target = readlinkSync(next);
        links.push(next);
        names.unshift(...target.split("/"));
        if (target.startsWith("/")) real = "/";
      } else real = next;
    } catch (error) {
      return systemCodeOf(error) === "EACCES"
        ? { end: "closed", real, symlinks: links }
        : { end: "absent", real: next, symlinks: links };
    }
  }
  return { end: "found", real, symlinks: links };
}

/** Undefined when the folder cannot be listed. */
export const entriesIn = (folder: string): Dirent[] | undefined =>
  tryOrUndefined(() => readdirSync(folder, { withFileTypes: true }));

export const namesIn = (folder: string): string[] => entriesIn(folder)?.map(({ name }) => name) ?? [];

/** Only of a plain file of modest size, since an agent may put a pipe or a huge file in its place at any time. */
export function readTextOrEmpty(file: string): string {
  const flags = constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOFOLLOW;
  const descriptor = statsOf(file)?.isFile() ? tryOrUndefined(() => openSync(file, flags)) : undefined;
  if (descriptor === undefined) return "";
  const text = tryOrUndefined(() => {
    const stats = fstatSync(descriptor);
    return stats.isFile() && stats.size <= MAX_TEXT_BYTES ? readFileSync(descriptor, "utf8") : "";
  });
  closeSync(descriptor);
  return text ?? "";
}
