import { ellipsize, plural } from "../../common/text/format.js";
import { printable } from "../../common/text/printable.js";
import { shellTextOf } from "../../shell/shell-text.js";
import type { SecretPrompt } from "../held-action.js";
import { describeLoss } from "../loss/loss.js";
import { describeCoverage } from "../loss/undo-coverage.js";
import { describePlacement } from "../placement.js";
import type { ApprovalView } from "./approval-view.js";
import { describeExtent, isAccessView, subjectsOf } from "./describe-scope.js";

type Highlight = (riskyText: string) => string;

const LABEL_WIDTH = 12;
const PATHS_SHOWN = 5;
const PARTS_SHOWN = 3;
const MAX_PART_CHARS = 300;
const MAX_COMMAND_CHARS = 2000;

/** Beyond this, the agent's text could fill a screen or a dialog. */
const LONG = { lines: 20, chars: 1500 };

/** Escapes invisible characters and long runs of spaces, which could force a line wrap or hide a line's end. */
export const displayText = (text: string): string =>
  printable(text).replace(/ {32,}/g, (run) => ` <${run.length} spaces> `);

export function approvalHeading({ kind, reader, command, remote }: ApprovalView): string {
  if (kind === "open" && command === remote) return "wants to open a terminal on";
  if (kind === "input") return `wants to type into ${clipped(reader === "shell" ? "its shell" : `${reader}`)}`;
  return {
    run: "wants to run",
    open: "wants to open a terminal with",
    tool: "wants to call",
    secret: "wants you to type a secret at this prompt",
    change: "wants to change files that run later, outside the sandbox",
    exec: "has a command that is about to start",
    connect: "has a program that wants to",
    credential: "has a program that wants to",
  }[kind];
}

/** Each line is prefixed with a bar, so that a line of the command cannot imitate one of ptygate's. */
function commandLines({ command, rules }: ApprovalView, highlight: Highlight): string {
  const show = (text: string, style: Highlight = (line) => line): string =>
    text
      .split("\n")
      .map((line) => style(displayText(line)))
      .join("\n  | ");
  const text = command.replace(/\n$/, "");
  const spans = rules.flatMap(({ span }) => (span ? [span] : [])).sort(([a], [b]) => a - b);
  let marked = "";
  let position = 0;
  for (const [start, end] of spans) {
    if (end <= position) continue;
    marked += show(text.slice(position, start)) + show(text.slice(Math.max(start, position), end), highlight);
    position = end;
  }
  return `  | ${marked}${show(text.slice(position))}`;
}

type ApprovalRow = [label: string, text: string | undefined];

/** Keeps both ends, since the program's name and its last argument both matter. */
function clipped(text: string): string {
  const escaped = displayText(text);
  const half = MAX_PART_CHARS / 2;
  return escaped.length > MAX_PART_CHARS ? `${escaped.slice(0, half)} … ${escaped.slice(-half)}` : escaped;
}

function abbreviatedList(items: readonly string[], count: number, separator: string): string {
  const distinct = [...new Set(items)];
  const more = distinct.length > count ? ` and ${distinct.length - count} more` : "";
  return distinct.slice(0, count).map(clipped).join(separator) + more;
}

/** Lists each rule once, so that many matches of a minor rule cannot bury another. */
function ruleRows({ rules, command, kind }: ApprovalView): ApprovalRow[] {
  const distinct = new Map(rules.map((rule) => [rule.id, rule]));
  return [...distinct.values()].flatMap(({ id, reason, source }): ApprovalRow[] => {
    const matches = rules.filter((rule) => rule.id === id);
    const parts = matches.flatMap(({ span }) => (span ? [command.slice(...span)] : kind === "exec" ? [command] : []));
    const paths = matches.flatMap((match) => match.paths ?? []);
    return [
      ["Risky part", abbreviatedList(parts, PARTS_SHOWN, "; ")],
      ["Why", reason],
      ["Rule", `${id} (${source})`],
      ["Paths", abbreviatedList(paths, PATHS_SHOWN, ", ")],
    ];
  });
}

const linesOf = (rows: readonly ApprovalRow[]): string[] =>
  rows.flatMap(([label, text]) => (text ? [`  ${label.padEnd(LABEL_WIDTH)}${displayText(text)}`] : []));

const listRows = (label: string, texts: readonly string[] = []): ApprovalRow[] =>
  texts.map((text, at) => [at === 0 ? label : "", text]);

/** The rows whose text the agent controls, which can have any length. */
export const agentRows = (view: ApprovalView): ApprovalRow[] => [
  ["Keys", view.typed],
  ["Program", view.file],
  ["Running as", isAccessView(view) ? ellipsize(shellTextOf(view.argv ?? []), MAX_COMMAND_CHARS) : undefined],
  ...listRows("Started by", view.parents?.map(clipped)),
  ["Command", view.started_by && ellipsize(view.started_by, MAX_COMMAND_CHARS)],
  ["Arguments", view.files ? undefined : view.arguments && JSON.stringify(view.arguments)],
  ...listRows("Inherits", isAccessView(view) ? [] : view.runs.prepared),
  ["Agent says", view.justification && `"${view.justification}" (the agent's words, not checked)`],
];

function secretRows({ programs, warnings, verified, last_lines }: SecretPrompt): ApprovalRow[] {
  const receivers = programs.map(({ command, file }) => clipped(file ? `${command} (${file})` : command));
  const lines = last_lines.split("\n").flatMap((line) => (line ? [`> ${clipped(line)}`] : []));
  return [
    ...listRows(verified ? "Last lines" : "Unverified", lines),
    ...listRows("Goes to", receivers),
    ...listRows("Warning", warnings),
  ];
}

function changeRows(files: NonNullable<ApprovalView["files"]>): ApprovalRow[] {
  const masked = files.filter(({ redacted }) => redacted).map(({ path, copy }) => copy ?? path);
  const folder = files.find(({ copy }) => copy)?.copy?.replace(/[^/]+$/, "");
  return [
    [
      "Warning",
      masked.length > 0 ? `The diff masks secrets in ${abbreviatedList(masked, PARTS_SHOWN, ", ")}` : undefined,
    ],
    ["Status", "The command has run, and this part was taken back. Approving applies exactly what is shown."],
    ["Copies in", folder],
  ];
}

function hostKeyWarning({ use }: ApprovalView): string | undefined {
  if (use?.type !== "ssh" || !use.hostKey) return undefined;
  return use.knownAs
    ? `Your known_hosts lists this key, ${clipped(use.hostKey)}, for ${clipped(use.knownAs)}. Approving allows a login there.`
    : `Your known_hosts does not list this host's key, ${clipped(use.hostKey)}.`;
}

function accessRows(view: ApprovalView): ApprovalRow[] {
  const { use, address, scopes, default_scope } = view;
  const subjects = subjectsOf(view.rules);
  const extents = scopes.map(
    (scope) => `${scope}${scope === default_scope ? " (default)" : ""}: ${describeExtent(view, scope)}`,
  );
  return [
    ["Address", address],
    ["Key", use && "label" in use && use.label ? clipped(use.label) : undefined],
    ["Warning", hostKeyWarning(view)],
    ["Covers", subjects && `${subjects}, for any program`],
    ...listRows("Scopes", extents),
  ];
}

const describeQuorum = ({ quorum, approved_by }: Pick<ApprovalView, "quorum" | "approved_by">): string =>
  `the approval of ${quorum} different people; so far: ${approved_by.join(", ") || "nobody"}`;

/** The rows of ptygate's own findings, which are short. */
export function findingRows(view: ApprovalView): ApprovalRow[] {
  const { prepared, enforcement } = view.runs;
  const inherited = prepared.length > 0 ? ` It inherits ${plural(prepared.length, "item")} that the agent set up.` : "";
  const where = view.remote ? clipped(view.remote) : "this machine";
  const name = view.terminal_name === view.terminal ? view.terminal : `${view.terminal_name} (${view.terminal})`;
  const terminal: ApprovalRow = ["Terminal", view.terminal && `${name}, on ${where}`];
  if (view.secret) return [terminal, ...secretRows(view.secret)];
  const quorum: ApprovalRow = ["Requires", view.quorum > 1 ? describeQuorum(view) : undefined];
  if (view.files) return [["Directory", clipped(view.cwd)], ...ruleRows(view), ...changeRows(view.files), quorum];
  if (isAccessView(view))
    return [["Directory", clipped(view.cwd)], terminal, ...ruleRows(view), ...accessRows(view), quorum];
  const loss = view.loss.map((one): ApprovalRow => ["Would lose", describeLoss(one)]);
  const undo: ApprovalRow = ["Undo", view.undo && describeCoverage(view.undo)];
  if (view.remote) {
    const runs = `on ${where}, with no sandbox or exec gate: only the text of commands is judged there.`;
    return [["Directory", clipped(view.cwd)], terminal, ...ruleRows(view), ...loss, undo, ["Runs", runs], quorum];
  }
  const isForOneRun = view.rules.every(({ source }) => source === "sandbox");
  const uncounted = loss.length > 0 ? ", whose losses are not counted here" : "";
  const covers = `later programs of this command that match these rules${uncounted}`;
  return [
    ["Directory", clipped(view.cwd)],
    terminal,
    ...ruleRows(view),
    ...loss,
    undo,
    ["Runs", describePlacement(view.runs) + inherited],
    ["Covers", enforcement.includes("exec") && !isForOneRun ? covers : undefined],
    quorum,
  ];
}

/**
 * A request in plain text, with invisible characters escaped and the agent's text labelled. A terminal shows the end of
 * a long text and a dialog shows its start, so the findings of a long request appear at both ends.
 */
export function describeApproval(view: ApprovalView, highlight: Highlight = (text) => text): string {
  const agentText = [commandLines(view, highlight), ...linesOf(agentRows(view))].join("\n");
  const findings = linesOf(findingRows(view));
  const isLong = agentText.length > LONG.chars || agentText.split("\n").length > LONG.lines;
  const title = `Request ${view.id}: ${printable(view.principal)} ${approvalHeading(view)}`;
  return [title, ...(isLong ? findings : []), agentText, ...findings].join("\n");
}

/** A question from ssh itself during login, such as about an unknown host key. */
const isLoginQuestion = ({ rules }: ApprovalView): boolean => rules.some(({ source }) => source === "ssh");

/** What happens after the last required approval. */
export function describeNextStep(view: ApprovalView): string {
  if (isLoginQuestion(view)) return "The login goes on now.";
  const dialog = "A dialog for it is still open in the agent's client";
  const atOnce = isAccessView(view)
    ? "The program goes on now."
    : view.kind === "exec"
      ? "It starts now."
      : view.files && "It is applied now.";
  if (atOnce) return `${atOnce}${view.dialog_open ? ` ${dialog}: close that with Esc.` : ""}`;
  return view.dialog_open
    ? `${dialog}. It runs when you close that with Esc; to deny it there still stops it.`
    : "It runs when the agent calls confirm_dangerous_command.";
}
