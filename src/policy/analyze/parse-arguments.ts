import { isUnknown, type Word } from "../../shell/word.js";
import { listOf } from "../rules/rule-schema.js";
import type { TableEntry } from "../tables/tables.js";

export interface Option {
  readonly name: string;
  readonly index: number;
  /** Its value, if it certainly takes one. */
  readonly value?: Word;
  /** The index after the option and its value. */
  readonly end: number;
  /** The value that it would have, if it takes one although no table says so. */
  readonly possibleValue?: string;
}

export interface Operand {
  readonly word: Word;
  readonly index: number;
  /** It follows an option that no table lists. */
  readonly mayBeOptionValue: boolean;
}

/** A command's arguments, parsed as its program would parse them. */
export interface ParsedArguments {
  readonly words: readonly Word[];
  readonly options: readonly Option[];
  readonly operands: readonly Operand[];
  readonly abbreviates: boolean;
  /** Options end at the first operand. */
  readonly stopsAtOperand: boolean;
  /** An unknown word is in a position where it could be an option. */
  readonly hasUnknownOption: boolean;
  /** The program would only print its help. */
  readonly asksForHelp: boolean;
}

/** Options that are assumed to have no value unless the program's table says otherwise. */
const SWITCH = /^-[^-]|^--(?:force|hard|all|yes|recursive|quiet|verbose|auto-approve)$/;

/** Rewrites `tar czf a.tgz` as `tar -c -z -f a.tgz`. */
function unbundled(words: readonly Word[], values: readonly string[]): readonly Word[] {
  const [first, ...rest] = words;
  if (!first || !/^[a-zA-Z]+$/.test(first.text)) return words;
  let taken = 0;
  const options = [...first.text].flatMap((letter) => [
    { text: `-${letter}` },
    ...(values.includes(`-${letter}`) ? rest.slice(taken, ++taken) : []),
  ]);
  return [...options, ...rest.slice(taken)];
}

export function parseArguments(given: readonly Word[], entries: readonly TableEntry<"options">[]): ParsedArguments {
  const bundling = entries.find((entry) => entry.bundled);
  const words = bundling ? unbundled(given, listOf(bundling.values)) : given;
  const abbreviates = entries.some((entry) => entry.abbreviates);
  const clusters = !entries.some((entry) => entry.no_clusters);
  const stopsAtOperand = entries.some((entry) => entry.stops);
  const options: Option[] = [];
  const operands: Operand[] = [];
  let [ended, hasUnknownOption, asksForHelp] = [false, false, false];
  /** The previous word, if it is an option that may take the current one as its value. */
  let pendingOption: string | undefined;

  const isListed = (listed: string, name: string): boolean =>
    listed === name || (abbreviates && name.length > 3 && name.startsWith("--") && listed.startsWith(name));
  const takesValue = (name: string): boolean =>
    entries.some(
      (entry) =>
        listOf(entry.values).some((listed) => isListed(listed, name)) ||
        (operands.length === 0 && listOf(entry.global_values).includes(name)),
    );

  for (let index = 0; index < words.length; index++) {
    const word = words[index] as Word;
    const { text } = word;
    const before = pendingOption;
    pendingOption = undefined;
    // The previous option might take `--help` as its value.
    if (!ended && (!before || (entries.length > 0 && SWITCH.test(before)))) {
      asksForHelp ||= text === "--help" || entries.some((entry) => listOf(entry.help).includes(text));
    }
    if (ended || text.length < 2 || !(text[0] === "-" || (stopsAtOperand && text[0] === "+"))) {
      hasUnknownOption ||= !ended && isUnknown(text.charAt(0)) && !before?.startsWith("--");
      operands.push({ word, index, mayBeOptionValue: before !== undefined });
      ended ||= stopsAtOperand;
      continue;
    }
    if (text === "--") {
      ended = true;
      continue;
    }

    const equals = text.indexOf("=");
    const name = equals < 0 ? text : text.slice(0, equals);
    const next = words[index + 1];
    const start = index;
    const take = (option: string, attached: string | undefined): void => {
      const value = attached === undefined ? next : { text: attached };
      if (attached === undefined) index++;
      options.push({ name: option, index: start, value, end: index + 1 });
    };
    const isLong = text[1] === "-" || !clusters || text.length === 2 || takesValue(name);
    if (isLong || (/^-[a-z]{2,}-[a-z]/.test(text) && !takesValue(text.slice(0, 2)))) {
      hasUnknownOption ||= isUnknown(name);
      if (equals >= 0 || takesValue(name)) take(name, equals < 0 ? undefined : text.slice(equals + 1));
      else {
        options.push({ name, index, end: index + 1, possibleValue: next?.text });
        pendingOption = name;
      }
      continue;
    }

    // Either a long option with a single dash or a cluster of letters, so record both readings.
    options.push({ name, index, end: index + 1, possibleValue: equals < 0 ? next?.text : text.slice(equals + 1) });
    pendingOption = equals < 0 ? name : undefined;
    const letters = new Set<string>();
    for (let at = 1; at < text.length; at++) {
      const letter = text.charAt(0) + text.charAt(at);
      if (isUnknown(letter)) hasUnknownOption = true;
      if (!/\w/.test(text.charAt(at))) break;
      if (letters.has(letter)) continue;
      letters.add(letter);
      const rest = text.slice(at + 1) || undefined;
      if (takesValue(letter)) {
        take(letter, rest);
        pendingOption = undefined;
        break;
      }
      options.push({ name: letter, index, end: index + 1, possibleValue: rest ?? next?.text });
    }
  }
  return {
    words,
    options,
    operands,
    abbreviates,
    stopsAtOperand,
    hasUnknownOption,
    asksForHelp: asksForHelp && !entries.some((entry) => entry.no_help),
  };
}
