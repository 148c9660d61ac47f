import { type Entry, isRequest, type Thread, Threads } from "./entries.js";
import type { Filter } from "./filter.js";
import { cursorAt, takeUp } from "./query-cursor.js";
import { isRoutineCheckpoint, type OnUnreadable, recordOf, unreadable } from "./read.js";
import { linesBefore, type Position, startOf } from "./scan.js";
import { linesAround, reachOf } from "./time-range.js";

export type { Entry, Filter };

export interface Query extends Filter {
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
  readonly before?: Position;
  readonly onUnreadable?: OnUnreadable;
}

export interface Page {
  /** Newest request first. */
  readonly entries: Entry[];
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
  const { earliestMs, latestMs } = reachOf(query);
  const threads = new Threads(query, maxPrograms);
  const page = { entries: [] as Entry[], reached: undefined as string | undefined, unreadable: 0 };

  function finish(thread: Thread): void {
    threads.forget(thread);
    const entry = threads.isMatch(thread) ? thread.take() : undefined;
    if (entry) page.entries.push(entry);
  }

  /** Gives the place where the page was full, or nothing when there is no more to read. */
  async function readBack(before: Position | undefined): Promise<Position | undefined> {
    let bytesRead = 0;
    for await (const lines of linesBefore(log, before)) {
      signal?.throwIfAborted();
      for (const line of lines) {
        const { file, start, end } = line;
        const record = recordOf(line.bytes);
        if (!record) {
          page.unreadable++;
          onUnreadable?.(unreadable(log, line));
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

  const from = cursor ? await takeUp(log, cursor, threads) : (await linesAround(log, latestMs)).after;
  const stop = await readBack(from ?? options.before);
  const next = stop && cursorAt(stop, threads);
  for (const thread of next?.leftOver ?? [...threads.open]) finish(thread);
  page.entries.sort((one, other) => other.seq - one.seq);
  return { ...page, cursor: next?.cursor };
}
