import { setTimeout as sleep } from "node:timers/promises";
import { GateError } from "../../common/errors.js";

/** The answer waits this long, so that the calls that were sent together with the first are refused too. */
const BATCH_MS = 250;

/** Refuses calls that would run in another directory than their agent expects, until it has been told so. */
export class WrongDirectoryError extends GateError {
  readonly #batch = sleep(BATCH_MS);
  #onTold: (() => void) | undefined;

  constructor(why: string, now: string, onTold: () => void) {
    super("stale", {
      what: "Nothing ran.",
      why,
      next: `${now} Change to the directory that you need, and call again.`,
    });
    this.#onTold = onTold;
  }

  /** A call that was cancelled tells nobody. */
  async markReported(signal: AbortSignal): Promise<void> {
    await this.#batch;
    if (signal.aborted) return;
    this.#onTold?.();
    this.#onTold = undefined;
  }
}
