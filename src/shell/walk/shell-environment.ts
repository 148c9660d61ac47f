import { GateError } from "../../common/errors.js";
import { MAX_NESTING } from "../limits.js";
import type { Span, Word } from "../word.js";
import type { State } from "./state.js";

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

export interface Redirect {
  readonly target: Word;
  readonly access: "read" | "write";
  /** It takes the standard output. */
  readonly takesOutput: boolean;
}

export interface SimpleCommand {
  /** Empty for bare redirects, and for those of a compound command. */
  readonly words: readonly Word[];
  /** Assignments that hold for this command alone. */
  readonly assignments: readonly (readonly [name: string, value: string])[];
  readonly redirects: readonly Redirect[];
  readonly state: State;
  readonly scope: Scope;
}

/** Why part of a line cannot be vouched for. */
export type ShellDiagnostic =
  "unparsable" | "unparsable-code" | "unknown-code" | "too-complex" | "fork-bomb" | "edited" | "nameless-program";

/** What reading a line needs to know of programs and files, and where it reports. */
export interface ShellEnvironment {
  readonly home: string;
  /** SOME alone for a folder that cannot be looked up, and may hold any name. */
  names(folder: string): readonly string[] | undefined;
  isFolder(path: string): boolean;
  /** Whether a person's own rule or path list could name a directory that does not exist yet. */
  hasCustomPathRules(): boolean;
  /** What reading a file gives, if the line itself wrote it. */
  contentOf(file: Word, state: State): string | undefined;
  /** Returns what the command prints. `printed` is that, where the shell knows it. */
  run(command: SimpleCommand, printed?: string): string;
  assign(name: string, value: string, state: State, scope: Scope): void;
  /** Words that the shell itself uses, such as a loop's list. */
  mention(words: readonly Word[], state: State, scope: Scope): void;
  report(concern: ShellDiagnostic, scope: Scope): void;
}

/** A way that cannot be taken, such as success after `exit`, is undefined. */
export interface Outcome {
  readonly ok: State | undefined;
  readonly failed: State | undefined;
  readonly output: string;
}

export const either = (state: State | undefined, output = ""): Outcome => ({ ok: state, failed: state, output });

export const lineScope = (length: number): Scope => ({
  depth: 0,
  span: [0, length],
  via: [],
  rounds: 1,
  calls: [],
  forks: 0,
});

export const tooDeep = (): GateError =>
  new GateError("invalid", {
    what: "The command was refused.",
    why: `It is nested more than ${MAX_NESTING} levels deep.`,
    next: "Split it into simpler commands.",
  });

export function deeper(scope: Scope, changes?: Partial<Scope>): Scope {
  if (scope.depth >= MAX_NESTING) throw tooDeep();
  return { ...scope, ...changes, depth: scope.depth + 1 };
}
