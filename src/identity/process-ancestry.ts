import { systemCodeOf } from "../common/errors.js";
import { processStatus } from "../common/process/procfs.js";

/** Longer than any real chain of parents. It ends a walk that reused ids have bent into a circle. */
const MAX_DEPTH = 4096;

/** Whether `pid` lies below `ancestor`. Undefined when a process on the way has gone, so that it cannot be told. */
export function descendsFrom(pid: number, ancestor: number): boolean | undefined {
  let next: number | undefined = pid;
  for (let depth = 0; next !== undefined && depth < MAX_DEPTH; depth++) {
    if (next === ancestor) return true;
    // A /proc mounted with hidepid shows no process of another user, and none of those is below ours.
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
