import { randomBytes } from "node:crypto";

/**
 * What a driven shell tells ptygate, as `ESC ] 7717 ; NONCE ; KIND PAYLOAD NONCE BEL`. The closing nonce lets a
 * payload hold any byte.
 *
 * H hooks are loaded (payload: the dialect)      D a command ended (turn;status;directory), and awaits the answer
 * S a prompt starts                              U unread input was thrown away
 * P the primary prompt is drawn                  C a command starts
 * M the continuation prompt is drawn             B its output begins here, after the trace of the trigger
 * Q the shell is ready, and shows neither prompt nor echo
 * T a part of the unread input, ahead of U, with US in place of ESC
 * R the shell awaits the text of its command     V, W around the command, drawn for whoever watches in tmux
 *
 * The nonce is part of the prompt, which programs can inherit. So the payloads of H, D, B, R, T and V start with a second secret.
 * A command can read that one, and the agent could then type the reply to D or R ahead. So the turn of D ends in a random
 * challenge, R has one for its payload, and the shell takes only a reply that repeats it.
 */
export interface MarkListener {
  /** Never ends inside a character or an escape sequence of ordinary length. The bytes are only lent. */
  text(bytes: Buffer): void;
  /** `bytes` is the payload, lent. */
  mark(kind: string, payload: string, bytes: Buffer): void;
}

const OWN_CODE = 7717;
/** In tmux marks go by this code, as tmux keeps a pane's last one. That tells a later daemon where the shell is. */
const TMUX_SAVED_CODE = 7;

/** What follows `ESC ]`, up to the semicolon before the kind. */
export const openerOf = (nonce: string, isInTmux = false): string =>
  `${isInTmux ? TMUX_SAVED_CODE : OWN_CODE};${nonce}`;

/** Capitals survive every output setting of a terminal. */
export const newNonce = (): string => randomBytes(8).toString("hex").toUpperCase();

/** The kind and payload of the mark that tmux has kept, if it is one with this nonce. */
export const parseSavedMark = (kept: string, nonce: string): string | undefined =>
  kept.startsWith(`${nonce};`) && kept.endsWith(nonce) ? kept.slice(nonce.length + 1, -nonce.length) : undefined;

const ESC = 0x1b;
/** Room for the longest directory. A longer mark is text. */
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
      if ((end < 0 ? bytes.length : end) - open <= MAX_MARK_BYTES) {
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
    const whole = lastSafeBoundary(rest, rest.length);
    if (whole < rest.length) this.pending = Buffer.from(rest.subarray(whole));
    if (whole > 0) this.listener.text(whole < rest.length ? rest.subarray(0, whole) : rest);
  }

  end(): void {
    if (this.pending.length > 0 && !this.pending.includes(this.opener)) this.listener.text(this.pending);
    this.pending = NOTHING;
  }
}
