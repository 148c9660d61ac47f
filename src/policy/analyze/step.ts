import type { Scope } from "../../shell/walk/scope.js";
import { hasGap, type Word } from "../../shell/word.js";
import type { PathUse } from "../paths/place-classifier.js";
import type { ParsedArguments } from "./parse-arguments.js";

/** One thing that a request would do, as rules see it. */
export interface RequestStep {
  /**
   * `typed` is a line for a program that is already running. A `mention` only names paths.
   * An `argument` is a call to an upstream tool, with one of its paths if it has any.
   */
  readonly kind: "command" | "assignment" | "mention" | "typed" | "argument";
  /** With the program first, and for a wrapper the command that it starts. */
  readonly words: readonly Word[];
  /** Empty when there is none, as for a bare redirect. */
  readonly program: string;
  /** A wrapper's own arguments only. */
  readonly args: ParsedArguments;
  readonly paths: readonly PathUse[];
  readonly variables: () => readonly (readonly [name: string, value: string])[];
  /** Text that it gets other than as arguments. */
  readonly inputs: readonly string[];
  /** The code that it is given to run, as far as the line shows it. */
  readonly code: readonly string[];
  readonly downloaded: boolean;
  readonly cwds: readonly string[];
  readonly scope: Scope;
}

/** Whether anything in it stands for text that was not read, such as a summary. */
export const stepHasGap = ({ paths, words, inputs, variables }: RequestStep): boolean =>
  paths.some((use) => use.unknown || hasGap(use.path)) ||
  [...words.map(({ text }) => text), ...inputs, ...variables().map(([, text]) => text)].some(hasGap);

const NO_ARGUMENTS: ParsedArguments = {
  words: [],
  options: [],
  operands: [],
  abbreviates: false,
  stopsAtOperand: false,
  hasUnknownOption: false,
  asksForHelp: false,
};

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
