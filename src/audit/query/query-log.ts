import { cursorAt, restoreCursor } from "./cursor.js";
import { type EntryBuilder, EntryBuilders, isRequest, type LogEntry } from "./entries.js";
import type { LogFilter } from "./filter.js";
import { isRoutineCheckpoint, type OnUnreadable, parseRecord, unreadableLineError } from "./read-records.js";
import { type LogPosition, linesBefore, startOf } from "./scan.js";
import { linesAround, scanRangeOf } from "./time-range.js";

export type { LogEntry as Entry, LogFilter as Filter };

export interface Query extends LogFilter {
  /** Entries in a page, 50 by default. Partial ones may come on top. */
  readonly limit?: number;
  /** From the page before, which had the same filter. */
  readonly cursor?: string;
}

export interface QueryOptions {
  readonly signal?: AbortSignal;
  /** How much of the log one page reads. */
  readonly maxBytes?: number;
  /** How many programs that started without a question an entry lists. It counts the rest. */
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
 * One page of the log at `log`, a folder or a file, read from its end and without verifying the chain. The event loop
 * gets a turn after each chunk. Rejects with the signal's reason once that is aborted.
 */
export async function queryLog(log: string, query: Query = {}, options: QueryOptions = {}): Promise<Page> {
  const { limit = 50, cursor } = query;
  const { signal, maxBytes = PAGE_BYTES, maxPrograms = 20, onUnreadable } = options;
  signal?.throwIfAborted();
  const { earliestMs, latestMs } = scanRangeOf(query);
  const threads = new EntryBuilders(query, maxPrograms);
  const page = { entries: [] as LogEntry[], reached: undefined as string | undefined, unreadable: 0 };

  function finish(thread: EntryBuilder): void {
    threads.forget(thread);
    const entry = threads.isMatch(thread) ? thread.take() : undefined;
    if (entry) page.entries.push(entry);
  }

  /** Gives the place where the page was full, or nothing when there is no more to read. */
  async function readBack(before: LogPosition | undefined): Promise<LogPosition | undefined> {
    let bytesRead = 0;
    for await (const lines of linesBefore(log, before)) {
      signal?.throwIfAborted();
      for (const line of lines) {
        const { file, start, end } = line;
        const record = parseRecord(line.bytes);
        if (!record) {
          page.unreadable++;
          onUnreadable?.(unreadableLineError(log, line));
        } else if (Date.parse(record.time) < earliestMs) return undefined;
        else if (!isRoutineCheckpoint(record)) {
          const thread = threads.add({ record, span: { file, start, end } });
          if (thread.keys.size === 0 || isRequest(record)) finish(thread);
        }
        page.reached = record?.time ?? page.reached;
        bytesRead += end - start;
        if (page.entries.length >= limit || bytesRead >= maxBytes) return startOf(line);
      }
    }
    return undefined;
  }

  const from = cursor ? await restoreCursor(log, cursor, threads) : (await linesAround(log, latestMs)).after;
  const stop = await readBack(from ?? options.before);
  const next = stop && cursorAt(stop, threads);
  for (const thread of next?.leftOver ?? [...threads.open]) finish(thread);
  page.entries.sort((one, other) => other.seq - one.seq);
  return { ...page, cursor: next?.cursor };
}
