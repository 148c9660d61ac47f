import { closeSync, openSync } from "node:fs";
import { join } from "node:path";
import { waitForLock } from "fs-native-extensions";
import { makePrivateDirectory } from "../common/fs/private-files.js";
import type { Locations } from "../common/locations.js";
import { lockFile, writePidFile } from "./daemon-process.js";
import { tryConnect } from "./sockets/unix-socket.js";

/** A kernel lock ends with its process, so none is ever stale. */
async function lock(file: string): Promise<number> {
  const descriptor = openSync(file, "a", 0o600);
  await waitForLock(descriptor);
  return descriptor;
}

/**
 * Calls `start` unless a daemon already listens. Starters take turns, so that the second finds the first listening.
 * The other lock is held for life: a daemon that is still finishing its log must be gone before the next one writes.
 */
export async function asOnlyDaemon<T>(locations: Locations, start: () => Promise<T>): Promise<T | undefined> {
  makePrivateDirectory(locations.state);
  if (!locations.isService) makePrivateDirectory(locations.run);
  const turn = await lock(join(locations.run, "start.lock"));
  try {
    const running = await tryConnect(locations, "agent");
    running?.destroy();
    if (running) return undefined;
    await lock(lockFile(locations));
    writePidFile(locations);
    return await start();
  } finally {
    closeSync(turn);
  }
}
