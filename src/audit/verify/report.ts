export interface LineLocation {
  readonly file: string;
  readonly line: number;
}

export type ChainErrorKind =
  | "malformed"
  | "sequence"
  | "hash"
  | "key"
  | "signature"
  | "torn"
  | "unsigned"
  | "truncated"
  | "retention"
  | "recording";

export interface ChainDiagnostic extends LineLocation {
  readonly kind: ChainErrorKind;
  readonly message: string;
}

export interface RecordingsReport {
  /** False where no folder was named: then the seals are only counted. */
  compared: boolean;
  sealed: number;
  /** Those that are in the folder and match their seal. */
  checked: number;
  /** Sealed by a later daemon, so proven only from then on. */
  found: string[];
  /** In the folder with no seal in the log, as while a terminal lives. Nothing proves them. */
  unsealed: string[];
  /** Named when a terminal opened, never sealed, and not in the folder. */
  absent: string[];
}

/** Counts are of what was read before any fault. */
export interface Verification {
  ok: boolean;
  /** The key that was trusted. */
  key: string;
  /** Every key of the log, oldest first. */
  keys: string[];
  records: number;
  checkpoints: number;
  first_seq: number;
  /** Whether the log has a record of retention for what came before `first_seq`. */
  start_retired: boolean;
  /** Records after the last checkpoint. They pass only where the private key can check their MAC. */
  unsigned: number;
  /** Whether a checkpoint from outside the log was compared, so that a cut tail would have shown. */
  end_checked: boolean;
  /** The latest such checkpoint. A cut after it would not show. */
  checked_seq?: number;
  /** Unfinished lines, which crashes leave. */
  torn: LineLocation[];
  /** Damage and losses that the writer signed for, though the chain does not show them. */
  reported: (LineLocation & { message: string })[];
  recordings: RecordingsReport;
  fault?: ChainDiagnostic;
}

export class BrokenChainError extends Error {
  constructor(
    readonly kind: ChainErrorKind,
    readonly place: LineLocation,
    message: string,
  ) {
    super(message);
  }
}

/** What an editor or a transfer in text mode does to every line would otherwise read as forgery. */
export function assertNotReencoded(firstLine: Buffer, place: LineLocation): void {
  const hasMark = firstLine.toString("utf8", 0, 3) === "\ufeff";
  if (!hasMark && firstLine.at(-1) !== 0x0d) return;
  const change = hasMark ? "a byte order mark" : "CRLF line ends";
  throw new BrokenChainError(
    "malformed",
    place,
    `This file was changed: it has ${change}. Copy the log byte for byte.`,
  );
}
