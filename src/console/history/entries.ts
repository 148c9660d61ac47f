import { summarizeRecord } from "../../audit/query/describe-record.js";
import type { LogEntry } from "../../audit/query/entries.js";
import { ruleIdsOf, textAt } from "../../audit/query/filter.js";
import { type Query, queryLog } from "../../audit/query/query-log.js";
import type { LogRecord } from "../../audit/query/read-records.js";
import type { Decision } from "../../policy/verdict.js";

interface HistoryRecord {
  readonly seq: number;
  readonly time: string;
  readonly type: string;
  readonly summary: string;
}

export interface HistoryEntry extends Omit<LogEntry, "records"> {
  readonly type: string;
  /** Something was run or typed, and not only read or listed. */
  readonly is_command: boolean;
  /** The ids of the rules that asked or denied. */
  readonly rules: readonly string[];
  /** The outcome of the entry's last approval request. */
  readonly answer?: { readonly state: string; readonly time: string; readonly by?: string };
  readonly exit_code?: number;
  /** What it changed in the workspace, by the id that `ptygate undo` takes. */
  readonly change?: string;
  readonly records: readonly HistoryRecord[];
}

export interface HistoryPage {
  readonly entries: readonly HistoryEntry[];
  readonly cursor?: string;
  readonly reached?: string;
  readonly unreadable: number;
}

/** Small, so that a search shows its first results at once. The page requests more by itself. */
export const PAGE_BYTES = 2 * 1024 * 1024;

const BLOCKING_DECISIONS: readonly unknown[] = ["ask", "deny"] satisfies Decision[];

function answerIn(records: readonly LogRecord[]): HistoryEntry["answer"] {
  const record = records.findLast(({ type }) => type === "approval" || type === "secret");
  return record && { state: textAt(record, "state") ?? "answered", time: record.time, by: textAt(record, "by") };
}

/** Summarizes each record: one may contain a megabyte of text, and the list needs one line. */
export function toHistoryEntry({ records, ...entry }: LogEntry): HistoryEntry {
  const typed = records.find(({ type }) => type === "input");
  const changed = records.findLast(({ type }) => type === "change");
  const exitCode = records.findLast(({ type }) => type === "outcome")?.exit_code;
  return {
    ...entry,
    subject: entry.subject ?? (typed && textAt(typed, "submitted")?.slice(0, 200)),
    type: records[0]?.type ?? "",
    is_command: records.some(({ command, input }) => command !== undefined || input !== undefined),
    rules: [...new Set(records.filter(({ decision }) => BLOCKING_DECISIONS.includes(decision)).flatMap(ruleIdsOf))],
    answer: answerIn(records),
    exit_code: typeof exitCode === "number" ? exitCode : undefined,
    change: changed && textAt(changed, "change"),
    records: records.map((record) => ({
      seq: record.seq,
      time: record.time,
      type: record.type,
      summary: summarizeRecord(record),
    })),
  };
}

export async function historyPage(log: string, query: Query, signal: AbortSignal): Promise<HistoryPage> {
  const page = await queryLog(log, query, { signal, maxBytes: PAGE_BYTES });
  return { ...page, entries: page.entries.map(toHistoryEntry) };
}
