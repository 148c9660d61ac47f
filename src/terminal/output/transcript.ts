/** The most memory that one stream of one terminal may use. */
export const RING_BYTES = 1024 * 1024;
const FIRST_BYTES = 4096;
/** Kept around a bookmark that the ring is about to pass: enough for the head of a result, and to redact it. */
const HEAD_BYTES = 64 * 1024;
const BEFORE_HEAD_BYTES = 8192;
const MAX_LINE_BYTES = 16 * 1024;

interface Span {
  from: number;
  to: number;
}

interface Head extends Span {
  readonly bytes: Buffer;
  readonly hidden: readonly Span[];
}

export interface Piece {
  readonly bytes: Buffer;
  /** A hidden line break came before it. */
  readonly afterBreak: boolean;
}

/** The last megabyte of a stream, at offsets that never change, and which parts of it are only prompt or echo. */
export class Transcript {
  end = 0;
  /** Where the next read of new output starts. */
  unread = 0;
  /** Where the output since the last input starts. */
  lastInput = 0;
  private ring: Buffer = Buffer.alloc(0);
  private readonly hidden: Span[] = [];
  private heads: Head[] = [];

  get start(): number {
    return Math.max(0, this.end - RING_BYTES);
  }

  get lastHidden(): Readonly<Span> | undefined {
    return this.hidden.at(-1);
  }

  append(bytes: Buffer): void {
    const end = this.end + bytes.length;
    if (end > RING_BYTES) this.makeRoom(end - RING_BYTES);
    if (end > this.ring.length && this.ring.length < RING_BYTES) {
      const larger = Buffer.allocUnsafeSlow(Math.min(RING_BYTES, Math.max(FIRST_BYTES, end * 2)));
      this.ring.copy(larger);
      this.ring = larger;
    }
    const copied = bytes.copy(this.ring, this.end % RING_BYTES);
    if (copied < bytes.length) bytes.copy(this.ring, 0, copied);
    this.end = end;
  }

  private makeRoom(newStart: number): void {
    for (const bookmark of [this.unread, this.lastInput]) {
      const from = Math.max(0, bookmark - BEFORE_HEAD_BYTES);
      if (from < this.start || from >= newStart) continue;
      const to = Math.min(this.end, bookmark + HEAD_BYTES);
      const head = { from, to, bytes: Buffer.from(this.bytes(from, to)), hidden: this.hiddenIn(from, to) };
      this.heads = [head, ...this.heads.slice(0, 1)];
    }
    const batch = 256;
    if ((this.hidden[batch]?.to ?? newStart) < newStart) this.hidden.splice(0, batch);
  }

  /** The contiguous range that is still stored around `offset`. */
  retainedAround(offset: number): Span | undefined {
    return offset >= this.start ? { from: this.start, to: this.end } : this.headAt(offset);
  }

  private headAt(offset: number): Head | undefined {
    return offset < this.start ? this.heads.find(({ from, to }) => from <= offset && offset < to) : undefined;
  }

  /** The bytes of a stored range. They may be a view of the ring, which the next `append` can overwrite. */
  bytes(from: number, to: number): Buffer {
    const head = this.headAt(from);
    if (head) return head.bytes.subarray(from - head.from, to - head.from);
    const first = from % RING_BYTES;
    const last = first + to - from;
    if (last <= RING_BYTES) return this.ring.subarray(first, last);
    return Buffer.concat([this.ring.subarray(first), this.ring.subarray(0, last - RING_BYTES)]);
  }

  /** The parts of a stored range that are not hidden. */
  pieces(from: number, to: number): Piece[] {
    const pieces: Piece[] = [];
    let at = from;
    let afterBreak = false;
    for (const span of [...(this.headAt(from)?.hidden ?? this.hiddenIn(from, to)), { from: to, to }]) {
      if (span.to < at || span.from > to) continue;
      if (span.from > at) pieces.push({ bytes: this.bytes(at, span.from), afterBreak });
      afterBreak = span.from < to && this.bytes(Math.max(at, span.from), Math.min(to, span.to)).includes("\n");
      at = Math.min(to, span.to);
    }
    return pieces;
  }

  private hiddenIn(from: number, to: number): Span[] {
    return this.hidden.slice(this.hidden.findLastIndex((span) => span.to <= from) + 1).filter((span) => span.from < to);
  }

  /** Hides from `from` up to `to`, or else until `reveal`. What was hidden after `from` is replaced. */
  hide(from: number, to: number = Number.POSITIVE_INFINITY): void {
    let start = from;
    while ((this.hidden.at(-1)?.to ?? -1) >= start) start = Math.min(start, this.hidden.pop()?.from ?? start);
    if (start < to) this.hidden.push({ from: start, to });
  }

  reveal(at: number = this.end): void {
    const last = this.hidden.at(-1);
    if (last && last.to > at) last.to = Math.max(at, last.from);
  }

  /** Where the line that `offset` is on starts, searching back at most `MAX_LINE_BYTES`. */
  lineStart(offset: number): number {
    const from = Math.max(this.start, offset - MAX_LINE_BYTES);
    return from >= offset ? offset : from + this.bytes(from, offset).lastIndexOf("\n") + 1;
  }

  /** The offset after the next line break, if one has come. */
  lineEnd(offset: number): number | undefined {
    const from = Math.max(this.start, offset);
    const at = this.bytes(from, this.end).indexOf("\n");
    return at < 0 ? undefined : from + at + 1;
  }
}
