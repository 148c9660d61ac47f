import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { openSync } from "node:fs";
import type { Socket } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { exists } from "../../common/impersonation.js";
import { builtFile } from "../../common/package-info.js";
import { childStdio } from "../../common/process/children.js";

export const NATIVE_DIRECTORY: string = builtFile("sandbox/native");

/** The name includes the architecture, so a binary that was built for another one counts as missing. */
export const SUPERVISOR: string = join(NATIVE_DIRECTORY, `supervisor-${process.arch}`);

/** The descriptor on which the `peer` mode expects its socket. On 0 to 2, Node would make the socket blocking. */
const PEER_DESCRIPTOR = 3;

const BINARY_DESCRIPTOR = 4;

/** Attaching takes microseconds, unless it has to wait for an exec in progress. */
const ATTACH_TIMEOUT_MS = 2000;

let openBinary: number | undefined;

/** A daemon whose package was moved or deleted must still identify its callers, or nobody could ask it to stop. */
export function keepSupervisorOpen(): void {
  if (exists(SUPERVISOR)) openBinary ??= openSync(SUPERVISOR, "r");
}

async function querySupervisor(mode: string, socket?: Socket): Promise<number[]> {
  const stdio: (ReturnType<typeof childStdio>[number] | Socket)[] = childStdio("ignore", "pipe", "ignore");
  if (socket) stdio[PEER_DESCRIPTOR] = socket;
  const copy = exists(SUPERVISOR) ? undefined : openBinary;
  if (copy !== undefined) stdio[BINARY_DESCRIPTOR] = copy;
  const file = copy === undefined ? SUPERVISOR : `/proc/self/fd/${BINARY_DESCRIPTOR}`;
  const child = spawn(file, [mode], { stdio, env: {} });
  const [output, [code]] = await Promise.all([child.stdout ? text(child.stdout) : "", once(child, "close")]);
  if (code !== 0) throw new Error(`the supervisor ended with code ${code}`);
  return output.split(" ").map(Number);
}

/** Call this just before SIGCONT. Without the binary, an interrupted write stays short, as after Ctrl+Z. */
export function completePausedWrites(pids: readonly number[]): void {
  if (pids.length === 0) return;
  const stdio = childStdio("ignore", "ignore", "ignore");
  spawnSync(SUPERVISOR, ["complete-writes", ...pids.map(String)], { env: {}, stdio, timeout: ATTACH_TIMEOUT_MS });
}

/** 0 if the kernel has no Landlock. */
export const landlockAbi = async (): Promise<number> => (await querySupervisor("landlock-abi"))[0] ?? 0;

/** The process that connected, from SO_PEERCRED. `pid` is 0 for one outside this PID namespace. */
export async function peerCredentials(socket: Socket): Promise<{ pid?: number; uid?: number }> {
  const [pid, uid] = await querySupervisor("peer", socket);
  return { pid, uid };
}
