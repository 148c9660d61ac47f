import { fstatSync } from "node:fs";
import { isatty } from "node:tty";
import { AgentPty } from "./agent-pty.js";
import { CallerTerminal } from "./caller-terminal.js";
import { OutputPipe } from "./output-pipe.js";
import { TerminalRelay } from "./terminal-relay.js";
import { deviceOf, isInBackground } from "./termios.js";

const STDIO = [0, 1, 2];

function isPipe(fd: number): boolean {
  const stats = fstatSync(fd);
  return stats.isFIFO() || stats.isSocket();
}

/** Otherwise the keys may be meant for another program of the pipeline, such as a pager or ssh. */
export const isKeyboardForAgent = (): boolean => isatty(0) && !isPipe(1);

export const startsInForeground = (): boolean => isKeyboardForAgent() && !isInBackground();

export interface AgentStdio {
  /** The agent's stdin, stdout and stderr. */
  readonly descriptors: readonly number[];
  /** Undefined if the caller has no terminal at all. */
  readonly relay: TerminalRelay | undefined;
  /** For output that is redirected to other terminals. */
  readonly otherPtys: readonly AgentPty[];
  readonly pipes: readonly OutputPipe[];
  /** Whether all output that may reach the terminal can be held while a prompt is up. */
  readonly canHoldOutput: boolean;
}

function outputPty(fd: number): AgentPty {
  const terminal = CallerTerminal.at(fd);
  const pty: AgentPty = new AgentPty(fd, (bytes) =>
    terminal.write(terminal.addsCarriageReturns ? pty.withoutCarriageReturns(bytes) : bytes),
  );
  return pty;
}

/** `2>&1` gives one pipe, which keeps the order of the two streams. */
function pipesBefore(outputs: readonly number[]): (OutputPipe | undefined)[] {
  const byInode = new Map<number, OutputPipe | undefined>();
  return outputs.map((fd) => {
    const { ino } = fstatSync(fd);
    if (!byInode.has(ino)) byInode.set(ino, OutputPipe.before(fd));
    return byInode.get(ino);
  });
}

/** Each terminal is replaced by a PTY. The rest is passed on as it is, except output pipes if a prompt may be shown. */
export function openAgentStdio(isTerminalPrivate: boolean): AgentStdio {
  const first = STDIO.find((fd) => isatty(fd));
  const terminal = first === undefined ? CallerTerminal.controlling() : CallerTerminal.at(first);
  const piped = [1, 2].filter(isPipe);
  const replacements = terminal && isTerminalPrivate ? pipesBefore(piped) : [];
  const pipes = [...new Set(replacements)].filter((pipe) => pipe !== undefined);
  const relay =
    terminal && new TerminalRelay(terminal, { hasPty: first !== undefined, isInPipeline: piped.length > 0, pipes });
  const ptys = new Map(relay?.pty && [[deviceOf(relay.terminal.fd), relay.pty]]);
  const descriptors = STDIO.map((fd) => {
    if (!isatty(fd)) return replacements[piped.indexOf(fd)]?.writeEnd ?? fd;
    const pty = ptys.get(deviceOf(fd)) ?? outputPty(fd);
    ptys.set(deviceOf(fd), pty);
    return pty.slave;
  });
  const canHoldOutput = piped.every((_, at) => replacements[at]);
  return { descriptors, relay, otherPtys: [...ptys.values()].slice(1), pipes, canHoldOutput };
}
