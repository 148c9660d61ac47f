import type { Terminal } from "../terminal.js";
import type { TerminalOptions, TerminalOutcome, WaitOptions } from "../terminal-types.js";

/** Start-up files that take longer, or ask a question, leave the terminal `running`, to be read and answered. */
const START_UP_MS = 15_000;
/** Longer than ssh tries to connect. */
const LOGIN_MS = 25_000;
const MAX_QUOTED_BYTES = 600;

export function startUpWait({ ssh, stopWaiting }: Partial<TerminalOptions> = {}): WaitOptions {
  const signal = stopWaiting ?? new AbortController().signal;
  return { waitMs: ssh ? LOGIN_MS : START_UP_MS, signal, maxBytes: MAX_QUOTED_BYTES };
}

/** Closes a terminal that could not start, and throws the reason. */
export const awaitFirstPrompt = (terminal: Terminal, options: TerminalOptions): Promise<TerminalOutcome> =>
  terminal.started(startUpWait(options)).catch(async (error) => {
    await terminal.close();
    throw error;
  });
