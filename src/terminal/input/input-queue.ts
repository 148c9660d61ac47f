import { advice, type Message, NAME } from "../../common/advice.js";
import { GateError } from "../../common/errors.js";
import type { Channel, Foreground, LineModes } from "../channel.js";
import type { Output } from "../output/output.js";
import type { DrivenShell } from "../shell/driven-shell.js";
import { newNonce } from "../shell/marks.js";
import type { ForegroundPoller } from "../wait/foreground-poller.js";

/** What may wait in the daemon for a program that does not read. */
const MAX_UNSENT_BYTES = 2 * 1024 * 1024;
/** The kernel drops what does not fit in its line buffer, while it is the one to edit the line. */
const MAX_LINE_BYTES = process.platform === "linux" ? 4000 : 1000;
/** A Ctrl+C that follows a command in the same text gives it this long to start. */
const STARTED_MS = 250;
const END_OF_INPUT = "\x04";
const LINE_END = /[\r\n\x03\x04]/;
/** Whole lines with no quote, operator or backslash, which a shell would not join to the next. */
const PLAIN_LINES = /^[\w ./=\r\n-]*[\r\n]$/;

const DISCARDED = "Typed input that the program did not read was thrown away, so that it could not run as a command.";
const DROPPED = "The program ended before all of the text was typed. The rest was not sent.";
const MAY_BE_CUT = `On another host, a line of over ${MAX_LINE_BYTES} bytes may be cut before a program reads it.`;

export interface InputQueueHost {
  changed(): void;
  /** Text that is no human's goes to the foreground program. */
  typed(text: string): void;
  isHumanMidLine(): boolean;
}

/** Types text, line by line where a shell reads it, and keeps a program's input away from the shell's prompt. */
export class InputQueue {
  readonly id: string = newNonce();
  /** The one that a tmux pane names as having typed to the program that runs there, for whoever joins it later. */
  lastInputId: string | undefined;
  /** What the next results should say about the last input. */
  notice: string | undefined;
  /** The last command was typed to, so its end waits for the shell to say whether all was read. */
  lastCommandGotInput = false;
  /** Last piece first. */
  private queue: string[] = [];
  private paced = false;
  /** The queue was judged as shell, and no program has taken a line out of that text. */
  private forShell = false;
  private askingModes = false;
  private release: (() => void) | undefined;
  private bytesToProgram = 0;
  private lineBytes = 0;
  private onlyPlainLines = true;
  /** Where the line starts on which an answer to a prompt has been begun. */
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

  /** Throws if `text` could not be typed whole. */
  check(text: string, forShell: boolean): void {
    const refuse = (code: "busy" | "invalid", why: string, next: Message): GateError =>
      new GateError(code, { what: "Nothing was typed.", why, next });
    if (this.pending && !text.startsWith("\x03")) {
      throw refuse(
        "busy",
        "Earlier lines still wait for their turn.",
        advice`Wait with ${NAME.read}, or drop them with ${NAME.ctrlC}.`,
      );
    }
    const bytes = Buffer.byteLength(text);
    if (bytes > MAX_UNSENT_BYTES) throw refuse("invalid", "The text is over 2 MB.", "Put it in a file.");
    if (bytes + this.channel.unsentBytes > MAX_UNSENT_BYTES) {
      throw refuse(
        "busy",
        "The program has not read its earlier input.",
        advice`Wait with ${NAME.read}, or send ${NAME.ctrlC}.`,
      );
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

  /** Forgets all input that has not been read, ahead of a Ctrl+C. */
  drop(): void {
    this.setQueue([]);
    // The kernel would not get to a Ctrl+C behind a full buffer.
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

  /** While lines wait, somebody has to notice that a program is ready for them. */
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
    // The line before turned out to start no program. The statement that it began goes too, as it was judged with this.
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

  /** To the program in the foreground, ahead of any lines that wait. */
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
    this.poller.noteWrite(wakeups);
  }

  private saveInputId(typist: string | undefined): void {
    if (typist !== this.lastInputId) this.channel.pane?.store("input", { typist });
    this.lastInputId = typist;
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
