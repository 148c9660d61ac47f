import { closeSync, constants, fstatSync, openSync } from "node:fs";
import { Socket } from "node:net";
import { tryOrUndefined } from "../../common/errors.js";
import { system } from "./system-calls.js";

/**
 * A pipe between the agent and the caller's pipe, so that its output can be held. Through `| tee` or `| cat` it could
 * otherwise draw over the prompt, and show a harmless command beside the code for another.
 */
export class OutputPipe {
  readonly #source: Socket;
  readonly #closed: Promise<unknown>;

  private constructor(
    private readonly sink: Socket,
    readEnd: number,
    /** The agent's. */
    readonly writeEnd: number,
  ) {
    this.#source = new Socket({ fd: readEnd, writable: false }).on("error", () => sink.end());
    // The reader has gone, which the agent learns from SIGPIPE at its next write.
    sink.on("error", () => this.#source.destroy());
    this.#closed = new Promise((resolve) => sink.once("close", resolve));
    this.setPaused(false);
  }

  /** Undefined for a socket, or another user's pipe. It is opened anew, since others share the flags of `fd`. */
  static before(fd: number): OutputPipe | undefined {
    if (!fstatSync(fd).isFIFO()) return undefined;
    const own = tryOrUndefined(() => openSync(`/proc/self/fd/${fd}`, constants.O_WRONLY | constants.O_NONBLOCK));
    const ends = Buffer.alloc(8);
    if (own === undefined || system().pipe(ends) < 0) return undefined;
    return new OutputPipe(new Socket({ fd: own, readable: false }), ends.readInt32LE(0), ends.readInt32LE(4));
  }

  setPaused(isPaused: boolean): void {
    if (isPaused) this.#source.unpipe(this.sink);
    else if (!this.sink.destroyed) this.#source.pipe(this.sink);
  }

  /** Once the agent has ended. Resolves when the reader has taken the rest, or has gone. */
  async close(): Promise<void> {
    closeSync(this.writeEnd);
    await this.#closed;
  }
}
