// A running program can replace any directory of the workspace with a symlink. Node has no `openat`, so the tracker
// changes into a directory, checks where it has arrived, and then uses only bare names and calls that do not follow them.
import {
  chmodSync,
  constants,
  fstatSync,
  lchmodSync,
  lstatSync,
  openSync,
  readdirSync,
  realpathSync,
  type Stats,
} from "node:fs";
import { bytesOfPath, fsPath, nameFromBytes } from "../common/fs/file-names.js";
import { O_PATH, withDescriptor } from "../common/fs/regular-files.js";

const { O_DIRECTORY, O_NOCTTY, O_NOFOLLOW, O_NONBLOCK, O_RDONLY } = constants;

const symlinkError = (path: string): Error =>
  Object.assign(new Error(`${path} has become a symlink, or lies behind one`), { code: "ELOOP" });

export const parentOf = (path: string): string => path.slice(0, path.lastIndexOf("/")) || "/";
export const nameOf = (path: string): string => path.slice(path.lastIndexOf("/") + 1);
export const pathIn = (directory: string, name: string): string => `${directory === "/" ? "" : directory}/${name}`;
export const relativeTo = (workspace: string, path: string): string => path.slice(workspace.length + 1) || ".";

/** Throws unless the working directory is then `directory`, with no symlink on the way. */
export function enter(directory: string): void {
  const path = fsPath(directory);
  if (typeof path === "string") {
    process.chdir(path);
    if (process.cwd() !== path) throw symlinkError(directory);
    return;
  }
  // `chdir` takes only UTF-8, and only Linux has other names.
  withDescriptor(openSync(path, O_PATH | O_DIRECTORY), (descriptor) => process.chdir(`/proc/self/fd/${descriptor}`));
  if (!realpathSync.native(".", "buffer").equals(bytesOfPath(directory))) throw symlinkError(directory);
}

export function tryEnter(directory: string): boolean {
  try {
    enter(directory);
    return true;
  } catch {
    return false;
  }
}

/** The tracker must not keep a file system busy. */
export const leave = (): void => process.chdir("/");

export function namesHere(): string[] {
  const names = readdirSync(".");
  return names.some((name) => name.includes("\uFFFD")) ? readdirSync(".", "buffer").map(nameFromBytes) : names;
}

const IF_PRESENT = { throwIfNoEntry: false } as const;

export const statsOf = (name: string): Stats | undefined => lstatSync(fsPath(name), IF_PRESENT);

/** A FIFO may just have replaced the file, and must not block. */
export const openToRead = (name: string): number =>
  openSync(fsPath(name), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);

export function setPermissions(name: string, permissions: number): void {
  if (process.platform !== "linux") {
    lchmodSync(fsPath(name), permissions);
    return;
  }
  withDescriptor(openSync(fsPath(name), O_PATH | O_NOFOLLOW), (descriptor) => {
    if (fstatSync(descriptor).isSymbolicLink()) throw symlinkError(name);
    chmodSync(`/proc/self/fd/${descriptor}`, permissions);
  });
}
