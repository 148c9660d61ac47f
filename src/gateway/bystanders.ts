import { allProcesses, argvOf, type ProcessStatus, statusOf } from "../common/processes.js";

/** From `pid` upwards, as far as the daemon. */
function lineOf(pid: number): number[] {
  const line: number[] = [];
  for (let next = pid; next > 1 && next !== process.pid && !line.includes(next); next = statusOf(next)?.parent ?? 0) {
    line.push(next);
  }
  return line;
}

export interface Bystander {
  readonly pid: number;
  /** It started one of those in the foreground. */
  readonly isAbove: boolean;
}

/**
 * All else that runs in the terminal whose foreground is `front`. Any of them can open it and take a typed line, also
 * one that has left its session: the supervisor inherits those.
 */
export function bystandersOf(front: readonly number[]): Bystander[] {
  const session = front.map(statusOf).find(Boolean)?.session;
  if (!session) return [];
  const aboveSession = lineOf(session).slice(1);
  const own = aboveSession.slice(0, aboveSession.findIndex((pid) => argvOf(pid)[1] === "supervise") + 1);
  const all = allProcesses();
  const pidsOf = (which: (status: ProcessStatus) => boolean): number[] => all.filter(which).map(({ pid }) => pid);
  const tree = new Set([...own, ...pidsOf((status) => status.session === session)]);
  // The set grows while it is walked.
  for (const pid of tree) for (const child of pidsOf(({ parent }) => parent === pid)) tree.add(child);
  const above = front.flatMap(lineOf);
  return [...tree]
    .filter((pid) => !own.includes(pid) && !front.includes(pid))
    .map((pid) => ({ pid, isAbove: above.includes(pid) }));
}
