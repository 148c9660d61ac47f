import type { Redactor } from "../../redact/redactor.js";
import type { OutputReader } from "../output/output-reader.js";
import { isInteractiveShell } from "../shell/dialects.js";
import type { TerminalParts } from "../terminal-parts.js";
import type { DelayedLineHooks } from "./human-key-queue.js";
import { asksForPassword, mayAskForSecret, type PasswordPrompt } from "./password-prompt.js";

const HUMAN_TYPED = "A human has typed in this terminal.";
const MAX_CONTEXT_BYTES = 4096;

interface KeysContext {
  /** Identifies the connection that the keys came from. */
  readonly viewer?: object;
  /** The line that the keys enter at the shell's prompt, if they do. */
  readonly submitted?: string;
  /** The keys may be a password. */
  readonly isHidden?: boolean;
  readonly delayedLines?: DelayedLineHooks | undefined;
}

/** What a person does at a terminal. None of it takes a verdict, so no tool may reach it with an agent's text. */
export class HumanAccess {
  private inputs = 0;
  private lastViewer: object | undefined;

  constructor(
    private readonly parts: TerminalParts,
    private readonly reader: OutputReader,
    private readonly redactor: Redactor,
  ) {}

  noteInput(): void {
    this.inputs++;
  }

  get isMidLine(): boolean {
    return this.parts.humanLine.isInProgress;
  }

  /** The keys that an agent's input must start with, to clear what a human has left on the line. */
  get clearingKeys(): string {
    return this.parts.humanLine.clearingKeys;
  }

  /** A line that this viewer left unfinished no longer keeps the agent out. */
  left(viewer: object): void {
    if (viewer !== this.lastViewer) return;
    this.parts.humanLine.isAbandoned = true;
    this.parts.waiters.changed();
  }

  /** Throws if `keys` could not be queued until they are read. */
  assertRoom(keys: string): void {
    this.parts.humanKeys.assertRoom(keys);
  }

  type(keys: string, { viewer, submitted, isHidden, delayedLines }: KeysContext = {}): void {
    const { parts } = this;
    this.noteInput();
    this.lastViewer = viewer;
    parts.humanLine.isAbandoned = false;
    if (submitted) parts.typedCommand = submitted;
    parts.notice ??= HUMAN_TYPED;
    if (delayedLines) parts.humanKeys.delayedLines = delayedLines;
    parts.humanKeys.type(keys, isHidden === true && this.isAsking());
    parts.waiters.changed();
  }

  /** With no prompt and no reader, echo is off for another reason. */
  private isAsking(): boolean {
    const { channel, output } = this.parts;
    const isAsking = output.lastLine.trim() !== "" || channel.foreground().activity === "reading";
    // The shell's hooks read too, after the mark of a command's end.
    channel.drain();
    return isAsking && !this.parts.idle;
  }

  /** Output that draws the screen as it stands at this call. Not redacted. */
  snapshot(): Promise<string> {
    return this.parts.output.screen.snapshot();
  }

  /** Redacted. It marks nothing as read. */
  async lastLines(lines: number): Promise<string> {
    const view = await this.reader.read(
      { view: "tail", lines },
      { status: "running", maxBytes: MAX_CONTEXT_BYTES, more: true },
    );
    return view.output;
  }

  /** Whether what is typed now may be a password, and so must stay out of the record. */
  async mayHideInput(): Promise<boolean> {
    const { parts } = this;
    if (parts.idle) return false;
    const modes = await parts.channel.lineModes();
    parts.channel.drain();
    // The shell's hooks switch echo off at a command's end.
    if (parts.idle) return false;
    return (
      (modes?.canonical === true && !modes.echo) ||
      (!modes?.echo && asksForPassword(parts.output.lastLine)) ||
      (!modes && mayAskForSecret(parts.output.lastLine))
    );
  }

  async passwordPrompt(): Promise<PasswordPrompt | undefined> {
    const { channel, output, shell } = this.parts;
    const modes = await channel.lineModes();
    channel.drain();
    if (this.parts.idle || !this.parts.mayWaitForInput || modes?.echo) return undefined;
    const foreground = channel.foreground();
    const { activity, programs, pids, images } = foreground;
    const isVerified = modes?.canonical === true;
    const { lastLine } = output;
    // Line editors and full-screen programs switch echo off too.
    const isOtherShell = (shell?.identity.othersIn(foreground) ?? programs).some(isInteractiveShell);
    const seemsToAsk = modes ? asksForPassword(lastLine) && !isOtherShell : mayAskForSecret(lastLine);
    const isPainted = output.screen.paintedSince !== undefined;
    if (activity === "busy" || (!isVerified && (isPainted || !seemsToAsk))) return undefined;
    return {
      isVerified,
      programs: programs.map((argv, at) => ({ pid: pids[at], argv })),
      line: this.redactor.mask(output.maskedPrompt()),
      identity: JSON.stringify([
        this.inputs,
        this.parts.promptCount,
        pids,
        images,
        pids.length > 0 && isVerified ? "" : lastLine,
      ]),
    };
  }

  /** Call it straight after `passwordPrompt`, with nothing awaited in between. */
  typeSecret(value: string): void {
    const { output, inputQueue, waiters } = this.parts;
    this.noteInput();
    output.markInput();
    output.expectEcho({ text: "\r", modes: { echo: false, canonical: true }, awaited: true });
    inputQueue.typeNow(`${this.clearingKeys}${value}\r`);
    waiters.changed();
  }
}
