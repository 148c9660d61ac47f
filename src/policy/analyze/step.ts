import type { Scope } from "../../shell/walk/scope.js";
import { hasGap, type Word } from "../../shell/word.js";
import type { PathUse } from "../paths/place-classifier.js";
import { type ParsedArguments, parseArguments } from "./parse-arguments.js";

/** One thing that a request would do, as rules see it. */
export interface RequestStep {
  /**
   * `typed` is input for a program that is already running. A `mention` only names paths.
   * An `argument` is an upstream tool call, with one of its paths if it has any.
   */
  readonly kind: "command" | "assignment" | "mention" | "typed" | "argument";
  /** The program and its arguments. For a wrapper, these include the wrapped command. */
  readonly words: readonly Word[];
  /** Empty if there is none, as for a bare redirect. */
  readonly program: string;
  /** For a wrapper, only its own arguments. */
  readonly args: ParsedArguments;
  readonly paths: readonly PathUse[];
  readonly variables: () => readonly (readonly [name: string, value: string])[];
  /** Text that the program gets other than as arguments: stdin, typed lines, and files that the line wrote. */
  readonly inputs: readonly string[];
  /** The code that it is given to run, as far as the line shows it. */
  readonly code: readonly string[];
  readonly downloaded: boolean;
  readonly cwds: readonly string[];
  readonly scope: Scope;
}

/** Whether any of the step's text is unknown or summarized. */
export const stepHasGap = ({ paths, words, inputs, variables }: RequestStep): boolean =>
  paths.some((use) => use.unknown || hasGap(use.path)) ||
  [...words.map(({ text }) => text), ...inputs, ...variables().map(([, text]) => text)].some(hasGap);

const NO_ARGUMENTS = parseArguments([], []);

export const stepOf = (kind: RequestStep["kind"], scope: Scope, parts: Partial<RequestStep>): RequestStep => ({
  kind,
  words: parts.words ?? [],
  program: parts.program ?? "",
  args: parts.args ?? NO_ARGUMENTS,
  paths: parts.paths ?? [],
  variables: parts.variables ?? (() => []),
  inputs: parts.inputs ?? [],
  code: parts.code ?? [],
  downloaded: parts.downloaded ?? false,
  cwds: parts.cwds ?? [],
  scope,
});
