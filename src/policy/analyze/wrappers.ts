import type { Budget } from "../../shell/budget.js";
import { isUnknown, lastName, SOME, UNKNOWN, unknownFrom, type Word } from "../../shell/word.js";
import { wordGlob } from "../../shell/word-glob.js";
import { memoize } from "../memoize.js";
import { listOf } from "../rules/rule-schema.js";
import type { TableEntry } from "../tables/tables.js";
import { type PickedArgument, pickArguments } from "./argument-matchers.js";
import { flagsMatch, type Invocation, invocationOf, subcommandLength } from "./invocation.js";
import { type AnalysisContext, directoriesAfterChdir } from "./path-collector.js";

/** What a wrapper starts. */
export interface WrappedCommand {
  readonly entry: TableEntry<"wrapper">;
  /** The wrapper without the command that it starts. */
  readonly own: Invocation;
  readonly command: readonly Word[];
  /** Shell text that the wrapper runs, with the index of the argument that contains it. */
  readonly scripts: readonly PickedArgument[];
  readonly assignments: readonly (readonly [name: string, value: string])[];
  readonly host?: string;
  /** This is one of several ways to parse the arguments, so only certain matches count. */
  readonly isTentative: boolean;
}

const ASSIGNMENT = /^([^=\s/]+)=(.*)$/s;

const settingsOf = memoize((entry: TableEntry<"wrapper">) => wordGlob(listOf(entry.settings)));

/** The shell text in a setting such as `core.pager=less`. An alias is the program's own subcommand unless it starts with `!`. */
function scriptIn(setting: string, entry: TableEntry<"wrapper">, program: string): string | undefined {
  const [, key = "", value = ""] = /^([^= ]+)[= ](.*)$/s.exec(setting) ?? [];
  if (!settingsOf(entry).test(key.toLowerCase())) return undefined;
  if (value.startsWith("!")) return value.slice(1);
  return /^alias\./i.test(key) ? `${program} ${value}` : value;
}

function scriptsOf(entry: TableEntry<"wrapper">, { program, args }: Invocation, skip: number): PickedArgument[] {
  const picked = pickArguments(args, listOf(entry.script), skip);
  if (!entry.settings) return picked;
  return picked.flatMap(({ word, index }) => {
    // `git config` takes the key and the value as two operands.
    const value = entry.subcommand ? ` ${args.words[index + 1]?.text ?? ""}` : "";
    const text = scriptIn(word.text + value, entry, program);
    return text ? [{ word: { text }, index }] : [];
  });
}

/** With `separator`, the command starts after that argument. */
function unwrapWith(entry: TableEntry<"wrapper">, full: Invocation, separator = -1): WrappedCommand | undefined {
  const { words, operands, options } = full.args;
  const skip = subcommandLength(entry, full.args);
  if (skip === undefined) return undefined;
  if (entry.becomes) {
    const command = [{ text: entry.becomes }, ...words];
    return { entry, own: full, command, scripts: [], assignments: [], isTentative: false };
  }
  const host = entry.remote ? (operands[skip]?.word.text.replace(/^.*@/s, "") ?? "") : undefined;
  let next = skip + (entry.skip ?? (entry.remote ? 1 : 0));
  const assignments: [string, string][] = [];
  for (; entry.assignments; next++) {
    const text = operands[next]?.word.text ?? "";
    const [, name, value = ""] = ASSIGNMENT.exec(text) ?? [];
    if (name) assignments.push([name, value]);
    else if (text !== "-") break;
  }

  let start = separator < 0 ? (operands[next]?.index ?? words.length) : separator + 1;
  if (listOf(entry.except).includes(words[start]?.text ?? "")) return undefined;
  let first = options.find(({ name }) => listOf(entry.entry).includes(name));
  if (entry.remote) {
    if (first && first.index > start) first = undefined;
    // After the image or container, `-rf` is no longer the wrapper's option.
    if (first) start = (operands[skip]?.index ?? start) + 1;
  } else if (entry.entry) {
    if (!first?.value) return undefined;
    start = first.end;
  }
  const runsCommand = !entry.script;
  const own = runsCommand && start < words.length ? invocationOf(full.program, words.slice(0, start)) : full;
  if (!flagsMatch(entry, own.args)) return undefined;
  const command = runsCommand ? [...listOf(first?.value), ...words.slice(start)] : [];
  const scripts = entry.script ? scriptsOf(entry, full, skip) : [];
  if (entry.script && scripts.length === 0 && !entry.shell) return undefined;
  return { entry, own, command, scripts, assignments, host, isTentative: entry.perhaps === true };
}

export function unwrap(full: Invocation): WrappedCommand[] {
  const found: WrappedCommand[] = [];
  for (const entry of full.tables.wrapper) {
    const plain = unwrapWith(entry, full);
    if (!plain) continue;
    const separator = entry.separated ? full.args.words.findIndex(({ text }) => text === "--") : -1;
    const separated = separator < 0 ? undefined : unwrapWith(entry, full, separator);
    if (!separated || separated.command.length === plain.command.length) found.push(plain);
    else found.push(separated, { ...plain, isTentative: true });
  }
  return found;
}

/** Splits the arguments of a program that takes several commands separated by `;`, as tmux does. */
export function chainOf({ tables, args: { words } }: Invocation): Word[][] | undefined {
  if (!tables.wrapper.some(({ chains }) => chains) || !words.some(({ text }) => text === ";")) return undefined;
  const parts: Word[][] = [[]];
  for (const word of words) {
    if (word.text === ";") parts.push([]);
    else parts.at(-1)?.push(word);
  }
  return parts;
}

export const directoriesOf = (
  { entry, own }: WrappedCommand,
  cwds: readonly string[],
  context: AnalysisContext,
  remote: boolean,
): readonly string[] =>
  pickArguments(own.args, listOf(entry.chdir), 0).reduce(
    (directories, { word }) => directoriesAfterChdir(directories, word.text, context, remote),
    cwds,
  );

/** The commands that `xargs`, `parallel` and similar programs build from `input`. */
export function commandsFromInput(
  { entry, own, command }: WrappedCommand,
  input: string | undefined,
  budget: Budget,
): Word[][] {
  const separator = command.findIndex(({ text }) => /^::::?\+?$/.test(text));
  const template = separator < 0 ? command : command.slice(0, separator);
  const marks = [...pickArguments(own.args, listOf(entry.placeholder), 0).map(({ word }) => word.text), "{}"];
  const mark = marks.find((text) => text && template.some((word) => word.text.includes(text)));

  let items: readonly Word[] = [{ text: unknownFrom(input) }];
  if (separator >= 0) items = command[separator]?.text === ":::" ? command.slice(separator + 1) : [{ text: UNKNOWN }];
  else if (input !== undefined && !isUnknown(input)) {
    budget.spend(input.length);
    const texts = input.replace(/["'\\]/g, "").split(mark ? /[\n\0]/ : /[\s\0,]/);
    items = [...new Set(texts.map((text) => text.trim()).filter(Boolean))].map((text) => ({ text }));
  }
  if (!mark) return [[...template, ...items]];
  if (budget.exceeds("fedItems", items.length))
    items = [{ text: items.every(({ text }) => text === lastName(text) && /^\w/.test(text)) ? SOME : UNKNOWN }];
  return [...new Set(items.map((item) => item.pattern ?? item.text))].map((text) =>
    template.map((word) => {
      const parts = word.text.split(mark);
      budget.spend(8 + word.text.length + parts.length * text.length);
      return parts.length === 1 ? word : { text: parts.join(text) };
    }),
  );
}
