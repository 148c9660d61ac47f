import type { ParsedScript, Statement } from "unbash";
import type { Budget } from "../budget.js";
import type { Globber } from "../pathname-globs.js";
import type { Word } from "../word.js";
import type { Scope } from "./scope.js";
import type { State } from "./state.js";

export interface Redirect {
  readonly target: Word;
  readonly access: "read" | "write";
  /** It redirects standard output. */
  readonly takesOutput: boolean;
}

export interface SimpleCommand {
  /** Empty for bare redirects, and for those of a compound command. */
  readonly words: readonly Word[];
  /** Assignments that apply to this command only. */
  readonly assignments: readonly (readonly [name: string, value: string])[];
  readonly redirects: readonly Redirect[];
  readonly state: State;
  readonly scope: Scope;
}

/** Why part of a line cannot be checked, or is unsafe by itself. Each has a built-in verdict in tables/verdicts.toml. */
export type ShellDiagnostic =
  "unparsable" | "unparsable-code" | "unknown-code" | "too-complex" | "fork-bomb" | "edited" | "nameless-program";

/** What the walker needs to know about programs and files, and where it reports what it finds. */
export interface ShellEnvironment {
  readonly home: string;
  /** Returns `[SOME]` for a directory that cannot be looked up, and so may contain any name. */
  names(directory: string): readonly string[] | undefined;
  isDirectory(path: string): boolean;
  /** Whether a custom rule or path list could name a directory that does not exist yet. */
  hasCustomPathRules(): boolean;
  /** A file's content, if the line itself wrote it. */
  contentOf(file: Word, state: State): string | undefined;
  /** Returns the command's output. `printed` is that output, if the walker already knows it. */
  run(command: SimpleCommand, printed?: string): string;
  assign(name: string, value: string, state: State, scope: Scope): void;
  /** Words that the shell itself uses, such as a loop's list. */
  mention(words: readonly Word[], state: State, scope: Scope): void;
  report(diagnostic: ShellDiagnostic, scope: Scope): void;
}

/** The states after success and after failure. An unreachable one, such as success after `exit`, is undefined. */
export interface Outcome {
  readonly ok: State | undefined;
  readonly failed: State | undefined;
  readonly output: string;
}

export const either = (state: State | undefined, output = ""): Outcome => ({ ok: state, failed: state, output });

/** What expansions, builtins and loops need from the `ShellWalker`, which documents these methods. */
export interface WalkContext {
  readonly environment: ShellEnvironment;
  readonly budget: Budget;
  readonly globber: Globber;
  /** A summary was trimmed, rewritten or indexed, so it no longer shows where the summarized values are used. */
  hasEditedSummary: boolean;
  script(text: string, state: State, scope: Scope): Outcome;
  tentativeScript(text: string, state: State, scope: Scope): void;
  substitute(script: ParsedScript | undefined, state: State, scope: Scope): string;
  list(statements: readonly Statement[], before: State, scope: Scope): Outcome;
  call(name: string, args: readonly string[], state: State, scope: Scope): Outcome | undefined;
}
