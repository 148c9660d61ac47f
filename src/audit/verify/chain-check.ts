import { statSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import { sha256 } from "../../common/digests.js";
import { AUDIT_FORMAT, type ChainHead, describeTorn, EMPTY_CHAIN, isTornAfter, parseObject } from "../chain.js";
import type { KeyHistory } from "../keys/key-history.js";
import type { PrivateKey } from "../keys/key-pair.js";
import type { SavedHead } from "../keys/saved-checkpoint.js";
import { type LogLine, readLines } from "../log-lines.js";
import { assertNotReencoded, BrokenChainError, type LineLocation, type Verification } from "./report.js";

/**
 * A signature costs as much as thirty lines do, and through `prev` it also authenticates the checkpoints before it. So only
 * the last of this many is checked, and the others when there is an error to locate.
 */
const SIGNATURE_BATCH = 64;

type Parsed = Record<string, unknown>;
type Progress = Pick<
  Verification,
  "records" | "checkpoints" | "first_seq" | "unsigned" | "end_checked" | "checked_seq" | "torn"
>;

export interface ChainOptions {
  readonly history: KeyHistory;
  /** Any private key of the host. It can authenticate only the lines that it wrote. */
  readonly privateKey?: PrivateKey;
  /** Checkpoints that the log must contain. */
  readonly requiredHeads?: readonly SavedHead[];
  readonly onRecord?: (record: Parsed, location: LineLocation) => void;
}

interface PendingSignature {
  readonly bytes: Buffer;
  readonly location: LineLocation;
  readonly firstUnsigned: LineLocation | undefined;
  readonly before: Pick<Progress, "records" | "checkpoints" | "unsigned">;
}

const untrustedFrom = (first: LineLocation | undefined): string =>
  first ? ` Nothing from ${first.file}:${first.line} on can be trusted.` : "";

/** Verifies a chain from the signed line that starts its first file. Each method throws `BrokenChainError` on damage. */
export class ChainCheck {
  readonly progress: Progress = { records: 0, checkpoints: 0, first_seq: 1, unsigned: 0, end_checked: false, torn: [] };
  private head: ChainHead = EMPTY_CHAIN;
  private last: { bytes: Buffer; location: LineLocation } | undefined;
  private firstUnsigned: LineLocation | undefined;
  private fragment: Buffer | undefined;
  private unchecked: PendingSignature[] = [];
  private readonly vouchedPrevs: ReadonlyMap<number, string>;

  constructor(private readonly options: ChainOptions) {
    this.vouchedPrevs = new Map(options.history.handovers.map(({ seq, prev }) => [seq, prev]));
  }

  async checkFile(file: string, { firstLineOnly = false } = {}): Promise<void> {
    const stats = statSync(file, { throwIfNoEntry: false });
    if (!stats?.isFile() || stats.size === 0) {
      throw new BrokenChainError("malformed", { file, line: 1 }, "This file was emptied, or is not a regular file.");
    }
    await this.locatingForgery(async () => {
      for await (const lines of readLines(file)) {
        for (const line of firstLineOnly ? lines.slice(0, 1) : lines) this.checkLine(file, line, line.number === 1);
        if (firstLineOnly && lines.length > 0) break;
      }
    });
  }

  /** For lines that are no longer in their original files. */
  checkJoined(batches: AsyncIterable<{ file: string; lines: readonly LogLine[] }>): Promise<void> {
    return this.locatingForgery(async () => {
      for await (const { file, lines } of batches) for (const line of lines) this.checkLine(file, line, !this.last);
    });
  }

  /** A forged checkpoint is reported ahead of any error found after it. */
  private async locatingForgery(checkLines: () => Promise<void>): Promise<void> {
    try {
      await checkLines();
    } catch (error) {
      this.checkEachSignature();
      throw error;
    }
    this.checkSignatures();
  }

  checkNotTruncated(path: string): void {
    const beyond = this.options.requiredHeads?.filter(({ seq }) => seq > this.head.seq) ?? [];
    const furthest = beyond.sort((one, other) => one.seq - other.seq).at(-1);
    if (!furthest) return;
    const { file, line } = this.last?.location ?? { file: path, line: 0 };
    const cause = furthest.hasUnknownKey
      ? "the rest was removed along with a change of key, or the checkpoint is another log's"
      : "the rest was removed";
    const message = `The log ends at record ${this.head.seq}, but had reached ${furthest.seq}: ${cause}.`;
    throw new BrokenChainError("truncated", { file, line: line + 1 }, message);
  }

  checkUnsignedEnd(): void {
    if (!this.last || !this.firstUnsigned) return;
    const privateKey = this.privateKeyAtHead();
    if (!privateKey) {
      const message =
        "No checkpoint signs the lines from here on, so the public key cannot tell them from forged ones. " +
        "A log looks like this for a second after a call, and after a crash until the daemon's next start.";
      throw new BrokenChainError("unsigned", this.firstUnsigned, message);
    }
    // The last line's `prev` covers all the others, so its MAC authenticates them.
    if (!privateKey.wrote(this.last.bytes)) {
      const message = `This line was not written with the key.${untrustedFrom(this.firstUnsigned)}`;
      throw new BrokenChainError("signature", this.last.location, message);
    }
  }

  private privateKeyAtHead(): PrivateKey | undefined {
    const { privateKey, history } = this.options;
    return privateKey?.publicKey.equals(history.keyAt(this.head.seq)) ? privateKey : undefined;
  }

  private checkLine(file: string, { bytes, number, isComplete }: LogLine, isStart: boolean): void {
    const location = { file, line: number };
    if (isStart) assertNotReencoded(bytes, location);
    if (!isComplete && !isStart && isTornAfter(this.head, bytes)) {
      this.fragment = bytes;
      this.progress.torn.push(location);
      return;
    }
    const record = isComplete ? parseObject(bytes) : undefined;
    if (!record)
      throw new BrokenChainError("malformed", location, "This line is not a record, nor one that a crash tore.");
    if (record.v !== AUDIT_FORMAT) {
      const message = "This line was changed, or is in the format of a later ptygate.";
      throw new BrokenChainError("malformed", location, message);
    }
    const isCheckpoint = record.type === "checkpoint";
    // A checkpoint whose type was changed must not be accepted as a record that is yet to be signed.
    if (isCheckpoint || "signature" in record) this.queueSignature(record, bytes, location);
    if (isStart) this.checkStartOfFile(record, location);
    this.checkLink(record, location);

    this.head = { seq: this.head.seq + 1, hash: sha256(bytes) };
    this.last = { bytes, location };
    this.count(isCheckpoint, location);
    this.compareSaved(location);
    if (isStart || this.unchecked.length >= SIGNATURE_BATCH) this.checkSignatures();
    this.options.onRecord?.(record, location);
  }

  private count(isCheckpoint: boolean, location: LineLocation): void {
    this.progress.records++;
    if (isCheckpoint) this.progress.checkpoints++;
    this.progress.unsigned = isCheckpoint ? 0 : this.progress.unsigned + 1;
    this.firstUnsigned = isCheckpoint ? undefined : (this.firstUnsigned ?? location);
  }

  private compareSaved(location: LineLocation): void {
    for (const saved of this.options.requiredHeads ?? []) {
      if (saved.seq !== this.head.seq) continue;
      if (saved.hash !== this.head.hash) {
        throw new BrokenChainError("truncated", location, "This line is not the checkpoint that was kept of it.");
      }
      this.progress.end_checked = true;
      this.progress.checked_seq = saved.seq;
    }
  }

  private queueSignature(record: Parsed, bytes: Buffer, location: LineLocation): void {
    const { id } = this.options.history.keyAt(Number(record.seq));
    const { firstUnsigned } = this;
    if (record.key !== id) {
      const advice = this.last ? untrustedFrom(firstUnsigned) : " For another host's log, use --key.";
      throw new BrokenChainError("key", location, `This checkpoint names another key than ${id}.${advice}`);
    }
    const { records, checkpoints, unsigned } = this.progress;
    this.unchecked.push({ bytes, location, firstUnsigned, before: { records, checkpoints, unsigned } });
  }

  private checkSignatures(): void {
    const latest = this.unchecked.at(-1);
    if (latest && !this.options.history.signed(latest.bytes)) this.checkEachSignature();
    this.unchecked = [];
  }

  private checkEachSignature(): void {
    const forged = this.unchecked.splice(0).find(({ bytes }) => !this.options.history.signed(bytes));
    if (!forged) return;
    Object.assign(this.progress, forged.before);
    const message = "This checkpoint was changed, or the chain was recomputed without the key.";
    throw new BrokenChainError("signature", forged.location, message + untrustedFrom(forged.firstUnsigned));
  }

  private checkStartOfFile(record: Parsed, location: LineLocation): void {
    if (record.type !== "checkpoint" || record.reason !== "start") {
      throw new BrokenChainError("sequence", location, "The signed line that starts each file is not here.");
    }
    if (!this.last && record.seq !== 1) {
      this.progress.first_seq = Number(record.seq);
      this.head = { seq: this.progress.first_seq - 1, hash: String(record.prev) };
    } else if (this.last && !isDeepStrictEqual(record.torn, this.fragment && describeTorn(this.fragment))) {
      const after = { file: this.last.location.file, line: this.last.location.line + 1 };
      throw new BrokenChainError("torn", after, "This file does not end as the signed start of the next one says.");
    }
    this.fragment = undefined;
  }

  private checkLink(record: Parsed, location: LineLocation): void {
    const seq = this.head.seq + 1;
    if (record.seq !== seq) throw this.outOfSequence(record, location);
    if (record.prev !== this.head.hash) {
      if (!this.last || this.privateKeyAtHead()?.wrote(this.last.bytes)) {
        throw new BrokenChainError("hash", location, "This line does not contain the hash of the one before it.");
      }
      const message = "This line does not have the hash that the next one gives for it.";
      throw new BrokenChainError("hash", this.last.location, message);
    }
    // Without this, whoever has a later key could rewrite what came before it.
    if ((this.vouchedPrevs.get(seq) ?? record.prev) !== record.prev) {
      const message = "The log before this line is not the one that the previous key handed over.";
      throw new BrokenChainError("key", location, message);
    }
  }

  private outOfSequence(record: Parsed, location: LineLocation): BrokenChainError {
    const { last, head } = this;
    const isRepeat = last && record.seq === head.seq;
    if (isRepeat && this.privateKeyAtHead()?.wrote(last.bytes) === false) {
      const inserted = "This line was inserted: it was not written with the key.";
      return new BrokenChainError("sequence", last.location, inserted);
    }
    const message = isRepeat
      ? `This line and the one before it both claim to be record ${head.seq}: one was inserted or changed.`
      : `Record ${head.seq + 1} belongs here: records were removed, inserted, moved or changed.`;
    const found = record.type === "checkpoint" && record.fault ? ` The daemon found: ${record.fault}` : "";
    return new BrokenChainError("sequence", location, message + found);
  }
}
