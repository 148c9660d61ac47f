import type { Socket } from "node:net";
import { Duplex } from "node:stream";

/** It has the methods of a socket that the relay and `node:http` call. */
class MemorySocket extends Duplex {
  peer!: MemorySocket;
  #onRead: (() => void) | undefined;
  #idle: NodeJS.Timeout | undefined;

  override _read(): void {
    const resumePeer = this.#onRead;
    this.#onRead = undefined;
    resumePeer?.();
  }

  override _write(chunk: Buffer, _encoding: string, done: () => void): void {
    this.#idle?.refresh();
    if (chunk.length === 0 || this.peer.destroyed) done();
    else this.peer.#onRead = done;
    // Later, as on a socket. `node:http` cannot take a reply from inside its own write.
    queueMicrotask(() => this.peer.push(chunk));
  }

  override _final(done: () => void): void {
    queueMicrotask(() => this.peer.push(null));
    done();
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    clearTimeout(this.#idle);
    // After an orderly end, the peer may still have bytes to read.
    if (this.writableFinished) this._read();
    else this.peer.destroy();
    if (this.writableFinished && !this.peer.writableEnded) this.peer.once("end", () => this.peer.end());
    done(error);
  }

  setTimeout(ms: number, onIdle?: () => void): this {
    clearTimeout(this.#idle);
    this.#idle = ms > 0 && onIdle && !this.destroyed ? setTimeout(onIdle, ms) : undefined;
    return this;
  }

  resetAndDestroy = (): this => this.destroy();
  setKeepAlive = (): this => this;
  setNoDelay = (): this => this;
  ref = (): this => this;
  unref = (): this => this;
}

/** Two connected sockets in memory. A pair on loopback would be open to other users while it is made. */
export function socketPair(): [Socket, Socket] {
  const [one, other] = [new MemorySocket(), new MemorySocket()];
  one.peer = other;
  other.peer = one;
  return [one, other].map((end) => end.on("error", () => undefined)) as unknown as [Socket, Socket];
}
