import { clearIndexCache } from "../common/git/index-cache.js";
import { GitIndexFile } from "../common/git/index-file.js";
import type { FileChange, FileVersion } from "./file-version.js";
import { isGitIndex } from "./git-paths.js";
import type { ObjectStore } from "./store/object-store.js";

const LARGE_INDEX_BYTES = 8 * 1024 * 1024;

/** V8 lets 64 MB of dead buffers pile up, so each version of a large index would stay in memory beside the next. */
export function makeRoomForIndex(bytes: number): void {
  if (bytes < LARGE_INDEX_BYTES) return;
  clearIndexCache();
  globalThis.gc?.();
}

export function storedIndexOf(objects: ObjectStore, version: FileVersion | undefined): GitIndexFile | undefined {
  makeRoomForIndex(version?.size ?? 0);
  const bytes = objects.read(version?.id);
  return bytes && GitIndexFile.parse(bytes);
}

const MAX_DIGESTS = 1000;
/** By content id. A large repository's index has tens of megabytes, and is compared once as new and once as old. */
const stagedDigests = new Map<string | undefined, string>();

function stagedDigestOf(objects: ObjectStore, version: FileVersion): string | undefined {
  const digest = stagedDigests.get(version.id) ?? storedIndexOf(objects, version)?.stagedDigest();
  if (stagedDigests.size >= MAX_DIGESTS) stagedDigests.clear();
  if (digest) stagedDigests.set(version.id, digest);
  return digest;
}

/** `git status` rewrites the index to update its caches. That is neither a change to undo, nor an edit in undo's way. */
export function isIndexRefresh(objects: ObjectStore, { path, before, after }: FileChange): boolean {
  if (!before || !after || !isGitIndex(path)) return false;
  const digest = stagedDigestOf(objects, before);
  const isSame = digest !== undefined && digest === stagedDigestOf(objects, after);
  makeRoomForIndex(after.size);
  return isSame;
}
