import { rmSync } from "node:fs";
import type { OpenRequest, Remote } from "../../policy/request.js";
import { openPort, SerialChannel } from "../backends/serial-channel.js";
import { PersistentSshChannel } from "../backends/ssh/persistent-ssh-channel.js";
import { SshChannel } from "../backends/ssh/ssh-channel.js";
import { type SshHost, sshCommand } from "../backends/ssh/ssh-command.js";
import type { Backend } from "../channel.js";
import { LiveTerminal } from "../live-terminal.js";
import { ProgramRunner } from "../program-runner.js";
import { newNonce } from "../shell/marks.js";
import type { TerminalOptions } from "../terminal-types.js";
import { awaitFirstPrompt, earlyExitError, newFolder, replacementShellOf, skippedFilesNotice } from "./first-prompt.js";
import type { Launch } from "./launch.js";
import { prepareRemoteLaunch } from "./remote-launch.js";

/** As `shell`: the host's own command line, such as a router's, which is typed to and not driven. */
export const NO_SHELL = "none";

interface RemoteSetup {
  readonly launch: Launch;
  readonly backend: Backend;
}

const consoleLaunch = (folder: string): Launch => ({
  program: { argv: ["console"], cwd: "", env: {} },
  folder,
  nonce: newNonce(),
  isRemote: true,
});

async function overSerial(device: string, { serial }: TerminalOptions, folder: string): Promise<RemoteSetup> {
  if (!serial) throw new Error("a serial terminal needs its settings");
  const port = await openPort(device, serial);
  return {
    launch: consoleLaunch(folder),
    backend: (_program, _size, listener) => new SerialChannel(port, serial.lineEnding, listener),
  };
}

async function overSsh(
  request: OpenRequest,
  host: SshHost,
  options: TerminalOptions,
  folder: string,
  userFiles: boolean,
): Promise<RemoteSetup> {
  if (!options.ssh) throw new Error("an SSH terminal needs its user");
  const { user, persistent, askHuman } = options.ssh;
  const remote = request.shell === NO_SHELL ? undefined : prepareRemoteLaunch(request, options, folder, userFiles);
  const askNonce = newNonce();
  const plan = { host: host.host, program: await sshCommand(host, user, askNonce, !remote), askNonce, askHuman };
  return {
    launch: remote?.launch ?? consoleLaunch(folder),
    backend: (_program, size, listener) =>
      remote && persistent
        ? new PersistentSshChannel(plan, remote, persistent, size, listener)
        : new SshChannel(plan, remote, size, listener),
  };
}

/** Resolves once it has started, or its login waits for an answer. */
export async function openRemote(
  request: OpenRequest,
  remote: Remote,
  options: TerminalOptions,
  usurper?: string,
): Promise<LiveTerminal> {
  const folder = newFolder(options);
  let terminal: LiveTerminal;
  try {
    const { launch, backend } = await (remote.kind === "ssh"
      ? overSsh(request, remote, options, folder, !usurper)
      : overSerial(remote.device, options, folder));
    terminal = new LiveTerminal(
      await ProgramRunner.prepare(backend, launch, options),
      launch,
      options,
      usurper && skippedFilesNotice(usurper),
    );
  } catch (error) {
    rmSync(folder, { recursive: true, force: true });
    throw error;
  }
  const start = await awaitFirstPrompt(terminal, options);
  const found =
    terminal.isShell && !terminal.isConnecting && !terminal.isRejoined ? replacementShellOf(start) : undefined;
  if (found && !usurper) {
    await terminal.close();
    return openRemote(request, remote, options, found);
  }
  if (start.status !== "exited" || !terminal.isShell || terminal.isRejoined) return terminal;
  await terminal.close();
  throw earlyExitError(start);
}
