import { sha256 } from "../common/digests.js";

export const AUDIT_FORMAT = 1;

/** The end of a chain: what its next line must refer to. */
export interface ChainHead {
  readonly seq: number;
  readonly hash: string;
}

export const EMPTY_CHAIN: ChainHead = { seq: 0, hash: "0".repeat(64) };

export const NEWLINE = 0x0a;

/** Room for a 1 MB command, several times over and escaped throughout. It bounds a reader's memory. */
export const MAX_LINE_BYTES = 32 * 1024 * 1024;

/** For a line that is known to be authentic. */
export const headAt = (line: Buffer): ChainHead => ({ seq: JSON.parse(line.toString()).seq, hash: sha256(line) });

const nextLinePrefix = (head: ChainHead): string => `{"v":${AUDIT_FORMAT},"seq":${head.seq + 1},"time":"`;

/** The next line, without its signature or MAC and the closing brace. */
export const nextLineBody = (head: ChainHead, fields: object, time = new Date()): string =>
  `${nextLinePrefix(head)}${time.toISOString()}","prev":"${head.hash}",${JSON.stringify(fields).slice(1, -1)}`;

/** Readers coerce these to strings or numbers before a schema has validated the line. */
const COERCED_MEMBERS = ["seq", "time", "prev", "fault", "records"];

export function parseObject(line: Buffer): Record<string, unknown> | undefined {
  try {
    const value = JSON.parse(line.toString());
    if (typeof value !== "object" || value === null) return undefined;
    // This throws for an object that overrides `toString`, and such a line is not a record.
    for (const member of COERCED_MEMBERS) if (typeof value[member] === "object") String(value[member]);
    return value;
  } catch {
    return undefined;
  }
}

/**
 * Whether a crash can have left these bytes after the last newline: the start of the next line, or the zeros that a
 * power cut leaves. A complete record with another byte in place of its newline is an edit.
 */
export function isTornAfter(head: ChainHead, fragment: Buffer): boolean {
  if (fragment.length > MAX_LINE_BYTES) return false;
  const prefix = nextLinePrefix(head);
  const written = fragment.subarray(0, fragment.findLastIndex((byte) => byte !== 0) + 1);
  return prefix.startsWith(written.toString("latin1", 0, prefix.length)) && !parseObject(fragment.subarray(0, -1));
}

export const describeTorn = (fragment: Buffer): { bytes: number; sha256: string } => ({
  bytes: fragment.length,
  sha256: sha256(fragment),
});
