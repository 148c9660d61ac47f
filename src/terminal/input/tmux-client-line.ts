import type { InputContext } from "./input-queue.js";

/** How long the echo of keys that ptygate wrote may take. */
const ECHO_MS = 1000;
/** The gap before a right-hand prompt. */
const GAP = /^ {4}/;

/** Whether `line` shows nothing but `prompt`. */
export function isBarePrompt(line: string, prompt: string): boolean {
  const start = prompt.trimEnd();
  const rest = line.slice(start.length);
  return line.startsWith(start) && (rest.trim() === "" || (start !== "" && GAP.test(rest)));
}

/** The line of a human who is attached with tmux itself. Their keys bypass ptygate, so it is inferred from the echo. */
export class TmuxClientLine {
  isAttached = false;
  private showsText = false;
  private hasForeignOutput = false;
  private expectsTextUntilMs = 0;
  /** Until then, output is the echo of what ptygate wrote. */
  private ownEchoUntilMs = 0;
  private programPrompt: { readonly text: string; readonly offset: number } | undefined;

  constructor(private readonly parts: InputContext) {}

  get hasText(): boolean {
    return this.showsText || performance.now() < this.expectsTextUntilMs;
  }

  get mayHaveTyped(): boolean {
    const { shell } = this.parts;
    return shell?.phase === "prompt" ? !shell.dirty : this.hasForeignOutput;
  }

  /** tmux reports this again whenever any terminal's client comes or goes, which must not count as output. */
  setAttached(isAttached: boolean): void {
    if (isAttached === this.isAttached) return;
    this.isAttached = isAttached;
    this.update();
  }

  /** Their type-ahead was written again, and has yet to show. */
  expectText(): void {
    this.expectsTextUntilMs = performance.now() + ECHO_MS;
  }

  /** ptygate has typed to the foreground program. If the line is unfinished, further output is still its echo. */
  wrote(text: string): void {
    this.showsText = this.hasForeignOutput = false;
    this.ownEchoUntilMs = /[\r\n\x03\x04\x15]$/.test(text) ? performance.now() + ECHO_MS : Number.POSITIVE_INFINITY;
  }

  /** The program waits again, so it has echoed all that it was given. */
  programWaits(): void {
    if (Number.isFinite(this.ownEchoUntilMs)) this.ownEchoUntilMs = 0;
  }

  reset(): void {
    this.showsText = this.hasForeignOutput = false;
    this.expectsTextUntilMs = this.ownEchoUntilMs = 0;
  }

  /** Call it after each output. */
  update(): void {
    if (!this.isAttached) return;
    const { shell, output } = this.parts;
    const phase = shell?.phase ?? "running";
    if (shell && phase === "prompt") {
      const line = output.lastLine;
      if (shell.dirty || shell.promptTexts.some((prompt) => isBarePrompt(line, prompt))) this.showsText = false;
      // A background job's lines change nothing. In sh they cannot be distinguished from a command, whose start has no mark.
      else if (line !== "" || shell.dialect === "sh") this.showsText = true;
    } else this.showsText = phase === "running" && output.screen.paintedSince === undefined && this.followsPrompt();
    if (this.showsText || phase === "running") this.expectsTextUntilMs = 0;
  }

  /** Whether text has appeared after a program's prompt. */
  private followsPrompt(): boolean {
    const { output } = this.parts;
    const offset = output.lastLineStart;
    const isOwn = performance.now() < this.ownEchoUntilMs;
    this.hasForeignOutput ||= !isOwn;
    if (this.programPrompt?.offset === offset) return !isOwn && !isBarePrompt(output.lastLine, this.programPrompt.text);
    if (output.seemsToWait) this.programPrompt = { text: output.lastLine, offset };
    return false;
  }
}
