// The stores in a state directory, as far as they can be known without starting their trackers.
import { lstatSync, readdirSync, type Stats } from "node:fs";
import { join } from "node:path";
import { tryOrUndefined } from "../common/errors.js";
import type { Account } from "../common/impersonation.js";
import { readSummary, type StoreSummary, storesIn, summaryFileOf } from "./store-directory.js";

export interface StoredWorkspace {
  readonly path: string;
  /** The owner of its `data/`. */
  readonly uid: number | undefined;
  readonly summary: StoreSummary | undefined;
  /** When a tracker last started or stopped there, or a command ran. */
  readonly usedAt: number;
}

/** PTYGATE_HOME may contain unrelated files too. */
const STORE_NAME = /^[0-9a-f]{32}$/;

const statsOf = (path: string): Stats | undefined => tryOrUndefined(() => lstatSync(path));

export const storeDirectoriesIn = (state: string, name: RegExp = STORE_NAME): string[] =>
  (tryOrUndefined(() => readdirSync(storesIn(state), { withFileTypes: true })) ?? [])
    .filter((entry) => entry.isDirectory() && name.test(entry.name))
    .map((entry) => join(storesIn(state), entry.name));

export const ownerOfStore = (path: string): number | undefined => statsOf(join(path, "data"))?.uid;

export const storedWorkspacesIn = (state: string): StoredWorkspace[] =>
  storeDirectoriesIn(state).map((path) => {
    const times = [summaryFileOf(path), join(path, "unfinished")].flatMap((file) => statsOf(file)?.mtimeMs ?? []);
    const usedAt = times.length > 0 ? Math.max(...times) : (statsOf(path)?.mtimeMs ?? Date.now());
    return { path, uid: ownerOfStore(path), summary: readSummary(path), usedAt };
  });

/** On a service, only those of `account`. */
export const summariesIn = (state: string, account?: Account): StoreSummary[] =>
  storedWorkspacesIn(state).flatMap(({ uid, summary }) =>
    summary && (!account || uid === account.uid) ? summary : [],
  );
