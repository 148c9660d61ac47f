import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { localFiles } from "../../../src/policy/host/local-files.js";
import { SOME } from "../../../src/shell/word.js";
import { committedRepository } from "../../support/git-repository.js";
import { lacks } from "../../support/programs.js";
import { writeFiles } from "../../support/scratch.js";

const trackedOf = (root, names) => names.filter((name) => localFiles().tracked(join(root, name.replaceAll("*", SOME))));

describe.skipIf(lacks("git"))("what git tracks", () => {
  test("a file, a folder that has one, and a pattern that matches one", () => {
    const { root } = committedRepository({ "dist/a.js": "", "dist-old": "", "é/ü.c": "", "x/y/z": "" });
    writeFiles(root, { "dist/new.js": "", "dis/a": "", "build/a.js": "" });
    mkdirSync(join(root, "x/.git"));
    const tracked = [".", "dist", "dist/a.js", "dist/*.js", "*/a.js", "é", "é/*.c", "*ü.c", "x/y", "d*"];
    const untracked = ["dist/new.js", "dis", "build", "build/*", "dist/*.map", "absent", "x/*.c"];
    expect(trackedOf(root, [...tracked, ...untracked])).toEqual(tracked);
  });

  test("a change to the index is seen by the next verdict, also in a split index", () => {
    const { root, git } = committedRepository({ "dist/a": "", "src/a": "" });
    git("config", "splitIndex.maxPercentChange", "100");
    git("update-index", "--split-index");
    expect(trackedOf(root, ["dist", "src"])).toEqual(["dist", "src"]);
    git("rm", "-qr", "--cached", "dist");
    expect(trackedOf(root, ["dist", "src"])).toEqual(["src"]);
  });

  test("whatever a sparse or damaged index does not list counts as tracked", () => {
    const { root, git } = committedRepository({ "in/a": "", "out/dist/a": "" });
    git("sparse-checkout", "set", "--cone", "--sparse-index", "in");
    writeFiles(root, { "in/dist/a": "", "out/dist/a": "" });
    expect(trackedOf(root, ["in/dist", "out/dist", "out/dist/*"])).toEqual(["out/dist", "out/dist/*"]);
    writeFiles(root, { ".git/index": "damaged" });
    expect(trackedOf(root, ["in/dist"])).toEqual(["in/dist"]);
  });
});
