import { constants } from "node:os";
import { GateError, messageOf } from "../../../common/errors.js";
import type { TerminalSize } from "../../../common/terminal-size.js";
import { printable } from "../../../common/text/printable.js";
import type { ChannelListener, ExitDetails } from "../../channel.js";
import { type MarkParser, parseSavedMark } from "../../shell/marks.js";
import { exitCodeIn, untilExitMark } from "../exit-mark.js";
import { captureSnapshot, encodePaneOption, HISTORY_LINES } from "./pane-snapshot.js";
import { ThrottledQuery } from "./throttled-query.js";
import type { TmuxControl, TmuxReply } from "./tmux-control.js";

/** A session starts with a window of this name, which no task can have. It exits by itself if it is never killed. */
export const INITIAL_WINDOW = ["-n", "(starting)", "sleep 30"] as const;

const OPTIONS = {
  "history-limit": `${HISTORY_LINES}`,
  // The log of commands would contain every key, a password's too.
  "message-limit": "0",
  "automatic-rename": "off",
  "set-clipboard": "off",
  "status-left-length": "40",
  "status-right": "Ctrl+B, D leaves",
};

/** tmux's parser is slow on many arguments, and keys other than plain text take one each. */
const KEYS_PER_COMMAND = 512;
const LONG_PLAIN_TEXT = /^[ -~\n]{512,}/;
const MAX_PASTE_BYTES = 8192;
/** Keys that tmux has accepted cannot be discarded. A lower limit would cost a long command many round trips. */
const MAX_KEYS_IN_FLIGHT = 16 * 1024;
/** tmux passes a new size on at most this often. */
const RESIZE_MS = 270;
const KILLED = 128 + constants.signals.SIGKILL;
export const PANE_KILLED: ExitDetails = { note: "Its tmux pane was killed." };
/** vim asks whether the cursor blinks, and on exit it waits for the reply, which tmux gives from 3.6 on. */
const BLINKING = "\x1b[?12;";
const BEFORE_BLINKING = /^3\.[0-5](?!\d)/;
const LAYOUT_NOTICES = ["%window-close", "%unlinked-window-close", "%layout-change"];
/** Both are sent for the clients of every session. */
const CLIENT_NOTICES = ["%client-session-changed", "%client-detached"];

/** tmux runs what a name has between `#(` and `)`, and reads other punctuation as parts of a target. */
export const safeTmuxName = (name: string): string => name.replace(/[^\p{L}\p{N}_-]+/gu, "-").replace(/^-+/, "") || "_";

export const tmuxFailed = (stderr: string): GateError =>
  new GateError("unavailable", {
    what: "No terminal was opened.",
    why: `tmux failed${stderr ? `: "${printable(stderr.slice(0, 300))}"` : ""}.`,
    next: "Ask the user to check that tmux 3.2 or later runs there.",
  });

export const asTmuxError = (cause: unknown): GateError =>
  cause instanceof GateError ? cause : tmuxFailed(messageOf(cause));

interface NewPane {
  readonly session: string;
  readonly name: string;
  readonly argv: readonly string[];
  readonly size: TerminalSize;
  /** What a later daemon needs to join it. */
  readonly record: object;
}

/** One local or remote pane, as a two-way byte stream. */
export class TmuxPane {
  id: string | undefined;
  device = "";
  pid = 0;
  hasEnded = false;
  private isLost = false;
  private readonly parser: MarkParser;
  private unsent: Buffer = Buffer.alloc(0);
  private inFlight = 0;
  /** Input waits while this is above zero. */
  private pauses = 1;
  private hadTmuxClient = false;
  private hasTmuxClient = false;
  private answersBlinking = true;

  constructor(
    private readonly control: TmuxControl,
    private readonly exitNonce: string,
    private readonly listener: ChannelListener,
  ) {
    this.parser = untilExitMark(exitNonce, listener.data, (code) => this.end(code));
  }

  get unsentBytes(): number {
    return this.unsent.length + this.inFlight;
  }

  /** Each pane has a window to itself, so that it has its own size. */
  async create({ session, name, argv, size, record }: NewPane): Promise<void> {
    const { control } = this;
    const window = `=${session}:`;
    for (const option of Object.entries(OPTIONS)) control.command(["set-option", "-g", ...option]);
    control.command(["set-option", "-t", window, "default-size", `${size.cols}x${size.rows}`]);
    const format = "#{pane_id} #{pane_pid} #{session_attached} #{pane_tty}";
    const create = ["new-window", "-d", "-P", "-F", format, "-t", window, "-n", safeTmuxName(name), "--", ...argv];
    const reply = await new Promise<TmuxReply>((resolve) =>
      control.command(create, (created) => {
        if (!created.isError) this.follow(created.lines[0] ?? "");
        resolve(created);
      }),
    );
    if (!this.id) throw tmuxFailed(reply.lines.join(" "));
    this.commandOnPane(["set-option", "-p"], "@ptygate", encodePaneOption(record));
    this.commandOnPane(["select-pane"], "-T", safeTmuxName(name));
    this.commandOnPane(["resize-window"], "-x", `${size.cols}`, "-y", `${size.rows}`);
    await control.ask(["kill-window", "-t", `${window}=${INITIAL_WINDOW[1]}`]);
    this.resume();
  }

  /** Resolves to false if there is no such pane. */
  async join(id: string): Promise<boolean> {
    await captureSnapshot(this.control, id, (identity, snapshot) => {
      this.follow(identity);
      // A tmux client may have been attached in the meantime.
      this.hadTmuxClient = true;
      this.listener.rejoined?.(snapshot);
      const exitCode = exitCodeIn(parseSavedMark(snapshot.lastMark, this.exitNonce));
      if (exitCode !== undefined) this.end(exitCode);
    });
    this.resume();
    return this.id !== undefined;
  }

  write(text: string): void {
    this.unsent = Buffer.concat([this.unsent, Buffer.from(text)]);
    this.send();
  }

  discardInput(): void {
    this.unsent = Buffer.alloc(0);
  }

  /** Input waits until `work` is done. */
  pauseFor(work: Promise<unknown>): void {
    this.pauses++;
    void work.then(() => this.resume());
  }

  /** A reply comes after all the output that tmux had read by then. */
  async flushed(): Promise<void> {
    await this.control.ask(["display-message", "-p", ""]);
  }

  resize({ cols, rows }: TerminalSize): void {
    this.commandOnPane(["resize-window"], "-x", `${cols}`, "-y", `${rows}`);
    this.pauseFor(this.flushed().then(() => new Promise((resolve) => setTimeout(resolve, RESIZE_MS))));
  }

  /** tmux forwards colour queries to a person's terminal, if one is attached. */
  needsReplyFromUs(reply: string): boolean {
    return reply.startsWith("\x1b]") ? !this.hasTmuxClient : reply.startsWith(BLINKING) && !this.answersBlinking;
  }

  store(name: string, value: object): void {
    this.commandOnPane(["set-option", "-p"], `@ptygate-${name}`, encodePaneOption(value));
  }

  /** Stops following the pane. It exists until `remove`. */
  end(exitCode: number = KILLED, details?: ExitDetails): void {
    if (this.hasEnded) return;
    this.isLost = details?.isLost === true;
    this.hasEnded = true;
    this.control.panes.delete(this.id ?? "");
    this.parser.end();
    this.listener.exit(exitCode, details);
  }

  /** Kills the pane, unless only the connection was lost. Resolves once tmux has run all the commands sent so far. */
  async remove(): Promise<void> {
    await this.control.ask(this.id && !this.isLost ? ["kill-pane", "-t", this.id] : ["has-session"]);
  }

  private follow(identity: string): void {
    const [id = "", pid, clients, ...device] = identity.split(" ");
    Object.assign(this, { id, pid: Number(pid), device: device.join(" ") });
    const { control } = this;
    const existence = new ThrottledQuery(control, ["has-session", "-t", id], ({ isError }) => {
      if (isError) this.end(KILLED, PANE_KILLED);
    });
    const countClients = ["display-message", "-p", "-t", id, "#{session_attached}"];
    const clientCount = new ThrottledQuery(control, countClients, ({ lines }) => {
      this.hasTmuxClient = Number(lines[0]) > 1;
      this.hadTmuxClient ||= this.hasTmuxClient;
      if (!this.hasEnded) this.listener.tmuxClient?.(this.hasTmuxClient);
    });
    const notice = (name: string): void => {
      if (name === "%exit") this.end(KILLED, { isLost: true });
      else if (LAYOUT_NOTICES.includes(name)) existence.ask();
      else if (CLIENT_NOTICES.includes(name)) clientCount.ask();
    };
    control.command(["display-message", "-p", "#{version}"], ({ lines }) => {
      this.answersBlinking = !BEFORE_BLINKING.test(lines[0] ?? "");
    });
    control.panes.set(id, { output: (bytes) => this.parser.write(bytes), notice });
    if (Number(clients) > 1) clientCount.ask();
  }

  private commandOnPane(command: readonly string[], ...args: string[]): void {
    if (this.id && !this.hasEnded) this.control.command([...command, "-t", this.id, ...args]);
  }

  private resume(): void {
    this.pauses--;
    this.send();
  }

  private send(): void {
    if (this.pauses > 0 || this.inFlight >= MAX_KEYS_IN_FLIGHT || this.unsent.length === 0 || this.hasEnded) return;
    const [text] = LONG_PLAIN_TEXT.exec(this.unsent.toString("latin1", 0, MAX_PASTE_BYTES)) ?? [];
    const keys = this.unsent.subarray(0, text?.length ?? KEYS_PER_COMMAND);
    this.unsent = this.unsent.subarray(keys.length);
    this.inFlight += keys.length;
    // While a person scrolls back, keys would go to tmux itself.
    if (this.hadTmuxClient) this.commandOnPane(["copy-mode", "-q"]);
    const { id = "" } = this;
    if (text) this.control.command(["set-buffer", "-b", id, "--", text]);
    this.control.command(
      text
        ? ["paste-buffer", "-d", "-r", "-b", id, "-t", id]
        : ["send-keys", "-H", "-t", id, ...Array.from(keys, (key) => key.toString(16))],
      () => {
        // Keys that tmux never confirmed still count as unsent.
        if (this.control.hasEnded) return;
        this.inFlight -= keys.length;
        this.send();
      },
    );
    this.send();
  }
}
