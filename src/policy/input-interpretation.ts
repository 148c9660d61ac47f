import { wordsOf } from "../shell/word.js";
import { type Invocation, invocationOf, isShell, programOf } from "./analyze/invocation.js";
import type { InputReader } from "./request.js";

/** How typed text must be judged. If all three are empty or false, as for an editor, it is not a command. */
export interface InputInterpretation {
  /** The names of the shells that read it, other than one that ptygate drives. */
  readonly shells: readonly string[];
  /** Database clients and REPLs, whose `input` rules apply. */
  readonly clients: readonly Invocation[];
  /** Any program could read it, so it is judged both as shell text and against every `input` rule. */
  readonly unknown: boolean;
}

const is = ({ tables }: Invocation, kind: string): boolean => tables.reader.some((entry) => entry.kind === kind);

/** A shell that runs `-c` or a script does not take commands from the keyboard. */
const isInteractiveShell = (invocation: Invocation): boolean =>
  isShell(invocation) &&
  (invocation.args.operands.length === 0 || invocation.args.options.some(({ name }) => name === "-s"));

function invocationsOf([name = "", ...rest]: readonly string[]): Invocation[] {
  const words = wordsOf(rest);
  // A login shell has a dash before its name.
  const invocation = invocationOf(programOf(name).replace(/^-/, ""), words);
  const [script] = invocation.tables.interpreter.length > 0 && !isShell(invocation) ? invocation.args.operands : [];
  // A client written in Python or JavaScript appears as its interpreter.
  const hosted = script && invocationOf(programOf(script.word.text), words.slice(script.index + 1));
  return hosted && is(hosted, "client") ? [invocation, hosted] : [invocation];
}

export function interpretationOf(reader: InputReader): InputInterpretation {
  if (reader.kind === "shell") return { shells: [], clients: [], unknown: false };
  const programs = reader.programs.flatMap(invocationsOf);
  const shells = programs.filter(isInteractiveShell).map(({ program }) => program);
  const clients = programs.filter((program) => is(program, "client"));
  const isEdited = reader.kind === "program" && programs.some((program) => is(program, "editor"));
  const isKnown = reader.kind === "program" && clients.length > 0 && clients.length === programs.length;
  return { shells, clients, unknown: !isEdited && (!isKnown || reader.shellBehind) };
}

/** Whether a shell is known to run the typed text as commands. */
export const readsAsShell = (reader: InputReader): boolean =>
  reader.kind === "shell" || interpretationOf(reader).shells.length > 0;
