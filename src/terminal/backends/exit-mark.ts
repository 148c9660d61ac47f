import { quote } from "shell-quote";
import type { ExitMark } from "../../sandbox/supervisor/launch-plan.js";
import { MarkParser, openerOf } from "../shell/marks.js";

/** Where the daemon cannot wait for a terminal's program (tmux, SSH), a mark after its last byte carries the exit code. */
export const exitMarkOf = (nonce: string): ExitMark => [`\x1b]${openerOf(nonce, true)};X`, `${nonce}\x07`];

export const exitCodeIn = (mark: string | undefined): number | undefined =>
  mark && /^X\d{1,3}$/.test(mark) ? Number(mark.slice(1)) : undefined;

/** A parser that passes output on, up to the exit mark. */
export function untilExitMark(nonce: string, data: (bytes: Buffer) => void, exit: (code: number) => void): MarkParser {
  let hasEnded = false;
  const mark = (letter: string, payload: string): void => {
    const code = hasEnded ? undefined : exitCodeIn(letter + payload);
    if (code === undefined) return;
    hasEnded = true;
    exit(code);
  };
  return new MarkParser(nonce, { text: (bytes) => void (hasEnded || data(bytes)), mark }, true);
}

/**
 * The lines of sh that run `"$@"` and print the mark. With `stays` they then wait to be killed, because tmux drops the
 * unsent output of a pane that exits.
 */
export function runnerLines(nonce: string, stays: boolean): string[] {
  const [before, after] = exitMarkOf(nonce);
  return [
    // Signals for the foreground reach this shell too. A trap, unlike ignoring, is not inherited.
    "trap : INT QUIT TERM USR1 USR2",
    'exec 3>&2 2>/dev/null; (exec "$@" 2>&3 3>&-)',
    `printf %s%d%s ${quote([before])} $? ${quote([after])}`,
    ...(stays ? ["exec sleep 100000000"] : []),
  ];
}
