import { expect, test } from "vitest";
import { committedRepository } from "../../support/git-repository.js";
import { trackedWorkspace } from "../../support/undo/tracked-workspace.js";

const outsideGit = ({ files }) => files.filter((line) => !line.includes(".git/"));

test("disposable paths are left out until git tracks them, and what was there by then is no change", async () => {
  const { root } = committedRepository({ "build/release.sh": "tracked", ".gitignore": ".env" });
  const files = {
    "build/notes": "untracked",
    "web/build/app.js": "1",
    "node_modules/x/y": "1",
    "a.o": "1",
    ".env": "1",
  };
  const { run, undo, read } = trackedWorkspace({ workspace: root, files });
  const deleted = await run("rm -r build node_modules .env; printf 2 > web/build/app.js; printf 2 > a.o");
  expect(deleted.files).toEqual(["deleted .env", "deleted build/notes", "deleted build/release.sh"]);
  await undo();
  expect([".env", "build/notes", "build/release.sh"].map(read)).toEqual(["1", "untracked", "tracked"]);

  expect(outsideGit(await run("git add web/build a.o"))).toEqual([]);
  const edited = await run("printf 3 > web/build/app.js; printf 3 > a.o");
  expect(edited.files).toEqual(["modified a.o", "modified web/build/app.js"]);
  await undo();
  expect(["web/build/app.js", "a.o"].map(read)).toEqual(["2", "2"]);
  expect((await run("git branch build")).files).toContain("created .git/refs/heads/build");
});

test("without git, all else is covered, and a change of what is disposable is no change of files", async () => {
  const tracked = trackedWorkspace({ files: { "build/a": "1", "docs/a": "1", "src/a": "1" } });
  const { run, undo, read, request } = tracked;
  expect(await run("mkfifo pipe; printf 2 > build/a")).toMatchObject({ change: undefined });
  await tracked.restart(undefined, { disposable: ["**/docs"] });
  expect((await run("rm -r build docs src")).files).toEqual(["deleted build/a", "deleted src/a"]);
  expect(await request("list", { includeOutside: true })).toHaveLength(1);
  await undo();
  expect(["build/a", "src/a"].map(read)).toEqual(["2", "1"]);
});

test("a file with the name of a disposable folder is covered", async () => {
  const { run } = trackedWorkspace({ files: { "scripts/build": "#!/bin/sh", "scripts/a.o": "1" } });
  expect((await run("rm scripts/*")).files).toEqual(["deleted scripts/build"]);
});

test("nested repositories and submodules come back whole", async () => {
  const library = committedRepository({ "lib.c": "1", "build/make.sh": "tracked" });
  const { root, git } = committedRepository({ "main.c": "1" });
  git("-c", "protocol.file.allow=always", "submodule", "-q", "add", library.root, "module");
  git("commit", "-qm", "Add a submodule");
  git("clone", "-q", library.root, "nested");
  const { run, undo, sh, snapshot } = trackedWorkspace({ workspace: root });
  sh("echo 2 > module/lib.c; echo 2 > nested/lib.c; git -C nested commit -qam Unpushed");
  const before = snapshot();
  await run("rm -rf module nested .git/modules");
  expect(await undo()).toMatchObject({ failed: [], skipped: [] });
  expect(snapshot()).toEqual(before);
  sh("for each in . module nested; do git -C $each fsck --strict; done");
  expect(await run("touch module/build/make.sh; git status; git -C module status")).toMatchObject({ files: [] });
});

test("a file that is too large is reported, is never overwritten, and can be renamed back", async () => {
  const files = { "data/big": "x".repeat(2000), other: "y".repeat(2000), small: "small" };
  const { run, undo, snapshot, request, read } = trackedWorkspace({ files, maxFileBytes: 1000 });
  const before = snapshot();
  expect(await run("chmod 644 other; touch -h other; touch data/big")).toMatchObject({ files: [], warning: undefined });
  expect((await request("status")).unsaved).toEqual({ too_large: 2 });
  for (const script of [
    "mv data moved",
    "mv data/big small",
    "chmod 600 other",
    "mv other t; rm -r small; mv t small",
  ]) {
    await run(script);
    expect(await undo(), script).toMatchObject({ failed: [], skipped: [] });
    expect(snapshot(), script).toEqual(before);
  }
  expect((await run("printf z 1<> other; touch other")).warning).toContain("other (larger");
  await run("cp other small");
  expect((await undo()).skipped).toEqual(["small (irreversible)"]);
  await undo({ force: true });
  expect(read("small")).toBe("small");

  const lost = await run("rm other small");
  expect(lost.files).toEqual(["deleted other (too_large)", "deleted small"]);
  expect(lost.warning).toBe("Undo cannot bring back other (larger than undo.max_file_bytes).");
  expect((await undo()).skipped).toEqual(["other (too_large)"]);
  expect(read("small")).toBe("small");
});

test("a large file is moved back from where a directory was", async () => {
  const files = { big: "x".repeat(2000), "data/a": "a" };
  const { run, undo, snapshot } = trackedWorkspace({ files, maxFileBytes: 1000 });
  const before = snapshot();
  await run("rm -r data; mv big data");
  expect(await undo()).toMatchObject({ failed: [], skipped: [] });
  expect(snapshot()).toEqual(before);
});

test("a workspace that lies in a `.git` directory is not git's own data", async () => {
  const workspace = `${committedRepository({ a: "a" }).root}/.git/trees/feature`;
  const { run } = trackedWorkspace({ workspace, files: { "yarn.lock": "1", "node_modules/x": "1" } });
  const { files, hint } = await run("rm -r yarn.lock node_modules");
  expect([files, String(hint)]).toEqual([["deleted yarn.lock"], expect.stringContaining("have: yarn.lock.")]);
});

test("removing a worktree gives a hint only for what was not committed", async () => {
  const { run, sh } = trackedWorkspace({ workspace: committedRepository({ a: "a", b: "b" }).root });
  sh("git gc -q; git worktree add -q tree; echo edited > tree/b");
  expect(String((await run("git worktree remove -f tree")).hint)).toContain("have: tree/b.");
});
