// inotify does not say who made a change. These show which commands cannot have made it.
import { readdirSync } from "node:fs";
import { tryOrUndefined } from "../../common/errors.js";
import { readProcFile } from "../../common/process/procfs.js";

/** A command with more threads than this is hardly ever idle, and too slow to look at. */
const MAX_THREADS = 200;
const SLEEPING = /^State:\s+[STtZ][\s\S]*^voluntary_ctxt_switches:\s+(\d+)\nnonvoluntary_ctxt_switches:\s+(\d+)/m;

const readText = (path: string): string | undefined => tryOrUndefined(() => readProcFile(path).toString("latin1"));

/** The children of one thread. A shell and the processes that supervise it have only the one. */
export const childrenOf = (pid: number, thread: number | string = pid): number[] =>
  readText(`/proc/${pid}/task/${thread}/children`)?.split(" ").filter(Boolean).map(Number) ?? [];

/**
 * Joins what `describe` says about each thread of these processes and their descendants. Undefined if it has nothing on
 * one. Processes in `except` are left out, with their descendants.
 */
export function describeThreads(
  roots: readonly number[],
  except: (pid: number) => boolean,
  describe: (pid: number, thread: string) => string | undefined,
): string | undefined {
  const states: string[] = [];
  const pids = [...roots];
  for (const pid of pids) {
    const threads = tryOrUndefined(() => readdirSync(`/proc/${pid}/task`));
    if (!threads) return undefined;
    for (const thread of threads) {
      const state = describe(pid, thread);
      if (state === undefined || states.push(state) > MAX_THREADS) return undefined;
      pids.push(...childrenOf(pid, thread).filter((child) => !except(child)));
    }
  }
  return states.length > 0 ? states.join() : undefined;
}

/** Text that changes whenever one of those threads is scheduled. Undefined if one is running, or cannot be seen. */
export const sleepStateOf = (roots: readonly number[], except: (pid: number) => boolean): string | undefined =>
  describeThreads(roots, except, (pid, thread) => {
    const switches = SLEEPING.exec(readText(`/proc/${pid}/task/${thread}/status`) ?? "");
    return switches ? `${thread}:${switches[1]}:${switches[2]}` : undefined;
  });

/** The bytes of file pages that a process has dirtied, with those of the children that it has waited for. */
export const diskWritesOf = (pid: number): string | undefined =>
  /^write_bytes: (\d+)/m.exec(readText(`/proc/${pid}/io`) ?? "")?.[1];

/** Looking costs about a millisecond for a development server. */
const SAMPLE_MS = 500;

/** Whether a command's processes have slept through a change. */
export class SleepWatch {
  #state: string | undefined;
  #sampledAt = Number.NEGATIVE_INFINITY;

  constructor(private readonly stateNow: () => string | undefined) {}

  /** Returns what to call if nothing has changed since. A command that was awake is looked at again sooner. */
  sample(): (() => void) | undefined {
    if (this.#state !== undefined && performance.now() - this.#sampledAt < SAMPLE_MS) return undefined;
    const state = this.stateNow();
    this.#sampledAt = performance.now();
    return () => {
      this.#state = state;
    };
  }

  mayHaveRun(): boolean {
    if (this.#state === undefined) return true;
    if (this.stateNow() === this.#state) return false;
    this.#state = undefined;
    return true;
  }

  /** The command is known to have run. */
  reset(): void {
    this.#state = undefined;
  }
}
