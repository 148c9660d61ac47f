import { z } from "zod";
import { GateError } from "../../common/errors.js";
import { parseObject } from "../chain.js";
import type { EntryBuilder, EntryBuilders } from "./entries.js";
import { parseRecord } from "./read-records.js";
import { existingLogFiles, type LogPosition, lineAt } from "./scan.js";

// Read from its end, a log gives a command's outcome before its request. A cursor therefore holds, beside the place
// that was reached, where the records lie whose request is still to come.

/** These keep a cursor short enough for a URL, and quick to take up. */
const MAX_CARRIED_RECORDS = 80;
const MAX_CARRIED_BYTES = 4 * 1024 * 1024;

const count = z.int().min(0);
const span = z.tuple([z.string(), count, count]);
const carriedThread = z.tuple([count, count, z.array(span)]);

const cursorSchema = z.object({
  v: z.literal(1),
  at: z.object({ file: z.string(), offset: count }),
  open: z.array(carriedThread),
});

type Cursor = z.infer<typeof cursorSchema>;

function fitsInCursor(open: Cursor["open"]): boolean {
  const lengths = open.flatMap(([, , spans]) => spans.map(([, start, end]) => Math.abs(end - start)));
  return lengths.length <= MAX_CARRIED_RECORDS && lengths.reduce((sum, length) => sum + length, 0) <= MAX_CARRIED_BYTES;
}

const carried = ({ met, morePrograms, located: placed }: EntryBuilder): z.infer<typeof carriedThread> => [
  met,
  morePrograms,
  placed.map(({ span }) => [span.file, span.start, span.end]),
];

/** `leftOver` are the threads that the cursor has no room for, even with their programs only counted. */
export function cursorAt(at: LogPosition, threads: EntryBuilders): { cursor: string; leftOver: EntryBuilder[] } {
  const all = [...threads.open].reverse();
  if (!fitsInCursor(all.map(carried))) for (const thread of all) thread.dropPrograms();
  const open: Cursor["open"] = [];
  const leftOver: EntryBuilder[] = [];
  for (const thread of all) {
    if (fitsInCursor([...open, carried(thread)])) open.push(carried(thread));
    else leftOver.push(thread);
  }
  const cursor: Cursor = { v: 1, at, open };
  return { cursor: Buffer.from(JSON.stringify(cursor)).toString("base64url"), leftOver };
}

/** Puts what the cursor carries back into `threads`, and gives the place to go on from. */
export async function restoreCursor(log: string, text: string, threads: EntryBuilders): Promise<LogPosition> {
  const { data: cursor } = cursorSchema.safeParse(parseObject(Buffer.from(text, "base64url")));
  if (!cursor || !fitsInCursor(cursor.open)) {
    throw new GateError("invalid", {
      what: "This is not a cursor that a query gave.",
      next: "Start again without one.",
    });
  }
  const files = existingLogFiles(log);
  for (const [met, morePrograms, spans] of cursor.open) {
    let thread: EntryBuilder | undefined;
    for (const [file, start, end] of spans) {
      const line = await lineAt(files, { file, start, end });
      const record = line && parseRecord(line.bytes);
      if (record) thread = threads.add({ record, span: { file, start, end } });
    }
    if (!thread) continue;
    thread.met |= met;
    thread.morePrograms += morePrograms;
  }
  return cursor.at;
}
