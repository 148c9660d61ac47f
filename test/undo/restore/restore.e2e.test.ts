import { renameSync, statSync, symlinkSync } from "node:fs";
import { expect, test } from "vitest";
import { whilePaused } from "../../support/processes.js";
import { scratchFolder, writeFiles } from "../../support/scratch.js";
import { manyFiles, whenCreatedIn } from "../../support/undo/interruptions.js";
import { trackedWorkspace } from "../../support/undo/tracked-workspace.js";
import { snapshotOf } from "../../support/undo/tree-snapshot.js";

test("a symlink that replaces a directory during a restore leads to no read, write or chmod outside", async () => {
  const files = { ...manyFiles("first"), "last/deep/edited": "old", "last/deep/gone": "old", "last/shut/a": "old" };
  const tracked = trackedWorkspace({ files });
  const { workspace, run, undo, sh } = tracked;
  sh("chmod 500 last/shut");
  await run("rm first/* last/deep/gone; echo new > last/deep/edited; chmod 700 last/shut; rm last/shut/a");
  const outside = scratchFolder();
  writeFiles(outside, { "deep/edited": "private", "shut/b": "private" });
  const untouched = snapshotOf(outside);
  const started = whenCreatedIn(`${workspace}/first`);
  const { failed } = await undo({}, async () => {
    await started;
    await whilePaused(tracked.pid(), () => {
      renameSync(`${workspace}/last`, `${workspace}/moved`);
      symlinkSync(outside, `${workspace}/last`);
    });
  });
  expect(failed.map(({ path }) => path).sort()).toEqual([
    "last/deep/edited",
    "last/deep/gone",
    "last/shut",
    "last/shut/a",
  ]);
  expect(failed[0].message).toContain("symlink");
  expect(snapshotOf(outside)).toEqual(untouched);
  await tracked.request("status");
  expect(Object.values(snapshotOf(tracked.directory.data)).join()).not.toContain("private");
});

test("a link that a command or a person leaves in a path's place is replaced, and never followed", async () => {
  const { run, undo, sh, snapshot } = trackedWorkspace({ files: { "src/a": "a", file: "a", same: "same" } });
  const outside = scratchFolder();
  writeFiles(outside, { a: "private", same: "same" });
  sh(`chmod 600 ${outside}/same`);
  const [before, untouched] = [snapshot(), snapshotOf(outside)];
  await run(`rm -r src; ln -s ${outside} src; ln -sf ${outside}/a file; ln -f ${outside}/same same`);
  expect(await undo()).toMatchObject({ failed: [], skipped: [] });
  expect([snapshot(), snapshotOf(outside)]).toEqual([before, untouched]);

  const { id } = await run("rm src/a");
  sh(`rmdir src; ln -s ${outside} src`);
  expect((await undo({ id })).skipped).toEqual(["src/a (blocked)"]);
  await undo({ id, force: true });
  expect([snapshot(), snapshotOf(outside)]).toEqual([before, untouched]);
});

test("an edit between the plan and the restore, or during it, is kept", async () => {
  const tracked = trackedWorkspace({ files: { ...manyFiles("first"), last: "old" } });
  const { workspace, run, undo, sh, read, request } = tracked;
  const { id, startedAt } = await run("rm first/*; printf new > last");
  const { digest } = await request("plan", { id });
  sh("printf own > last");
  const origin = { id: "chg-1", kind: "undo", command: "undo", startedAt };
  await expect(tracked.changes.undo({ selection: { id }, digest, origin })).rejects.toMatchObject({ code: "stale" });

  sh("printf new > last");
  const started = whenCreatedIn(`${workspace}/first`);
  const undone = await undo({ id }, async () => {
    await started;
    await whilePaused(tracked.pid(), () => sh("printf own > last"));
  });
  expect(undone.failed).toEqual([{ path: "last", message: "it is not as the plan found it" }]);
  expect(read("last")).toBe("own");
  // The edit is not the undo's work either.
  await undo({ id: undone.id });
  expect(read("last")).toBe("own");
});

test("a restore that is killed can be finished, or taken back", async () => {
  const tracked = trackedWorkspace({ files: manyFiles("src") });
  const { workspace, run, undo, snapshot, request, sh } = tracked;
  sh("chmod 555 src");
  const before = snapshot();
  const { id } = await run("chmod u+w src; sed -i s/file/FILE/ src/*; chmod u-w src");
  const after = snapshot();
  async function killedUndo() {
    const started = whenCreatedIn(`${workspace}/src`, /^\d/);
    await expect(undo({ id }, () => started.then(tracked.kill))).rejects.toMatchObject({ code: "unavailable" });
    const [partial] = await request("list", {});
    expect([partial.kind, statSync(`${workspace}/src`).mode & 0o777]).toEqual(["undo", 0o555]);
    expect(partial.files.length).toBeLessThan(Object.keys(manyFiles("src")).length);
    return partial.id;
  }
  await undo({ id: await killedUndo() });
  expect(snapshot()).toEqual(after);
  await killedUndo();
  expect(await undo({ id })).toMatchObject({ failed: [], skipped: [] });
  expect(snapshot()).toEqual(before);
});

test("the workspace itself comes back, and is watched again", async () => {
  const workspace = `${scratchFolder()}/project`;
  const { run, undo, snapshot } = trackedWorkspace({ workspace, files: { "src/a": "a", b: "b" } });
  const before = snapshot();
  for (const script of [`rm -r ${workspace}`, `mv ${workspace} ${workspace}.old; ln -s project.old ${workspace}`]) {
    expect((await run(script)).files).toEqual(expect.arrayContaining(["deleted b", "deleted src/a"]));
    expect(await undo()).toMatchObject({ failed: [], skipped: [] });
    expect(snapshot()).toEqual(before);
  }
  expect((await run("rm src/a")).files).toEqual(["deleted src/a"]);
});
