import { expect, test } from "vitest";
import { changeLines } from "../../../src/cli/undo/change-lines.js";

const created = (...paths) => paths.map((path) => ({ path, change: "created" }));
const linesOf = (more) =>
  changeLines({ id: "chg-1", command: "make", endedAt: Date.now() - 90_000, overlaps: [], files: [], ...more }, 3);

test.each([
  [{ files: created("a", "b", "c") }, ["  created   a", "  created   b", "  created   c"]],
  [
    { files: created(".git/a", ".git/b", ".gitignore", "sub/.git/index") },
    ["  created   .gitignore", "  created   .git/ (2 paths)", "  created   sub/.git/index"],
  ],
  [
    {
      files: [
        ...created("a", "b"),
        { path: "c", change: "modified" },
        { path: "d", change: "deleted", unsaved: "lost" },
      ],
    },
    [
      "  deleted   d  (cannot be undone: no longer in the undo store)",
      "  created   a",
      "  … and 2 more (1 created, 1 modified)",
    ],
  ],
  [
    { overlaps: [{ id: "chg-2", command: "npm run dev" }, { command: "tsc -w" }] },
    ["  It ran at the same time as chg-2 (npm run dev) and 1 more, so a file may be listed under the wrong one."],
  ],
  [{ isBackground: true }, ["  It ran in the background, so it may include edits by you or your editor."]],
])("%j", (change, lines) => {
  expect(linesOf(change)).toEqual(["chg-1  1m ago  make", ...lines]);
});
