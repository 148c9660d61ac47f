import { constants, lstatSync, readlinkSync } from "node:fs";
import { messageOf, tryOrUndefined } from "../../common/errors.js";
import { runAsUser } from "../../common/impersonation.js";
import { isStillRunning, processArgv, processStatus, sendSignal } from "../../common/process/procfs.js";
import { LiveMounts } from "../../sandbox/backends/live-mounts.js";
import { namesIn } from "../../sandbox/disk.js";
import { pauseTrees, processesUnder, resumeProcesses } from "../pause-trees.js";

/** Git may be waiting for an editor, or for one of the paused programs. */
export const MAX_PAUSE_MS = 10_000;
/** Git's input and output nearly always fit in their pipes. One that takes longer than this may be waiting on them. */
const PARTNERS_PAUSE_MS = 1000;

function openFilesOf(pid: number): { name: string; isWritable: boolean }[] {
  const read = (link: string) => ({
    name: readlinkSync(link),
    isWritable: (lstatSync(link).mode & constants.S_IWUSR) !== 0,
  });
  return namesIn(`/proc/${pid}/fd`).flatMap(
    (descriptor) => tryOrUndefined(() => read(`/proc/${pid}/fd/${descriptor}`)) ?? [],
  );
}

/** Tests whether `pid` would wait for a process: one at the other end of a pipe, or its parent if it has a socket. */
function partnersOf(pid: number): (other: number) => boolean {
  const files = openFilesOf(pid);
  const pipes = files.filter(({ name }) => name.startsWith("pipe:"));
  const parent = files.some(({ name }) => name.startsWith("socket:")) && processStatus(pid)?.parent;
  const isOtherEnd = (end: (typeof files)[number]): boolean =>
    pipes.some(({ name, isWritable }) => name === end.name && isWritable !== end.isWritable);
  return (other) => other === parent || openFilesOf(other).some(isOtherEnd);
}

/** The programs of a sandbox that cannot be protected again must not continue. They all die with its init process. */
export function protectOrKill({ init, account }: LiveMounts, protect: () => void): void {
  try {
    protect();
  } catch (error) {
    process.emitWarning(`A sandbox was ended. ${messageOf(error)}`);
    if (isStillRunning(init)) runAsUser(account, () => sendSignal(init.pid, "SIGKILL"));
  }
}

/**
 * Lets the held process `pid` change protected paths, and returns a function that protects them again. A mount applies to
 * a whole sandbox, and replacing its file drops it in every other, so their programs are paused meanwhile.
 */
export async function liftProtection(
  mounts: LiveMounts,
  paths: readonly string[],
  pid: number,
  thawed: () => Promise<void> | undefined,
): Promise<() => void> {
  const sandboxes = LiveMounts.protecting(paths);
  const isSpared = (other: number): boolean => other === pid;
  const trees = sandboxes.flatMap(({ init, account }) => {
    // Bubblewrap has a process on each side of the PID namespace.
    const supervisor = processStatus(processStatus(init.parent)?.parent ?? 0);
    const isSupervised = supervisor !== undefined && processArgv(supervisor.pid)[1] === "supervise";
    return isSupervised ? { ...supervisor, isSupervised, account, isSpared } : [];
  });
  let paused = await pauseTrees(
    trees,
    trees.map(({ parent }) => parent),
  );
  const resume = (isDue: (pid: number) => boolean = () => true): void => {
    const waiting = paused.filter(([other]) => isDue(other));
    const due = new Set(waiting);
    paused = paused.filter((one) => !due.has(one));
    // They may be other users', and a freeze skips them as already stopped.
    const work = (): void => runAsUser(undefined, () => resumeProcesses(waiting));
    if (!thawed()?.then(work)) work();
  };
  const timers = [setTimeout(() => resume(partnersOf(pid)), PARTNERS_PAUSE_MS), setTimeout(resume, MAX_PAUSE_MS)];
  const end = (): void => {
    timers.forEach(clearTimeout);
    for (const sandbox of new Set([mounts, ...LiveMounts.protecting(paths)]))
      protectOrKill(sandbox, () => (sandbox === mounts ? sandbox.restore(paths) : sandbox.repair()));
    resume();
  };
  try {
    mounts.lift(paths);
  } catch (error) {
    end();
    throw error;
  }
  return end;
}

/** Ends a lift that an earlier daemon left unfinished. Only a pause stops bubblewrap's outer process. */
export function endAbandonedLift(mounts: LiveMounts): void {
  const outer = processStatus(mounts.init.parent);
  if (outer?.state !== "T") return;
  protectOrKill(mounts, () => mounts.repair());
  resumeProcesses(processesUnder(outer));
}
