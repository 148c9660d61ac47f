import type { Channel, ChannelListener, Circumstances, Foreground, LineModes, Size } from "../channel.js";
import type { RemoteLaunch } from "../remote-launch.js";
import { untilExitMark } from "./exit-mark.js";
import { FarTerminal, UNSEEN } from "./far-terminal.js";
import { type LinkListener, SshLink, type SshPlan } from "./ssh-link.js";

/** What a terminal over SSH does while it logs in, whatever it carries afterwards. */
export abstract class OverSsh extends FarTerminal {
  readonly mayCutLines: boolean = true;
  protected readonly link: SshLink;

  constructor(plan: SshPlan, size: Size, listenerOf: () => LinkListener) {
    super();
    this.link = new SshLink(plan, size, listenerOf());
  }

  protected abstract send(text: string): void;

  write(text: string): void {
    if (this.link.isLinked) this.send(text);
    else this.link.typeAtLogin(text);
  }

  override foreground(): Foreground {
    return this.link.isLinked ? UNSEEN : this.link.loginForeground;
  }

  override async lineModes(): Promise<LineModes | undefined> {
    return this.link.loginModes;
  }

  get isConnecting(): boolean {
    return !this.link.isLinked;
  }

  drain(): void {
    this.link.channel.drain();
  }

  setPaused(paused: boolean): void {
    this.link.channel.setPaused(paused);
  }
}

const CUT: Circumstances = {
  note: "The SSH connection was lost, which ends what ran there. With persistent: true it would have gone on.",
};

/** ssh tells the far side of a new size by itself, and keys that followed at once could get there first. */
const RESIZE_MS = 20;

/** A shell, a command or the host's own console, that ends with the connection. */
export class SshChannel extends OverSsh implements Channel {
  private isClosing = false;
  private held: string | undefined;

  constructor(plan: Omit<SshPlan, "script">, remote: RemoteLaunch | undefined, size: Size, listener: ChannelListener) {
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
      linked: () => listener.data(Buffer.alloc(0)),
      data: parser ? (bytes) => parser.write(bytes) : listener.data,
      exit: (exitCode, circumstances) => {
        parser?.end();
        const wasCut = markedCode === undefined && exitCode === 255;
        listener.exit(
          markedCode ?? exitCode,
          this.isClosing ? undefined : (circumstances ?? (wasCut ? CUT : undefined)),
        );
      },
    }));
  }

  get unsentBytes(): number {
    return this.link.isLinked ? this.link.channel.unsentBytes : 0;
  }

  protected send(text: string): void {
    if (this.held === undefined) this.link.channel.write(text);
    else this.held += text;
  }

  discardInput(unread: boolean): void {
    if (this.link.isLinked) this.link.channel.discardInput(unread);
  }

  resize(cols: number, rows: number): void {
    this.link.channel.resize(cols, rows);
    this.held ??= "";
    setTimeout(() => {
      const { held } = this;
      this.held = undefined;
      if (held) this.send(held);
    }, RESIZE_MS);
  }

  close(): Promise<void> {
    this.isClosing = true;
    return this.link.channel.close();
  }
}
