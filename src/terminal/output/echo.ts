import type { LineModes } from "../channel.js";
import type { Excerpts } from "./excerpts.js";

/** How the prompts of line editors end. */
const PROMPT_END = /(?:[>$#%)]|\.\.\.|\]:) $/;
const EDITING_KEY = /[\x00-\x1f\x7f]/;
/** An echo that has not come within this much output is not coming. */
const GIVE_UP_BYTES = 64 * 1024;
/** The kernel's buffer for echo. On a busy machine it drops parts of a longer one. */
const ECHO_BUFFER_BYTES = 3800;

export interface TypedInput {
  readonly text: string;
  /** Undefined if the terminal's modes are unknown. */
  readonly modes: LineModes | undefined;
  /** Whether a program was waiting for it. */
  readonly awaited: boolean;
}

/** Finds the echo of text that was typed to a program, and hides it in the transcript. */
export class Echo {
  /** Lines that should come back as they were typed. */
  private exact: string[];
  /** Lines that a line editor will show after its prompt, once it gets to them. */
  private prompted: string[];
  /** What was typed after the last Enter. */
  private rest: string;
  private readonly byEditor: boolean;
  private readonly areModesKnown: boolean;
  private readonly typedAt: number;
  private readonly giveUpAt: number;
  private readonly prompt: string;
  /** The start of the output that has not been examined. */
  private next: number;
  /** The end of a long line, whose echo is still to come. The kernel may drop the start of that. */
  private overtaken: string | undefined;

  constructor(
    private readonly excerpts: Excerpts,
    { text, modes, awaited }: TypedInput,
  ) {
    const { transcript } = excerpts;
    this.areModesKnown = modes !== undefined;
    this.byEditor = modes?.canonical === false;
    // With unknown modes, a program that is sent an arrow key at its prompt is probably a line editor.
    const isEdited = this.byEditor || (!modes && awaited && text.includes("\x1b"));
    const shown = isEdited ? text : text.replaceAll("\x04", "").replace(/[\x03\x1a\x1b\x1c]/g, caret);
    const lines = shown.split(/[\r\n]/);
    const silent = modes?.canonical && !modes.echo;
    this.rest = silent ? "" : (lines.pop() ?? "");
    // A program that turned echo off often prints the line break itself.
    this.exact = (silent ? [""] : this.byEditor ? lines.slice(0, 1) : [...lines]).reverse();
    this.prompted = (awaited ? (modes?.canonical ? [] : lines.slice(1)) : lines).reverse();
    this.byEditor ||= silent ?? false;
    this.typedAt = this.next = transcript.end;
    this.giveUpAt = transcript.end + GIVE_UP_BYTES + text.length * 4;
    this.prompt = this.textOf(transcript.lineStart(transcript.end), transcript.end);
  }

  get finished(): boolean {
    return (
      this.excerpts.transcript.end > this.giveUpAt || (this.exact.length + this.prompted.length === 0 && !this.rest)
    );
  }

  /** The offset up to which output is known not to be an echo that is still arriving. */
  get settledUpTo(): number {
    const { end } = this.excerpts.transcript;
    if (this.finished) return end;
    const line = this.lineUpTo(end);
    if ((this.exact.at(-1) ?? this.rest).startsWith(line)) return this.next;
    const typedAhead = this.prompted.at(-1);
    const afterPrompt = /^.*?(?:[>$#%)]|\.\.\.|\]:) (.*)$/.exec(line)?.[1];
    // With unknown modes, the echo that has come may have been the editor's own, and then no other will.
    if (afterPrompt === "" && !this.areModesKnown) return end;
    return afterPrompt !== undefined && typedAhead?.startsWith(afterPrompt) ? this.next : end;
  }

  /** Examines the output that has arrived since the last call. */
  advance(): void {
    const { transcript } = this.excerpts;
    while (!this.finished) {
      const end = transcript.lineEnd(this.next);
      if (this.exact.length === 0 && this.rest) this.hideRest(end ?? transcript.end, end !== undefined);
      if (end === undefined) return;
      if (this.isEcho(this.lineUpTo(end))) transcript.hide(this.next, end);
      else this.hideStart(end);
      this.next = end;
    }
  }

  /** A program's output can overtake the end of a long line's echo, which then follows on a line of its own. */
  private hideStart(end: number): void {
    const { transcript } = this.excerpts;
    const expected = this.exact.at(-1);
    if (expected === undefined || this.byEditor || end - this.next < ECHO_BUFFER_BYTES / 2) return;
    const typed = Buffer.from(expected);
    const length = transcript.bytes(this.next, end).findIndex((byte, at) => byte !== typed[at]);
    if (length < ECHO_BUFFER_BYTES / 2) return;
    transcript.hide(this.next, this.next + length);
    this.overtaken = typed.toString("utf8", length);
    this.exact[this.exact.length - 1] = this.overtaken;
  }

  private isEcho(line: string): boolean {
    const expected = this.exact.at(-1);
    if (expected !== undefined) {
      const edited = EDITING_KEY.test(expected.replaceAll("\t", this.byEditor ? "\t" : " "));
      const isPart =
        !this.byEditor && (expected === this.overtaken ? expected.endsWith(line) : isRemnant(line, expected));
      const matches = edited || line.trimEnd() === expected.trimEnd() || isPart;
      // The kernel's echo can come between other lines. An editor's comes first or never.
      if (matches || this.byEditor) this.exact.pop();
      if (matches) return true;
    }
    const ahead = this.prompted.at(-1);
    if (ahead === undefined || !line.endsWith(ahead)) return false;
    if (!PROMPT_END.test(line.slice(0, line.length - ahead.length))) return false;
    this.prompted.pop();
    if (!this.areModesKnown && expected === ahead) this.exact.pop();
    return true;
  }

  private hideRest(end: number, lineEnded: boolean): void {
    const { transcript } = this.excerpts;
    const rest = Buffer.from(this.rest);
    const line = this.lineUpTo(end);
    if (rest.equals(transcript.bytes(this.next, Math.min(end, this.next + rest.length)))) {
      transcript.hide(this.next, this.next + rest.length);
    } else if (line === this.rest && !lineEnded) transcript.hide(this.next, end);
    else if (this.prompted.length > 0 || (!lineEnded && this.rest.startsWith(line))) return;
    this.rest = "";
  }

  /** The line at `next`. An editor may draw its prompt again, so the first line is rendered with the prompt, which is then removed. */
  private lineUpTo(end: number): string {
    if (this.next !== this.typedAt) return this.textOf(this.next, end);
    const line = this.textOf(this.excerpts.transcript.lineStart(this.next), end);
    return line.startsWith(this.prompt.trimEnd()) ? line.slice(this.prompt.length) : line;
  }

  private textOf(from: number, to: number): string {
    return this.excerpts.plain({ from, to, verbatim: true }).replace(/\n$/, "");
  }
}

/** Whether `line` is what is left of the echo of a long `typed` line. */
function isRemnant(line: string, typed: string): boolean {
  if (Buffer.byteLength(line) < ECHO_BUFFER_BYTES / 2) return false;
  let at = 0;
  for (const character of line.replaceAll("\uFFFD", "")) {
    at = typed.indexOf(character, at) + 1;
    if (at === 0) return false;
  }
  return true;
}

const caret = (key: string): string => `^${String.fromCharCode(key.charCodeAt(0) + 64)}`;
