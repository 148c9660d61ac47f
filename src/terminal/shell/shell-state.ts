// What a driven shell and its terminal know of each other.

import type { ExitStatus } from "../terminal-types.js";
import type { ShellNote } from "./rejoin.js";

/** A shell takes no longer than this for a step of its own. */
export const SHELL_STEP_MS = 1000;

/**
 * `ending`: between a command's end and the next prompt. `clearing`: Ctrl+C was typed at the prompt.
 * `triggered`, `submitted`: the trigger or a typed line was entered, and the shell has not started it yet.
 */
export type Phase = "running" | "ending" | "prompt" | "clearing" | "triggered" | "submitted";

export interface DrivenCommand {
  /** Absent when it was typed. */
  readonly text?: string;
  /** What the shell is given in place of `text`, which runs elsewhere. */
  readonly placeholder?: string;
  readonly onEnd?: (ending: ExitStatus) => void;
  from?: number;
  to?: number;
  exitCode?: number;
  /** It never started, because the shell would not give up a half-typed line. */
  blocked?: boolean;
  /** A result has told of its end. */
  reported?: boolean;
}

export interface ShellHost {
  write(text: string): void;
  /** The shell awaits the answer to its report, and nothing written before that answer will run. */
  commandEnded(): void;
  /** A part of the input that the shell is throwing away. */
  inputUnread(bytes: Buffer): void;
  inputDiscarded(): void;
  /** So much is waiting to be sent that a far side must not be able to ask for more. */
  isBackedUp(): boolean;
  /** Records the line that installs the hooks again. False if it cannot, and the line must not be typed. */
  recordHooksLine(line: string): boolean;
  image(): string | undefined;
  /** For a later daemon, where the terminal outlives this one. */
  saveNote(note: ShellNote): void;
}
