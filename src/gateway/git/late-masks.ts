// When to mask the hidden paths that appear in a running sandbox. A mask in the middle of a checkout would break it.
import { runAsRoot } from "../../common/impersonation.js";
import { isStillRunning, type ProcessStatus, processStatus } from "../../common/process/procfs.js";
import type { LiveMounts } from "../../sandbox/backends/live-mounts.js";
import { MAX_PAUSE_MS, protectOrKill } from "./lift-protection.js";

/** A program that already runs can read a new match for about this long. One that starts later cannot. */
const CHECK_MS = 50;
/** Whether a sandbox still runs costs more than its check. */
const CHECKS_PER_LOOK = 40;

const sandboxes = new Set<LiveMounts>();
let timer: NodeJS.Timeout | undefined;
let checks = 0;
let writers: { readonly git: ProcessStatus; readonly directory: string; readonly until: number }[] = [];

/** A run of git that may check out such a path, in the work tree at or above `directory`. */
export function noteWritingGit(pid: number, directory: string): void {
  const git = processStatus(pid);
  if (git) writers.push({ git, directory, until: performance.now() + MAX_PAUSE_MS });
}

export function hideLateMatches(mounts: LiveMounts): void {
  if (writers.length > 0)
    writers = writers.filter(({ git, until }) => performance.now() < until && isStillRunning(git));
  const isGitWriting = writers.some(({ directory }) => mounts.canWrite(directory));
  protectOrKill(mounts, () => mounts.hideLateMatches(isGitWriting));
}

function checkAll(): void {
  const looksForEnded = ++checks % CHECKS_PER_LOOK === 0;
  for (const mounts of sandboxes) {
    if (looksForEnded && !isStillRunning(mounts.init)) sandboxes.delete(mounts);
    else hideLateMatches(mounts);
  }
  if (sandboxes.size > 0) return;
  clearInterval(timer);
  timer = undefined;
}

/** Until the sandbox ends. */
export function keepHiding(mounts: LiveMounts): void {
  sandboxes.add(mounts);
  timer ??= runAsRoot(() => setInterval(checkAll, CHECK_MS).unref());
}
