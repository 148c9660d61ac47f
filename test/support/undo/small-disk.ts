import { spawn } from "node:child_process";
import { once } from "node:events";
import { onCleanup } from "../cleanup.js";
import { scratchFolder } from "../scratch.js";

/** The path of a tmpfs of that size. It is mounted in a namespace of its own, so nothing is left if the test is killed. */
export async function smallDisk(size) {
  const folder = scratchFolder();
  const script = 'mount -t tmpfs -o "size=$1" disk "$2"; echo ready; read -r _ || true';
  const keeper = spawn("unshare", ["--mount", "sh", "-ec", script, "sh", size, folder]);
  onCleanup(() => keeper.stdin.end());
  await once(keeper.stdout, "data");
  return `/proc/${keeper.pid}/root${folder}`;
}
