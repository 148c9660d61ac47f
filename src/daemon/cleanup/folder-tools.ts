// A folder may hold millions of files, and links that a user has planted. So programs walk it, as that user.
import { type Account, actingAs, asService } from "../../common/acting.js";
import { runChild } from "../../common/children.js";
import { SYSTEM_PATH } from "../../common/locations.js";
import { HAS_PROC } from "../../common/processes.js";
import { isWithin } from "../../policy/judging/path-glob.js";
import { isAbsent, realPathOf } from "../../sandbox/disk.js";
import { mountPointsOf } from "../../sandbox/late-mounts.js";

async function outputOf(account: Account | undefined, program: string, ...args: string[]): Promise<string> {
  const { output } = await actingAs(account, () => runChild(program, args, { env: { PATH: SYSTEM_PATH }, cwd: "/" }));
  return output;
}

export const bytesIn = async (account: Account | undefined, folder: string): Promise<number> =>
  (Number.parseInt(await outputOf(account, "du", "-skx", folder), 10) || 0) * 1024;

/** Go's module cache, for one, has read-only folders. */
const UNLOCK = ["-type", "d", "!", "-perm", "-700", "-exec", "chmod", "u+rwx", "{}", ";"];

/** `find -xdev` would enter a bind mount of the same file system. */
function assertNoMountIn(folder: string): void {
  const real = realPathOf(folder) ?? folder;
  const mounts = HAS_PROC ? asService(() => [...mountPointsOf("self").keys()]) : [];
  const mount = mounts.find((path) => isWithin(path, real));
  if (mount) throw new Error(`${mount} is a mount point`);
}

/** Follows no link, and enters no other file system. */
export async function removeTree(account: Account | undefined, folder: string): Promise<void> {
  assertNoMountIn(folder);
  await outputOf(account, "find", folder, "-xdev", ...UNLOCK);
  await outputOf(account, "find", folder, "-xdev", "-depth", "-delete");
  if (!isAbsent(folder)) throw new Error(`${folder} holds something that its owner cannot delete`);
}
