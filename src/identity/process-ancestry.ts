import { systemCodeOf } from "../common/errors.js";
import { processStatus } from "../common/process/procfs.js";

/** Longer than any real parent chain. It ends a walk that pid reuse has turned into a loop. */
const MAX_DEPTH = 4096;

/** Whether `pid` descends from `ancestor`. Undefined (unknown) when a process in the chain has exited. */
export function descendsFrom(pid: number, ancestor: number): boolean | undefined {
  let next: number | undefined = pid;
  for (let depth = 0; next !== undefined && depth < MAX_DEPTH; depth++) {
    if (next === ancestor) return true;
    // A /proc mounted with hidepid hides other users' processes, and none of those descends from ours.
    if (next <= 1 || (depth > 0 && isHidden(next))) return false;
    next = processStatus(next)?.parent;
  }
  return undefined;
}

function isHidden(pid: number): boolean {
  if (processStatus(pid)) return false;
  try {
    process.kill(pid, 0);
    return false;
  } catch (error) {
    return systemCodeOf(error) === "EPERM";
  }
}
