import { rm, stat } from "node:fs/promises";
import { basename, join } from "node:path";
import type { Locations } from "../../common/locations.js";
import { DAY_MS } from "../../common/timers.js";
import { parseObject } from "../chain.js";
import type { KeyHistory } from "../keys/key-history.js";
import { readFirstLine, readLines } from "../log-lines.js";
import { type RecordingFile, type RetentionEvent, retentionEventSchema } from "../maintenance-events.js";
import { hashRecording, recordingNames, type StoredRecording, storedRecordings } from "../recording/recording-files.js";
import { ChainCheck } from "../verify/chain-check.js";
import { BrokenChainError } from "../verify/report.js";
import type { AuditLog } from "./audit-log.js";
import { firstSeqOf, writerLogFiles } from "./log-file.js";

/** Limits a record to about 30 KB. */
const RECORDINGS_PER_RECORD = 200;

export interface RetentionLimits {
  readonly retain_days?: number;
  readonly retain_bytes?: number;
}

export interface RetentionOptions {
  readonly locations: Locations;
  readonly log: AuditLog;
  /** Called again before each removal, so that an edit or a shutdown stops a long run. */
  readonly limits: () => RetentionLimits;
  readonly forwardedSeq: () => number | undefined;
}

type Cause = Pick<RetentionEvent, "setting" | "limit">;

interface OldFile {
  readonly path: string;
  readonly next: string;
  readonly bytes: number;
}

interface Inspection {
  /** For an intact file: its last record, and when the next file began. */
  readonly end?: { readonly seq: number; readonly timeMs: number };
  readonly fault?: string;
}

/** A file ended when the next began. That time is signed, so backdating the file cannot get it removed early. */
async function endedMsOf({ path, next }: OldFile, history: KeyHistory): Promise<number> {
  const line = readFirstLine(next);
  const signedMs = line && history.signed(line) ? Date.parse(String(parseObject(line)?.time)) : 0;
  return Math.max(signedMs, (await stat(path)).mtimeMs);
}

const isRemovalRecord = (record: unknown, lastSeq: number): boolean =>
  retentionEventSchema.safeParse(record).data?.log?.last_seq === lastSeq;

async function mentionsRemoval(file: string, lastSeq: number): Promise<boolean> {
  for await (const lines of readLines(file)) {
    const candidates = lines.filter(({ bytes }) => bytes.includes('"type":"retention"'));
    if (candidates.some(({ bytes }) => isRemovalRecord(parseObject(bytes), lastSeq))) return true;
  }
  return false;
}

async function hasSignedRemoval(file: string, lastSeq: number, history: KeyHistory): Promise<boolean> {
  let [isRecorded, isSigned] = [false, false];
  function onRecord(record: Record<string, unknown>): void {
    isRecorded ||= record.type === "retention" && isRemovalRecord(record, lastSeq);
    isSigned ||= isRecorded && record.type === "checkpoint";
  }
  try {
    await new ChainCheck({ history, onRecord }).checkFile(file);
    return isSigned;
  } catch (error) {
    if (error instanceof BrokenChainError) return false;
    throw error;
  }
}

/** Anyone who can write the directory can rename a file, so a record of removal takes its numbers from the chain. */
async function inspect({ path, next }: OldFile, history: KeyHistory): Promise<Inspection> {
  let last: Record<string, unknown> = {};
  try {
    const chain = new ChainCheck({ history, onRecord: (record) => (last = record) });
    await chain.checkFile(path);
    await chain.checkFile(next, { firstLineOnly: true });
    const { first_seq } = chain.progress;
    if (first_seq !== firstSeqOf(path)) return { fault: `${basename(path)} started at record ${first_seq}.` };
    return { end: { seq: Number(last.seq) - 1, timeMs: Date.parse(String(last.time)) } };
  } catch (error) {
    if (!(error instanceof BrokenChainError)) throw error;
    return { fault: `${basename(error.location.file)}:${error.location.line}: ${error.message}` };
  }
}

/**
 * Removes the oldest files of the log and the oldest sealed recordings, each after a signed record of it is on disk.
 * Ordering both by age means that a recording never outlives its seal.
 */
export class Retention {
  /** Paths whose removal is recorded but not done. A file that cannot be deleted must not be recorded over and over. */
  private readonly recordedPaths = new Set<string>();
  private retiredSeq = 0;

  constructor(private readonly options: RetentionOptions) {}

  async run(): Promise<void> {
    const { locations, log, limits } = this.options;
    if (limits().retain_days === undefined && limits().retain_bytes === undefined) return;
    const { history } = log.currentFile();
    const files: OldFile[] = [];
    let total = 0;
    const paths = writerLogFiles(locations.audit);
    for (const [index, path] of paths.entries()) {
      const [{ size: bytes }, next] = [await stat(path), paths[index + 1]];
      total += bytes;
      if (next) files.push({ path, next, bytes });
    }
    const stored = await storedRecordings(locations.recordings, await recordingNames(locations.recordings));
    for (const { bytes } of stored) total += bytes;
    const recordings = stored.filter(({ isSealed }) => isSealed).sort((one, other) => one.endedMs - other.endedMs);

    for (;;) {
      const [file] = files;
      const fileMs = file ? await endedMsOf(file, history) : Number.POSITIVE_INFINITY;
      const [oldest] = recordings;
      const cause = this.causeFor(Math.min(fileMs, oldest?.endedMs ?? fileMs), total);
      if (!cause) return;
      if (oldest && oldest.endedMs <= fileMs) {
        const batch: StoredRecording[] = [];
        for (const recording of recordings.slice(0, RECORDINGS_PER_RECORD)) {
          if (recording.endedMs > fileMs || this.causeFor(recording.endedMs, total)?.setting !== cause.setting) break;
          batch.push(recording);
          total -= recording.bytes;
        }
        recordings.splice(0, batch.length);
        if (!(await this.removeRecordings(batch, cause))) return;
      } else {
        if (!file || !(await this.removeFile(file, cause, history))) return;
        files.shift();
        total -= file.bytes;
      }
    }
  }

  private causeFor(endedMs: number, totalBytes: number): Cause | undefined {
    const { retain_days: days, retain_bytes: bytes } = this.options.limits();
    if (days !== undefined && endedMs < Date.now() - days * DAY_MS) return { setting: "retain_days", limit: days };
    return bytes !== undefined && totalBytes > bytes ? { setting: "retain_bytes", limit: bytes } : undefined;
  }

  private async removeFile(file: OldFile, cause: Cause, history: KeyHistory): Promise<boolean> {
    const first_seq = firstSeqOf(file.path);
    const { end, fault: damage }: Inspection = this.recordedPaths.has(file.path) ? {} : await inspect(file, history);
    // The next file may have been swapped since this one's age was read from it.
    if (end && cause.setting === "retain_days" && !this.causeFor(end.timeMs, 0)) return false;
    const last_seq = end?.seq ?? firstSeqOf(file.next) - 1;
    // Records any damage, or the evidence of a manual removal or an edit would vanish with this file.
    const fault = (await this.gapBefore(first_seq, history)) ?? damage;
    const forwarded = this.options.forwardedSeq() ?? last_seq;
    const unforwarded_from = forwarded < last_seq ? Math.max(first_seq, forwarded + 1) : undefined;
    const log = { file: basename(file.path), bytes: file.bytes, first_seq, last_seq, unforwarded_from };
    if (!(await this.remove([file.path], { type: "retention", ...cause, log, fault }))) return false;
    if (end || fault) this.retiredSeq = last_seq;
    return true;
  }

  private async gapBefore(firstSeq: number, history: KeyHistory): Promise<string | undefined> {
    if (firstSeq === 1 || firstSeq === this.retiredSeq + 1) return undefined;
    for (const file of writerLogFiles(this.options.locations.audit).toReversed()) {
      const isMentioned = await mentionsRemoval(file, firstSeq - 1);
      if (isMentioned && (await hasSignedRemoval(file, firstSeq - 1, history))) return undefined;
    }
    return `Records before ${firstSeq} were gone, and no record of retention accounted for them.`;
  }

  private async removeRecordings(batch: readonly StoredRecording[], cause: Cause): Promise<boolean> {
    const directory = this.options.locations.recordings;
    const recordings: RecordingFile[] = [];
    for (const { file } of batch) {
      const contents = await hashRecording(directory, file);
      if (contents) recordings.push(contents);
    }
    const paths = recordings.map(({ file }) => join(directory, file));
    return this.remove(paths, { type: "retention", ...cause, recordings });
  }

  private async remove(paths: readonly string[], event: RetentionEvent): Promise<boolean> {
    if (this.options.limits()[event.setting] !== event.limit) return false;
    if (!paths.every((path) => this.recordedPaths.has(path))) this.options.log.appendSigned(event);
    for (const path of paths) this.recordedPaths.add(path);
    for (const path of paths) {
      await rm(path, { force: true });
      this.recordedPaths.delete(path);
    }
    return true;
  }
}
