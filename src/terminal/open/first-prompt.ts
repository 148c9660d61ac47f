import { mkdirSync, mkdtempSync, realpathSync } from "node:fs";
import { basename, join } from "node:path";
import { GateError } from "../../common/errors.js";
import { printable } from "../../common/text/printable.js";
import type { LiveTerminal } from "../live-terminal.js";
import type { TerminalOptions, TerminalOutcome, WaitOptions } from "../terminal-types.js";
import { NO_TMUX_SOCKET } from "./environment.js";

/** Start-up files that take longer, or ask a question, leave the terminal `running`, to be read and answered. */
const START_UP_MS = 15_000;
/** Longer than ssh tries to connect. */
const LOGIN_MS = 25_000;
const SHOWN_BYTES = 600;

export const startUpWait = (
  signal: AbortSignal = new AbortController().signal,
  waitMs: number = START_UP_MS,
): WaitOptions => ({
  waitMs,
  signal,
  maxBytes: SHOWN_BYTES,
});

export function newFolder({ folder }: TerminalOptions): string {
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  return realpathSync(mkdtempSync(join(folder, "terminal-")));
}

/** Closes a terminal that could not start, and throws why. */
export function awaitFirstPrompt(
  terminal: LiveTerminal,
  options: TerminalOptions,
): ReturnType<LiveTerminal["started"]> {
  return terminal.started(startUpWait(options.stopWaiting, options.ssh && LOGIN_MS)).catch(async (error) => {
    await terminal.close();
    throw error;
  });
}

export const earlyExitError = ({ exit_code, output }: TerminalOutcome): GateError =>
  new GateError("unavailable", {
    what: "No terminal was opened.",
    why: `The shell ended with code ${exit_code} before its first prompt${output ? `, after "${printable(output)}"` : ""}.`,
    next: "Make its start-up files skip their exit or exec when PTYGATE_TERMINAL is set, or choose another shell.",
  });

/** What the user's start-up files ended in, in place of the shell's prompt. */
export const replacementShellOf = ({
  status,
  output,
  usurper,
}: TerminalOutcome & { usurper?: string }): string | undefined =>
  status === "exited" && output.includes(NO_TMUX_SOCKET) ? "tmux" : usurper;

export const skippedFilesNotice = (usurper: string): string =>
  `The user's shell start-up files were skipped, because they end in a ${printable(basename(usurper))} that cannot be driven. They can leave the cause out when PTYGATE_TERMINAL is set.`;
