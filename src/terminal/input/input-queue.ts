import { advice, type Message, NAME } from "../../common/advice.js";
import { GateError } from "../../common/errors.js";
import type { Channel, Foreground, LineModes } from "../channel.js";
import type { Output } from "../output/output.js";
import type { DrivenShell } from "../shell/driven-shell.js";
import { newNonce } from "../shell/marks.js";
import type { ForegroundPoller } from "../wait/foreground-poller.js";

/** How much input the daemon buffers for a program that does not read. */
const MAX_UNSENT_BYTES = 2 * 1024 * 1024;
/** In canonical mode, the kernel drops what does not fit in its line buffer. */
const MAX_LINE_BYTES = process.platform === "linux" ? 4000 : 1000;
/** A Ctrl+C that follows a command in the same text gives it this long to start. */
const STARTED_MS = 250;
const END_OF_INPUT = "\x04";
const LINE_END = /[\r\n\x03\x04]/;
/** Complete lines with no quote, operator or backslash, which a shell would not join to the next. */
const PLAIN_LINES = /^[\w ./=\r\n-]*[\r\n]$/;

const DISCARDED = "Typed input that the program did not read was thrown away, so that it could not run as a command.";
const DROPPED = "The program ended before all of the text was typed. The rest was not sent.";
const MAY_BE_CUT = `On a remote host, a line of over ${MAX_LINE_BYTES} bytes may be cut before a program reads it.`;

/** The parts of a terminal that a human's input depends on. */
export interface InputContext {
  readonly channel: Channel;
  readonly output: Output;
  readonly shell: DrivenShell | undefined;
  readonly poller: ForegroundPoller;
  readonly inputQueue: InputQueue;
  readonly exitStatus: object | undefined;
  readonly idle: boolean;
}

interface InputQueueHost {
  changed(): void;
  /** Called when text that is not a human's goes to the foreground program. */
  typed(text: string): void;
  isHumanMidLine(): boolean;
}

/** Types text, line by line where a shell reads it, and keeps a program's input away from the shell's prompt. */
export class InputQueue {
  readonly id: string = newNonce();
  /** The `id` of the queue that last typed to the running program. A tmux pane stores it, for whoever rejoins it. */
  lastInputId: string | undefined;
  /** What the next results should say about the last input. */
  notice: string | undefined;
  /** If so, the result waits for the shell to report whether the command read it all. */
  lastCommandGotInput = false;
  /** In reverse order, so that `pop` gives the next piece. */
  private queue: string[] = [];
  private paced = false;
  /** The queue was judged as shell text, and no program has consumed a line of it. */
  private forShell = false;
  private askingModes = false;
  private release: (() => void) | undefined;
  private bytesToProgram = 0;
  private lineBytes = 0;
  private onlyPlainLines = true;
  /** The start offset of a prompt line on which an answer has been partly typed. */
  private halfTypedLine: number | undefined;

  constructor(
    private readonly channel: Channel,
    private readonly output: Output,
    private readonly poller: ForegroundPoller,
    private readonly shell: DrivenShell | undefined,
    private readonly host: InputQueueHost,
  ) {}

  get pending(): boolean {
    return this.queue.length > 0;
  }

  /** The next piece waits for no program, only for the prompt to be drawn or the terminal's modes to be known. */
  get aboutToType(): boolean {
    return this.pending && (this.askingModes || this.shell?.phase === "ending");
  }

  /** Nothing that was typed to the foreground can be the start of a command. */
  get lineIsEmpty(): boolean {
    return this.onlyPlainLines;
  }

  get seemsAwaited(): boolean {
    return this.output.seemsToWait || this.halfTypedLine === this.output.lastLineStart;
  }

  isAwaitedBy({ activity }: Foreground): boolean {
    return activity === "unseen" ? this.seemsAwaited : activity === "reading";
  }

  /** Throws if `text` could not be typed completely. */
  check(text: string, forShell: boolean): void {
    const refuse = (code: "busy" | "invalid", why: string, next: Message): GateError =>
      new GateError(code, { what: "Nothing was typed.", why, next });
    if (this.pending && !text.startsWith("\x03")) {
      const next = advice`Wait with ${NAME.read}, or drop them with ${NAME.ctrlC}.`;
      throw refuse("busy", "Earlier lines are still queued.", next);
    }
    const bytes = Buffer.byteLength(text);
    if (bytes > MAX_UNSENT_BYTES) throw refuse("invalid", "The text is over 2 MB.", "Put it in a file.");
    if (bytes + this.channel.unsentBytes > MAX_UNSENT_BYTES) {
      const next = advice`Wait with ${NAME.read}, or send ${NAME.ctrlC}.`;
      throw refuse("busy", "The program has not read its earlier input.", next);
    }
    if (forShell && this.shell?.dialect === "sh" && this.hasLongLine(text)) {
      throw refuse("invalid", `sh would cut a typed line of over ${MAX_LINE_BYTES} bytes.`, advice`Use ${NAME.run}.`);
    }
    if (!forShell && this.mayBeCut(text)) throw refuse("invalid", MAY_BE_CUT, "Break the line, or put it in a file.");
  }

  private hasLongLine(text: string): boolean {
    return text
      .split(LINE_END)
      .some((line, index) => Buffer.byteLength(line) + (index ? 0 : this.lineBytes) > MAX_LINE_BYTES);
  }

  /** What is left of a cut line is not what was judged. A full-screen program edits its lines itself. */
  private mayBeCut(text: string): boolean {
    return this.channel.mayCutLines === true && this.output.screen.paintedSince === undefined && this.hasLongLine(text);
  }

  type(text: string, forShell: boolean): void {
    this.paced = this.forShell = forShell;
    this.queue = (forShell ? text.split(/(?<=[\r\n\x03\x0f])/) : [text]).filter(Boolean).reverse();
    this.advance();
  }

  /** Drops all unread input, before a Ctrl+C. */
  drop(): void {
    this.setQueue([]);
    // The kernel would not process a Ctrl+C behind a full buffer.
    this.channel.discardInput(this.bytesToProgram > MAX_LINE_BYTES / 2);
    this.lineBytes = 0;
    this.onlyPlainLines = true;
  }

  /** With `keepsUnsent`, the shell is left to throw that input away, and so to report it. */
  commandEnded(keepsUnsent: boolean): void {
    if ((this.channel.unsentBytes > 0 && !keepsUnsent) || (this.pending && !this.forShell)) this.notice = DROPPED;
    if (!this.forShell) this.setQueue([]);
    if (!keepsUnsent) this.channel.discardInput(false);
    this.saveInputId(undefined);
    this.lastCommandGotInput = this.bytesToProgram > 0;
    this.bytesToProgram = this.lineBytes = 0;
    this.onlyPlainLines = true;
  }

  inputDiscarded(): void {
    if (this.lastCommandGotInput) this.notice = DISCARDED;
  }

  /** Types the next piece if its reader is ready. `mayBeWaiting`: a program that cannot be seen has gone quiet. */
  advance(mayBeWaiting = false): void {
    const piece = this.queue.at(-1);
    if (piece === undefined || this.askingModes) return;
    if (this.host.isHumanMidLine()) {
      this.setQueue(this.queue);
      return;
    }
    const phase = this.shell?.phase ?? "running";
    const stops = piece === "\x03" && (this.shell?.ageMs ?? 0) > STARTED_MS;
    if (phase === "prompt" && this.forShell && this.shell?.prompt?.line === "unseen") this.shell.clearLine();
    else if (phase === "prompt") this.toShell(piece);
    else if (phase === "running" && (!this.paced || this.poller.waiting || mayBeWaiting || stops)) {
      this.forShell = false;
      void this.toProgram(piece);
    }
    this.setQueue(this.queue);
  }

  /** While lines wait, the poller runs, to detect that a program is ready for them. */
  private setQueue(queue: string[]): void {
    this.queue = queue;
    if (this.pending) this.release ??= this.poller.retain();
    else {
      this.release?.();
      this.release = undefined;
    }
  }

  private toShell(piece: string): void {
    if (this.forShell) {
      this.queue.pop();
      this.shell?.type(this.withinLineLimit(piece, false));
      return;
    }
    // The previous line started no program. The statement that it began is cleared too, as it was judged with this text.
    this.queue = [];
    this.notice = "The shell was reading, and the text was meant for a program. It was not sent.";
    this.shell?.clearLine();
  }

  private async toProgram(piece: string): Promise<void> {
    if (this.mayBeCut(piece)) {
      this.queue = [];
      this.notice = `${MAY_BE_CUT} That line and the rest were not sent.`;
      return;
    }
    const { queue } = this;
    const painted = this.output.screen.paintedSince !== undefined;
    const long = this.lineBytes + Buffer.byteLength(piece) > MAX_LINE_BYTES;
    this.askingModes = long || (!painted && /[^\x03\x04\x1a\x1c]/.test(piece));
    const modes = this.askingModes ? await this.channel.lineModes() : undefined;
    const before = this.channel.foreground();
    this.channel.drain();
    this.askingModes = false;
    // An end or an interrupt in the meantime has replaced the queue.
    if (this.queue === queue && !this.host.isHumanMidLine()) {
      queue.pop();
      const awaited = this.isAwaitedBy(before);
      this.halfTypedLine = awaited && !LINE_END.test(piece) ? this.output.lastLineStart : undefined;
      this.output.expectEcho({ text: piece, modes, awaited });
      this.typeNow(piece, modes, before.wakeups);
      this.setQueue(queue);
    } else this.advance();
    this.host.changed();
  }

  /** Types to the foreground program, bypassing the queue. */
  typeNow(text: string, modes?: LineModes, wakeups?: string): void {
    this.host.typed(text);
    this.write(text, modes, wakeups);
  }

  /** The same, for a human's keys. */
  write(text: string, modes?: LineModes, wakeups?: string): void {
    this.saveInputId(this.id);
    this.bytesToProgram += Buffer.byteLength(text);
    this.onlyPlainLines &&= PLAIN_LINES.test(text);
    this.channel.write(this.withinLineLimit(text, modes?.canonical ?? false));
    this.poller.noteWrite(text, wakeups);
  }

  private saveInputId(id: string | undefined): void {
    if (id !== this.lastInputId) this.channel.pane?.store("input", { typist: id });
    this.lastInputId = id;
  }

  /** In the middle of a line, Ctrl+D hands the reader what was typed so far, and so makes room for more. */
  private withinLineLimit(text: string, canonical: boolean): string {
    let typed = "";
    for (const character of text) {
      if (canonical && this.lineBytes >= MAX_LINE_BYTES && !LINE_END.test(character)) {
        typed += END_OF_INPUT;
        this.lineBytes = 0;
      }
      this.lineBytes = LINE_END.test(character) ? 0 : this.lineBytes + Buffer.byteLength(character);
      typed += character;
    }
    return typed;
  }
}
