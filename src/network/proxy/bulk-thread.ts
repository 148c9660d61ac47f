// A fast transfer would keep the proxy's thread busy, and every new connection waiting. So it moves to another thread.
import { closeSync } from "node:fs";
import type { Socket } from "node:net";
import { Worker } from "node:worker_threads";
import { builtFile } from "../../common/package-info.js";
import { descriptorOf, descriptors } from "./descriptors.js";

/** One side of a connection that is moved, with what had been read from it and not yet passed on. */
export interface MovedSocket {
  readonly descriptor: number;
  readonly unread: Uint8Array | null;
}

/** Each has two large buffers. Further ones stay where they are. */
const MAX_CONNECTIONS = 64;

let worker: Worker | undefined;
let isOnline = false;
let count = 0;

function start(): Worker {
  // It has no `error` listener, since its connections could not be closed: the proxy ends, and is started again.
  return new Worker(builtFile("network/bulk-worker.js")).on("message", (isStart: boolean) => {
    if (isStart) isOnline = true;
    else count--;
  });
}

/** If they can be moved, `release` is called for each, and they are then closed in this thread. */
export function moveToBulkThread(pair: readonly [Socket, Socket], release: (socket: Socket) => void): void {
  if (count >= MAX_CONNECTIONS || pair.some((socket) => descriptorOf(socket) < 0)) return;
  worker ??= start();
  if (!isOnline) return;
  const copies = pair.map((socket) => descriptors.duplicate(descriptorOf(socket)));
  if (copies.includes(-1)) {
    for (const copy of copies) if (copy >= 0) closeSync(copy);
    return;
  }
  const moved = pair.map((socket, at): MovedSocket => {
    release(socket);
    return { descriptor: copies[at] ?? -1, unread: socket.read() };
  });
  for (const socket of pair) socket.destroy();
  count++;
  worker.postMessage(moved);
}
