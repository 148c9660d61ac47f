import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "smol-toml";
import { PACKAGE_ROOT } from "../../common/package-info.js";
import type { Level } from "../policy.js";
import type { KeyPath } from "./diagnostics.js";
import type { PolicyFile } from "./file-schema.js";
import { type Statement, statementsOf } from "./statement.js";

const cache = new Map<string, readonly Statement[]>();
let packs: readonly string[] | undefined;

export const presetFile = (level: Level): string => `policies/${level}.toml`;

export function packFiles(): readonly string[] {
  packs ??= readdirSync(join(PACKAGE_ROOT, "policies/packs"))
    .filter((name) => name.endsWith(".toml"))
    .sort()
    .map((name) => `policies/packs/${name}`);
  return packs;
}

export const shippedText = (file: string): string => readFileSync(join(PACKAGE_ROOT, file), "utf8");

/**
 * Finds a value's line by how the shipped files are laid out, at a fraction of the cost of a parser that keeps
 * positions. A test holds that both agree.
 */
function lineFinder(text: string, value: unknown): (path: KeyPath) => number {
  const lines = text.split("\n");
  const ruleLines = lines.flatMap((line, index) => (line.startsWith("[[rule]]") ? [index] : []));
  const after = (start: number, test: (line: string) => boolean): number =>
    lines.findIndex((line, index) => index >= start && test(line));
  return ([table = "", key = "", index]) => {
    if (table === "rule") return (ruleLines[Number(key)] ?? 0) + 1;
    const tableLine = after(0, (line) => line.startsWith(`[${table}]`));
    const keyLine = after(tableLine, (line) => line.startsWith(`${key} =`));
    if (index === undefined) return keyLine + 1;
    const entry = JSON.stringify((value as Record<string, Record<string, string[]>>)[table]?.[key]?.[Number(index)]);
    return after(keyLine, (line) => line.includes(entry)) + 1;
  };
}

/** Tests and `policy check` check the shipped files, so a start, whose load that would double, does not. */
export function shippedStatements(file: string): readonly Statement[] {
  let statements = cache.get(file);
  if (!statements) {
    const text = shippedText(file);
    const content = parse(text) as PolicyFile;
    const lineOf = lineFinder(text, content);
    statements = statementsOf(content, "preset", (path) => `${file}:${lineOf(path)}`);
    cache.set(file, statements);
  }
  return statements;
}
