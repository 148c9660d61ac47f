// A lock in the form that proper-lockfile uses, as Claude Code does: a folder, whose holder keeps its mtime fresh.
import { mkdirSync, rmdirSync, utimesSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { systemCodeOf, tryOrUndefined } from "../../common/errors.js";
import { statsOf } from "../../sandbox/disk.js";

const STALE_MS = 60_000;
const TOUCH_MS = 2000;
const RETRY_MS = 100;

async function take(path: string, deadline: number): Promise<void> {
  for (;;) {
    try {
      return mkdirSync(path);
    } catch (error) {
      if (systemCodeOf(error) !== "EEXIST") throw error;
    }
    if (performance.now() > deadline) throw new Error(`another program holds ${path}`);
    if (Date.now() - (statsOf(path)?.mtimeMs ?? Infinity) > STALE_MS) tryOrUndefined(() => rmdirSync(path));
    await sleep(RETRY_MS);
  }
}

/** Takes the locks in order. */
export async function withLockFolders<T>(paths: readonly string[], work: () => Promise<T>): Promise<T> {
  const held: string[] = [];
  const deadline = performance.now() + STALE_MS + TOUCH_MS;
  const timer = setInterval(() => {
    for (const path of held) tryOrUndefined(() => utimesSync(path, new Date(), new Date()));
  }, TOUCH_MS);
  try {
    for (const path of paths) {
      await take(path, deadline);
      held.push(path);
    }
    return await work();
  } finally {
    clearInterval(timer);
    for (const path of held.reverse()) tryOrUndefined(() => rmdirSync(path));
  }
}
