// Stops a terminal's processes, and lets them go on, so that its shell never notices.
import { setTimeout as sleep } from "node:timers/promises";
import { type Account, actingAs } from "../common/acting.js";
import { allProcesses, type ProcessStatus, sendSignal, statusOf } from "../common/processes.js";

/** With its start, a pid names a process for good. */
export type Paused = readonly [pid: number, startTicks: number];

/** A process in the midst of a disk wait stops only when that ends. */
const STOP_WAIT_MS = 200;
/** Each round takes one generation. The bound ends a race with a program that forks without end. */
const MAX_ROUNDS = 200;

const isStopped = ({ state }: ProcessStatus): boolean => state === "T";
const isStirring = (pid: number): boolean => /^[RSD]$/.test(statusOf(pid)?.state ?? "");

/** The processes around `pid`, up to the one that the daemon or its tmux started. */
export interface Tree {
  readonly pid: number;
  /** A supervisor is spared, since it must still end its tree. */
  readonly isSupervised: boolean;
  /** Whose rights the signals have. */
  readonly account: Account | undefined;
}

/** The process above `pid`, or itself, that one of `ancestors` started. */
function topOf(pid: number, ancestors: readonly number[]): ProcessStatus | undefined {
  const status = statusOf(pid);
  return !status || ancestors.includes(status.parent) ? status : topOf(status.parent, ancestors);
}

function childrenByParent(): Map<number, ProcessStatus[]> {
  const children = new Map<number, ProcessStatus[]>();
  for (const status of allProcesses()) {
    const siblings = children.get(status.parent) ?? [];
    children.set(status.parent, siblings);
    siblings.push(status);
  }
  return children;
}

/**
 * Parents first: a shell that saw its job stop would take the terminal from it. One that Ctrl+Z has stopped is passed
 * over, and so stays stopped afterwards. Returns those that it stopped, in order.
 */
export async function pauseTrees(trees: readonly Tree[], ancestors: readonly number[]): Promise<Paused[]> {
  const paused: Paused[] = [];
  // For each user apart: one whose tmux names another's process cannot stop it, and must not spare it.
  const tried = new Set<string>();
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const children = childrenByParent();
    const [triedBefore, pausedBefore] = [tried.size, paused.length];
    for (const { pid, isSupervised, account } of trees) {
      const top = topOf(pid, ancestors);
      // The set grows while it is walked.
      const reached = new Set(top && (isSupervised ? children.get(top.pid) : [top]));
      for (const status of reached) {
        const attempt = `${account?.uid} ${status.pid}`;
        if (isStopped(status) || tried.has(attempt)) {
          for (const child of children.get(status.pid) ?? []) reached.add(child);
          continue;
        }
        tried.add(attempt);
        if (actingAs(account, () => sendSignal(status.pid, "SIGSTOP"))) paused.push([status.pid, status.startTicks]);
      }
    }
    if (tried.size === triedBefore) break;
    const asked = paused.slice(pausedBefore).map(([pid]) => pid);
    const deadline = performance.now() + STOP_WAIT_MS;
    while (asked.some(isStirring) && performance.now() < deadline) await sleep(1);
  }
  return paused;
}

/** Children first, for the same reason. */
export function resume(paused: readonly Paused[]): void {
  for (const [pid, startTicks] of paused.toReversed()) {
    if (statusOf(pid)?.startTicks === startTicks) sendSignal(pid, "SIGCONT");
  }
}
