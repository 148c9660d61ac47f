// The daemon opens an inotify instance and reads its events, so that it knows at once whether anything has changed,
// and which commands were running then. The tracker inherits the descriptor, and sets the watches.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { tryOrUndefined } from "../common/errors.js";
import { bytesOfPath, nameFromBytes } from "../common/fs/file-names.js";
import { builtFile } from "../common/package-info.js";

/** Each returns its system call's result, or the negated errno. */
interface Addon {
  open(): number;
  addWatch(descriptor: number, terminatedPath: Buffer, mask: number): number;
  removeWatch(descriptor: number, watch: number): number;
  read(descriptor: number, into: Buffer): number;
}

/** From <sys/inotify.h>. */
export const IN = {
  MODIFY: 0x2,
  ATTRIB: 0x4,
  CLOSE_WRITE: 0x8,
  MOVED_FROM: 0x40,
  MOVED_TO: 0x80,
  CREATE: 0x100,
  DELETE: 0x200,
  DELETE_SELF: 0x400,
  MOVE_SELF: 0x800,
  Q_OVERFLOW: 0x4000,
  IGNORED: 0x8000,
  DONT_FOLLOW: 0x200_0000,
  EXCL_UNLINK: 0x400_0000,
  ISDIR: 0x4000_0000,
} as const;

export interface InotifyEvent {
  readonly watch: number;
  readonly mask: number;
  /** Empty for the watched file or directory itself. */
  readonly name: string;
}

const EVENT_BYTES = 16;
/** What the kernel sends in place of the events that it has dropped. */
export const OVERFLOW_EVENT: Buffer = Buffer.from(Int32Array.of(-1, IN.Q_OVERFLOW, 0, 0).buffer);
const chunk = Buffer.allocUnsafeSlow(256 * 1024);
/** Writers can fill the queue as fast as it is read. This is above all that the default queue can hold. */
const MAX_CHUNKS = 32;

const loadAddon = (): Addon | undefined =>
  tryOrUndefined(() => createRequire(import.meta.url)(builtFile(`sandbox/native/inotify-${process.arch}.node`)));

export class Inotify {
  private constructor(
    private readonly addon: Addon,
    readonly descriptor: number,
  ) {}

  /** A new instance, or the `inherited` one. Undefined without the addon, or past the user's limit on instances. */
  static open(inherited?: number): Inotify | undefined {
    const addon = loadAddon();
    const descriptor = inherited ?? addon?.open() ?? -1;
    return addon && descriptor >= 0 ? new Inotify(addon, descriptor) : undefined;
  }

  /** Half of the user's limit, since editors and development servers need watches too, and fail without them. */
  static maxWatches(): number {
    return Number(tryOrUndefined(() => readFileSync("/proc/sys/fs/inotify/max_user_watches", "latin1")) ?? 8192) / 2;
  }

  /** The kernel queues an event before the writer's call returns, so this includes every write that has finished. */
  read(): Buffer[] {
    const chunks: Buffer[] = [];
    while (chunks.length < MAX_CHUNKS) {
      const length = this.addon.read(this.descriptor, chunk);
      if (length <= 0) break;
      chunks.push(Buffer.from(chunk.subarray(0, length)));
    }
    return chunks;
  }

  addWatch(path: string, mask: number): number | undefined {
    const watch = this.addon.addWatch(this.descriptor, bytesOfPath(`${path}\0`), mask);
    return watch < 0 ? undefined : watch;
  }

  removeWatch(watch: number): void {
    this.addon.removeWatch(this.descriptor, watch);
  }
}

export function* parseEvents(bytes: Buffer): Generator<InotifyEvent> {
  for (let at = 0; at + EVENT_BYTES <= bytes.length; at += EVENT_BYTES + bytes.readUInt32LE(at + 12)) {
    const start = at + EVENT_BYTES;
    const end = bytes.readUInt32LE(at + 12) > 0 ? bytes.indexOf(0, start) : start;
    const decoded = bytes.toString("utf8", start, end);
    const name = decoded.includes("\uFFFD") ? nameFromBytes(bytes.subarray(start, end)) : decoded;
    yield { watch: bytes.readInt32LE(at), mask: bytes.readUInt32LE(at + 4), name };
  }
}
