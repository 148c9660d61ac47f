import { constants, openSync, readSync } from "node:fs";
import { ReadStream } from "node:tty";
import { tryOrUndefined } from "../../common/errors.js";
import { sharedBufferOptions } from "../../common/fs/descriptor-reads.js";
import { isReadable, writeFully } from "./system-calls.js";
import {
  addsCarriageReturns,
  isCanonical,
  isControlling,
  isInBackground,
  keyOf,
  type Modes,
  modesOf,
  rawModes,
  setModes,
} from "./termios.js";

/** The kernel's input queue, which also bounds the number of lines in it. */
const QUEUE_BYTES = 4096;

/** Every terminal answers this, and after all earlier queries. */
const DEVICE_QUERY = "\x1b[c";
export const MAX_REPLY_MS = 1000;
const BETWEEN_REPLIES_MS = 50;

const open = (path: string): number | undefined =>
  tryOrUndefined(() => openSync(path, constants.O_RDWR | constants.O_NOCTTY));

/** The person's own terminal, which the agent never gets. */
export class CallerTerminal {
  onHangUp: (() => void) | undefined;
  /** The modes to put back, while the terminal is taken. */
  #original: Modes | undefined;
  #raw: Modes | undefined;
  #reader: ReadStream | undefined;
  #onKeys: ((keys: Buffer) => void) | undefined;

  private constructor(
    readonly fd: number,
    private readonly path: string,
  ) {}

  /** Opens it anew, since `fd` may be open one way only, and shares its flags with the shell. */
  static at(fd: number): CallerTerminal {
    const path = isControlling(fd) ? "/dev/tty" : `/proc/self/fd/${fd}`;
    return new CallerTerminal(open(path) ?? fd, path);
  }

  static controlling(): CallerTerminal | undefined {
    const fd = open("/dev/tty");
    return fd === undefined ? undefined : new CallerTerminal(fd, "/dev/tty");
  }

  get isForeground(): boolean {
    return !isControlling(this.fd) || !isInBackground();
  }

  get addsCarriageReturns(): boolean {
    return addsCarriageReturns(this.#raw ?? modesOf(this.fd));
  }

  write(data: Buffer | string): void {
    writeFully(this.fd, data);
  }

  /** Makes it raw and reads its keys, which are valid only during the call. A second call changes the listener. */
  take(onKeys: (keys: Buffer) => void, keepsOutputProcessing: boolean): void {
    this.#onKeys = onKeys;
    if (!this.#original) {
      this.#original = modesOf(this.fd);
      if (isCanonical(this.#original)) this.#readTypedLines(keyOf(this.#original, "endOfFile"));
    }
    this.#raw = rawModes(this.#original, keepsOutputProcessing);
    setModes(this.fd, this.#raw);
    this.setPaused(false);
  }

  setPaused(isPaused: boolean): void {
    if (isPaused || !this.#original) return void this.#reader?.pause();
    const hangUp = (): void => this.onHangUp?.();
    this.#reader ??= new ReadStream(
      open(this.path) ?? this.fd,
      sharedBufferOptions((keys) => this.#onKeys?.(keys)),
    )
      .on("error", hangUp)
      .on("end", hangUp);
    this.#reader.resume();
  }

  /** The answers to the agent's last queries would otherwise be typed into the caller's shell. */
  discardReplies(): void {
    if (!this.#raw || !this.isForeground) return;
    this.write(DEVICE_QUERY);
    const bytes = Buffer.allocUnsafe(QUEUE_BYTES);
    const untilMs = performance.now() + 2 * MAX_REPLY_MS;
    for (let waitMs = MAX_REPLY_MS; performance.now() < untilMs; waitMs = BETWEEN_REPLIES_MS) {
      if (!isReadable(this.fd, waitMs) || !tryOrUndefined(() => readSync(this.fd, bytes))) return;
    }
  }

  release(): void {
    this.setPaused(true);
    // A shell that has taken the terminal back has set its own modes, and so has a pager that started later.
    const isAsLeft = this.#raw?.equals(modesOf(this.fd)) && this.isForeground;
    if (this.#original && isAsLeft) setModes(this.fd, this.#original);
    this.#original = this.#raw = undefined;
  }

  /** The switch to raw mode would turn a waiting Ctrl+D into a NUL. */
  #readTypedLines(endOfFile: number): void {
    const line = Buffer.allocUnsafe(QUEUE_BYTES);
    for (let count = 0; count < QUEUE_BYTES && isReadable(this.fd); count++) {
      const length = tryOrUndefined(() => readSync(this.fd, line));
      if (length === undefined) return;
      this.#onKeys?.(length > 0 ? line.subarray(0, length) : Buffer.of(endOfFile));
    }
  }
}
