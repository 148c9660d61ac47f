import { basename, resolve } from "node:path";
import { wordsOf } from "../shell/word.js";
import { parseArguments } from "./analyze/parse-arguments.js";

/** A git command line, parsed as git parses it. */
export interface GitCommand {
  readonly subcommand: string;
  readonly args: readonly string[];
  /** The working directory after all `-C` options. */
  readonly cwd: string;
  /** The global options that select the repository and the pathspec syntax. */
  readonly location: readonly string[];
  /** The values of `-c`. */
  readonly settings: readonly string[];
}

const GLOBAL_WITH_VALUE = /^(?:-[Cc]|--(?:git-dir|work-tree|namespace|config-env|super-prefix|attr-source))$/;
const LOCATING = /^--(?:git-dir|work-tree|bare$|\w+-pathspecs$)/;

/** Aliases need no expansion: git execs itself again with the expanded command. */
export function parseGitCommand(argv: readonly string[], startedIn: string): GitCommand | undefined {
  const [name = "", ...words] = argv;
  const dashed = /^git-(.+)/.exec(basename(name))?.[1];
  if (dashed) words.unshift(dashed);
  const location: string[] = [];
  const settings: string[] = [];
  let cwd = startedIn;
  for (let word = words.shift(); word !== undefined; word = words.shift()) {
    if (!word.startsWith("-")) return { subcommand: word, args: words, cwd, location, settings };
    const value = GLOBAL_WITH_VALUE.test(word) ? words.splice(0, 1) : [];
    if (word === "-C") cwd = resolve(cwd, ...value);
    else if (word === "-c") settings.push(...value);
    else if (LOCATING.test(word)) location.push(word, ...value);
  }
  return undefined;
}

/** The arguments of a subcommand. */
export interface GitArguments {
  /** Also true for an abbreviation. */
  has(...options: string[]): boolean;
  value(...options: string[]): string | undefined;
  /** One entry for each occurrence. */
  values(...options: string[]): (string | undefined)[];
  /** The operands before any `--`. */
  readonly operands: readonly string[];
  /** The operands after `--`, if there is one. */
  readonly paths: readonly string[] | undefined;
}

/** `values` lists the options that take a value. */
export function parseGitArguments(args: readonly string[], values: readonly string[]): GitArguments {
  const end = args.indexOf("--");
  const words = wordsOf(end < 0 ? args : args.slice(0, end));
  const { options, operands } = parseArguments(words, [{ program: "git", values: [...values] }]);
  const named = (names: readonly string[]): typeof options =>
    options.filter(({ name }) => names.some((one) => one === name || (/^--../.test(name) && one.startsWith(name))));
  return {
    has: (...names) => named(names).length > 0,
    value: (...names) => named(names).at(-1)?.value?.text,
    values: (...names) => named(names).map(({ value }) => value?.text),
    operands: operands.map(({ word }) => word.text),
    paths: end < 0 ? undefined : args.slice(end + 1),
  };
}
