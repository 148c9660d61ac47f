import type { AndOr, Case, Function as Definition, If, ParsedScript, Pipeline, Statement } from "unbash";
import { checkNesting } from "../bounded-parse.js";
import type { Budget } from "../budget.js";
import { Globber } from "../pathname-globs.js";
import { endsOpenOnly, syntaxOf } from "../syntax.js";
import { isUnknown, lastName, NAME, UNKNOWN } from "../word.js";
import { Expansion } from "./expansion.js";
import { walkFor, walkUntilStable } from "./loops.js";
import { printedBy, unescaped } from "./printed-output.js";
import { deeper, type Scope } from "./scope.js";
import {
  either,
  type Outcome,
  type ShellEnvironment,
  type SimpleCommand,
  type WalkContext,
} from "./shell-environment.js";
import { redirected, walkSimpleCommand } from "./simple-command.js";
import { itemsOf, merged, type State, withoutVariables, withVariable } from "./state.js";

type Node = Statement["command"] | Definition["body"];

const after = (outcome: Outcome): State | undefined => merged(outcome.ok, outcome.failed);
/** The output of alternative branches, of which only one runs. */
const someOf = (output: string): string => output && UNKNOWN + output;

/** An abstract interpreter: walks every branch of shell text without running it, and reports each possible command. */
export class ShellWalker implements WalkContext {
  readonly globber: Globber;
  hasEditedSummary = false;
  private readonly functions = new Map<string, Definition>();

  constructor(
    readonly environment: ShellEnvironment,
    readonly budget: Budget,
  ) {
    this.globber = new Globber((directory) => environment.names(directory), budget);
  }

  /** With `mayContinue`, text that stops in the middle of a statement is not an error. */
  script(text: string, state: State, scope: Scope, mayContinue = false): Outcome {
    this.budget.spend(16 + text.length);
    // An unknown value inside code may be any code.
    if (isUnknown(text)) this.environment.report("unknown-code", scope);
    const syntax = syntaxOf(text, this.budget.limits.parseTimeoutMs);
    const { script, error } = syntax;
    const unparsable = scope.nested ? "unparsable-code" : "unparsable";
    if (error === "invalid") this.environment.report(unparsable, scope);
    else if (error && !mayContinue) {
      if (script.errors || !(scope.nested || endsOpenOnly(syntax, text))) this.environment.report(unparsable, scope);
      // bash keeps a trailing backslash, and zsh drops it.
      else if (text.endsWith("\\")) this.tentativeScript(text.slice(0, -1), state, scope);
    }
    if (error !== "incomplete" || !mayContinue) return this.list(script.commands, state, scope);
    return this.list(script.commands, state, { ...scope, unfinished: true });
  }

  /** Reports a command that a wrapper starts, which is never a builtin or function. Returns its output. */
  start(command: SimpleCommand): string {
    const [program = "", ...args] = command.words.map((word) => word.text);
    return this.environment.run(command, printedBy(lastName(program), args, command.state, this.budget));
  }

  /** Walks text that may or may not be run as shell code. */
  tentativeScript(text: string, state: State, scope: Scope): void {
    this.script(text, state, deeper(scope, { nested: true, tentative: true }));
  }

  /** Walks the substitutions in a prompt string. */
  prompt(text: string, state: State, scope: Scope): void {
    if (!/[$`\\]/.test(text)) return;
    const body = unescaped(text).replaceAll("\n", " ");
    this.script(`: <<${NAME}\n.${body} \n${NAME}`, withoutVariables(state), deeper(scope, { nested: true }));
  }

  /** Walks a command or process substitution, and returns what it prints. */
  substitute(script: ParsedScript | undefined, state: State, scope: Scope): string {
    if (script) checkNesting(script);
    if (!script || (script.errors && !scope.unfinished)) this.environment.report("unparsable-code", scope);
    if (!script) return UNKNOWN;
    this.budget.spend(16 + ((script.end - script.pos) >> 1));
    // Offsets inside escaped backticks refer to their own text, not to the line.
    return this.list(script.commands, state, deeper(scope, script.source ? { nested: true } : undefined)).output;
  }

  list(statements: readonly Statement[], before: State, scope: Scope): Outcome {
    let last = either(before);
    let [state, output, reachable] = [before, "", true];
    for (const statement of statements) {
      this.budget.spend(16);
      if (statement.background) {
        output += this.node(statement.command, state, { ...scope, forks: scope.forks + 1 }).output;
        last = either(state);
        continue;
      }
      last = this.node(statement.command, state, scope);
      output += last.output;
      const next = after(last);
      reachable &&= next !== undefined;
      state = next ?? state;
    }
    return reachable ? { ...last, output } : either(undefined, output);
  }

  /** Walks a call of a function that the line defined. Undefined if there is no such function. */
  call(name: string, args: readonly string[], state: State, scope: Scope): Outcome | undefined {
    const definition = this.functions.get(name);
    if (!definition) return undefined;
    const running = scope.calls.find(([called]) => called === name);
    if (running) {
      if (scope.forks > running[1]) this.environment.report("fork-bomb", scope);
      return either(withoutVariables(state), UNKNOWN);
    }
    const outcome = this.enter(definition, withVariable(state, "@", args), { ...scope, nested: true });
    // `local` and `return` are not tracked, so the function's changes may or may not have happened.
    return either(withVariable(merged(state, after(outcome)), "@", itemsOf(state, "@")), outcome.output);
  }

  private enter(definition: Definition, state: State, scope: Scope): Outcome {
    return this.node(definition.body, state, {
      ...scope,
      calls: [...scope.calls, [definition.name.value, scope.forks]],
    });
  }

  private node(node: Node, state: State, scope: Scope): Outcome {
    switch (node.type) {
      case "Command":
        return walkSimpleCommand(node, this, state, scope);
      case "Pipeline":
        return this.pipeline(node, state, scope);
      case "AndOr":
        return this.andOr(node, state, scope);
      case "CompoundList":
        return this.list(node.commands, state, deeper(scope));
      case "BraceGroup":
        return this.node(node.body, state, scope);
      case "Subshell":
        return either(state, this.node(node.body, state, scope).output);
      case "Coproc":
        this.node(node.body, state, deeper(scope, { stdin: UNKNOWN, forks: scope.forks + 1 }));
        return either(state);
      case "Redirected": {
        const here: Scope = scope.nested ? scope : { ...scope, span: [node.pos, node.end] };
        const { redirects, scope: inner } = redirected(node.redirects, new Expansion(this, state, here));
        const outcome = this.node(node.command, state, inner);
        const command = { words: [], assignments: [], redirects, state, scope: inner };
        return { ...outcome, output: this.environment.run(command, outcome.output) };
      }
      case "Function":
        this.functions.set(node.name.value, node);
        // A later line may call it, with other arguments and variables.
        this.enter(node, withoutVariables(state), { ...scope, stdin: undefined });
        return either(state);
      case "If":
        return this.branches(node, state, scope);
      case "Case":
        return this.cases(node, state, deeper(scope));
      case "For":
      case "Select":
        return walkFor(node, this, state, deeper(scope));
      case "While":
        return walkUntilStable([node.clause, node.body], this, state, deeper(scope));
      case "ArithmeticFor": {
        const expansion = new Expansion(this, state, scope);
        for (const part of [node.initialize, node.test, node.update]) if (part) expansion.search(part);
        const counter = node.initialize?.type === "ArithmeticBinary" ? node.initialize.left : undefined;
        const start = counter?.type === "ArithmeticWord" ? withVariable(state, counter.value, [NAME]) : state;
        return walkUntilStable([node.body], this, start, deeper(scope));
      }
      case "ArithmeticCommand":
        new Expansion(this, state, scope).search(node);
        // sh parses `((a b))` as two subshells.
        if (/^\s*[\w./]+\s+[^\s=<>!+*%&|?]/.test(node.body)) this.tentativeScript(node.body, state, scope);
        return either(state);
      case "TestCommand":
        new Expansion(this, state, scope).search(node);
        return either(state);
    }
  }

  private pipeline(node: Pipeline, state: State, scope: Scope): Outcome {
    const alone = node.commands.length === 1;
    let last = either(state);
    let stdin = scope.stdin;
    for (const command of node.commands) {
      this.budget.spend(16 + ((stdin?.length ?? 0) >> 2));
      last = this.node(command, state, alone ? scope : { ...scope, stdin, forks: scope.forks + 1 });
      stdin = last.output;
    }
    const negated = node.prefixes.some((prefix) => prefix.type === "Negation");
    if (alone && !negated) return last;
    // zsh runs the last command of a pipeline in the shell itself, and bash does not.
    return either(merged(state, after(last)), last.output);
  }

  private andOr(node: AndOr, state: State, scope: Scope): Outcome {
    let { ok, failed, output } = either(state);
    for (const [at, command] of node.commands.entries()) {
      this.budget.spend(16);
      const onFailure = node.operators[at - 1] === "||";
      const start = onFailure ? failed : ok;
      const outcome = this.node(command, start ?? ok ?? failed ?? state, scope);
      output += onFailure ? someOf(outcome.output) : outcome.output;
      if (!start) continue;
      ok = onFailure ? merged(ok, outcome.ok) : outcome.ok;
      failed = onFailure || at === 0 ? outcome.failed : merged(failed, outcome.failed);
    }
    return { ok, failed, output };
  }

  private branches(node: If, before: State, scope: Scope): Outcome {
    let [state, output] = [before, ""];
    let end: State | undefined;
    for (const { clause, then } of [node, ...node.elif]) {
      const test = this.node(clause, state, scope);
      const body = this.node(then, test.ok ?? state, scope);
      end = merged(end, after(body));
      output += test.output + body.output;
      state = test.failed ?? test.ok ?? state;
    }
    const otherwise = node.else ? this.node(node.else, state, scope) : either(state);
    return either(merged(end, after(otherwise)), someOf(output + otherwise.output));
  }

  private cases(node: Case, before: State, scope: Scope): Outcome {
    const expansion = new Expansion(this, before, scope);
    expansion.text(node.word);
    let [end, output, fallsThrough] = [before, "", false];
    for (const item of node.items) {
      for (const pattern of item.pattern) expansion.text(pattern);
      const body = this.list(item.body.commands, fallsThrough ? end : expansion.state, scope);
      end = merged(end, after(body));
      output += body.output;
      fallsThrough ||= item.terminator !== ";;";
    }
    return either(end, someOf(output));
  }
}
