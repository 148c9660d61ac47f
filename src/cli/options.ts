import { type Command, Option } from "commander";
import { quote } from "shell-quote";
import { GateError } from "../common/errors.js";
import { DAY_MS } from "../common/timers.js";
import { LEVELS, type Level } from "../policy/levels.js";
import type { PolicyInputs } from "../policy/load/sources.js";
import { type ClientFlags, policyFilesOf, workspaceOf } from "./client-flags.js";

export const collect = (value: string, values: string[] = []): string[] => [...values, value];

export const withPolicyOptions = (command: Command): Command =>
  command
    .addOption(new Option("--level <level>", "the preset to start from (default: medium)").choices(LEVELS))
    .option("--workspace <folder>", "the folder that the agent works in (default: this one)")
    .option("--policy <file>", "a further policy file; may be repeated", collect);

/** The flags given to a command and to those above it. The nearest wins, and policy files add up. */
export function inheritedFlags(command: Command): ClientFlags {
  const own: ClientFlags = command.opts();
  const above = command.parent ? inheritedFlags(command.parent) : {};
  return { ...above, ...own, policy: [...(above.policy ?? []), ...(own.policy ?? [])] };
}

export function policyInputsOf(command: Command): PolicyInputs {
  const flags = inheritedFlags(command);
  return {
    env: process.env,
    workspace: workspaceOf(flags),
    level: flags.level as Level | undefined,
    policyFiles: policyFilesOf(flags),
  };
}

/** One word is shell text. Several are an argv, which the user's own shell has already split. */
export const commandFromWords = (words: readonly string[]): string =>
  words.length === 1 ? (words[0] ?? "") : quote(words);

export const invalidFlag = (flag: string, text: string, expected: string): GateError =>
  new GateError("invalid", { what: `${flag} cannot be "${text}".`, next: `Give ${expected}.` });

export const numberParser =
  (flag: string, expected: string, isValid: (value: number) => boolean) =>
  (text: string): number => {
    if (text.trim() !== "" && isValid(Number(text))) return Number(text);
    throw invalidFlag(flag, text, expected);
  };

const UNITS: readonly (readonly [RegExp, number])[] = [
  [/^(s|secs?|seconds?)$/, 1000],
  [/^(m|mins?|minutes?)$/, 60_000],
  [/^(h|hrs?|hours?)$/, 3_600_000],
  [/^(d|days?)$/, DAY_MS],
  [/^(w|weeks?)$/, 7 * DAY_MS],
];
const DURATION = /^([0-9]{1,6}(?:\.[0-9]+)?) ?([a-z]+)$/;

export function parseDurationMs(text: string): number | undefined {
  const [, count, unit = ""] = DURATION.exec(text) ?? [];
  const unitMs = UNITS.find(([names]) => names.test(unit))?.[1];
  return unitMs && Number(count) * unitMs;
}

const TIMESTAMP = /^([0-9]{4}-[0-9]{2}-[0-9]{2})(?:[T ]([0-9]{2}:[0-9]{2}[0-9:.]*) ?(Z|[+-][0-9]{2}:?[0-9]{2})?)?$/;

/** `dayOffsetMs` is the time of day to use for a date without a time. */
function parseTimeMs(text: string, dayOffsetMs: number): number {
  const ageMs = parseDurationMs(text.replace(/ ago$/, ""));
  if (ageMs !== undefined) return Date.now() - ageMs;
  const [, date = "", clock, zone = "Z"] = TIMESTAMP.exec(text.toUpperCase()) ?? [];
  // The parser would take the 30th of February for a day in March.
  if (!new Date(date).toJSON()?.startsWith(date)) return Number.NaN;
  return clock ? Date.parse(`${date}T${clock}${zone}`) : Date.parse(date) + dayOffsetMs;
}

export const timeParser = (flag: string, dayOffsetMs: number) => (text: string) => {
  const timeMs = parseTimeMs(text.trim(), dayOffsetMs);
  if (!Number.isNaN(timeMs)) return timeMs;
  const expected = "an age, such as 15m, 1h or 7d, or a time in UTC, such as 2026-01-31 or 2026-01-31T09:30";
  throw invalidFlag(flag, text, expected);
};
