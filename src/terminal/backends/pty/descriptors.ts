import { readSync } from "node:fs";
import { SYSTEM_PATH } from "../../../common/locations.js";
import { runChild } from "../../../common/process/children.js";
import { tryOrUndefined } from "../../../common/process/procfs.js";

/** All terminals read into this one buffer, so a flood makes no garbage. */
const sharedBuffer = Buffer.allocUnsafe(64 * 1024);

/** More than the kernel buffers, yet a writer that never stops cannot hold the daemon. */
const MAX_DRAIN_BYTES = 256 * 1024;

/** The options that make a socket lend its bytes to `deliver`. */
export const sharedBufferOptions = (deliver: (bytes: Buffer) => void): object => ({
  onread: { buffer: sharedBuffer, callback: (length: number) => deliver(sharedBuffer.subarray(0, length)) },
});

/** Reads what a non-blocking descriptor holds now. */
export function drainDescriptor(descriptor: number, deliver: (bytes: Buffer) => void, onEnd?: () => void): void {
  for (let total = 0; total < MAX_DRAIN_BYTES; ) {
    const length = tryOrUndefined(() => readSync(descriptor, sharedBuffer));
    if (length === 0) onEnd?.();
    if (!length) return;
    total += length;
    deliver(sharedBuffer.subarray(0, length));
  }
}

/** Runs one of the system's own tools, and gives its output if it succeeded. */
export async function runSystemTool(name: string, args: readonly string[]): Promise<string | undefined> {
  const result = await runChild(name, args, { env: { PATH: SYSTEM_PATH, LC_ALL: "C" } }).catch(() => undefined);
  return result?.code === 0 ? result.output : undefined;
}
