import { closeSync, openSync, readSync } from "node:fs";
import { tryOrUndefined } from "../../common/errors.js";

const NEWLINE = 10;
const CHUNK_BYTES = 64 * 1024;

/** The newline comes first, so that a line which a crash cut short does not spoil the next. */
export const jsonLine = (value: unknown): string => `\n${JSON.stringify(value)}`;

const parse = (parts: readonly Buffer[]): unknown => tryOrUndefined(() => JSON.parse(Buffer.concat(parts).toString()));

/** Yields undefined for a line that is damaged. It reads in chunks, since the file may have tens of megabytes. */
export function* readJsonLines(file: string): Generator<unknown> {
  const descriptor = openSync(file, "r");
  const chunk = Buffer.allocUnsafe(CHUNK_BYTES);
  try {
    let parts: Buffer[] = [];
    for (let length = readSync(descriptor, chunk); length > 0; length = readSync(descriptor, chunk)) {
      let rest = chunk.subarray(0, length);
      for (let end = rest.indexOf(NEWLINE); end >= 0; end = rest.indexOf(NEWLINE)) {
        if (end > 0 || parts.length > 0) yield parse([...parts, rest.subarray(0, end)]);
        [parts, rest] = [[], rest.subarray(end + 1)];
      }
      if (rest.length > 0) parts.push(Buffer.from(rest));
    }
    if (parts.length > 0) yield parse(parts);
  } finally {
    closeSync(descriptor);
  }
}
