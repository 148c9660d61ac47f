import { GateError } from "../../common/errors.js";
import { EXIT_FAILED_CHECK } from "../../common/exit-codes.js";
import { printStderr } from "../../common/output.js";
import type { LogFilter } from "../query/filter.js";

export interface FilterFlags extends Omit<LogFilter, "readsAll"> {
  readonly scan?: boolean;
  readonly follow?: boolean;
}

export function filterOf(flags: FilterFlags): LogFilter {
  const { since, until, principal, subject, terminal, rule, decision, text, scan } = flags;
  if (since !== undefined && until !== undefined && since >= until) {
    const what = "--since is not before --until.";
    throw new GateError("invalid", { what, next: "Give the earlier time to --since." });
  }
  return { since, until, principal, subject, terminal, rule, decision, text, readsAll: scan };
}

/** Reports a damaged line. The rest of the log is still shown. */
export function onUnreadable(error: Error): void {
  printStderr(`ptygate: ${error.message}`);
  process.exitCode = EXIT_FAILED_CHECK;
}
