import { constants, existsSync } from "node:fs";
import { type FileHandle, open } from "node:fs/promises";
import { basename } from "node:path";
import { systemCodeOf } from "../../common/errors.js";
import { MAX_LINE_BYTES, NEWLINE } from "../chain.js";
import { logFilesAt, notRegularLogFile } from "../log-lines.js";

// Reads complete lines from any position in a log, in either direction, while the daemon adds files and removes the oldest.

/** The start of a line, or the end of one. `file` is a name without its directory. */
export interface LogPosition {
  readonly file: string;
  readonly offset: number;
}

/** A line's byte range, including its newline. */
export interface LineSpan {
  readonly file: string;
  readonly start: number;
  readonly end: number;
}

export interface StoredLine extends LineSpan {
  /** As stored, without the newline. Empty for a line that is too long to be a record. */
  readonly bytes: Buffer;
  /** Known only if its file was read from the start. */
  readonly number?: number;
}

/** A few milliseconds of parsing, after which the event loop gets a turn. */
export const CHUNK_BYTES = 128 * 1024;

export const startOf = ({ file, start }: LineSpan): LogPosition => ({ file, offset: start });
export const endOf = ({ file, end }: LineSpan): LogPosition => ({ file, offset: end });

/** A log that has not begun has no files. */
export const existingLogFiles = (log: string): string[] => (existsSync(log) ? logFilesAt(log) : []);

/** Undefined for a file that has been removed since it was listed. */
async function openLogFile(path: string): Promise<FileHandle | undefined> {
  // Opening a pipe would otherwise wait for a writer.
  const handle = await open(path, constants.O_RDONLY | constants.O_NONBLOCK).catch((error) => {
    if (systemCodeOf(error) !== "ENOENT") throw error;
  });
  if (!handle || (await handle.stat()).isFile()) return handle ?? undefined;
  await handle.close();
  throw notRegularLogFile(path);
}

async function readAt(handle: FileHandle, start: number, length: number): Promise<Buffer> {
  const { buffer, bytesRead } = await handle.read(Buffer.allocUnsafe(length), 0, length, start);
  return buffer.subarray(0, bytesRead);
}

function joined(parts: readonly Buffer[], { start, end }: LineSpan): Buffer {
  if (end - start > MAX_LINE_BYTES) return Buffer.alloc(0);
  return parts.length === 1 && parts[0] ? parts[0] : Buffer.concat(parts);
}

/** One batch for each chunk that is read, so a batch may be empty. What follows the last newline is left out. */
export async function* linesOfFile(path: string, from: number): AsyncGenerator<StoredLine[]> {
  const handle = await openLogFile(path);
  if (!handle) return;
  try {
    const file = basename(path);
    let parts: Buffer[] = [];
    let start = from;
    let number = from === 0 ? 1 : undefined;
    for (let offset = from, isAtEnd = false; !isAtEnd; offset += CHUNK_BYTES) {
      const chunk = await readAt(handle, offset, CHUNK_BYTES);
      // A line that is unfinished here may be rolled back by the writer, so it is never joined to what a later read finds.
      isAtEnd = chunk.length < CHUNK_BYTES;
      const lines: StoredLine[] = [];
      let rest = 0;
      for (let newline = chunk.indexOf(NEWLINE); newline >= 0; newline = chunk.indexOf(NEWLINE, rest)) {
        const end = offset + newline + 1;
        parts.push(chunk.subarray(rest, newline));
        lines.push({ file, start, end, bytes: joined(parts, { file, start, end }), number: number && number++ });
        parts = [];
        start = end;
        rest = newline + 1;
      }
      if (offset - start < MAX_LINE_BYTES) parts.push(chunk.subarray(rest));
      yield lines;
    }
  } finally {
    await handle.close();
  }
}

async function* linesOfFileBackwards(path: string, before: number): AsyncGenerator<StoredLine[]> {
  const handle = await openLogFile(path);
  if (!handle) return;
  try {
    const file = basename(path);
    let parts: Buffer[] = [];
    let end: number | undefined;
    for (let top = Math.min(before, (await handle.stat()).size); top > 0; top -= CHUNK_BYTES) {
      const offset = Math.max(0, top - CHUNK_BYTES);
      let rest = await readAt(handle, offset, top - offset);
      const lines: StoredLine[] = [];
      for (;;) {
        const newline = rest.lastIndexOf(NEWLINE);
        const start = offset + newline + 1;
        if (end !== undefined && end - top < MAX_LINE_BYTES) parts.unshift(rest.subarray(newline + 1));
        if (newline < 0 && offset > 0) break;
        if (end !== undefined) lines.push({ file, start, end, bytes: joined(parts, { file, start, end }) });
        if (newline < 0) break;
        parts = [];
        end = start;
        rest = rest.subarray(0, newline);
      }
      yield lines;
    }
  } finally {
    await handle.close();
  }
}

/**
 * Oldest first. The files are listed before any is read, and the daemon has finished one before it starts the next, so
 * a reader that comes back with the end of its last line misses nothing.
 */
export async function* linesAfter(log: string, from?: LogPosition): AsyncGenerator<StoredLine[]> {
  for (const path of existingLogFiles(log)) {
    const file = basename(path);
    if (!from || file >= from.file) yield* linesOfFile(path, file === from?.file ? from.offset : 0);
  }
}

/** Newest first. */
export async function* linesBefore(log: string, before?: LogPosition): AsyncGenerator<StoredLine[]> {
  for (const path of existingLogFiles(log).reverse()) {
    const file = basename(path);
    if (before && file > before.file) continue;
    yield* linesOfFileBackwards(path, file === before?.file ? before.offset : Number.POSITIVE_INFINITY);
  }
}

export async function lastLineOf(log: string): Promise<StoredLine | undefined> {
  for await (const [line] of linesBefore(log)) if (line) return line;
  return undefined;
}

/** Undefined if its file is gone, or no line ends there. */
export async function lineAt(files: readonly string[], span: LineSpan): Promise<StoredLine | undefined> {
  const path = files.find((one) => basename(one) === span.file);
  const length = span.end - span.start;
  const handle = path && length > 0 && length <= MAX_LINE_BYTES ? await openLogFile(path) : undefined;
  if (!handle) return undefined;
  const bytes = await readAt(handle, span.start, length).finally(() => handle.close());
  return bytes[length - 1] === NEWLINE ? { ...span, bytes: bytes.subarray(0, -1) } : undefined;
}
