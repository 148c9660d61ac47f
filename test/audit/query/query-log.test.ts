import { appendFileSync, rmSync, truncateSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test } from "vitest";
import { MAX_LINE_BYTES } from "../../../src/audit/chain.js";
import { queryLog } from "../../../src/audit/query/query-log.js";
import { CHUNK_BYTES, linesAfter, linesBefore } from "../../../src/audit/query/scan.js";
import { editLines } from "../../support/audit/audit-logs.js";
import {
  BUSY_DAY,
  commands,
  outcome,
  program,
  request,
  START_MS,
  syntheticLog,
} from "../../support/audit/synthetic-logs.js";
import { scratchFolder } from "../../support/scratch.js";

async function pagesOf(folder, query = {}, options = {}) {
  const pages = [await queryLog(folder, query, options)];
  while (pages.at(-1).cursor) pages.push(await queryLog(folder, { ...query, cursor: pages.at(-1).cursor }, options));
  return pages;
}
const entriesOf = async (...args) => (await pagesOf(...args)).flatMap((page) => page.entries);
const seqsOf = (entries) => entries.map((entry) => entry.records.map((record) => record.seq));
const minute = (count) => START_MS + count * 60_000;

async function textsOf(batches) {
  const texts = [];
  for await (const lines of batches) texts.push(...lines.map((line) => `${line.start}-${line.end} ${line.bytes}`));
  return texts;
}

test("lines come out the same in both directions, wherever the chunks fall", async () => {
  const file = join(scratchFolder(), "a.jsonl");
  const length = fc.oneof(fc.nat(3), fc.integer({ min: CHUNK_BYTES - 3, max: CHUNK_BYTES + 1 }), fc.nat(400_000));
  const property = fc.asyncProperty(fc.array(length, { maxLength: 5 }), length, async (lengths, torn) => {
    const lines = lengths.map((size, index) => "".padEnd(size, `${index}abcdef`));
    writeFileSync(file, lines.map((line) => `${line}\n`).join("") + "x".repeat(torn));
    const start = (index) => lengths.slice(0, index).reduce((sum, size) => sum + size + 1, 0);
    const expected = lines.map((line, index) => `${start(index)}-${start(index + 1)} ${line}`);
    expect(await textsOf(linesAfter(file))).toEqual(expected);
    expect(await textsOf(linesBefore(file))).toEqual(expected.reverse());
  });
  await fc.assert(property, { seed: 9, numRuns: 60 });
});

test("a line too long to be a record is skipped in both directions", async () => {
  const file = join(scratchFolder(), "a.jsonl");
  const size = MAX_LINE_BYTES + 3 * CHUNK_BYTES;
  writeFileSync(file, "a\n");
  truncateSync(file, size);
  appendFileSync(file, "\nb\n");
  const expected = ["0-2 a", `2-${size + 1} `, `${size + 1}-${size + 3} b`];
  expect(await textsOf(linesAfter(file))).toEqual(expected);
  expect(await textsOf(linesBefore(file))).toEqual(expected.reverse());
});

test.each([1, 2, 50])("a command's records make one entry, newest request first, in pages of %i", async (limit) => {
  const entries = await entriesOf(syntheticLog(BUSY_DAY, { perFile: 4 }).folder, { limit });
  expect(seqsOf(entries)).toEqual([[13, 14], [12], [3, 4, 6, 9, 10, 15], [2, 5, 7, 8, 11], [1]]);
  expect(
    entries.map(({ subject, decision, terminal, is_partial }) => [subject, decision, terminal, is_partial]),
  ).toEqual([
    ["git reset --hard", "deny", "t1", false],
    ["mkfs /dev/sda", "deny", "t1", false],
    ["make", "deny", "t2", false],
    ["git push --force", "ask", "t1", false],
    [undefined, undefined, undefined, false],
  ]);
});

test.each([
  [{ principal: "builder" }, [3]],
  [{ terminal: "t1" }, [13, 12, 2]],
  [{ rule: "files.delete" }, [3]],
  [{ rule: "git" }, [13, 2]],
  [{ rule: "git.force" }, []],
  [{ decision: "ask" }, [13, 3, 2]],
  [{ decision: "deny", terminal: "t1" }, [13, 12]],
  [{ text: "CC -c main" }, [3]],
  [{ text: "not that" }, [3]],
  [{ text: "bWFj" }, []],
  [{ since: START_MS + 11_000 }, [13, 12, 3]],
  [{ until: START_MS + 2000 }, [2, 1]],
])("%j finds whole commands, however little a page reads", async (filter, seqs) => {
  const { folder } = syntheticLog(BUSY_DAY);
  const whole = (await entriesOf(folder)).filter((entry) => seqs.includes(entry.seq));
  expect(whole.map((entry) => entry.seq)).toEqual(seqs);
  expect(await entriesOf(folder, filter)).toEqual(whole);
  expect(await entriesOf(folder, filter, { maxBytes: 1 })).toEqual(whole);
});

test("the newest entries and a range of time are found without reading the rest", async () => {
  const { folder, files } = syntheticLog(commands(6000), { stepMs: 30_000, perFile: 4000 });
  // A page counts each damaged line that it reads.
  for (const file of files) editLines(file, (lines) => lines.with(2000, "damaged").with(3000, "damaged"));
  const newest = await queryLog(folder);
  expect([newest.entries.length, newest.entries[0].subject, newest.unreadable]).toEqual([50, "echo 5999", 0]);
  for (const first of [5940, 2500, 1990]) {
    const page = await queryLog(folder, { since: minute(first), until: minute(first + 60), limit: 100 });
    expect(page).toMatchObject({ cursor: undefined, unreadable: 0 });
    expect(page.entries.map((entry) => entry.subject)).toEqual(
      Array.from({ length: 60 }, (_, index) => `echo ${first + 59 - index}`),
    );
  }
  expect(await entriesOf(folder, { until: minute(-60) })).toEqual([]);
  expect(await entriesOf(folder, { since: minute(7000) })).toEqual([]);
  expect((await queryLog(folder, { text: "nowhere" })).unreadable).toBe(6);
});

test("a clock set back hides nothing within the margin, nor beyond it when all is read", async () => {
  const at = (minutes) => request(`c${minutes}`, `at ${minutes}`, { time: new Date(minute(minutes)).toISOString() });
  const { folder } = syntheticLog([at(3), at(-600), at(2), at(-5), at(1)]);
  const subjects = async (query) => (await entriesOf(folder, query)).map((entry) => entry.subject);
  expect(await subjects({ since: minute(0) })).toEqual(["at 1", "at 2"]);
  expect(await subjects({ since: minute(0), readsAll: true })).toEqual(["at 1", "at 2", "at 3"]);
});

test("a page ends after its share of the log, and reports how far it read", async () => {
  const pages = await pagesOf(syntheticLog(commands(500)).folder, { text: "echo 0" }, { maxBytes: 100_000 });
  expect(pages.map((page) => page.entries.length)).toEqual([0, 0, 0, 1]);
  expect(pages.map((page) => page.reached)).toEqual(
    pages
      .map((page) => page.reached)
      .sort()
      .reverse(),
  );
});

test("a build's programs are counted across pages, and the one searched for is listed", async () => {
  const steps = Array.from({ length: 300 }, (_, n) => [program("make", ["cc", `${n}.c`]), request(`c${n}`, "ls")]);
  const { folder } = syntheticLog([request("make", "make"), ...steps.flat(), outcome("make")]);
  const build = (await entriesOf(folder, { limit: 7 })).at(-1);
  expect([build.records.length, build.more_programs, build.records.at(-1).type]).toEqual([22, 280, "outcome"]);
  const [found] = await entriesOf(folder, { text: "cc 150.c" }, { maxBytes: 5000 });
  expect(found.records.map((record) => record.argv?.[1])).toContain("150.c");
});

test("with more commands under way than fit in a cursor, it stays short and no record is lost", async () => {
  const calls = Array.from({ length: 400 }, (_, index) => `c${index}`);
  const { folder } = syntheticLog([
    ...calls.map((call) => request(call, "sleep 9")),
    ...calls.map((call) => outcome(call)),
  ]);
  const pages = await pagesOf(folder);
  expect(Math.max(...pages.map((page) => page.cursor?.length ?? 0))).toBeLessThan(6000);
  const seqs = seqsOf(pages.flatMap((page) => page.entries)).flat();
  expect(seqs.sort((one, other) => one - other)).toEqual(Array.from({ length: 800 }, (_, index) => index + 1));
});

test("files that are removed between pages end the search, and what lost its request is marked", async () => {
  const { folder, files } = syntheticLog(BUSY_DAY, { perFile: 10 });
  const { cursor } = await queryLog(folder, { limit: 2 });
  rmSync(files[0]);
  const page = await queryLog(folder, { cursor });
  expect(page.cursor).toBeUndefined();
  expect(page.entries).toMatchObject([
    { seq: 15, is_partial: true },
    { seq: 11, is_partial: true },
  ]);
});

test("a record of an unknown type is an entry, or part of the command that it names", async () => {
  const { folder } = syntheticLog([
    request("c1", "ls"),
    { type: "novel", call: "c1" },
    { type: "novel", rules: [null] },
  ]);
  expect(seqsOf(await entriesOf(folder))).toEqual([[3], [1, 2]]);
  expect(await entriesOf(folder, { rule: "git" })).toEqual([]);
});

test("a query lets other work run, and can be stopped by it", async () => {
  const { folder } = syntheticLog([...commands(5000), { type: "decision" }]);
  const stop = new AbortController();
  const onUnreadable = () => setImmediate(() => stop.abort(new Error("no longer wanted")));
  await expect(queryLog(folder, { text: "nowhere" }, { signal: stop.signal, onUnreadable })).rejects.toThrow("wanted");
});

test("no log is an empty one, and a made-up cursor is refused", async () => {
  const folder = join(scratchFolder(), "audit");
  expect(await queryLog(folder)).toEqual({ entries: [], unreadable: 0 });
  const heavy = { v: 1, at: { file: "a", offset: 0 }, open: [[0, 0, [["a", 0, 1e9]]]] };
  for (const cursor of ["nonsense", Buffer.from(JSON.stringify(heavy)).toString("base64url")]) {
    await expect(queryLog(folder, { cursor })).rejects.toMatchObject({ code: "invalid" });
  }
});
