import { subjectOf } from "../../identity/principal.js";
import type { Decision } from "../../policy/verdict.js";
import type { LogRecord } from "./read-records.js";
import { recordDestination } from "./record-destination.js";

export const DECISIONS: readonly Decision[] = ["allow", "ask", "deny"];

export interface LogFilter {
  /** Milliseconds since 1970. `since` is included and `until` is not. */
  readonly since?: number;
  readonly until?: number;
  /** Do not rely on the records being in order of time. */
  readonly readsAll?: boolean;
  readonly principal?: string;
  /** The OS user or token that the agents belong to. */
  readonly subject?: string;
  readonly terminal?: string;
  /** A rule's id, or the part before one of its dots: `git` finds `git.force-push`. */
  readonly rule?: string;
  /** A human's denial counts as `deny`. */
  readonly decision?: Decision;
  /** A case-insensitive substring of any string in a record. */
  readonly text?: string;
}

export type RecordCondition = (record: LogRecord) => boolean;

const CHAIN_MEMBERS: ReadonlySet<string> = new Set(["prev", "mac", "signature"]);

export const textAt = (record: LogRecord, member: string): string | undefined => {
  const value = record[member];
  return typeof value === "string" ? value : undefined;
};

export const ruleIdsOf = ({ rules }: LogRecord): string[] =>
  Array.isArray(rules) ? rules.map((rule) => rule?.id).filter((id) => typeof id === "string") : [];

export function decisionOf(record: LogRecord): Decision | undefined {
  if (record.type === "approval" && record.state === "denied") return "deny";
  return DECISIONS.find((decision) => decision === record.decision);
}

function containsText(value: unknown, text: string): boolean {
  if (typeof value === "string") return value.toLowerCase().includes(text);
  if (typeof value !== "object" || value === null) return false;
  // An argv is searched as it would be typed.
  if (Array.isArray(value) && value.every((one) => typeof one === "string")) return containsText(value.join(" "), text);
  return Object.entries(value).some(([member, inner]) => !CHAIN_MEMBERS.has(member) && containsText(inner, text));
}

function isBetween({ time }: LogRecord, { since, until }: LogFilter): boolean {
  const timeMs = Date.parse(time);
  return timeMs >= (since ?? timeMs) && (until === undefined || timeMs < until);
}

/** The conditions that can single out one program of a command. */
export function programConditionsOf({ rule, text }: LogFilter): RecordCondition[] {
  const conditions: RecordCondition[] = [];
  if (rule !== undefined) conditions.push((record) => ruleIdsOf(record).some((id) => `${id}.`.startsWith(`${rule}.`)));
  if (text !== undefined)
    conditions.push((record) => containsText([record, recordDestination(record)], text.toLowerCase()));
  return conditions;
}

export function conditionsOf(filter: LogFilter): RecordCondition[] {
  const { since, until, principal, subject, terminal, decision } = filter;
  const conditions: RecordCondition[] = [];
  if (since !== undefined || until !== undefined) conditions.push((record) => isBetween(record, filter));
  if (principal !== undefined) conditions.push((record) => record.principal === principal);
  if (subject !== undefined) conditions.push((record) => subjectOf(textAt(record, "principal") ?? "") === subject);
  if (terminal !== undefined) conditions.push((record) => record.terminal === terminal);
  if (decision !== undefined) conditions.push((record) => decisionOf(record) === decision);
  return [...conditions, ...programConditionsOf(filter)];
}
