import type { Environment } from "../common/locations.js";
import { wordGlob } from "../shell/word-glob.js";
import type { Policy, Settings } from "./policy.js";

export const isExactName = (glob: string): boolean => !/[*?]/.test(glob);

/** Case-insensitive. An agent can add globs through the project layer, so matching must not backtrack. */
export function variableMatcher(globs: readonly string[]): (name: string) => boolean {
  const names = wordGlob(globs.map((glob) => glob.toLowerCase()));
  return (name) => names.test(name.toLowerCase());
}

/** Custom lists come before the preset's. In each, `keep` overrides `drop`, unless `drop` gives the exact name. */
export function variableFilter({ keep, drop, preset }: Settings["env"]): (name: string) => boolean {
  const steps = [
    { matches: variableMatcher(drop.filter(isExactName)), kept: false },
    { matches: variableMatcher(keep), kept: true },
    { matches: variableMatcher(drop), kept: false },
    { matches: variableMatcher(preset.keep), kept: true },
    { matches: variableMatcher(preset.drop), kept: false },
  ];
  return (name) => steps.find(({ matches }) => matches(name))?.kept ?? true;
}

/** The dropped variables that a command with these `needs.env` gets. A `[credential.NAME]` stays with its broker. */
export const neededVariables = (
  dropped: readonly string[],
  globs: readonly string[],
  { credentials }: Policy,
): string[] => dropped.filter(variableMatcher(globs)).filter((name) => credentials.every(({ env }) => env !== name));

export function filterEnvironment(
  env: Environment,
  settings: Settings,
): { kept: Record<string, string>; dropped: Record<string, string> } {
  const keeps = variableFilter(settings.env);
  const kept: [string, string][] = [];
  const dropped: [string, string][] = [];
  for (const [name, value] of Object.entries(env)) {
    if (value !== undefined) (keeps(name) ? kept : dropped).push([name, value]);
  }
  return { kept: Object.fromEntries(kept), dropped: Object.fromEntries(dropped) };
}
