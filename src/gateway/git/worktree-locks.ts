// Git takes a worktree that the sandbox hides for one that was deleted, and unregisters it. Locking is git's own remedy.
import { closeSync, constants, openSync, readlinkSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { tryOrUndefined } from "../../common/process/procfs.js";
import type { GitCommand } from "../../policy/git-command.js";
import { namesIn, readTextOrEmpty, statsOf } from "../../sandbox/disk.js";
import type { PathZones } from "../../sandbox/zones.js";

const REASON = "It exists, outside ptygate's sandbox. To change it, run git with unconfined: true.";

/** How many running programs rely on each lock. */
const users = new Map<string, number>();

/** `git gc` and `git maintenance` prune by starting `git worktree prune`. */
export const mayDropWorktrees = ({ subcommand, args }: GitCommand): boolean =>
  subcommand === "worktree" && args[0] !== "lock" && args[0] !== "unlock";

/** Through a descriptor, since an agent can swap the folder for a symlink. */
function withLockFile(folder: string, work: (file: string) => void): void {
  const descriptor = openSync(folder, constants.O_RDONLY | constants.O_DIRECTORY);
  try {
    if (readlinkSync(`/proc/self/fd/${descriptor}`) === folder) work(`/proc/self/fd/${descriptor}/locked`);
  } finally {
    closeSync(descriptor);
  }
}

function unlock(folder: string): void {
  const left = (users.get(folder) ?? 1) - 1;
  if (left > 0) users.set(folder, left);
  else {
    users.delete(folder);
    tryOrUndefined(() => withLockFile(folder, (file) => readTextOrEmpty(file) === REASON && rmSync(file)));
  }
}

/** Locks the worktrees that `command`, held as `pid`, cannot see or could only half remove. Returns what unlocks them. */
export function lockUnreachableWorktrees(
  commonDir: string,
  command: GitCommand,
  pid: number,
  zones: PathZones,
): () => void {
  const isUnreachable = (folder: string): boolean => {
    const named = readTextOrEmpty(join(folder, "gitdir")).trim();
    const link = resolve(folder, named);
    if (!named || !statsOf(link) || zones.accessAt(folder) !== "write") return false;
    const isReadOnly = zones.accessAt(dirname(link)) === "read";
    return !statsOf(`/proc/${pid}/root${link}`) || (command.args[0] === "remove" && isReadOnly);
  };
  const registry = join(commonDir, "worktrees");
  const folders = namesIn(registry)
    .map((name) => join(registry, name))
    .filter(isUnreachable);
  for (const folder of folders) {
    withLockFile(folder, (file) => statsOf(file) ?? writeFileSync(file, REASON, { flag: "wx" }));
    users.set(folder, (users.get(folder) ?? 0) + 1);
  }
  return () => folders.forEach(unlock);
}
