// A glob over a large directory usually matches files that no rule distinguishes. Checking that takes a fraction of the
// time of judging each file.

import { dirname, resolve } from "node:path/posix";
import { outlineOf } from "../../shell/pathname-globs.js";
import { hasGap, lastName } from "../../shell/word.js";
import { isPlainGlob, wordGlob } from "../../shell/word-glob.js";
import type { CommandAnalyzer } from "../analyze/command-analyzer.js";
import { type RequestStep, stepHasGap } from "../analyze/step.js";
import type { PathGlob } from "../paths/path-glob.js";
import { type Conditions, listOf } from "../rules/rule-schema.js";
import { namesProgram, pathGlobsOf, wordGlobsOf } from "./conditions.js";
import { candidateRules } from "./rule-matcher.js";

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
    const lifts = definition.decision === "allow";
    const exceptions = listOf(definition.unless);
    const excuses = (one: Conditions): boolean => Object.keys(one).length === 1 && namesProgram(one, step, !lifts);
    if ((lifts && policy.level !== "high") || isRuledOut(definition, step) || exceptions.some(excuses)) return [];
    return [definition, ...exceptions.filter((one) => !isRuledOut(one, step))];
  });
}

/** The rule and list globs that the matches are tested against. Undefined if the line alters a match before using it. */
function relevantGlobs(
  line: CommandAnalyzer,
  word: string,
  path: string,
): { words: Set<string>; paths: Set<PathGlob> } | undefined {
  const { layout } = line.places;
  const listed = Object.values(layout.lists).flatMap((list) => list.near(dirname(path), true));
  const met = { words: new Set<string>(), paths: new Set(listed.map(({ glob }) => glob)) };
  for (const step of line.steps.filter(stepHasGap)) {
    const isAsListed = step.paths.every(
      (use) => !(use.unknown || hasGap(use.path)) || (use.path === path && use.spelled === path && !use.remote),
    );
    if (!isAsListed || hasGap(step.program) || step.program === "basename" || step.code.some(hasGap)) return undefined;
    const gapped = step.words.filter(({ text }) => hasGap(text));
    for (const conditions of conditionsOn(step, line)) {
      const words = gapped.length > 0 ? wordGlobsOf(conditions) : [];
      if (needsEveryWord(conditions) || (words.length > 0 && gapped.some(({ text }) => text !== word)))
        return undefined;
      for (const glob of words) met.words.add(glob);
      for (const glob of conditions.path ? pathGlobsOf(conditions.path)(layout).flat() : []) met.paths.add(glob);
    }
  }
  return met;
}

/**
 * Whether the glob matches that the quick pass skipped could get a different verdict from those that it analyzed. The
 * quick pass substitutes the glob's pattern for them, so the pattern shows where they are used. True when in doubt.
 */
export function skippedMatchesMatter(line: CommandAnalyzer): boolean {
  const { disk, facts, shell, steps } = line;
  const [only, ...others] = shell.globber.expanded;
  if (!only || others.length > 0 || shell.hasEditedSummary || facts.exec || disk.hasContents || disk.hasLinks)
    return true;
  const [cwd = "/", ...otherCwds] = only.glob.startsWith("/") ? [] : only.cwds;
  const word = outlineOf(only.glob);
  const pattern = resolve(cwd, word);
  const folder = dirname(pattern);
  if (otherCwds.length > 0 || hasGap(folder) || word.includes("..") || disk.resolve(folder) !== folder) return true;
  const met = relevantGlobs(line, word, pattern);
  if (!met) return true;

  // A program may treat its last argument differently from every analyzed match.
  const uses = steps
    .flatMap(({ paths }) => paths)
    .filter(({ path, access }) => access !== "name" && dirname(path) === folder);
  const accesses = new Set(uses.filter(({ path }) => path !== pattern).map(({ access }) => access));
  if (uses.some(({ access }) => !accesses.has(access))) return true;

  const names = only.paths.map(lastName);
  const pathOf = (name: string): string => `${folder === "/" ? "" : folder}/${name}`;
  if (!names.every((name) => PLAIN_NAME.test(name) && facts.files.kind(pathOf(name)) === "file")) return true;
  const words = new Set(met.words.size > 0 ? only.paths : []);
  const wild = wordGlob([...met.words].filter((glob) => !isPlainGlob(glob)));
  if ([...met.words].some((glob) => words.has(glob)) || [...words].some(wild.test)) return true;

  const differ = (test: (path: string) => boolean): boolean =>
    new Set(names.map((name) => test(pathOf(name)))).size > 1;
  const text = `${folder}/${names.join("/")}/`;
  const tellsApart = (glob: PathGlob): boolean =>
    glob.roots.some((root) => dirname(root) === folder && text.includes(`/${lastName(root)}/`)) ||
    (glob.mayDifferIn(folder, text) && differ((path) => glob.test(path)));
  const deletes = accesses.has("delete");
  return [...met.paths].some(tellsApart) || (deletes && differ((path) => facts.files.tracked(path)));
}
