import { expect, test } from "vitest";
import { EntryBuilders } from "../../../src/audit/query/entries.js";
import { toHistoryEntry } from "../../../src/console/history/entries.js";

const LINK = { v: 1, time: "2026-01-31T09:30:00.000Z", prev: "0".repeat(64), mac: "a".repeat(44) };
const common = { ...LINK, call: "c1", change: "chg-2", by: "operator", workspace: "/srv/app" };

test("a human's undo and what it changed are one entry, which a path finds", () => {
  const builders = new EntryBuilders({ text: "notes.md" }, 0);
  const [, builder] = [
    { ...common, seq: 1, type: "undo", via: "cli", undoes: ["chg-1"], planned: 1, left: 0 },
    { ...common, seq: 2, type: "change", command: "ptygate undo", files: [{ path: "notes.md", change: "created" }] },
  ].map((record) => builders.add({ record }));
  expect(builders.isMatch(builder)).toBe(true);
  const entry = toHistoryEntry(builder.take());
  expect(entry).toMatchObject({ type: "undo", change: "chg-2", is_command: true, is_partial: false });
  expect(entry.records.map(({ summary }) => summary)).toEqual([
    "undo  by operator  via cli  chg-1  1 path  as chg-2",
    'changed  by operator  chg-2  created "notes.md"',
  ]);
});
