import { isExactName, variableFilter } from "./environment-filter.js";
import { rankOf } from "./levels.js";
import { isNetworkOpen, type NetworkTerms } from "./network/network-policy.js";
import type { PathEntry, Policy, Settings } from "./policy.js";

/** Compares the lists as text, so it returns false where two different globs might overlap. */
function keepsNoMore(candidate: Settings["env"], than: Settings["env"]): boolean {
  if (than.drop.length + than.preset.drop.length === 0) return true;
  const extraKeeps = candidate.keep.filter((glob) => !than.keep.includes(glob));
  const missingDrops = than.drop.filter((glob) => !candidate.drop.includes(glob));
  return [...extraKeeps, ...missingDrops].every(
    (name) => isExactName(name) && (variableFilter(than)(name) || !variableFilter(candidate)(name)),
  );
}

/** The parts of a policy that are fixed when a terminal opens. */
export interface TerminalPolicy extends Pick<Policy, "hash" | "paths">, NetworkTerms {
  readonly settings: Pick<Settings, "env" | "terminal" | "sandbox"> & {
    readonly limits: Pick<Settings["limits"], "processes" | "memory_mb">;
    readonly audit: Pick<Settings["audit"], "recordings" | "recording_max_bytes">;
  };
}

const includesAll = (list: readonly PathEntry[], others: readonly PathEntry[]): boolean =>
  others.every(({ glob, preset }) => preset || list.some((entry) => entry.glob === glob));

/** Preset entries follow from the level, which is compared separately. */
function confinesNoLess(candidate: TerminalPolicy, than: Policy): boolean {
  const { paths, settings } = candidate;
  return (
    (isNetworkOpen(than) || !isNetworkOpen(candidate)) &&
    includesAll(paths.hide, than.paths.hide) &&
    includesAll(paths.read_only, than.paths.read_only) &&
    includesAll(than.paths.write, paths.write) &&
    settings.limits.processes <= than.settings.limits.processes &&
    settings.limits.memory_mb <= than.settings.limits.memory_mb &&
    (settings.sandbox.backend === "auto" || than.settings.sandbox.backend === "landlock")
  );
}

/**
 * Whether a terminal opened under `candidate` may serve a client whose policy is `than`. Only its level, environment
 * and sandbox are fixed at opening: each call and program is judged by the caller's current policy.
 */
export function isAtLeastAsStrict(candidate: TerminalPolicy, than: Policy): boolean {
  if (candidate.hash === than.hash) return true;
  return (
    rankOf(candidate.level) >= rankOf(than.level) &&
    keepsNoMore(candidate.settings.env, than.settings.env) &&
    (rankOf(than.level) < rankOf("medium") || confinesNoLess(candidate, than))
  );
}
