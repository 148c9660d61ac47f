// A folder may hold millions of files, and links that a user has planted. So programs walk it, as that user.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";
import { type Account, actingAs } from "../../common/acting.js";
import { childStdio } from "../../common/children.js";
import { SYSTEM_PATH } from "../../common/locations.js";
import { isAbsent } from "../../sandbox/disk.js";

async function outputOf(account: Account | undefined, program: string, ...args: string[]): Promise<string> {
  const options = { stdio: childStdio("ignore", "pipe", "ignore"), env: { PATH: SYSTEM_PATH }, cwd: "/" };
  const child = actingAs(account, () => spawn(program, args, options));
  const [output] = await Promise.all([child.stdout ? text(child.stdout) : "", once(child, "close")]);
  return output;
}

export const bytesIn = async (account: Account | undefined, folder: string): Promise<number> =>
  (Number.parseInt(await outputOf(account, "du", "-skx", folder), 10) || 0) * 1024;

/** Go's module cache, for one, has read-only folders. */
const UNLOCK = ["-type", "d", "!", "-perm", "-700", "-exec", "chmod", "u+rwx", "{}", ";"];

/** Follows no link, and enters no other file system. */
export async function removeTree(account: Account | undefined, folder: string): Promise<void> {
  await outputOf(account, "find", folder, "-xdev", ...UNLOCK);
  await outputOf(account, "find", folder, "-xdev", "-depth", "-delete");
  if (!isAbsent(folder)) throw new Error(`${folder} holds something that its owner cannot delete`);
}
