import type { Assignment, Command, Redirection } from "unbash";
import { lastName, UNKNOWN, unknownFrom, type Word, withPatterns } from "../word.js";
import { BUILTINS, directoriesAfter, EVALUATES_NAMES } from "./builtins.js";
import { Expansion } from "./expansion.js";
import { printedBy } from "./printed-output.js";
import type { Scope } from "./scope.js";
import { either, type Outcome, type Redirect, type WalkContext } from "./shell-environment.js";
import { inDirectories, itemsOf, merged, type State, withVariable } from "./state.js";

/** Assigning to an element of one of these arrays defines an alias, a function or a program's path. */
const COMMAND_TABLES = /^(BASH_ALIASES|BASH_CMDS|[gs]?aliases|functions|commands)$/;

/** The files that redirects open, and the scope with the resulting stdin. */
export function redirected(
  sources: readonly Redirection[],
  expansion: Expansion,
): { redirects: Redirect[]; scope: Scope } {
  const { context, scope } = expansion;
  const redirects: Redirect[] = [];
  let stdin = scope.stdin;
  for (const source of sources) {
    if (source.type === "HereDoc") {
      const { parts, text } = source.body;
      const plain = source.delimiter?.quoted ? text : text.replace(/\\([$`\\])|\\\n/g, "$1");
      stdin = parts ? expansion.quoted(parts) : plain;
      if (source.operator === "<<-") stdin = stdin.replace(/^\t+/gm, "");
    } else if (source.target && source.type === "HereString") stdin = `${expansion.text(source.target)}\n`;
    else if (source.target) {
      const { operator, descriptor } = source;
      const number = descriptor?.type === "FileDescriptor" ? descriptor.value : descriptor && -1;
      for (const target of expansion.words(source.target)) {
        if (operator.endsWith("&") && /^(\d+-?|-)$/.test(target.text)) continue;
        const reads = operator === "<" || operator === "<&";
        if (reads && !number) stdin = context.environment.contentOf(target, expansion.state);
        redirects.push({ target, access: reads ? "read" : "write", takesOutput: !reads && (number ?? 1) === 1 });
      }
    }
  }
  return { redirects, scope: stdin === scope.stdin ? scope : { ...scope, stdin } };
}

function itemsAssigned(source: Assignment, expansion: Expansion): string[] {
  const { value, index, append, name } = source;
  const old = itemsOf(expansion.state, name);
  if (index) expansion.search(index);
  if (value.type === "ArrayValue") {
    const words = value.elements.flatMap((element) => expansion.words(element));
    const items = withPatterns(words).map((text) => (text.startsWith("[") ? UNKNOWN : text));
    if (!append) return items;
    const kept = expansion.state.budget.take("arrayItems", old);
    return [...kept, ...(kept.length < old.length ? [UNKNOWN] : []), ...items];
  }
  const text = expansion.text(value);
  expansion.checkSubscript(text);
  return [index ? unknownFrom(text) : append ? (old[0] ?? "") + text : text];
}

/** `command cd` and `builtin cd` are `cd`. */
function builtinStart(words: readonly Word[]): number {
  let at = 0;
  while (/^(command|builtin)$/.test(words[at]?.text ?? "") || (at > 0 && /^-[p-]$/.test(words[at]?.text ?? ""))) at++;
  return at;
}

/** sh has no `&>`, so the words after one are a new command. zsh takes the word after `>!` as the file. */
function walkAsOtherShells(node: Command, shell: WalkContext, state: State, scope: Scope): void {
  const at = node.suffix.findIndex(
    (part) => part.type === "Redirect" && (part.operator.startsWith("&") || part.target?.text.startsWith("!")),
  );
  const redirect = node.suffix[at];
  if (redirect?.type !== "Redirect") return;
  const rest = node.suffix.slice(at + 1).flatMap((part) => (part.type === "Word" ? [part.text] : []));
  const text = redirect.operator.startsWith("&")
    ? rest.join(" ")
    : `>${redirect.target?.text.slice(1) || rest[0] || "!"}`;
  if (text && !text.endsWith("!")) shell.tentativeScript(text, state, scope);
}

export function walkSimpleCommand(node: Command, shell: WalkContext, before: State, outer: Scope): Outcome {
  const { environment, budget } = shell;
  const here: Scope = outer.nested ? outer : { ...outer, span: [node.pos, node.end] };
  const expansion = new Expansion(shell, before, here);
  const words = node.name ? expansion.words(node.name) : [];
  for (const arg of node.args) {
    if (arg.type === "Word") for (const word of expansion.words(arg)) words.push(word);
    else {
      const items = itemsAssigned(arg, expansion);
      words.push({ text: `${arg.name}=${items.length === 1 ? items[0] : unknownFrom(items[0])}` });
    }
  }
  const { redirects, scope } = redirected(node.redirects, expansion);
  if (redirects.length > 0) walkAsOtherShells(node, shell, before, here);

  const unassigned = expansion.state;
  const assignments: [string, string][] = [];
  for (const source of node.prefix) {
    if (source.type !== "Assignment") continue;
    const items = itemsAssigned(source, expansion);
    const value = items.join("\n");
    budget.spend(48 + value.length);
    environment.assign(source.name, value, expansion.state, scope);
    if (source.index && COMMAND_TABLES.test(source.name)) environment.report("unknown-code", scope);
    assignments.push([source.name, value]);
    expansion.state = withVariable(expansion.state, source.name, items);
  }
  const assigned = expansion.state;
  if (words.length === 0) {
    if (redirects.length > 0) environment.run({ words, assignments: [], redirects, state: assigned, scope }, "");
    // `$(<file)` prints the file.
    return either(assigned, redirects.some(({ access }) => access === "read") ? (scope.stdin ?? UNKNOWN) : "");
  }

  const start = builtinStart(words);
  const program = words[start]?.text ?? "";
  const rest = words.slice(start + 1);
  const args = rest.map((word) => word.text);
  if (EVALUATES_NAMES.test(program)) for (const arg of args) expansion.checkSubscript(arg);
  const inShell =
    (start === 0 ? shell.call(program, args, assigned, scope) : undefined) ??
    BUILTINS.get(program)?.({ shell, args, words: rest, state: assigned, scope });
  const printed =
    inShell?.output ?? printedBy(start > 0 && program === "-v" ? "which" : lastName(program), args, unassigned, budget);
  const output = environment.run({ words, assignments, redirects, state: unassigned, scope }, printed);
  // With `autocd`, a directory's name alone changes to it.
  if (words.length === 1 && /(^|\/)\.\.$|\/$/.test(program)) {
    const changed = inDirectories(unassigned, directoriesAfter(unassigned.cwds, program, budget));
    return either(merged(unassigned, changed), output);
  }
  if (!inShell) return either(unassigned, output);
  // Whether `x=1 builtin` leaves x set depends on the shell.
  const settle = (state: State | undefined): State | undefined =>
    state &&
    assignments.reduce((next, [name]) => {
      const kept = merged(withVariable(next, name, itemsOf(unassigned, name)), next);
      return name === "IFS" ? withVariable(next, name, unassigned.variables.get(name)?.items ?? [" \t\n"]) : kept;
    }, state);
  return { ok: settle(inShell.ok), failed: settle(inShell.failed), output };
}
