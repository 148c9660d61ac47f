import { hostname } from "node:os";
import { Command, Option } from "commander";
import { OCSF_VERSION, ocsfEventOf } from "../audit/ocsf.js";
import { isRoutineCheckpoint } from "../audit/read.js";
import { type Stored, streamRecords } from "../audit/stream.js";
import { type FilterFlags, filterOf, onLog, onUnreadable, withFilters } from "./audit-filters.js";
import { safeJson, write } from "./output.js";

interface ExportFlags extends FilterFlags {
  readonly format: "jsonl" | "ocsf";
  readonly host?: string;
}

const LINE_END = Buffer.from("\n");

export async function exportLog(log: string, flags: ExportFlags): Promise<void> {
  const { format, follow: follows, host = hostname() } = flags;
  function linesOf({ record, span }: Stored): Buffer[] {
    // Seals hold only for the bytes as stored, and those can act on a terminal.
    if (format === "jsonl") return [process.stdout.isTTY ? Buffer.from(safeJson(record)) : span.bytes, LINE_END];
    return isRoutineCheckpoint(record) ? [] : [Buffer.from(safeJson(ocsfEventOf(record, host))), LINE_END];
  }
  for await (const { stored } of streamRecords(log, filterOf(flags), { follows, onUnreadable })) {
    await write(Buffer.concat(stored.flatMap(linesOf)));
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
    .action(onLog("export", exportLog));
