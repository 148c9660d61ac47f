import { hostname } from "node:os";
import { Command, Option } from "commander";
import { OCSF_VERSION, ocsfEventOf } from "../../audit/export/ocsf.js";
import { isRoutineCheckpoint } from "../../audit/query/read-records.js";
import { type StreamedRecord, streamRecords } from "../../audit/query/stream.js";
import { safeJson, writeStdout } from "../output.js";
import { type FilterFlags, filterOf, logAction, onUnreadable, withFilters } from "./filter-flags.js";

interface ExportFlags extends FilterFlags {
  readonly format: "jsonl" | "ocsf";
  readonly host?: string;
}

const LINE_END = Buffer.from("\n");

export async function exportLog(log: string, flags: ExportFlags): Promise<void> {
  const { format, follow: follows, host = hostname() } = flags;
  function linesOf({ record, span }: StreamedRecord): Buffer[] {
    // Seals hold only for the bytes as stored, and those can act on a terminal.
    if (format === "jsonl") return [process.stdout.isTTY ? Buffer.from(safeJson(record)) : span.bytes, LINE_END];
    return isRoutineCheckpoint(record) ? [] : [Buffer.from(safeJson(ocsfEventOf(record, host))), LINE_END];
  }
  for await (const { records: stored } of streamRecords(log, filterOf(flags), { follows, onUnreadable })) {
    await writeStdout(Buffer.concat(stored.flatMap(linesOf)));
  }
}

export const exportCommand = (): Command =>
  withFilters(new Command("export").description("print records for another system, one JSON object a line"))
    .addOption(
      new Option("--format <format>", `the lines as stored, or OCSF ${OCSF_VERSION} events`)
        .choices(["jsonl", "ocsf"])
        .default("jsonl"),
    )
    .option("--host <name>", "for OCSF, the host that wrote the log (default: this one)")
    .action(logAction("export", exportLog));
