import { closeSync, openSync } from "node:fs";
import { join } from "node:path";
import { waitForLock } from "fs-native-extensions";
import { makePrivateDirectory } from "../common/fs/private-files.js";
import type { Locations } from "../common/locations.js";
import { lockFile, writePidFile } from "./daemon-process.js";
import { tryConnect } from "./sockets/unix-socket.js";

/** The kernel releases the lock when its process exits, so it is never stale. */
async function lock(file: string): Promise<number> {
  const descriptor = openSync(file, "a", 0o600);
  await waitForLock(descriptor);
  return descriptor;
}

/**
 * Calls `start` unless a daemon is already listening. `start.lock` serializes starters, so the second finds the first.
 * `daemon.lock` is never released: a daemon that is still finishing its audit log must exit before the next one writes.
 */
export async function asOnlyDaemon<T>(locations: Locations, start: () => Promise<T>): Promise<T | undefined> {
  makePrivateDirectory(locations.state);
  if (!locations.isService) makePrivateDirectory(locations.run);
  const startLock = await lock(join(locations.run, "start.lock"));
  try {
    const running = await tryConnect(locations, "agent");
    running?.destroy();
    if (running) return undefined;
    await lock(lockFile(locations));
    writePidFile(locations);
    return await start();
  } finally {
    closeSync(startLock);
  }
}
