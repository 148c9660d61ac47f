import { lastName, type Word, wordsOf } from "../../shell/word.js";
import { memoize } from "../memoize.js";
import { listOf } from "../rules/rule-schema.js";
import { type ProgramTables, type TableEntry, tablesFor } from "../tables/tables.js";
import { YES } from "../truth.js";
import { flagTest, subcommandTest } from "./argument-matchers.js";
import { type ParsedArguments, parseArguments } from "./parse-arguments.js";

/** A program with its table entries and its parsed arguments. */
export interface Invocation {
  readonly program: string;
  readonly tables: ProgramTables;
  readonly args: ParsedArguments;
}

/** A table entry that applies. `skip` is the number of operands in its subcommand. */
export interface ApplicableEntry<E> {
  readonly entry: E;
  readonly skip: number;
}

/** A program's name as rules and tables spell it. zsh expands `=rm` to `rm`; `npx` accepts `tool@version`. */
export const programOf = (word: string): string =>
  lastName(word)
    .toLowerCase()
    .replace(/^=|(?<=.)@[^@]*$|\.exe$/g, "");

const testsOf = memoize((entry: TableEntry) => ({
  subcommand: entry.subcommand && subcommandTest(listOf(entry.subcommand)),
  flags: entry.flags && flagTest(listOf(entry.flags)),
  also: entry.and_flags && flagTest(listOf(entry.and_flags)),
  unless: entry.unless_flags && flagTest(listOf(entry.unless_flags)),
}));

export function subcommandLength(entry: TableEntry, args: ParsedArguments): number | undefined {
  const { subcommand } = testsOf(entry);
  if (!subcommand) return 0;
  const { truth, operandCount } = subcommand(args, true, false);
  return truth === YES ? operandCount : undefined;
}

export function flagsMatch(entry: TableEntry, args: ParsedArguments): boolean {
  const { flags, also, unless } = testsOf(entry);
  return (
    (!flags || flags(args, false) === YES) &&
    (!also || also(args, false) === YES) &&
    (!unless || unless(args, false) !== YES)
  );
}

export function applicableEntries<E extends TableEntry>(
  entries: readonly E[],
  args: ParsedArguments,
): ApplicableEntry<E>[] {
  const found: ApplicableEntry<E>[] = [];
  for (const entry of entries) {
    const skip = subcommandLength(entry, args);
    if (skip !== undefined && flagsMatch(entry, args)) found.push({ entry, skip });
  }
  return found;
}

export function invocationOf(program: string, words: readonly Word[]): Invocation {
  const tables = tablesFor(program);
  const general = tables.options.filter((entry) => !entry.subcommand);
  const args = parseArguments(words, general);
  const all = tables.options.filter((entry) => subcommandLength(entry, args) !== undefined);
  return { program, tables, args: all.length > general.length ? parseArguments(words, all) : args };
}

export const invocationOfArgv = ([name = "", ...args]: readonly string[]): Invocation =>
  invocationOf(programOf(name), wordsOf(args));

export const isShell = ({ tables }: Invocation): boolean => tables.reader.some(({ kind }) => kind === "shell");
