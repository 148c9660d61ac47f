import { createReadStream, openSync, readdirSync, readSync, statSync } from "node:fs";
import { join } from "node:path";
import { GateError, messageOf } from "../common/errors.js";
import { withDescriptor } from "../common/fs/regular-files.js";
import { MAX_LINE_BYTES, NEWLINE } from "./chain.js";

export interface LogLine {
  /** Exactly as stored, without the newline. */
  readonly bytes: Buffer;
  readonly number: number;
  /** False for what follows the last newline, and for a line too long to be a record. Reading ends after either. */
  readonly isComplete: boolean;
}

/** The file itself, or the `*.jsonl` of a directory from oldest to newest. */
export function logFilesAt(path: string): string[] {
  try {
    if (!statSync(path).isDirectory()) return [path];
    const names = readdirSync(path).filter((name) => name.endsWith(".jsonl"));
    return names.sort().map((name) => join(path, name));
  } catch (error) {
    throw new GateError("not_found", {
      what: `No audit log can be read at ${path} (${messageOf(error)}).`,
      next: "Name a .jsonl file, or the folder that contains them.",
    });
  }
}

/** Undefined unless `file` is a regular file that starts with a complete line. */
export function readFirstLine(file: string): Buffer | undefined {
  if (!isRegularFile(file)) return undefined;
  return withDescriptor(openSync(file, "r"), (descriptor) => {
    for (let length = 2048; length <= MAX_LINE_BYTES; length *= 4) {
      const buffer = Buffer.alloc(length);
      const bytesRead = readSync(descriptor, buffer, 0, length, 0);
      const end = buffer.indexOf(NEWLINE);
      if (end >= 0) return buffer.subarray(0, end);
      if (bytesRead < length) break;
    }
    return undefined;
  });
}

/** Complete lines of a file, from byte `start` up to byte `end`. `number` is the line number of the first. */
export interface LineRange {
  readonly start: number;
  readonly end: number;
  readonly number: number;
}

export const isRegularFile = (file: string): boolean => statSync(file, { throwIfNoEntry: false })?.isFile() === true;

export const notRegularLogFile = (file: string): GateError =>
  new GateError("invalid", { what: `${file} is not a regular file.`, next: "Put the log's own file back." });

/** Lines come in batches, because awaiting each one would take longer than checking it. */
export async function* readLines(file: string, range?: LineRange): AsyncGenerator<LogLine[]> {
  // A device or a pipe in a file's place might never end.
  if (!isRegularFile(file)) throw notRegularLogFile(file);
  let parts: Buffer[] = [];
  let partBytes = 0;
  let number = range?.number ?? 1;
  const byteRange = range && { start: range.start, end: range.end - 1 };
  for await (const chunk of createReadStream(file, byteRange) as AsyncIterable<Buffer>) {
    const lines: LogLine[] = [];
    let start = 0;
    for (let end = chunk.indexOf(NEWLINE); end >= 0; end = chunk.indexOf(NEWLINE, start)) {
      const last = chunk.subarray(start, end);
      lines.push({ bytes: partBytes > 0 ? Buffer.concat([...parts, last]) : last, number: number++, isComplete: true });
      parts = [];
      partBytes = 0;
      start = end + 1;
    }
    parts.push(chunk.subarray(start));
    partBytes += chunk.length - start;
    yield lines;
    if (partBytes > MAX_LINE_BYTES) break;
  }
  if (partBytes > 0) yield [{ bytes: Buffer.concat(parts), number, isComplete: false }];
}
