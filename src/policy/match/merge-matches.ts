import { joinNeeds } from "../needs.js";
import type { Decision, Match } from "../verdict.js";

export const STRICTNESS: Readonly<Record<Decision, number>> = { allow: 0, ask: 1, deny: 2 };

const compareText = (a: string, b: string): number => (a < b ? -1 : Number(a > b));

const isGeneral = ({ id }: Match): boolean =>
  id.startsWith("judge.") || id === "gate.unconfined" || id === "upstream.destructive";

const TOO_COMPLEX = "judge.too-complex";

/**
 * Strictest first, then certain before unsettled, then by position in the line. The order of the rules has no effect.
 * "Too complex" comes before the other questions, because the human may read no further.
 */
export const byStrictness = (a: Match, b: Match): number =>
  STRICTNESS[b.decision] - STRICTNESS[a.decision] ||
  Number(b.id === TOO_COMPLEX) - Number(a.id === TOO_COMPLEX) ||
  Number(a.unsettled ?? false) - Number(b.unsettled ?? false) ||
  Number(isGeneral(a)) - Number(isGeneral(b)) ||
  (a.span?.[0] ?? 0) - (b.span?.[0] ?? 0) ||
  compareText(a.id, b.id) ||
  compareText(a.source, b.source);

/** The most paths that the exact pass adds to a match. Matches are shown and recorded, so their size is bounded. */
const MAX_FURTHER_PATHS = 500;

/** Merges the matches of both passes. Those of the quick pass keep their targets, whose globs cover every file. */
export function mergeMatches(quick: readonly Match[], exact: readonly Match[]): Match[] {
  const keyOf = ({ id, span }: Match): string => `${id} ${span}`;
  const merged = new Map(quick.map((match) => [keyOf(match), match]));
  for (const match of exact) {
    const old = merged.get(keyOf(match));
    const known = new Set(old?.paths);
    const paths = [...known, ...(match.paths ?? []).filter((path) => !known.has(path)).slice(0, MAX_FURTHER_PATHS)];
    merged.set(keyOf(match), {
      ...(old && STRICTNESS[old.decision] >= STRICTNESS[match.decision] ? old : match),
      ...(paths.length > 0 && { paths }),
      ...(old?.needs && match.needs && { needs: joinNeeds([old.needs, match.needs]) }),
      ...(match.unsettled && { unsettled: true }),
    });
  }
  return [...merged.values()].sort(byStrictness);
}
