import type { RE2JS } from "re2js";
import { compileRe2 } from "../../common/text/re2.js";
import { isUnknown } from "../../shell/word.js";
import { alternativesOf, wordGlob } from "../../shell/word-glob.js";
import { flagTest, subcommandTest, testWord } from "../analyze/argument-matchers.js";
import type { RequestStep } from "../analyze/step.js";
import { leavesOf, valuesAt } from "../analyze/upstream-arguments.js";
import { memoize } from "../memoize.js";
import { PathGlob } from "../paths/path-glob.js";
import { matchesUse, type PathLayout, type PathUse, type PlaceClassifier } from "../paths/place-classifier.js";
import type { Remote, UpstreamCall } from "../request.js";
import { type Conditions, listOf, type PathCondition, type RuleDefinition } from "../rules/rule-schema.js";
import { globsOf } from "../tables/autorun-table.js";
import { tablesFor } from "../tables/tables.js";
import { namesOfTool } from "../tool-names.js";
import { allOf, and, anyOf, MAYBE, NO, not, type Truth, truthOf, YES } from "../truth.js";

export interface MatchContext {
  readonly tool: string;
  readonly principal: string;
  readonly unconfined: boolean;
  readonly places: PlaceClassifier;
  /** The terminal's host or device, if it is remote. */
  readonly remote?: Remote;
  readonly isOnDevice?: (glob: string) => boolean;
  readonly upstream?: UpstreamCall;
  readonly hasJudgedArguments?: boolean;
}

interface MatchAttempt {
  readonly step: RequestStep;
  readonly context: MatchContext;
  /** A match would let the command run, so nothing uncertain may count towards it. */
  readonly permits: boolean;
  /** An unknown argument may be any option or operand. */
  readonly speculate: boolean;
  /** An unknown path may be anywhere. */
  readonly unknownPathsMatch?: boolean;
  /** This and `paths` are outputs, which the condition tests fill in. */
  subcommandLength: number;
  readonly paths: PathUse[];
}

type ConditionTest = (attempt: MatchAttempt) => Truth;

/** If a program is started by its path, an `allow` rule matches it only in these directories. */
const SYSTEM_PROGRAM = /^(\/(usr\/)?(local\/)?s?bin\/)?[^/]+$/;

const pathGlobs = (globs: readonly string[], layout: Pick<PathLayout, "home" | "workspace">): PathGlob[] =>
  globs.map((glob) => new PathGlob(glob.startsWith("**/") ? `/${glob}` : glob, layout, false));

const textsOf = memoize((step: RequestStep): string[] => {
  const args = step.kind === "typed" ? [] : step.words.slice(1).map((word) => word.text);
  return [...args, ...(args.length > 1 ? [args.join(" ")] : []), ...step.inputs];
});

function programTest(globs: readonly string[]): (attempt: Pick<MatchAttempt, "step" | "permits">) => Truth {
  const names = wordGlob(globs.filter((glob) => !glob.includes("/")).map((glob) => glob.toLowerCase()));
  const paths = wordGlob(globs.filter((glob) => glob.includes("/")));
  return ({ step, permits }) => {
    const typed = step.words[0]?.text;
    if (typed === undefined) return NO;
    return truthOf(
      paths.test(typed) ||
        (names.test(step.program) && (!permits || step.kind === "typed" || SYSTEM_PROGRAM.test(typed))),
    );
  };
}

const programTestOf = memoize(({ program }: Conditions) => programTest(listOf(program)));

/** Whether the conditions have a `program` that matches the step's. */
export const namesProgram = (conditions: Conditions, step: RequestStep, permits: boolean): boolean =>
  programTestOf(conditions)({ step, permits }) === YES;

/** The compiled `glob` and `except` lists of a path condition. */
export const pathGlobsOf: (condition: PathCondition) => (layout: PathLayout) => PathGlob[][] = memoize(
  (path: PathCondition) =>
    memoize((layout: PathLayout) => [globsOf(path), listOf(path.except)].map((globs) => pathGlobs(globs, layout))),
);

function pathTest(condition: PathCondition): ConditionTest {
  const accesses = listOf(condition.access);
  const within = listOf(condition.in);
  const globsFor = pathGlobsOf(condition);
  return ({ step, context: { places }, unknownPathsMatch = false, paths }) => {
    let best: Truth = NO;
    if (step.paths.length === 0) return best;
    const [globs = [], excepted = []] = globsFor(places.layout);
    for (const use of step.paths) {
      if (accesses.length > 0 && !accesses.includes(use.access)) continue;
      if (condition.many !== undefined && condition.many !== use.many) continue;
      if (globs.length > 0 && !(use.unknown && unknownPathsMatch) && !globs.some((glob) => matchesUse(glob, use)))
        continue;
      if (!use.unknown && excepted.some((glob) => glob.test(use.path))) continue;
      const placed = condition.in ? anyOf(within, (place) => places.isIn(use, place, unknownPathsMatch)) : YES;
      const truth = and(placed, use.unknown && (globs.length > 0 || condition.many !== undefined) ? MAYBE : YES);
      if (truth !== NO) paths.push(use);
      if (truth > best) best = truth;
    }
    return best;
  };
}

function envTest(globs: readonly string[]): ConditionTest {
  const tests = globs.map((glob) => {
    const [name = "", ...value] = glob.split("=");
    return { name: wordGlob([name]), value: wordGlob([value.length > 0 ? value.join("=") : "*"]) };
  });
  return ({ step, speculate }) =>
    anyOf(step.variables(), ([name, value]) =>
      anyOf(tests, (test) => (test.name.test(name) ? testWord(test.value, value, speculate) : NO)),
    );
}

function wordsTest(globs: readonly string[], wordsOf: (attempt: MatchAttempt) => readonly string[]): ConditionTest {
  const glob = wordGlob(globs);
  return (attempt) => anyOf(wordsOf(attempt), (text) => testWord(glob, text, attempt.speculate));
}

function hostTest(globs: readonly string[]): ConditionTest {
  const glob = wordGlob(globs.map((one) => one.toLowerCase()));
  return ({ step: { scope }, context: { remote } }) =>
    scope.host === undefined || (remote?.kind === "serial" && remote.device === scope.host)
      ? NO
      : testWord(glob, scope.host.toLowerCase(), true);
}

function flagsTest(spellings: readonly string[]): ConditionTest {
  const test = flagTest(spellings);
  return ({ step, speculate }) => test(step.args, speculate);
}

const valuesOf = memoize((call: UpstreamCall): string[] => leavesOf(call.arguments));

const argumentsOf = ({ step, context }: MatchAttempt): string[] =>
  step.kind === "argument" && context.upstream
    ? valuesOf(context.upstream)
    : step.words.slice(1).map((word) => word.text);

/** One matching value is enough to stop a call, but all values must match to allow it. */
function namedArgumentTest(name: string, globs: readonly string[]): ConditionTest {
  const glob = wordGlob(globs);
  return ({ context: { upstream }, permits }) => {
    const values = upstream ? valuesAt(upstream.arguments, name) : [];
    return truthOf(values.length > 0 && values[permits ? "every" : "some"]((value) => glob.test(value)));
  };
}

/** A server chooses its tool's aliases, so they never count towards allowing it. */
const toolNamesOf = ({ context: { tool, upstream }, permits }: MatchAttempt): readonly string[] =>
  upstream && !permits ? [tool, ...upstream.aliases] : namesOfTool(tool);

const operandsLeft = ({ step, subcommandLength }: MatchAttempt): number => step.args.operands.length - subcommandLength;

function inputTest(patterns: readonly string[]): ConditionTest {
  let compiled: RE2JS[] | undefined;
  return (attempt) => {
    const { step, permits } = attempt;
    const texts = step.kind === "argument" ? argumentsOf(attempt) : textsOf(step);
    if (texts.length === 0) return NO;
    compiled ??= patterns.map(compileRe2);
    if (compiled.some((pattern) => texts.some((text) => pattern.test(text)))) return YES;
    if (permits || !step.code.some((text) => isUnknown(text.trim().charAt(0)))) return NO;
    // A filter's script often starts with a variable, as in `sed "${line}p"`.
    return tablesFor(step.program).interpreter.some(({ filter }) => filter) ? NO : MAYBE;
  };
}

function scriptTest(patterns: readonly string[]): ConditionTest {
  const compiled = patterns.map(compileRe2);
  const test = (text: string): Truth =>
    isUnknown(text) ? MAYBE : truthOf(compiled.some((pattern) => pattern.test(text)));
  return ({ step }) => (step.code.length === 0 ? NO : allOf(step.code, test));
}

/** Cheap tests come first. The operand tests depend on the `subcommand` test having run. */
const testsOf = memoize((conditions: Conditions): ConditionTest[] => {
  const { program, subcommand, flags, args, operands, min_operands, max_operands, input, path, env } = conditions;
  const { tool, principal, unconfined, downloaded, remote, host, device, via } = conditions;
  const tests: ConditionTest[] = [];
  if (program) tests.push(programTestOf(conditions));
  if (tool) tests.push(wordsTest(listOf(tool), toolNamesOf));
  const annotations = listOf(conditions.annotation);
  if (annotations.length > 0)
    tests.push(({ context }) => truthOf(annotations.some((one) => context.upstream?.annotations.includes(one))));
  if (conditions.judged_arguments !== undefined)
    tests.push(({ context }) => truthOf(context.hasJudgedArguments === conditions.judged_arguments));
  for (const [name, globs] of Object.entries(conditions.arguments ?? {}))
    tests.push(namedArgumentTest(name, listOf(globs).map(String)));
  if (principal) tests.push(wordsTest(listOf(principal), ({ context }) => [context.principal]));
  if (unconfined !== undefined) tests.push(({ context }) => truthOf(context.unconfined === unconfined));
  if (downloaded !== undefined) tests.push(({ step }) => truthOf(step.downloaded === downloaded));
  if (remote !== undefined) tests.push(({ step }) => truthOf((step.scope.host !== undefined) === remote));
  if (via) tests.push(wordsTest(listOf(via), ({ step }) => step.scope.via));
  if (host) tests.push(hostTest(listOf(host)));
  if (device) tests.push(({ context }) => truthOf(listOf(device).some((glob) => context.isOnDevice?.(glob))));
  if (subcommand) {
    const test = subcommandTest(listOf(subcommand));
    tests.push((attempt) => {
      const { truth, operandCount } = test(attempt.step.args, !attempt.permits, attempt.speculate);
      attempt.subcommandLength = operandCount;
      return truth;
    });
  }
  for (const spellings of [...(flags ? [flags] : []), ...(conditions.all_flags ?? [])])
    tests.push(flagsTest(listOf(spellings)));
  for (const globs of [...(args ? [args] : []), ...(conditions.all_args ?? [])])
    tests.push(wordsTest(listOf(globs), argumentsOf));
  if (operands) {
    const after = (attempt: MatchAttempt): string[] =>
      attempt.step.args.operands.slice(attempt.subcommandLength).map(({ word }) => word.text);
    tests.push(wordsTest(listOf(operands), after));
  }
  if (min_operands !== undefined) tests.push((attempt) => truthOf(operandsLeft(attempt) >= min_operands));
  if (max_operands !== undefined) tests.push((attempt) => truthOf(operandsLeft(attempt) <= max_operands));
  if (env) tests.push(envTest(listOf(env)));
  if (path) tests.push(pathTest(path));
  if (input) tests.push(inputTest(listOf(input)));
  if (conditions.script) tests.push(scriptTest(listOf(conditions.script)));
  return tests;
});

/** For a step whose words are all known. */
export function meetsConditions(
  conditions: Conditions,
  step: RequestStep,
  context: MatchContext,
  permits: boolean,
): boolean {
  const attempt: MatchAttempt = { step, context, permits, speculate: false, subcommandLength: 0, paths: [] };
  return allOf(testsOf(conditions), (test) => test(attempt)) > (permits ? MAYBE : NO);
}

/** The conditions that still apply to typed text whose reader is unknown. */
const withoutReader = memoize(
  ({ input, tool, principal, device }: RuleDefinition): Conditions => ({ input, tool, principal, device }),
);

/** In a remote terminal, the conditions on the host apply too. */
const withoutRemoteReader = memoize(
  (rule: RuleDefinition): Conditions => ({ ...withoutReader(rule), host: rule.host, remote: rule.remote }),
);

/** `--help` is harmless only for an installed program that is not a script, under a rule that is not about code or paths. */
const onlyPrintsHelp = (rule: RuleDefinition, step: RequestStep): boolean =>
  step.args.asksForHelp &&
  !(rule.path || rule.input || rule.script || rule.downloaded) &&
  SYSTEM_PROGRAM.test(step.words[0]?.text ?? "") &&
  !/\.\w*(sh|py|js|rb|pl)$/.test(step.program);

export interface RuleResult {
  readonly truth: Truth;
  readonly paths: readonly PathUse[];
}

const NO_MATCH: RuleResult = { truth: NO, paths: [] };

/**
 * An unknown argument may be a shipped rule's option only if the subcommand already matches: otherwise every `curl
 * "$url"` would ask. For a custom rule, a matching program is enough.
 */
export function matchRule(
  rule: RuleDefinition,
  shipped: boolean,
  step: RequestStep,
  context: MatchContext,
): RuleResult {
  const permits = rule.decision === "allow";
  if (!permits && onlyPrintsHelp(rule, step)) return NO_MATCH;
  const speculate = !permits && (rule.subcommand !== undefined || (!shipped && rule.program !== undefined));
  const attempt: MatchAttempt = { step, context, permits, speculate, subcommandLength: 0, paths: [] };
  const anyReader = step.kind === "typed" && step.program === "";
  const applicable = anyReader ? (context.remote ? withoutRemoteReader : withoutReader)(rule) : rule;
  const matched = allOf(testsOf(applicable), (test) => test(attempt));
  if (matched === NO) return NO_MATCH;
  // An exception works in the opposite direction to its rule, so uncertainty must count the other way.
  const inverted = { permits: !permits, speculate: permits, unknownPathsMatch: permits };
  const exempted = anyOf(listOf(rule.unless), (conditions) => {
    const exception: MatchAttempt = { ...attempt, ...inverted, paths: [] };
    return allOf(testsOf(conditions), (test) => test(exception));
  });
  return { truth: and(matched, not(exempted)), paths: attempt.paths };
}

export const wordGlobsOf = ({ args, all_args, operands, subcommand }: Conditions): string[] => [
  ...[args ?? [], all_args ?? [], operands ?? []].flat(2).flatMap(alternativesOf),
  ...listOf(subcommand)
    .flatMap(alternativesOf)
    .flatMap((words) => words.split(" ")),
];
