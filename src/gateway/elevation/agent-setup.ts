// A command that gets more rights takes along whatever the agent set up for it earlier. The human is shown that.

import { delimiter, resolve } from "node:path";
import type { Facts } from "../../policy/facts.js";
import type { Request } from "../../policy/request.js";
import { realPathOf } from "../../sandbox/disk.js";
import type { PathZones } from "../../sandbox/zones.js";
import { describeGitSetup } from "./git-setup.js";

type Variables = Readonly<Record<string, string>>;

/** What a terminal began with, and what the command would start with. */
export interface ExportedVariables {
  readonly start: Variables;
  readonly now: Variables;
}

/** The shell's own, which change with every command. */
const VOLATILE = /^(?:_|PWD|OLDPWD|SHLVL|LINES|COLUMNS)$/;

/** They are not worth a human's time, so they do not go along: a new shell sets its own. */
export const withoutVolatile = (variables: Variables): Variables =>
  Object.fromEntries(Object.entries(variables).filter(([name]) => !VOLATILE.test(name)));

function changedVariables(start: Variables, now: Variables): string[] {
  const changed = Object.entries(now).filter(([name, value]) => start[name] !== value);
  return changed.map(([name, value]) => `Variable ${name}=${value}`).sort();
}

function writableOnPath(path: string, cwd: string, zones: PathZones | undefined): string[] {
  const isWritable = (folder: string): boolean =>
    ["write", "scratch"].includes(zones?.accessAt(realPathOf(folder) ?? folder) ?? "");
  const folders = path.split(delimiter).map((folder) => resolve(cwd, folder));
  return [...new Set(folders.filter(isWritable))].map(
    (folder) => `Programs are looked for in ${folder}, which it can write`,
  );
}

/** `zones` are those of the terminal in which the agent has worked. */
export function describeAgentSetup(
  request: Request,
  facts: Facts,
  { start, now }: ExportedVariables,
  zones?: PathZones,
): string[] {
  return [
    ...changedVariables(start, now),
    ...writableOnPath(now.PATH ?? "", facts.cwd, zones),
    ...describeGitSetup(request, facts, zones),
  ];
}
