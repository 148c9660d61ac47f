import { closeSync, existsSync, readdirSync, symlinkSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { tryLock } from "fs-native-extensions";
import { expect, test } from "vitest";
import { expireStores } from "../../../src/daemon/cleanup/store-expiry.js";
import { StoreDirectory } from "../../../src/undo/store-directory.js";
import { onCleanup } from "../../support/cleanup.js";
import { scratchFolder, writeFiles } from "../../support/scratch.js";

function storeIn(state, name, { idleDays, bytes = 10, retainDays = 14, retainBytes = 100, isLocked }) {
  const directory = new StoreDirectory(state, `/${name}`, undefined);
  const { lock, data } = directory.open();
  onCleanup(() => [lock, data].map((descriptor) => closeSync(descriptor)));
  if (isLocked) tryLock(lock);
  const scope = { workspace: `/${name}`, home: "/", disposable: [], caches: [], own: [] };
  directory.writeSummary({ ...scope, maxFileBytes: 1, retainDays, retainBytes }, bytes);
  directory.close();
  const time = Date.now() / 1000 - idleDays * 86_400;
  for (const file of ["summary.json", "unfinished"]) utimesSync(join(directory.path, file), time, time);
  return directory;
}

test.each([
  [{ old: { idleDays: 15 }, recent: { idleDays: 13 }, long: { idleDays: 15, retainDays: 30 } }, ["recent", "long"]],
  [{ locked: { idleDays: 15, isLocked: true }, tracked: { idleDays: 15 } }, ["locked", "tracked"]],
  [{ a: { idleDays: 2, bytes: 60 }, b: { idleDays: 3, bytes: 60 }, c: { idleDays: 4, bytes: 30 } }, ["a", "c"]],
  [{ today: { idleDays: 0.5, bytes: 90 }, over: { idleDays: 2, bytes: 110 } }, ["today", "over"]],
  [{ small: { idleDays: 2, retainBytes: 10 }, other: { idleDays: 3, bytes: 60 } }, ["small", "other"]],
])("of %j, these stay: %j", async (given, kept) => {
  const [state, elsewhere] = [scratchFolder(), scratchFolder()];
  writeFiles(elsewhere, { mine: "" });
  const stores = Object.entries(given).map(([name, options]) => ({ name, directory: storeIn(state, name, options) }));
  for (const { directory } of stores) symlinkSync(elsewhere, join(directory.data, "link"));
  symlinkSync(elsewhere, join(state, "undo", "f".repeat(32)));
  await expireStores({
    locations: { state },
    gateway: { trackers: { all: () => stores.filter(({ name }) => name === "tracked") } },
    settings: () => ({ undo: { retain_days: 14 } }),
    logger: { info() {} },
  });
  expect(stores.filter(({ directory }) => existsSync(directory.path)).map(({ name }) => name)).toEqual(kept);
  expect([readdirSync(join(state, "undo")).length, readdirSync(elsewhere)]).toEqual([kept.length + 1, ["mine"]]);
});
