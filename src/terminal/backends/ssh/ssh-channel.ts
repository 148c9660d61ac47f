import type { TerminalSize } from "../../../common/terminal-size.js";
import type { Channel, ChannelListener, ExitDetails } from "../../channel.js";
import type { RemoteLaunch } from "../../open/remote-launch.js";
import type { MarkParser } from "../../shell/marks.js";
import { untilExitMark } from "../exit-mark.js";
import { SshConnection, type SshLogin } from "./ssh-connection.js";

const CONNECTION_LOST: ExitDetails = {
  note: "The SSH connection was lost, which ends what ran there. With persistent: true it would have gone on.",
};

/** ssh sends a new size asynchronously, and keys that followed at once could overtake it. */
const RESIZE_MS = 20;

/** A shell, a command or the host's own console, which ends with the connection. */
export class SshChannel extends SshConnection implements Channel {
  private readonly parser: MarkParser | undefined;
  private markedCode: number | undefined;
  private isClosing = false;
  private delayedInput: string | undefined;

  constructor(login: SshLogin, remote: RemoteLaunch | undefined, size: TerminalSize, listener: ChannelListener) {
    super(login, remote && [...remote.setUp, 'stty "$modes"; linked', `exec sh ${remote.startFile}`], size, listener);
    if (!remote) return;
    this.parser = untilExitMark(remote.exitNonce, listener.data, (code) => {
      this.markedCode = code;
      // A job that was left behind would keep the connection up.
      void this.close();
    });
  }

  protected onLogin(): void {
    this.listener.data(Buffer.alloc(0));
  }

  protected onData(bytes: Buffer): void {
    if (this.parser) this.parser.write(bytes);
    else this.listener.data(bytes);
  }

  protected onExit(exitCode: number, loginFailure?: ExitDetails): void {
    this.parser?.end();
    const lost = this.markedCode === undefined && exitCode === 255 ? CONNECTION_LOST : undefined;
    this.listener.exit(this.markedCode ?? exitCode, this.isClosing ? undefined : (loginFailure ?? lost));
  }

  get unsentBytes(): number {
    return this.isLoggedIn ? this.ssh.unsentBytes : 0;
  }

  protected send(text: string): void {
    if (this.delayedInput === undefined) this.ssh.write(text);
    else this.delayedInput += text;
  }

  discardInput(unread: boolean): void {
    if (this.isLoggedIn) this.ssh.discardInput(unread);
  }

  resize(cols: number, rows: number): void {
    this.ssh.resize(cols, rows);
    this.delayedInput ??= "";
    setTimeout(() => {
      const { delayedInput } = this;
      this.delayedInput = undefined;
      if (delayedInput) this.send(delayedInput);
    }, RESIZE_MS);
  }

  close(): Promise<void> {
    this.isClosing = true;
    return this.ssh.close();
  }
}
