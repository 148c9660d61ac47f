import { statSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import { describeTorn, EMPTY_CHAIN, type Head, isTornAfter, parseObject, sha256 } from "./chain.js";
import type { PrivateKey, PublicKey } from "./keys.js";
import { type Line, readLines } from "./lines.js";
import { AUDIT_FORMAT } from "./record.js";

export interface Place {
  readonly file: string;
  readonly line: number;
}

export type FaultKind = "malformed" | "sequence" | "hash" | "key" | "signature" | "torn" | "unsigned" | "truncated";

export interface Fault extends Place {
  readonly kind: FaultKind;
  readonly message: string;
}

/** Counts are of what was read before any fault. */
export interface Verification {
  ok: boolean;
  key: string;
  records: number;
  checkpoints: number;
  first_seq: number;
  /** Records after the last checkpoint. They pass only where the private key can check their MAC. */
  unsigned: number;
  /** Whether a checkpoint from outside the log was compared, so that a cut tail would have shown. */
  end_checked: boolean;
  /** Unfinished lines, which crashes leave. */
  torn: Place[];
  /** Damage that the writer found and signed for, though the chain no longer shows it. */
  reported: (Place & { message: string })[];
  fault?: Fault;
}

export interface VerifyOptions {
  readonly publicKey: PublicKey;
  /** The other half of `publicKey`. */
  readonly privateKey?: PrivateKey;
  /** Checkpoints that the log must contain. */
  readonly reaches?: readonly Head[];
  /** The files may be a later stretch of a log. */
  readonly isPart?: boolean;
}

class BrokenChain extends Error {
  constructor(
    readonly kind: FaultKind,
    readonly place: Place,
    message: string,
  ) {
    super(message);
  }
}

class ChainCheck {
  readonly result: Verification;
  private head = EMPTY_CHAIN;
  private last: { bytes: Buffer; place: Place } | undefined;
  private firstUnsigned: Place | undefined;
  private fragment: Buffer | undefined;

  constructor(private readonly options: VerifyOptions) {
    const counts = { records: 0, checkpoints: 0, first_seq: 1, unsigned: 0 };
    this.result = { ok: false, key: options.publicKey.id, ...counts, end_checked: false, torn: [], reported: [] };
  }

  take(file: string, { bytes, number, isWhole }: Line): void {
    const place = { file, line: number };
    if (!isWhole && number > 1 && isTornAfter(this.head, bytes)) {
      this.fragment = bytes;
      this.result.torn.push(place);
      return;
    }
    const record = isWhole ? parseObject(bytes) : undefined;
    if (!record) throw new BrokenChain("malformed", place, "This line is not a record, nor one that a crash tore.");
    if (record.v !== AUDIT_FORMAT) {
      throw new BrokenChain("malformed", place, "This line was changed, or is in the format of a later ptygate.");
    }
    // A checkpoint whose type was changed must not pass for a record that is yet to be signed.
    if (record.type === "checkpoint" || "signature" in record) this.checkSignature(record, bytes, place);
    if (number === 1) this.checkStartOfFile(record, place);
    this.checkLink(record, place);
    if (record.type === "checkpoint" && record.fault) {
      this.result.reported.push({ ...place, message: String(record.fault) });
    }

    this.head = { seq: this.head.seq + 1, hash: sha256(bytes) };
    this.last = { bytes, place };
    this.count(record.type === "checkpoint", place);
    for (const kept of this.options.reaches ?? []) {
      if (kept.seq !== this.head.seq) continue;
      if (kept.hash !== this.head.hash) {
        throw new BrokenChain("truncated", place, "This line is not the checkpoint that was kept of it.");
      }
      this.result.end_checked = true;
    }
  }

  finish(path: string): void {
    const { privateKey, reaches = [] } = this.options;
    const reached = Math.max(0, ...reaches.map(({ seq }) => seq));
    if (reached > this.head.seq) {
      const { file, line } = this.last?.place ?? { file: path, line: 0 };
      const message = `The log ends at record ${this.head.seq}, but had reached ${reached}: the rest was removed.`;
      throw new BrokenChain("truncated", { file, line: line + 1 }, message);
    }
    if (!this.last || !this.firstUnsigned) return;
    if (!privateKey) {
      const message =
        "No checkpoint signs the lines from here on, so the public key cannot tell them from forged ones. " +
        "A log looks like this for a second after a call, and after a crash until the daemon's next start.";
      throw new BrokenChain("unsigned", this.firstUnsigned, message);
    }
    // The last line holds the hash of all the others, so its MAC vouches for them.
    if (!privateKey.wrote(this.last.bytes)) {
      const message = `This line was not written with the key.${this.suspects()}`;
      throw new BrokenChain("signature", this.last.place, message);
    }
  }

  private count(isCheckpoint: boolean, place: Place): void {
    this.result.records++;
    if (isCheckpoint) this.result.checkpoints++;
    this.result.unsigned = isCheckpoint ? 0 : this.result.unsigned + 1;
    this.firstUnsigned = isCheckpoint ? undefined : (this.firstUnsigned ?? place);
  }

  private suspects(): string {
    const first = this.firstUnsigned;
    return first ? ` Nothing from ${first.file}:${first.line} on can be trusted.` : "";
  }

  private checkSignature(record: Record<string, unknown>, bytes: Buffer, place: Place): void {
    const { publicKey } = this.options;
    if (record.key !== publicKey.id) {
      const message = `This checkpoint names another key than ${publicKey.id}. For another host's log, use --key.`;
      throw new BrokenChain("key", place, message);
    }
    if (!publicKey.signed(bytes)) {
      const message = `This checkpoint was changed, or the chain was recomputed without the key.${this.suspects()}`;
      throw new BrokenChain("signature", place, message);
    }
  }

  private checkStartOfFile(record: Record<string, unknown>, place: Place): void {
    if (record.type !== "checkpoint" || record.reason !== "start") {
      throw new BrokenChain("sequence", place, "The signed line that starts each file is not here.");
    }
    if (!this.last && this.options.isPart) {
      this.result.first_seq = Number(record.seq);
      this.head = { seq: this.result.first_seq - 1, hash: String(record.prev) };
    } else if (this.last && !isDeepStrictEqual(record.torn, this.fragment && describeTorn(this.fragment))) {
      const after = { file: this.last.place.file, line: this.last.place.line + 1 };
      throw new BrokenChain("torn", after, "This file does not end as the signed start of the next one says.");
    }
    this.fragment = undefined;
  }

  private checkLink(record: Record<string, unknown>, place: Place): void {
    if (record.seq !== this.head.seq + 1) {
      const message = `Record ${this.head.seq + 1} belongs here: records were removed, inserted, moved or changed.`;
      const found = record.type === "checkpoint" && record.fault ? ` The daemon found: ${record.fault}` : "";
      throw new BrokenChain("sequence", place, message + found);
    }
    if (record.prev === this.head.hash) return;
    if (!this.last || this.options.privateKey?.wrote(this.last.bytes)) {
      throw new BrokenChain("hash", place, "This line does not hold the hash of the one before it.");
    }
    throw new BrokenChain("hash", this.last.place, "This line does not have the hash that the next one gives for it.");
  }
}

/** Checks `files`, which were found at `path`, in one pass and flat memory, and stops at the first fault. */
export async function verifyLog(path: string, files: readonly string[], options: VerifyOptions): Promise<Verification> {
  const check = new ChainCheck(options);
  try {
    for (const file of files) {
      const stats = statSync(file, { throwIfNoEntry: false });
      if (!stats?.isFile() || stats.size === 0) {
        throw new BrokenChain("malformed", { file, line: 1 }, "This file was emptied, or is not a plain file.");
      }
      for await (const lines of readLines(file)) for (const line of lines) check.take(file, line);
    }
    check.finish(path);
    return { ...check.result, ok: true };
  } catch (error) {
    if (!(error instanceof BrokenChain)) throw error;
    return { ...check.result, fault: { kind: error.kind, ...error.place, message: error.message } };
  }
}
