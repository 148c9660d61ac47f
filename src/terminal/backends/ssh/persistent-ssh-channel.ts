import { quote } from "shell-quote";
import { z } from "zod";
import { GateError, messageOf } from "../../../common/errors.js";
import { StoredJson } from "../../../common/fs/stored-json.js";
import { waitAtMost } from "../../../common/timers.js";
import type { Channel, ChannelListener, ExitDetails, Pane, TerminalSize } from "../../channel.js";
import type { RemoteLaunch } from "../../open/remote-launch.js";
import { decodePaneOption } from "../tmux/pane-snapshot.js";
import { TmuxControl } from "../tmux/tmux-control.js";
import { INITIAL_WINDOW, TmuxPane, tmuxFailed } from "../tmux/tmux-pane.js";
import { SshChannelBase } from "./ssh-channel.js";
import type { SshConnectOptions } from "./ssh-connection.js";

/** A server of its own on the far side, apart from the user's sessions. */
export const REMOTE_TMUX = "tmux -L ptygate";

export interface PersistentSession {
  readonly session: string;
  readonly name: string;
  /** There must be a session to join, or there must be none. */
  readonly expects?: "old" | "new";
  /** How a person reaches the host, as shell text. */
  readonly sshWords: readonly string[];
}

const secret = z.string().regex(/^\w{10,16}$/);

/** The far side can change it, so it holds nothing but how to drive the shell there. */
const recordSchema = z.object({
  exitNonce: secret,
  agreement: z.object({ nonce: secret, key: secret, answer: secret, hooksFile: z.string().regex(/^[\w/-]+$/) }),
});
const paneJson = new StoredJson({ version: 1, schema: recordSchema });

/** For tmux to hear that the pane is to go. */
const DETACH_MS = 3000;
/** A far side that answers commands without reading them is not tmux. */
const MAX_UNREAD_BYTES = 8 * 1024 * 1024;

function scriptOf({ session, expects }: PersistentSession, { setUp }: RemoteLaunch): string[] {
  const tmux = `${REMOTE_TMUX} -u -f /dev/null`;
  return [
    "command -v tmux >/dev/null || fail tmux",
    `if ${tmux} has-session -t '=${session}' 2>/dev/null; then`,
    // A client whose link was cut may still be attached, and would hold up the pane.
    expects === "new" ? "fail taken" : `linked old; exec ${tmux} -C attach-session -d -t '=${session}'`,
    "fi",
    ...(expects === "old" ? ["fail gone"] : setUp),
    `linked new; exec ${tmux} -C new-session -s '${session}' ${quote([...INITIAL_WINDOW])}`,
  ];
}

/** A terminal in tmux on another host, which goes on when the connection is cut. */
export class PersistentSshChannel extends SshChannelBase implements Channel {
  readonly pane: Pane;
  private readonly control: TmuxControl = new TmuxControl((lines) => this.writeToTmux(lines));
  private session: string;
  private stream: TmuxPane | undefined;
  private hasEnded = false;
  private isClosing = false;
  private left: Promise<void> | undefined;

  constructor(
    plan: Omit<SshConnectOptions, "script">,
    private readonly remote: RemoteLaunch,
    private readonly persistence: PersistentSession,
    private size: TerminalSize,
    private readonly listener: ChannelListener,
  ) {
    super({ ...plan, script: scriptOf(persistence, remote) }, size, () => ({
      shown: listener.data,
      loggedIn: (word) => this.start(word === "old").catch((fault) => this.fail(fault)),
      data: (bytes) => this.control.receive(bytes),
      exit: (exitCode, circumstances) => {
        this.control.end();
        if (circumstances) this.end(exitCode, this.isClosing ? undefined : circumstances);
      },
    }));
    this.session = persistence.session;
    const channel = this;
    this.pane = {
      get session() {
        return channel.session;
      },
      get attachCommand() {
        return `${quote([...persistence.sshWords])} ${REMOTE_TMUX} attach -t ${channel.session}`;
      },
      rename: (session) => this.rename(session),
      get id() {
        return channel.stream?.id;
      },
      // What the gateway knows of a terminal is not the far side's to read.
      store: (name, value) => void (name !== "holder" && this.stream?.store(name, value)),
      needsReplyFromUs: (answer) => this.stream?.needsReplyFromUs(answer) ?? false,
      release: async () => {
        this.stream?.end(0, { isLost: true });
        await this.close();
      },
    };
  }

  private async start(isOld: boolean): Promise<void> {
    const { control, remote, size } = this;
    const { session, name } = this.persistence;
    if (!(await control.attached)) throw tmuxFailed(control.lastError);
    const listener = { ...this.listener, exit: this.end.bind(this) };
    if (!isOld) {
      const { exitNonce, launch, startFile } = remote;
      const { nonce } = launch;
      const agreement = launch.integration ?? { nonce, key: nonce, answer: nonce, hooksFile: "/dev/null" };
      this.stream = new TmuxPane(control, exitNonce, listener);
      const record = paneJson.withVersion({ exitNonce, agreement });
      await this.stream.create({ session, name, argv: ["sh", startFile], size, record });
      if (launch.command !== undefined) this.stream.store("shell", { command: launch.command.slice(0, 200) });
      return this.listener.data(Buffer.alloc(0));
    }
    const { lines } = await control.ask(["list-panes", "-s", "-F", "#{pane_id} #{@ptygate}"]);
    const [id = "", kept] = lines.map((line) => line.split(" ")).find(([, record]) => record) ?? [];
    const { exitNonce, agreement } = paneJson.parse(decodePaneOption(kept)) ?? {};
    if (!exitNonce) throw tmuxFailed(`session ${session} holds no terminal that this ptygate can join`);
    this.stream = new TmuxPane(control, exitNonce, {
      ...listener,
      rejoined: (remains) => listener.rejoined?.({ ...remains, agreement }),
    });
    if (!(await this.stream.join(id))) throw tmuxFailed(`session ${session} has just ended`);
    this.stream.resize(size);
  }

  private writeToTmux(lines: string): void {
    if (this.connection.channel.unsentBytes > MAX_UNREAD_BYTES) this.control.end();
    else this.connection.channel.write(lines);
  }

  private async rename(session: string): Promise<boolean> {
    if (this.isConnecting || this.hasEnded) return false;
    const { isError } = await this.control.ask(["rename-session", "-t", `=${this.session}`, session]);
    if (!isError) this.session = session;
    return !isError;
  }

  private fail(fault: unknown): void {
    const error = fault instanceof GateError ? fault : tmuxFailed(messageOf(fault));
    this.end(1, this.isClosing ? undefined : { error });
  }

  private end(exitCode: number, circumstances?: ExitDetails): void {
    if (this.hasEnded) return;
    this.hasEnded = true;
    this.listener.exit(exitCode, circumstances);
    void this.leave();
  }

  private leave(): Promise<void> {
    this.left ??= waitAtMost(DETACH_MS, Promise.resolve(this.stream && this.control.askAlone(["has-session"]))).then(
      () => this.connection.channel.close(),
    );
    return this.left;
  }

  override get isConnecting(): boolean {
    return this.stream?.id === undefined;
  }

  get unsentBytes(): number {
    return this.stream?.unsentBytes ?? 0;
  }

  protected send(text: string): void {
    // What is typed before the pane is found was judged with no knowledge of the line there.
    if (!this.isConnecting) this.stream?.write(text);
  }

  discardInput(): void {
    this.stream?.discardInput();
  }

  resize(cols: number, rows: number): void {
    this.size = { cols, rows };
    this.stream?.resize(this.size);
  }

  async close(): Promise<void> {
    this.isClosing = true;
    this.stream?.end();
    this.end(128 + 1);
    await this.leave();
  }
}
