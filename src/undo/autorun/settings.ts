// Which differences between two versions of a file could make something run.
import { createRequire } from "node:module";
import { isDeepStrictEqual } from "node:util";
import { parse as parseToml } from "smol-toml";
import { tryOrUndefined } from "../../common/errors.js";
import { type GitEdit, gitSettingsOf } from "./git-config.js";
import type { Role } from "./roles.js";

/** A longer setting is never harmless, which bounds the time that the patterns take. */
const MAX_SETTING_CHARS = 4096;
const MAX_DEPTH = 32;

const matches = (pattern: RegExp | undefined, setting: string): boolean =>
  setting.length <= MAX_SETTING_CHARS && !!pattern?.test(setting);

const canRun = ({ runs, harmless }: Role, setting: string): boolean =>
  setting.length > MAX_SETTING_CHARS || ((runs?.test(setting) ?? true) && !matches(harmless, setting));

const settingOf = (path: readonly (string | number)[], value: unknown): string =>
  `${path.filter((key) => typeof key === "string").join(".")}=${value}`;

/** Visits the text, since a parsed object would hide a repeated key and `__proto__`. */
function jsonSettings(text: string): string[] {
  const jsonc: typeof import("jsonc-parser") = createRequire(import.meta.url)("jsonc-parser");
  const found: string[] = [];
  const visitor: import("jsonc-parser").JSONVisitor = {
    onLiteralValue(value, _at, _length, _line, _column, pathOf) {
      const path = pathOf();
      if (path.length > MAX_DEPTH || path.join().length > MAX_SETTING_CHARS) throw new Error("too deep");
      found.push(settingOf(path, value));
    },
    onError() {
      throw new Error("not JSON");
    },
  };
  jsonc.visit(text, visitor, { allowTrailingComma: true, allowEmptyContent: true });
  return found;
}

function leavesOf(value: unknown, path: readonly (string | number)[] = []): string[] {
  if (path.join().length > MAX_SETTING_CHARS) throw new Error("too deep");
  if (typeof value !== "object" || value === null) return [settingOf(path, value)];
  return Object.entries(value).flatMap(([key, inner]) => leavesOf(inner, [...path, Array.isArray(value) ? 0 : key]));
}

/** As `key=value`, in order. Undefined if the content cannot be parsed. */
function settingsOf({ format }: Role, content: Buffer | undefined): string[] | undefined {
  const text = content?.toString().replace(/^\uFEFF/, "") ?? "";
  if (format === "json") return tryOrUndefined(() => jsonSettings(text));
  if (format === "toml") return tryOrUndefined(() => leavesOf(parseToml(text, { maxDepth: MAX_DEPTH })));
  return format === "text" ? text.split("\n") : undefined;
}

function runningParts(role: Role, content: Buffer | undefined): string[] | undefined {
  if (role.format === "text" && role.runs) return content?.toString().match(new RegExp(role.runs, "gis")) ?? [];
  return settingsOf(role, content)?.filter((setting) => canRun(role, setting));
}

/** Whether `after` runs something that `before` did not. Not for git's configuration. */
export function addsSomethingToRun(role: Role, before: Buffer | undefined, after: Buffer): boolean {
  if (!role.runs && !role.harmless) return true;
  const parts = runningParts(role, after);
  return !parts || (parts.length > 0 && !isDeepStrictEqual(parts, runningParts(role, before)));
}

/** Whether deleting the file would lift a restriction. */
export const restricts = (role: Role, content: Buffer): boolean =>
  !!role.restricts && !!settingsOf(role, content)?.some((setting) => matches(role.restricts, setting));

/** Whether only settings differ that the file's client writes by itself. It may also add a permission's denial. */
export function isRoutineEdit(role: Role, before: Buffer | undefined, after: Buffer): boolean {
  const [old, now] = [before, after].map((content) => role.routine && settingsOf(role, content));
  if (!old || !now) return false;
  const known = new Set(old);
  const isNewDenial = (setting: string): boolean => /^permissions\.(deny|ask)=/.test(setting) && !known.has(setting);
  const rest = (settings: string[]): string[] =>
    settings.filter((setting) => !matches(role.routine, setting) && !isNewDenial(setting)).sort();
  return isDeepStrictEqual(rest(old), rest(now));
}

/** The keys of git's configuration that have new values which run something. Undefined if git rejects `after`. */
export function plantedGitSettings(
  role: Role,
  before: Buffer | undefined,
  after: Buffer,
  isHarmless: (key: string, value: string) => boolean,
): { planted: GitEdit[]; earlier: GitEdit[] } | undefined {
  const now = gitSettingsOf(after);
  if (!now) {
    // Mere damage gives no key a value, however leniently another program reads it.
    const known = new Set(before?.toString().split("\n"));
    const isDamage = `${after}`.split("\n").every((line) => known.has(line) || !/[=[]/.test(line));
    return isDamage ? { planted: [], earlier: [] } : undefined;
  }
  const runs = ([key, values]: GitEdit): boolean =>
    values.some((value) => canRun(role, `${key}=${value}`) && !isHarmless(key, value));
  const running = [...now].filter(runs);
  const old = running.length > 0 && before ? gitSettingsOf(before) : undefined;
  const planted = running.filter(([key, values]) => !isDeepStrictEqual(values, old?.get(key)));
  return { planted, earlier: planted.map(([key]) => [key, old?.get(key) ?? []]) };
}
