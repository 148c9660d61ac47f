import { once } from "node:events";
import { existsSync } from "node:fs";
import { describeRecord } from "../audit/describe-record.js";
import { type AuditRecord, readRecords } from "../audit/read.js";
import { visible } from "../common/visible.js";
import { EXIT_FAILED_CHECK } from "./exit.js";
import { print, safeJson } from "./output.js";

/** Checkpoints are left out, unless they tell of damage. */
async function* eventsIn(folder: string): AsyncIterable<AuditRecord> {
  if (!existsSync(folder)) return;
  const warn = (error: Error): void => {
    process.stderr.write(`ptygate: ${visible(error.message)}\n`);
    process.exitCode = EXIT_FAILED_CHECK;
  };
  for await (const record of readRecords(folder, warn)) {
    if (record.type !== "checkpoint" || record.fault || record.torn) yield record;
  }
}

async function lastOf(records: AsyncIterable<AuditRecord>, count: number): Promise<AuditRecord[]> {
  const kept: AuditRecord[] = [];
  for await (const record of records) if (kept.push(record) > count) kept.shift();
  return kept;
}

export async function showLog(folder: string, options: { json?: boolean; last?: number }): Promise<void> {
  const records = options.last === undefined ? eventsIn(folder) : await lastOf(eventsIn(folder), options.last);
  let shown = 0;
  for await (const record of records) {
    const text = options.json ? `${shown === 0 ? "[" : ","}\n${safeJson(record)}` : `${describeRecord(record)}\n`;
    shown++;
    if (!process.stdout.write(text)) await once(process.stdout, "drain");
  }
  if (options.json) print(shown === 0 ? "[]" : "\n]");
  else if (shown === 0 && options.last !== 0) print("The audit log has no records yet.");
}
