import { invocationOf, isShell, programOf } from "../../policy/analyze/invocation.js";
import { readsAsShell } from "../../policy/input-interpretation.js";
import type { InputReader } from "../../policy/request.js";
import { LOGIN_READER } from "../../terminal/backends/ssh/ssh-connection.js";

/** What a shell needs to give a program an argument, or to change a file by itself. */
const SHELL_SYNTAX = /[ \t`<>]|\$[({']|\$IFS|\{.*,/;

/** The driven shell's `read` builtin is reported under that name. */
export const isShellCode = ([name = ""]: readonly string[]): boolean =>
  name === "read" || isShell(invocationOf(programOf(name), []));

/**
 * Whether text typed with echo off may be kept out of the record. Any program can switch echo off, and a shell can
 * run what it reads. An exec gate records the programs that follow. Without one, only non-commands are hidden.
 */
export function mayBePassword(typed: string, reader: InputReader, isGated: boolean, isRemote = false): boolean {
  if (/[\r\n]./s.test(typed) || readsAsShell(reader)) return false;
  // On a remote host, only ssh's own login prompt can be identified.
  const isReaderUnknown = isRemote && reader.programs[0]?.[0] !== LOGIN_READER;
  const onlyShellsRead = isReaderUnknown || (reader.programs.length > 0 && reader.programs.every(isShellCode));
  return isGated || !onlyShellsRead || !SHELL_SYNTAX.test(typed);
}
