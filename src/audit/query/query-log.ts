import { cursorAt, restoreCursor } from "./cursor.js";
import { type EntryBuilder, EntryBuilders, isRequest, type LogEntry } from "./entries.js";
import type { LogFilter } from "./filter.js";
import { isRoutineCheckpoint, type OnUnreadable, parseRecord, unreadableError } from "./read-records.js";
import { type LogPosition, linesBefore, startOf } from "./scan.js";
import { linesAround, scanRangeOf } from "./time-range.js";

export interface Query extends LogFilter {
  /** Entries in a page, 50 by default. Partial entries may be added beyond this. */
  readonly limit?: number;
  /** From the previous page of a query with the same filter. */
  readonly cursor?: string;
}

export interface QueryOptions {
  readonly signal?: AbortSignal;
  /** How much of the log one page reads. */
  readonly maxBytes?: number;
  /** How many routine exec records an entry lists. The rest are only counted. */
  readonly maxPrograms?: number;
  /** Where a first page starts, if not at the end of the log. */
  readonly before?: LogPosition;
  readonly onUnreadable?: OnUnreadable;
}

export interface Page {
  /** Newest request first. */
  readonly entries: LogEntry[];
  /** Present until the search has ended. A page with a cursor may be short, or empty, when a filter matches little. */
  readonly cursor?: string;
  /** The time of the oldest record that this page read. */
  readonly reached?: string;
  /** Lines that are not records. */
  readonly unreadable: number;
}

/** About twenty thousand records. */
const PAGE_BYTES = 8 * 1024 * 1024;

/**
 * One page of the log at `log`, a directory or a file, read backwards and without verifying the chain. The event loop
 * gets a turn after each chunk. Rejects with the signal's reason once that is aborted.
 */
export async function queryLog(log: string, query: Query = {}, options: QueryOptions = {}): Promise<Page> {
  const { limit = 50, cursor } = query;
  const { signal, maxBytes = PAGE_BYTES, maxPrograms = 20, onUnreadable } = options;
  signal?.throwIfAborted();
  const { earliestMs, latestMs } = scanRangeOf(query);
  const builders = new EntryBuilders(query, maxPrograms);
  const page = { entries: [] as LogEntry[], reached: undefined as string | undefined, unreadable: 0 };

  function finish(builder: EntryBuilder): void {
    builders.forget(builder);
    const entry = builders.isMatch(builder) ? builder.take() : undefined;
    if (entry) page.entries.push(entry);
  }

  /** Returns the position at which the page filled up, or undefined when there is no more to read. */
  async function readBack(before: LogPosition | undefined): Promise<LogPosition | undefined> {
    let bytesRead = 0;
    for await (const lines of linesBefore(log, before)) {
      signal?.throwIfAborted();
      for (const line of lines) {
        const { file, start, end } = line;
        const record = parseRecord(line.bytes);
        if (!record) {
          page.unreadable++;
          onUnreadable?.(unreadableError(log, line));
        } else if (Date.parse(record.time) < earliestMs) return undefined;
        else if (!isRoutineCheckpoint(record)) {
          const builder = builders.add({ record, span: { file, start, end } });
          if (builder.keys.size === 0 || isRequest(record)) finish(builder);
        }
        page.reached = record?.time ?? page.reached;
        bytesRead += end - start;
        if (page.entries.length >= limit || bytesRead >= maxBytes) return startOf(line);
      }
    }
    return undefined;
  }

  const from = cursor ? await restoreCursor(log, cursor, builders) : (await linesAround(log, latestMs)).after;
  const stop = await readBack(from ?? options.before);
  const next = stop && cursorAt(stop, builders);
  for (const builder of next?.leftOver ?? [...builders.open]) finish(builder);
  page.entries.sort((one, other) => other.seq - one.seq);
  return { ...page, cursor: next?.cursor };
}
