import { z } from "zod";
import { GateError } from "../../common/errors.js";
import { parseObject } from "../chain.js";
import type { EntryBuilder, EntryBuilders } from "./entries.js";
import { parseRecord } from "./read-records.js";
import { existingLogFiles, type LogPosition, lineAt } from "./scan.js";

// Read backwards, a log gives a command's outcome before its request. So a cursor stores both the position reached
// and the locations of the records whose request has not been read yet.

/** These limits keep a cursor short enough for a URL, and quick to restore. */
const MAX_CARRIED_RECORDS = 80;
const MAX_CARRIED_BYTES = 4 * 1024 * 1024;

const count = z.int().min(0);
const span = z.tuple([z.string(), count, count]);
const carriedEntry = z.tuple([count, count, z.array(span)]);

const cursorSchema = z.object({
  v: z.literal(1),
  at: z.object({ file: z.string(), offset: count }),
  open: z.array(carriedEntry),
});

type Cursor = z.infer<typeof cursorSchema>;

function fitsInCursor(open: Cursor["open"]): boolean {
  const lengths = open.flatMap(([, , spans]) => spans.map(([, start, end]) => Math.abs(end - start)));
  return lengths.length <= MAX_CARRIED_RECORDS && lengths.reduce((sum, length) => sum + length, 0) <= MAX_CARRIED_BYTES;
}

const carried = ({ metConditions, morePrograms, located }: EntryBuilder): z.infer<typeof carriedEntry> => [
  metConditions,
  morePrograms,
  located.map(({ span }) => [span.file, span.start, span.end]),
];

/** `leftOver` are the builders that the cursor has no room for, even with their programs only counted. */
export function cursorAt(at: LogPosition, builders: EntryBuilders): { cursor: string; leftOver: EntryBuilder[] } {
  const all = [...builders.open].reverse();
  if (!fitsInCursor(all.map(carried))) for (const builder of all) builder.dropPrograms();
  const open: Cursor["open"] = [];
  const leftOver: EntryBuilder[] = [];
  for (const builder of all) {
    if (fitsInCursor([...open, carried(builder)])) open.push(carried(builder));
    else leftOver.push(builder);
  }
  const cursor: Cursor = { v: 1, at, open };
  return { cursor: Buffer.from(JSON.stringify(cursor)).toString("base64url"), leftOver };
}

/** Puts the cursor's unfinished entries back into `builders`, and returns the position to continue from. */
export async function restoreCursor(log: string, text: string, builders: EntryBuilders): Promise<LogPosition> {
  const { data: cursor } = cursorSchema.safeParse(parseObject(Buffer.from(text, "base64url")));
  if (!cursor || !fitsInCursor(cursor.open)) {
    const what = "This is not a cursor that a query gave.";
    throw new GateError("invalid", { what, next: "Start again without one." });
  }
  const files = existingLogFiles(log);
  for (const [metConditions, morePrograms, spans] of cursor.open) {
    let builder: EntryBuilder | undefined;
    for (const [file, start, end] of spans) {
      const line = await lineAt(files, { file, start, end });
      const record = line && parseRecord(line.bytes);
      if (record) builder = builders.add({ record, span: { file, start, end } });
    }
    if (!builder) continue;
    builder.metConditions |= metConditions;
    builder.morePrograms += morePrograms;
  }
  return cursor.at;
}
