import { setTimeout as sleep } from "node:timers/promises";
import { GateError } from "../../common/errors.js";

/** The error is delayed this long, so that calls sent in one batch with the first are refused too. */
const BATCH_MS = 250;

/** Refuses calls that would run in another directory than their agent expects, until that has been reported to it. */
export class WrongDirectoryError extends GateError {
  readonly #batch = sleep(BATCH_MS);
  #onReported: (() => void) | undefined;

  constructor(why: string, whereNow: string, onReported: () => void) {
    super("stale", {
      what: "Nothing ran.",
      why,
      next: `${whereNow} Change to the directory that you need, and call again.`,
    });
    this.#onReported = onReported;
  }

  /** A cancelled call does not count, since its result never reaches the agent. */
  async markReported(signal: AbortSignal): Promise<void> {
    await this.#batch;
    if (signal.aborted) return;
    this.#onReported?.();
    this.#onReported = undefined;
  }
}
