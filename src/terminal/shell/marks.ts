import { randomBytes } from "node:crypto";

/**
 * A driven shell's hooks report to ptygate in marks: `ESC ] 7717 ; NONCE ; LETTER PAYLOAD NONCE BEL`. The closing nonce
 * lets a payload contain any byte. The letters are fixed, because a persistent shell outlives an upgrade.
 *
 * The nonce is part of the prompt, which programs can inherit, so a keyed mark's payload starts with a second secret.
 * A command can read that key, and the agent could then type the reply to D or R ahead. So the turn of D ends in a random
 * challenge, R has one as its payload, and the shell accepts only a reply that repeats it.
 */
const HOOK_MARKS = {
  H: { name: "hooksLoaded", isKeyed: true }, // Payload: the dialect.
  S: { name: "promptStart", isKeyed: false },
  P: { name: "promptEnd", isKeyed: false },
  M: { name: "continuationEnd", isKeyed: false },
  Q: { name: "mutePrompt", isKeyed: false }, // The shell is ready, but shows neither prompt nor echo.
  R: { name: "commandRequest", isKeyed: true }, // A remote shell waits for the text of its command.
  V: { name: "drawStart", isKeyed: true }, // Up to W, the command is drawn for whoever watches in tmux.
  W: { name: "drawEnd", isKeyed: false },
  C: { name: "commandStart", isKeyed: false },
  B: { name: "outputStart", isKeyed: true }, // Under `set -x`, after the trace of the trigger.
  D: { name: "commandEnd", isKeyed: true }, // Payload: turn;status;directory. The shell waits for an acknowledgement.
  T: { name: "unreadInput", isKeyed: true }, // Payload: a part of the discarded input, with US in place of ESC.
  U: { name: "inputDiscarded", isKeyed: false },
} as const;

export const MARKS: Partial<Record<string, (typeof HOOK_MARKS)[keyof typeof HOOK_MARKS]>> = HOOK_MARKS;

interface MarkListener {
  /** Never ends inside a character or an escape sequence of ordinary length. The buffer is reused after the call. */
  text(bytes: Buffer): void;
  /** `bytes` is the payload, in a reused buffer. */
  mark(letter: string, payload: string, bytes: Buffer): void;
}

const OWN_CODE = 7717;
/** Marks in tmux use OSC 7, because tmux saves a pane's last one. That tells a later daemon the shell's phase. */
const TMUX_SAVED_CODE = 7;

/** What follows `ESC ]`, up to the semicolon before the letter. */
export const openerOf = (nonce: string, isInTmux = false): string =>
  `${isInTmux ? TMUX_SAVED_CODE : OWN_CODE};${nonce}`;

/** In capitals, which no output setting of a terminal changes. */
export const newNonce = (): string => randomBytes(8).toString("hex").toUpperCase();

/** The letter and payload of the mark that tmux has saved, if it has this nonce. */
export const parseSavedMark = (saved: string, nonce: string): string | undefined =>
  saved.startsWith(`${nonce};`) && saved.endsWith(nonce) ? saved.slice(nonce.length + 1, -nonce.length) : undefined;

const ESC = 0x1b;
/** Room for the longest directory. A longer mark is treated as text. */
const MAX_MARK_BYTES = 8192;
const MAX_ESCAPE_BYTES = 512;
const UNFINISHED_ESCAPE = /(?:\x1b[\]P][^\x07\x1b\n]*\x1b?|\x1b\[[0-?]*[ -/]*|\x1b[ -/]*)$/;
const NOTHING = Buffer.alloc(0);

/** The nearest offset at or before `end` that is not inside a character or an escape sequence. */
export function lastSafeBoundary(bytes: Buffer, end: number): number {
  const from = Math.max(0, end - MAX_ESCAPE_BYTES);
  const firstEscape = bytes.indexOf(ESC, from);
  if (firstEscape >= 0 && firstEscape < end) {
    const unfinished = UNFINISHED_ESCAPE.exec(bytes.toString("latin1", firstEscape, end));
    if (unfinished) return firstEscape + unfinished.index;
  }
  for (let back = 1; back <= 3; back++) {
    const byte = bytes[end - back] ?? 0;
    if (byte < 0x80) break;
    if (byte >= 0xc0) return Math.clz32(~byte << 24) > back ? end - back : end;
  }
  return end;
}

/** Splits a byte stream into text and marks, the same way however it is chunked. */
export class MarkParser {
  private readonly opener: Buffer;
  private readonly closer: Buffer;
  private pending: Buffer = NOTHING;

  constructor(
    nonce: string,
    private readonly listener: MarkListener,
    isInTmux = false,
  ) {
    this.opener = Buffer.from(`\x1b]${openerOf(nonce, isInTmux)};`);
    this.closer = Buffer.from(`${nonce}\x07`);
  }

  write(chunk: Buffer): void {
    const bytes = this.pending.length > 0 ? Buffer.concat([this.pending, chunk]) : chunk;
    this.pending = NOTHING;
    let done = 0;
    for (let open = bytes.indexOf(this.opener); open >= 0; ) {
      const body = open + this.opener.length;
      const next = bytes.indexOf(this.opener, body);
      const close = (next < 0 ? bytes : bytes.subarray(0, next)).indexOf(this.closer, body);
      const end = close >= 0 ? close + this.closer.length : next;
      // An unfinished mark may already be followed by part of the next opener, so each needs room for one.
      if ((end < 0 ? bytes.length : end + this.opener.length) - open <= MAX_MARK_BYTES) {
        if (open > done) this.listener.text(bytes.subarray(done, open));
        if (end < 0) {
          this.pending = Buffer.from(bytes.subarray(open));
          return;
        }
        done = end;
        // Ctrl+C can flush the end of a mark. Its start is then dropped.
        if (end === close + this.closer.length) {
          const payload = bytes.subarray(body + 1, close);
          this.listener.mark(bytes.toString("latin1", body, body + 1), payload.toString(), payload);
        }
      }
      open = next;
    }
    const rest = done > 0 ? bytes.subarray(done) : bytes;
    const safeEnd = lastSafeBoundary(rest, rest.length);
    if (safeEnd < rest.length) this.pending = Buffer.from(rest.subarray(safeEnd));
    if (safeEnd > 0) this.listener.text(safeEnd < rest.length ? rest.subarray(0, safeEnd) : rest);
  }

  end(): void {
    if (this.pending.length > 0 && !this.pending.includes(this.opener)) this.listener.text(this.pending);
    this.pending = NOTHING;
  }
}
