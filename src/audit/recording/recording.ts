import { createHash } from "node:crypto";
import { constants } from "node:fs";
import { appendFile, chmod, open, writeFile } from "node:fs/promises";
import { basename, join } from "node:path";
import { StringDecoder } from "node:string_decoder";
import { makePrivateDirectory } from "../../common/fs/private-files.js";
import type { Redactor } from "../../redact/redactor.js";
import type { RecordingEvent } from "../maintenance-events.js";

export type RecordingSeal = Omit<RecordingEvent, "type">;

export const recordingEvent = (seal: RecordingSeal): RecordingEvent => ({ type: "recording", ...seal });

/** A recording turns read-only once its seal is in the log, which is how the next daemon knows those that have none. */
export const SEALED_MODE = 0o400;

export interface RecordingOptions {
  readonly folder: string;
  readonly terminal: string;
  readonly cols: number;
  readonly rows: number;
  /** The largest that the file may grow, the closing note included. */
  readonly maxBytes: number;
  readonly redactor: Redactor;
  /** Called at most once. The recording ends there, and the terminal keeps running. */
  readonly onError: (error: unknown) => void;
  /** Called once, before `close` resolves. It returns whether the seal is in the log. */
  readonly onClosed?: (seal: RecordingSeal) => boolean;
}

/** Long enough that most commands have been answered before any work is done on their output. */
const WRITE_DELAY_MS = 700;
/** Output this close together is one event: no viewer could tell. */
const MERGE_MS = 10;
/** The most work between two turns of the event loop. */
const BATCH_BYTES = 256 * 1024;
const WRITE_NOW_BYTES = 8 * 1024 * 1024;
/** Bounds memory when the disk stalls. */
const MAX_QUEUED_BYTES = 24 * 1024 * 1024;
/** The approximate memory overhead of one queued chunk. */
const CHUNK_OVERHEAD_BYTES = 128;
const NOTE_BYTES = 128;

type Queued = { readonly atMs: number; bytes: number } & (
  | { readonly code: "o"; readonly chunks: Buffer[] }
  | { readonly code: "r" | "m"; readonly text: string }
);

/** A recording's name is the time of its start and then this, so that names sort by age. */
export const recordingSuffix = (terminal: string): string => `Z-${encodeURIComponent(terminal)}.cast`;

const eventLine = (atMs: number, code: string, text: string): Buffer =>
  Buffer.from(`${JSON.stringify([Math.round(atMs) / 1000, code, text])}\n`);

function shortenedOutput(atMs: number, text: string, room: number): Buffer[] {
  for (let part = text; part !== "" && room > 0; ) {
    const line = eventLine(atMs, "o", part);
    if (line.length <= room) return [line];
    part = part.slice(0, Math.floor((part.length * room * 0.99) / line.length)).replace(/[\ud800-\udbff]$/, "");
  }
  return [];
}

/** What one terminal printed, as asciicast v2. Callers only queue; redacting and writing happen later, in batches. */
export class Recording {
  readonly file: string;
  private readonly startMs = performance.now();
  private readonly decoder = new StringDecoder("utf8");
  private readonly masker: ReturnType<Redactor["stream"]>;
  private header: string | undefined;
  private room: number;
  private queue: Queued[] = [];
  private queuedBytes = 0;
  private timer: NodeJS.Timeout | undefined;
  private writing: Promise<void> | undefined;
  /** Hashes the bytes as they are written, so that the seal does not cover an edit made while the terminal is open. */
  private readonly hash = createHash("sha256");
  private writtenBytes = 0;
  private hasFailed = false;
  private closed: Promise<void> | undefined;
  /** `behind`: the queue is full, so what is in it is the last to be written. */
  private state: "open" | "behind" | "closing" | "ended" = "open";

  constructor(private readonly options: RecordingOptions) {
    const { folder, terminal, cols, rows, maxBytes, redactor } = options;
    const now = new Date();
    this.file = join(folder, now.toISOString().replace(/[-:.Z]/g, "") + recordingSuffix(terminal));
    const timestamp = Math.floor(now.getTime() / 1000);
    this.header = `${JSON.stringify({ version: 2, width: cols, height: rows, timestamp, title: terminal })}\n`;
    this.room = maxBytes - Buffer.byteLength(this.header) - NOTE_BYTES;
    this.masker = redactor.stream();
    this.schedule();
  }

  output(bytes: Uint8Array): void {
    for (let at = 0; at < bytes.length && this.state === "open"; at += BATCH_BYTES) {
      // A copy, since the caller may reuse its buffer.
      const chunk = Buffer.from(bytes.subarray(at, at + BATCH_BYTES));
      const size = chunk.length + CHUNK_OVERHEAD_BYTES;
      const atMs = this.elapsedMs();
      const last = this.queue.at(-1);
      if (last?.code === "o" && atMs - last.atMs < MERGE_MS && last.bytes < BATCH_BYTES) {
        last.chunks.push(chunk);
        last.bytes += size;
      } else {
        this.queue.push({ atMs, bytes: size, code: "o", chunks: [chunk] });
      }
      this.onQueued(size);
    }
  }

  resize(cols: number, rows: number): void {
    this.queueText("r", `${cols}x${rows}`);
  }

  marker(label: string): void {
    this.queueText("m", label);
  }

  /** Resolves once everything is written. It never rejects. */
  close(): Promise<void> {
    this.closed ??= this.finish();
    return this.closed;
  }

  private async finish(): Promise<void> {
    if (this.state === "open") this.state = "closing";
    await this.writing;
    await this.write();
    const { terminal, onClosed } = this.options;
    if (!onClosed) return;
    if (this.writtenBytes > 0) await this.syncFile().catch((error: unknown) => this.fail(error));
    const contents = { file: basename(this.file), bytes: this.writtenBytes, sha256: this.hash.digest("hex") };
    if (!onClosed({ state: this.hasFailed ? "failed" : "closed", terminal, ...contents })) return;
    // At worst it is sealed a second time.
    await chmod(this.file, SEALED_MODE).catch(() => undefined);
  }

  /** Rolls back the part of a batch that a full disk accepted. A seal must not reach the disk ahead of its file. */
  private async syncFile(): Promise<void> {
    const handle = await open(this.file, constants.O_WRONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK);
    try {
      if (this.hasFailed) await handle.truncate(this.writtenBytes);
      await handle.datasync();
    } finally {
      await handle.close();
    }
  }

  private fail(error: unknown): void {
    this.end();
    if (!this.hasFailed) this.options.onError(error);
    this.hasFailed = true;
  }

  private onWritten(bytes: Buffer): void {
    this.hash.update(bytes);
    this.writtenBytes += bytes.length;
  }

  private elapsedMs(): number {
    return performance.now() - this.startMs;
  }

  private queueText(code: "r" | "m", text: string): void {
    if (this.state !== "open") return;
    const bytes = text.length + CHUNK_OVERHEAD_BYTES;
    this.queue.push({ atMs: this.elapsedMs(), bytes, code, text });
    this.onQueued(bytes);
  }

  private onQueued(bytes: number): void {
    this.queuedBytes += bytes;
    if (this.queuedBytes > MAX_QUEUED_BYTES) this.state = "behind";
    if (this.queuedBytes > WRITE_NOW_BYTES) void this.write();
    else this.schedule();
  }

  private schedule(): void {
    if (!this.writing) this.timer ??= setTimeout(() => void this.write(), WRITE_DELAY_MS);
  }

  private write(): Promise<void> {
    clearTimeout(this.timer);
    this.timer = undefined;
    this.writing ??= this.writeQueue()
      .catch((error: unknown) => this.fail(error))
      .finally(() => {
        this.writing = undefined;
        if (this.queue.length > 0 || this.state === "behind") this.schedule();
      });
    return this.writing;
  }

  private async writeQueue(): Promise<void> {
    const { header } = this;
    this.header = undefined;
    if (header) {
      makePrivateDirectory(this.options.folder);
      await writeFile(this.file, header, { mode: 0o600, flag: "wx" });
      this.onWritten(Buffer.from(header));
    }
    while (this.state !== "ended") {
      const batch = Buffer.concat(this.nextBatch());
      const hasCaughtUp = this.queue.length === 0;
      // Without O_CREAT: a file that was deleted must not come back with no header.
      if (batch.length > 0) await appendFile(this.file, batch, { flag: constants.O_WRONLY | constants.O_APPEND });
      this.onWritten(batch);
      if (this.state === "open" && hasCaughtUp) return;
    }
  }

  private nextBatch(): Buffer[] {
    const lines: Buffer[] = [];
    for (let taken = 0; taken < BATCH_BYTES; ) {
      const event = this.queue.shift();
      if (!event) return [...lines, ...this.lastLines()];
      taken += event.bytes;
      this.queuedBytes -= event.bytes;
      const text =
        event.code === "o"
          ? this.masker.write(this.decoder.write(Buffer.concat(event.chunks)))
          : this.options.redactor.mask(event.text);
      lines.push(...this.linesWithinLimit(event.atMs, event.code, text));
    }
    return lines;
  }

  private lastLines(): Buffer[] {
    if (this.state === "behind") return [this.stop(this.elapsedMs(), "the disk could not keep up")];
    if (this.state !== "closing") return [];
    this.end();
    return this.linesWithinLimit(this.elapsedMs(), "o", this.masker.write(this.decoder.end()) + this.masker.end());
  }

  /** The event, or as much of it as there is room for and then the note. */
  private linesWithinLimit(atMs: number, code: string, text: string): Buffer[] {
    if (text === "") return [];
    const line = eventLine(atMs, code, text);
    if (line.length <= this.room) {
      this.room -= line.length;
      return [line];
    }
    const part = code === "o" ? shortenedOutput(atMs, text, this.room) : [];
    return [...part, this.stop(atMs, "it reached its size limit")];
  }

  /** What the redactor still buffers is left out, since it may be the start of a secret. */
  private stop(atMs: number, why: string): Buffer {
    this.end();
    return eventLine(atMs, "o", `\r\n[ptygate: the recording stops here: ${why}]\r\n`);
  }

  private end(): void {
    this.state = "ended";
    this.queue = [];
    this.queuedBytes = 0;
  }
}
