import { basename } from "node:path";

/** Each has its hooks file in integration/. */
export type HookDialect = "bash" | "zsh" | "sh";

const DIALECTS = new Map<string, HookDialect>([
  ["bash", "bash"],
  ["zsh", "zsh"],
  ["sh", "sh"],
  ["dash", "sh"],
  ["ash", "sh"],
]);
const UNDRIVEN_SHELLS = new Set(["ksh", "mksh", "fish", "csh", "tcsh", "rbash", "nu", "pwsh", "xonsh", "elvish"]);

const MULTIPLEXERS = /^(?:tmux.*|screen|zellij|byobu.*|script)$/;

/** Without the dash of a login shell, or a version. */
const nameOf = (program: string): string => basename(program).replace(/^-|-?[\d.]+$/g, "");

export const dialectOf = (program: string): HookDialect | undefined => DIALECTS.get(nameOf(program));

/** Whether this argv is a program that runs another shell on a terminal of its own. */
export const isMultiplexer = ([program = ""]: readonly string[]): boolean => MULTIPLEXERS.test(basename(program));

/** Whether this argv is a shell that reads its commands from the keyboard. */
export function isInteractiveShell([program = "", ...args]: readonly string[]): boolean {
  if (!dialectOf(program) && !UNDRIVEN_SHELLS.has(nameOf(program))) return false;
  for (const [index, arg] of args.entries()) {
    if (/^-[a-z]*c/i.test(arg)) return false;
    if (/^-[a-z]*s/i.test(arg)) return true;
    const isValue = /^(?:[-+][a-z]*o|--rcfile|--init-file)$/i.test(args[index - 1] ?? "");
    if (!isValue && !/^[-+]/.test(arg)) return false;
  }
  return true;
}
