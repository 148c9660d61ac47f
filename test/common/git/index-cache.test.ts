import { execFileSync } from "node:child_process";
import { chmodSync, mkdirSync, readdirSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { gitDirectoryOf, indexOf, MAX_INDEX_BYTES } from "../../../src/common/git/index-cache.js";
import { committedRepository } from "../../support/git-repository.js";
import { lacks } from "../../support/programs.js";
import { scratchFolder, writeFiles } from "../../support/scratch.js";

const sharedIndexIn = (root) => readdirSync(join(root, ".git")).find((name) => name.startsWith("sharedindex."));

function asNobody(work) {
  process.seteuid(65_534);
  try {
    return work();
  } finally {
    process.seteuid(0);
  }
}

describe.skipIf(lacks("git"))("a work tree's index", () => {
  test("the git directory is a .git folder, or what a .git file names", () => {
    const { root, git } = committedRepository({ a: "" });
    git("worktree", "add", "-q", "linked");
    writeFiles(root, { "relative/.git": "gitdir: ../.git\r\n", "dangling/.git": "gitdir: x", "text/.git": "x" });
    mkdirSync(join(root, "empty/.git"), { recursive: true });
    const found = ["", "/linked", "/relative", "/dangling", "/text", "/empty", "/a"].map((name) =>
      gitDirectoryOf(root + name),
    );
    expect(found.filter(Boolean)).toEqual([`${root}/.git`, `${root}/.git/worktrees/linked`, `${root}/.git`]);
    expect(indexOf(join(root, "linked")).file.pathAt(0)).toBe("a");
  });

  test("it is parsed again only when it changes", () => {
    const { root, git } = committedRepository({ a: "", b: "" });
    expect(indexOf(root).file).toBe(indexOf(root).file);
    git("rm", "-q", "a");
    expect(indexOf(root).file.count).toBe(1);
  });

  test("the cache forgets the least recently used", () => {
    const { root } = committedRepository({ a: "" });
    const first = indexOf(root).file;
    for (let n = 0; n < 64; n++) {
      writeFiles(root, { [`${n}/.git/HEAD`]: "", [`${n}/.git/index`]: "" });
      indexOf(join(root, `${n}`));
    }
    expect(indexOf(root).file).not.toBe(first);
  });

  test("a new repository has an empty one, and a plain folder none", () => {
    const { root } = committedRepository({});
    rmSync(join(root, ".git/index"));
    expect([indexOf(root), indexOf(scratchFolder())]).toEqual([{ file: undefined, writtenMs: 0 }, undefined]);
  });

  test.each([
    ["a FIFO", (path) => execFileSync("sh", ["-c", 'rm "$0" && mkfifo "$0"', path])],
    ["a huge file", (path) => truncateSync(path, MAX_INDEX_BYTES + 1)],
    ["damaged", (path) => writeFileSync(path, "DIRC and more text")],
  ])("it is refused if it, or its shared index, is %s", (_, spoil) => {
    for (const nameIn of [() => "index", sharedIndexIn]) {
      const { root, git } = committedRepository({ a: "" });
      git("update-index", "--split-index");
      spoil(join(root, ".git", nameIn(root)));
      expect(indexOf(root)).toBeUndefined();
    }
  });

  test("it is refused, not empty, if its shared index is gone", () => {
    const { root, git } = committedRepository({ a: "" });
    git("update-index", "--split-index");
    rmSync(join(root, ".git", sharedIndexIn(root)));
    expect(indexOf(root)).toBeUndefined();
  });

  test.skipIf(process.geteuid() !== 0)("a user who cannot read it does not get it from the cache", () => {
    const { root } = committedRepository({ a: "" });
    chmodSync(root, 0o755);
    expect(asNobody(() => indexOf(root))).toBeDefined();
    chmodSync(join(root, ".git/index"), 0o600);
    expect(indexOf(root)).toBeDefined();
    expect(asNobody(() => indexOf(root))).toBeUndefined();
  });
});
