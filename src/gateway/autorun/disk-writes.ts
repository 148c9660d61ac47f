import { tryOrUndefined } from "../../common/errors.js";
import { exists } from "../../common/impersonation.js";
import { readProcFile } from "../../common/process/procfs.js";
import type { QuietPeriod } from "../../undo/autorun/messages.js";
import { describeThreads, diskWritesOf } from "../undo/process-activity.js";

/** Reading the counters costs about a millisecond for a development server. */
const SAMPLE_MS = 500;
/** Process ids must have no time to wrap around. */
const MAX_AGE_MS = 1500;
const MAX_NEW_PIDS = 64;

const newestPid = (): number =>
  Number(tryOrUndefined(() => readProcFile("/proc/loadavg").toString("latin1").split(" ")[4]));

interface Sample {
  readonly sinceMs: number;
  readonly takenAt: number;
  readonly newestPid: number;
  readonly counters: string;
}

/**
 * Finds the times in which the sandboxes wrote nothing to a disk, although a server's timers ran. A process that has
 * come and gone may have left no trace in their counters, so any such process on the machine ends that time.
 */
export class DiskWrites {
  #last: Sample | undefined;

  /** `roots`: the first process of each sandbox, or undefined if an agent has a process outside them. */
  constructor(
    private readonly roots: () => readonly number[] | undefined,
    private readonly isMonitor: (pid: number) => boolean = () => false,
  ) {}

  /** Cheap unless a process has started, or the last sample is old. */
  sample(): void {
    const last = this.#last;
    if (!last || performance.now() - last.takenAt > SAMPLE_MS || newestPid() !== last.newestPid) this.#update();
  }

  reset(): void {
    this.#last = undefined;
  }

  /** The time up to now, if there is one. */
  quietPeriod(): QuietPeriod | undefined {
    const last = this.#last;
    const untilMs = Date.now();
    if (!last || !this.#areAllAlive(last.newestPid, newestPid())) return undefined;
    return this.#update() ? { sinceMs: last.sinceMs, untilMs } : undefined;
  }

  #areAllAlive(after: number, upTo: number): boolean {
    if (!(upTo >= after && upTo - after <= MAX_NEW_PIDS)) return false;
    for (let pid = after + 1; pid <= upTo; pid++) if (!exists(`/proc/${pid}`)) return false;
    return true;
  }

  /** Returns whether the quiet period goes on. */
  #update(): boolean {
    const last = this.#last;
    const roots = this.roots() ?? [];
    const pid = newestPid();
    // Only root can read the counters of bubblewrap and of a job monitor, and neither writes.
    const counterOf = (process: number, thread: string): string | undefined => {
      if (roots.includes(process) || this.isMonitor(process) || `${process}` !== thread) return "";
      const bytes = diskWritesOf(process);
      return bytes && `${process}:${bytes}`;
    };
    const counters = describeThreads(roots, () => false, counterOf);
    const takenAt = performance.now();
    const goesOn =
      !!last &&
      last.counters === counters &&
      takenAt - last.takenAt < MAX_AGE_MS &&
      this.#areAllAlive(last.newestPid, pid);
    const sinceMs = goesOn ? last.sinceMs : Date.now();
    this.#last = counters === undefined ? undefined : { sinceMs, takenAt, newestPid: pid, counters };
    return goesOn;
  }
}
