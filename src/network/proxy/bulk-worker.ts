// Relays the connections that bulk-thread.ts sends. Reading into one large buffer takes half the time of a pipe.
import { Socket, type SocketConstructorOpts } from "node:net";
import { getPriority, setPriority } from "node:os";
import { parentPort } from "node:worker_threads";
import type { MovedSocket } from "./bulk-thread.js";
import { passOnClose } from "./connection-ends.js";

const BUFFER_BYTES = 256 * 1024;
const NICENESS = { added: 10, most: 19 };

function socketOf({ descriptor }: MovedSocket, other: () => Socket): Socket {
  /** Returns whether to read on. The buffer is not reused until all of it is written. */
  function callback(length: number, buffer: Uint8Array): boolean {
    let isPaused = false;
    other().write(buffer.subarray(0, length), () => isPaused && socket.resume());
    isPaused = other().writableLength > 0;
    return !isPaused;
  }
  const onread = { buffer: Buffer.allocUnsafeSlow(BUFFER_BYTES), callback };
  const socket = new Socket({ fd: descriptor, allowHalfOpen: true, onread } as SocketConstructorOpts);
  return socket.on("error", () => undefined).once("end", () => other().end());
}

function relay([first, second]: [MovedSocket, MovedSocket]): void {
  const one: Socket = socketOf(first, () => other);
  const other: Socket = socketOf(second, () => one);
  if (first.unread) other.write(first.unread);
  if (second.unread) one.write(second.unread);
  passOnClose(one, other);
  passOnClose(other, one);
  one.once("close", () => parentPort?.postMessage(false));
}

// On Linux this is the priority of this thread alone, so a transfer gives way to commands when processors are scarce.
setPriority(Math.min(getPriority() + NICENESS.added, NICENESS.most));
parentPort?.on("message", relay).postMessage(true);
