import { statSync } from "node:fs";
import { parseObject } from "../chain.js";
import type { LogFilter } from "./filter.js";
import { CHUNK_BYTES, existingLogFiles, type LogPosition, linesOfFile, startOf } from "./scan.js";

/** How far past each end of a time range the log is read: for the rest of a command, and for a clock that was set back. */
export const MARGIN_MS = 10 * 60_000;

/** The times between which the log must be read to answer a filter. */
export function scanRangeOf({ since, until, readsAll }: LogFilter): { earliestMs: number; latestMs: number } {
  return {
    earliestMs: since === undefined || readsAll ? Number.NEGATIVE_INFINITY : since - MARGIN_MS,
    latestMs: until === undefined || readsAll ? Number.POSITIVE_INFINITY : until + MARGIN_MS,
  };
}

/** The first record that starts after `offset`, or the first of the file. */
async function probe(path: string, offset: number): Promise<{ position: LogPosition; timeMs: number } | undefined> {
  for await (const lines of linesOfFile(path, offset)) {
    for (const line of lines) {
      if (offset > 0 && line.start === offset) continue;
      const timeMs = Date.parse(String(parseObject(line.bytes)?.time));
      if (!Number.isNaN(timeMs)) return { position: startOf(line), timeMs };
    }
  }
  return undefined;
}

/** Bisects for a line shortly before `timeMs` and one shortly after. Either is missing if the log ends first. */
export async function linesAround(log: string, timeMs: number): Promise<{ before?: LogPosition; after?: LogPosition }> {
  const found: { before?: LogPosition; after?: LogPosition } = {};
  if (!Number.isFinite(timeMs)) return found;
  async function isEarlier(path: string, offset: number): Promise<boolean> {
    const line = await probe(path, offset);
    if (line) found[line.timeMs < timeMs ? "before" : "after"] = line.position;
    return line !== undefined && line.timeMs < timeMs;
  }
  /** The greatest value above `low` that passes, to within `step`, or else `low`. */
  async function bisect(low: number, high: number, step: number, passes: (at: number) => Promise<boolean>) {
    while (high - low > step) {
      const middle = Math.floor((low + high) / 2);
      if (await passes(middle)) low = middle;
      else high = middle;
    }
    return low;
  }
  const files = existingLogFiles(log);
  const path = files[await bisect(-1, files.length, 1, (index) => isEarlier(files[index] ?? "", 0))];
  if (path === undefined) return found;
  const size = statSync(path, { throwIfNoEntry: false })?.size ?? 0;
  await bisect(0, size, CHUNK_BYTES, (offset) => isEarlier(path, offset));
  return found;
}
