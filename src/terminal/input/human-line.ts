import { isInteractiveShell } from "../shell/dialects.js";
import type { InputContext } from "./input-queue.js";
import { asksForPassword } from "./password-prompt.js";
import { isBarePrompt, TmuxClientLine } from "./tmux-client-line.js";
import { erased } from "./type-ahead.js";

/** How long a reader may take to show what a key did. */
const ECHO_MS = 1000;
const BRACKETED_PASTE = /\x1b\[200~[^\x1b]*\x1b\[201~/g;
const KEY = /[^\x00-\x1f\x7f]+|[\s\S]/g;
/** The continuation prompts of Python, Node, SQLite, MySQL, psql and zsh. */
const CONTINUATION = /^(?: *\.\.\.+[>:]?| +[-'"`]>|\w+[-'"(]\*?[#>]|(?:\w*quote|heredoc|cmdand|pipe|for|then)>) $/;

/** Whether a human has begun a line or a statement, which an agent's input would split, cancel or join. */
export class HumanLine {
  readonly tmuxClient: TmuxClientLine;
  /** Whoever typed last has disconnected, so the line no longer blocks the agent. */
  isAbandoned = false;
  private hasTyped = false;
  private text = "";
  /** After a key such as an arrow or Tab, only the screen shows what the line contains. */
  private isEdited = false;
  private lastKeyMs = 0;
  private start = { prompt: "", offset: 0, wasAwaited: false };

  constructor(private readonly parts: InputContext) {
    this.tmuxClient = new TmuxClientLine(parts);
  }

  get isInProgress(): boolean {
    const { tmuxClient } = this;
    if (this.hasTyped && !this.isAbandoned && (this.isUnfinished || this.isSettling)) return true;
    return tmuxClient.isAttached && (tmuxClient.hasText || (tmuxClient.mayHaveTyped && this.isContinued));
  }

  /** The keys that an agent's input must start with, to clear what a human has left on the line. */
  get clearingKeys(): string {
    const { shell } = this.parts;
    if (shell?.phase === "prompt") return this.hasTyped && (this.isEdited || this.isUnfinished) ? "\x03" : "";
    if (this.hasTyped && this.isContinued) return "\x03";
    return (this.hasTyped && this.isUnfinished) || this.tmuxClient.hasText ? "\x15" : "";
  }

  /** Call it just before the keys are written. */
  typed(keys: string): void {
    const { output, inputQueue, channel } = this.parts;
    // A full-screen program has no lines.
    if (output.screen.paintedSince !== undefined) {
      this.reset();
      return;
    }
    if (!this.isEdited && this.wasAnswer) this.text = "";
    if (!this.text && !this.isEdited) {
      const wasAwaited = !this.parts.idle && inputQueue.isAwaitedBy(channel.foreground());
      this.start = { prompt: output.lastLine, offset: output.lastLineStart, wasAwaited };
    }
    this.hasTyped = true;
    this.lastKeyMs = performance.now();
    for (const [key] of keys.replace(BRACKETED_PASTE, "\x1b").matchAll(KEY)) this.press(key);
  }

  /** The command has ended, or an agent has typed. */
  reset(): void {
    this.hasTyped = this.isEdited = false;
    this.text = "";
  }

  private press(key: string): void {
    if ("\r\n\x03".includes(key)) {
      this.text = "";
      this.isEdited = false;
    } else if ("\x7f\x15\x17".includes(key)) {
      // Line editors differ on what a word is.
      this.isEdited ||= key === "\x17" && /[^\w ]/.test(this.text);
      this.text = erased(this.text, key);
    } else if (key >= " ") this.text += key;
    else if (!"\x04\x0c".includes(key)) this.isEdited = true;
  }

  private get isUnfinished(): boolean {
    const { output } = this.parts;
    if (this.isContinued) return true;
    if (output.screen.paintedSince !== undefined) return false;
    if (this.isEdited) return !isBarePrompt(output.lastLine, this.start.prompt);
    return this.text !== "" && !this.wasAnswer;
  }

  /** A program took single keys, such as `y` or a pager's space, and has gone on. */
  private get wasAnswer(): boolean {
    const { output } = this.parts;
    if (!this.start.wasAwaited || output.lastLineStart <= this.start.offset) return false;
    const text = this.text.trim();
    if (text === "") return true;
    return !output.lastLine.trimEnd().endsWith(text) && (output.seemsToWait || !this.beganLine(text.charAt(0)));
  }

  /** Whether `key` was taken as the start of a line, which other output has since pushed away. */
  private beganLine(key: string): boolean {
    const { transcript, stdout } = this.parts.output;
    const { prompt, offset: from } = this.start;
    if (from < transcript.start || asksForPassword(prompt)) return true;
    const line = stdout.plain({ from, to: transcript.lineEnd(from) ?? transcript.end, verbatim: true });
    return line.slice(prompt.trimEnd().length).trimStart().startsWith(key);
  }

  /** It is not yet known what the last key did: it may have recalled a line, or begun a longer statement. */
  private get isSettling(): boolean {
    const { shell, poller } = this.parts;
    if (shell?.phase === "submitted") return true;
    const isRecent = performance.now() - this.lastKeyMs < ECHO_MS;
    return isRecent && !poller.waiting && (this.isEdited || (shell?.phase ?? "running") === "running");
  }

  private get isContinued(): boolean {
    const { shell, output, channel } = this.parts;
    if (shell && shell.phase !== "running") return shell.phase === "prompt" && shell.prompt?.isContinued === true;
    const { lastLine } = output;
    return lastLine === "> " ? channel.foreground().programs.some(isInteractiveShell) : CONTINUATION.test(lastLine);
  }
}
