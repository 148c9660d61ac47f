import { readSync } from "node:fs";
import { runChild } from "../../common/children.js";
import { SYSTEM_PATH } from "../../common/locations.js";
import { ifVisible } from "../../common/processes.js";

/** All terminals read into this one buffer, so a flood makes no garbage. */
const inbox = Buffer.allocUnsafe(64 * 1024);

/** More than the kernel buffers, yet a writer that never stops cannot hold the daemon. */
const MAX_DRAIN_BYTES = 256 * 1024;

/** The options that make a socket lend its bytes to `deliver`. */
export const lendingTo = (deliver: (bytes: Buffer) => void): object => ({
  onread: { buffer: inbox, callback: (length: number) => deliver(inbox.subarray(0, length)) },
});

/** Reads what a non-blocking descriptor holds now. */
export function drainDescriptor(descriptor: number, deliver: (bytes: Buffer) => void, onEnd?: () => void): void {
  for (let total = 0; total < MAX_DRAIN_BYTES; ) {
    const length = ifVisible(() => readSync(descriptor, inbox));
    if (length === 0) onEnd?.();
    if (!length) return;
    total += length;
    deliver(inbox.subarray(0, length));
  }
}

/** Runs one of the system's own tools, and gives its output if it succeeded. */
export async function systemTool(name: string, args: readonly string[]): Promise<string | undefined> {
  const result = await runChild(name, args, { env: { PATH: SYSTEM_PATH, LC_ALL: "C" } }).catch(() => undefined);
  return result?.code === 0 ? result.output : undefined;
}
