import type { Word } from "../../shell/word.js";
import { listOf } from "../rule-schema.js";
import { pick } from "./argument-tests.js";
import { applying, type Invocation, isShell } from "./invocation.js";

/** The code that a shell or interpreter is given to run. */
export interface Code {
  /** As much of it as the line shows. */
  readonly texts: readonly string[];
  /** The arguments that hold it inline. */
  readonly indexes: readonly number[];
  /** The arguments that the code itself gets. */
  readonly parameters: readonly string[];
}

const FROM_INPUT = /^(-|\/dev\/(stdin|fd\/0))$/;

export function codeOf(
  invocation: Invocation,
  stdin: string | undefined,
  contentOf: (file: Word) => string | undefined,
): Code | undefined {
  const { args, tables } = invocation;
  const entries = applying(tables.interpreter, args);
  const shell = isShell(invocation);
  if (!shell && entries.length === 0) return undefined;
  const has = (option: string): boolean => shell && args.options.some(({ name }) => name === option);
  const inline = has("-c")
    ? args.operands.slice(0, 1)
    : entries.flatMap(({ entry, skip }) => pick(args, listOf(entry.code), skip));
  const operands = args.operands.slice(entries[0]?.skip ?? 0).map(({ word }) => word);
  const parameters = operands.slice(has("-c") ? 2 : has("-s") ? 0 : 1).map((word) => word.pattern ?? word.text);
  if (inline.length > 0) {
    return { texts: inline.map(({ word }) => word.text), indexes: inline.map(({ index }) => index), parameters };
  }
  if (has("-n")) return undefined;
  const [file] = operands;
  const fromInput = !file || has("-s") || FROM_INPUT.test(file.text);
  // Where options go on after the first operand, as for a database client, that operand need not be a script.
  const text = fromInput ? stdin : (contentOf(file) ?? (args.stops ? undefined : stdin));
  return { texts: listOf(text), indexes: [], parameters };
}

/** The quoted strings in inline code, any of which may be a path. */
export const stringsIn = (code: string): string[] => code.match(/(?<=["'])[^"'\s]{2,255}(?=["'])/g) ?? [];
