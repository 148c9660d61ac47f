import { DAY_MS } from "../../common/timers.js";
import type { FileChange, FileVersion } from "../file-version.js";
import type { Task } from "../task.js";
import type { RecordFile } from "./change-log.js";
import { diskBytesOf } from "./object-store.js";
import type { Store } from "./store.js";

/** A store over its limit shrinks to this share of it, so that the next command does not start another collection. */
const TARGET_SHARE = 0.9;
const RECORDS_SHARE = 0.1;
const LONG_LOG_BYTES = 256 * 1024;

/** 52 bits of an id. Two ids that share them only keep an object for longer. */
const prefixOf = (id: string): number => Number.parseInt(id.slice(0, 13), 16);

/** The ids of the present contents, in a tenth of the memory of a `Set`. */
class PresentIds {
  /** By position, the size of the object that was found. */
  readonly sizes: Float64Array;

  constructor(private readonly sorted: Float64Array) {
    this.sizes = new Float64Array(sorted.length).fill(-1);
  }

  positionOf(id: string): number | undefined {
    const prefix = prefixOf(id);
    let [low, high] = [0, this.sorted.length];
    while (low < high) {
      const middle = (low + high) >>> 1;
      if ((this.sorted[middle] as number) < prefix) low = middle + 1;
      else high = middle;
    }
    return this.sorted[low] === prefix ? low : undefined;
  }
}

function* presentIdsOf({ index }: Store): Task<PresentIds> {
  let [prefixes, count] = [new Float64Array(index.size), 0];
  for (const [, , { id }] of index.entries(["saved"])) {
    if (count === prefixes.length)
      prefixes = Float64Array.from({ length: 2 * count + 1 }, (_, at) => prefixes[at] ?? 0);
    if (id) prefixes[count++] = prefixOf(id);
    yield;
  }
  return new PresentIds(prefixes.subarray(0, count).sort());
}

/** Removes the records that are too old or too many, and returns the rest. */
function expireRecords({ changes, settings }: Store): RecordFile[] {
  let bytes = 0;
  return changes.files().filter((file, at) => {
    bytes += diskBytesOf(file.size);
    const isKept =
      file.writtenAt > Date.now() - settings.retainDays * DAY_MS &&
      (at === 0 || bytes <= Math.max(RECORDS_SHARE * settings.retainBytes, 1e5));
    if (!isKept) changes.remove(file);
    return isKept;
  });
}

/** A server's log is copied before and after each command beside it. Of a long one, only the first and last copies count. */
function* neededIdsOf(changes: readonly FileChange[]): Generator<string> {
  const latest = new Map<string, FileVersion | undefined>();
  for (const { path, before, after } of changes) {
    const last = latest.get(path);
    const isPassing = last?.isAppended && after?.isAppended && last.size > LONG_LOG_BYTES;
    for (const id of [last?.id, before?.id]) if (id && !isPassing) yield id;
    latest.set(path, after);
  }
  for (const last of latest.values()) if (last?.id) yield last.id;
}

/** For each content that a record needs, how long it is kept: outside edits go first, and the newest change never. */
function* ranksOf({ changes }: Store, files: readonly RecordFile[]): Task<Map<string, number>> {
  const ranks = new Map<string, number>();
  let hasNewest = false;
  for (const file of files) {
    const { origin, parts = [] } = changes.read(file) ?? {};
    if (!origin) changes.remove(file);
    const isCommand = origin !== undefined && origin.kind !== "outside" && parts.some((part) => part.files.length > 0);
    const rank = isCommand && !hasNewest ? Infinity : file.writtenAt - (isCommand ? 0 : Date.now());
    hasNewest ||= isCommand;
    for (const id of neededIdsOf(parts.flatMap((part) => part.files))) {
      ranks.set(id, Math.max(rank, ranks.get(id) ?? rank));
      yield;
    }
  }
  return ranks;
}

/** Marks the entries whose content is gone or cut short, as after a power failure, so that they are saved again. */
function* markMissing(store: Store, present: PresentIds): Task {
  for (const [directory, name, entry] of store.index.entries(["saved"])) {
    const { id, size } = entry;
    if (id && present.sizes[present.positionOf(id) ?? -1] !== size && store.objects.sizeOf(id) !== size) {
      store.index.set(directory, name, { ...entry, state: "pending" });
      store.isDamaged = true;
    }
    yield;
  }
}

/**
 * Applies the retention limits, and deletes the objects that nothing needs. Over the size limit, records stay and only
 * lose their contents, large ones first: one huge file must not push out many small edits. Checkpoints may run in
 * between, so the index is read before the records, which is the way that contents move.
 */
export function* collect(store: Store, verifyUntil = 0): Task {
  const { objects, settings } = store;
  const added = new Set<string>();
  objects.added = added;
  try {
    const present = yield* presentIdsOf(store);
    const files = expireRecords(store);
    const ranks = yield* ranksOf(store, files);
    const history: { id: string; size: number; rank: number }[] = [];
    let [bytes, uncounted] = [0, objects.bytes];
    for (const id of objects.ids()) {
      yield;
      if (performance.now() < verifyUntil) objects.copy(id);
      const [size, position, rank] = [objects.sizeOf(id), present.positionOf(id), ranks.get(id)];
      if (size === undefined) continue;
      bytes += diskBytesOf(size);
      if (position !== undefined) present.sizes[position] = size;
      else if (rank !== undefined) history.push({ id, size, rank });
      else if (!added.has(id)) objects.remove(id, size);
    }
    objects.bytes += bytes - uncounted;
    store.metadataBytes = files.reduce((sum, { size }) => sum + diskBytesOf(size), store.index.fileBytes);
    yield* markMissing(store, present);

    if (store.bytes <= settings.retainBytes) return;
    const isLarge = ({ size }: { size: number }): number => Number(store.isLarge(size));
    const evictable = history.filter(({ rank }) => rank < Infinity);
    for (const { id, size } of evictable.sort((one, other) => isLarge(other) - isLarge(one) || one.rank - other.rank)) {
      if (store.bytes <= TARGET_SHARE * settings.retainBytes) break;
      if (!added.has(id)) objects.remove(id, size);
      yield;
    }
  } finally {
    objects.added = undefined;
  }
}
