// `for i in {1..100000}` is too long to analyze number by number, and usually no rule distinguishes the numbers.
import { hasGap, knownRuns } from "../../shell/word.js";
import type { CommandAnalyzer } from "../analyze/command-analyzer.js";
import { type RequestStep, stepHasGap } from "../analyze/step.js";
import type { Facts } from "../facts.js";
import { memoize } from "../memoize.js";
import type { PathUse } from "../paths/place-classifier.js";
import { type Conditions, listOf } from "../rules/rule-schema.js";
import type { SourcedRule } from "../rules/rule-set.js";
import { candidateRules } from "./rule-matcher.js";

/** In a glob without these characters only `*` can match a digit, and it also matches the range's summary. */
const dependsOnDigits = (globs: unknown[]): boolean => globs.flat(2).some((glob) => /[\d[?]/.test(String(glob ?? "")));

const wordsDependOnDigits = (one: Conditions): boolean =>
  (one.min_operands ?? one.max_operands) !== undefined ||
  dependsOnDigits([one.subcommand, one.flags, one.all_flags, one.args, one.all_args, one.operands, one.host]);

const digitSensitivityOf = memoize(({ definition }: SourcedRule) => {
  const all = [definition, ...listOf(definition.unless)];
  return {
    words: all.some(wordsDependOnDigits),
    text: all.some(({ input, script, env }) => (input ?? script) !== undefined || dependsOnDigits([env])),
    paths: all.some(({ path }) => path?.many === false || dependsOnDigits([path?.glob, path?.except])),
  };
});

/** Each path is compared with a directory's names and the line's other paths. With more, the ranges are expanded instead. */
const MAX_COMPARED_PATHS = 64;

/** Whether some number makes `path` a symlink, a directory, a glob's match or another of the line's paths. */
function mayLeadElsewhere(path: string, all: ReadonlySet<string>, { files }: Facts): boolean {
  const [start = "", ...rest] = knownRuns(path);
  const isGlob = rest.length > 1 || /[*?[]/.test(path);
  const fits = (other: string): boolean =>
    other.startsWith(start) && /^[\d\uFDD0-\uFDD3-]/.test(other.slice(start.length));
  const folder = start.slice(0, start.lastIndexOf("/"));
  const entries = files.names(folder || "/")?.map((name) => `${folder}/${name}`);
  return (
    !entries ||
    entries.some((entry) => fits(entry) && (isGlob || files.kind(entry) !== "file")) ||
    [...all].some((other) => other !== path && fits(other) && !hasGap(other))
  );
}

/** Whether the verdict could differ if the line's ranges were expanded. True when in doubt. */
export function numbersMatter({ steps, places, facts, shell }: CommandAnalyzer): boolean {
  if (shell.hasEditedSummary) return true;
  const { rules, paths, level } = facts.policy;
  const listsSeeDigits = [...paths.hide, ...paths.read_only].some(
    ({ glob, preset }) => !preset && dependsOnDigits([glob]),
  );

  function mattersTo(step: RequestStep): boolean {
    const uses = step.paths.filter((use) => use.unknown || hasGap(use.path));
    if (hasGap(step.program) || step.code.some(hasGap)) return true;
    const isInWords = hasGap(step.scope.host ?? "") || step.words.some(({ text }) => hasGap(text));
    const tells = (rule: SourcedRule): boolean => {
      const { definition, layer } = rule;
      // Shipped rules without a program have digits only in paths outside the workspace.
      if (layer === "preset" && !definition.program) return false;
      if (definition.decision === "allow" && level !== "high") return false;
      const sight = digitSensitivityOf(rule);
      return sight.text || (isInWords && sight.words) || (uses.length > 0 && sight.paths);
    };
    const isTelling = (use: PathUse): boolean => listsSeeDigits || use.unknown || places.zoneOf(use) === "outside";
    return [...candidateRules(rules, step)].some(tells) || uses.some(isTelling);
  }

  const all = new Set(steps.flatMap((step) => step.paths.map(({ path }) => path)));
  const open = [...all].filter(hasGap);
  return (
    steps.filter(stepHasGap).some(mattersTo) ||
    open.length > MAX_COMPARED_PATHS ||
    open.some((path) => mayLeadElsewhere(path, all, facts))
  );
}
