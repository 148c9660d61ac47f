import { execFileSync } from "node:child_process";
import { chmodSync, existsSync, symlinkSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { countLoss, QUICK_COUNT_MS } from "../../../src/approval/loss/count-loss.js";
import { describeLoss } from "../../../src/approval/loss/loss.js";
import { LossHistory } from "../../../src/approval/loss/loss-history.js";
import { onCleanup } from "../../support/cleanup.js";
import { lacks } from "../../support/programs.js";
import { scratchFolder, writeFiles } from "../../support/scratch.js";

function repository() {
  const home = scratchFolder();
  const root = join(home, "répo");
  const git = (...args) => execFileSync("git", args, { cwd: root, env: { PATH: process.env.PATH, HOME: home } });
  writeFiles(home, { ".gitconfig": "[user]\nname = Test\nemail = test@example.invalid" });
  writeFiles(root, { "src/kept": "1", "src/changed": "1", "src/st*ged": "1", top: "1", ".gitignore": "*.log" });
  symlinkSync("..", join(root, "src/link"));
  git("init", "-q");
  git("add", "-A");
  git("commit", "-qm", "Start");
  writeFiles(root, { "src/changed": "2", "src/st*ged": "2", "src/new\nline": "", "src/ignored.log": "", top: "2" });
  git("add", "src/st*ged");
  const targetOf = (loses, path) =>
    loses === "files"
      ? { loses, kind: "path", path, deep: true }
      : {
          loses,
          kind: "repository",
          cwd: path,
          home,
          args: loses === "changes" ? ["reset", "--hard"] : ["clean", "-fd"],
        };
  const loss = async (loses, names, signal = AbortSignal.timeout(60_000)) =>
    (await countLoss([{ targets: names.map((name) => targetOf(loses, join(root, name))) }], signal)).loss[0];
  return { root, git, loss };
}

describe.skipIf(lacks("git"))("what would be lost", () => {
  test.each([
    ["files", ["src"], 6, 4],
    ["files", ["src", "src/changed", "top", "absent"], 7, 5],
    ["files", ["src/kept", "src/link"], 2, 0],
    ["changes", ["src"], 3, 3],
    ["untracked", ["."], 1, 1],
  ])("%s in %j", async (kind, names, files, unrestorable) => {
    expect(await repository().loss(kind, names)).toEqual({ kind, files, unrestorable, complete: true });
  });

  test.each([
    ["split", ["update-index", "--split-index"]],
    ["version 4", ["update-index", "--index-version=4"]],
  ])("a %s index gives the same counts", async (_, args) => {
    const { git, loss } = repository();
    git(...args);
    git("rm", "-q", "--cached", "src/kept");
    expect(await loss("files", ["src"])).toMatchObject({ files: 6, unrestorable: 4, complete: true });
    expect(await loss("changes", ["."])).toMatchObject({ files: 3, complete: true });
  });

  test("a sparse index is expanded, so that files and staged changes outside the checkout count", async () => {
    const { root, git, loss } = repository();
    git("commit", "-qam", "Next");
    git("clean", "-qfdx");
    git("sparse-checkout", "set", "--cone", "--sparse-index", "other");
    expect(await loss("changes", ["."])).toMatchObject({ files: 0, complete: true });
    git("reset", "-q", "--soft", "HEAD^");
    expect(await loss("changes", ["."])).toMatchObject({ files: 3, complete: true });
    writeFiles(root, { "src/kept": "1", "src/new": "" });
    expect(await loss("files", ["src"])).toMatchObject({ files: 2, unrestorable: 1, complete: true });
  });

  test("an edit to a tracked file whose name is not UTF-8 is never counted as nothing", async () => {
    const { root, git, loss } = repository();
    const path = Buffer.concat([Buffer.from(join(root, "caf")), Buffer.of(0xe9)]);
    writeFileSync(path, "1");
    git("add", "-A");
    git("commit", "-qm", "Next");
    writeFileSync(path, "2");
    expect(await loss("changes", ["."])).toMatchObject({ files: 1 });
  });

  test("git cannot restore a repository that is itself deleted", async () => {
    const { files, unrestorable } = await repository().loss("files", ["."]);
    expect(files).toBeGreaterThan(8);
    expect(unrestorable).toBe(files);
  });

  test.each(["files", "changes", "untracked"])("a count of %s that runs out of time says so", async (kind) => {
    const loss = await repository().loss(kind, ["src"], AbortSignal.abort());
    expect(loss).toMatchObject({ complete: false, bound: "unknown" });
    expect(describeLoss(loss)).toMatch(/^could not count/);
  });

  test("a quick count that runs out of time is followed by a complete one", async () => {
    const path = join(repository().root, "src");
    const history = new LossHistory([{ targets: [{ loses: "files", kind: "path", path, deep: true }] }]);
    vi.useFakeTimers({ toFake: ["setTimeout"] });
    const counting = history.count();
    vi.advanceTimersByTime(QUICK_COUNT_MS).useRealTimers();
    const quick = await counting;
    expect(quick.loss).toMatchObject([{ complete: false }]);
    const { loss } = await history.nextChange(quick.serial, AbortSignal.timeout(60_000));
    expect(loss).toEqual([{ kind: "files", files: 6, unrestorable: 4, complete: true }]);
  });

  test("an edit that keeps a file's size and time is seen, even with --assume-unchanged", async () => {
    const { root, git, loss } = repository();
    git("reset", "-q", "--hard");
    utimesSync(join(root, "top"), 1, 1);
    git("update-index", "--refresh");
    git("update-index", "--assume-unchanged", "src/kept");
    writeFiles(root, { top: "3", "src/kept": "3" });
    utimesSync(join(root, "top"), 1, 1);
    expect(await loss("changes", ["."])).toMatchObject({ files: 2, complete: true });
  });

  test("a name that is not UTF-8 makes the count a lower bound", async () => {
    const { root, loss } = repository();
    writeFileSync(Buffer.concat([Buffer.from(join(root, "src/caf")), Buffer.of(0xe9)]), "");
    expect(await loss("files", ["src"])).toMatchObject({ files: 7, unrestorable: 5, bound: "lower" });
  });

  test.each(["changes", "untracked"])("a count of %s says so when git cannot read its index", async (kind) => {
    const { root, loss } = repository();
    writeFiles(root, { ".git/index": "damaged" });
    expect(await loss(kind, ["."])).toMatchObject({ complete: false });
  });

  test("nothing that the repository configures is run", async () => {
    const { root, git, loss } = repository();
    const touch = `touch ${join(root, "ran")}; cat`;
    git("config", "core.fsmonitor", `${touch} </dev/null; false`);
    git("config", "filter.spy.clean", touch);
    writeFiles(root, { ".gitattributes": "* filter=spy" });
    utimesSync(join(root, "src/kept"), 1, 1);
    for (const kind of ["files", "changes", "untracked"]) await loss(kind, ["src"]);
    expect(existsSync(join(root, "ran"))).toBe(false);
    git("status");
    expect(existsSync(join(root, "ran"))).toBe(true);
  });

  test("a git in the workspace is not run, even if it is first on the daemon's PATH", async () => {
    const { root, loss } = repository();
    writeFiles(root, { "bin/git": `#!/bin/sh\n: > "${join(root, "ran")}"\n` });
    chmodSync(join(root, "bin/git"), 0o755);
    vi.stubEnv("PATH", `${join(root, "bin")}:${process.env.PATH}`);
    onCleanup(() => void vi.unstubAllEnvs());
    const found = await loss("files", ["src"]);
    expect(existsSync(join(root, "ran"))).toBe(false);
    expect(found).toMatchObject({ files: 6, unrestorable: 4 });
  });
});
