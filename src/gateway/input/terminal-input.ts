import type { ManagedTerminal } from "../registry/managed-terminal.js";
import { PendingInput } from "./pending-input.js";

/**
 * A program in tmux keeps its half-typed line, so the gateway must too, or a command could be split around a rejoin.
 * `before` knows that line only if all of it was typed through there, and arrived.
 */
export function carryPendingInput(held: ManagedTerminal, before: ManagedTerminal | undefined): void {
  // Not `before` itself, which would keep its output in memory for as long as the new one lives.
  const { pendingInput } = before ?? {};
  const { inputId: typist, promptCount = 0 } = before?.terminal ?? {};
  const { terminal } = held;
  const known = (): PendingInput | undefined =>
    terminal.lastInputId === typist
      ? pendingInput?.withPromptCountRebased(promptCount, terminal.promptCount)
      : undefined;
  void terminal.rejoined.then(() => {
    held.pendingInput =
      terminal.lastInputId === undefined ? PendingInput.NONE : (known() ?? PendingInput.unseen(terminal.promptCount));
  });
}
