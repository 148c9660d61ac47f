/** Above the limit on unsent input, so that all input which can still be unread is remembered. */
const MAX_KEPT_CHARS = 4 * 1024 * 1024;
/** A terminal's replies to queries, which no key sends. */
const REPLY = /\x1b(?:\[[?>]?[\d;]*\$?[cnRty]|[\]P][^\x07\x1b\r\n]*(?:\x07|\x1b\\))/g;
/** The terminal driver acts on these, and passes none of them on. */
const CONSUMED = /[\0\x03\x04\x11-\x13\x16\x1a\x1c]/g;
const ERASES = /([\x7f\x15\x17])/;
/** For Ctrl+W, Linux's terminal driver ends a word at any punctuation, and BSD's only at whitespace. */
const IN_WORD = process.platform === "linux" ? /[\w\u0080-\uffff]/ : /\S/;

interface Write {
  text: string;
  readonly isHuman: boolean;
}

export interface RecoveredKeys {
  /** Undefined if the terminal has changed them, as when it cuts a long line. */
  readonly keys: string | undefined;
  /** The keys are all that was left unread. */
  readonly isComplete: boolean;
  readonly isFromTmux: boolean;
}

/** `line` after one of the keys that erase: Backspace, Ctrl+U or Ctrl+W. */
export function erased(line: string, key: string): string {
  if (key === "\x15") return "";
  if (key === "\x17") {
    let end = line.length;
    while (end > 0 && !IN_WORD.test(line.charAt(end - 1))) end--;
    while (end > 0 && IN_WORD.test(line.charAt(end - 1))) end--;
    return line.slice(0, end);
  }
  return line.slice(0, /[\udc00-\udfff]/.test(line.slice(-1)) ? -2 : -1);
}

/** What a reader gets of typed keys, once the terminal driver has edited each line. */
const cooked = (keys: string): string =>
  keys
    .replace(REPLY, "")
    .replace(CONSUMED, "")
    .split(/[\r\n]/)
    .map((line) => line.split(ERASES).reduce((text, part, at) => (at % 2 ? erased(text, part) : text + part), ""))
    .join("\n");

/**
 * The input that one command was given, and who typed it. The shell throws away all that a command leaves unread, and
 * reports it. This finds a human's keys in that report, so that they can be typed again and an agent's never are.
 */
export class TypeAhead {
  private writes: Write[] = [];
  private writtenChars = 0;
  private unread: Buffer[] = [];
  private unreadBytes = 0;
  private hasAgentInput = false;

  get hasHumanKeys(): boolean {
    return this.writes.some(({ isHuman }) => isHuman);
  }

  get hasHumanLines(): boolean {
    return this.writes.some(({ text, isHuman }) => isHuman && /[\r\n]/.test(text));
  }

  /** The last line, if it has no newline yet. */
  get unfinishedLine(): string {
    const text = this.writes.map((write) => cooked(write.text)).join("");
    return text.slice(text.lastIndexOf("\n") + 1);
  }

  /** A secret is not `isHuman`, since it must not be typed again. */
  wrote(text: string, isHuman: boolean): void {
    const last = this.writes.at(-1);
    if (last?.isHuman === isHuman) last.text += text;
    else this.writes.push({ text, isHuman });
    this.hasAgentInput ||= !isHuman;
    this.writtenChars += text.length;
    if (this.writtenChars <= 2 * MAX_KEPT_CHARS) return;
    for (const write of this.writes) {
      const surplus = Math.min(write.text.length, this.writtenChars - MAX_KEPT_CHARS);
      write.text = write.text.slice(surplus);
      this.writtenChars -= surplus;
    }
    this.writes = this.writes.filter((write) => write.text);
  }

  /** Adds the next part of the shell's report of unread input. */
  report(bytes: Buffer): void {
    this.unreadBytes += bytes.length;
    if (this.unreadBytes <= MAX_KEPT_CHARS) this.unread.push(Buffer.from(bytes));
  }

  /**
   * Consumes the report, and returns a human's keys in it. `hadTmuxClient`: keys may have bypassed ptygate, so
   * the report is all there is. It then counts only if no agent typed, as `stty` can change an agent's text at will.
   */
  recover(hadTmuxClient: boolean, ownText?: RegExp): RecoveredKeys {
    const reported = Buffer.concat(this.unread.splice(0)).toString();
    this.unreadBytes = 0;
    const isFromTmux = hadTmuxClient && !this.hasAgentInput;
    if (!isFromTmux && !this.hasHumanKeys) return { keys: "", isComplete: false, isFromTmux };
    const unread = cooked(ownText ? reported.replace(ownText, "") : reported);
    const keys = isFromTmux ? unread : this.humanKeysIn(unread);
    return { keys: keys?.replaceAll("\n", "\r"), isComplete: keys?.length === unread.length, isFromTmux };
  }

  /** Unread input is the end of what was written. Only keys that were written as a human's come back. */
  private humanKeysIn(unread: string): string | undefined {
    const writes = this.writes.map(({ text, isHuman }) => ({ text: cooked(text), isHuman }));
    const written = writes.map(({ text }) => text).join("");
    let same = 0;
    while (same < unread.length && unread.at(-1 - same) === written.at(-1 - same)) same++;
    let from = written.length - same;
    // Where the two differ, the rest of that line could be another command than was meant.
    let differsAt = same < unread.length && written[from - 1] !== "\n" ? from - 1 : -1;
    if (differsAt >= 0) from = written.indexOf("\n", differsAt) + 1 || written.length;
    let keys = "";
    for (const { text, isHuman } of writes) {
      // The human's later lines must not run without that one, which may have been a `cd`.
      if (isHuman && differsAt >= 0 && differsAt < text.length) return undefined;
      differsAt -= text.length;
      if (isHuman) keys += text.slice(Math.max(0, from));
      from -= text.length;
    }
    return keys;
  }
}
