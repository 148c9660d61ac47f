import type { Readable } from "node:stream";
import { GateError } from "./errors.js";

const NEWLINE = 10;
/** Above the largest result that a policy can allow. */
const MAX_LINE_BYTES = 256 * 1024 * 1024;
/** How much is kept of each end of a line that is too long. */
const EDGE_BYTES = 4096;

export interface LineLimit {
  readonly maxBytes?: number;
  /**
   * Called as soon as a line passes the limit, with its start. The rest is dropped, and the function that it returns is
   * called with the line's end. Without it, the stream is destroyed.
   */
  readonly onExcess?: (head: string) => (tail: string) => void;
}

/** Not node:readline, which has no limit, and also ends a line at U+2028, a character that JSON leaves unescaped. */
export function onLines(
  stream: Readable,
  listener: (line: string) => void,
  { maxBytes = MAX_LINE_BYTES, onExcess }: LineLimit = {},
): void {
  let parts: Buffer[] = [];
  let bytes = 0;
  let onTail: ((tail: string) => void) | undefined;
  stream.on("data", (chunk: Buffer) => {
    for (let from = 0; from < chunk.length; ) {
      const found = chunk.indexOf(NEWLINE, from);
      const end = found < 0 ? chunk.length : found;
      const part = chunk.subarray(from, end);
      from = end + 1;
      parts.push(part);
      bytes += part.length;
      if (bytes > maxBytes) {
        if (!onExcess) return void stream.destroy();
        onTail ??= onExcess(Buffer.concat(parts, Math.min(bytes, EDGE_BYTES)).toString());
        parts = [part.length < EDGE_BYTES ? Buffer.concat(parts) : part].map((kept) => kept.subarray(-EDGE_BYTES));
      }
      if (found < 0) return;
      const [text, deliver] = [Buffer.concat(parts).toString(), onTail ?? listener];
      [parts, bytes, onTail] = [[], 0, undefined];
      deliver(text);
    }
  });
}

/**
 * Reads one line and leaves the stream paused with the rest. Resolves to undefined if it closes first. Rejects at a line
 * above `maxBytes`, and if the stream is destroyed with a `GateError`.
 */
export function firstLine(stream: Readable, maxBytes: number = MAX_LINE_BYTES): Promise<string | undefined> {
  return new Promise((resolve, reject) => {
    const chunks: Buffer[] = [];
    let bytes = 0;
    const onData = (chunk: Buffer): void => {
      const end = chunk.indexOf(NEWLINE);
      const part = end < 0 ? chunk : chunk.subarray(0, end);
      chunks.push(part);
      bytes += part.length;
      if (end < 0 && bytes <= maxBytes) return;
      stream.pause().off("data", onData).off("close", onClose);
      if (bytes > maxBytes) {
        reject(new GateError("invalid", { what: `A line may have at most ${maxBytes} bytes.`, next: "Send less." }));
        return;
      }
      if (end + 1 < chunk.length) stream.unshift(chunk.subarray(end + 1));
      resolve(Buffer.concat(chunks).toString());
    };
    const onClose = (): void => (stream.errored instanceof GateError ? reject(stream.errored) : resolve(undefined));
    stream.on("data", onData).once("close", onClose);
  });
}
