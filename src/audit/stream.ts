import { setTimeout as sleep } from "node:timers/promises";
import { type Entry, type Placed, type Thread, Threads } from "./entries.js";
import { conditionsOf, type Filter } from "./filter.js";
import { isRoutineCheckpoint, type LogRecord, type OnUnreadable, recordOf, unreadable } from "./read.js";
import { endOf, linesAfter, linesBefore, type Position, type StoredLine, startOf } from "./scan.js";
import { linesAround, MARGIN_MS, reachOf } from "./time-range.js";

// The log from oldest to newest, in flat memory, and on into what is still to be written.

export interface StreamOptions {
  /** By default, shortly before the filter's `since`. */
  readonly from?: Position;
  /** Wait at the end of the log for more, and never end. */
  readonly follows?: boolean;
  readonly onUnreadable: OnUnreadable;
}

export interface Stored extends Placed {
  readonly span: StoredLine;
}

export interface Stretch {
  readonly stored: readonly Stored[];
  /** The log holds nothing more at present. */
  readonly isLast: boolean;
}

const FOLLOW_MS = 200;

/** How far on in the log an entry waits for the rest of its command. What comes later is an entry of its own. */
const GATHER_BYTES = 8 * 1024 * 1024;

/** Commands and requests that are remembered for the sake of their later records. */
const MAX_REMEMBERED = 20_000;

async function* stretchesOf(log: string, filter: Filter, options: StreamOptions): AsyncGenerator<Stretch> {
  const { earliestMs, latestMs } = reachOf(filter);
  let position = options.from ?? (await linesAround(log, earliestMs)).before;
  for (;;) {
    for await (const lines of linesAfter(log, position)) {
      const stored: Stored[] = [];
      for (const line of lines) {
        position = endOf(line);
        const record = recordOf(line.bytes);
        if (!record) options.onUnreadable(unreadable(log, line));
        else if (Date.parse(record.time) <= latestMs) stored.push({ record, span: line });
        else return yield { stored, isLast: true };
      }
      yield { stored, isLast: false };
    }
    yield { stored: [], isLast: true };
    if (!options.follows) return;
    await sleep(FOLLOW_MS);
  }
}

/** An answer names neither terminal nor rule, so it is tested with those of its request. */
function matcherOf(filter: Filter): (record: LogRecord) => boolean {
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

/** The records that each meet the whole filter, checkpoints among them. */
export async function* streamRecords(log: string, filter: Filter, options: StreamOptions): AsyncGenerator<Stretch> {
  const isMatch = matcherOf(filter);
  for await (const { stored, isLast } of stretchesOf(log, filter, options)) {
    yield { stored: stored.filter(({ record }) => isMatch(record)), isLast };
  }
}

/** A place from which `streamRecords` gives at least the last `count` that are not routine checkpoints. */
export async function startOfLast(log: string, filter: Filter, count: number): Promise<Position | undefined> {
  const { earliestMs, latestMs } = reachOf(filter);
  const conditions = conditionsOf(filter);
  const needsRequests = filter.terminal !== undefined || filter.rule !== undefined;
  let stopMs = earliestMs;
  let found = 0;
  for await (const lines of linesBefore(log, (await linesAround(log, latestMs)).after)) {
    for (const line of lines) {
      const record = recordOf(line.bytes);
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

/** In batches, by the order of their requests. `shown` are earlier entries, whose commands may still go on. */
export async function* streamEntries(
  log: string,
  filter: Filter,
  options: StreamOptions & { readonly maxPrograms: number; readonly shown?: readonly Entry[] },
): AsyncGenerator<Entry[]> {
  const threads = new Threads(filter, options.maxPrograms);
  for (const entry of options.shown ?? []) threads.remember(entry);
  /** With the count of bytes read when each began to wait. */
  const waiting = new Map<Thread, number>();
  let bytesRead = 0;
  for await (const { stored, isLast } of stretchesOf(log, filter, options)) {
    for (const { record, span } of stored) {
      const { file, start, end } = span;
      bytesRead += end - start;
      if (isRoutineCheckpoint(record)) continue;
      const thread = threads.add({ record, span: { file, start, end } });
      if (!waiting.has(thread)) waiting.set(thread, bytesRead);
    }
    const entries: Entry[] = [];
    for (const [thread, began] of waiting) {
      const isOverdue = bytesRead - began > GATHER_BYTES;
      if (!isOverdue && !isLast) break;
      // Its next record may be the one that the filter is after.
      if (!isOverdue && !threads.isMatch(thread)) continue;
      waiting.delete(thread);
      // Programs that are only counted wait for the outcome, so that there is one count.
      if (options.maxPrograms === 0 && thread.others.length === 0) continue;
      const entry = thread.take();
      if (entry && threads.isMatch(thread)) entries.push(entry);
    }
    for (const thread of threads.open) {
      if (threads.open.size <= MAX_REMEMBERED) break;
      threads.forget(thread);
    }
    yield entries;
  }
}
