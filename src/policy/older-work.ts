import { lstatSync, opendirSync } from "node:fs";
import { join } from "node:path";

/** Judging blocks the daemon. A tree with more entries than this is taken to hold something. */
const MAX_ENTRIES = 20_000;

/** Whether `path` is, or holds, a file that was born before `sinceNs`. True when that cannot be found out. */
export function holdsOlderWork(path: string, sinceNs: bigint): boolean {
  // The name was not UTF-8, so it cannot be looked up.
  if (path.includes("\uFFFD")) return true;
  let entries = 0;
  function visit(entry: string): boolean {
    const stats = lstatSync(entry, { bigint: true, throwIfNoEntry: entry !== path });
    if (!stats?.isDirectory()) return stats !== undefined && stats.birthtimeNs < sinceNs;
    const folder = opendirSync(entry);
    try {
      for (let next = folder.readSync(); next; next = folder.readSync()) {
        if (++entries > MAX_ENTRIES || visit(join(entry, next.name))) return true;
      }
      return false;
    } finally {
      folder.closeSync();
    }
  }
  try {
    return visit(path);
  } catch {
    return true;
  }
}
