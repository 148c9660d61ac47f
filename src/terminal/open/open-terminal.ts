import { mkdirSync, mkdtempSync, realpathSync, rmSync } from "node:fs";
import { basename, join } from "node:path";
import { GateError } from "../../common/errors.js";
import { printable } from "../../common/text/printable.js";
import type { OpenRequest } from "../../policy/request.js";
import type { Allowed } from "../../policy/verdict.js";
import { makeErrorPipe } from "../backends/pty/error-pipe.js";
import { openPty } from "../backends/pty/pty-channel.js";
import { ProgramRunner } from "../program-runner.js";
import { Terminal } from "../terminal.js";
import type { TerminalOptions } from "../terminal-types.js";
import { HISTORIES, NO_TMUX_SOCKET } from "./environment.js";
import { awaitFirstPrompt, startUpWait } from "./first-prompt.js";
import { prepareLaunch, type Setup } from "./launch.js";
import { newPersistentPane } from "./persistent-pane.js";
import { remoteSetup } from "./remote-setup.js";

/** Resolves once a shell is at its first prompt, a command has started, or a login waits for an answer. */
export const openTerminal = ({ request }: Allowed<OpenRequest>, options: TerminalOptions): Promise<Terminal> =>
  open(request, options);

const notOpened = (why: string, next: string): GateError =>
  new GateError("unavailable", { what: "No terminal was opened.", why, next });

const skippedFilesNotice = (replacement: string): string =>
  `The user's shell start-up files were skipped, because they end in a ${printable(basename(replacement))} that cannot be driven. They should skip that step when PTYGATE_TERMINAL is set.`;

async function localSetup(
  request: OpenRequest,
  options: TerminalOptions,
  folder: string,
  userFiles: boolean,
): Promise<Setup> {
  mkdirSync(join(folder, HISTORIES), { mode: 0o700 });
  const launch = prepareLaunch(request, options, folder, userFiles);
  if (launch.errorPipe) await makeErrorPipe(launch.errorPipe);
  return options.tmux ? newPersistentPane(launch, options.name, options.tmux) : { launch, backend: openPty };
}

/** `replacement`: the program that the user's start-up files launched at the first attempt, so that this one skips them. */
async function open(
  request: OpenRequest,
  options: TerminalOptions,
  replacement?: string,
  isRetry = false,
): Promise<Terminal> {
  mkdirSync(options.folder, { recursive: true, mode: 0o700 });
  const folder = realpathSync(mkdtempSync(join(options.folder, "terminal-")));
  let terminal: Terminal;
  let runner: ProgramRunner | undefined;
  try {
    const setup = await (request.remote ? remoteSetup : localSetup)(request, options, folder, !replacement);
    runner = await ProgramRunner.prepare(setup, options);
    terminal = new Terminal(runner, setup.launch, options, replacement && skippedFilesNotice(replacement));
  } catch (error) {
    runner?.abandon();
    rmSync(folder, { recursive: true, force: true });
    throw error;
  }
  if (!(await runner.started)) {
    if (isRetry || terminal.exitStatus?.error) {
      const { output } = await terminal.read({ view: "history" }, startUpWait()).finally(() => terminal.close());
      const why = `Its supervisor or sandbox did not start${output ? `: "${printable(output)}"` : ""}.`;
      throw notOpened(why, "Ask the user to run `ptygate doctor`.");
    }
    // A path that was to be mounted, such as another program's socket, may have just vanished.
    await terminal.close();
    return open(request, options, replacement, true);
  }
  if (!terminal.isShell && !terminal.pane && !request.remote) return terminal;

  const { status, output, exit_code } = await awaitFirstPrompt(terminal, options);
  if (!terminal.isShell || terminal.isRejoined) return terminal;
  const hasExited = status === "exited";
  const failedTmux = hasExited && output.includes(NO_TMUX_SOCKET) ? "tmux" : undefined;
  const found = status === "waiting_input" ? terminal.replacementShell() : failedTmux;
  if (found && !replacement) {
    await terminal.close();
    return open(request, options, found);
  }
  if (!hasExited) return terminal;
  await terminal.close();
  throw notOpened(
    `The shell ended with code ${exit_code} before its first prompt${output ? `, after "${printable(output)}"` : ""}.`,
    "Make its start-up files skip their exit or exec when PTYGATE_TERMINAL is set, or choose another shell.",
  );
}
