// Stops a terminal's processes, and lets them go on, so that its shell never notices.
import { setTimeout as sleep } from "node:timers/promises";
import { allProcesses, ifVisible, type ProcessStatus, statusOf } from "../common/processes.js";

/** With its start, a pid names a process for good. */
export type Paused = readonly [pid: number, startTicks: number];

/** A process in the midst of a disk wait stops only when that ends. */
const STOP_WAIT_MS = 200;
/** Each round takes one generation. The bound ends a race with a program that forks without end. */
const MAX_ROUNDS = 200;

const isStopped = ({ state }: ProcessStatus): boolean => state === "T";
const isStirring = (pid: number): boolean => /^[RSD]$/.test(statusOf(pid)?.state ?? "");

async function stop(pids: readonly number[]): Promise<void> {
  for (const pid of pids) ifVisible(() => process.kill(pid, "SIGSTOP"));
  const deadline = performance.now() + STOP_WAIT_MS;
  while (pids.some(isStirring) && performance.now() < deadline) await sleep(1);
}

/** The process above `pid`, or itself, that one of `ancestors` started. */
function topOf(pid: number, ancestors: readonly number[]): ProcessStatus | undefined {
  const status = statusOf(pid);
  return !status || ancestors.includes(status.parent) ? status : topOf(status.parent, ancestors);
}

/**
 * Parents first: a shell that saw its job stop would take the terminal from it. A supervisor is spared, since it must
 * still end its tree. Returns those that it stopped, in order.
 */
export async function pauseTree(pid: number, ancestors: readonly number[], isSupervised: boolean): Promise<Paused[]> {
  const top = topOf(pid, ancestors);
  if (!top) return [];
  const paused: Paused[] = [];
  const reached = new Set<number>(isSupervised ? [top.pid] : []);
  const isNext = (status: ProcessStatus): boolean =>
    !reached.has(status.pid) && (status.pid === top.pid || reached.has(status.parent));
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const generation = allProcesses().filter(isNext);
    if (generation.length === 0) break;
    // One that Ctrl+Z has stopped is to stay so afterwards.
    const running = generation.filter((status) => !isStopped(status));
    for (const status of generation) reached.add(status.pid);
    for (const status of running) paused.push([status.pid, status.startTicks]);
    await stop(running.map((status) => status.pid));
  }
  return paused;
}

/** Children first, for the same reason. */
export function resume(paused: readonly Paused[]): void {
  for (const [pid, startTicks] of paused.toReversed()) {
    if (statusOf(pid)?.startTicks === startTicks) ifVisible(() => process.kill(pid, "SIGCONT"));
  }
}
