import { setImmediate as nextTurn } from "node:timers/promises";
import type { Environment } from "../../common/locations.js";
import { runChild } from "../../common/process/children.js";
import { type FileState, FileWalker } from "../../undo/survey/file-walker.js";
import type { Task } from "../../undo/task.js";
import { type UndoIndex, type UndoOutage, UndoSurvey } from "./undo-index.js";

/** Other clients are blocked during a slice. */
const SLICE_MS = 4;
/** A walk this short costs less than a question to the tracker, and a command may name thousands of paths. */
const SHORT_WALK_STEPS = 64;

export const isSameState = (one: FileState, other: FileState): boolean =>
  one.ctimeMs === other.ctimeMs && one.mtimeMs === other.mtimeMs && one.size === other.size;

/**
 * One count in progress. It leaves long walks and content ids to the tracker. The rest it reads with synchronous calls,
 * since a service's thread pool runs as root, and in time slices. If `signal` aborts it, what it has collected is a
 * valid lower bound.
 */
export class Tally {
  readonly files = new Map<string, FileState>();
  readonly unrestorable = new Map<string, FileState>();
  mayBeMore = false;
  mayBeFewer = false;
  deletesRepository = false;
  /** The command checks out a `.gitignore` from another commit. */
  changesIgnoreFile = false;
  /** Git's index files that the command rewrites. */
  readonly rewrittenIndexes = new Set<string>();
  /** For each file whose staged version is discarded, the index file that has it. */
  readonly staged = new Map<string, string>();
  readonly #walker = new FileWalker(() => {
    this.mayBeMore = true;
  });
  readonly #survey: UndoSurvey;
  #sliceEnd = 0;

  constructor(
    private readonly signal: AbortSignal,
    undo: UndoIndex | undefined,
  ) {
    this.#survey = new UndoSurvey(undo, signal);
  }

  get outage(): UndoOutage | undefined {
    return this.#survey.outage;
  }

  /** Returns undefined until the slice is over, so that a loop seldom pays for a promise. */
  yieldIfDue(): Promise<void> | undefined {
    if (performance.now() < this.#sliceEnd) return undefined;
    return nextTurn().then(() => {
      this.signal.throwIfAborted();
      this.#sliceEnd = performance.now() + SLICE_MS;
    });
  }

  /** Runs a task in time slices. */
  async run<Result>(task: Task<Result | undefined>): Promise<Result | undefined> {
    try {
      for (let step = task.next(); ; step = task.next()) {
        if (step.done) return step.value;
        const pause = this.yieldIfDue();
        if (pause) await pause;
      }
    } finally {
      task.return(undefined);
    }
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

  stateOf(path: string): FileState | "directory" | undefined {
    return this.#walker.stateOf(path);
  }

  realPathOf(path: string): string | undefined {
    return this.#walker.realPathOf(path);
  }

  async namesIn(directory: string): Promise<string[]> {
    return (await this.run(this.#walker.namesIn(directory))) ?? [];
  }

  /** Puts the files at `paths` in `into` and, with `deep`, every file under them. */
  async collect(paths: readonly string[], deep: boolean, into: Map<string, FileState> = this.files): Promise<void> {
    await this.yieldIfDue();
    const add = (path: string, state: FileState): void => void into.set(path, state);
    const walk = this.#walker.walk(paths, deep, add);
    for (let step = 0; step < SHORT_WALK_STEPS; step++) if (walk.next().done) return;
    try {
      if (this.#survey.mayList && (await this.#survey.walk(paths, deep, add))) this.mayBeMore = true;
      if (!this.#survey.mayList) await this.run(walk);
    } finally {
      walk.return();
    }
  }

  /** Adds what the tracker knows to each state that lacks it. With `mustAsk`, an outage shows even if none does. */
  async identify(files: Map<string, FileState>, mustAsk = false): Promise<void> {
    const paths: string[] = [];
    for (const [path, { coverage }] of files) if (!coverage) paths.push(path);
    if (paths.length === 0 && !mustAsk) return;
    await this.#survey.walk(paths, false, (path, found) => {
      const state = files.get(path);
      if (state)
        files.set(path, { ...state, id: isSameState(state, found) ? found.id : undefined, coverage: found.coverage });
    });
  }

  /** For the kinds of loss that count only unrestorable files. */
  addUnrestorable(path: string, state: FileState): void {
    this.files.set(path, state);
    this.unrestorable.set(path, state);
  }
}

export const isIgnoreFile = (path: string): boolean => path.endsWith("/.gitignore");
