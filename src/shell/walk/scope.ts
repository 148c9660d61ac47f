import { MAX_NESTING, tooDeep } from "../limits.js";
import type { Span } from "../word.js";

/** Where in a line something runs. It is handed down, never back up. */
export interface Scope {
  readonly depth: number;
  /** The part of the line to point at. */
  readonly span: Span;
  /** The text being read is not the line itself, so `span` stays as it is. */
  readonly nested?: boolean;
  /** What a pipe or redirect feeds it. Undefined for the keyboard, or a file that was there before. */
  readonly stdin?: string;
  /** The wrappers that start it, outermost first. */
  readonly via: readonly string[];
  /** The host or container that it runs on. */
  readonly host?: string;
  /** The text may not be shell at all, so only what is certain counts. */
  readonly tentative?: boolean;
  /** More lines may follow, so a substitution that stops short is no fault. */
  readonly unfinished?: boolean;
  /** How many times the enclosing loops are being read. */
  readonly rounds: number;
  /** The functions being read, each with the number of `forks` at its start. */
  readonly calls: readonly (readonly [name: string, forks: number])[];
  /** How many pipelines and background jobs enclose it. */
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
