import { GateError, messageOf } from "../common/errors.js";
import type { Locations } from "../common/locations.js";
import { bodyAfter, EMPTY_CHAIN, type Head, MAX_LINE_BYTES, sha256 } from "./chain.js";
import { keepCheckpoint, readKeptCheckpoint } from "./kept-checkpoint.js";
import { type PrivateKey, readOrMakePrivateKey } from "./keys.js";
import { LogFile } from "./log-file.js";
import type { AuditEvent } from "./record.js";
import { type Findings, resume } from "./resume.js";
import type { Checkpoint } from "./stored-record.js";

/** Short of the promised second, because timers run late. */
const CHECKPOINT_DELAY_MS = 900;

interface Writer {
  readonly file: LogFile;
  readonly key: PrivateKey;
}

const checkpointAfter = (head: Head, key: PrivateKey, reason: Checkpoint["reason"], findings?: Findings): string =>
  key.withSignature(bodyAfter(head, { type: "checkpoint", reason, key: key.publicKey.id, ...findings }));

/** Writes the chain that audit/README.md describes. Its caller redacts, and sees to it that there is one writer. */
export class AuditLog {
  private writer: Writer | undefined;
  private head = EMPTY_CHAIN;
  private checkpointTimer: NodeJS.Timeout | undefined;
  private keptSeq = 0;
  private isStopDue = false;

  constructor(
    private readonly locations: Locations,
    private readonly onFault: (error: unknown) => void,
  ) {}

  /** For what must be on record before it happens. On return the kernel has the record, and with `sync` the disk. */
  append(event: AuditEvent, options: { readonly sync?: boolean } = {}): void {
    try {
      this.record(event, options.sync ?? false);
    } catch (error) {
      throw this.failure("Nothing ran.", error);
    }
  }

  /** For what has happened already, or must go ahead whatever the state of the log. */
  tryAppend(event: AuditEvent): boolean {
    return this.reporting(`One ${event.type} record was lost.`, () => this.record(event, false));
  }

  close(): void {
    clearTimeout(this.checkpointTimer);
    this.checkpointTimer = undefined;
    this.reporting("The last checkpoint was not written.", () => {
      if (this.isStopDue) this.keep(this.checkpoint(this.open(), "stop"), this.head.seq);
    });
    this.isStopDue = false;
    this.reporting("The log was not closed.", () => this.release());
  }

  private record(event: AuditEvent, sync: boolean): void {
    const { file, key } = this.open();
    this.write(file, key.withMac(bodyAfter(this.head, event)), sync);
    this.isStopDue = true;
    this.checkpointTimer ??= setTimeout(() => this.onCheckpointDue(), CHECKPOINT_DELAY_MS).unref();
  }

  private onCheckpointDue(): void {
    this.checkpointTimer = undefined;
    this.reporting("A checkpoint was not written.", () => {
      const writer = this.open();
      const line = this.checkpoint(writer, "interval");
      const { seq } = this.head;
      writer.file.syncInBackground((error) => {
        if (writer !== this.writer) return;
        this.reporting("A checkpoint may not have reached the disk.", () => {
          if (error) throw error;
          this.keep(line, seq);
        });
      });
    });
  }

  private checkpoint({ file, key }: Writer, reason: "interval" | "stop"): string {
    const line = checkpointAfter(this.head, key, reason);
    this.write(file, line, reason === "stop");
    return line;
  }

  private keep(line: string, seq: number): void {
    if (seq <= this.keptSeq) return;
    keepCheckpoint(this.locations.keys, line);
    this.keptSeq = seq;
  }

  private write(file: LogFile, line: string, sync: boolean): void {
    const bytes = Buffer.from(`${line}\n`);
    if (bytes.length > MAX_LINE_BYTES) throw new Error(`a record may have at most ${MAX_LINE_BYTES} bytes`);
    file.append(bytes, sync);
    this.head = { seq: this.head.seq + 1, hash: sha256(bytes.subarray(0, -1)) };
  }

  private open(): Writer {
    if (this.writer?.file.isInPlace()) return this.writer;
    this.release();
    const key = readOrMakePrivateKey(this.locations.keys);
    const kept = readKeptCheckpoint(this.locations.keys, key.publicKey);
    const newest = LogFile.openNewest(this.locations.audit);
    try {
      const { head, findings } = resume(newest, key, kept && kept.seq > this.head.seq ? kept : this.head);
      if (!newest || findings) return this.startFile(head, key, findings);
      this.head = head;
      this.writer = { file: newest, key };
      return this.writer;
    } finally {
      if (newest !== this.writer?.file) newest?.close();
    }
  }

  private startFile(head: Head, key: PrivateKey, findings?: Findings): Writer {
    const line = checkpointAfter(head, key, "start", findings);
    const seq = head.seq + 1;
    this.writer = { file: LogFile.create(this.locations.audit, seq, line), key };
    this.head = { seq, hash: sha256(line) };
    if (findings?.fault) {
      const what = `The audit log was changed, and goes on in ${this.writer.file.path}.`;
      this.onFault(new GateError("audit_failed", { what, why: findings.fault, next: "Run `ptygate audit verify`." }));
    }
    this.reporting("A checkpoint was not kept beside the key.", () => this.keep(line, seq));
    return this.writer;
  }

  private release(): void {
    const { writer } = this;
    this.writer = undefined;
    writer?.file.close();
  }

  private reporting(what: string, work: () => void): boolean {
    try {
      work();
      return true;
    } catch (error) {
      this.onFault(this.failure(what, error));
      return false;
    }
  }

  private failure(what: string, error: unknown): GateError {
    const cannot = "The audit log cannot be written:";
    if (error instanceof GateError) return new GateError("audit_failed", { what, why: cannot, next: error.message });
    return new GateError("audit_failed", {
      what,
      why: `${cannot} ${messageOf(error)}.`,
      next: `Have a human make ${this.locations.audit} a writable folder on a disk with room, then try again.`,
    });
  }
}
