import type { Channel, ChannelListener, ExitDetails, Foreground, LineModes, TerminalSize } from "../../channel.js";
import type { RemoteLaunch } from "../../open/remote-launch.js";
import { untilExitMark } from "../exit-mark.js";
import { RemoteChannel, UNSEEN_FOREGROUND } from "../remote-channel.js";
import { type ConnectionListener, SshConnection, type SshConnectOptions } from "./ssh-connection.js";

/** The base of both SSH channels: it handles the login. */
export abstract class SshChannelBase extends RemoteChannel {
  readonly mayCutLines: boolean = true;
  protected readonly connection: SshConnection;

  constructor(options: SshConnectOptions, size: TerminalSize, listener: ConnectionListener) {
    super();
    this.connection = new SshConnection(options, size, listener);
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

/** ssh sends a new size asynchronously, and keys that followed at once could overtake it. */
const RESIZE_MS = 20;

/** A shell, a command or the host's own console, which ends with the connection. */
export class SshChannel extends SshChannelBase implements Channel {
  private isClosing = false;
  private delayedInput: string | undefined;

  constructor(
    options: Omit<SshConnectOptions, "script">,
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
    super({ ...options, script }, size, {
      loginOutput: listener.data,
      loggedIn: () => listener.data(Buffer.alloc(0)),
      data: parser ? (bytes) => parser.write(bytes) : listener.data,
      exit: (exitCode, details) => {
        parser?.end();
        const wasLost = markedCode === undefined && exitCode === 255;
        listener.exit(
          markedCode ?? exitCode,
          this.isClosing ? undefined : (details ?? (wasLost ? CONNECTION_LOST : undefined)),
        );
      },
    });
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
      const { delayedInput } = this;
      this.delayedInput = undefined;
      if (delayedInput) this.send(delayedInput);
    }, RESIZE_MS);
  }

  close(): Promise<void> {
    this.isClosing = true;
    return this.connection.channel.close();
  }
}
