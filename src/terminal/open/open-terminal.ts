import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { GateError } from "../../common/errors.js";
import { printable } from "../../common/text/printable.js";
import type { OpenRequest } from "../../policy/request.js";
import { makeErrorPipe } from "../backends/pty/error-pipe.js";
import { openPty } from "../backends/pty/pty-channel.js";
import { newPersistentPane } from "../backends/tmux/persistent-pane.js";
import { LiveTerminal } from "../live-terminal.js";
import { ProgramRunner } from "../program-runner.js";
import type { OpenTerminal, TerminalOptions } from "../terminal-types.js";
import { HISTORIES } from "./environment.js";
import {
  awaitFirstPrompt,
  earlyExitError,
  newFolder,
  replacementShellOf,
  skippedFilesNotice,
  startUpWait,
} from "./first-prompt.js";
import { prepareLaunch } from "./launch.js";
import { openRemote } from "./open-remote.js";

export const openTerminal: OpenTerminal = ({ request }, options) =>
  request.remote ? openRemote(request, request.remote, options) : open(request, options);

async function refuseUnconfined(terminal: LiveTerminal): Promise<never> {
  const { output } = await terminal.read({ view: "history" }, startUpWait()).finally(() => terminal.close());
  throw new GateError("unavailable", {
    what: "No terminal was opened.",
    why: `Its supervisor or sandbox did not start${output ? `: "${printable(output)}"` : ""}.`,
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
  const folder = newFolder(options);
  let terminal: LiveTerminal;
  let runner: ProgramRunner | undefined;
  try {
    mkdirSync(join(folder, HISTORIES), { mode: 0o700 });
    const launch = prepareLaunch(request, options, folder, !usurper);
    if (launch.errorPipe) await makeErrorPipe(launch.errorPipe);
    const pane = options.tmux && newPersistentPane(launch, options.name, options.tmux);
    runner = await ProgramRunner.prepare(pane?.backend ?? openPty, launch, options, pane?.exitMark);
    terminal = new LiveTerminal(runner, launch, options, usurper && skippedFilesNotice(usurper));
  } catch (error) {
    runner?.abandon();
    rmSync(folder, { recursive: true, force: true });
    throw error;
  }
  if (!(await runner.started)) {
    if (isRetry || terminal.exitStatus?.error) await refuseUnconfined(terminal);
    // A path that was to be mounted, such as another program's socket, may have gone just then.
    await terminal.close();
    return open(request, options, usurper, true);
  }
  if (!terminal.isShell && !terminal.pane) return terminal;

  const start = await awaitFirstPrompt(terminal, options);
  if (!terminal.isShell) return terminal;
  const found = replacementShellOf(start);
  if (found && !usurper) {
    await terminal.close();
    return open(request, options, found);
  }
  if (start.status !== "exited") return terminal;
  await terminal.close();
  throw earlyExitError(start);
}
