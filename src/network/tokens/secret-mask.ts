import { Transform } from "node:stream";
import type { SecretForms } from "./secret-forms.js";

const MASK = "*";
const EMPTY = Buffer.alloc(0);
const LINE_ENDS = [0x0a, 0x0d];
const MAX_FRAME_HEADER_BYTES = 10;

/** Overwrites in place, so lengths and any framing around a secret stay valid. */
function maskAll(bytes: Buffer, needles: readonly Buffer[]): boolean {
  let isFound = false;
  for (const needle of needles) {
    for (let at = bytes.indexOf(needle); at >= 0; at = bytes.indexOf(needle, at + needle.length)) {
      bytes.fill(MASK, at, at + needle.length);
      isFound = true;
    }
  }
  return isFound;
}

/** For a header, which Node decodes as Latin-1. */
export function maskedText(text: string, { needles }: SecretForms): string {
  const bytes = Buffer.from(text, "latin1");
  return maskAll(bytes, needles) ? bytes.toString("latin1") : text;
}

/**
 * Masks secrets in a stream of chunks, wherever it is split. It holds back the end of an unfinished line whatever that
 * contains: holding only what matches would let a program test guesses, letter by letter, on text that a host returns.
 */
export class SecretMask {
  hasFound = false;
  #held: Buffer = EMPTY;

  constructor(private readonly forms: SecretForms) {}

  get heldBytes(): number {
    return this.#held.length;
  }

  /** What can be passed on now. It may overwrite `chunk`. */
  push(chunk: Buffer): Buffer {
    const { needles } = this.forms;
    const bytes = this.#held.length > 0 ? Buffer.concat([this.#held, chunk]) : chunk;
    if (maskAll(bytes, needles)) this.hasFound = true;
    const tail = bytes.subarray(Math.max(0, bytes.length - (needles[0]?.length ?? 0)));
    this.#held = Buffer.from(tail.subarray(tail.findLastIndex((byte) => LINE_ENDS.includes(byte)) + 1));
    return bytes.subarray(0, bytes.length - this.#held.length);
  }

  /** At the end of the stream, or of a message in it. */
  flush(): Buffer {
    const held = this.#held;
    this.#held = EMPTY;
    return held;
  }
}

/** The size of the message that starts with `head`. Undefined if it takes more bytes to tell. */
export type Framing = (head: Buffer) => number | undefined;

export const webSocketFraming: Framing = (head) => {
  const length = (head[1] ?? 0) & 0x7f;
  const headerBytes = length === 127 ? 10 : length === 126 ? 4 : 2;
  if (head.length < headerBytes) return undefined;
  return headerBytes + (length === 127 ? head.readUIntBE(4, 6) : length === 126 ? head.readUInt16BE(2) : length);
};

export const grpcFraming: Framing = (head) => (head.length < 5 ? undefined : 5 + head.readUInt32BE(1));

/** With `framing`, no part of a complete message waits for the next one. */
export function maskingStream(forms: SecretForms, framing: Framing = () => Infinity): Transform {
  const mask = new SecretMask(forms);
  let head: Buffer = EMPTY;
  let bytesLeft = 0;
  return new Transform({
    transform(chunk: Buffer, _encoding, done): void {
      for (let rest = chunk; rest.length > 0; ) {
        if (bytesLeft === 0) {
          const seen = Buffer.concat([head, rest.subarray(0, MAX_FRAME_HEADER_BYTES)]);
          const size = framing(seen);
          [bytesLeft, head] = size === undefined ? [rest.length, seen] : [size - head.length, EMPTY];
        }
        const part = rest.subarray(0, bytesLeft);
        [rest, bytesLeft] = [rest.subarray(part.length), bytesLeft - part.length];
        const passed = mask.push(part);
        this.push(bytesLeft === 0 ? Buffer.concat([passed, mask.flush()]) : passed);
      }
      done();
    },
    flush: (done) => done(null, mask.flush()),
  });
}
