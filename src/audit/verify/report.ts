export interface LineLocation {
  readonly file: string;
  readonly line: number;
}

type ChainErrorKind =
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

interface ChainDiagnostic extends LineLocation {
  readonly kind: ChainErrorKind;
  readonly message: string;
}

export interface RecordingsReport {
  /** False if no directory was named: then the seals are only counted. */
  compared: boolean;
  sealed: number;
  /** How many are in the directory and match their seal. */
  checked: number;
  /** Sealed by a later daemon, so proven only from then on. */
  found: string[];
  /** In the directory with no seal in the log, as while a terminal is open. Nothing proves them. */
  unsealed: string[];
  /** Named when a terminal opened, never sealed, and not in the directory. */
  absent: string[];
}

/** The counts cover what was read before the first error. */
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
  /** Whether a checkpoint from outside the log was compared, so that truncation would have been detected. */
  end_checked: boolean;
  /** The latest such checkpoint. Truncation after it would go undetected. */
  checked_seq?: number;
  /** Unfinished lines, which crashes leave. */
  torn: LineLocation[];
  /** Damage and losses that the writer reported in signed records, though the chain does not show them. */
  reported: (LineLocation & { message: string })[];
  recordings: RecordingsReport;
  fault?: ChainDiagnostic;
}

export class BrokenChainError extends Error {
  constructor(
    readonly kind: ChainErrorKind,
    readonly location: LineLocation,
    message: string,
  ) {
    super(message);
  }
}

/** Names the changes that an editor or a text-mode transfer makes, which would otherwise look like forgery. */
export function assertNotReencoded(firstLine: Buffer, location: LineLocation): void {
  const hasMark = firstLine.toString("utf8", 0, 3) === "\ufeff";
  if (!hasMark && firstLine.at(-1) !== 0x0d) return;
  const change = hasMark ? "a byte order mark" : "CRLF line ends";
  const message = `This file was changed: it has ${change}. Copy the log byte for byte.`;
  throw new BrokenChainError("malformed", location, message);
}
