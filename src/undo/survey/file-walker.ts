import { lstatSync, opendirSync, realpathSync } from "node:fs";
import { systemCodeOf } from "../../common/errors.js";
import { type FileType, fileTypeOf } from "../../common/git/blob-id.js";
import type { Task } from "../task.js";
import { pathIn } from "../working-directory.js";
import type { FileCoverage } from "./survey-batch.js";

/** The metadata that shows whether a file has changed. */
export interface FileState {
  readonly type: FileType;
  readonly ino: number;
  readonly size: number;
  readonly mtimeMs: number;
  readonly ctimeMs: number;
  readonly birthtimeMs: number;
  /** From the tracker: its content's SHA-1 as a git blob, and whether undo has that content. */
  readonly id?: string | undefined;
  readonly coverage?: FileCoverage | undefined;
}

/** For a file that is only in git's index, or that cannot be looked up. */
export const NO_STATE: FileState = { type: "other", ino: 0, size: 0, mtimeMs: 0, ctimeMs: 0, birthtimeMs: 0 };

const isAbsence = (error: unknown): boolean => ["ENOENT", "ENOTDIR"].includes(systemCodeOf(error) ?? "");

/** Finds the files that a loss count is about, in the tracker or, without one, in the daemon. */
export class FileWalker {
  /** `onDoubt` is called when something cannot be read, so that there may be more files. */
  constructor(private readonly onDoubt: () => void) {}

  /** Like `lstat`, it does not follow a symlink at the end of the path. */
  stateOf(path: string): FileState | "directory" | undefined {
    const stats = this.#attempt(() => lstatSync(path, { throwIfNoEntry: false }));
    // The name is not UTF-8, so it cannot be looked up, and it may be a directory.
    if (!stats && path.includes("\uFFFD")) {
      this.onDoubt();
      return NO_STATE;
    }
    if (!stats || stats.isDirectory()) return stats && "directory";
    const { ino, size, mtimeMs, ctimeMs, birthtimeMs } = stats;
    return { type: fileTypeOf(stats), ino, size, mtimeMs, ctimeMs, birthtimeMs };
  }

  realPathOf(path: string): string | undefined {
    return this.#attempt(() => realpathSync.native(path));
  }

  *namesIn(directory: string): Task<string[]> {
    const names: string[] = [];
    const entries = this.#attempt(() => opendirSync(directory, { bufferSize: 256 }));
    const next = (): string | undefined => this.#attempt(() => entries?.readSync()?.name);
    try {
      for (let name = next(); name !== undefined; name = next()) if (names.push(name) % 256 === 0) yield;
    } finally {
      entries?.closeSync();
    }
    return names;
  }

  /** Visits the files at `paths` and, with `deep`, those under them. A directory's files come one after the other. */
  *walk(paths: readonly string[], deep: boolean, onFile: (path: string, state: FileState) => void): Task {
    const directories: string[] = [];
    const visit = (path: string): void => {
      const state = this.stateOf(path);
      if (state && state !== "directory") onFile(path, state);
      else if (state && deep) directories.push(path);
    };
    for (const path of paths) yield visit(path);
    for (let directory = directories.pop(); directory !== undefined; directory = directories.pop())
      for (const name of yield* this.namesIn(directory)) yield visit(pathIn(directory, name));
  }

  #attempt<T>(read: () => T): T | undefined {
    try {
      return read();
    } catch (error) {
      if (!isAbsence(error)) this.onDoubt();
      return undefined;
    }
  }
}
