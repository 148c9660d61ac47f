import { expect, test } from "vitest";
import { committedRepository } from "../../support/git-repository.js";
import { trackedWorkspace } from "../../support/undo/tracked-workspace.js";

const commit = (name) => `echo ${name} > ${name}; git add -A; git commit -qm ${name}`;
const subjects = ({ sh }) => sh("git fsck --strict >&2; git log --format=%s").trim().split("\n");
const withoutIndex = ({ ".git/index": _, ...tree }) => tree;

test("`git status` is no change, and commits that are undone newest first leave nothing behind", async () => {
  const tracked = trackedWorkspace({ workspace: committedRepository({ a: "a" }).root });
  const { run, undo, snapshot, sh } = tracked;
  const before = snapshot();
  const [first, second] = [await run(commit("first")), await run(commit("second"))];
  const index = snapshot()[".git/index"];
  expect(await run("touch -d 2001-01-01 a; git status")).toMatchObject({ change: undefined });
  expect(snapshot()[".git/index"]).not.toBe(index);

  expect(await undo({ id: second.id })).toMatchObject({ failed: [], skipped: [] });
  expect(subjects(tracked)).toEqual(["first", "Start"]);
  expect(sh("git status --short")).toBe("");
  expect(await undo({ id: first.id })).toMatchObject({ failed: [], skipped: [] });
  expect(withoutIndex(snapshot())).toEqual(withoutIndex(before));
});

test.each([
  { what: "a commit", script: commit("first"), log: ["later", "first", "Start"] },
  { what: "`git gc`", script: "git gc -q", log: ["later", "Start"] },
  { what: "`git init`", script: `rm -rf .git; git init -q; ${commit("first")}`, log: ["later", "first"] },
])("undoing $what leaves a later commit intact", async ({ script, log }) => {
  const tracked = trackedWorkspace({ workspace: committedRepository({ a: "a" }).root });
  const { id } = await tracked.run(script);
  tracked.sh(commit("later"));
  expect((await tracked.undo({ id })).failed).toEqual([]);
  expect(subjects(tracked)).toEqual(log);
});

test("a new repository stays whole if it has been used since, and goes if not", async () => {
  const tracked = trackedWorkspace({ files: { a: "a" } });
  const before = tracked.snapshot();
  await tracked.run(`git init -q; ${commit("first")}`);
  await tracked.undo();
  expect(tracked.snapshot()).toEqual(before);

  const { id } = await tracked.run("git init -q");
  tracked.sh(commit("later"));
  expect(await tracked.undo({ id })).toMatchObject({ steps: [], skipped: [".git (not_empty)"] });
  expect(subjects(tracked)).toEqual(["later"]);
});
