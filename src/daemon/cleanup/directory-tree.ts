// A folder may hold millions of files, and links that a user has planted. So programs walk it, as that user.
import { type Account, runAsRoot, runAsUser } from "../../common/impersonation.js";
import { SYSTEM_PATH } from "../../common/locations.js";
import { runChild } from "../../common/process/children.js";
import { HAS_PROC } from "../../common/process/procfs.js";
import { isWithin } from "../../policy/paths/path-glob.js";
import { mountPointsOf } from "../../sandbox/backends/late-mounts.js";
import { isAbsent, realPathOf } from "../../sandbox/disk.js";

async function outputOf(account: Account | undefined, program: string, ...args: string[]): Promise<string> {
  const { output } = await runAsUser(account, () => runChild(program, args, { env: { PATH: SYSTEM_PATH }, cwd: "/" }));
  return output;
}

export const diskUsage = async (account: Account | undefined, folder: string): Promise<number> =>
  (Number.parseInt(await outputOf(account, "du", "-skx", folder), 10) || 0) * 1024;

/** Go's module cache, for one, has read-only folders. */
const MAKE_WRITABLE = ["-type", "d", "!", "-perm", "-700", "-exec", "chmod", "u+rwx", "{}", ";"];

/** `find -xdev` would enter a bind mount of the same file system. */
function assertNoMountIn(folder: string): void {
  const real = realPathOf(folder) ?? folder;
  const mounts = HAS_PROC ? runAsRoot(() => [...mountPointsOf("self").keys()]) : [];
  const mount = mounts.find((path) => isWithin(path, real));
  if (mount) throw new Error(`${mount} is a mount point`);
}

/** Follows no link, and enters no other file system. */
export async function removeTree(account: Account | undefined, folder: string): Promise<void> {
  assertNoMountIn(folder);
  await outputOf(account, "find", folder, "-xdev", ...MAKE_WRITABLE);
  await outputOf(account, "find", folder, "-xdev", "-depth", "-delete");
  if (!isAbsent(folder)) throw new Error(`${folder} holds something that its owner cannot delete`);
}
