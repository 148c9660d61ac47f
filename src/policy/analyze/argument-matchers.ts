import { hasGap, isUnknown, knownRuns, type Word } from "../../shell/word.js";
import { alternativesOf, type WordGlob, wordGlob } from "../../shell/word-glob.js";
import { MAYBE, NO, type Truth, YES } from "../truth.js";
import type { Option, ParsedArguments } from "./parse-arguments.js";

/** With `speculate`, a partly unknown word gives MAYBE if it could match. */
export function testWord(glob: WordGlob, text: string, speculate: boolean): Truth {
  if (glob.test(text)) return YES;
  return speculate && isUnknown(text) && couldMatch(glob, text) ? MAYBE : NO;
}

function couldMatch(glob: WordGlob, text: string): boolean {
  const runs = knownRuns(text);
  return glob.admits(runs[0] ?? "", runs.at(-1) ?? "");
}

export type FlagTest = (args: ParsedArguments, speculate: boolean) => Truth;

/** Whether any of `spellings` is given, such as `-f`, `--force*` or `--prune=now`. */
export function flagTest(spellings: readonly string[]): FlagTest {
  const flags = spellings.flatMap(alternativesOf).map((spelling) => {
    const [, name = "", value] = /^([^=]*)(?:=(.*))?$/s.exec(spelling) ?? [];
    const names = wordGlob(/^-[^-]{2}/.test(name) ? [name, `-${name}`] : [name]);
    return { name, names, value: value === undefined ? undefined : wordGlob([value]) };
  });
  const negations = new Set(flags.map(({ name }) => name.replace(/^--/, "--no-")).filter((name) => name[2] === "n"));

  function test(option: Option, args: ParsedArguments, speculate: boolean): Truth {
    let best: Truth = NO;
    const shortened = args.abbreviates && option.name.length > 2 && option.name.startsWith("--");
    for (const { name, names, value } of flags) {
      if (!names.test(option.name) && !(shortened && name.startsWith(option.name))) continue;
      const given = option.value?.text ?? option.possibleValue;
      if (value) best = Math.max(best, given === undefined ? NO : testWord(value, given, speculate)) as Truth;
      else if (!/^(false|none)$/i.test(option.value?.text ?? "") || option.end > option.index + 1) return YES;
    }
    return best;
  }

  return (args, speculate) => {
    let truth: Truth = speculate && args.hasUnknownOption ? MAYBE : NO;
    for (const option of args.options) {
      const found = test(option, args, speculate);
      // Programs differ in whether a later `--no-force` cancels `--force`.
      if (found === NO && truth === YES && negations.has(option.name)) truth = MAYBE;
      else if (found > truth) truth = found;
    }
    return truth;
  };
}

export interface SubcommandMatch {
  readonly truth: Truth;
  readonly operandCount: number;
}

const NOT_FOUND: SubcommandMatch = { truth: NO, operandCount: 0 };

/** With `lenient`, an operand that may be an option's value can be skipped. */
export type SubcommandTest = (args: ParsedArguments, lenient: boolean, speculate: boolean) => SubcommandMatch;

function sequenceTest(text: string): SubcommandTest {
  const globs = text
    .trim()
    .split(/ +/)
    .map((word) => (word === "**" ? undefined : wordGlob([word])));
  return ({ operands }, lenient, speculate) => {
    let found = NOT_FOUND;
    // NFA states: the positions in `globs` that could match the next operand.
    let states = new Set([0]);
    for (let at = 0; states.size > 0; at++) {
      for (const position of states) if (position < globs.length && !globs[position]) states.add(position + 1);
      if (states.has(globs.length)) return { truth: YES, operandCount: at };
      const operand = operands[at];
      if (!operand) break;
      const { text: word } = operand.word;
      const next = new Set<number>();
      for (const position of states) {
        const glob = globs[position];
        if (!glob || (lenient && operand.mayBeOptionValue)) next.add(position);
        if (glob?.test(word)) next.add(position + 1);
        else if (glob && speculate && hasGap(word) && couldMatch(glob, word)) {
          const isLate = at > 0 && (operand.mayBeOptionValue || (position > 0 && !globs[position - 1]));
          // For a pattern such as `start ** approve`, matching only the first word is too weak to ask about.
          const lacksEnd =
            globs.includes(undefined, position) &&
            !operands.some((other, index) => index > at && globs.at(-1)?.test(other.word.text));
          if (!isLate && !lacksEnd) found = { truth: MAYBE, operandCount: at + 1 };
        }
      }
      states = next;
    }
    return found;
  };
}

export function subcommandTest(subcommands: readonly string[]): SubcommandTest {
  const tests = subcommands.flatMap(alternativesOf).map(sequenceTest);
  return (args, lenient, speculate) => {
    let best = NOT_FOUND;
    for (const test of tests) {
      const found = test(args, lenient, speculate);
      if (found.truth > best.truth || (found.truth === YES && found.operandCount > best.operandCount)) best = found;
    }
    return best;
  };
}

const OPERAND_RANGES: Readonly<Record<string, readonly [start: number, end?: number]>> = {
  all: [0],
  first: [0, 1],
  last: [-1],
  rest: [1],
  leading: [0, -1],
};

export interface PickedArgument {
  readonly word: Word;
  /** The index of the argument that contains the word. */
  readonly index: number;
}

/** The arguments that a table's selectors pick, among options and the operands after the first `skip`. */
export function pickArguments(args: ParsedArguments, selectors: readonly string[], skip: number): PickedArgument[] {
  return selectors.flatMap((selector): readonly PickedArgument[] => {
    const range = OPERAND_RANGES[selector];
    if (range) return args.operands.slice(skip).slice(...range);
    if (selector.endsWith("=")) {
      const prefixed = args.operands.filter(({ word }) => word.text.startsWith(selector));
      return prefixed.map(({ word, index }) => ({ word: { text: word.text.slice(selector.length) }, index }));
    }
    return args.options.flatMap(({ name, value, possibleValue, index, end }) => {
      if (name !== selector && !(args.abbreviates && name.length > 3 && selector.startsWith(name))) return [];
      if (value) return [{ word: value, index: end - 1 }];
      if (possibleValue === undefined) return [];
      const next = args.words[index + 1];
      return [
        next?.text === possibleValue ? { word: next, index: index + 1 } : { word: { text: possibleValue }, index },
      ];
    });
  });
}
