import type { ParsedScript, Statement } from "unbash";
import type { Budget } from "../budget.js";
import type { Globber } from "../pathname-globs.js";
import type { Word } from "../word.js";
import type { Scope } from "./scope.js";
import type { Outcome, State } from "./state.js";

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

/** What expansions, builtins and loops need from the `ShellWalker`, which documents these methods. */
export interface WalkContext {
  readonly environment: ShellEnvironment;
  readonly budget: Budget;
  readonly globber: Globber;
  /** A summary was cut, rewritten or indexed, so it no longer shows where the values that it stands for go. */
  hasEditedSummary: boolean;
  script(text: string, state: State, scope: Scope): Outcome;
  tentativeScript(text: string, state: State, scope: Scope): void;
  substitute(script: ParsedScript | undefined, state: State, scope: Scope): string;
  list(statements: readonly Statement[], before: State, scope: Scope): Outcome;
  call(name: string, args: readonly string[], state: State, scope: Scope): Outcome | undefined;
}
