import { ParseTimeout } from "../../shell/bounded-parse.js";
import { type AnalysisPass, Budget, OverBudget } from "../../shell/budget.js";
import { LIMITS } from "../../shell/limits.js";
import { deeper, type Scope } from "../../shell/walk/scope.js";
import type { ShellDiagnostic, ShellEnvironment, SimpleCommand } from "../../shell/walk/shell-environment.js";
import { ShellWalker } from "../../shell/walk/shell-walker.js";
import { exportedBy, initialState, type State, withoutVariables, withVariable } from "../../shell/walk/state.js";
import { FETCHED, hasGap, isUnknown, lastName, SOME, UNKNOWN, type Word } from "../../shell/word.js";
import type { Facts } from "../facts.js";
import { PlaceClassifier } from "../paths/place-classifier.js";
import { SimulatedDisk } from "../paths/simulated-disk.js";
import { listOf } from "../rules/rule-schema.js";
import { hasPathCondition } from "../rules/rule-set.js";
import { variableContentKind } from "../tables/tables.js";
import { pickArguments } from "./argument-matchers.js";
import { parseFind } from "./find-command.js";
import { commandsIn, type InlineCode, inlineCodeOf, stringsIn } from "./inline-code.js";
import { applicableEntries, type Invocation, invocationOf, isShell, programOf } from "./invocation.js";
import { type AnalysisContext, PathCollector, REMOTE_DIRECTORY } from "./path-collector.js";
import { predictOutput } from "./predict-output.js";
import { isWorthParsing } from "./script-prefilter.js";
import { type RequestStep, stepOf } from "./step.js";
import { chainOf, commandsFromInput, directoriesOf, unwrap, type WrappedCommand } from "./wrappers.js";

type ScriptArguments = Pick<InlineCode, "indexes" | "parameters">;

const SHELL_SCRIPT = /^(?!#!)|^#![^\n]*\b(ba|da|z|k)?sh\b/;

/** Turns the commands that the shell walker finds into steps. It unwraps wrappers and simulates changes to files. */
export class CommandAnalyzer implements ShellEnvironment, AnalysisContext {
  steps: RequestStep[] = [];
  diagnostics: { readonly diagnostic: ShellDiagnostic; readonly scope: Scope }[] = [];
  /** For an upstream tool call: its arguments identify what it acts on. */
  hasJudgedArguments = false;
  readonly home: string;
  readonly disk: SimulatedDisk;
  readonly places: PlaceClassifier;
  readonly budget: Budget;
  readonly shell: ShellWalker;
  private hasTimedOut = false;

  constructor(
    readonly facts: Facts,
    length: number,
    pass: AnalysisPass,
  ) {
    this.home = facts.home;
    this.disk = new SimulatedDisk(facts.files, () => {
      this.budget.isIncomplete = true;
    });
    this.places = new PlaceClassifier(facts);
    this.budget = new Budget(facts.limits ?? LIMITS, length, pass);
    this.shell = new ShellWalker(this, this.budget);
  }

  /** Runs `analyze`. If the budget or the stack runs out, the steps found so far are kept. */
  withinBudget(scope: Scope, analyze: () => void): this {
    try {
      analyze();
    } catch (error) {
      if (!(error instanceof OverBudget || error instanceof RangeError)) throw error;
      this.hasTimedOut ||= error instanceof ParseTimeout;
      this.budget.isIncomplete = true;
      this.report("too-complex", scope);
    }
    // An incomplete quick pass is not reported, because the exact pass follows it.
    if (this.budget.isIncomplete && this.budget.pass.isExact) this.report("too-complex", scope);
    return this;
  }

  /** Whether this was the quick pass, and the exact pass would find more. */
  get needsExactPass(): boolean {
    const { pass, isIncomplete, exceeded } = this.budget;
    return !pass.isExact && !this.hasTimedOut && (isIncomplete || exceeded.size > 0);
  }

  names(directory: string): readonly string[] | undefined {
    const route = this.disk.route(directory, true);
    return route?.isSure === false ? [SOME] : this.facts.files.names(route?.end ?? directory);
  }

  isDirectory(path: string): boolean {
    const resolved = this.disk.resolve(path);
    return resolved !== undefined && this.disk.kind(resolved) === "folder";
  }

  hasCustomPathRules(): boolean {
    const { rules, paths } = this.facts.policy;
    if ([...paths.hide, ...paths.read_only].some(({ preset }) => !preset)) return true;
    return rules.all.some((rule) => rule.layer !== "preset" && hasPathCondition(rule));
  }

  contentOf(file: Word, state: State): string | undefined {
    if (/^\/dev\/(tcp|udp)\//.test(file.text)) return FETCHED;
    if (file.content !== undefined || !this.disk.hasContents) return file.content;
    const content = this.resolved(file, state).flatMap((path) => listOf(this.disk.contentOf(path)))[0];
    this.budget.spend(content?.length ?? 0);
    return content;
  }

  report(diagnostic: ShellDiagnostic, scope: Scope): void {
    if (!scope.tentative || diagnostic === "fork-bomb" || diagnostic === "too-complex")
      this.diagnostics.push({ diagnostic, scope });
  }

  mention(words: readonly Word[], state: State, scope: Scope): void {
    const paths = this.collector(state, scope);
    for (const word of words) paths.addMention(word);
    this.add(stepOf("mention", scope, { paths: paths.uses }));
  }

  assign(name: string, value: string, state: State, scope: Scope): void {
    this.add(stepOf("assignment", scope, { variables: () => [[name, value]] }));
    const contentKind = variableContentKind(name);
    if (contentKind === "prompt") this.shell.prompt(value, state, scope);
    else if (contentKind === "command") this.shell.tentativeScript(value, withoutVariables(state), scope);
    else if (contentKind === "code") {
      const code = value.startsWith("() {") ? `_${value}` : value;
      this.shell.script(code, withoutVariables(state), deeper(scope, { nested: true }));
    }
  }

  run(command: SimpleCommand, printed?: string): string {
    const { words, redirects, state, scope } = command;
    this.budget.spend(32 + words.length + ((scope.stdin?.length ?? 0) >> 3));
    const paths = this.collector(state, scope);
    const [name] = words;
    const variables = (): (readonly [string, string])[] => [
      ...exportedBy(state).filter(([name, value]) => name !== "HOME" || value !== this.home),
      ...command.assignments,
    ];
    let output = printed ?? "";
    if (name) output = this.runProgram(name, command, paths, variables, printed);
    else this.add(stepOf("command", scope, { paths: paths.uses, cwds: state.cwds }));

    for (const { target, access, takesOutput } of redirects) {
      if (access === "read") paths.add(target, access);
      else paths.write(target, takesOutput && output !== UNKNOWN ? output : undefined);
    }
    const isRedirected = redirects.some(
      ({ target, takesOutput }) => takesOutput && !/^\/dev\/(std|fd)/.test(target.text),
    );
    return isRedirected ? "" : output;
  }

  private runProgram(
    name: Word,
    command: SimpleCommand,
    paths: PathCollector,
    variables: RequestStep["variables"],
    printed?: string,
  ): string {
    const { words, state, scope } = command;
    const full = invocationOf(programOf(name.text), words.slice(1));
    const chain = chainOf(full);
    if (chain) return chain.map((part) => this.run({ ...command, words: [name, ...part], redirects: [] })).join("");
    const isPath = name.text.includes("/");
    const isLocalScript = isPath && !name.text.startsWith("/") && !isUnknown(name.text);
    if (hasGap(full.program) && !isLocalScript) this.report("unknown-code", scope);
    // zsh parses `{rm x}` and `repeat 2 { rm x }` as command groups.
    if (/^\{(?!\})/.test(name.text)) this.report("unparsable", scope);

    const searches = full.tables.paths.some((entry) => entry.searches);
    const search = searches ? parseFind(full.args.words, this.budget) : undefined;
    const wrapped = unwrap(full);
    const own = search
      ? invocationOf(full.program, search.own)
      : (wrapped.find((one) => one.own !== full && !one.isTentative)?.own ?? full);
    const contentOf = (file: Word): string | undefined => this.contentOf(file, state);
    const code = wrapped.some((one) => one.command.length > 0 && !one.isTentative)
      ? undefined
      : inlineCodeOf(own, scope.stdin, contentOf);
    const script = isPath ? contentOf(name) : undefined;
    const contents = full.args.words.map(contentOf).filter((content) => content !== undefined);

    if (isPath && !/^\/(usr\/)?(local\/)?s?bin\/[^/]+$/.test(name.text)) paths.add(name, "name");
    let read: Word[] = [];
    if (search) {
      for (const root of search.roots) paths.add(root, "name");
      for (const file of search.writes) paths.write(file, undefined);
      for (const found of search.deletes) paths.add(found, "delete", !hasGap(found.text));
    } else {
      const asCode = [...(code?.indexes ?? []), ...wrapped.flatMap((one) => one.scripts.map(({ index }) => index))];
      read = paths.fromArguments(own, new Set(asCode));
    }
    if (code && !isShell(own)) for (const text of code.texts.flatMap(stringsIn)) paths.add({ text }, "name");

    const downloaded = name.text.includes(FETCHED) || script?.includes(FETCHED) || code?.downloaded;
    const inputs = [...listOf(scope.stdin), ...contents];
    const step = stepOf("command", scope, {
      words,
      program: own.program,
      args: own.args,
      paths: paths.uses,
      cwds: paths.cwds,
      variables,
      inputs,
      code: code?.texts,
      downloaded,
    });
    this.add(step);

    const inner = (): Scope => deeper(scope, { via: [...scope.via, own.program] });
    const outputs = [
      ...wrapped.flatMap((one) => this.runWrapped(one, command, inner(), read) ?? []),
      ...(search?.commands ?? []).map((found) => this.run({ ...command, words: found, redirects: [], scope: inner() })),
    ];
    if (code && isShell(own)) outputs.push(...code.texts.map((text) => this.runShellCode(text, code, step, inner())));
    else if (code)
      for (const text of code.texts.flatMap(commandsIn))
        this.shell.tentativeScript(text, this.childState(step.cwds, variables()), { ...inner(), stdin: undefined });
    if (script !== undefined && SHELL_SCRIPT.test(script)) {
      const parameters = full.args.words.map((word) => word.text);
      outputs.push(this.runShellCode(script, { indexes: [], parameters }, step, inner()));
    }
    if (isPath && !scope.host) this.runSymlinkTarget(name, command, own.program);
    const isSure = !wrapped.some((one) => one.isTentative);
    const innerOutput = outputs.length > 0 && isSure ? outputs.join("") : undefined;
    const output = printed ?? innerOutput ?? search?.output ?? this.outputOf(own, command, read, contents);
    this.recordWrittenFiles(own, state, paths, output);
    return output;
  }

  private add(step: RequestStep): void {
    if (this.steps.push(step) > this.budget.maxSteps) throw new OverBudget();
  }

  /** A symlink to `rm` is `rm`, whatever it is called. */
  private runSymlinkTarget(name: Word, command: SimpleCommand, program: string): void {
    const [real] = this.resolved(name, command.state);
    if (real === undefined || hasGap(real) || programOf(real) === program || programOf(real).startsWith(program))
      return;
    const words = [{ text: lastName(real) }, ...command.words.slice(1)];
    this.run({ ...command, words, redirects: [], scope: deeper(command.scope, { tentative: true }) });
  }

  private outputOf(invocation: Invocation, { state, scope }: SimpleCommand, read: Word[], contents: string[]): string {
    const isFile = (word: Word): boolean => this.resolved(word, state).some((path) => this.disk.kind(path) === "file");
    return predictOutput(invocation, { workspace: this.facts.workspace, stdin: scope.stdin, read, contents, isFile });
  }

  /** Records what a downloader or `tee` writes to files, in case a later command runs them. */
  private recordWrittenFiles({ tables, args }: Invocation, state: State, paths: PathCollector, output: string): void {
    for (const { entry, skip } of applicableEntries(tables.downloader, args)) {
      const named = args.operands.map(({ word }) => ({ text: lastName(word.text.split(/[?#]/, 1)[0] ?? "") }));
      const saved = pickArguments(args, listOf(entry.saves), skip).map(({ word }) => word);
      const directories = this.budget.take("downloadFolders", saved);
      this.budget.spend(8 * directories.length * named.length);
      const inDirectory = directories.flatMap((dir) => named.map(({ text }) => ({ text: `${dir.text}/${text}` })));
      for (const file of [...saved, ...named, ...inDirectory]) {
        for (const path of this.resolved(file, state)) this.disk.appendContent(path, FETCHED);
      }
    }
    if (output !== UNKNOWN && tables.output.some(({ passes }) => passes === "all")) {
      for (const use of paths.uses) if (use.access === "write") this.disk.appendContent(use.path, output);
    }
  }

  /** Returns the output of the wrapped commands, or undefined if there are none. */
  private runWrapped(wrapped: WrappedCommand, command: SimpleCommand, within: Scope, read: Word[]): string | undefined {
    const { entry, host } = wrapped;
    const wrapperScope = wrapped.isTentative ? { ...within, tentative: true } : within;
    const scope = host === undefined ? wrapperScope : { ...wrapperScope, host: host || UNKNOWN };
    const base = host === undefined ? command.state : initialState([REMOTE_DIRECTORY], this.home, this.budget);
    const state = { ...base, cwds: directoriesOf(wrapped, base.cwds, this, scope.host !== undefined) };
    for (const [name, value] of wrapped.assignments) this.assign(name, value, state, scope);
    const assignments = [...command.assignments, ...wrapped.assignments];
    const asShell = (text: string, inner: Scope): string => {
      // A trap runs in the shell that set it; any other script gets only the exported variables.
      const start = entry.same_shell ? state : this.childState(state.cwds, [...exportedBy(state), ...assignments]);
      return this.shell.script(text, start, { ...inner, nested: true }).output;
    };
    if (wrapped.scripts.length > 0) return wrapped.scripts.map(({ word }) => asShell(word.text, scope)).join("");
    if (wrapped.command.length === 0) {
      if (!entry.shell || scope.stdin === undefined) return undefined;
      return asShell(scope.stdin, { ...scope, stdin: undefined });
    }
    const lists = wrapped.own.tables.output.some((output) => output.lists);
    const items = lists ? this.outputOf(wrapped.own, command, read, []) : scope.stdin;
    const commands = entry.feeds ? commandsFromInput(wrapped, items, this.budget) : [wrapped.command];
    const inner = entry.feeds ? { ...scope, stdin: undefined } : scope;
    const outputs = commands.map((words) =>
      entry.joins
        ? asShell(words.map((word) => word.text).join(" "), inner)
        : this.shell.start({ words, assignments, redirects: [], state, scope: inner }),
    );
    return outputs.join("");
  }

  private runShellCode(text: string, code: ScriptArguments, step: RequestStep, scope: Scope): string {
    const isHeldShell = this.facts.exec !== undefined && scope.via.length === 1;
    if (isHeldShell && !isWorthParsing(text, this.facts.policy.rules)) return UNKNOWN;
    const state = withVariable(this.childState(step.cwds, step.variables()), "@", code.parameters);
    const named = code.indexes.length > 0 ? step.args.operands[1]?.word.text : undefined;
    const stdin = text === scope.stdin ? undefined : scope.stdin;
    const start = named === undefined ? state : withVariable(state, "0", [named]);
    return this.shell.script(text, start, { ...scope, stdin, nested: true }).output;
  }

  private childState(cwds: readonly string[], variables: ReturnType<RequestStep["variables"]>): State {
    this.budget.spend(32 * variables.length);
    return variables.reduce(
      (state, [name, value]) => withVariable(state, name, [value], true),
      initialState(cwds, this.home, this.budget),
    );
  }

  private collector(state: State, scope: Scope): PathCollector {
    return new PathCollector(this, state.cwds, scope.host !== undefined);
  }

  private resolved({ text }: Word, state: State): string[] {
    const paths = text.startsWith("/") ? [text] : state.cwds.map((cwd) => `${cwd}/${text}`);
    this.budget.spend(8 * paths.length);
    // Two uses of one unknown path, such as "$installer", are assumed to be the same file.
    return paths.map((path) => this.places.normalizeRemoteHome(this.disk.resolve(path) ?? path));
  }
}
