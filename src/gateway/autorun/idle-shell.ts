import { processStatus } from "../../common/process/procfs.js";
import { diskWritesOf, sleepStateOf } from "../undo/process-activity.js";

/** How long a shell may take to draw its prompt. */
const PROMPT_MS = 50;

/** Text that changes when a shell writes to a disk, waits for a child or execs, but not when it draws its prompt. */
function countersOf(pid: number): string {
  const status = processStatus(pid);
  return `${diskWritesOf(pid)} ${status?.childFaults} ${status?.layout}`;
}

const ownSleepStateOf = (pid: number): string | undefined => sleepStateOf([pid], () => true);

/** Whether a shell with no command may have written, as it can from a trap or a prompt hook. */
export class IdleShell {
  /** Undefined until it has run a line. */
  #hasRun: (() => boolean) | undefined;
  #beganAt = 0;

  constructor(private readonly pid: () => number | undefined) {}

  /** The shell has ended a line, and has yet to write its prompt. A checkpoint must follow, or be started by `meanwhile`. */
  begin(meanwhile?: () => void): void {
    const pid = this.pid();
    const counters = pid && countersOf(pid);
    meanwhile?.();
    this.#beganAt = performance.now();
    if (pid) this.#hasRun = () => countersOf(pid) !== counters;
  }

  /** Returns what to call if the workspace is unchanged after this. From then on, the shell must stay asleep. */
  sample(): (() => void) | undefined {
    const pid = this.#hasRun && this.pid();
    if (!pid || performance.now() - this.#beganAt < PROMPT_MS) return undefined;
    const state = ownSleepStateOf(pid);
    return () => {
      this.#hasRun = () => state === undefined || ownSleepStateOf(pid) !== state;
    };
  }

  mayHaveWritten(): boolean {
    return this.#hasRun?.() ?? false;
  }
}
