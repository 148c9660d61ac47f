import { closeSync, fstatSync, readlinkSync, type Stats } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import { systemCodeOf, tryOrUndefined } from "../../common/errors.js";
import { fsPath } from "../../common/fs/file-names.js";
import { withDescriptor } from "../../common/fs/regular-files.js";
import { blobIdAt, blobIdOf, CHUNK_BYTES, fileTypeOf, readWhole } from "../../common/git/blob-id.js";
import { type ContentState, unsavedReasonOf } from "../file-version.js";
import type { IndexEntry } from "../store/file-index.js";
import type { Store } from "../store/store.js";
import type { Task } from "../task.js";
import { openToRead } from "../working-directory.js";

/** Above a tick of the clock that stamps files: the kernel's coarse one, or whole seconds on some file systems. */
const TICK_MS = { fine: 50, coarse: 2100 };

const SAMPLE_BYTES = 4096;

/** The file was replaced after it was found. Its event follows. */
const REPLACED = ["ENOENT", "ELOOP", "EINVAL", "ENXIO"];

export function entryOf(stats: Stats, state: ContentState, id?: string): IndexEntry {
  const { mode, uid, gid, ino, size, mtimeMs, ctimeMs } = stats;
  if (stats.isDirectory()) return { mode, uid, gid, size: 0, ino, mtimeMs: 0, ctimeMs: 0, id: undefined, state };
  const isRacy = Math.abs(Date.now() - ctimeMs) < (ctimeMs % 1000 === 0 ? TICK_MS.coarse : TICK_MS.fine);
  return { mode, uid, gid, size, ino, mtimeMs, ctimeMs: isRacy ? 0 : ctimeMs, id, state };
}

export interface SaveOptions {
  /** `undo.max_file_bytes` does not apply, since a repository is broken without any one of these. */
  readonly isGitObject: boolean;
  /** The index entry that this one follows. */
  readonly replaces?: IndexEntry | undefined;
  /** Git has the content too. */
  readonly isOptional?: boolean;
}

/** Copies files from the working directory into the store. */
export class ContentSaver {
  /** The size of the smallest file that found no room, so that it is tried again only once that could succeed. */
  smallestUnsaved = 0;

  constructor(private readonly store: Store) {}

  /** The entry says why, if the content was not saved. Undefined if the file is no longer the one that `stats` is of. */
  *save(name: string, stats: Stats, options: SaveOptions): Task<IndexEntry | undefined> {
    const { store } = this;
    const { isGitObject, replaces, isOptional } = options;
    if (stats.size > store.settings.maxFileBytes && !isGitObject) return entryOf(stats, "too_large");
    const replacedBytes = replaces?.state === "saved" ? replaces.size : 0;
    if (!store.hasRoomFor(stats.size, replacedBytes, isOptional)) return yield* this.#withoutRoom(name, stats, options);
    // Before the file is read, since that is when a later write must get another timestamp.
    const entry = entryOf(stats, "saved");
    let source: number | Buffer;
    try {
      source = stats.isSymbolicLink() ? readlinkSync(fsPath(name), "buffer") : openToRead(name);
    } catch (error) {
      return REPLACED.includes(systemCodeOf(error) ?? "") ? undefined : entryOf(stats, "unreadable");
    }
    try {
      if (typeof source !== "number") return { ...entry, size: source.length, id: store.objects.add(source) };
      if (!fstatSync(source).isFile()) return undefined;
      const hasGrown = replaces !== undefined && replaces.size < stats.size;
      if (stats.size > CHUNK_BYTES) {
        const id = yield* store.objects.addFrom(source, stats.size);
        return id ? { ...entry, id, isAppended: hasGrown && this.#seemsToStartWith(source, replaces) } : undefined;
      }
      const content = readWhole(source, stats.size);
      if (!content) return undefined;
      const isAppended = hasGrown && blobIdOf(content.subarray(0, replaces.size)) === replaces.id;
      return { ...entry, id: store.objects.add(content), isAppended };
    } catch (error) {
      if (Object(error).syscall === "read") return entryOf(stats, "unreadable");
      store.noteWriteError(error);
      return yield* this.#withoutRoom(name, stats, options);
    } finally {
      if (typeof source === "number") closeSync(source);
    }
  }

  /** Compares only both ends of the earlier content, since a second hash would double the cost of a large log. */
  #seemsToStartWith(source: number, { id, size }: IndexEntry): boolean {
    const length = Math.min(size, SAMPLE_BYTES);
    const endsOf = (file: number): string[] =>
      [0, size - length].map((position) => readWhole(file, length, position)?.toString("latin1") ?? "");
    const earlier = id && tryOrUndefined(() => withDescriptor(openToRead(this.store.objects.pathOf(id)), endsOf));
    return size === 0 || isDeepStrictEqual(earlier, endsOf(source));
  }

  /** A file that was written again as it was needs no room, and keeps the copy that there is. */
  *#withoutRoom(name: string, stats: Stats, { replaces, isOptional }: SaveOptions): Task<IndexEntry> {
    if (isOptional) return entryOf(stats, "no_space");
    const { size } = stats;
    if (replaces?.id && replaces.size === size && !unsavedReasonOf(replaces)) {
      const { id, state } = replaces;
      const unchanged = entryOf(stats, state, id);
      const hasCopy = state !== "saved" || this.store.objects.sizeOf(id) === size;
      if (hasCopy && (yield* blobIdAt(fsPath(name), { type: fileTypeOf(stats), size }, id)) === id) return unchanged;
    }
    this.smallestUnsaved = Math.min(this.smallestUnsaved, size);
    return entryOf(stats, "no_space");
  }
}
