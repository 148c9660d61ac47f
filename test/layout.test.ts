import { readdirSync } from "node:fs";
import { join, relative } from "node:path";
import { expect, test } from "vitest";

const ROOT = join(import.meta.dirname, "..");
/** About what a reader takes in at a glance. */
const MAX_FILES = 22;
/** Test folders that belong to no one module, and data. */
const NOT_MIRRORED = /^(support|clients|conformance|docs|fuzz|install|policies|release)\b|\b(cases|fixtures)\b/;

function fileCountsIn(top) {
  const counts = new Map();
  for (const entry of readdirSync(join(ROOT, top), { recursive: true, withFileTypes: true })) {
    const folder = relative(join(ROOT, top), entry.parentPath);
    counts.set(folder, (counts.get(folder) ?? 0) + Number(entry.isFile()));
  }
  return counts;
}

test.each(["src", "test", "bench", "scripts"])("no folder in %s is crowded", (top) => {
  expect([...fileCountsIn(top)].filter(([, count]) => count > MAX_FILES)).toEqual([]);
});

test("each test folder mirrors a source folder", () => {
  const sources = fileCountsIn("src");
  expect(
    [...fileCountsIn("test").keys()].filter((folder) => !sources.has(folder) && !NOT_MIRRORED.test(folder)),
  ).toEqual([]);
});
