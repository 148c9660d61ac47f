import { quote } from "shell-quote";
import { z } from "zod";
import { StoredJson } from "../../../common/fs/stored-json.js";
import type { TerminalSize } from "../../../common/terminal-size.js";
import { deferred, waitAtMost } from "../../../common/timers.js";
import type { Channel, ChannelListener, ExitDetails, Pane } from "../../channel.js";
import type { RemoteLaunch } from "../../open/remote-launch.js";
import { decodePaneOption } from "../tmux/pane-snapshot.js";
import { TmuxControl, type TmuxReply } from "../tmux/tmux-control.js";
import { asTmuxError, INITIAL_WINDOW, TmuxPane, tmuxFailed } from "../tmux/tmux-pane.js";
import { type PersistentSession, SshConnection, type SshLogin } from "./ssh-connection.js";

/** ptygate's own tmux server on the remote host, separate from the user's sessions. */
export const REMOTE_TMUX = "tmux -L ptygate";

const secret = z.string().regex(/^\w{10,16}$/);

/** The remote host can change this record, so it contains only what drives the shell there. */
const recordSchema = z.object({
  exitNonce: secret,
  agreement: z.object({ nonce: secret, key: secret, answer: secret, hooksFile: z.string().regex(/^[\w/-]+$/) }),
});
const paneJson = new StoredJson({ version: 1, schema: recordSchema });

/** Time for tmux to receive `kill-pane` before the connection is closed. */
const DETACH_MS = 3000;
/** A remote host that answers commands without reading them is not tmux. */
const MAX_UNREAD_BYTES = 8 * 1024 * 1024;
/** How long an attach or a rename waits for the changes before it, whose connection may be dead. */
const TURN_MS = 10_000;

const lastChanges = new Map<string, Promise<unknown>>();

/** Changes a host's tmux server after the changes before it. tmux-control.ts says why. */
function inTurn<T>(host: string, maxWaitMs: number, change: () => Promise<T>): Promise<T> {
  const done = waitAtMost(maxWaitMs, lastChanges.get(host) ?? Promise.resolve()).then(change);
  const last: Promise<unknown> = Promise.allSettled([done]).then(
    () => lastChanges.get(host) === last && lastChanges.delete(host),
  );
  lastChanges.set(host, last);
  return done;
}

function scriptOf({ session, expects }: PersistentSession, { setUp }: RemoteLaunch): string[] {
  const tmux = `${REMOTE_TMUX} -u -f /dev/null`;
  return [
    "command -v tmux >/dev/null || fail tmux",
    `if ${tmux} has-session -t '=${session}' 2>/dev/null; then`,
    // A client whose connection was lost may still be attached, and would stall the pane.
    expects === "new" ? "fail taken" : `linked old; exec ${tmux} -C attach-session -d -t '=${session}'`,
    "fi",
    ...(expects === "old" ? ["fail gone"] : setUp),
    `linked new; exec ${tmux} -C new-session -s '${session}' ${quote([...INITIAL_WINDOW])}`,
  ];
}

/** A terminal in tmux on a remote host, which goes on when the connection is lost. */
export class PersistentSshChannel extends SshConnection implements Channel {
  readonly pane: Pane;
  private readonly control: TmuxControl = new TmuxControl((lines) => this.writeToTmux(lines));
  private session: string;
  private stream: TmuxPane | undefined;
  private hasEnded = false;
  private isClosing = false;
  /** Settles once the pane is there, or never will be. */
  private readonly started = deferred();
  private left: Promise<void> | undefined;

  constructor(
    login: SshLogin,
    private readonly remote: RemoteLaunch,
    private readonly persistence: PersistentSession,
    private size: TerminalSize,
    listener: ChannelListener,
  ) {
    super(login, scriptOf(persistence, remote), size, listener);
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
      // The gateway's ownership record must not be readable on the remote host.
      store: (name, value) => void (name !== "holder" && this.stream?.store(name, value)),
      needsReplyFromUs: (reply) => this.stream?.needsReplyFromUs(reply) ?? false,
      release: async () => {
        this.stream?.end(0, { isLost: true });
        await this.close();
      },
    };
  }

  protected override sendScript(script: string): void {
    void inTurn(this.login.host, TURN_MS, () => {
      if (!this.hasEnded) super.sendScript(script);
      return this.started.promise;
    });
  }

  protected onLogin(word: string): void {
    this.started.resolve(this.start(word === "old").catch((cause) => this.onFailure(1, { error: asTmuxError(cause) })));
  }

  protected onData(bytes: Buffer): void {
    this.control.receive(bytes);
  }

  protected onExit(exitCode: number, loginFailure?: ExitDetails): void {
    this.control.end();
    if (loginFailure) this.onFailure(exitCode, loginFailure);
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
    const [id = "", stored] = lines.map((line) => line.split(" ")).find(([, record]) => record) ?? [];
    const { exitNonce, agreement } = paneJson.parse(decodePaneOption(stored)) ?? {};
    if (!exitNonce) throw tmuxFailed(`session ${session} has no terminal that this ptygate can join`);
    this.stream = new TmuxPane(control, exitNonce, {
      ...listener,
      rejoined: (snapshot) => listener.rejoined?.({ ...snapshot, hookSecrets: agreement }),
    });
    if (!(await this.stream.join(id))) throw tmuxFailed(`session ${session} has just ended`);
    this.stream.resize(size);
  }

  private writeToTmux(lines: string): void {
    if (this.ssh.unsentBytes > MAX_UNREAD_BYTES) this.control.end();
    else this.ssh.write(lines);
  }

  private async rename(session: string): Promise<boolean> {
    if (this.isConnecting || this.hasEnded) return false;
    const rename = (): Promise<TmuxReply> => this.control.ask(["rename-session", "-t", `=${this.session}`, session]);
    const { isError } = await inTurn(this.login.host, TURN_MS, rename);
    if (!isError) this.session = session;
    return !isError;
  }

  private onFailure(exitCode: number, details: ExitDetails): void {
    this.end(exitCode, this.isClosing ? undefined : details);
  }

  private end(exitCode: number, details?: ExitDetails): void {
    if (this.hasEnded) return;
    this.hasEnded = true;
    // After the login this does nothing: the turn lasts until tmux has answered all of `start`.
    this.started.resolve();
    this.listener.exit(exitCode, details);
    void this.leave();
  }

  private leave(): Promise<void> {
    const { stream } = this;
    this.left ??= stream
      ? inTurn(this.login.host, DETACH_MS, () => waitAtMost(DETACH_MS, stream.remove()).then(() => this.ssh.close()))
      : this.ssh.close();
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
