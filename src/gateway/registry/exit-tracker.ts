import { constants } from "node:os";

export type ExitReason = "exited" | "killed" | "signaled" | "timeout";

/** A shell reports death by a signal as 128 plus the signal's number. */
const codeFor = (signal: NodeJS.Signals): number => 128 + constants.signals[signal];

/** Remembers what the gateway did to end a terminal, in order to explain its exit code. */
export class ExitTracker {
  #signal: NodeJS.Signals | undefined;
  #hasTimedOut = false;

  noteSignal(signal: NodeJS.Signals): void {
    this.#signal = signal;
  }

  noteTimeout(): void {
    this.#hasTimedOut = true;
  }

  reasonFor(exitCode: number | undefined): ExitReason {
    if (this.#hasTimedOut) return "timeout";
    if (exitCode === codeFor("SIGKILL")) return "killed";
    return this.#signal && exitCode === codeFor(this.#signal) ? "signaled" : "exited";
  }
}
