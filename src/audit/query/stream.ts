import { setTimeout as sleep } from "node:timers/promises";
import { type EntryBuilder, EntryBuilders, type LocatedRecord, type LogEntry } from "./entries.js";
import { conditionsOf, type LogFilter } from "./filter.js";
import {
  isRoutineCheckpoint,
  type LogRecord,
  type OnUnreadable,
  parseRecord,
  unreadableError,
} from "./read-records.js";
import { endOf, type LogPosition, linesAfter, linesBefore, type StoredLine, startOf } from "./scan.js";
import { linesAround, MARGIN_MS, scanRangeOf } from "./time-range.js";

// Streams the log from oldest to newest in bounded memory, and can follow it as it grows.

export interface StreamOptions {
  /** By default, shortly before the filter's `since`. */
  readonly from?: LogPosition;
  /** Wait at the end of the log for more, and never end. */
  readonly follows?: boolean;
  readonly onUnreadable: OnUnreadable;
}

export interface StreamedRecord extends LocatedRecord {
  readonly span: StoredLine;
}

export interface RecordBatch {
  readonly records: readonly StreamedRecord[];
  /** The current end of the log was reached. */
  readonly isLast: boolean;
}

const FOLLOW_MS = 200;

/** For how many bytes of log an entry waits for the rest of its command. Later records form a separate entry. */
const GATHER_BYTES = 8 * 1024 * 1024;

/** How many commands and requests are remembered, to match their later records. */
const MAX_REMEMBERED = 20_000;

async function* recordBatches(log: string, filter: LogFilter, options: StreamOptions): AsyncGenerator<RecordBatch> {
  const { earliestMs, latestMs } = scanRangeOf(filter);
  let position = options.from ?? (await linesAround(log, earliestMs)).before;
  for (;;) {
    for await (const lines of linesAfter(log, position)) {
      const records: StreamedRecord[] = [];
      for (const line of lines) {
        position = endOf(line);
        const record = parseRecord(line.bytes);
        if (!record) options.onUnreadable(unreadableError(log, line));
        else if (Date.parse(record.time) <= latestMs) records.push({ record, span: line });
        else return yield { records, isLast: true };
      }
      yield { records, isLast: false };
    }
    yield { records: [], isLast: true };
    if (!options.follows) return;
    await sleep(FOLLOW_MS);
  }
}

/** An answer names neither terminal nor rule, so it is tested with those of its request. */
function matcherOf(filter: LogFilter): (record: LogRecord) => boolean {
  const conditions = conditionsOf(filter);
  const requests = new Map<unknown, object>();
  return (record) => {
    const { approval_id, terminal, rules } = record;
    if (record.decision === "ask") requests.set(approval_id, { terminal, rules });
    if (requests.size > MAX_REMEMBERED) requests.delete(requests.keys().next().value);
    const tested = record.type === "approval" ? { ...requests.get(approval_id), ...record } : record;
    return conditions.every((isMet) => isMet(tested));
  };
}

/** The records that match every condition of the filter, including checkpoints. */
export async function* streamRecords(
  log: string,
  filter: LogFilter,
  options: StreamOptions,
): AsyncGenerator<RecordBatch> {
  const isMatch = matcherOf(filter);
  for await (const { records, isLast } of recordBatches(log, filter, options)) {
    yield { records: records.filter(({ record }) => isMatch(record)), isLast };
  }
}

/** A position from which `streamRecords` yields at least the last `count` records that are not routine checkpoints. */
export async function startOfLast(log: string, filter: LogFilter, count: number): Promise<LogPosition | undefined> {
  const { earliestMs, latestMs } = scanRangeOf(filter);
  const conditions = conditionsOf(filter);
  const needsRequests = filter.terminal !== undefined || filter.rule !== undefined;
  let stopMs = earliestMs;
  let found = 0;
  for await (const lines of linesBefore(log, (await linesAround(log, latestMs)).after)) {
    for (const line of lines) {
      const record = parseRecord(line.bytes);
      if (!record) continue;
      const timeMs = Date.parse(record.time);
      if (timeMs < stopMs) return startOf(line);
      if (isRoutineCheckpoint(record) || !conditions.every((isMet) => isMet(record)) || ++found < count) continue;
      if (!needsRequests) return startOf(line);
      stopMs = Math.max(stopMs, timeMs - MARGIN_MS);
    }
  }
  return undefined;
}

/** In batches, by the order of their requests. `shown` are earlier entries, whose commands may still be running. */
export async function* streamEntries(
  log: string,
  filter: LogFilter,
  options: StreamOptions & { readonly maxPrograms: number; readonly shown?: readonly LogEntry[] },
): AsyncGenerator<LogEntry[]> {
  const builders = new EntryBuilders(filter, options.maxPrograms);
  for (const entry of options.shown ?? []) builders.remember(entry);
  /** Maps each builder to the number of bytes read when it began to wait. */
  const waiting = new Map<EntryBuilder, number>();
  let bytesRead = 0;
  for await (const { records, isLast } of recordBatches(log, filter, options)) {
    for (const { record, span } of records) {
      const { file, start, end } = span;
      bytesRead += end - start;
      if (isRoutineCheckpoint(record)) continue;
      const builder = builders.add({ record, span: { file, start, end } });
      if (!waiting.has(builder)) waiting.set(builder, bytesRead);
    }
    const entries: LogEntry[] = [];
    for (const [builder, began] of waiting) {
      const isOverdue = bytesRead - began > GATHER_BYTES;
      if (!isOverdue && !isLast) break;
      // Its next record may be the one that meets the filter.
      if (!isOverdue && !builders.isMatch(builder)) continue;
      waiting.delete(builder);
      // Programs that are only counted wait for the outcome, so that there is one count.
      if (options.maxPrograms === 0 && builder.others.length === 0) continue;
      const entry = builder.take();
      if (entry && builders.isMatch(builder)) entries.push(entry);
    }
    for (const builder of builders.open) {
      if (builders.open.size <= MAX_REMEMBERED) break;
      builders.forget(builder);
    }
    yield entries;
  }
}
