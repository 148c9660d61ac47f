import type { Environment } from "../common/locations.js";
import { wordGlob } from "../shell/word-glob.js";
import type { Settings } from "./policy.js";

export const isExactName = (glob: string): boolean => !/[*?]/.test(glob);

/** In any case of letters. A project layer that the agent wrote may add globs, and these never backtrack. */
export function variableMatcher(globs: readonly string[]): (name: string) => boolean {
  const names = wordGlob(globs.map((glob) => glob.toLowerCase()));
  return (name) => names.test(name.toLowerCase());
}

/** People's lists come before the level's. In each, `keep` makes exceptions to `drop`, but not to a name spelled out. */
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
