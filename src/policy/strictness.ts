import { isExactName, keeperOf } from "./environment.js";
import { rankOf } from "./layers/tightening.js";
import type { Policy, Settings } from "./policy.js";

/** Compares the lists, so where two different globs might overlap it says no. */
function keepsNoMore(candidate: Settings["env"], than: Settings["env"]): boolean {
  if (than.drop.length + than.preset.drop.length === 0) return true;
  const extraKeeps = candidate.keep.filter((glob) => !than.keep.includes(glob));
  const missingDrops = than.drop.filter((glob) => !candidate.drop.includes(glob));
  return [...extraKeeps, ...missingDrops].every(
    (name) => isExactName(name) && (keeperOf(than)(name) || !keeperOf(candidate)(name)),
  );
}

/**
 * Whether a terminal opened under `candidate` may serve a client whose policy is `than`. It keeps only its level and
 * its environment from its opening: each call is judged by the caller's present policy.
 */
export function isAtLeastAsStrict(candidate: Policy, than: Policy): boolean {
  if (candidate.hash === than.hash) return true;
  return rankOf(candidate.level) >= rankOf(than.level) && keepsNoMore(candidate.settings.env, than.settings.env);
}
