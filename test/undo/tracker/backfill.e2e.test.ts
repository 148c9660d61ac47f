import { existsSync, mkdtempSync, rmSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { onCleanup, shared } from "../../support/cleanup.js";
import { scratchFolder } from "../../support/scratch.js";
import { makeLargeRepository, ROOM_FOR_A_FEW } from "../../support/undo/large-repository.js";
import { trackedWorkspace } from "../../support/undo/tracked-workspace.js";
import { differingPaths, snapshotOf } from "../../support/undo/tree-snapshot.js";

const repository = shared(() => {
  const workspace = scratchFolder();
  makeLargeRepository(workspace);
  return { workspace, original: snapshotOf(workspace) };
});

function inMemory() {
  const folder = mkdtempSync("/dev/shm/ptygate-test-");
  onCleanup(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

const STORES = [{ where: "on the same file system", stateOf: scratchFolder }];
if (existsSync("/dev/shm")) STORES.push({ where: "on another file system", stateOf: inMemory });

test.each(STORES)("with a store $where, files that rest on git's objects outlive `.git`", async ({ stateOf }) => {
  const { workspace, original } = repository();
  const tracked = trackedWorkspace({ workspace, state: stateOf(), retainBytes: ROOM_FOR_A_FEW });
  const { run, undo, sh, request, directory } = tracked;
  // Git's cached stat data is out of date after an earlier case's restore.
  sh("git status; touch -d '2 seconds' .git/index");
  const expected = { ...original, ".git/index": snapshotOf(`${workspace}/.git`).index };
  const { files, warning } = await run("rm -rf .git src/z.* src/99?; echo x > src/989; chmod 600 src/988");
  expect([warning, files.filter((line) => line.endsWith(")"))]).toEqual([undefined, []]);
  expect(await undo()).toMatchObject({ failed: [], skipped: [] });
  expect(differingPaths(snapshotOf(workspace), expected)).toEqual([]);
  sh("git fsck --strict");
  expect((await request("status")).borrowed).toBeGreaterThan(6000);

  await tracked.restart(undefined, { retainBytes: 1e9 });
  await request("checkpoint");
  await vi.waitUntil(() => !existsSync(`${directory.data}/git`), { timeout: 60_000 });
  expect(await request("status")).toMatchObject({ borrowed: 0, unsaved: {} });
});

test("once git's objects are copied, the files that rest on them outlive a write in place", async () => {
  const { workspace } = repository();
  const { run, undo, sh, request, read } = trackedWorkspace({ workspace, retainBytes: ROOM_FOR_A_FEW });
  await request("checkpoint");
  await vi.waitUntil(() => sh("find .git/objects -type f -links +1") === "", { timeout: 60_000 });
  const { warning } = await run("for name in .git/objects/pack/* src/987; do chmod u+w $name; echo x > $name; done");
  expect(warning).toBeUndefined();
  await undo();
  expect(read("src/987")).toBe("7\n");
  sh("git fsck --strict");
});
