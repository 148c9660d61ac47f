import { plural } from "../../common/text/format.js";
import { printable } from "../../common/text/printable.js";
import { shellTextOf } from "../../shell/shell-text.js";
import type { AuditRecord } from "../record-schema.js";
import type { LogEntry } from "./entries.js";
import { asKnownRecord, type LogRecord, ownMembersOf } from "./read-records.js";
import { recordDestination } from "./record-destination.js";

type Part = string | false | undefined;
type DecisionRecord = Extract<AuditRecord, { type: "decision" }>;
type ProgramRecord = Extract<AuditRecord, { type: "exec" | "connection" | "credential" }>;

/** More than a person reads in a list. The JSON output has the full text. */
const MAX_QUOTED_CHARS = 400;
const MAX_SHOWN_FILES = 3;

const PURPOSES = {
  read_variables: "reads the shell's exported variables",
  placeholder: "keeps the shell waiting",
  restore_hooks: "installs its hooks again",
};

const USES = { ssh: "ssh login", sign: "signing key", token: "token" };

const labelled = (label: string, value: string | number | undefined): Part =>
  value !== undefined && `${label} ${value}`;

function clipped(text: string): string {
  const more = text.length - MAX_QUOTED_CHARS;
  return more > 0 ? `${text.slice(0, MAX_QUOTED_CHARS)}… (${more} more characters)` : text;
}

/** Quotes inside are escaped, so that an agent's text cannot imitate the rest of the line. */
const quoted = (label: string, text: string | undefined): Part =>
  text !== undefined && `${label} "${clipped(text).replace(/["\\]/g, "\\$&")}"`;

function remotePart({ remote }: Pick<DecisionRecord, "remote">): Part {
  if (remote?.kind !== "ssh") return labelled("on", remote?.device);
  const { user, host, port } = remote;
  return `on ${user === undefined ? "" : `${user}@`}${host}${port === undefined ? "" : `:${port}`}`;
}

const typedParts = ({ input, submitted }: Pick<DecisionRecord, "input" | "submitted">): Part[] => [
  quoted("typed", input),
  submitted?.trim() !== input?.trim() && quoted("submitting", submitted),
];

function decisionParts(record: DecisionRecord): Part[] {
  const rules = record.rules.map((rule) => rule.id).join(", ");
  const hasText = record.command !== undefined || record.input !== undefined;
  return [
    record.decision,
    record.terminal,
    remotePart(record),
    record.tool,
    rules !== "" && `[${rules}]`,
    labelled("approval", record.approval_id),
    labelled("grant", record.grant),
    labelled("by", record.approved_by),
    ...typedParts(record),
    !hasText && record.arguments && clipped(JSON.stringify(record.arguments)),
    record.command !== undefined && `$ ${clipped(record.command)}`,
  ];
}

function programParts(record: ProgramRecord, what: readonly Part[], more: readonly Part[] = []): Part[] {
  const { decision, terminal, rules, approval_id, argv } = record;
  const ids = rules.filter((rule) => rule.decision !== "allow").map((rule) => rule.id);
  const why = [ids.length > 0 && `[${ids.join(", ")}]`, labelled("approval", approval_id)];
  return [decision, terminal, ...what, ...why, ...more, argv.length > 0 && `$ ${clipped(shellTextOf(argv))}`];
}

function accessParts(
  record: Exclude<ProgramRecord, { type: "exec" }>,
  what: readonly Part[],
  message?: string,
): Part[] {
  const { grant, repeats } = record;
  const count = repeats !== undefined && plural(repeats, "more time");
  return programParts(record, what, [labelled("grant", grant), count, quoted("message", message)]);
}

function changeParts(record: Extract<AuditRecord, { type: "change" }>): Part[] {
  const { change, terminal, by, files, omitted = 0, overlaps } = record;
  const count = files.length + omitted;
  const unsaved = files.filter((file) => file.unsaved).length;
  return [
    "changed",
    terminal,
    labelled("by", by),
    change,
    ...files.slice(0, MAX_SHOWN_FILES).map((file) => quoted(file.change, file.path)),
    count > MAX_SHOWN_FILES && `and ${count - MAX_SHOWN_FILES} more`,
    unsaved > 0 && `${unsaved} NOT SAVED`,
    labelled("or by", overlaps && clipped(overlaps.join(", "))),
  ];
}

/** The first part is the record's heading. */
function knownParts(record: AuditRecord): Part[] {
  switch (record.type) {
    case "decision":
      return decisionParts(record);
    case "exec":
      return programParts(record, ["exec"]);
    case "connection": {
      const { address, message } = record;
      return accessParts(record, [quoted("connect", recordDestination(record)), labelled("at", address)], message);
    }
    case "credential": {
      const { use, credential, host_key } = record;
      const target = [quoted("at", recordDestination(record)), quoted("unknown host key", host_key)];
      return accessParts(record, [quoted(USES[use], credential) || USES[use], ...target]);
    }
    case "outcome": {
      const { status, terminal, exit_code, duration_ms, message } = record;
      const duration = `${Math.round(duration_ms)} ms`;
      return [status, terminal, labelled("exit", exit_code), duration, quoted("message", message)];
    }
    case "approval": {
      const { state, approval_id, by, via, scope, note, justification } = record;
      const answer = [labelled("by", by), labelled("via", via), labelled("for", scope), quoted("note", note)];
      return [state, `approval ${approval_id}`, ...answer, quoted("the agent said", justification)];
    }
    case "change":
      return changeParts(record);
    case "undo": {
      const { by, via, undoes, paths, planned, forced, left, change } = record;
      const counts = [plural(planned, "path"), labelled("forced", forced), labelled("left", left || undefined)];
      const what = [clipped(undoes.join(", ")), quoted("only", paths?.join(", "))];
      return ["undo", `by ${by}`, `via ${via}`, ...what, ...counts, `as ${change}`];
    }
    case "refusal":
      return ["refused", record.tool, record.code, quoted("message", record.message)];
    case "grant":
      return [record.state, `grant ${record.grant}`, `by ${record.by}`];
    case "terminal": {
      const { state, terminal, session, exit_code, cause } = record;
      return [state, terminal, remotePart(record), labelled("in tmux", session), labelled("exit", exit_code), cause];
    }
    case "input":
      return ["human", record.terminal, `by ${record.by}`, `via ${record.via}`, ...typedParts(record)];
    case "internal":
      return ["ptygate", record.terminal, record.tool, PURPOSES[record.purpose], quoted("with", record.line)];
    case "secret": {
      const { terminal, by, via, programs, verified } = record;
      const receivers = programs.length > 0 && quoted("to", programs.join(", "));
      return ["secret", terminal, `by ${by}`, `via ${via}`, receivers, !verified && "at an unverified prompt"];
    }
    case "holding": {
      const { state, terminal, by, via, to } = record;
      const who = labelled(state === "taken_over" ? "from" : "by", by);
      return [state, terminal, who, labelled("via", via), labelled("to", to)];
    }
    case "access": {
      const { state, subject, role, by, via, address, message } = record;
      const who = [quoted("of", subject), labelled("as", role), labelled("by", by), labelled("via", via)];
      return [state, ...who, labelled("from", address), quoted("message", message)];
    }
    case "upstream": {
      const { state, upstream, tools, by, cause } = record;
      const details = [labelled("by", by), quoted("tools", tools?.join(", ")), quoted("cause", cause)];
      return [state, `upstream ${upstream}`, ...details];
    }
    case "policy":
      return ["policy", record.state, `level ${record.level}`, record.workspace, quoted("message", record.message)];
    case "daemon":
      return ["daemon", record.state, `version ${record.version}`, `pid ${record.pid}`];
    case "checkpoint":
      return [record.fault ? "BROKEN" : "resumed", record.fault, record.torn && "after a line that a crash tore"];
    case "recording":
      return ["sealed", record.terminal, `recording ${record.state}`, `${record.bytes} bytes`];
    case "retention": {
      const { log, recordings, fault, setting, limit } = record;
      const range = log && `records ${log.first_seq} to ${log.last_seq}`;
      const unsent = labelled("not forwarded from", log?.unforwarded_from);
      const casts = labelled("recordings:", recordings?.length);
      return ["removed", range, unsent, casts, fault && `DAMAGED: ${fault}`, `${setting} ${limit}`];
    }
    case "key":
      return [record.state, `key ${record.previous} to ${record.key}`, `by ${record.by}`];
    case "loss":
      return ["LOST", `records: ${record.records}`, `since ${record.since}`];
  }
}

const MAX_UNKNOWN_MEMBERS = 12;

function unknownParts(record: LogRecord): Part[] {
  const { principal: _principal, call: _call, ...members } = ownMembersOf(record);
  const details = Object.entries(members).map(([name, value]) =>
    typeof value === "string" ? quoted(clipped(name), value) : clipped(`${name} ${JSON.stringify(value)}`),
  );
  return [clipped(record.type), ...details.slice(0, MAX_UNKNOWN_MEMBERS), details.length > MAX_UNKNOWN_MEMBERS && "…"];
}

/** The record's heading, its principal, then its details. */
function partsOf(record: LogRecord): string[] {
  const known = asKnownRecord(record);
  const [heading, ...details] = known ? knownParts(known) : unknownParts(record);
  return [heading, record.principal, ...details].filter((part) => typeof part === "string");
}

const secondOf = ({ time }: LogRecord): string => time.replace(/\.[0-9]+Z$/, "Z");

const lineOf = (time: string, [heading = "", ...details]: readonly string[]): string =>
  printable([time, details.length > 0 ? heading.padEnd(8) : heading, ...details].join("  "));

/** One line without its time, safe to show in a terminal. */
export const summarizeRecord = (record: LogRecord): string => printable(partsOf(record).join("  "));

const DATE_CHARS = "2026-01-31T".length;

/** Lines that are safe to show in a terminal: the first record in full, and under it what each of the others adds. */
export function describeEntry({ records, subject, is_partial, more_programs }: LogEntry): string[] {
  const [first, ...others] = records;
  if (!first) return [];
  const firstParts = partsOf(first);
  const shownParts = firstParts.slice(1);
  const context = is_partial && first.type !== "decision" ? [quoted("part of", subject) || []].flat() : [];
  const date = first.time.slice(0, DATE_CHARS);
  const lines = others.map((record) => {
    const [heading = "", ...details] = partsOf(record);
    const isNew = (part: string): boolean =>
      "argv" in record ? part !== first.principal && part !== first.terminal : !shownParts.includes(part);
    const time = secondOf(record).replace(date, " ".repeat(DATE_CHARS));
    return lineOf(`${time}  `, [heading, ...details.filter(isNew)]);
  });
  const programs = `${plural(more_programs, "program")} started without a question`;
  if (more_programs > 0) lines.push(" ".repeat(secondOf(first).length + 4) + programs);
  return [lineOf(secondOf(first), [...firstParts, ...context]), ...lines];
}
