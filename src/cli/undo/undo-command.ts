import { Command } from "commander";
import { EXIT_FAILED_CHECK } from "../../common/exit-codes.js";
import { print, printFailure, printLines, printStderr } from "../../common/output.js";
import { plural } from "../../common/text/format.js";
import { pathCountOf } from "../../undo/path-summary.js";
import { planRowsOf } from "../../undo/plan-summary.js";
import type { UndoPlan } from "../../undo/protocol.js";
import { unrestoredOf, yieldsToForce } from "../../undo/skip-reasons.js";
import { startAndCallDaemon } from "../daemon/human-client.js";
import { isConfirmed } from "../keyboard.js";
import { caveatsOf, headingOf, rowLines } from "./change-lines.js";
import { targetOf, untrackedError, withSelection } from "./undo-target.js";

const SHOWN = { changes: 10, rows: 20 };

function printPlan(workspace: string, plan: UndoPlan, isForced: boolean): void {
  const { changes, skipped } = plan;
  const rows = planRowsOf(plan);
  const caveats = [...new Set(changes.flatMap(caveatsOf))].slice(0, SHOWN.changes);
  printLines([
    `Undo in ${workspace}:`,
    ...changes.slice(0, SHOWN.changes).map(headingOf),
    changes.length > SHOWN.changes && `… and ${plural(changes.length - SHOWN.changes, "older change")}`,
    ...[rows.restore, rows.delete, rows.leave].flatMap((some) => rowLines(some, SHOWN.rows)),
    ...caveats,
    !isForced &&
      skipped.some(yieldsToForce) &&
      "--force also overwrites what was edited later, is not saved, or is in the way.",
  ]);
}

async function undo(
  id: string | undefined,
  flags: { yes?: boolean; force?: boolean },
  command: Command,
): Promise<void> {
  const target = targetOf(command, id);
  const planned = await startAndCallDaemon({ op: "undo-plan", ...target });
  if (!planned) throw untrackedError(command, target);
  const { workspace, plan, problem } = planned;
  if (problem) printStderr(`warning: ${problem}`);
  printPlan(workspace, plan, !!flags.force);
  const unrestored = unrestoredOf(plan).length;
  if (plan.steps.length === 0) {
    if (unrestored > 0) return printFailure("Nothing was changed, since none of it can be undone as it stands.");
    return print("Nothing was changed: the files are already as they were before.");
  }
  if (!flags.yes && !process.stdin.isTTY)
    return printFailure("Nothing was changed, since there is no terminal to ask at. Add --yes to go ahead.");
  if (!flags.yes && !(await isConfirmed("Undo it?"))) return printFailure("Nothing was changed.");

  // Another command may have become the newest while the human was reading.
  const selection = { ...target.selection, ...(target.selection.since === undefined && { id: plan.changes[0]?.id }) };
  const exact = { ...target, folder: workspace, isExact: true, selection };
  const done = await startAndCallDaemon({ op: "undo", ...exact, digest: plan.digest });
  if (!done) throw untrackedError(command, exact);
  const rows = planRowsOf(plan, done.failed);
  const left = unrestored + done.failed.length;
  const counts = `Restored ${plural(pathCountOf(rows.restore), "path")} and deleted ${pathCountOf(rows.delete)}.`;
  printLines([
    ...rowLines(rows.failed, SHOWN.rows),
    left > 0 ? `${counts} ${plural(left, "path")} could not be undone.` : counts,
    done.change && `To take this back: ptygate undo ${done.change}`,
  ]);
  if (left > 0) process.exitCode = EXIT_FAILED_CHECK;
}

export const undoCommand = (): Command =>
  withSelection(new Command("undo"), "take back")
    .description("take back what a command did to this workspace's files")
    .argument("[id]", "a change that `ptygate changes` lists (default: the newest)")
    .option("--force", "also overwrite later edits")
    .option("--yes", "do not ask")
    .action(undo);
