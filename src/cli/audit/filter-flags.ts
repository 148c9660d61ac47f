import { type Command, Option } from "commander";
import { logFilesAt } from "../../audit/log-lines.js";
import { DECISIONS } from "../../audit/query/filter.js";
import { GateError } from "../../common/errors.js";
import { DAY_MS } from "../../common/timers.js";
import { timeParser } from "../options.js";
import { withDefaultLog } from "./default-log.js";

export const withFilters = (command: Command): Command =>
  command
    .argument("[path]", "a log's folder, or one of its files (default: your own log)")
    .option("--since <time>", "from an age (1h) or a time in UTC (2026-01-31T09:30)", timeParser("--since", 0))
    .option("--until <time>", "before an age or a time, or to the end of a date", timeParser("--until", DAY_MS))
    .option("--principal <name>", "only this principal")
    .option("--terminal <id>", "only this terminal")
    .option("--rule <id>", "only this rule, or all of a family such as git")
    .addOption(new Option("--decision <decision>", "only this decision").choices(DECISIONS))
    .option("--text <text>", "only what contains this text, in any case")
    .option("--scan", "read the whole log to find a time, as after the clock was set back")
    .addOption(new Option("-f, --follow", "go on with records as they are written").conflicts("until"));

/** The action of a command that reads a log. The default log may not exist yet, but a named one must. */
export const logAction =
  <Flags extends object>(reading: "log" | "export", read: (log: string, flags: Flags) => Promise<void>) =>
  (path: string | undefined, flags: Flags): Promise<void> => {
    if (path === undefined) return withDefaultLog(reading, flags, ({ audit }) => read(audit, flags));
    if (logFilesAt(path).length > 0) return read(path, flags);
    throw new GateError("not_found", { what: `${path} contains no .jsonl file.`, next: "Name the log's own folder." });
  };
