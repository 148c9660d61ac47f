import { mkdirSync, rmSync, statfsSync, writeFileSync } from "node:fs";
import { messageOf, systemCodeOf, tryOrUndefined } from "../../common/errors.js";
import type { TrackerSettings } from "../protocol.js";
import { statsOf } from "../working-directory.js";
import { ChangeLog } from "./change-log.js";
import { FileIndex } from "./file-index.js";
import { diskBytesOf, ObjectStore } from "./object-store.js";

/**
 * The share of `retainBytes` that the present contents may take, which leaves the rest to history. Large files and
 * copies of what git has stop earlier, so that there is still room for a person's edits.
 */
const SHARES = { small: 0.75, large: 0.6, optional: 0.5 };
/** The audit log is on the same disk, and nothing runs once that cannot be written. */
const RESERVE = { bytes: 1e9, share: 0.05 };
const DISK_CHECK_MS = 100;

/** Everything that undo keeps for one workspace. */
export class Store {
  readonly objects: ObjectStore;
  readonly changes: ChangeLog;
  readonly index: FileIndex;
  /** The size of the index and the records. It is exact after each collection. */
  metadataBytes = 0;
  isDamaged = false;
  /** The last error in writing it, until a write succeeds. */
  writeError: string | undefined;
  #disk = { checkedAt: Number.NEGATIVE_INFINITY, maxBytes: 0 };

  constructor(
    readonly directory: string,
    readonly settings: TrackerSettings,
    scope: string,
  ) {
    const onDamage = (): void => {
      this.isDamaged = true;
    };
    this.objects = new ObjectStore(directory, onDamage);
    this.changes = new ChangeLog(directory, onDamage);
    this.index = new FileIndex(directory, scope);
  }

  get bytes(): number {
    return this.objects.bytes + this.metadataBytes;
  }

  isLarge(size: number): boolean {
    return size > this.settings.retainBytes / 1000;
  }

  hasRoomOnDisk(size: number): boolean {
    if (performance.now() - this.#disk.checkedAt > DISK_CHECK_MS) {
      const { blocks = 0, bavail = 0, bsize = 0 } = tryOrUndefined(() => statfsSync(this.directory)) ?? {};
      // Some file systems report no size.
      const room = blocks ? bavail * bsize - Math.min(RESERVE.bytes, blocks * bsize * RESERVE.share) : Infinity;
      this.#disk = { checkedAt: performance.now(), maxBytes: this.objects.bytes + room };
    }
    return this.objects.bytes + diskBytesOf(size) <= this.#disk.maxBytes;
  }

  /** Whether a file may be saved, in place of `replacedBytes` of the present contents. */
  hasRoomFor(size: number, replacedBytes = 0, isOptional = false): boolean {
    const share = isOptional ? SHARES.optional : this.isLarge(size) ? SHARES.large : SHARES.small;
    const growth = diskBytesOf(size) - diskBytesOf(replacedBytes);
    const fits = (growth <= 0 && !isOptional) || this.index.savedBytes + growth <= share * this.settings.retainBytes;
    return fits && this.hasRoomOnDisk(size);
  }

  /** Returns whether it was missing. */
  createObjectDirectory(): boolean {
    const path = `${this.directory}/objects`;
    return !statsOf(path) && this.tryWrite(() => mkdirSync(path) ?? true) === true;
  }

  /** Finds out by trying, since a quota does not show in the free space. */
  canWrite(bytes: number): boolean {
    const path = `${this.directory}/probe`;
    const isWritten = this.tryWrite(() => writeFileSync(path, Buffer.alloc(bytes)) ?? true);
    tryOrUndefined(() => rmSync(path));
    return isWritten === true;
  }

  /** The index comes last, so that after a crash it names no content that was not written. */
  flush(): void {
    this.tryWrite(() => this.objects.flush());
    this.tryWrite(() => this.index.write());
  }

  /** Undefined if `write` fails, which is then reported. */
  tryWrite<Result>(write: () => Result): Result | undefined {
    try {
      return write();
    } catch (error) {
      this.noteWriteError(error);
      return undefined;
    }
  }

  noteWriteError(error: unknown): void {
    this.writeError = systemCodeOf(error) ?? messageOf(error);
    this.#disk.checkedAt = Number.NEGATIVE_INFINITY;
  }
}
