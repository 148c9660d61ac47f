import { writeSync } from "node:fs";
import { ReadStream } from "node:tty";
import { systemCodeOf } from "../../common/errors.js";
import { drainDescriptor, sharedBufferOptions } from "../../common/fs/descriptor-reads.js";
import { addsCarriageReturns, copySize, type Modes, modesOf, openPtyPair, setModes } from "./termios.js";

/** Node cannot wait for a PTY to become writable, so a full one is retried with exponential backoff. */
const MAX_RETRY_MS = 100;

/** The PTY that stands in for one of the caller's terminals. */
export class AgentPty {
  /** Stays open here, so that the master never reports an end before its last output. */
  readonly slave: number;
  /** Called when the input that had to wait has all been written. */
  onInputSent: (() => void) | undefined;
  readonly #master: number;
  readonly #reader: ReadStream;
  #copiedModes: Modes;
  #unsent: Buffer = Buffer.alloc(0);

  /** The bytes that `onOutput` gets are valid only during the call. */
  constructor(
    private readonly original: number,
    private readonly onOutput: (bytes: Buffer) => void,
  ) {
    ({ master: this.#master, slave: this.slave } = openPtyPair());
    this.#copiedModes = modesOf(this.slave);
    this.copyModes();
    this.copySize();
    this.#reader = new ReadStream(this.#master, sharedBufferOptions(onOutput)).on("error", () => undefined).resume();
  }

  get modes(): Modes {
    return modesOf(this.slave);
  }

  get unsentBytes(): number {
    return this.#unsent.length;
  }

  /** Unless the agent has set its own. A job that starts in the background sees those of the shell's line editor. */
  copyModes(): void {
    if (!this.modes.equals(this.#copiedModes)) return;
    setModes(this.slave, modesOf(this.original));
    this.#copiedModes = this.modes;
  }

  copySize(): void {
    if (!this.#reader?.destroyed) copySize(this.original, this.#master);
  }

  /** Takes back this PTY's CR before each LF, for a terminal that adds its own. */
  withoutCarriageReturns(bytes: Buffer): Buffer {
    if (!addsCarriageReturns(this.modes)) return bytes;
    return Buffer.from(bytes.toString("latin1").replaceAll("\r\n", "\n"), "latin1");
  }

  write(keys: Buffer): void {
    const isWaiting = this.#unsent.length > 0;
    this.#unsent = Buffer.concat([this.#unsent, keys]);
    if (!isWaiting) this.#send(0);
  }

  setPaused(isPaused: boolean): void {
    if (isPaused) this.#reader.pause();
    else this.#reader.resume();
  }

  /** Delivers all that the agent has written so far. */
  drain(): void {
    if (!this.#reader.destroyed) drainDescriptor(this.#master, this.onOutput);
  }

  /** The agent's reads and writes then fail, as on the terminal that has gone. */
  hangUp(): void {
    this.#reader.destroy();
  }

  #send(waitedMs: number): void {
    let written = this.#unsent.length;
    try {
      if (!this.#reader.destroyed) written = writeSync(this.#master, this.#unsent);
    } catch (error) {
      if (systemCodeOf(error) === "EAGAIN") written = 0;
    }
    this.#unsent = this.#unsent.subarray(written);
    const retryMs = written > 0 ? 1 : Math.min(waitedMs * 2 + 1, MAX_RETRY_MS);
    if (this.#unsent.length > 0) setTimeout(() => this.#send(retryMs), retryMs);
    else if (waitedMs > 0) this.onInputSent?.();
  }
}
