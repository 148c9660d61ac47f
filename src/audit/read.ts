import { GateError } from "../common/errors.js";
import { MAX_LINE_BYTES, parseObject } from "./chain.js";
import { logFilesAt, readLines } from "./lines.js";
import { type AuditRecord, auditRecord } from "./stored-record.js";

export type { AuditRecord };

/** Checks without copying, so that members which a later version added are kept. */
const isRecord = (value: unknown): value is AuditRecord => auditRecord.safeParse(value).success;

function refuse(error: GateError): never {
  throw error;
}

/**
 * Every record from oldest to newest, checkpoints included, without verifying the chain. A line that is still being
 * written, or that a crash tore, is left out. Any other line that is no record goes to `onUnreadable`.
 */
export async function* readRecords(
  fileOrFolder: string,
  onUnreadable: (error: GateError) => void = refuse,
): AsyncIterable<AuditRecord> {
  for (const file of logFilesAt(fileOrFolder)) {
    for await (const lines of readLines(file)) {
      for (const { bytes, number, isWhole } of lines) {
        if (!isWhole && bytes.length <= MAX_LINE_BYTES) continue;
        const value = parseObject(bytes);
        if (isRecord(value)) yield value;
        else onUnreadable(unreadable(file, number));
      }
    }
  }
}

const unreadable = (file: string, line: number): GateError =>
  new GateError("invalid", {
    what: `${file}:${line} is not an audit record that this version of ptygate knows.`,
    next: "Check the log with `ptygate audit verify`.",
  });
