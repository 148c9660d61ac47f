import { KeyHistory } from "../keys/key-history.js";
import type { PublicKey } from "../keys/key-pair.js";
import { retentionEventSchema } from "../maintenance-events.js";
import { ChainCheck, type ChainOptions } from "./chain-check.js";
import { receivedLines } from "./received-lines.js";
import { RecordingsCheck } from "./recordings-check.js";
import { BrokenChainError, type LineLocation, type RecordingsReport, type Verification } from "./report.js";

export interface VerifyOptions extends Pick<ChainOptions, "privateKey" | "requiredHeads"> {
  /** Any one of the log's keys. */
  readonly publicKey: PublicKey;
  /** By default, read from the files. */
  readonly history?: KeyHistory;
  /** The files may be a later part of a log. */
  readonly isPart?: boolean;
  /** The files contain the log's lines as a collector received them: concatenated, in any order, and with repeats. */
  readonly isReceived?: boolean;
  /** Without it, recordings are only counted. */
  readonly recordingsDirectory?: string;
}

/** Collects what the writer recorded about damage, losses and retention. */
class WriterReports {
  readonly reported: Verification["reported"] = [];
  private start: { seq: number; location: LineLocation; fault: unknown } | undefined;
  /** The last record before the start that retention accounts for. */
  private retiredSeq = 0;
  private removedDamage: BrokenChainError | undefined;

  get isStartRetired(): boolean {
    return this.retiredSeq > 0 && this.retiredSeq + 1 === this.start?.seq;
  }

  add(record: Record<string, unknown>, location: LineLocation): void {
    this.start ??= { seq: Number(record.seq), location, fault: record.fault };
    if (record.type === "checkpoint" && record.fault) {
      this.reported.push({ ...location, message: String(record.fault) });
    } else if (record.type === "loss") {
      this.reported.push({ ...location, message: `Records that could not be written: ${record.records}.` });
    } else if (record.type === "retention") {
      const { log, fault } = retentionEventSchema.safeParse(record).data ?? {};
      if (log && log.last_seq < this.start.seq) this.retiredSeq = Math.max(this.retiredSeq, log.last_seq);
      if (log?.unforwarded_from !== undefined) {
        const message = `Records ${log.unforwarded_from} to ${log.last_seq} were removed before they were forwarded.`;
        this.reported.push({ ...location, message });
      }
      if (!fault) return;
      this.reported.push({ ...location, message: fault });
      const message = `Retention removed a damaged part of the log. ${fault}`;
      this.removedDamage ??= new BrokenChainError("retention", location, message);
    }
  }

  checkRemovals(): void {
    const { start } = this;
    if (start && start.seq > 1 && !this.isStartRetired) {
      const message = `The log starts at record ${start.seq}, and no record of retention accounts for the one before.`;
      const found = start.fault ? ` The daemon found: ${start.fault}` : " Older files were deleted by hand.";
      throw new BrokenChainError("sequence", start.location, message + found);
    }
    if (this.removedDamage) throw this.removedDamage;
  }
}

/** Checks `files`, which were found at `path`, in one pass that keeps no records, and stops at the first error. */
export async function verifyLog(path: string, files: readonly string[], options: VerifyOptions): Promise<Verification> {
  const { publicKey, history = KeyHistory.find(files, publicKey), isPart, isReceived, recordingsDirectory } = options;
  const recordings: RecordingsReport = { compared: false, sealed: 0, checked: 0, found: [], unsealed: [], absent: [] };
  const [reports, recordingsCheck] = [new WriterReports(), new RecordingsCheck(recordings)];
  const collect = (record: Record<string, unknown>, location: LineLocation): void => {
    reports.add(record, location);
    recordingsCheck.add(record, location);
  };
  // Retention signs its record before it removes anything, so an unsigned one must not excuse a deletion.
  const unsignedRemovals: Parameters<typeof collect>[] = [];
  const onRecord: typeof collect = (record, location) => {
    if (record.type === "checkpoint") for (const removal of unsignedRemovals.splice(0)) collect(...removal);
    if (record.type === "retention") unsignedRemovals.push([record, location]);
    else collect(record, location);
  };
  const chain = new ChainCheck({ ...options, history, onRecord });
  const result = (ok: boolean): Verification => ({
    ok,
    key: publicKey.id,
    keys: history.keys.map(({ id }) => id),
    ...chain.progress,
    start_retired: reports.isStartRetired,
    reported: reports.reported,
    recordings,
  });
  try {
    if (isReceived) await chain.checkJoined(receivedLines(files));
    else for (const file of files) await chain.checkFile(file);
    chain.checkNotTruncated(path);
    if (!isPart) reports.checkRemovals();
    if (recordingsDirectory !== undefined) await recordingsCheck.compare(recordingsDirectory, !isPart);
    // Last, because a crash causes it too, and it must not hide an error that no crash causes.
    chain.checkUnsignedEnd();
    return result(true);
  } catch (error) {
    if (!(error instanceof BrokenChainError)) throw error;
    return { ...result(false), fault: { kind: error.kind, ...error.location, message: error.message } };
  }
}
