import { randomBytes } from "node:crypto";
import { openSync, renameSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { tryLock } from "fs-native-extensions";
import { withDescriptor } from "../../common/fs/regular-files.js";
import { NOBODY } from "../../common/impersonation.js";
import { DAY_MS } from "../../common/timers.js";
import {
  ownerOfStore,
  type StoredWorkspace,
  storeDirectoriesIn,
  storedWorkspacesIn,
} from "../../undo/stored-workspaces.js";
import type { DaemonContext } from "../context.js";
import { removeEnclosedTree, removeTree } from "./directory-tree.js";

/** A store that was used this recently is not removed for its size: a human may be about to undo something there. */
const FRESH_MS = DAY_MS;
const RETIRED_NAME = /^retired-[0-9a-f]{16}$/;

type Limit = "undo.retain_days" | "undo.retain_bytes";

/**
 * Of one user's unused stores, those to remove. Each has its own `retain_days`. Together they get the largest of their
 * `retain_bytes`, so that one project's small limit evicts no other's history, and the least recently used go first.
 */
function expiredAmong(stores: readonly StoredWorkspace[], defaultDays: number): Map<StoredWorkspace, Limit> {
  const expired = new Map<StoredWorkspace, Limit>();
  const maxBytes = Math.max(...stores.map(({ summary }) => summary?.settings.retainBytes ?? 0));
  let keptBytes = 0;
  for (const store of stores.toSorted((one, other) => other.usedAt - one.usedAt)) {
    const { bytes = 0, settings } = store.summary ?? {};
    const idleMs = Date.now() - store.usedAt;
    if (idleMs > (settings?.retainDays ?? defaultDays) * DAY_MS) expired.set(store, "undo.retain_days");
    else if (idleMs < FRESH_MS) continue;
    // A store can be a little over its own limit, which is no reason to lose all of it.
    else if (keptBytes > 0 && keptBytes + bytes > maxBytes) expired.set(store, "undo.retain_bytes");
    else keptBytes += bytes;
  }
  return expired;
}

/** The tracker of a daemon that was killed may still be finishing its request. */
const isLocked = ({ path }: StoredWorkspace): boolean =>
  !withDescriptor(openSync(join(path, "lock"), "a", 0o600), tryLock);

/** On a service `data/` is the user's, who could swap in a symlink, so it is emptied with their rights. */
async function removeStore(path: string, isService: boolean): Promise<void> {
  if (!isService) return removeTree(undefined, path);
  const uid = ownerOfStore(path);
  if (uid !== undefined) await removeEnclosedTree({ ...NOBODY, uid }, join(path, "data"));
  rmSync(path, { recursive: true });
}

/** Removes the undo stores that have been unused for too long, or take too much room together. */
export async function expireStores(
  context: Pick<DaemonContext, "locations" | "gateway" | "settings" | "logger">,
): Promise<void> {
  const { locations, gateway, settings, logger } = context;
  const inUse = new Set(gateway.trackers.all().map(({ directory }) => directory.path));
  const unused = storedWorkspacesIn(locations.state).filter((store) => !inUse.has(store.path) && !isLocked(store));
  // Nothing is awaited until each is renamed, so no tracker can start on a store that is half removed.
  for (const uid of new Set(unused.map((store) => store.uid))) {
    const own = unused.filter((store) => store.uid === uid);
    for (const [{ path, summary }, limit] of expiredAmong(own, settings().undo.retain_days)) {
      renameSync(path, join(dirname(path), `retired-${randomBytes(8).toString("hex")}`));
      logger.info({ workspace: summary?.settings.workspace, bytes: summary?.bytes, limit }, "removed an undo store");
    }
  }
  for (const path of storeDirectoriesIn(locations.state, RETIRED_NAME)) {
    await removeStore(path, !!locations.isService).catch((error) =>
      logger.warn({ path, err: error }, "an undo store could not be removed"),
    );
  }
}
