import { applyPatch } from "diff";
import fc from "fast-check";
import { expect, test } from "vitest";
import { unifiedDiff } from "../../../src/cli/undo/unified-diff.js";

const file = (text, mode = 0o100644) => ({ mode, size: text.length, text });
const link = (target) => file(target, 0o120777);
const omitted = (why) => ({ mode: 0o100644, size: 5000, omitted: why });
const FOLDER = { mode: 0o40755, size: 0 };
const diffOf = (...files) => [...unifiedDiff(files)].join("");

test.each([
  [{ before: file("a\nb\n"), after: file("a\nc\n") }, "--- a/f\n+++ b/f\n@@ -1,2 +1,2 @@\n a\n-b\n+c\n"],
  [
    { after: file("a") },
    "new file mode 100644\n--- /dev/null\n+++ b/f\n@@ -0,0 +1,1 @@\n+a\n\\ No newline at end of file\n",
  ],
  [{ before: file("") }, "deleted file mode 100644\n"],
  [{ before: file("a"), after: file("a", 0o100755), isMetadataOnly: true }, "old mode 100644\nnew mode 100755\n"],
  [{ before: file("a"), after: file("a"), isMetadataOnly: true }, "Only its owner changed.\n"],
  [{ before: file("[REDACTED]"), after: file("[REDACTED]") }, "Only masked secrets changed.\n"],
  [{ before: link("a"), after: link("b\n") }, "Was a symlink to a, and became a symlink to b<LF>.\n"],
  [{ after: FOLDER }, "new file mode 040755\nWas nothing, and became a folder.\n"],
  [
    { before: omitted("too_large"), after: omitted("binary") },
    "Was a file of 5.0 KB (larger than undo.max_file_bytes), and became a file of 5.0 KB (binary).\n",
  ],
])("%j", (change, body) => {
  expect(diffOf({ path: "f", ...change })).toBe(`diff --git a/f b/f\n${body}`);
});

test("the diff of two texts turns the first into the second", () => {
  const text = fc.string({ unit: fc.constantFrom("a", "b", "-", "+", "\t", "\n", "\n") });
  fc.assert(
    fc.property(text, text, (before, after) => {
      fc.pre(before !== after);
      expect(applyPatch(before, diffOf({ path: "f", before: file(before), after: file(after) }))).toBe(after);
    }),
    { seed: 1 },
  );
});

test("neither a name nor a line can move the cursor, or pass for a line of the diff", () => {
  const diff = diffOf({ path: "a\n+b\x1b[2J\udcff", after: file("\x1b]0;x\x07\r\u202e\n") });
  expect(diff).toContain("+++ b/a<LF>+b<ESC>[2J<U+DCFF>\n@@ -0,0 +1,1 @@\n+<ESC>]0;x<U+0007><CR><U+202E>\n");
});

test("git's bookkeeping is counted, and its settings and hooks are shown", () => {
  const paths = ["objects/ab/cd", "index", "logs/HEAD", "hooks/a.sample", "config", "hooks/pre-commit"];
  const diff = diffOf(...paths.map((path) => ({ path: `.git/${path}`, after: file("x\n") })));
  expect(diff.match(/^\+\+\+ .*/gm)).toEqual(["+++ b/.git/config", "+++ b/.git/hooks/pre-commit"]);
  expect(diff).toContain("Not shown: 4 paths of git's own data in .git");
});

test("a file that is too slow to compare is shown as replaced whole", () => {
  const lines = (step) => Array.from({ length: 200_000 }, (_, at) => `${((at * at * step) % 1009) % 10}\n`).join("");
  const diff = diffOf({ path: "f", before: file(`same\n${lines(3)}`), after: file(`same\n${lines(11)}`) });
  expect(diff.split("\n", 5).slice(3)).toEqual(["@@ -1,200001 +1,200001 @@", "-same"]);
});
