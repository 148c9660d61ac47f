import type { OpenRequest } from "../../policy/request.js";
import { openPort, SerialChannel } from "../backends/serial-channel.js";
import { PersistentSshChannel } from "../backends/ssh/persistent-ssh-channel.js";
import { SshChannel } from "../backends/ssh/ssh-channel.js";
import { sshCommand } from "../backends/ssh/ssh-command.js";
import { newNonce } from "../shell/marks.js";
import type { TerminalOptions } from "../terminal-types.js";
import type { Launch, Setup } from "./launch.js";
import { prepareRemoteLaunch } from "./remote-launch.js";

/** As the `shell` argument: the host's own console, such as a router's, which is typed to and not driven. */
export const NO_SHELL = "none";

const consoleLaunch = (folder: string): Launch => ({
  program: { argv: ["console"], cwd: "", env: {} },
  folder,
  nonce: newNonce(),
  isRemote: true,
});

/** Chooses the backend of an SSH or serial terminal. */
export async function remoteSetup(
  request: OpenRequest,
  options: TerminalOptions,
  folder: string,
  userFiles: boolean,
): Promise<Setup> {
  const { remote: target } = request;
  const { serial, ssh } = options;
  if (target?.kind === "serial" && serial) {
    const port = await openPort(target.device, serial);
    return {
      launch: consoleLaunch(folder),
      backend: (_program, _size, listener) => new SerialChannel(port, serial.lineEnding, listener),
    };
  }
  if (target?.kind !== "ssh" || !ssh) throw new Error("a remote terminal needs its ssh or serial options");
  const { user, persistent, askHuman } = ssh;
  const remote = request.shell === NO_SHELL ? undefined : prepareRemoteLaunch(request, options, folder, userFiles);
  const askNonce = newNonce();
  const login = { host: target.host, program: await sshCommand(target, user, askNonce, !remote), askNonce, askHuman };
  return {
    launch: remote?.launch ?? consoleLaunch(folder),
    backend: (_program, size, listener) =>
      remote && persistent
        ? new PersistentSshChannel(login, remote, persistent, size, listener)
        : new SshChannel(login, remote, size, listener),
  };
}
