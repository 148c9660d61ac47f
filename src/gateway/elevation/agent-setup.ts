// An elevated command inherits whatever the agent set up earlier, so the human is shown that.

import { delimiter, resolve } from "node:path";
import type { Facts } from "../../policy/facts.js";
import type { PolicyRequest } from "../../policy/request.js";
import { realPathOf } from "../../sandbox/disk.js";
import type { PathZones } from "../../sandbox/zones.js";
import { describeGitSetup } from "./git-setup.js";

type Variables = Readonly<Record<string, string>>;

/** The variables that a terminal began with, and those that the command would start with. */
export interface ExportedVariables {
  readonly start: Variables;
  readonly now: Variables;
}

/** The shell's own variables, which change with every command. */
const VOLATILE = /^(?:_|PWD|OLDPWD|SHLVL|LINES|COLUMNS)$/;

/** Drops the variables that a shell sets by itself, so that the human is not shown them. */
export const withoutVolatile = (variables: Variables): Variables =>
  Object.fromEntries(Object.entries(variables).filter(([name]) => !VOLATILE.test(name)));

function changedVariables({ start, now }: ExportedVariables): string[] {
  const changed = Object.entries(now).filter(([name, value]) => start[name] !== value);
  return changed.map(([name, value]) => `Variable ${name}=${value}`).sort();
}

function writableOnPath(path: string, cwd: string, zones: PathZones | undefined): string[] {
  const isWritable = (directory: string): boolean =>
    ["write", "scratch"].includes(zones?.accessAt(realPathOf(directory) ?? directory) ?? "");
  const directories = path.split(delimiter).map((directory) => resolve(cwd, directory));
  const writable = [...new Set(directories.filter(isWritable))];
  return writable.map((directory) => `Programs are looked for in ${directory}, which it can write`);
}

/** `zones` are those of the terminal in which the agent has worked. */
export function describeAgentSetup(
  request: PolicyRequest,
  facts: Facts,
  env: ExportedVariables,
  zones?: PathZones,
): string[] {
  return [
    ...changedVariables(env),
    ...writableOnPath(env.now.PATH ?? "", facts.cwd, zones),
    ...describeGitSetup(request, facts, zones),
  ];
}
