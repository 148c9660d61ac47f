import { Command } from "commander";
import { GateError } from "../../common/errors.js";
import { printJson, printLines, printStderr, writeStdout } from "../../common/output.js";
import { plural } from "../../common/text/format.js";
import type { ContentChange, ListedChange } from "../../undo/protocol.js";
import { startAndCallDaemon } from "../daemon/human-client.js";
import { caveatsOf, changeLines, headingOf } from "./change-lines.js";
import { callersPolicy, targetOf, UNDO_IS_OFF, untrackedError, withSelection } from "./undo-target.js";

interface ChangesFlags {
  readonly all?: boolean;
  readonly json?: boolean;
}

const SCREEN_LINES = 36;
const ROWS_PER_CHANGE = 6;

function jsonOf(change: ListedChange): object {
  const { id, command, files, kind, principal, by, terminal, call, overlaps, isBackground } = change;
  const [started_at, ended_at] = [change.startedAt, change.endedAt].map((time) => new Date(time).toISOString());
  return {
    id,
    command,
    files,
    kind,
    started_at,
    ended_at,
    principal,
    by,
    terminal,
    call,
    overlaps,
    background: isBackground,
  };
}

/** With `--since` the human has chosen how far back to go, so nothing is left out. */
function listingOf(changes: readonly ListedChange[], maxLines: number): string[] {
  const lines: string[] = [];
  for (const [at, change] of changes.entries()) {
    const next = changeLines(change, ROWS_PER_CHANGE);
    if (lines.length + next.length > maxLines)
      return [...lines, `… and ${plural(changes.length - at, "older change")}, which --since or --json shows.`];
    lines.push(...next);
  }
  return lines;
}

async function printDiff(change: ListedChange, contents: readonly ContentChange[], isJson: boolean): Promise<void> {
  const { unifiedDiff } = await import("./unified-diff.js");
  if (isJson) return printJson([{ ...jsonOf(change), diff: [...unifiedDiff(contents)].join("") }]);
  printLines([headingOf(change), ...caveatsOf(change), contents.length === 0 && "It changed nothing there."]);
  for (const text of unifiedDiff(contents)) await writeStdout(text);
}

async function showChanges(id: string | undefined, { all, json }: ChangesFlags, command: Command): Promise<void> {
  const target = targetOf(command, id);
  const { since, paths } = target.selection;
  if (paths && id === undefined)
    throw new GateError("invalid", { what: "--path chooses files of one change's diff.", next: "Give its id too." });
  const reply = await startAndCallDaemon({ op: "changes", ...target });
  if (!reply) {
    const error = untrackedError(command, target);
    if (id !== undefined) throw error;
    return json ? printJson([]) : printLines([error.message]);
  }
  const { workspace, changes, contents, problem } = reply;
  if (problem) printStderr(`warning: ${problem}`);
  if (callersPolicy(command)?.settings.undo.enabled === false) printStderr(`warning: ${UNDO_IS_OFF}`);
  if (contents && changes[0]) return printDiff(changes[0], contents, !!json);
  const shown = changes.filter(({ kind }) => all || kind !== "outside");
  if (json) return printJson(shown.map(jsonOf));
  const hidden = changes.length - shown.length;
  printLines([
    shown.length > 0
      ? `Changes in ${workspace}, newest first:`
      : `No command has changed a file in ${workspace}${since === undefined ? "" : " since then"}.`,
    ...listingOf(shown, since === undefined ? SCREEN_LINES : Number.POSITIVE_INFINITY),
    shown.length > 0 && "`ptygate changes ID` shows a diff, and `ptygate undo ID` takes a change back.",
    hidden > 0 && `Files were also edited outside ptygate: --all lists ${plural(hidden, "such change")}.`,
  ]);
}

export const changesCommand = (): Command =>
  withSelection(new Command("changes"), "list")
    .description("list the commands that changed files in this workspace, or show one's diff")
    .argument("[id]", "the change whose diff to show")
    .option("--all", "also list edits made outside ptygate")
    .option("--json", "print JSON")
    .action(showChanges);
