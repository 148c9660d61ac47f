import { print, safeJson, writeStdout } from "../../common/output.js";
import { describeEntry } from "../query/describe-record.js";
import { isRoutineExec, type LogEntry } from "../query/entries.js";
import { conditionsOf, type LogFilter, programConditionsOf } from "../query/filter.js";
import { queryLog } from "../query/query-log.js";
import { isRoutineCheckpoint, type LogRecord } from "../query/read-records.js";
import { endOf, lastLineOf } from "../query/scan.js";
import { startOfLast, streamEntries, streamRecords } from "../query/stream.js";
import { type FilterFlags, filterOf, onUnreadable } from "./log-filter.js";

interface LogFlags extends FilterFlags {
  readonly json?: boolean;
  readonly last?: number;
  readonly programs?: boolean;
}

/** As with `tail -f`. */
const LAST_WHEN_FOLLOWING = 10;

async function* recordsOf(log: string, filter: LogFilter, { last, follow }: LogFlags): AsyncIterable<LogRecord[]> {
  const from = last === undefined ? undefined : await startOfLast(log, filter, last);
  let limit = last;
  let pending: LogRecord[] = [];
  for await (const { records, isLast } of streamRecords(log, filter, { from, follows: follow, onUnreadable })) {
    for (const { record } of records) if (!isRoutineCheckpoint(record)) pending.push(record);
    if (limit !== undefined) pending.splice(0, pending.length - limit);
    if (isLast) limit = undefined;
    if (limit !== undefined) continue;
    yield pending;
    pending = [];
  }
}

async function showRecords(log: string, filter: LogFilter, flags: LogFlags): Promise<void> {
  let shown = 0;
  // With --follow a JSON array would never close, so it prints one record a line.
  const textOf = (record: LogRecord): string =>
    flags.follow ? `${safeJson(record)}\n` : `${shown++ === 0 ? "[" : ","}\n${safeJson(record)}`;
  for await (const records of recordsOf(log, filter, flags))
    for (const record of records) await writeStdout(textOf(record));
  print(shown === 0 ? "[]" : "\n]");
}

async function* entriesOf(log: string, filter: LogFilter, flags: LogFlags): AsyncIterable<LogEntry[]> {
  const { last, follow: follows } = flags;
  const options = { onUnreadable, maxPrograms: flags.programs ? Number.POSITIVE_INFINITY : 0 };
  if (last === undefined) return yield* streamEntries(log, filter, { ...options, follows });
  const end = await lastLineOf(log);
  const from = end && endOf(end);
  const unbounded = { ...options, before: from, maxBytes: Number.POSITIVE_INFINITY };
  const page = from && last > 0 ? await queryLog(log, { ...filter, limit: last }, unbounded) : undefined;
  // A full page also has partial entries, which are the ends of older commands.
  const shown = (page?.entries ?? []).filter((entry) => !(page?.cursor && entry.is_partial)).slice(0, last);
  yield shown.toReversed();
  if (follows) yield* streamEntries(log, filter, { ...options, follows, from, shown });
}

async function showEntries(log: string, filter: LogFilter, flags: LogFlags): Promise<void> {
  const programConditions = programConditionsOf(filter);
  const isListed = (record: LogRecord): boolean =>
    flags.programs || !isRoutineExec(record) || programConditions.some((isMet) => isMet(record));
  let shown = 0;
  for await (const entries of entriesOf(log, filter, flags)) {
    const lines = entries.flatMap((entry) => {
      const records = entry.records.filter(isListed);
      const more_programs = entry.more_programs + entry.records.length - records.length;
      return describeEntry({ ...entry, records, more_programs });
    });
    shown += lines.length;
    await writeStdout(lines.map((line) => `${line}\n`).join(""));
  }
  if (shown > 0 || flags.last === 0) return;
  print(conditionsOf(filter).length > 0 ? "No record matches." : "The audit log has no records yet.");
}

export function showLog(log: string, flags: LogFlags): Promise<void> {
  const last = flags.last ?? (flags.follow && flags.since === undefined ? LAST_WHEN_FOLLOWING : undefined);
  return (flags.json ? showRecords : showEntries)(log, filterOf(flags), { ...flags, last });
}
