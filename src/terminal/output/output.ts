import type { TerminalSize } from "../../common/terminal-size.js";
import { CONTEXT_CHARS, type Redactor } from "../../redact/redactor.js";
import { Echo, type TypedInput } from "./echo.js";
import { Excerpts } from "./excerpts.js";
import { Screen, type ScreenHost } from "./screen.js";
import { Transcript } from "./transcript.js";

/** A longer last line is output, even when a program waits at its end. */
export const MAX_PROMPT_CHARS = 500;

/** Dots alone are a REPL's second prompt. After words they show progress. */
const LOOKS_LIKE_PROMPT = /[>$#%:?)\]❯»] ?$|^\.\.\. +$/;

/** Everything that a terminal has shown. */
export class Output {
  readonly transcript = new Transcript();
  readonly stdout: Excerpts;
  /** Empty unless the streams are separate. */
  readonly stderr: Excerpts;
  readonly screen: Screen;
  /** Where the current or last command's output starts. */
  commandStart = 0;
  private echo: Echo | undefined;

  constructor(
    size: TerminalSize,
    private readonly redactor: Redactor,
    host: ScreenHost,
    private readonly onOutput: ((bytes: Uint8Array) => void) | undefined,
  ) {
    this.stdout = new Excerpts(this.transcript, size, redactor);
    this.stderr = new Excerpts(new Transcript(), size, redactor);
    this.screen = new Screen(this.transcript, size, host);
  }

  append(bytes: Buffer): void {
    this.transcript.append(bytes);
    this.screen.onAppended(bytes);
    this.onOutput?.(bytes);
    this.echo?.advance();
    if (this.echo?.finished) this.echo = undefined;
  }

  appendStderr(bytes: Buffer): void {
    this.stderr.transcript.append(bytes);
    // Unlike a terminal (ONLCR), a pipe does not turn LF into CRLF.
    this.onOutput?.(Buffer.from(bytes.toString("latin1").replaceAll("\n", "\r\n"), "latin1"));
  }

  /** The end of the output, without an echo that is still arriving. */
  get settledEnd(): number {
    return this.echo?.settledUpTo ?? this.transcript.end;
  }

  /** Where the last line starts, if it is short enough to be a prompt. */
  get promptStart(): number | undefined {
    return this.lastLine.length <= MAX_PROMPT_CHARS ? this.lastLineStart : undefined;
  }

  get lastLineStart(): number {
    return Math.max(this.commandStart, this.transcript.lineStart(this.transcript.end));
  }

  /** Not redacted. */
  get lastLine(): string {
    return this.stdout.plain({ from: this.lastLineStart, to: this.transcript.end, verbatim: true });
  }

  /** A guess from the output alone, for when the program's state cannot be inspected. */
  get seemsToWait(): boolean {
    return this.screen.paintedSince !== undefined || LOOKS_LIKE_PROMPT.test(this.lastLine);
  }

  /** The line that a program waits at. Many programs ask on stderr. */
  maskedPrompt(): string {
    const lineOf = (stream: Excerpts, from: number): string =>
      stream.masked({ from, to: stream.transcript.end, verbatim: true, more: true }).slice(-MAX_PROMPT_CHARS);
    const errors = this.stderr.transcript;
    return (
      lineOf(this.stdout, this.lastLineStart) ||
      lineOf(this.stderr, Math.max(errors.lastInput, errors.lineStart(errors.end)))
    );
  }

  /** The screen, and the line that the cursor is on. */
  async maskedScreen(): Promise<{ text: string; cursorLine: string }> {
    const { stdout, transcript, redactor } = this;
    const { text, cursorLine } = await this.screen.read();
    const lines = text.split("\n");
    // A secret may have begun in what has scrolled away.
    const from = Math.max(transcript.start, transcript.end - text.length * 4 - CONTEXT_CHARS * 2);
    const recent = stdout.plain({ from, to: transcript.end, verbatim: true });
    const top = lines[0] ? recent.indexOf(lines[0], recent.length - text.length - CONTEXT_CHARS) : -1;
    const before = top < 0 ? "" : recent.slice(Math.max(0, top - CONTEXT_CHARS), top);
    const beforeCursor = (before + [...lines.slice(0, cursorLine), ""].join("\n")).slice(-CONTEXT_CHARS);
    return {
      text: redactor.maskPart(text.trimEnd(), { before, more: true }),
      cursorLine: redactor.maskPart(lines[cursorLine] ?? "", { before: beforeCursor, more: true }),
    };
  }

  markInput(): void {
    this.transcript.lastInput = this.transcript.end;
    this.stderr.transcript.lastInput = this.stderr.transcript.end;
  }

  /** Text is about to be typed to a program: neither its prompt nor the echo is output. */
  expectEcho(typing: TypedInput): void {
    if (this.screen.paintedSince !== undefined) return;
    const prompt = typing.awaited ? this.promptStart : undefined;
    if (prompt !== undefined) this.transcript.hide(prompt, this.transcript.end);
    this.echo = new Echo(this.stdout, typing);
  }

  programEnded(): void {
    this.echo = undefined;
    // A full-screen program that was killed would otherwise hide all later output.
    if (this.screen.alternate) this.append(Buffer.from("\x1b[?1049l\x1b[?1l"));
    this.screen.forgetProgram();
  }
}
