import { once } from "node:events";
import { existsSync } from "node:fs";
import { describeRecord } from "../audit/describe-record.js";
import { type AuditRecord, readRecords } from "../audit/read.js";
import { visible } from "../common/visible.js";
import { EXIT_FAILED_CHECK } from "./exit.js";
import { print, safeJson } from "./output.js";

export interface LogOptions {
  readonly json?: boolean;
  readonly last?: number;
  readonly programs?: boolean;
}

/** A checkpoint matters only if it tells of damage, and one build starts thousands of programs that nobody was asked about. */
function isShown(record: AuditRecord, { json, programs }: LogOptions): boolean {
  if (record.type === "checkpoint") return Boolean(record.fault || record.torn);
  if (record.type !== "exec" || json || programs) return true;
  return record.decision !== "allow" || Boolean(record.approval_id ?? record.grant);
}

async function* eventsIn(folder: string, options: LogOptions): AsyncIterable<AuditRecord> {
  if (!existsSync(folder)) return;
  const warn = (error: Error): void => {
    process.stderr.write(`ptygate: ${visible(error.message)}\n`);
    process.exitCode = EXIT_FAILED_CHECK;
  };
  for await (const record of readRecords(folder, warn)) {
    if (isShown(record, options)) yield record;
  }
}

async function lastOf(records: AsyncIterable<AuditRecord>, count: number): Promise<AuditRecord[]> {
  const kept: AuditRecord[] = [];
  for await (const record of records) if (kept.push(record) > count) kept.shift();
  return kept;
}

export async function showLog(folder: string, options: LogOptions): Promise<void> {
  const events = eventsIn(folder, options);
  const records = options.last === undefined ? events : await lastOf(events, options.last);
  let shown = 0;
  for await (const record of records) {
    const text = options.json ? `${shown === 0 ? "[" : ","}\n${safeJson(record)}` : `${describeRecord(record)}\n`;
    shown++;
    if (!process.stdout.write(text)) await once(process.stdout, "drain");
  }
  if (options.json) print(shown === 0 ? "[]" : "\n]");
  else if (shown === 0 && options.last !== 0) print("The audit log has no records yet.");
}
