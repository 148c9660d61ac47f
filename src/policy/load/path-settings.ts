// Settings whose value is a file: resolving the path, and protecting the file from the agent.

import { realpathSync } from "node:fs";
import { dirname, isAbsolute, join, resolve } from "node:path";
import { tryOrUndefined } from "../../common/errors.js";
import { policyErrorAt, quoted } from "./diagnostics.js";
import { type LayerName, type ListName, ofKind, type SettingStatement, type Statement } from "./statement.js";

/** ssh runs the commands in its configuration outside the sandbox. */
const GUARDED_BY: ReadonlyMap<string, ListName> = new Map([
  ["ssh.config", "paths.read_only"],
  ["audit.forward_token_file", "paths.hide"],
  ["http.tls_cert", "paths.read_only"],
  ["http.tls_key", "paths.hide"],
]);

export function fileSettingError({ key, value }: SettingStatement): string | undefined {
  if (!GUARDED_BY.has(key) || !/^~(?!\/)|(^|\/)\$[A-Z_{]|^\s|\s$|\p{Cc}/u.test(String(value))) return undefined;
  return `${quoted(String(value))} cannot be ${key}. Write a file's path, with "~/" for home, no variables and no stray spaces.`;
}

/** Resolves file settings against `policyFile`. Settings from environment variables have none, and cannot be relative. */
export function withFilesResolved(statements: readonly Statement[], home: string, policyFile?: string): Statement[] {
  return statements.map((statement) => {
    if (statement.kind !== "setting" || !GUARDED_BY.has(statement.key)) return statement;
    const given = String(statement.value);
    const path = given.startsWith("~/") ? join(home, given.slice(2)) : given;
    if (policyFile === undefined && !isAbsolute(path)) {
      throw policyErrorAt(statement.source, `${quoted(given)} is relative. Start it with "/" or "~/".`);
    }
    return { ...statement, value: resolve(dirname(policyFile ?? "/"), path) };
  });
}

export const entriesFor = (
  list: ListName,
  paths: readonly string[],
  origin: Pick<Statement, "source" | "layer">,
): Statement[] =>
  [...new Set(paths)].map((path) => ({
    kind: "entry",
    list,
    glob: path.replace(/[\\*?[\]{}()!+@|]/g, "\\$&"),
    ...origin,
  }));

/** For a file that does not exist yet, resolves the part of the path that does. */
function realPathOf(path: string): string {
  const real = tryOrUndefined(() => realpathSync.native(path));
  const parent = dirname(path);
  return real ?? (parent === path ? path : join(realPathOf(parent), path.slice(parent.length)));
}

export const fileSettingGuards = (statements: readonly Statement[], layer: LayerName): Statement[] =>
  ofKind(statements, "setting").flatMap(({ key, value, source }) => {
    const list = GUARDED_BY.get(key);
    return list ? entriesFor(list, [String(value), realPathOf(String(value))], { source, layer }) : [];
  });
