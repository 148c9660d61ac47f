import { readlinkSync } from "node:fs";
import { actingAs } from "../../common/acting.js";
import { argvOf, ifVisible, statusOf } from "../../common/processes.js";
import { namesIn } from "../../sandbox/disk.js";
import { LiveMounts } from "../../sandbox/live-mounts.js";
import { pauseTrees, resume, wholeTree } from "../pausing.js";

/** Git may be waiting for an editor, or for one of the paused programs. */
export const MAX_PAUSE_MS = 10_000;

const openFilesOf = (pid: number): string[] =>
  namesIn(`/proc/${pid}/fd`).map((descriptor) => ifVisible(() => readlinkSync(`/proc/${pid}/fd/${descriptor}`)) ?? "");

/** The process itself, and those that it would wait for: at the other end of a pipe, or its parent at that of a socket. */
function partnersOf(pid: number): (other: number) => boolean {
  const files = openFilesOf(pid);
  const pipes = files.filter((file) => file.startsWith("pipe:"));
  const parent = files.some((file) => file.startsWith("socket:")) && statusOf(pid)?.parent;
  return (other) => other === pid || other === parent || openFilesOf(other).some((file) => pipes.includes(file));
}

/**
 * Lets the held process `pid` change protected paths, and returns what protects them again. A mount holds for a whole
 * sandbox, and replacing its file drops it in every other, so their programs are paused meanwhile.
 */
export async function lift(
  mounts: LiveMounts,
  paths: readonly string[],
  pid: number,
  thawed: () => Promise<void> | undefined,
): Promise<() => void> {
  const sandboxes = LiveMounts.protecting(paths);
  const isSpared = partnersOf(pid);
  const trees = sandboxes.flatMap(({ init, account }) => {
    // Bubblewrap has a process on each side of the PID namespace.
    const supervisor = statusOf(statusOf(init.parent)?.parent ?? 0);
    const isSupervised = supervisor !== undefined && argvOf(supervisor.pid)[1] === "supervise";
    return isSupervised ? { ...supervisor, isSupervised, account, isSpared } : [];
  });
  let paused = await pauseTrees(
    trees,
    trees.map(({ parent }) => parent),
  );
  const goOn = (): void => {
    const waiting = paused;
    paused = [];
    // They may be other users', and a freeze has passed over them as already stopped.
    const work = (): void => actingAs(undefined, () => resume(waiting));
    if (!thawed()?.then(work)) work();
  };
  const timer = setTimeout(goOn, MAX_PAUSE_MS);
  const end = (): void => {
    clearTimeout(timer);
    try {
      mounts.restore(paths);
      for (const other of LiveMounts.protecting(paths)) if (other !== mounts) other.repair();
    } finally {
      goOn();
    }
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
  const outer = statusOf(mounts.init.parent);
  if (outer?.state !== "T") return;
  mounts.repair();
  resume(wholeTree(outer));
}
