// One thread relays all of a user's connections. Left alone, libuv reads 2 MB from a fast socket in each turn of the
// event loop, and a new connection, which needs about ten turns, would wait for all of that.
import type { Readable, Writable } from "node:stream";

const BYTES_PER_TURN = 64 * 1024;

/** Makes `from`, the only stream that is piped to `to`, give way to other connections after each share of bytes. */
export function takeTurns(from: Readable, to: Writable): void {
  let bytes = 0;
  let turn: NodeJS.Immediate | undefined;
  function resume(): void {
    [bytes, turn] = [0, undefined];
    // Otherwise the pipe resumes it.
    if (!to.writableNeedDrain) from.resume();
  }
  function count({ length }: Buffer): void {
    bytes += length;
    if (bytes < BYTES_PER_TURN) return;
    from.pause();
    turn ??= setImmediate(resume);
  }
  from.on("data", count);
  to.once("unpipe", () => {
    from.off("data", count);
    clearImmediate(turn);
  });
}
