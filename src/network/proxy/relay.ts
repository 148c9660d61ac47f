import type { Socket } from "node:net";
import { takeTurns } from "../take-turns.js";
import { moveToBulkThread } from "./bulk-thread.js";
import { passOnClose } from "./connection-ends.js";

/** A connection that moves this much within the time is a bulk transfer. */
const BULK = { bytes: 4 * 1024 * 1024, withinMs: 1000 };

/** By the socket that it reads, each direction that is being copied. */
const directions = new WeakMap<Socket, { readonly to: Socket; stop(): void }>();

/** Nothing may be on its way out, since the bytes that Node still has to write cannot be moved. */
const isAtRest = (socket: Socket): boolean => socket.readable && socket.writable && socket.writableLength === 0;

function watchForBulk(from: Socket, to: Socket): void {
  let [bytes, sinceMs] = [0, performance.now()];
  function tryMove(): void {
    if (directions.get(to)?.to !== from || ![from, to].every(isAtRest)) return;
    moveToBulkThread([from, to], (socket) => directions.get(socket)?.stop());
  }
  from.on("data", ({ length }: Buffer) => {
    bytes += length;
    if (bytes < BULK.bytes) return;
    const isFast = performance.now() - sinceMs < BULK.withinMs;
    [bytes, sinceMs] = [0, performance.now()];
    if (isFast && to.writableNeedDrain) to.prependOnceListener("drain", tryMove);
    else if (isFast) setImmediate(tryMove);
  });
}

/** Copies one direction. Both sockets must allow half-open connections. */
export function forward(from: Socket, to: Socket): void {
  const detach = passOnClose(from, to);
  takeTurns(from, from.pipe(to));
  watchForBulk(from, to);
  function stop(): void {
    detach();
    from.unpipe(to).removeAllListeners("data");
  }
  directions.set(from, { to, stop });
}
