import type { Channel, ChannelListener, ExitDetails, Foreground, LineModes, TerminalSize } from "../../channel.js";
import type { RemoteLaunch } from "../../open/remote-launch.js";
import { untilExitMark } from "../exit-mark.js";
import { RemoteChannel, UNSEEN_FOREGROUND } from "../remote-channel.js";
import { type ConnectionListener, SshConnection, type SshConnectOptions } from "./ssh-connection.js";

/** What a terminal over SSH does while it logs in, whatever it carries afterwards. */
export abstract class SshChannelBase extends RemoteChannel {
  readonly mayCutLines: boolean = true;
  protected readonly connection: SshConnection;

  constructor(plan: SshConnectOptions, size: TerminalSize, listenerOf: () => ConnectionListener) {
    super();
    this.connection = new SshConnection(plan, size, listenerOf());
  }

  protected abstract send(text: string): void;

  write(text: string): void {
    if (this.connection.isLoggedIn) this.send(text);
    else this.connection.typeAtLogin(text);
  }

  override foreground(): Foreground {
    return this.connection.isLoggedIn ? UNSEEN_FOREGROUND : this.connection.loginForeground;
  }

  override async lineModes(): Promise<LineModes | undefined> {
    return this.connection.loginModes;
  }

  get isConnecting(): boolean {
    return !this.connection.isLoggedIn;
  }

  drain(): void {
    this.connection.channel.drain();
  }

  setPaused(paused: boolean): void {
    this.connection.channel.setPaused(paused);
  }
}

const CONNECTION_LOST: ExitDetails = {
  note: "The SSH connection was lost, which ends what ran there. With persistent: true it would have gone on.",
};

/** ssh tells the far side of a new size by itself, and keys that followed at once could get there first. */
const RESIZE_MS = 20;

/** A shell, a command or the host's own console, that ends with the connection. */
export class SshChannel extends SshChannelBase implements Channel {
  private isClosing = false;
  private delayedInput: string | undefined;

  constructor(
    plan: Omit<SshConnectOptions, "script">,
    remote: RemoteLaunch | undefined,
    size: TerminalSize,
    listener: ChannelListener,
  ) {
    const script = remote && [...remote.setUp, 'stty "$modes"; linked', `exec sh ${remote.startFile}`];
    let markedCode: number | undefined;
    const parser =
      remote &&
      untilExitMark(remote.exitNonce, listener.data, (code) => {
        markedCode = code;
        // A job that was left behind would keep the connection up.
        void this.close();
      });
    super({ ...plan, script }, size, () => ({
      shown: listener.data,
      loggedIn: () => listener.data(Buffer.alloc(0)),
      data: parser ? (bytes) => parser.write(bytes) : listener.data,
      exit: (exitCode, circumstances) => {
        parser?.end();
        const wasCut = markedCode === undefined && exitCode === 255;
        listener.exit(
          markedCode ?? exitCode,
          this.isClosing ? undefined : (circumstances ?? (wasCut ? CONNECTION_LOST : undefined)),
        );
      },
    }));
  }

  get unsentBytes(): number {
    return this.connection.isLoggedIn ? this.connection.channel.unsentBytes : 0;
  }

  protected send(text: string): void {
    if (this.delayedInput === undefined) this.connection.channel.write(text);
    else this.delayedInput += text;
  }

  discardInput(unread: boolean): void {
    if (this.connection.isLoggedIn) this.connection.channel.discardInput(unread);
  }

  resize(cols: number, rows: number): void {
    this.connection.channel.resize(cols, rows);
    this.delayedInput ??= "";
    setTimeout(() => {
      const { delayedInput: held } = this;
      this.delayedInput = undefined;
      if (held) this.send(held);
    }, RESIZE_MS);
  }

  close(): Promise<void> {
    this.isClosing = true;
    return this.connection.channel.close();
  }
}
