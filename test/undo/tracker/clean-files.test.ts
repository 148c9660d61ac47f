import { lstatSync, utimesSync } from "node:fs";
import { expect, test } from "vitest";
import { CleanFiles } from "../../../src/undo/tracker/clean-files.js";
import { Repositories } from "../../../src/undo/tracker/repositories.js";
import { shared } from "../../support/cleanup.js";
import { committedRepository } from "../../support/git-repository.js";
import { writeFiles } from "../../support/scratch.js";

const NAME = `${"a".repeat(200)}.txt`;

const repository = shared(() => {
  const { root } = committedRepository({ [NAME]: "1" });
  // Git's index vouches only for files that are older.
  const later = Date.now() / 1000 + 2;
  utimesSync(`${root}/.git/index`, later, later);
  return root;
});

test.each([
  ["another file's filter", "*.psd filter=lfs\n# *.txt filter=lfs", true],
  ["its filter", "  *.TXT\ttext filter=lfs\r\n", false],
  ["a very long line", "a".repeat(1_000_000), true],
  ["many empty lines", "\n".repeat(200_000), true],
  ["a pattern with many stars", `${"*a".repeat(12)}b ident`, false],
  ["a very long pattern", `${"a".repeat(100_000)} ident`, false],
])("with %s in .gitattributes, it is known at once whether git has a file", (_what, attributes, isClean) => {
  const root = repository();
  writeFiles(root, { ".gitattributes": attributes });
  const idOf = new CleanFiles(new Repositories()).in(root, [".gitattributes", NAME]);
  expect(idOf(NAME, lstatSync(`${root}/${NAME}`)) !== undefined).toBe(isClean);
});
