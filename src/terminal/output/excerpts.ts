import type { TerminalSize } from "../../common/terminal-size.js";
import { CONTEXT_CHARS, type Redactor } from "../../redact/redactor.js";
import { lastSafeBoundary } from "../shell/marks.js";
import { render } from "./render.js";
import type { Transcript } from "./transcript.js";

export interface OutputRange {
  readonly from: number;
  readonly to: number;
  /** With prompts and echo. */
  readonly verbatim?: boolean;
  /** A command's output starts at `from`, so no secret began before it. */
  readonly fresh?: boolean;
  /** Its last line may be unfinished. */
  readonly more?: boolean;
  /** It ends in the middle of a line. */
  readonly cut?: boolean;
}

export interface Excerpt {
  /** Redacted. */
  readonly text: string;
  readonly from: number;
  readonly to: number;
  /** The offsets of what was left out between them. */
  readonly gap?: { readonly from: number; readonly to: number };
}

/** Colours and redrawing make raw output longer than its text, so a cut starts from this multiple of what fits. */
const RAW_PER_TEXT = 4;
const NOTICE_BYTES = 48;

export const withoutFinalNewline = (text: string): string => (text.endsWith("\n") ? text.slice(0, -1) : text);

/** The number of leading bytes that continue an earlier UTF-8 character. */
export const toCharacterStart = (bytes: Buffer): number =>
  Math.max(
    0,
    bytes.findIndex((byte) => byte < 0x80 || byte >= 0xc0),
  );

/** Turns ranges of a transcript into redacted text of a bounded size. */
export class Excerpts {
  constructor(
    readonly transcript: Transcript,
    private readonly size: TerminalSize,
    private readonly redactor: Redactor,
  ) {}

  /** The first offset that can be shown. The ring may have lost the start of a secret, so its oldest bytes are only context. */
  get oldest(): number {
    const { start } = this.transcript;
    return start > 0 ? start + CONTEXT_CHARS : 0;
  }

  /** Not redacted. */
  plain({ from, to, verbatim }: OutputRange): string {
    if (from >= to) return "";
    if (verbatim) return render(this.transcript.bytes(from, to).toString(), this.size);
    let text = "";
    let breakDue = false;
    for (const { bytes, afterBreak } of this.transcript.pieces(from, to)) {
      const piece = render(bytes.toString(), this.size);
      breakDue ||= afterBreak;
      if (piece === "") continue;
      text += breakDue && text !== "" && !text.endsWith("\n") ? `\n${piece}` : piece;
      breakDue = false;
    }
    return text;
  }

  masked(range: OutputRange): string {
    const text = this.plain(range);
    if (text === "") return text;
    const before = range.fresh ? "" : this.before(range.from);
    const masked = this.redactor.maskPart(text, { before, more: range.more ?? false });
    if (!range.cut) return masked;
    // Only what follows shows whether the last characters start a secret.
    const { to, verbatim } = range;
    const after = this.plain({ from: to, to: Math.min(to + CONTEXT_CHARS, this.storedUpTo(to)), verbatim });
    return commonStart(masked, this.redactor.maskPart(text + after, { before, more: true }));
  }

  private storedUpTo(offset: number): number {
    return this.transcript.retainedAround(offset)?.to ?? offset;
  }

  /** The text ahead of `offset`, in which a secret may have begun. */
  private before(offset: number): string {
    const from = Math.max(this.transcript.retainedAround(offset)?.from ?? offset, offset - CONTEXT_CHARS * 2);
    return this.plain({ from, to: offset, verbatim: true }).slice(-CONTEXT_CHARS);
  }

  /** All of a range if that fits, or else its first and last lines. */
  headAndTail(range: OutputRange, maxBytes: number): Excerpt {
    const { from, to } = range;
    if (from >= this.oldest) {
      const sample = { ...range, to: from + maxBytes * RAW_PER_TEXT };
      const text = sample.to < to && this.plain(sample).length > maxBytes ? undefined : this.masked(range);
      if (text !== undefined && fits(text, maxBytes)) return { text: withoutFinalNewline(text), from, to };
    }
    const room = Math.max(0, maxBytes - NOTICE_BYTES);
    const head = this.head(range, Math.floor(room / 2));
    const tail = this.tail({ ...range, from: head.to }, room - Buffer.byteLength(head.text));
    const notice = room > 0 ? `[… ${tail.from - head.to} bytes left out …]` : "";
    const parts = [head.text, notice, tail.text].filter((text) => text !== "").map(withoutFinalNewline);
    return { text: parts.join("\n"), from, to, gap: { from: head.to, to: tail.from } };
  }

  /** As much of the start of a range as fits, in whole lines if possible. */
  head(range: OutputRange, maxBytes: number): Excerpt {
    const { from } = range;
    const limit = Math.min(range.to, this.storedUpTo(from));
    return this.fit(limit - from, maxBytes, (length) => {
      if (from + length === range.to) return range;
      const bytes = this.transcript.bytes(from, from + length);
      const lineEnd = bytes.lastIndexOf("\n") + 1;
      const to = from + (lineEnd || lastSafeBoundary(bytes, length) || length);
      return { ...range, to, more: false, cut: lineEnd === 0 };
    });
  }

  /** As much of the end of a range as fits, in whole lines if possible. */
  tail(range: OutputRange, maxBytes: number): Excerpt {
    const { to } = range;
    return this.fit(to - Math.max(range.from, this.oldest), maxBytes, (length) => {
      if (to - length === range.from) return { ...range, fresh: false };
      const bytes = this.transcript.bytes(to - length, to);
      const line = bytes.subarray(0, -1).indexOf("\n") + 1;
      return { ...range, from: to - length + (line || toCharacterStart(bytes)), fresh: false };
    });
  }

  /** Shrinks a range until its text fits, so that a cut is always at an offset from which reading can continue. */
  private fit(available: number, maxBytes: number, rangeOf: (length: number) => OutputRange): Excerpt {
    let length = Math.max(0, Math.min(available, maxBytes * RAW_PER_TEXT));
    for (;;) {
      const range = rangeOf(length);
      const text = this.masked(range);
      if (fits(text, maxBytes)) return { text, from: range.from, to: range.to };
      length = Math.floor((range.to - range.from) * Math.min(0.97, maxBytes / Buffer.byteLength(text)));
    }
  }
}

const fits = (text: string, maxBytes: number): boolean => Buffer.byteLength(withoutFinalNewline(text)) <= maxBytes;

function commonStart(one: string, other: string): string {
  let length = 0;
  while (length < one.length && one[length] === other[length]) length++;
  return one.slice(0, length);
}
