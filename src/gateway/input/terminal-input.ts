import type { InputReader } from "../../policy/request.js";
import type { Terminal } from "../../terminal/terminal.js";
import { PendingInput, type TypingResult } from "./pending-input.js";

interface InputPreview extends Pick<TypingResult, "interpretations"> {
  /** Adds the keys to the pending line. Returns a function that undoes this. */
  commit(wasApproved: boolean): () => void;
}

/** One terminal's input state: the line that has not been submitted yet, and the order in which callers type. */
export class TerminalInput {
  #pending = PendingInput.NONE;
  #queue: Promise<unknown> = Promise.resolve();
  #typedBytes = 0;

  constructor(private readonly terminal: Terminal) {}

  get pendingLength(): number {
    return this.#pending.length;
  }

  /** How much agents have typed under this daemon. */
  get typedBytes(): number {
    return this.#typedBytes;
  }

  countTyped(keys: string): void {
    this.#typedBytes += Buffer.byteLength(keys);
  }

  /** What `keys` would submit to `reader`. Nothing changes until `commit`. */
  preview(keys: string, reader: InputReader): InputPreview {
    const { promptCount } = this.terminal;
    const { interpretations, afterSending } = this.#pending.type(keys, { reader, promptCount });
    const commit = (wasApproved: boolean): (() => void) => {
      const before = this.#pending;
      this.#pending = afterSending(wasApproved);
      return () => {
        this.#pending = before;
      };
    };
    return { interpretations, commit };
  }

  clearPending(): void {
    this.#pending = PendingInput.NONE;
  }

  /** Runs `work` once all earlier input has been written, and before later input. The caller must handle a rejection. */
  inTurn<T>(work: () => T | Promise<T>): Promise<T> {
    const done = this.#queue.then(work);
    this.#queue = done.catch(() => undefined);
    return done;
  }

  /**
   * A program in tmux keeps its half-typed line, so the gateway must too, or a command could be split around a
   * reconnect. `previous` knows that line only if it was the last to type, and its input arrived.
   */
  restoreAfterRejoin(previous: TerminalInput | undefined): void {
    // The callback must not capture `previous`, which would keep the old terminal's output in memory.
    const pending = previous ? previous.#pending : undefined;
    const { inputId, promptCount = 0 } = previous?.terminal ?? {};
    const { terminal } = this;
    void terminal.rejoined.then(() => {
      if (terminal.lastInputId === undefined) return this.clearPending();
      const known = terminal.lastInputId === inputId ? pending : undefined;
      this.#pending =
        known?.withPromptCountRebased(promptCount, terminal.promptCount) ?? PendingInput.unseen(terminal.promptCount);
    });
  }
}
