import { allProcesses, type ProcessStatus, processArgv, processStatus } from "../../common/process/procfs.js";

/** From `pid` upwards, as far as the daemon. */
function ancestryOf(pid: number): number[] {
  const line: number[] = [];
  for (
    let next = pid;
    next > 1 && next !== process.pid && !line.includes(next);
    next = processStatus(next)?.parent ?? 0
  ) {
    line.push(next);
  }
  return line;
}

export interface OtherProcess {
  readonly pid: number;
  /** It started one of those in the foreground. */
  readonly isAncestor: boolean;
}

/**
 * All else that runs in the terminal whose foreground is `front`. Any of them can open it and take a typed line, also
 * one that has left its session: the supervisor inherits those.
 */
export function otherProcessesOf(front: readonly number[]): OtherProcess[] {
  const session = front.map(processStatus).find(Boolean)?.session;
  if (!session) return [];
  const aboveSession = ancestryOf(session).slice(1);
  const own = aboveSession.slice(0, aboveSession.findIndex((pid) => processArgv(pid)[1] === "supervise") + 1);
  const all = allProcesses();
  const pidsOf = (which: (status: ProcessStatus) => boolean): number[] => all.filter(which).map(({ pid }) => pid);
  const tree = new Set([...own, ...pidsOf((status) => status.session === session)]);
  // The set grows while it is walked.
  for (const pid of tree) for (const child of pidsOf(({ parent }) => parent === pid)) tree.add(child);
  const above = front.flatMap(ancestryOf);
  return [...tree]
    .filter((pid) => !own.includes(pid) && !front.includes(pid))
    .map((pid) => ({ pid, isAncestor: above.includes(pid) }));
}
