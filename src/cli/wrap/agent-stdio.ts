import { fstatSync } from "node:fs";
import { isatty } from "node:tty";
import { AgentPty } from "./agent-pty.js";
import { CallerTerminal } from "./caller-terminal.js";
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
}

function outputPty(fd: number): AgentPty {
  const terminal = CallerTerminal.at(fd);
  const pty: AgentPty = new AgentPty(fd, (bytes) =>
    terminal.write(terminal.addsCarriageReturns ? pty.withoutCarriageReturns(bytes) : bytes),
  );
  return pty;
}

/** Pipes and files are passed on as they are. Each terminal is replaced by a PTY. */
export function openAgentStdio(): AgentStdio {
  const first = STDIO.find((fd) => isatty(fd));
  const terminal = first === undefined ? CallerTerminal.controlling() : CallerTerminal.at(first);
  const options = { hasPty: first !== undefined, isInPipeline: STDIO.some(isPipe) };
  const relay = terminal && new TerminalRelay(terminal, options);
  const ptys = new Map(relay?.pty && [[deviceOf(relay.terminal.fd), relay.pty]]);
  const descriptors = STDIO.map((fd) => {
    if (!isatty(fd)) return fd;
    const pty = ptys.get(deviceOf(fd)) ?? outputPty(fd);
    ptys.set(deviceOf(fd), pty);
    return pty.slave;
  });
  return { descriptors, relay, otherPtys: [...ptys.values()].slice(1) };
}
