import { mkdirSync, mkdtempSync, realpathSync, rmSync } from "node:fs";
import { basename, join } from "node:path";
import { GateError } from "../common/errors.js";
import { visible } from "../common/visible.js";
import type { OpenRequest } from "../policy/request.js";
import { makeErrorPipe } from "./backends/error-pipe.js";
import { openPty } from "./backends/pty.js";
import { HISTORIES, NO_TMUX_SOCKET } from "./environment.js";
import { prepareLaunch } from "./launch.js";
import { LiveTerminal } from "./live-terminal.js";
import { Runner } from "./runner.js";
import type { OpenTerminal, TerminalOptions, Wait } from "./terminal.js";

/** Start-up files that take longer, or ask a question, leave the terminal `running`, to be read and answered. */
const START_UP_MS = 15_000;
const SHOWN_BYTES = 600;

const startUpWait = (signal = new AbortController().signal): Wait => ({
  waitMs: START_UP_MS,
  signal,
  maxBytes: SHOWN_BYTES,
});

export const openTerminal: OpenTerminal = ({ request }, options) => open(request, options);

const withoutUserFiles = (usurper: string): string =>
  `The user's shell start-up files were skipped, because they end in a ${visible(basename(usurper))} that cannot be driven. They can leave the cause out when PTYGATE_TERMINAL is set.`;

async function refuseUnconfined(terminal: LiveTerminal): Promise<never> {
  const { output } = await terminal.read({ view: "history" }, startUpWait());
  await terminal.close();
  throw new GateError("unavailable", {
    what: "No terminal was opened.",
    why: `Its supervisor or sandbox did not start${output ? `: "${visible(output)}"` : ""}.`,
    next: "Ask the user to run `ptygate doctor`.",
  });
}

/** `usurper`: what the user's start-up files ended in at the first attempt, in place of the shell's prompt. */
async function open(
  request: OpenRequest,
  options: TerminalOptions,
  usurper?: string,
  isRetry = false,
): Promise<LiveTerminal> {
  mkdirSync(options.folder, { recursive: true, mode: 0o700 });
  const folder = realpathSync(mkdtempSync(join(options.folder, "terminal-")));
  let terminal: LiveTerminal;
  let runner: Runner | undefined;
  try {
    mkdirSync(join(folder, HISTORIES), { mode: 0o700 });
    const launch = prepareLaunch(request, options, folder, !usurper);
    if (launch.errorPipe) await makeErrorPipe(launch.errorPipe);
    runner = await Runner.prepare(openPty, launch, options);
    terminal = new LiveTerminal(runner, launch, options, usurper && withoutUserFiles(usurper));
  } catch (error) {
    runner?.abandon();
    rmSync(folder, { recursive: true, force: true });
    throw error;
  }
  if (!(await runner.started)) {
    if (isRetry) await refuseUnconfined(terminal);
    // A path that was to be mounted, such as another program's socket, may have gone just then.
    await terminal.close();
    return open(request, options, usurper, true);
  }
  if (!terminal.isShell) return terminal;

  const { status, exit_code, output, ...start } = await terminal.started(startUpWait(options.stopWaiting));
  const found = status === "exited" && output.includes(NO_TMUX_SOCKET) ? "tmux" : start.usurper;
  if (found && !usurper) {
    await terminal.close();
    return open(request, options, found);
  }
  if (status !== "exited") return terminal;
  await terminal.close();
  throw new GateError("unavailable", {
    what: "No terminal was opened.",
    why: `The shell ended with code ${exit_code} before its first prompt${output ? `, after "${visible(output)}"` : ""}.`,
    next: "Make its start-up files skip their exit or exec when PTYGATE_TERMINAL is set, or choose another shell.",
  });
}
