// Decides whether what the quick pass summarized needs a second, exact pass, and runs it.
import { dirname, resolve } from "node:path/posix";
import { outlineOf } from "../../shell/pathname-globs.js";
import { hasGap, knownRuns, lastName } from "../../shell/word.js";
import { isPlainGlob, wordGlob } from "../../shell/word-glob.js";
import { analyzeRequest } from "../analyze/analyze-request.js";
import type { CommandAnalyzer } from "../analyze/command-analyzer.js";
import { type RequestStep, stepHasGap } from "../analyze/step.js";
import type { Facts } from "../facts.js";
import { memoize } from "../memoize.js";
import type { PathGlob } from "../paths/path-glob.js";
import type { PathUse } from "../paths/place-classifier.js";
import type { PolicyRequest } from "../request.js";
import { type Conditions, conditionSetsOf, listOf } from "../rules/rule-schema.js";
import type { SourcedRule } from "../rules/rule-set.js";
import { namesProgram, pathGlobsOf, wordGlobsOf } from "./conditions.js";
import { candidateRules, canStop } from "./rule-matcher.js";

/** The exact pass, which summarizes nothing (see `shell/limits.ts`). Undefined if it could not change the verdict. */
export function analyzeExactly(
  request: PolicyRequest,
  facts: Facts,
  quick: CommandAnalyzer,
): CommandAnalyzer | undefined {
  if (!quick.needsExactPass || !canStop(facts.policy)) return undefined;
  const { exceeded, isIncomplete } = quick.budget;
  const isOnlyMatches =
    !isIncomplete && [...exceeded].every((limit) => limit === "globMatches" || limit === "loopMatches");
  if (isOnlyMatches && !skippedMatchesMatter(quick)) return undefined;
  // If the quick pass skipped more than numbers, it has not seen everywhere that the numbers are used.
  const isOnlyNumbers = !isIncomplete && exceeded.size === 1 && exceeded.has("numbers");
  const matter = (analysis: CommandAnalyzer): boolean =>
    analysis.budget.exceeded.has("numbers") && numbersMatter(analysis);
  const analysis = isOnlyNumbers ? quick : analyzeRequest(request, facts, { isExact: true, summarizesNumbers: true });
  if (matter(analysis)) return analyzeRequest(request, facts, { isExact: true, summarizesNumbers: false });
  return isOnlyNumbers ? undefined : analysis;
}

// A glob over a large directory usually matches files that no rule distinguishes. Checking that takes a fraction of the
// time of judging each file.

/** Not an option, with no shell syntax, and no character at which an argument is split into paths. */
const PLAIN_NAME = /^[\w.][\w.+-]*$/;

/** Whether the conditions fail for a reason that is the same for every match of the glob. */
const isRuledOut = (conditions: Conditions, step: RequestStep): boolean => {
  const { program, path, via, flags } = conditions;
  return (
    (program !== undefined && !namesProgram(conditions, step, false)) ||
    (path?.access !== undefined && !step.paths.some(({ access }) => listOf(path.access).includes(access))) ||
    (via !== undefined && step.scope.via.length === 0) ||
    (flags !== undefined && step.args.options.length === 0 && !step.args.hasUnknownOption)
  );
};

/** Whether the conditions use words in a way that is not checked here: by count, by regular expression, or as a value. */
const needsEveryWord = (one: Conditions): boolean =>
  (one.input ?? one.script ?? one.host ?? one.min_operands ?? one.max_operands) !== undefined ||
  [one.flags, one.all_flags, one.env].flat(2).some((text) => text?.includes("="));

/** The conditions that could apply to `step`. */
function conditionsOn(step: RequestStep, { facts: { policy } }: CommandAnalyzer): Conditions[] {
  return [...candidateRules(policy.rules, step)].flatMap(({ definition }) => {
    const permits = definition.decision === "allow";
    const exceptions = listOf(definition.unless);
    const exempts = (one: Conditions): boolean => Object.keys(one).length === 1 && namesProgram(one, step, !permits);
    if ((permits && policy.level !== "high") || isRuledOut(definition, step) || exceptions.some(exempts)) return [];
    return [definition, ...exceptions.filter((one) => !isRuledOut(one, step))];
  });
}

type RelevantGlobs = { words: Set<string>; paths: Set<PathGlob> };

/** The rule and list globs that the matches are tested against. Undefined if the line alters a match before using it. */
function relevantGlobs(analysis: CommandAnalyzer, word: string, path: string): RelevantGlobs | undefined {
  const { layout } = analysis.places;
  const listed = Object.values(layout.lists).flatMap((list) => list.near(dirname(path), true));
  const relevant = { words: new Set<string>(), paths: new Set(listed.map(({ glob }) => glob)) };
  for (const step of analysis.steps.filter(stepHasGap)) {
    const isAsListed = step.paths.every(
      (use) => !(use.unknown || hasGap(use.path)) || (use.path === path && use.spelled === path && !use.remote),
    );
    if (!isAsListed || hasGap(step.program) || step.program === "basename" || step.code.some(hasGap)) return undefined;
    const gapped = step.words.filter(({ text }) => hasGap(text));
    for (const conditions of conditionsOn(step, analysis)) {
      const words = gapped.length > 0 ? wordGlobsOf(conditions) : [];
      if (needsEveryWord(conditions) || (words.length > 0 && gapped.some(({ text }) => text !== word)))
        return undefined;
      for (const glob of words) relevant.words.add(glob);
      for (const glob of conditions.path ? pathGlobsOf(conditions.path)(layout).flat() : []) relevant.paths.add(glob);
    }
  }
  return relevant;
}

/**
 * Whether the glob matches that the quick pass skipped could get a different verdict from those that it analyzed. The
 * quick pass substitutes the glob's pattern for them, so the pattern shows where they are used. True when in doubt.
 */
function skippedMatchesMatter(analysis: CommandAnalyzer): boolean {
  const { disk, facts, shell, steps } = analysis;
  const [only, ...others] = shell.globber.expanded;
  if (!only || others.length > 0 || shell.hasEditedSummary || facts.exec || disk.hasContents || disk.hasLinks)
    return true;
  const [cwd = "/", ...otherCwds] = only.glob.startsWith("/") ? [] : only.cwds;
  const word = outlineOf(only.glob);
  const pattern = resolve(cwd, word);
  const directory = dirname(pattern);
  if (otherCwds.length > 0 || hasGap(directory) || word.includes("..") || disk.resolve(directory) !== directory)
    return true;
  const relevant = relevantGlobs(analysis, word, pattern);
  if (!relevant) return true;

  // A program may treat its last argument differently from every analyzed match.
  const uses = steps
    .flatMap(({ paths }) => paths)
    .filter(({ path, access }) => access !== "name" && dirname(path) === directory);
  const accesses = new Set(uses.filter(({ path }) => path !== pattern).map(({ access }) => access));
  if (uses.some(({ access }) => !accesses.has(access))) return true;

  const names = only.paths.map(lastName);
  const pathOf = (name: string): string => `${directory === "/" ? "" : directory}/${name}`;
  if (!names.every((name) => PLAIN_NAME.test(name) && facts.files.kind(pathOf(name)) === "file")) return true;
  const words = new Set(relevant.words.size > 0 ? only.paths : []);
  const wild = wordGlob([...relevant.words].filter((glob) => !isPlainGlob(glob)));
  if ([...relevant.words].some((glob) => words.has(glob)) || [...words].some(wild.test)) return true;

  const differ = (test: (path: string) => boolean): boolean =>
    new Set(names.map((name) => test(pathOf(name)))).size > 1;
  const text = `${directory}/${names.join("/")}/`;
  const distinguishes = (glob: PathGlob): boolean =>
    glob.roots.some((root) => dirname(root) === directory && text.includes(`/${lastName(root)}/`)) ||
    (glob.mayDifferIn(directory, text) && differ((path) => glob.test(path)));
  const deletes = accesses.has("delete");
  return [...relevant.paths].some(distinguishes) || (deletes && differ((path) => facts.files.tracked(path)));
}

// `for i in {1..100000}` is too long to analyze number by number, and usually no rule distinguishes the numbers.

/** In a glob without these characters only `*` can match a digit, and it also matches the range's summary. */
const dependsOnDigits = (globs: unknown[]): boolean => globs.flat(2).some((glob) => /[\d[?]/.test(String(glob ?? "")));

const wordsDependOnDigits = (one: Conditions): boolean =>
  (one.min_operands ?? one.max_operands) !== undefined ||
  dependsOnDigits([one.subcommand, one.flags, one.all_flags, one.args, one.all_args, one.operands, one.host]);

const digitSensitivityOf = memoize(({ definition }: SourcedRule) => {
  const all = conditionSetsOf(definition);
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
  const directory = start.slice(0, start.lastIndexOf("/"));
  const entries = files.names(directory || "/")?.map((name) => `${directory}/${name}`);
  return (
    !entries ||
    entries.some((entry) => fits(entry) && (isGlob || files.kind(entry) !== "file")) ||
    [...all].some((other) => other !== path && fits(other) && !hasGap(other))
  );
}

/** Whether the verdict could differ if the line's ranges were expanded. True when in doubt. */
function numbersMatter({ steps, places, facts, shell }: CommandAnalyzer): boolean {
  if (shell.hasEditedSummary) return true;
  const { rules, paths, level } = facts.policy;
  const customEntries = [...paths.hide, ...paths.read_only].filter(({ preset }) => !preset);
  const listsDependOnDigits = customEntries.some(({ glob }) => dependsOnDigits([glob]));

  function mattersTo(step: RequestStep): boolean {
    const uses = step.paths.filter((use) => use.unknown || hasGap(use.path));
    if (hasGap(step.program) || step.code.some(hasGap)) return true;
    const isInWords = hasGap(step.scope.host ?? "") || step.words.some(({ text }) => hasGap(text));
    const distinguishes = (rule: SourcedRule): boolean => {
      const { definition, layer } = rule;
      // Shipped rules without a program have digits only in paths outside the workspace.
      if (layer === "preset" && !definition.program) return false;
      if (definition.decision === "allow" && level !== "high") return false;
      const sensitivity = digitSensitivityOf(rule);
      return sensitivity.text || (isInWords && sensitivity.words) || (uses.length > 0 && sensitivity.paths);
    };
    const mayDistinguish = (use: PathUse): boolean =>
      listsDependOnDigits || use.unknown || places.zoneOf(use) === "outside";
    return [...candidateRules(rules, step)].some(distinguishes) || uses.some(mayDistinguish);
  }

  const all = new Set(steps.flatMap((step) => step.paths.map(({ path }) => path)));
  const open = [...all].filter(hasGap);
  return (
    steps.filter(stepHasGap).some(mattersTo) ||
    open.length > MAX_COMPARED_PATHS ||
    open.some((path) => mayLeadElsewhere(path, all, facts))
  );
}
