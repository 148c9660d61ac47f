import { lstatSync, opendirSync, realpathSync } from "node:fs";
import { setImmediate as nextTurn } from "node:timers/promises";
import { systemCodeOf } from "../../common/errors.js";
import type { Environment } from "../../common/locations.js";
import { runChild } from "../../common/process/children.js";

/** The metadata that shows whether a file has changed. */
export interface FileState {
  readonly type: "regular" | "symlink" | "other";
  readonly size: number;
  readonly mtimeMs: number;
  readonly ctimeMs: number;
  readonly birthtimeMs: number;
}

/** For a file that is only in git's index, or that cannot be looked up. */
export const NO_STATE: FileState = { type: "other", size: 0, mtimeMs: 0, ctimeMs: 0, birthtimeMs: 0 };

/** Other clients are blocked during a slice. */
const SLICE_MS = 4;

const isAbsence = (error: unknown): boolean => ["ENOENT", "ENOTDIR"].includes(systemCodeOf(error) ?? "");

/**
 * One count in progress. It reads with synchronous calls, since a service's thread pool runs as root, and in time
 * slices. If `signal` aborts it, what it has collected is a valid lower bound.
 */
export class Tally {
  readonly files = new Map<string, FileState>();
  readonly unrestorable = new Map<string, FileState>();
  mayBeMore = false;
  mayBeFewer = false;
  deletesRepository = false;
  /** The command checks out a `.gitignore` from another commit. */
  changesIgnoreFile = false;
  #sliceEnd = 0;

  constructor(private readonly signal: AbortSignal) {}

  /** Returns undefined until the slice is over, so that a loop seldom pays for a promise. */
  yieldIfDue(): Promise<void> | undefined {
    if (performance.now() < this.#sliceEnd) return undefined;
    return nextTurn().then(() => {
      this.signal.throwIfAborted();
      this.#sliceEnd = performance.now() + SLICE_MS;
    });
  }

  /** A program's stdout, or undefined if it fails. */
  async output(program: string, args: readonly string[], cwd: string, env: Environment): Promise<string | undefined> {
    try {
      const { output, code } = await runChild(program, args, { cwd, env, signal: this.signal });
      return code === 0 ? output : undefined;
    } catch {
      this.signal.throwIfAborted();
      return undefined;
    }
  }

  /** Like `lstat`, it does not follow a symlink at the end of the path. */
  stateOf(path: string): FileState | "directory" | undefined {
    const stats = this.#attempt(() => lstatSync(path, { throwIfNoEntry: false }));
    // The name is not UTF-8, so it cannot be looked up, and it may be a directory.
    if (!stats && path.includes("\uFFFD")) {
      this.mayBeMore = true;
      return NO_STATE;
    }
    if (!stats || stats.isDirectory()) return stats && "directory";
    const { size, mtimeMs, ctimeMs, birthtimeMs } = stats;
    const type = stats.isFile() ? "regular" : stats.isSymbolicLink() ? "symlink" : "other";
    return { type, size, mtimeMs, ctimeMs, birthtimeMs };
  }

  realPathOf(path: string): string | undefined {
    return this.#attempt(() => realpathSync.native(path));
  }

  async namesIn(directory: string): Promise<string[]> {
    const names: string[] = [];
    const entries = this.#attempt(() => opendirSync(directory, { bufferSize: 256 }));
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
    const pending = [path];
    for (let next = pending.pop(); next !== undefined; next = pending.pop()) {
      await this.yieldIfDue();
      const state = this.stateOf(next);
      if (state && state !== "directory") into.set(next, state);
      else if (state && deep) for (const name of await this.namesIn(next)) pending.push(childOf(next, name));
    }
  }

  /** For the kinds of loss that count only unrestorable files. */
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

/** Unlike `join`, this keeps `..`, which after a symlink is not the lexical parent. */
export const childOf = (directory: string, name: string): string => `${directory === "/" ? "" : directory}/${name}`;
