import { readSync } from "node:fs";
import { tryOrUndefined } from "../errors.js";

/** All terminals read into this one buffer, so a flood makes no garbage. */
const sharedBuffer = Buffer.allocUnsafe(64 * 1024);

/** More than the kernel buffers, yet a writer that never stops cannot block the daemon. */
const MAX_DRAIN_BYTES = 256 * 1024;

/** Socket options for reading into the shared buffer, which is overwritten once `deliver` returns. */
export const sharedBufferOptions = (deliver: (bytes: Buffer) => void): object => ({
  onread: { buffer: sharedBuffer, callback: (length: number) => deliver(sharedBuffer.subarray(0, length)) },
});

/** Reads all that is available on a non-blocking descriptor. */
export function drainDescriptor(descriptor: number, deliver: (bytes: Buffer) => void, onEnd?: () => void): void {
  for (let total = 0; total < MAX_DRAIN_BYTES; ) {
    const length = tryOrUndefined(() => readSync(descriptor, sharedBuffer));
    if (length === 0) onEnd?.();
    if (!length) return;
    total += length;
    deliver(sharedBuffer.subarray(0, length));
  }
}
