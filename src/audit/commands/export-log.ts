import { hostname } from "node:os";
import { safeJson, writeStdout } from "../../common/output.js";
import { ocsfEventOf } from "../export/ocsf.js";
import { isRoutineCheckpoint } from "../query/read-records.js";
import { type StreamedRecord, streamRecords } from "../query/stream.js";
import { type FilterFlags, filterOf, onUnreadable } from "./log-filter.js";

interface ExportFlags extends FilterFlags {
  readonly format: "jsonl" | "ocsf";
  readonly host?: string;
}

const LINE_END = Buffer.from("\n");

export async function exportLog(log: string, flags: ExportFlags): Promise<void> {
  const { format, follow: follows, host = hostname() } = flags;
  function linesOf({ record, span }: StreamedRecord): Buffer[] {
    // Signatures and MACs cover only the stored bytes, but those may contain controls that a terminal would obey.
    if (format === "jsonl") return [process.stdout.isTTY ? Buffer.from(safeJson(record)) : span.bytes, LINE_END];
    return isRoutineCheckpoint(record) ? [] : [Buffer.from(safeJson(ocsfEventOf(record, host))), LINE_END];
  }
  for await (const { records } of streamRecords(log, filterOf(flags), { follows, onUnreadable })) {
    await writeStdout(Buffer.concat(records.flatMap(linesOf)));
  }
}
