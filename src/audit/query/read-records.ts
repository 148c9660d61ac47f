import { basename, join } from "node:path";
import { z } from "zod";
import { GateError } from "../../common/errors.js";
import { AUDIT_FORMAT, parseObject } from "../chain.js";
import { logFilesAt } from "../log-lines.js";
import { type AuditRecord, auditRecord, type ChainLink } from "../record-schema.js";
import { linesOfFile, type StoredLine } from "./scan.js";

/** A record of any type, including types that a later version added. */
export type LogRecord = ChainLink & { readonly type: string; readonly [member: string]: unknown };

export type OnUnreadable = (error: GateError) => void;

const KNOWN_TYPES: ReadonlySet<unknown> = new Set(auditRecord.options.map(({ shape }) => shape.type.value));

const anyRecord = z.object({
  v: z.literal(AUDIT_FORMAT),
  seq: z.int(),
  time: z.string(),
  prev: z.string(),
  type: z.string(),
});

/** For a result of `parseRecord`, which has already validated the members of each known type. */
export const asKnownRecord = (record: LogRecord): AuditRecord | undefined =>
  KNOWN_TYPES.has(record.type) ? (record as AuditRecord) : undefined;

/** An agent can nest a call's arguments deeply enough to overflow the stack of code that searches or prints a record. */
const MAX_DEPTH = 100;

function pruneBelow(depth: number, value: object): void {
  const members = value as Record<string, unknown>;
  for (const name of Object.keys(members)) {
    const inner = members[name];
    if (typeof inner !== "object" || inner === null) continue;
    if (depth > 1) pruneBelow(depth - 1, inner);
    else members[name] = "[nested too deeply to show]";
  }
}

/** Validates without copying, so that members which a later version added are kept. */
export function parseRecord(line: Buffer): LogRecord | undefined {
  const value = parseObject(line);
  if (value) pruneBelow(MAX_DEPTH, value);
  const isRecord = (KNOWN_TYPES.has(value?.type) ? auditRecord : anyRecord).safeParse(value).success;
  return isRecord && !Number.isNaN(Date.parse(String(value?.time))) ? (value as LogRecord) : undefined;
}

/** Without the members that every line has. */
export function ownMembersOf(record: LogRecord): Record<string, unknown> {
  const { v: _v, seq: _seq, time: _time, prev: _prev, type: _type, mac: _mac, ...members } = record;
  return members;
}

/** A checkpoint is of no interest to a reader unless it reports damage. */
export const isRoutineCheckpoint = (record: LogRecord): boolean =>
  record.type === "checkpoint" && !record.fault && !record.torn;

export function unreadableError(log: string, { file, number, start }: StoredLine): GateError {
  const path = basename(log) === file ? log : join(log, file);
  const location = number === undefined ? `The line at byte ${start} of ${path}` : `${path}:${number}`;
  return new GateError("invalid", {
    what: `${location} is not an audit record that this version of ptygate knows.`,
    next: "Check the log with `ptygate audit verify`.",
  });
}

/**
 * Every record of a known type from oldest to newest, checkpoints included, without verifying the chain. A line that
 * is still being written, or that a crash tore, is left out. Any other line that is not a record is an error.
 */
export async function* readRecords(log: string): AsyncIterable<AuditRecord> {
  for (const file of logFilesAt(log)) {
    for await (const lines of linesOfFile(file, 0)) {
      for (const line of lines) {
        const record = parseRecord(line.bytes);
        if (!record) throw unreadableError(log, line);
        const known = asKnownRecord(record);
        if (known) yield known;
      }
    }
  }
}
