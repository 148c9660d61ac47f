import type { QuietPeriod } from "../../undo/autorun/messages.js";
import { describeThreads, diskWritesOf } from "../undo/process-activity.js";

const SAMPLE_MS = 500;

/**
 * Finds the times in which a wrapped client wrote nothing to a disk. Its screen and timers never sleep, so nothing else
 * tells its edits from a person's or a command's. It is a hint for undo, and no evidence against a hostile agent.
 */
export class OwnWrites {
  #counters: string | undefined;
  #sinceMs = 0;
  #sampledAt = 0;

  /** `supervising` are the processes above the client, topmost last. `except` leaves out a process and its descendants. */
  constructor(
    private readonly supervising: () => readonly number[],
    private readonly except: (pid: number) => boolean,
  ) {}

  sample(): void {
    if (this.#counters === undefined || performance.now() - this.#sampledAt > SAMPLE_MS) this.quietPeriod();
  }

  /** A program has started, which may be gone again before anyone looks. */
  reset(): void {
    this.#counters = undefined;
  }

  /** The time up to now, if there is one. */
  quietPeriod(): QuietPeriod | undefined {
    const supervising = this.supervising();
    const counterOf = (pid: number, thread: string): string | undefined =>
      supervising.includes(pid) || `${pid}` !== thread ? "" : diskWritesOf(pid);
    const untilMs = Date.now();
    const before = this.#counters;
    this.#counters = describeThreads(supervising.slice(-1), this.except, counterOf)?.replace(/,+/g, ",");
    this.#sampledAt = performance.now();
    if (before !== undefined && before === this.#counters) return { sinceMs: this.#sinceMs, untilMs };
    this.#sinceMs = Date.now();
    return undefined;
  }
}
