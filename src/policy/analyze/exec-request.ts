// Reads a program that the exec gate holds. Its arguments are exact, and what it starts will be judged in turn.
import { dirname, resolve } from "node:path/posix";
import type { Scope } from "../../shell/walk/scope.js";
import { initialState } from "../../shell/walk/state.js";
import { lastName, SOME } from "../../shell/word.js";
import type { ExecFacts, Facts, FileFacts } from "../facts.js";
import type { PathUse } from "../paths/place-classifier.js";
import type { ExecRequest } from "../request.js";
import { listOf } from "../rules/rule-schema.js";
import { isNamedLikeOutput, tablesFor } from "../tables/tables.js";
import type { CommandAnalyzer } from "./command-analyzer.js";
import { inlineCodeOf } from "./inline-code.js";
import { applicableEntries, type Invocation, invocationOf, isShell, programOf } from "./invocation.js";
import type { RequestStep } from "./step.js";

type Argv = readonly [string, ...string[]];

const SINGLE_DELETIONS = 2;
const NAMELESS = /^\/memfd:/;
const DELETED = / \(deleted\)$/;
/** As in `for f in tests/*.c; do rm ${f%.c}; done`, after which a pattern no longer says which files are meant. */
const EDITS_NAMES = /\$\{\w+[%#/]|\b(basename|sed)\s/;
const IN_BIN = /\/s?bin\/[^/]+$/;

const invocationFor = ([name, ...args]: Argv): Invocation =>
  invocationOf(
    programOf(name),
    args.map((text) => ({ text })),
  );

/** The script that an interpreter was given, as the command that it stands for. */
function scriptOf(argv: Argv): { argv: Argv; isFirst: boolean } | undefined {
  const invocation = invocationFor(argv);
  const [script] = invocation.args.operands;
  const code = script && inlineCodeOf(invocation, undefined, () => undefined);
  if (!script || !code || code.indexes.length > 0 || !invocation.args.stopsAtOperand) return undefined;
  return { argv: [script.word.text, ...argv.slice(script.index + 2)], isFirst: script.index === 0 };
}

/**
 * The command that a program is, and then those that it may also be. Its first argument is the caller's to choose, so
 * that counts as its name only where the system has the same file under it, as for a multi-call binary.
 */
function identitiesOf({ file: given, argv }: ExecRequest, cwd: string, exec: ExecFacts, line: CommandAnalyzer): Argv[] {
  const file = given.replace(DELETED, "");
  const [first = file, ...args] = argv;
  const called = lastName(first).replace(/^-/, "");
  const isFixed = !exec.canChange(file);
  const real = isFixed ? lastName(file) : file;
  const isAlias = isFixed && called !== real && line.disk.resolve(`/usr/bin/${called}`) === file;
  const [name, other] = isAlias ? [called, real] : [real, called];
  const program: Argv = [name, ...args];
  const isSame = lastName(name) === other || [name, other].every((one) => isShell(invocationFor([one])));
  const others: Argv[] = isSame ? [] : [[other, ...args]];

  const script = scriptOf(program);
  if (!script) return [program, ...others];
  const [path, ...rest] = script.argv;
  const hosted: Argv = [lastName(path), ...rest];
  const isInstalled =
    isFixed && script.isFirst && IN_BIN.test(path) && !exec.canChange(line.disk.resolve(resolve(cwd, path)) ?? cwd);
  return isInstalled ? [hosted, program, ...others] : [program, hosted, ...others];
}

/** It is the held process itself, also where that loads the command with no exec, as busybox does. */
const isHeldProcess = ({ scope }: RequestStep): boolean =>
  scope.via.every((name) => tablesFor(name).wrapper.some((entry) => entry.in_process));

/** Whether the exec gate will not see for itself what a step does. */
const isInvisibleToGate = ({ scope, downloaded, inputs, kind }: RequestStep): boolean =>
  scope.host !== undefined || downloaded || (kind === "command" && inputs.length > 0) || scope.via[0] === "find";

/**
 * A loop or a feed that deletes what a pattern finds, where the gate would see one harmless file at a time. A bare `*`
 * does not count, since a long list of names is read as one.
 */
const deletesOneByOne = ({ words, paths, cwds }: RequestStep): boolean =>
  cwds.length === 1 &&
  words.every(({ pattern }) => pattern === undefined) &&
  paths.some(({ access, path }) => access === "delete" && path.includes(SOME) && path !== `${cwds[0]}/${SOME}`);

/** A script may replace a file or two. One that goes on to take tracked files one at a time is deleting many. */
function withRepeatedDeletion(
  step: RequestStep,
  use: PathUse | undefined,
  files: FileFacts,
  exec: ExecFacts,
): RequestStep {
  if (!use || !files.tracked(use.path)) return step;
  const gone = [...exec.deletedSingly].filter((path) => files.kind(path) === "absent");
  if (gone.length < SINGLE_DELETIONS) {
    exec.deletedSingly.add(use.path);
    return step;
  }
  return { ...step, paths: step.paths.map((other) => (other === use ? { ...use, many: true } : other)) };
}

/**
 * A shell has expanded any glob by now. Files that the agent did not name count as many if git tracks several, or if
 * they are all that their folder holds.
 */
function withUnnamedFiles(step: RequestStep, { files }: Facts, exec: ExecFacts): RequestStep {
  const single = step.paths.filter(({ access, many, remote }) => access === "delete" && !many && !remote);
  if (single.length === 0) return step;
  const named = new Set(exec.command.split(/[\s/"';&|()]+/));
  const old = single.filter(({ path }) => !named.has(lastName(path)) && exec.containsOlderWork(path));
  if (old.length < 2) return withRepeatedDeletion(step, old[0], files, exec);
  const going = new Set(single.map(({ path }) => path));
  const stays = (path: string): boolean =>
    !going.has(path) && !lastName(path).startsWith(".") && files.kind(path) === "file";
  const folders = [...new Set(old.map(({ path }) => dirname(path)))].filter(
    (folder) => !isNamedLikeOutput(lastName(folder)),
  );
  const emptied = new Set(folders.filter((folder) => !files.names(folder)?.some((name) => stays(`${folder}/${name}`))));
  const lost = new Set(old.filter(({ path }) => emptied.has(dirname(path)) || files.tracked(path)));
  if (lost.size < 2) return step;
  return { ...step, paths: step.paths.map((use) => (lost.has(use) ? { ...use, many: true } : use)) };
}

/** Whether a rule or a table says anything of a program by this name that it does not say of all. */
function isKnown(name: string, { rules }: Facts["policy"]): boolean {
  const program = programOf(name);
  const { others, bySubcommand } = rules.onProgram(program);
  return (
    [others, ...bySubcommand.values()].some((filed) => filed.some(({ definition }) => definition.program)) ||
    Object.values(tablesFor(program)).some((entries) => entries.length > 0)
  );
}

export function analyzeExec(request: ExecRequest, facts: Facts, line: CommandAnalyzer, scope: Scope): void {
  const { exec, cwd, home } = facts;
  if (!exec) throw new Error("a program cannot be judged without the facts of its exec");
  if (NAMELESS.test(request.file)) line.report("nameless-program", scope);
  const state = initialState([cwd], home, line.budget);
  for (const [index, argv] of identitiesOf(request, cwd, exec, line).entries()) {
    if (index > 0 && !isKnown(argv[0], facts.policy)) continue;
    const words = argv.map((text) => ({ text }));
    const within = { ...scope, nested: true, tentative: index > 0 };
    line.withinBudget(within, () => line.run({ words, assignments: [], redirects: [], state, scope: within }));
  }
  const steps = line.steps.flatMap((step) => {
    if (isHeldProcess(step)) return withUnnamedFiles({ ...step, variables: exec.variables }, facts, exec);
    const addsUp = deletesOneByOne(step) && !request.argv.some((text) => EDITS_NAMES.test(text));
    if (!isInvisibleToGate(step) && !addsUp) return [];
    return step.scope.host === undefined ? { ...step, scope: { ...step.scope, tentative: true } } : step;
  });
  // Of a script that does not parse, each program still comes by itself. The quick pass's limits suit typed lines only.
  const concerns = line.diagnostics.filter(({ concern, scope: { host, via } }) =>
    concern === "too-complex"
      ? !line.needsExactPass
      : concern === "fork-bomb" || host !== undefined || via.length === 0,
  );
  line.keepOnly(steps, concerns);
}

/** Whether the programs of its own name that `argv` starts are only its way of doing what it was judged for. */
export function sharesVerdictWithHelpers([name = "", ...args]: readonly string[]): boolean {
  const { tables, args: parsed } = invocationFor([name, ...args]);
  return applicableEntries(tables.helpers, parsed).length > 0;
}

/** The rules that ask about a loss which `argv` has just guarded against. */
export function rulesBackedUpBy([name = "", ...args]: readonly string[]): string[] {
  if (tablesFor(programOf(name)).backup.length === 0) return [];
  const invocation = invocationFor([name, ...args]);
  return applicableEntries(invocation.tables.backup, invocation.args).flatMap(({ entry }) => listOf(entry.covers));
}

/** Whether the tables say that `argv` needs more than a sandbox gives. */
export function hasNeeds([name = "", ...args]: readonly string[]): boolean {
  const invocation = invocationFor([name, ...args]);
  const script = scriptOf([name, ...args]);
  return applicableEntries(invocation.tables.needs, invocation.args).length > 0 || (!!script && hasNeeds(script.argv));
}
