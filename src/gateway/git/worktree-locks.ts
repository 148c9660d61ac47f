// Git treats a worktree that the sandbox hides as deleted, and unregisters it. `git worktree lock` prevents that.
import { closeSync, constants, openSync, readlinkSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { tryOrUndefined } from "../../common/errors.js";
import type { GitCommand } from "../../policy/git-command.js";
import { namesIn, readTextOrEmpty, statsOf } from "../../sandbox/disk.js";
import type { PathZones } from "../../sandbox/zones.js";

const REASON = "It exists, outside ptygate's sandbox. To change it, run git with unconfined: true.";

/** How many running programs rely on each lock. */
const users = new Map<string, number>();

/** `git gc` and `git maintenance` prune by starting `git worktree prune`. */
export const mayDropWorktrees = ({ subcommand, args }: GitCommand): boolean =>
  subcommand === "worktree" && args[0] !== "lock" && args[0] !== "unlock";

/** Through a descriptor, since an agent can swap the directory for a symlink. */
function withLockFile(directory: string, work: (file: string) => void): void {
  const descriptor = openSync(directory, constants.O_RDONLY | constants.O_DIRECTORY);
  try {
    if (readlinkSync(`/proc/self/fd/${descriptor}`) === directory) work(`/proc/self/fd/${descriptor}/locked`);
  } finally {
    closeSync(descriptor);
  }
}

function unlock(directory: string): void {
  const remaining = (users.get(directory) ?? 1) - 1;
  if (remaining > 0) users.set(directory, remaining);
  else {
    users.delete(directory);
    tryOrUndefined(() => withLockFile(directory, (file) => readTextOrEmpty(file) === REASON && rmSync(file)));
  }
}

/** Locks the worktrees that `command`, held as `pid`, cannot see or could remove only in part. Returns the unlock function. */
export function lockUnreachableWorktrees(
  commonDir: string,
  command: GitCommand,
  pid: number,
  zones: PathZones,
): () => void {
  const isUnreachable = (directory: string): boolean => {
    const named = readTextOrEmpty(join(directory, "gitdir")).trim();
    const dotGit = resolve(directory, named);
    if (!named || !statsOf(dotGit) || zones.accessAt(directory) !== "write") return false;
    const isReadOnly = zones.accessAt(dirname(dotGit)) === "read";
    return !statsOf(`/proc/${pid}/root${dotGit}`) || (command.args[0] === "remove" && isReadOnly);
  };
  const registry = join(commonDir, "worktrees");
  const directories = namesIn(registry)
    .map((name) => join(registry, name))
    .filter(isUnreachable);
  for (const directory of directories) {
    withLockFile(directory, (file) => statsOf(file) ?? writeFileSync(file, REASON, { flag: "wx" }));
    users.set(directory, (users.get(directory) ?? 0) + 1);
  }
  return () => directories.forEach(unlock);
}
