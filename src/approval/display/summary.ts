// Some clients show only the first three lines of a dialog, each truncated at the window's edge.
import { isAbsolute, relative } from "node:path";
import { eastAsianWidth } from "get-east-asian-width";
import { plural } from "../../common/text/format.js";
import { programName } from "../access-text.js";
import { describeLoss, type Loss } from "../loss/loss.js";
import { summarizeGaps } from "../loss/undo-coverage.js";
import type { ApprovalView, RuleView } from "./approval-view.js";
import { displayText } from "./describe.js";
import { describeExtent, isAccessView } from "./describe-scope.js";

const SUMMARY_COLUMNS = 76;

const VERBS: Partial<Record<ApprovalView["kind"], string>> = {
  run: "Run",
  exec: "Start",
  input: "Type",
  open: "Open",
  tool: "Call",
  secret: "Answer",
};
const PLACEMENT_LABELS = {
  in_place: "",
  upstream: "",
  widened: " with more rights",
  unconfined: " outside the sandbox",
  setuid: " outside the gate",
};
const MAX_HOST_COLUMNS = 16;
const MAX_PROGRAM_COLUMNS = 24;

const columnsOf = (character: string): number =>
  Math.max(character.length, eastAsianWidth(character.codePointAt(0) ?? 0));

const widthOf = (text: string): number => [...text].reduce((sum, character) => sum + columnsOf(character), 0);

function leading(characters: readonly string[], columns: number): string[] {
  let used = 0;
  const end = characters.findIndex((character) => {
    used += columnsOf(character);
    return used > columns;
  });
  return characters.slice(0, end < 0 ? undefined : end);
}

const cutAtEnd = (text: string, columns: number): string =>
  widthOf(text) <= columns ? text : `${leading([...text], columns - 1).join("")}…`;

/** Keeps both ends, since the program's name and its last argument both matter. */
function cutInMiddle(text: string, columns: number): string {
  if (widthOf(text) <= columns) return text;
  const head = leading([...text], Math.ceil(columns / 2)).join("");
  const tail = leading([...text].reverse(), columns - widthOf(head) - 1).reverse();
  return `${head}…${tail.join("")}`;
}

/** The command, or the tool with its arguments. */
const fullText = ({ kind, command, arguments: given }: ApprovalView): string =>
  kind === "tool" && given ? `${command} ${JSON.stringify(given)}` : command;

const oneLine = (text: string): string => displayText(text.trim().replace(/ +/g, " "));

/** The part of the command that `rule` matched. If that is too long, its normalised form or its key words are used. */
function riskyPart(rule: RuleView, view: ApprovalView, columns: number): string {
  const written = oneLine(rule.span ? view.command.slice(...rule.span) : fullText(view));
  const input = oneLine(rule.matched?.input ?? "");
  const normalised = oneLine(rule.matched?.command ?? "") || written;
  const [program = ""] = normalised.split(" ", 1);
  // The span of a command in a here-document points at the shell that reads it.
  if (widthOf(written) <= columns && written.includes(input) && written.includes(program)) return written;
  if (widthOf(normalised) <= columns && normalised.includes(input)) return normalised;
  if (input) return cutAtEnd(`${cutAtEnd(program, columns >> 2)} … ${input}`, columns);
  const keywords = (rule.matched?.keywords ?? []).map(oneLine);
  if (!rule.paths) {
    const ends = cutInMiddle(normalised, columns);
    if (keywords.every((word) => ends.split(" ").includes(word))) return ends;
    return cutInMiddle(`${program} … ${keywords.join(" ")} …`, columns);
  }
  const paths = rule.paths.map((path) => (isAbsolute(view.cwd) ? relative(view.cwd, path) || "." : path));
  const start = cutAtEnd(
    (keywords.length > 0 ? [program, ...keywords] : normalised.split(" ", 2)).join(" "),
    columns >> 1,
  );
  return `${start} … ${cutInMiddle(oneLine(paths.join(" ")), columns - widthOf(start) - 3)}`;
}

function changeLine({ files = [] }: ApprovalView): string {
  const suffix = `${files.length > 1 ? ` and ${files.length - 1} more` : ""} [diff below]`;
  const label = "Change: ";
  return label + cutInMiddle(oneLine(files[0]?.path ?? ""), SUMMARY_COLUMNS - widthOf(label + suffix)) + suffix;
}

function actionLine(view: ApprovalView, rules: readonly RuleView[]): string {
  const placement = view.remote
    ? ` on ${cutInMiddle(displayText(view.remote), MAX_HOST_COLUMNS)}`
    : PLACEMENT_LABELS[view.runs.kind];
  if (view.kind === "change") return changeLine(view);
  const label = `${VERBS[view.kind]}${placement}: `;
  const spanned = rules.filter(({ span }) => span);
  const risky = [...new Map((spanned.length > 0 ? spanned : rules).map((rule) => [`${rule.span}`, rule])).values()];
  // Only the first reason is shown.
  const hasOtherReason = risky
    .slice(1)
    .some(({ id, reason }) => id !== "gate.unconfined" && reason !== rules[0]?.reason);
  const fullLine = label + oneLine(fullText(view)) + (hasOtherReason ? " [more below]" : "");
  if (widthOf(fullLine) <= SUMMARY_COLUMNS && !view.command.trim().includes("\n")) return fullLine;

  for (let count = Math.min(risky.length, 3); ; count--) {
    const omitted = risky.length - count;
    const suffix = omitted > 0 ? ` [${plural(omitted, "more risk")} below]` : " [more below]";
    const columns = SUMMARY_COLUMNS - widthOf(label + suffix);
    const parts = risky.slice(0, count).map((rule) => riskyPart(rule, view, columns));
    const text = parts.join(" … ");
    if (count <= 1 || widthOf(text) <= columns) return label + text + suffix;
  }
}

function wrapped(text: string): string[] {
  if (widthOf(text) <= SUMMARY_COLUMNS) return [text];
  const head = leading([...text], SUMMARY_COLUMNS + 1).join("");
  const end = head.lastIndexOf(" ");
  return end < 0
    ? [cutAtEnd(text, SUMMARY_COLUMNS)]
    : [head.slice(0, end), cutAtEnd(text.slice(end + 1), SUMMARY_COLUMNS)];
}

const severityOf = ({ unrestorable, complete }: Loss): number => unrestorable + (complete ? 0 : 0.5);

function lossLine({ loss, undo }: ApprovalView): string {
  const atStake = loss.filter(({ files, complete }) => files > 0 || !complete);
  const worstFirst = (atStake.length > 0 ? atStake : loss).toSorted(
    (one, other) => severityOf(other) - severityOf(one),
  );
  const gaps = undo && summarizeGaps(undo);
  const suffix = gaps ? `; ${gaps}` : "";
  return (
    cutAtEnd(`Would lose: ${worstFirst.map(describeLoss).join(" + ")}`, SUMMARY_COLUMNS - widthOf(suffix)) + suffix
  );
}

/** A long host is cut in the middle, since its end says whose it is. */
function accessSummary(view: ApprovalView): string[] {
  const { command, use, started_by, default_scope } = view;
  const warning = use?.type === "ssh" && use.hostKey ? ` (${use.knownAs ? "another host's" : "unknown host"} key)` : "";
  const action = oneLine(command).replace(/^./, (first) => first.toUpperCase());
  const program = `By ${cutInMiddle(oneLine(programName(view)), MAX_PROGRAM_COLUMNS)}${started_by ? ", for: " : ""}`;
  return [
    cutInMiddle(action, SUMMARY_COLUMNS - warning.length) + warning,
    program + cutInMiddle(oneLine(started_by ?? ""), SUMMARY_COLUMNS - widthOf(program)),
    cutAtEnd(`By default, approval holds ${describeExtent(view, default_scope)}.`, SUMMARY_COLUMNS),
  ];
}

/** Sorts a partly unchecked line first, then the rule that the loss belongs to. */
const rankOf = ({ id, loses }: RuleView): number => (id === "judge.too-complex" ? 0 : loses ? 1 : 2);

/** The risky part, the reason and the loss, in at most three lines. Each says when it leaves something out. */
export function approvalSummary(view: ApprovalView): string[] {
  if (isAccessView(view)) return accessSummary(view);
  const rules = view.rules.toSorted((one, other) => rankOf(one) - rankOf(other));
  const reason = oneLine(rules[0]?.reason ?? "");
  const action = actionLine(view, rules);
  return view.loss.length > 0
    ? [action, cutAtEnd(reason, SUMMARY_COLUMNS), lossLine(view)]
    : [action, ...wrapped(reason)];
}
