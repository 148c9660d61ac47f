import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { limitWatches, trackedWorkspace } from "../../support/undo/tracked-workspace.js";

const PLANT = "mkdir -p api/.vscode; echo {} > api/.vscode/tasks.json; echo true > .git/hooks/pre-commit";

async function guarded() {
  const tracked = trackedWorkspace({ guardsAutorun: true });
  tracked.sh("git init -q");
  await tracked.run("true");
  const present = () =>
    [".envrc", ".git/hooks/pre-commit", "api/.vscode/tasks.json"].filter((path) =>
      existsSync(join(tracked.workspace, path)),
    );
  return { ...tracked, present };
}

test.each([
  ["no inotify", 0],
  ["too few watches", 2],
])("with %s, a command's files are taken back and a person's stay", async (_, watches) => {
  limitWatches(watches);
  const { run, sh, present } = await guarded();
  sh("echo true > .envrc");
  await run(PLANT);
  expect(present()).toEqual([".envrc"]);
});

test("what a command plants while the tracker is dead is taken back by the next one", async () => {
  const { run, sh, kill, present } = await guarded();
  await run(async () => {
    await kill();
    sh(PLANT);
  });
  expect(present()).toEqual([]);
});

test("until there is a next one, the workspace reports that nothing is guarded", async () => {
  const tracked = trackedWorkspace({ guardsAutorun: true });
  await tracked.request("checkpoint");
  await tracked.kill();
  await expect.poll(() => tracked.changes.problem).toContain("nothing holds back a new git hook");
});
