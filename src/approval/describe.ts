import { visible } from "../common/visible.js";
import { counted, shortened } from "../common/wording.js";
import type { Loss } from "./loss.js";
import { describePlacement } from "./placement.js";
import type { ApprovalView, RuleView } from "./view.js";

type Mark = (riskyText: string) => string;

const LABEL_WIDTH = 12;
const PATHS_SHOWN = 5;

function heading({ kind, reader }: ApprovalView): string {
  if (kind === "input") return `wants to type into ${visible(reader === "shell" ? "its shell" : `${reader}`)}`;
  return {
    run: "wants to run",
    open: "wants to open a terminal with",
    tool: "wants to call",
    exec: "has a command that is about to start",
  }[kind];
}

/** Every line stands behind a bar, so that none of a command's own can pass for a line of ours. */
function commandLines({ command, rules }: ApprovalView, mark: Mark): string {
  const show = (text: string, style: Mark = (line) => line): string =>
    text
      .split("\n")
      .map((line) => style(visible(line)))
      .join("\n  | ");
  const text = command.replace(/\n$/, "");
  const spans = rules.flatMap(({ span }) => (span ? [span] : [])).sort(([a], [b]) => a - b);
  let shown = "";
  let position = 0;
  for (const [start, end] of spans) {
    if (end <= position) continue;
    shown += show(text.slice(position, start)) + show(text.slice(Math.max(start, position), end), mark);
    position = end;
  }
  return `  | ${shown}${show(text.slice(position))}`;
}

function lossText({ kind, files, unrestorable, complete }: Loss): string {
  const atLeast = complete ? "" : "at least ";
  if (kind === "changes")
    return `up to ${counted(files, "file")} with uncommitted changes${complete ? "" : ", or more"}`;
  if (kind === "untracked") return `${atLeast}${counted(files, "untracked file")}, not counting ignored ones`;
  if (files === 0 && complete) return "no file is there now";
  return `${atLeast}${counted(files, "file")}, of which git could not restore ${atLeast}${unrestorable}`;
}

type Row = [label: string, text: string | undefined];

/** The risky part is repeated here, at the end, where padding in the command cannot scroll it away. */
function ruleRows({ id, reason, source, span, paths = [] }: RuleView, command: string): Row[] {
  const more = paths.length > PATHS_SHOWN ? ` and ${paths.length - PATHS_SHOWN} more` : "";
  return [
    ["Risky part", span && shortened(command.slice(...span), 400)],
    ["Why", reason],
    ["Rule", `${id} (${source})`],
    ["Paths", paths.slice(0, PATHS_SHOWN).join(", ") + more],
  ];
}

/** A request in plain text, with invisible characters spelled out and the agent's words labelled. */
export function describeApproval(view: ApprovalView, mark: Mark = (text) => text): string {
  const rows: Row[] = [
    ["Keys", view.typed],
    ["Program", view.file],
    ...(view.parents ?? []).map((parent, at): Row => [at === 0 ? "Started by" : "", shortened(parent, 400)]),
    ["Command", view.started_by && shortened(view.started_by, 2000)],
    ["Arguments", view.arguments && JSON.stringify(view.arguments)],
    ["Directory", view.cwd],
    ["Terminal", view.terminal && `${view.terminal_name} (${view.terminal}), on this machine`],
    ...view.rules.flatMap((rule) => ruleRows(rule, view.command)),
    ...view.loss.map((loss): Row => ["Would lose", lossText(loss)]),
    ["Runs", describePlacement(view.runs)],
    ...view.runs.prepared.map((line, at): Row => [at === 0 ? "Takes along" : "", line]),
    [
      "Covers",
      view.runs.enforcement.includes("exec") ? "these rules for all that the same command goes on to start" : undefined,
    ],
    ["Agent says", view.justification && `"${view.justification}" (the agent's words, not checked)`],
  ];
  return [
    `Request ${view.id}: ${visible(view.principal)} ${heading(view)}`,
    commandLines(view, mark),
    ...rows.flatMap(([label, text]) => (text ? [`  ${label.padEnd(LABEL_WIDTH)}${visible(text)}`] : [])),
  ].join("\n");
}

/** What a standing grant would cover, shown before it is given. */
export function describeGrant(view: ApprovalView, scope: "terminal" | "always"): string {
  const until = scope === "terminal" ? `until terminal ${view.terminal} closes` : "until you revoke it";
  return visible(
    `This lets ${view.principal} repeat exactly this, in ${view.cwd} and on the same paths, without asking, ${until}.`,
  );
}
