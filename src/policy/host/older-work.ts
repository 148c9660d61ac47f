import { lstatSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { tryOrUndefined } from "../../common/errors.js";
import { directoryEntries } from "../../common/fs/directory-entries.js";
import { MAX_OLDER_WORK_ENTRIES } from "../../shell/limits.js";
import { isNamedLikeOutput } from "../tables/tables.js";
import { isIgnored } from "./local-files.js";

/** How long git's answer for a directory is cached, so that `rm lib/*` runs git once and not for each file. */
const CACHE_MS = 200;

let lastIgnored: { directory: string; isIgnored: boolean; until: number } | undefined;

const exists = (path: string): boolean => lstatSync(path, { throwIfNoEntry: false }) !== undefined;

/** A name such as `lib` or `bin` alone is often source, and an ignored directory often data. Both together mean build output. */
function isBuildOutput(path: string): boolean {
  const named: string[] = [];
  const start = lstatSync(path).isDirectory() ? path : dirname(path);
  for (let directory = start; !exists(join(directory, ".git")); directory = dirname(directory)) {
    if (directory === "/") return false;
    if (isNamedLikeOutput(basename(directory))) named.push(directory);
  }
  const cached = lastIgnored && performance.now() < lastIgnored.until ? lastIgnored : undefined;
  if (cached && named.includes(cached.directory) && (cached.isIgnored || named.length === 1)) return cached.isIgnored;
  return named.some((directory) => {
    lastIgnored = { directory, isIgnored: isIgnored(directory), until: performance.now() + CACHE_MS };
    return lastIgnored.isIgnored;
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
    for (const { name } of directoryEntries(entry))
      if (++entries > MAX_OLDER_WORK_ENTRIES || visit(join(entry, name))) return true;
    return false;
  }
  return tryOrUndefined(() => visit(path) && !isBuildOutput(path)) ?? true;
}
