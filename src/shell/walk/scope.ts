import { MAX_NESTING, tooDeep } from "../limits.js";
import type { Span } from "../word.js";

/** The context in which a part of a line runs. It is passed down the syntax tree, never back up. */
export interface Scope {
  readonly depth: number;
  /** The part of the line that a match points at. */
  readonly span: Span;
  /** The current text is not the original line, so `span` must not change. */
  readonly nested?: boolean;
  /** Input from a pipe or redirect. Undefined for the keyboard, or for a file that the line did not write. */
  readonly stdin?: string;
  /** The enclosing wrappers, outermost first. */
  readonly via: readonly string[];
  /** The host or container, if the command does not run on this machine. */
  readonly host?: string;
  /** The text may not be shell code at all, so only certain matches count. */
  readonly tentative?: boolean;
  /** More lines may follow, so an unterminated substitution is not an error. */
  readonly unfinished?: boolean;
  /** How many times the enclosing loops are being walked. */
  readonly rounds: number;
  /** The functions being walked, each with the value of `forks` at its start. */
  readonly calls: readonly (readonly [name: string, forks: number])[];
  /** The number of enclosing pipelines and background jobs. */
  readonly forks: number;
}

export const lineScope = (length: number): Scope => ({
  depth: 0,
  span: [0, length],
  via: [],
  rounds: 1,
  calls: [],
  forks: 0,
});

export function deeper(scope: Scope, changes?: Partial<Scope>): Scope {
  if (scope.depth >= MAX_NESTING) throw tooDeep();
  return { ...scope, ...changes, depth: scope.depth + 1 };
}
