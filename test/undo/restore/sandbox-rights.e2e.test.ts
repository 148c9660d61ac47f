import { describe, expect, test } from "vitest";
import { trackedWorkspace } from "../../support/undo/tracked-workspace.js";

/** Each script does only what root can do without capabilities. */
function withAnotherUser() {
  const tracked = trackedWorkspace({ files: { theirs: "private", "shut/a": "private", "open/a": "1", "mine/a": "1" } });
  tracked.sh("chown -R 4242:4242 theirs shut open; chmod 600 theirs; chmod 700 shut; chmod 777 open");
  return tracked;
}

describe.runIf(process.geteuid?.() === 0)("root's undo for an agent in the sandbox", () => {
  test.each([
    { what: "take over a file", scripts: ["touch f", "chmod 600 f", "mv theirs f"], undone: 1, paths: ["f"] },
    { what: "take over a directory", scripts: ["chmod 700 mine", "rm -r mine; mv shut mine"], paths: ["mine"] },
    {
      what: "write into a directory",
      scripts: ["mv mine/a mine/b", "rm mine/b", "rmdir mine; mv shut mine"],
      undone: 1,
    },
    { what: "empty a directory", scripts: ["mv shut moved"], paths: ["moved"] },
    { what: "copy a file out of its directory", scripts: ["mv shut moved", "mkdir shut"], paths: ["shut/a"] },
  ])("cannot $what of another user's", async ({ scripts, undone = 0, paths }) => {
    const { run, request } = withAnotherUser();
    const ids = [];
    for (const script of scripts) ids.push((await run(script)).id);
    const { steps, skipped } = await request("plan", { id: ids[undone], paths, isSandboxed: true });
    expect([steps, skipped.length > 0]).toEqual([[], true]);
  });

  test("brings back another user's files that it could delete, and a person can undo the rest", async () => {
    const { run, undo, snapshot } = withAnotherUser();
    const before = snapshot();
    await run("rm -f theirs open/a");
    expect(await undo({ isSandboxed: true })).toMatchObject({ failed: [], skipped: [] });
    await run("mv shut moved");
    expect(await undo()).toMatchObject({ failed: [], skipped: [] });
    expect(snapshot()).toEqual(before);
  });
});
