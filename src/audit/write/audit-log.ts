import { sha256 } from "../../common/digests.js";
import { GateError, messageOf } from "../../common/errors.js";
import { explainDiskError } from "../../common/fs/disk-health.js";
import type { Locations } from "../../common/locations.js";
import { type ChainHead, EMPTY_CHAIN, MAX_LINE_BYTES, nextLineBody, parseObject } from "../chain.js";
import type { AuditEvent } from "../events.js";
import { KeyHistory } from "../keys/key-history.js";
import { type PrivateKey, readOrCreatePrivateKey } from "../keys/key-pair.js";
import { finishOrDiscardRotation, handoverFileIn, prepareNextKey } from "../keys/key-rotation.js";
import { readSavedCheckpoint, saveCheckpoint } from "../keys/saved-checkpoint.js";
import { readFirstLine } from "../log-lines.js";
import type { KeyEvent } from "../maintenance-events.js";
import type { Checkpoint } from "../record-schema.js";
import { LogFile, writerLogFiles } from "./log-file.js";
import { type ResumeFindings, resume } from "./resume.js";

/** Just under the documented second, because timers fire late. */
const CHECKPOINT_DELAY_MS = 900;

interface Signer {
  readonly key: PrivateKey;
  readonly history: KeyHistory;
}

interface Writer extends Signer {
  readonly file: LogFile;
}

const checkpointAfter = (
  head: ChainHead,
  key: PrivateKey,
  reason: Checkpoint["reason"],
  more?: Partial<Checkpoint>,
): string => key.withSignature(nextLineBody(head, { type: "checkpoint", reason, key: key.publicKey.id, ...more }));

const retiredKeyError = (directory: string, history: KeyHistory): GateError =>
  new GateError("bad_config", {
    what: `The audit key in ${directory} was retired, and key ${history.current.id} took over.`,
    next: "Restore that key, or move this one away to have a new one made.",
  });

/** Writes the chain that audit/README.md describes. Its caller redacts, and ensures that there is only one writer. */
export class AuditLog {
  /** A file that has reached this size takes no more records. */
  rotateBytes = Number.POSITIVE_INFINITY;
  /** How many files this writer has begun. */
  rotations = 0;
  /** What this writer has added to the disk: its records, and the recordings that they seal. */
  storedBytes = 0;
  private writer: Writer | undefined;
  private head = EMPTY_CHAIN;
  private checkpointTimer: NodeJS.Timeout | undefined;
  private savedSeq = 0;
  private needsStopCheckpoint = false;
  private loss: { records: number; since: string } | undefined;

  constructor(
    private readonly locations: Locations,
    private readonly onError: (error: unknown) => void,
  ) {}

  /** For an action that must be recorded before it happens. On return the kernel has the record, and with `sync` the disk. */
  append(event: AuditEvent, options: { readonly sync?: boolean } = {}): void {
    try {
      this.record(event, options.sync ?? false);
    } catch (error) {
      throw this.failure("Nothing ran.", error);
    }
  }

  /** For an action that has already happened, or must proceed even if the log is unwritable. */
  tryAppend(event: AuditEvent): boolean {
    return this.reportingErrors(`One ${event.type} record was lost.`, () => this.record(event, false));
  }

  /** For an action that must be provable before it happens: on return the disk has the record and a checkpoint after it. */
  appendSigned(event: AuditEvent): void {
    this.record(event, false);
    const line = this.checkpoint(this.open(), "interval", true);
    this.reportingErrors("A checkpoint was not saved beside the key.", () =>
      this.saveCheckpointCopy(line, this.head.seq),
    );
  }

  /** Throws if the log cannot be opened for writing. */
  assertWritable(): void {
    try {
      this.open();
    } catch (error) {
      throw this.failure("Nothing new runs.", error);
    }
  }

  currentFile(): { startedMs: number; history: KeyHistory } {
    const { file, history } = this.open();
    const line = readFirstLine(file.path);
    return { startedMs: Date.parse(String(line && parseObject(line)?.time)), history };
  }

  /** Continues in a new file. */
  rotate(): void {
    this.startFile(...this.endFile());
  }

  rotateKey(by: string): KeyEvent {
    let what = "The key was not rotated.";
    try {
      const [head, { key: old, history }] = this.endFile();
      const key = prepareNextKey(this.locations.keys);
      const { file } = this.startFile(head, { key, history: history.withHandover(head, old, key.publicKey) });
      what = "The new key is in force, but the old one is not destroyed yet, and nothing runs until it is.";
      finishOrDiscardRotation(this.locations.keys, file.path);
      const event = { type: "key", state: "rotated", key: key.publicKey.id, previous: old.publicKey.id, by } as const;
      this.tryAppend(event);
      return event;
    } catch (error) {
      // The next record finds out from the disk which key is in force, as after a crash.
      this.closeFile();
      throw this.failure(what, error);
    }
  }

  close(): void {
    clearTimeout(this.checkpointTimer);
    this.checkpointTimer = undefined;
    this.reportingErrors("The last checkpoint was not written.", () => {
      if (this.needsStopCheckpoint) this.saveCheckpointCopy(this.checkpoint(this.open(), "stop", true), this.head.seq);
    });
    this.needsStopCheckpoint = false;
    this.reportingErrors("The log was not closed.", () => this.closeFile());
  }

  private record(event: AuditEvent, sync: boolean): void {
    try {
      let writer = this.open();
      if (writer.file.bytesAfterFirstLine >= this.rotateBytes) writer = this.startFile(...this.endFile());
      if (this.loss) this.writeEvent(writer, { type: "loss", ...this.loss }, false);
      this.loss = undefined;
      this.writeEvent(writer, event, sync);
    } catch (error) {
      this.loss ??= { records: 0, since: new Date().toISOString() };
      this.loss.records++;
      throw error;
    }
  }

  private writeEvent({ file, key }: Writer, event: AuditEvent, sync: boolean): void {
    this.write(file, key.withMac(nextLineBody(this.head, event)), sync);
    if (event.type === "recording") this.storedBytes += event.bytes;
    this.needsStopCheckpoint = true;
    this.checkpointTimer ??= setTimeout(() => this.onCheckpointDue(), CHECKPOINT_DELAY_MS).unref();
  }

  private onCheckpointDue(): void {
    this.checkpointTimer = undefined;
    this.reportingErrors("A checkpoint was not written.", () => {
      const writer = this.open();
      const line = this.checkpoint(writer, "interval", false);
      const { seq } = this.head;
      writer.file.syncInBackground((error) => {
        if (writer !== this.writer) return;
        this.reportingErrors("A checkpoint may not have reached the disk.", () => {
          if (error) throw error;
          this.saveCheckpointCopy(line, seq);
        });
      });
    });
  }

  private checkpoint({ file, key }: Writer, reason: "interval" | "stop", sync: boolean): string {
    const line = checkpointAfter(this.head, key, reason);
    this.write(file, line, sync);
    return line;
  }

  private saveCheckpointCopy(line: string, seq: number): void {
    if (seq <= this.savedSeq) return;
    saveCheckpoint(this.locations.keys, line);
    this.savedSeq = seq;
  }

  private write(file: LogFile, line: string, sync: boolean): void {
    const bytes = Buffer.from(`${line}\n`);
    if (bytes.length > MAX_LINE_BYTES) throw new Error(`a record may have at most ${MAX_LINE_BYTES} bytes`);
    file.append(bytes, sync);
    this.storedBytes += bytes.length;
    this.head = { seq: this.head.seq + 1, hash: sha256(bytes.subarray(0, -1)) };
  }

  private open(): Writer {
    if (this.writer?.file.isUnchanged()) return this.writer;
    this.closeFile();
    const { audit, keys } = this.locations;
    const newest = LogFile.openNewest(audit);
    try {
      finishOrDiscardRotation(keys, newest?.path);
      const key = readOrCreatePrivateKey(keys);
      const history = KeyHistory.find([...writerLogFiles(audit), handoverFileIn(keys)], key.publicKey);
      if (!history.current.equals(key.publicKey)) throw retiredKeyError(keys, history);
      const saved = readSavedCheckpoint(keys, history);
      const { head, findings } = resume(newest, key, saved && saved.seq > this.head.seq ? saved : this.head);
      if (!newest || findings) return this.startFile(head, { key, history }, findings);
      this.head = head;
      this.writer = { file: newest, key, history };
      return this.writer;
    } finally {
      if (newest !== this.writer?.file) newest?.close();
    }
  }

  /** The end of a file is on disk before the next one refers to it. If creating that one fails, `open` recovers from the disk. */
  private endFile(): [ChainHead, Signer] {
    const writer = this.open();
    this.checkpoint(writer, "interval", true);
    this.closeFile();
    return [this.head, writer];
  }

  private startFile(head: ChainHead, { key, history }: Signer, findings?: ResumeFindings): Writer {
    const line = checkpointAfter(head, key, "start", { ...findings, ...history.members });
    const seq = head.seq + 1;
    this.writer = { file: LogFile.create(this.locations.audit, seq, line), key, history };
    this.rotations++;
    this.head = { seq, hash: sha256(line) };
    if (findings?.fault) {
      const what = `The audit log was changed, and continues in ${this.writer.file.path}.`;
      this.onError(new GateError("audit_failed", { what, why: findings.fault, next: "Run `ptygate audit verify`." }));
    }
    this.reportingErrors("A checkpoint was not saved beside the key.", () => this.saveCheckpointCopy(line, seq));
    return this.writer;
  }

  private closeFile(): void {
    const { writer } = this;
    this.writer = undefined;
    writer?.file.close();
  }

  private reportingErrors(what: string, work: () => void): boolean {
    try {
      work();
      return true;
    } catch (error) {
      this.onError(this.failure(what, error));
      return false;
    }
  }

  private failure(what: string, error: unknown): GateError {
    const cannot = "The audit log cannot be written:";
    if (error instanceof GateError) return new GateError("audit_failed", { what, why: cannot, next: error.message });
    const { why, next } = explainDiskError(error, this.locations.audit) ?? {
      why: `${messageOf(error)}.`,
      next: `Have a human make ${this.locations.audit} a writable folder on a disk with room, then try again.`,
    };
    return new GateError("audit_failed", { what, why: `${cannot} ${why}`, next });
  }
}
