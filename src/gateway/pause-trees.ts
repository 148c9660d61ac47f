// Stops and continues a terminal's processes without its shell noticing.
import { constants } from "node:os";
import { setTimeout as sleep } from "node:timers/promises";
import { tryOrUndefined } from "../common/errors.js";
import { type Account, runAsUser } from "../common/impersonation.js";
import { allProcesses, type ProcessStatus, processStatus, readProcFile, sendSignal } from "../common/process/procfs.js";
import { completePausedWrites } from "../sandbox/supervisor/binary.js";

/** The start time tells a process from a later one with the same pid. */
export type PausedProcess = readonly [pid: number, startTicks: number];

/** A process in uninterruptible sleep stops only when that ends. */
const STOP_WAIT_MS = 200;
/** Each round stops one generation. The bound ends a race with a program that forks without end. */
const MAX_ROUNDS = 200;

const isStopped = ({ state }: ProcessStatus): boolean => state === "T";
const isActive = (pid: number): boolean => /^[RSD]$/.test(processStatus(pid)?.state ?? "");

const SIGSTOP_BIT = 1n << BigInt(constants.signals.SIGSTOP - 1);

/**
 * A supervisor traces some processes, and the kernel then shows a stop by Ctrl+Z like any ptrace stop. Such a
 * process leaves our SIGSTOP pending. So does a held program, but that has no signal handlers yet.
 */
function ignoresStop(pid: number, supervisors: ReadonlySet<number>): boolean {
  const status = tryOrUndefined(() => readProcFile(`/proc/${pid}/status`).toString("latin1")) ?? "";
  const field = (name: string): string => new RegExp(`^${name}:\\s(\\w+)`, "m").exec(status)?.[1] ?? "0";
  const signals = (name: string): bigint => BigInt(`0x${field(name)}`);
  const isTraced = field("State") === "t" && supervisors.has(Number(field("TracerPid")));
  return isTraced && (signals("ShdPnd") & SIGSTOP_BIT) !== 0n && signals("SigCgt") !== 0n;
}

async function waitUntilStopped(pids: readonly number[]): Promise<void> {
  const deadline = performance.now() + STOP_WAIT_MS;
  while (pids.some(isActive) && performance.now() < deadline) await sleep(1);
}

/** The process tree that contains `pid`, up to the process that the daemon or its tmux started. */
export interface PausableTree {
  readonly pid: number;
  /** A supervisor is spared, since it must still end its tree. */
  readonly isSupervised: boolean;
  /** The user as whom the signals are sent. */
  readonly account: Account | undefined;
  /** Processes that keep running, though their children do not. */
  isSpared?(pid: number): boolean;
}

/** The ancestor of `pid`, or `pid` itself, that one of `ancestors` started. */
function topOf(pid: number, ancestors: readonly number[]): ProcessStatus | undefined {
  const status = processStatus(pid);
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
 * Parents first: a shell that saw its job stop would take the terminal from it. A process that Ctrl+Z has stopped is
 * skipped, and so stays stopped afterwards. Returns the processes that it stopped, in order.
 */
export async function pauseTrees(
  trees: readonly PausableTree[],
  ancestors: readonly number[],
): Promise<PausedProcess[]> {
  const paused: PausedProcess[] = [];
  // Per user: one whose tmux names another user's process cannot stop it, and must not cause it to be skipped.
  const tried = new Set<string>();
  const supervisors = new Set<number>();
  for (let round = 0; round < MAX_ROUNDS; round++) {
    const children = childrenByParent();
    const [triedBefore, pausedBefore] = [tried.size, paused.length];
    for (const { pid, isSupervised, account, isSpared } of trees) {
      const top = topOf(pid, ancestors);
      if (top && isSupervised) supervisors.add(top.pid);
      // The set grows while it is walked.
      const reached = new Set(top && (isSupervised ? children.get(top.pid) : [top]));
      for (const status of reached) {
        const attempt = `${account?.uid} ${status.pid}`;
        if (isStopped(status) || tried.has(attempt) || isSpared?.(status.pid)) {
          for (const child of children.get(status.pid) ?? []) reached.add(child);
          continue;
        }
        tried.add(attempt);
        if (runAsUser(account, () => sendSignal(status.pid, "SIGSTOP"))) paused.push([status.pid, status.startTicks]);
      }
    }
    if (tried.size === triedBefore) break;
    await waitUntilStopped(paused.slice(pausedBefore).map(([pid]) => pid));
  }
  // Once the supervisors are idle, every other ptrace stop has ended.
  const suspended = new Set(paused.filter(([pid]) => ignoresStop(pid, supervisors)));
  if (suspended.size > 0) await waitUntilStopped([...supervisors]);
  return paused.filter((entry) => !suspended.has(entry) || !ignoresStop(entry[0], supervisors));
}

/** `top` and its descendants, parents first, for when the daemon that paused them has died. */
export function processesUnder(top: ProcessStatus): PausedProcess[] {
  const children = childrenByParent();
  const reached = [top];
  for (const { pid } of reached) reached.push(...(children.get(pid) ?? []));
  return reached.map(({ pid, startTicks }) => [pid, startTicks]);
}

/** Children first, so that no shell sees its job stopped. */
export function resumeProcesses(paused: readonly PausedProcess[]): void {
  const pids = paused.filter(([pid, startTicks]) => processStatus(pid)?.startTicks === startTicks).map(([pid]) => pid);
  completePausedWrites(pids);
  for (const pid of pids.toReversed()) sendSignal(pid, "SIGCONT");
}
