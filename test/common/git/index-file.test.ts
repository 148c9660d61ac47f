import { chmodSync, lstatSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { bytesOfPath } from "../../../src/common/fs/file-names.js";
import { indexOf } from "../../../src/common/git/index-cache.js";
import { GitIndexFile, indexKeyOf, pathOfIndexKey } from "../../../src/common/git/index-file.js";
import { committedRepository } from "../../support/git-repository.js";
import { lacks } from "../../support/programs.js";
import { writeFiles } from "../../support/scratch.js";

const FILES = { a: "1", "a.b": "2", "d/e/f": "3", "d/g": "#!/bin/sh", d0: "4", "é/😀": "5", "odd\t name\n": "6" };
const NOT_UTF8 = "caf\udce9";

const fileOf = (root) => indexOf(root).file;
const bytesOf = (root) => readFileSync(join(root, ".git/index"));

function expectSameAsGit({ root, git }, ...options) {
  const file = fileOf(root);
  const listed = git("ls-files", "-z", "--stage", ...options).split("\0");
  const lineAt = (at) => `${file.modeAt(at).toString(8).padStart(6, "0")} ${file.idAt(at)}\t${file.pathAt(at)}`;
  expect(Array.from({ length: file.count }, (_, at) => lineAt(at))).toEqual(
    listed.slice(0, -1).map((line) => line.replace(/ \d\t/, "\t")),
  );
  return file;
}

describe.skipIf(lacks("git"))("git's index", () => {
  test.each(["sha1", "sha256"].flatMap((hash) => [2, 3, 4].map((version) => [hash, version])))(
    "with %s, version %i is read as git reads it",
    (hash, version) => {
      const repository = committedRepository(FILES, `--object-format=${hash}`);
      const { root, git } = repository;
      symlinkSync("a", join(root, "link"));
      if (process.platform === "linux") writeFileSync(bytesOfPath(join(root, NOT_UTF8)), "");
      git("add", "-A");
      // An entry's length field ends at 4,095, and version 4 stores only the end of each of these paths.
      const blob = git("rev-parse", ":a").trim();
      const long = Array.from({ length: 60 }, (_, n) => `${"long/".repeat(818)}${"x".repeat(n + 1)}`);
      git("update-index", "--add", ...long.flatMap((path) => ["--cacheinfo", `100644,${blob},${path}`]));
      if (version > 2) git("update-index", "--skip-worktree", "d0");
      git("update-index", `--index-version=${version}`);
      expect(bytesOf(root).readUInt32BE(4)).toBe(version);
      expect(expectSameAsGit(repository).idBytes).toBe(blob.length / 2);
    },
  );

  test.each([
    ["sha1", 20],
    ["sha256", 32],
  ])("an empty %s index has ids of %i bytes", (hash, idBytes) => {
    const file = fileOf(committedRepository({}, `--object-format=${hash}`).root);
    expect([file.count, file.idBytes]).toEqual([0, idBytes]);
  });

  test.each([
    ["sha1", 2],
    ["sha256", 4],
  ])("a split %s index of version %i is merged with its shared index", (hash, version) => {
    const many = (content) => Object.fromEntries(Array.from({ length: 200 }, (_, n) => [`many/${n}`, content]));
    const repository = committedRepository({ ...FILES, ...many("1") }, `--object-format=${hash}`);
    const { root, git } = repository;
    git("config", "splitIndex.maxPercentChange", "100");
    git("update-index", `--index-version=${version}`);
    git("update-index", "--split-index");
    expectSameAsGit(repository);
    writeFiles(root, { 0: "first", "d/g": "edited", "d/new": "", "😀": "last", ...many("2") });
    git("add", "-A");
    git("rm", "-qf", "--cached", "a", "many/77");
    expect(GitIndexFile.parse(bytesOf(root)).sharedIndex).toMatch(/^sharedindex\./);
    expectSameAsGit(repository);
    git("rm", "-qrf", "--cached", "many");
    git("add", "a");
    expectSameAsGit(repository);
  });

  test("a sparse index has one entry for a directory outside the checkout", () => {
    const repository = committedRepository({ ...FILES, "kept/a": "" });
    repository.git("sparse-checkout", "set", "--cone", "--sparse-index", "kept");
    const file = expectSameAsGit(repository, "--sparse");
    expect(file.isSparse).toBe(true);
    const inside = ["d/e/f", "d/other", "d0", "d", "kept/a", "0"].filter((key) => file.isInSparseDirectory(key));
    expect(inside).toEqual(["d/e/f", "d/other"]);
  });

  test("entries are found by path and by directory", () => {
    const file = fileOf(committedRepository(FILES).root);
    const within = (path) => [...file.positionsWithin(indexKeyOf(path))].map((at) => pathOfIndexKey(file.pathAt(at)));
    expect(["a", "d", "d/e", "é", "b", "d/"].map(within)).toEqual([
      ["a"],
      ["d/e/f", "d/g"],
      ["d/e/f"],
      ["é/😀"],
      [],
      [],
    ]);
    expect([...file.filesIn("").keys()]).toEqual(["a", "a.b", "d0", "odd\t name\n"]);
    expect([...file.filesIn("d")]).toEqual([["g", file.positionOf("d/g")]]);
    expect(pathOfIndexKey(indexKeyOf(NOT_UTF8))).toBe(NOT_UTF8);
  });

  test("stat data vouches for no file that is edited, racily clean, only intended to be added, or in conflict", () => {
    const repository = committedRepository({ clean: "1", edited: "1", touched: "1", conflict: "1" });
    const { root, git } = repository;
    git("checkout", "-qb", "other");
    writeFiles(root, { conflict: "2" });
    git("commit", "-qam", "Other");
    git("checkout", "-q", "-");
    writeFiles(root, { conflict: "3" });
    git("commit", "-qam", "Ours");
    expect(() => git("merge", "other")).toThrow();
    writeFiles(root, { edited: "2", intended: "" });
    git("add", "-N", "intended");
    chmodSync(join(root, "touched"), 0o600);
    const file = expectSameAsGit(repository);
    const unchanged = (writtenMs) =>
      [...file.positionsWithin("")]
        .filter((at) => file.isUnchanged(at, lstatSync(join(root, file.pathAt(at))), writtenMs))
        .map((at) => file.pathAt(at));
    expect(unchanged(Date.now() + 1000)).toEqual(["clean"]);
    expect(unchanged(lstatSync(join(root, "clean")).ctimeMs)).toEqual([]);
  });

  test("git compares no file that is marked assume-unchanged or skip-worktree", () => {
    const { root, git } = committedRepository({ assumed: "", plain: "", skipped: "" });
    git("update-index", "--assume-unchanged", "assumed");
    git("update-index", "--skip-worktree", "skipped");
    expect([0, 1, 2].map((at) => fileOf(root).isChecked(at))).toEqual([false, true, false]);
  });

  test("a refresh stages nothing, and a new mode or content does", () => {
    const { root, git } = committedRepository(FILES);
    const before = fileOf(root);
    const isSameAfter = (files, ...args) => {
      writeFiles(root, files);
      git(...args);
      return fileOf(root).stagedDigest() === before.stagedDigest();
    };
    expect(isSameAfter({ a: "1" }, "add", "a")).toBe(true);
    expect(isSameAfter({}, "update-index", "--chmod=+x", "a")).toBe(false);
    expect(isSameAfter({ a: "2" }, "add", "a")).toBe(false);
  });

  test.each([2, 4])("a damaged index of version %i is refused or read, and never throws", (version) => {
    const { root, git } = committedRepository(FILES);
    git("update-index", `--index-version=${version}`);
    git("read-tree", "--empty");
    git("add", "-A");
    const bytes = bytesOf(root);
    const entriesEnd = bytes.lastIndexOf("😀");
    for (let at = 0; at < bytes.length; at++) {
      if (at < entriesEnd) expect(GitIndexFile.parse(bytes.subarray(0, at))).toBeUndefined();
      const file = GitIndexFile.parse(Buffer.from(bytes).fill(0xff, at, at + 1));
      if (at < 12) expect(file).toBeUndefined();
      for (const position of file?.positionsWithin("") ?? []) expect(file.idAt(position)).toHaveLength(40);
    }
  });
});
