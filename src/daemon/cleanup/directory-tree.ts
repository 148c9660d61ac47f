// A directory may contain millions of files, and symlinks planted by a user. So `du` and `find` walk it, as that user.
import { closeSync, constants, openSync, rmdirSync } from "node:fs";
import { type Account, runAsRoot, runAsUser } from "../../common/impersonation.js";
import { SYSTEM_PATH } from "../../common/locations.js";
import { runChild } from "../../common/process/children.js";
import { HAS_PROC, mountPointsOf } from "../../common/process/procfs.js";
import { isWithin } from "../../policy/paths/path-glob.js";
import { isAbsent, realPathOf } from "../../sandbox/disk.js";

async function outputOf(
  account: Account | undefined,
  program: string,
  args: string[],
  input?: number,
): Promise<string> {
  const options = { env: { PATH: SYSTEM_PATH }, cwd: "/", input };
  const { output } = await runAsUser(account, () => runChild(program, args, options));
  return output;
}

export const diskUsage = async (account: Account | undefined, directory: string): Promise<number> =>
  (Number.parseInt(await outputOf(account, "du", ["-skx", directory]), 10) || 0) * 1024;

/** Some tools, such as Go's module cache, create read-only directories. */
const MAKE_WRITABLE = ["-type", "d", "!", "-perm", "-700", "-exec", "chmod", "u+rwx", "{}", ";"];

/** `find -xdev` would enter a bind mount of the same file system. */
function assertNoMountIn(directory: string): void {
  const real = realPathOf(directory) ?? directory;
  const mounts = HAS_PROC ? runAsRoot(() => [...mountPointsOf("self").keys()]) : [];
  const mount = mounts.find((path) => isWithin(path, real));
  if (mount) throw new Error(`${mount} is a mount point`);
}

/** Follows no symlink, and enters no other file system. */
export async function removeTree(account: Account | undefined, directory: string): Promise<void> {
  assertNoMountIn(directory);
  await outputOf(account, "find", [directory, "-xdev", ...MAKE_WRITABLE]);
  await outputOf(account, "find", [directory, "-xdev", "-depth", "-delete"]);
  if (!isAbsent(directory)) throw new Error(`${directory} contains something that its owner cannot delete`);
}

/** As `removeTree`, for a user's directory inside one of the service's. They have no path to it, so they get a descriptor. */
export async function removeEnclosedTree(account: Account, directory: string): Promise<void> {
  assertNoMountIn(directory);
  const descriptor = openSync(directory, constants.O_RDONLY | constants.O_DIRECTORY | constants.O_NOFOLLOW);
  try {
    for (const action of [MAKE_WRITABLE, ["-mindepth", "1", "-delete"]])
      await outputOf(account, "find", ["/proc/self/fd/0/", "-xdev", ...action], descriptor);
  } finally {
    closeSync(descriptor);
  }
  rmdirSync(directory);
}
