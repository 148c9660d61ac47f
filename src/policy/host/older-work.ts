import { lstatSync, opendirSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { MAX_OLDER_WORK_ENTRIES } from "../../shell/limits.js";
import { isNamedLikeOutput } from "../tables/tables.js";
import { isIgnored } from "./local-files.js";

/** How long git's answer for a directory is cached, so that `rm lib/*` runs git once and not for each file. */
const CACHE_MS = 200;

let lastIgnored: { folder: string; isSo: boolean; until: number } | undefined;

const exists = (path: string): boolean => lstatSync(path, { throwIfNoEntry: false }) !== undefined;

/** A name such as `lib` or `bin` alone is often source, and an ignored directory often data. Both together mean build output. */
function isBuildOutput(path: string): boolean {
  const named: string[] = [];
  const start = lstatSync(path).isDirectory() ? path : dirname(path);
  for (let folder = start; !exists(join(folder, ".git")); folder = dirname(folder)) {
    if (folder === "/") return false;
    if (isNamedLikeOutput(basename(folder))) named.push(folder);
  }
  const known = lastIgnored && performance.now() < lastIgnored.until ? lastIgnored : undefined;
  if (known && named.includes(known.folder) && (known.isSo || named.length === 1)) return known.isSo;
  return named.some((folder) => {
    lastIgnored = { folder, isSo: isIgnored(folder), until: performance.now() + CACHE_MS };
    return lastIgnored.isSo;
  });
}

/** Whether `path` is or contains a file, other than build output, that was created before `sinceNs`. True when in doubt. */
export function containsOlderWork(path: string, sinceNs: bigint): boolean {
  // The name was not UTF-8, so it cannot be looked up.
  if (path.includes("\uFFFD")) return true;
  let entries = 0;
  function visit(entry: string): boolean {
    const stats = lstatSync(entry, { bigint: true, throwIfNoEntry: entry !== path });
    if (!stats?.isDirectory()) return stats !== undefined && stats.birthtimeNs < sinceNs;
    const folder = opendirSync(entry);
    try {
      for (let next = folder.readSync(); next; next = folder.readSync()) {
        if (++entries > MAX_OLDER_WORK_ENTRIES || visit(join(entry, next.name))) return true;
      }
      return false;
    } finally {
      folder.closeSync();
    }
  }
  try {
    return visit(path) && !isBuildOutput(path);
  } catch {
    return true;
  }
}
