import { lstatSync, opendirSync, realpathSync } from "node:fs";
import { setImmediate as nextTurn } from "node:timers/promises";
import { systemCodeOf } from "../../common/errors.js";
import type { Environment } from "../../common/locations.js";
import { runChild } from "../../common/process/children.js";

/** What tells one state of a file from another. */
export interface FileState {
  readonly isSymlink: boolean;
  readonly isRegular: boolean;
  readonly size: number;
  readonly mtimeMs: number;
  readonly ctimeMs: number;
  readonly birthtimeMs: number;
}

/** For a file that is only in git's index, or that cannot be looked up. */
export const NO_STATE: FileState = {
  isSymlink: false,
  isRegular: false,
  size: 0,
  mtimeMs: 0,
  ctimeMs: 0,
  birthtimeMs: 0,
};

/** Other clients wait while the disk is read. */
const SLICE_MS = 4;

const isAbsence = (error: unknown): boolean => ["ENOENT", "ENOTDIR"].includes(systemCodeOf(error) ?? "");

/**
 * One count in progress. It reads by synchronous calls, since the thread pool of a service has root's rights, and
 * in slices. Whatever it holds when `signal` cuts it short is true as a lower bound.
 */
export class Tally {
  readonly files = new Map<string, FileState>();
  readonly unrestorable = new Map<string, FileState>();
  mayBeMore = false;
  mayBeFewer = false;
  deletesRepository = false;
  /** It takes a `.gitignore` from another commit. */
  changesIgnoreFile = false;
  #sliceEnd = 0;

  constructor(private readonly signal: AbortSignal) {}

  /** Nothing until the slice is over, so that a loop seldom pays for an `await`. */
  yieldIfDue(): Promise<void> | undefined {
    if (performance.now() < this.#sliceEnd) return undefined;
    return nextTurn().then(() => {
      this.signal.throwIfAborted();
      this.#sliceEnd = performance.now() + SLICE_MS;
    });
  }

  /** What a program prints. Undefined if it fails. */
  async output(program: string, args: readonly string[], cwd: string, env: Environment): Promise<string | undefined> {
    try {
      const { output, code } = await runChild(program, args, { cwd, env, signal: this.signal });
      return code === 0 ? output : undefined;
    } catch {
      this.signal.throwIfAborted();
      return undefined;
    }
  }

  /** A last symlink is not followed. */
  stateOf(path: string): FileState | "folder" | undefined {
    const stats = this.#attempt(() => lstatSync(path, { throwIfNoEntry: false }));
    // The name is not UTF-8, so it cannot be looked up, and it may be a whole folder.
    if (!stats && path.includes("\uFFFD")) {
      this.mayBeMore = true;
      return NO_STATE;
    }
    if (!stats || stats.isDirectory()) return stats && "folder";
    const { size, mtimeMs, ctimeMs, birthtimeMs } = stats;
    return { isSymlink: stats.isSymbolicLink(), isRegular: stats.isFile(), size, mtimeMs, ctimeMs, birthtimeMs };
  }

  realPathOf(path: string): string | undefined {
    return this.#attempt(() => realpathSync.native(path));
  }

  async namesIn(folder: string): Promise<string[]> {
    const names: string[] = [];
    const entries = this.#attempt(() => opendirSync(folder, { bufferSize: 256 }));
    try {
      for (let entry = entries?.readSync(); entry; entry = entries?.readSync()) {
        names.push(entry.name);
        await this.yieldIfDue();
      }
    } finally {
      entries?.closeSync();
    }
    return names;
  }

  /** Puts the file at `path` in `into` or, with `deep`, every file under it. */
  async collect(path: string, deep: boolean, into: Map<string, FileState> = this.files): Promise<void> {
    const open = [path];
    for (let next = open.pop(); next !== undefined; next = open.pop()) {
      await this.yieldIfDue();
      const state = this.stateOf(next);
      if (state && state !== "folder") into.set(next, state);
      else if (state && deep) for (const name of await this.namesIn(next)) open.push(childOf(next, name));
    }
  }

  /** For kinds of loss in which only unrestorable files count. */
  addUnrestorable(path: string, state: FileState): void {
    this.files.set(path, state);
    this.unrestorable.set(path, state);
  }

  #attempt<T>(read: () => T): T | undefined {
    try {
      return read();
    } catch (error) {
      this.mayBeMore ||= !isAbsence(error);
      return undefined;
    }
  }
}

export const isIgnoreFile = (path: string): boolean => path.endsWith("/.gitignore");

/** Unlike `join` it leaves `..` alone, which after a symlink is not the folder before it. */
export const childOf = (folder: string, name: string): string => `${folder === "/" ? "" : folder}/${name}`;
