import type { RE2JS } from "re2js";
import { linearPattern } from "../../common/re2.js";
import { isUnknown } from "../../shell/word.js";
import { wordGlob } from "../../shell/word-glob.js";
import type { Remote, UpstreamCall } from "../request.js";
import { type Conditions, listOf, type PathCondition, type RuleDefinition } from "../rule-schema.js";
import { namesOfTool } from "../tool-names.js";
import { flagTest, subcommandTest, testWord } from "./argument-tests.js";
import { PathGlob } from "./path-glob.js";
import type { Layout, PathUse, Places } from "./places.js";
import type { Step } from "./step.js";
import { tablesFor } from "./tables.js";
import { leavesOf, valuesAt } from "./tool-arguments.js";
import { allOf, anyOf, MAYBE, NO, not, once, type Truth, truthOf, YES } from "./truth.js";

export interface Caller {
  readonly tool: string;
  readonly principal: string;
  readonly unconfined: boolean;
  readonly places: Places;
  /** Where its terminal is, if not on this machine. */
  readonly remote?: Remote;
  readonly isOnDevice?: (glob: string) => boolean;
  readonly upstream?: UpstreamCall;
  readonly hasJudgedArguments?: boolean;
}

interface Trial {
  readonly step: Step;
  readonly caller: Caller;
  /** A match would let the command run, so nothing doubtful may count towards it. */
  readonly lifts: boolean;
  /** An unknown argument is taken to be possibly any option or operand. */
  readonly speculate: boolean;
  /** An unknown path is taken to be possibly anywhere. */
  readonly wary: boolean;
  /** Filled in by the tests. */
  subcommandLength: number;
  readonly paths: PathUse[];
}

type Test = (trial: Trial) => Truth;

/** Where a program that an `allow` rule names must be, if it is started by its path. */
const SYSTEM_PROGRAM = /^(\/(usr\/)?(local\/)?s?bin\/)?[^/]+$/;

const pathGlobs = (globs: readonly string[], layout: Pick<Layout, "home" | "workspace">): PathGlob[] =>
  globs.map((glob) => new PathGlob(glob.startsWith("**/") ? `/${glob}` : glob, layout, false));

const textsOf = once((step: Step): string[] => {
  const args = step.kind === "typed" ? [] : step.words.slice(1).map((word) => word.text);
  return [...args, ...(args.length > 1 ? [args.join(" ")] : []), ...step.inputs];
});

function programTest(globs: readonly string[]): (trial: Pick<Trial, "step" | "lifts">) => Truth {
  const names = wordGlob(globs.filter((glob) => !glob.includes("/")).map((glob) => glob.toLowerCase()));
  const paths = wordGlob(globs.filter((glob) => glob.includes("/")));
  return ({ step, lifts }) => {
    const typed = step.words[0]?.text;
    if (typed === undefined) return NO;
    return truthOf(
      paths.test(typed) ||
        (names.test(step.program) && (!lifts || step.kind === "typed" || SYSTEM_PROGRAM.test(typed))),
    );
  };
}

const programTestOf = once(({ program }: Conditions) => programTest(listOf(program)));

/** Whether `program` is given and names the step's. */
export const isAboutProgram = (conditions: Conditions, step: Step, lifts: boolean): boolean =>
  programTestOf(conditions)({ step, lifts }) === YES;

/** Its `glob` and its `except`. */
export const pathGlobsOf: (condition: PathCondition) => (layout: Layout) => PathGlob[][] = once(
  ({ glob, except }: PathCondition) =>
    once((layout: Layout) => [glob, except].map((globs) => pathGlobs(listOf(globs), layout))),
);

function pathTest(condition: PathCondition): Test {
  const accesses = listOf(condition.access);
  const within = listOf(condition.in);
  const globsFor = pathGlobsOf(condition);
  return ({ step, caller: { places }, wary, paths }) => {
    let best: Truth = NO;
    if (step.paths.length === 0) return best;
    const [globs = [], excepted = []] = globsFor(places.layout);
    for (const use of step.paths) {
      if (accesses.length > 0 && !accesses.includes(use.access)) continue;
      if (condition.many !== undefined && condition.many !== use.many) continue;
      let truth: Truth = use.unknown && (condition.glob || condition.many !== undefined) ? MAYBE : YES;
      if (
        condition.glob &&
        !(use.unknown && wary) &&
        !globs.some((glob) => glob.test(use.path) || (use.spelled !== use.path && glob.test(use.spelled)))
      )
        continue;
      if (!use.unknown && excepted.some((glob) => glob.test(use.path))) continue;
      if (condition.in)
        truth = Math.min(
          truth,
          anyOf(within, (place) => places.isIn(use, place, wary)),
        ) as Truth;
      if (truth !== NO) paths.push(use);
      if (truth > best) best = truth;
    }
    return best;
  };
}

function envTest(globs: readonly string[]): Test {
  const tests = globs.map((glob) => {
    const [name = "", ...value] = glob.split("=");
    return { name: wordGlob([name]), value: wordGlob([value.length > 0 ? value.join("=") : "*"]) };
  });
  return ({ step, speculate }) =>
    anyOf(step.variables(), ([name, value]) =>
      anyOf(tests, (test) => (test.name.test(name) ? testWord(test.value, value, speculate) : NO)),
    );
}

function wordsTest(globs: readonly string[], wordsOf: (trial: Trial) => readonly string[]): Test {
  const glob = wordGlob(globs);
  return (trial) => anyOf(wordsOf(trial), (text) => testWord(glob, text, trial.speculate));
}

function hostTest(globs: readonly string[]): Test {
  const glob = wordGlob(globs.map((one) => one.toLowerCase()));
  return ({ step: { scope }, caller: { remote } }) =>
    scope.host === undefined || (remote?.kind === "serial" && remote.device === scope.host)
      ? NO
      : testWord(glob, scope.host.toLowerCase(), true);
}

function flagsTest(spellings: readonly string[]): Test {
  const test = flagTest(spellings);
  return ({ step, speculate }) => test(step.args, speculate);
}

const valuesOf = once((call: UpstreamCall): string[] => leavesOf(call.arguments));

const argumentsOf = ({ step, caller }: Trial): string[] =>
  step.kind === "argument" && caller.upstream
    ? valuesOf(caller.upstream)
    : step.words.slice(1).map((word) => word.text);

/** One bad value is enough to stop a call, and only all of them being good lets it through. */
function namedArgumentTest(name: string, globs: readonly string[]): Test {
  const glob = wordGlob(globs);
  return ({ caller: { upstream }, lifts }) => {
    const values = upstream ? valuesAt(upstream.arguments, name) : [];
    return truthOf(values.length > 0 && values[lifts ? "every" : "some"]((value) => glob.test(value)));
  };
}

/** A server chooses its tool's other spellings, so they never count towards letting it through. */
const toolNamesOf = ({ caller: { tool, upstream }, lifts }: Trial): readonly string[] =>
  upstream && !lifts ? [tool, ...upstream.aliases] : namesOfTool(tool);

const operandCount = ({ step, subcommandLength }: Trial): number => step.args.operands.length - subcommandLength;

function inputTest(patterns: readonly string[]): Test {
  let compiled: RE2JS[] | undefined;
  return (trial) => {
    const { step, lifts } = trial;
    const texts = step.kind === "argument" ? argumentsOf(trial) : textsOf(step);
    if (texts.length === 0) return NO;
    compiled ??= patterns.map(linearPattern);
    if (compiled.some((pattern) => texts.some((text) => pattern.test(text)))) return YES;
    if (lifts || !step.code.some((text) => isUnknown(text.trim().charAt(0)))) return NO;
    // A filter's script often starts with a variable, as in `sed "${line}p"`.
    return tablesFor(step.program).interpreter.some(({ filter }) => filter) ? NO : MAYBE;
  };
}

function scriptTest(patterns: readonly string[]): Test {
  const compiled = patterns.map(linearPattern);
  const test = (text: string): Truth =>
    isUnknown(text) ? MAYBE : truthOf(compiled.some((pattern) => pattern.test(text)));
  return ({ step }) => (step.code.length === 0 ? NO : allOf(step.code, test));
}

/** Cheap tests first. `operands` and their counts need `subcommand` to have run. */
const testsOf = once((conditions: Conditions): Test[] => {
  const { program, subcommand, flags, args, operands, min_operands, max_operands, input, path, env } = conditions;
  const { tool, principal, unconfined, downloaded, remote, host, device, via } = conditions;
  const tests: Test[] = [];
  if (program) tests.push(programTestOf(conditions));
  if (tool) tests.push(wordsTest(listOf(tool), toolNamesOf));
  const annotations = listOf(conditions.annotation);
  if (annotations.length > 0)
    tests.push(({ caller }) => truthOf(annotations.some((one) => caller.upstream?.annotations.includes(one))));
  if (conditions.judged_arguments !== undefined)
    tests.push(({ caller }) => truthOf(caller.hasJudgedArguments === conditions.judged_arguments));
  for (const [name, globs] of Object.entries(conditions.arguments ?? {}))
    tests.push(namedArgumentTest(name, listOf(globs).map(String)));
  if (principal) tests.push(wordsTest(listOf(principal), ({ caller }) => [caller.principal]));
  if (unconfined !== undefined) tests.push(({ caller }) => truthOf(caller.unconfined === unconfined));
  if (downloaded !== undefined) tests.push(({ step }) => truthOf(step.downloaded === downloaded));
  if (remote !== undefined) tests.push(({ step }) => truthOf((step.scope.host !== undefined) === remote));
  if (via) tests.push(wordsTest(listOf(via), ({ step }) => step.scope.via));
  if (host) tests.push(hostTest(listOf(host)));
  if (device) tests.push(({ caller }) => truthOf(listOf(device).some((glob) => caller.isOnDevice?.(glob))));
  if (subcommand) {
    const test = subcommandTest(listOf(subcommand));
    tests.push((trial) => {
      const { truth, length } = test(trial.step.args, !trial.lifts, trial.speculate);
      trial.subcommandLength = length;
      return truth;
    });
  }
  for (const spellings of [...(flags ? [flags] : []), ...(conditions.all_flags ?? [])])
    tests.push(flagsTest(listOf(spellings)));
  for (const globs of [...(args ? [args] : []), ...(conditions.all_args ?? [])])
    tests.push(wordsTest(listOf(globs), argumentsOf));
  if (operands) {
    const after = (trial: Trial): string[] =>
      trial.step.args.operands.slice(trial.subcommandLength).map(({ word }) => word.text);
    tests.push(wordsTest(listOf(operands), after));
  }
  if (min_operands !== undefined) tests.push((trial) => truthOf(operandCount(trial) >= min_operands));
  if (max_operands !== undefined) tests.push((trial) => truthOf(operandCount(trial) <= max_operands));
  if (env) tests.push(envTest(listOf(env)));
  if (path) tests.push(pathTest(path));
  if (input) tests.push(inputTest(listOf(input)));
  if (conditions.script) tests.push(scriptTest(listOf(conditions.script)));
  return tests;
});

/** A rule as it applies to text whose reader is not known. */
const withoutReader = once(
  ({ input, tool, principal, device }: RuleDefinition): Conditions => ({ input, tool, principal, device }),
);

/** In a remote terminal it is still known where the text goes. */
const withoutRemoteReader = once(
  (rule: RuleDefinition): Conditions => ({ ...withoutReader(rule), host: rule.host, remote: rule.remote }),
);

/** The help of a script, or of a program that is handed code or paths to act on, is not known to be harmless. */
const onlyHelps = (rule: RuleDefinition, step: Step): boolean =>
  step.args.help &&
  !(rule.path || rule.input || rule.script || rule.downloaded) &&
  SYSTEM_PROGRAM.test(step.words[0]?.text ?? "") &&
  !/\.\w*(sh|py|js|rb|pl)$/.test(step.program);

export interface Finding {
  readonly truth: Truth;
  readonly paths: readonly PathUse[];
}

const NOTHING: Finding = { truth: NO, paths: [] };

/**
 * An unknown argument could be a shipped rule's option only where the subcommand is already the rule's: otherwise every
 * `curl "$url"` would ask. For a person's own rule, naming the program is enough.
 */
export function tryRule(rule: RuleDefinition, shipped: boolean, step: Step, caller: Caller): Finding {
  const lifts = rule.decision === "allow";
  if (!lifts && onlyHelps(rule, step)) return NOTHING;
  const speculate = !lifts && (rule.subcommand !== undefined || (!shipped && rule.program !== undefined));
  const trial: Trial = { step, caller, lifts, speculate, wary: false, subcommandLength: 0, paths: [] };
  const anyReader = step.kind === "typed" && step.program === "";
  const known = anyReader ? (caller.remote ? withoutRemoteReader : withoutReader)(rule) : rule;
  const holds = allOf(testsOf(known), (test) => test(trial));
  if (holds === NO) return NOTHING;
  const excused = anyOf(listOf(rule.unless), (conditions) => {
    const exception: Trial = { ...trial, lifts: !lifts, speculate: lifts, wary: lifts, paths: [] };
    return allOf(testsOf(conditions), (test) => test(exception));
  });
  return { truth: Math.min(holds, not(excused)) as Truth, paths: trial.paths };
}
