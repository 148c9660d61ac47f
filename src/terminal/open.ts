import { mkdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import { GateError } from "../common/errors.js";
import { visible } from "../common/visible.js";
import type { OpenRequest } from "../policy/request.js";
import { makeErrorPipe } from "./backends/error-pipe.js";
import { openPty } from "./backends/pty.js";
import { HISTORIES } from "./environment.js";
import { paneFor } from "./lasting.js";
import { prepareLaunch } from "./launch.js";
import { LiveTerminal } from "./live-terminal.js";
import { openFar } from "./open-far.js";
import { Runner } from "./runner.js";
import { endedEarly, newFolder, startUp, startUpWait, usurperOf, withoutUserFiles } from "./start-up.js";
import type { OpenTerminal, TerminalOptions } from "./terminal.js";

export const openTerminal: OpenTerminal = ({ request }, options) =>
  request.remote ? openFar(request, request.remote, options) : open(request, options);

async function refuseUnconfined(terminal: LiveTerminal): Promise<never> {
  const { output } = await terminal.read({ view: "history" }, startUpWait()).finally(() => terminal.close());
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
  const folder = newFolder(options);
  let terminal: LiveTerminal;
  let runner: Runner | undefined;
  try {
    mkdirSync(join(folder, HISTORIES), { mode: 0o700 });
    const launch = prepareLaunch(request, options, folder, !usurper);
    if (launch.errorPipe) await makeErrorPipe(launch.errorPipe);
    const pane = options.tmux && paneFor(launch, options.name, options.tmux);
    runner = await Runner.prepare(pane?.backend ?? openPty, launch, options, pane?.exitMark);
    terminal = new LiveTerminal(runner, launch, options, usurper && withoutUserFiles(usurper));
  } catch (error) {
    runner?.abandon();
    rmSync(folder, { recursive: true, force: true });
    throw error;
  }
  if (!(await runner.started)) {
    if (isRetry || terminal.ending?.error) await refuseUnconfined(terminal);
    // A path that was to be mounted, such as another program's socket, may have gone just then.
    await terminal.close();
    return open(request, options, usurper, true);
  }
  if (!terminal.isShell && !terminal.pane) return terminal;

  const start = await startUp(terminal, options);
  if (!terminal.isShell) return terminal;
  const found = usurperOf(start);
  if (found && !usurper) {
    await terminal.close();
    return open(request, options, found);
  }
  if (start.status !== "exited") return terminal;
  await terminal.close();
  throw endedEarly(start);
}
