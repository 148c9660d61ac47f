import { basename, join } from "node:path";
import { type RecordingFile, recordingEventSchema, retentionEventSchema } from "../maintenance-events.js";
import { hashRecording, recordingNames } from "../recording/recording-files.js";
import { BrokenChainError, type LineLocation, type RecordingsReport } from "./report.js";

interface Seal extends RecordingFile {
  readonly location: LineLocation;
  readonly isFound: boolean;
  /** The file's size and hash when retention removed it. */
  removed?: RecordingFile;
}

const isSame = (one: RecordingFile, other: RecordingFile): boolean =>
  one.bytes === other.bytes && one.sha256 === other.sha256;

/** Collects the log's records about recordings, to compare with the files once the chain is verified. */
export class RecordingsCheck {
  private readonly seals = new Map<string, Seal>();
  private readonly awaited = new Set<string>();

  constructor(private readonly report: RecordingsReport) {}

  add(record: Record<string, unknown>, location: LineLocation): void {
    if (record.type === "terminal" && typeof record.recording === "string") {
      const file = basename(record.recording);
      if (!this.seals.has(file)) this.awaited.add(file);
    } else if (record.type === "recording") {
      const seal = recordingEventSchema.safeParse(record).data;
      // The first seal counts: a later one may be of a file that was changed in between.
      if (!seal || this.seals.has(seal.file)) return;
      const { file, bytes, sha256, state } = seal;
      this.seals.set(file, { file, bytes, sha256, location, isFound: state === "found" });
      this.awaited.delete(file);
      this.report.sealed++;
    } else if (record.type === "retention") {
      for (const removed of retentionEventSchema.safeParse(record).data?.recordings ?? []) {
        const seal = this.seals.get(removed.file);
        if (seal) seal.removed ??= removed;
        this.awaited.delete(removed.file);
      }
    }
  }

  /** `isWholeLog`: a recording that these records do not name has no seal anywhere. */
  async compare(directory: string, isWholeLog: boolean): Promise<void> {
    this.report.compared = true;
    for (const seal of this.seals.values()) {
      const broken = (what: string): BrokenChainError =>
        new BrokenChainError("recording", seal.location, `The recording ${join(directory, seal.file)} ${what}`);
      if (seal.removed && !isSame(seal, seal.removed)) throw broken("had been changed when retention removed it.");
      const stored = await hashRecording(directory, basename(seal.file));
      if (!stored) {
        if (seal.removed || seal.bytes === 0) continue;
        throw broken("is gone, and no record of retention accounts for it.");
      }
      if (!isSame(seal, stored)) throw broken("was changed or replaced: it does not have the hash on this line.");
      this.report.checked++;
      if (seal.isFound) this.report.found.push(seal.file);
    }
    if (!isWholeLog) return;
    const present = new Set(await recordingNames(directory));
    this.report.unsealed = [...present].filter((file) => !this.seals.has(file));
    this.report.absent = [...this.awaited].filter((file) => !present.has(file));
  }
}
