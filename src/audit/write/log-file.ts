import {
  closeSync,
  constants,
  fdatasync,
  fdatasyncSync,
  fstatSync,
  fsyncSync,
  ftruncateSync,
  lstatSync,
  openSync,
  readdirSync,
  readSync,
  rmSync,
  type Stats,
  statSync,
  writeFileSync,
} from "node:fs";
import { basename, dirname, join } from "node:path";
import { makePrivateDirectory, replacePrivateFile } from "../../common/fs/private-files.js";
import { withDescriptor } from "../../common/fs/regular-files.js";
import { MAX_LINE_BYTES, NEWLINE } from "../chain.js";
import { readFirstLine } from "../log-lines.js";

const SEQ_DIGITS = 12;
const FILE_NAME = new RegExp(`^[0-9]{${SEQ_DIGITS}}\\.jsonl$`);

const pathOf = (directory: string, firstSeq: number): string =>
  join(directory, `${String(firstSeq).padStart(SEQ_DIGITS, "0")}.jsonl`);

const TEMP_NAME = /^[0-9]+\.jsonl\..+\.tmp$/;

export const firstSeqOf = (path: string): number => Number.parseInt(basename(path), 10);

/** The files that a writer made, from oldest to newest. */
export const writerLogFiles = (directory: string): string[] =>
  readdirSync(directory)
    .filter((name) => FILE_NAME.test(name))
    .sort()
    .map((name) => join(directory, name));

export const syncDirectory = (directory: string): void => withDescriptor(openSync(directory, "r"), fsyncSync);

// The kernel lets root and open descriptors write regardless of the mode, so a read-only mode is honoured here.
const isWritableDirectory = (stats: Stats): boolean => stats.isDirectory() && (stats.mode & 0o700) === 0o700;
const isWritableFile = (stats: Stats): boolean => stats.isFile() && (stats.mode & 0o600) === 0o600;

/** One file of the log, open for appending. It is named after the number of its first line. */
export class LogFile {
  private readonly directory: string;
  private readonly descriptor: number;
  private readonly opened: Stats;
  private readonly firstLineBytes: number;
  private size: number;

  private constructor(
    readonly path: string,
    readonly firstSeq: number,
  ) {
    if (!isWritableFile(lstatSync(path))) throw new Error(`${path} is not a regular, writable file`);
    this.directory = dirname(path);
    this.descriptor = openSync(path, constants.O_RDWR | constants.O_APPEND | constants.O_NOFOLLOW);
    this.opened = fstatSync(this.descriptor);
    this.size = this.opened.size;
    this.firstLineBytes = readFirstLine(path)?.length ?? 0;
  }

  static openNewest(directory: string): LogFile | undefined {
    const stats = statSync(directory, { throwIfNoEntry: false });
    if (stats && !isWritableDirectory(stats)) throw new Error(`${directory} is not a writable folder`);
    makePrivateDirectory(directory);
    // Removes temporary files left by a crash or a full disk.
    for (const name of readdirSync(directory)) if (TEMP_NAME.test(name)) rmSync(join(directory, name), { force: true });
    const newest = writerLogFiles(directory).at(-1);
    return newest === undefined ? undefined : new LogFile(newest, firstSeqOf(newest));
  }

  /** The file appears with its first line complete, or not at all. */
  static create(directory: string, firstSeq: number, firstLine: string): LogFile {
    replacePrivateFile(pathOf(directory, firstSeq), `${firstLine}\n`);
    syncDirectory(directory);
    return new LogFile(pathOf(directory, firstSeq), firstSeq);
  }

  /** The first line grows with each key, and must not leave a small file room for only one record. */
  get bytesAfterFirstLine(): number {
    return this.size - this.firstLineBytes;
  }

  /** False once the file was deleted, replaced, written by another process or made read-only. A write would still succeed. */
  isUnchanged(): boolean {
    try {
      const now = lstatSync(this.path);
      const isSame = now.ino === this.opened.ino && now.dev === this.opened.dev && now.size === this.size;
      return isSame && isWritableFile(now) && isWritableDirectory(statSync(this.directory));
    } catch {
      return false;
    }
  }

  /** The last complete line, if there is one, and the bytes after its newline. */
  readEnd(): { line: Buffer | undefined; fragment: Buffer } {
    for (let length = 64 * 1024; ; length *= 4) {
      const end = Buffer.alloc(Math.min(length, this.size));
      readSync(this.descriptor, end, 0, end.length, this.size - end.length);
      const last = end.lastIndexOf(NEWLINE);
      const before = last > 0 ? end.lastIndexOf(NEWLINE, last - 1) : -1;
      if (before >= 0 || end.length === this.size || length >= 2 * MAX_LINE_BYTES) {
        return { line: last < 0 ? undefined : end.subarray(before + 1, last), fragment: end.subarray(last + 1) };
      }
    }
  }

  /** Writes all of `bytes`, or rolls back the part that a full disk accepted and throws. */
  append(bytes: Buffer, sync: boolean): void {
    try {
      writeFileSync(this.descriptor, bytes);
      if (sync) fdatasyncSync(this.descriptor);
    } catch (error) {
      if (fstatSync(this.descriptor).size > this.size) ftruncateSync(this.descriptor, this.size);
      throw error;
    }
    this.size += bytes.length;
  }

  syncInBackground(done: (error: Error | null) => void): void {
    fdatasync(this.descriptor, done);
  }

  close(): void {
    closeSync(this.descriptor);
  }
}
