import { FETCHED, UNKNOWN, type Word } from "../../shell/word.js";
import { listOf } from "../rules/rule-schema.js";
import { pickArguments } from "./argument-matchers.js";
import { applicableEntries, type Invocation, isShell } from "./invocation.js";

/** The code that a shell or interpreter is given to run. */
export interface InlineCode {
  /** The code, as far as the command line shows it. */
  readonly texts: readonly string[];
  /** The indexes of the arguments that contain the code. */
  readonly indexes: readonly number[];
  /** The arguments passed to the code. */
  readonly parameters: readonly string[];
  readonly downloaded: boolean;
}

const STDIN_NAME = /^(-|\/dev\/(stdin|fd\/0))$/;

export function inlineCodeOf(
  invocation: Invocation,
  stdin: string | undefined,
  contentOf: (file: Word) => string | undefined,
): InlineCode | undefined {
  const { args, tables } = invocation;
  const entries = applicableEntries(tables.interpreter, args);
  const shell = isShell(invocation);
  if (!shell && entries.length === 0) return undefined;
  const has = (option: string): boolean => shell && args.options.some(({ name }) => name === option);
  const inline = has("-c")
    ? args.operands.slice(0, 1)
    : entries.flatMap(({ entry, skip }) => pickArguments(args, listOf(entry.code), skip));
  const operands = args.operands.slice(entries[0]?.skip ?? 0).map(({ word }) => word);
  const parameters = operands.slice(has("-c") ? 2 : has("-s") ? 0 : 1).map((word) => word.pattern ?? word.text);
  const isFilter = entries.some(({ entry }) => entry.filter);
  if (inline.length > 0) {
    const texts = inline.map(({ word }) => word.text);
    // A downloaded value in the middle of a filter's script (sed, awk) is a search or replacement text, not code.
    const downloaded = texts.some((text) => (isFilter ? text.startsWith(FETCHED) : text.includes(FETCHED)));
    return { texts, indexes: inline.map(({ index }) => index), parameters, downloaded };
  }
  if (has("-n") || isFilter) return undefined;
  const [file] = operands;
  const fromInput = !file || has("-s") || STDIN_NAME.test(file.text);
  // If options may follow the first operand, as for a database client, that operand need not be a script.
  const text = fromInput ? stdin : (contentOf(file) ?? (args.stopsAtOperand ? undefined : stdin));
  return { texts: listOf(text), indexes: [], parameters, downloaded: text?.includes(FETCHED) ?? false };
}

/** The quoted strings in inline code, any of which may be a path. */
export const stringsIn = (code: string): string[] => code.match(/(?<=["'])[^"'\s]{2,}(?=["'])/g) ?? [];

const STARTS_PROGRAM =
  /(?:\b(?:system|popen|passthru|shell_exec|exec(?:File)?Sync|spawn(?:Sync)?|subprocess\.\w+|os\.execute)|(?<![\w.])exec)[ (]+(?![ (])((?:[\s,[]*(?:"[^"\n]*"|'[^'\n]*'))+)(\s*[\w+%.$])?/;

/** A string literal that is only data: it is not passed to `eval`, and has no braces that could interpolate code. */
const PLAIN_STRING =
  /(?=["'])(?<=^|[\s(,=:[+])(?<!eval[ (]+)(?:"""[^{]*?"""|'''[^{]*?'''|"(?:[^"\\\n{]|\\.)*"|'(?:[^'\\\n{]|\\.)*')/;
const CALL_OR_STRING = new RegExp(`${STARTS_PROGRAM.source}|${PLAIN_STRING.source}`, "g");

/** The command lines that inline code passes to `system`, `popen` and similar calls, as one string or as a list. */
export const commandsIn = (code: string): string[] =>
  [...code.matchAll(CALL_OR_STRING)].flatMap(([, given, joined]) => {
    if (given === undefined) return [];
    const strings = given.match(/"[^"]*"|'[^']*'/g) ?? [];
    // Mark a concatenated value as unknown, or `"rm -rf /" + name` would be judged as `rm -rf /`.
    return (strings.length === 1 ? strings[0].slice(1, -1) : strings.join(" ")) + (joined ? UNKNOWN : "");
  });
