// Analyzes a program held at the exec gate. Its arguments are exact, and its children are judged when they exec.

import { dirname, resolve } from "node:path/posix";
import { GateError } from "../../common/errors.js";
import { lineScope, type Scope } from "../../shell/walk/scope.js";
import { initialState } from "../../shell/walk/state.js";
import { lastName, SOME, wordsOf } from "../../shell/word.js";
import type { ExecFacts, Facts, FileFacts } from "../facts.js";
import type { PathUse, PlaceClassifier } from "../paths/place-classifier.js";
import type { SimulatedDisk } from "../paths/simulated-disk.js";
import type { ExecRequest } from "../request.js";
import { listOf } from "../rules/rule-schema.js";
import { isNamedLikeOutput, tablesFor } from "../tables/tables.js";
import { CommandAnalyzer } from "./command-analyzer.js";
import { inlineCodeOf } from "./inline-code.js";
import { applicableEntries, invocationOfArgv, isShell, programOf } from "./invocation.js";
import type { RequestStep } from "./step.js";

type Argv = readonly [string, ...string[]];
type Program = Pick<ExecRequest, "file" | "argv">;

const SINGLE_DELETIONS = 2;
const NAMELESS = /^\/memfd:/;
const DELETED = / \(deleted\)$/;
/** As in `for f in tests/*.c; do rm ${f%.c}; done`, where the glob no longer identifies the deleted files. */
const EDITS_NAMES = /\$\{\w+[%#/]|\b(basename|sed)\s/;
const IN_BIN = /\/s?bin\/[^/]+$/;

/** The script that an interpreter runs, as a command: `node bin/x a` gives `bin/x a`. */
function scriptOf(argv: readonly string[]): { argv: Argv; isFirst: boolean } | undefined {
  const invocation = invocationOfArgv(argv);
  const [script] = invocation.args.operands;
  const code = script && inlineCodeOf(invocation, undefined, () => undefined);
  if (!script || !code || code.indexes.length > 0 || !invocation.args.stopsAtOperand) return undefined;
  return { argv: [script.word.text, ...argv.slice(script.index + 2)], isFirst: script.index === 0 };
}

/**
 * The command that a program most likely is, followed by the others that it may be. The caller chooses argv[0], so it
 * counts as the real name only if /usr/bin has the same file under that name, as for a multi-call binary.
 */
function identitiesOf(
  { file: given, argv }: Program,
  cwd: string,
  exec: Pick<ExecFacts, "canChange">,
  disk: SimulatedDisk,
): Argv[] {
  const file = given.replace(DELETED, "");
  const [first = file, ...args] = argv;
  const called = lastName(first).replace(/^-/, "");
  const isFixed = !exec.canChange(file);
  const real = isFixed ? lastName(file) : file;
  const isAlias = isFixed && called !== real && disk.resolve(`/usr/bin/${called}`) === file;
  const [name, other] = isAlias ? [called, real] : [real, called];
  const program: Argv = [name, ...args];
  const isSame = lastName(name) === other || [name, other].every((one) => isShell(invocationOfArgv([one])));
  const others: Argv[] = isSame ? [] : [[other, ...args]];

  const script = scriptOf(program);
  if (!script) return [program, ...others];
  const [path, ...rest] = script.argv;
  const asScript: Argv = [lastName(path), ...rest];
  const isInstalled =
    isFixed && script.isFirst && IN_BIN.test(path) && !exec.canChange(disk.resolve(resolve(cwd, path)) ?? cwd);
  return isInstalled ? [asScript, program, ...others] : [program, asScript, ...others];
}

/** Whether the step runs in the held process. That includes wrappers that do not exec, such as busybox. */
const isHeldProcess = ({ scope }: RequestStep): boolean =>
  scope.via.every((name) => tablesFor(name).wrapper.some((entry) => entry.in_process));

/** Whether the step does something that the exec gate will not see when the step's own program starts. */
const isInvisibleToGate = ({ scope, downloaded, inputs, kind }: RequestStep): boolean =>
  scope.host !== undefined || downloaded || (kind === "command" && inputs.length > 0) || scope.via[0] === "find";

/**
 * Whether a loop or `xargs` deletes a pattern's matches, which the gate would see as one harmless file at a time. A
 * bare `*` does not count, because a long list of names is summarized as one.
 */
const deletesOneByOne = ({ words, paths, cwds }: RequestStep): boolean =>
  cwds.length === 1 &&
  words.every(({ pattern }) => pattern === undefined) &&
  paths.some(({ access, path }) => access === "delete" && path.includes(SOME) && path !== `${cwds[0]}/${SOME}`);

/** A script may delete a file or two. If it keeps deleting tracked files one at a time, that counts as `many`. */
function withRepeatedDeletion(step: RequestStep, use: PathUse, files: FileFacts, exec: ExecFacts): RequestStep {
  if (!files.tracked(use.path)) return step;
  const gone = [...exec.deletedSingly].filter((path) => files.kind(path) === "absent");
  if (gone.length < SINGLE_DELETIONS) {
    exec.deletedSingly.add(use.path);
    return step;
  }
  return { ...step, paths: step.paths.map((other) => (other === use ? { ...use, many: true } : other)) };
}

/**
 * Globs are already expanded at exec. Deleted files that the agent's command did not name count as `many` if git tracks
 * several of them, or if deleting them empties their directory.
 */
function withUnnamedFiles(step: RequestStep, { files }: Facts, exec: ExecFacts): RequestStep {
  const single = step.paths.filter(({ access, many, remote }) => access === "delete" && !many && !remote);
  if (single.length === 0) return step;
  const named = new Set(exec.command.split(/[\s/"';&|()]+/));
  const older = single.filter(({ path }) => !named.has(lastName(path)) && exec.containsOlderWork(path));
  if (older.length < 2) return older[0] ? withRepeatedDeletion(step, older[0], files, exec) : step;
  const deleted = new Set(single.map(({ path }) => path));
  const remains = (path: string): boolean =>
    !deleted.has(path) && !lastName(path).startsWith(".") && files.kind(path) === "file";
  const directories = [...new Set(older.map(({ path }) => dirname(path)))].filter(
    (directory) => !isNamedLikeOutput(lastName(directory)),
  );
  const emptied = new Set(
    directories.filter((directory) => !files.names(directory)?.some((name) => remains(`${directory}/${name}`))),
  );
  const lost = new Set(older.filter(({ path }) => emptied.has(dirname(path)) || files.tracked(path)));
  if (lost.size < 2) return step;
  return { ...step, paths: step.paths.map((use) => (lost.has(use) ? { ...use, many: true } : use)) };
}

/** Whether any rule or table entry names this program. */
function isKnown(name: string, { rules }: Facts["policy"]): boolean {
  const program = programOf(name);
  const { others, bySubcommand } = rules.onProgram(program);
  return (
    [others, ...bySubcommand.values()].some((filed) => filed.some(({ definition }) => definition.program)) ||
    Object.values(tablesFor(program)).some((entries) => entries.length > 0)
  );
}

function analyzeIdentity(argv: Argv, isTentative: boolean, analysis: CommandAnalyzer, scope: Scope): void {
  const state = initialState([analysis.facts.cwd], analysis.home, analysis.budget);
  const within = { ...scope, nested: true, tentative: isTentative };
  const command = { words: wordsOf(argv), assignments: [], redirects: [], state, scope: within };
  analysis.withinBudget(within, () => analysis.run(command));
}

export function analyzeExec(request: ExecRequest, facts: Facts, analysis: CommandAnalyzer, scope: Scope): void {
  const { exec, cwd } = facts;
  if (!exec) throw new Error("a program cannot be judged without the facts of its exec");
  if (NAMELESS.test(request.file)) analysis.report("nameless-program", scope);
  for (const [index, argv] of identitiesOf(request, cwd, exec, analysis.disk).entries()) {
    if (index === 0 || isKnown(argv[0], facts.policy)) analyzeIdentity(argv, index > 0, analysis, scope);
  }
  analysis.steps = analysis.steps.flatMap((step) => {
    if (isHeldProcess(step)) return withUnnamedFiles({ ...step, variables: exec.variables }, facts, exec);
    const addsUp = deletesOneByOne(step) && !request.argv.some((text) => EDITS_NAMES.test(text));
    if (!isInvisibleToGate(step) && !addsUp) return [];
    return step.scope.host === undefined ? { ...step, scope: { ...step.scope, tentative: true } } : step;
  });
  // A parse error is ignored, since each program is still judged at its own exec. The quick pass's limits are too low
  // for scripts.
  analysis.diagnostics = analysis.diagnostics.filter(({ diagnostic, scope: { host, via } }) =>
    diagnostic === "too-complex"
      ? !analysis.needsExactPass
      : diagnostic === "fork-bomb" || host !== undefined || via.length === 0,
  );
}

/** The commands that a running process may be. */
export interface RunningProgram {
  /** The one that it is, if known. An interpreter is its script only if that is installed. */
  readonly certain: readonly RequestStep[];
  readonly possible: readonly RequestStep[];
  /** False if the process is not known, or its arguments could not all be analyzed. */
  readonly isComplete: boolean;
  readonly places: PlaceClassifier;
}

/** Without the exec gate's facts, only the system's programs count as installed. */
const SYSTEM_ONLY = { canChange: (path: string): boolean => !/^\/(usr|s?bin)\//.test(path) };

/** An empty `file` stands for a process that is not known. */
export function analyzeRunningProgram(program: Program, facts: Facts): RunningProgram {
  const length = program.argv.reduce((sum, text) => sum + text.length, 0);
  const analysis = new CommandAnalyzer(facts, length, { isExact: false });
  let isComplete = program.file !== "";
  try {
    const identities = isComplete ? identitiesOf(program, facts.cwd, facts.exec ?? SYSTEM_ONLY, analysis.disk) : [];
    for (const [index, argv] of identities.entries()) analyzeIdentity(argv, index > 0, analysis, lineScope(0));
  } catch (error) {
    if (!(error instanceof GateError)) throw error;
    isComplete = false;
  }
  const possible = analysis.steps.filter((step) => step.kind === "command" && isHeldProcess(step));
  const certain = possible.filter(({ scope }) => !scope.tentative && scope.via.length === 0);
  return { certain, possible, isComplete: isComplete && !analysis.budget.isIncomplete, places: analysis.places };
}

/** Whether `argv` does its work by starting its own program again, as `git stash` does. Those helpers share its verdict. */
export function sharesVerdictWithHelpers(argv: readonly string[]): boolean {
  const { tables, args } = invocationOfArgv(argv);
  return applicableEntries(tables.helpers, args).length > 0;
}

/** The ids of the rules whose loss `argv` prevents by making a backup. */
export function rulesBackedUpBy(argv: readonly string[]): string[] {
  const { backup } = tablesFor(programOf(argv[0] ?? ""));
  if (backup.length === 0) return [];
  return applicableEntries(backup, invocationOfArgv(argv).args).flatMap(({ entry }) => listOf(entry.covers));
}

/** Whether the tables say that `argv` needs more than a sandbox gives. */
export function hasNeeds(argv: readonly string[]): boolean {
  const { tables, args } = invocationOfArgv(argv);
  const script = scriptOf(argv);
  return applicableEntries(tables.needs, args).length > 0 || (!!script && hasNeeds(script.argv));
}
