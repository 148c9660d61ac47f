import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import fc from "fast-check";
import { afterAll, expect, test } from "vitest";
import { ocsfEventOf } from "../../src/audit/export/ocsf.js";
import { readLines } from "../../src/audit/log-lines.js";
import { describeEntry } from "../../src/audit/query/describe-record.js";
import { queryLog } from "../../src/audit/query/query-log.js";
import { parseRecord } from "../../src/audit/query/read-records.js";
import { CHUNK_BYTES, linesAfter, linesBefore } from "../../src/audit/query/scan.js";
import { verifyTarget } from "../../src/audit/verify/verify-target.js";
import { locationsOf } from "../../src/common/locations.js";
import { PACKAGE_ROOT } from "../../src/common/package-info.js";
import { describeRecord } from "../support/audit/audit-logs.js";
import { damage, damaged, fuzz, listOf } from "./fuzzing.js";

const SAMPLE = readFileSync(join(PACKAGE_ROOT, "audit/sample.jsonl"));
const LINES = SAMPLE.toString().trimEnd().split("\n");
const INVISIBLE = /[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]/u;

const folder = mkdtempSync(join(tmpdir(), "ptygate-test-"));
afterAll(() => rmSync(folder, { recursive: true }));

function stored(bytes) {
  const file = join(folder, "log.jsonl");
  writeFileSync(file, bytes);
  return file;
}

async function all(batches) {
  const lines = [];
  for await (const batch of batches) lines.push(...batch);
  return lines;
}

/** By name, so that a finding stays short. */
const DEEP = {
  DEEP_LISTS: `${"[".repeat(10_000)}${"]".repeat(10_000)}`,
  DEEP_OBJECTS: `${'{"a":'.repeat(10_000)}0${"}".repeat(10_000)}`,
};

/** As JSON text. */
const value = fc.oneof(
  fc.json({ maxDepth: 2 }),
  fc.constantFrom('"\\u001b[2J\\n\\u202e\\ud800"', "1e999", "-1", "null", "[]", "[null]"),
  fc.constantFrom('{"toString":0}', '{"toString":0,"valueOf":0}', '"__proto__"', '"constructor"', '"later"'),
  fc.constantFrom('"checkpoint"', '"retention"', '"recording"', '"loss"', '"exec"', '"input"', '"(\\u001b) 2026"'),
  fc.constantFrom('["a",{"toString":0}]', ...Object.keys(DEEP)),
);
const MEMBERS = [...new Set(LINES.flatMap((line) => Object.keys(JSON.parse(line))))];
const member = fc.oneof(
  fc.constantFrom("type", "time", "seq", "prev", "fault", "torn", "handovers", "first_key", "arguments", "__proto__"),
  fc.constantFrom(...MEMBERS, "later"),
);
const changes = fc.array(
  fc.tuple(fc.nat(LINES.length - 1), fc.array(fc.tuple(member, value), { minLength: 1, maxLength: 3 })),
  {
    minLength: 1,
    maxLength: 3,
  },
);

/** If two members have the same name, JSON.parse keeps the last. */
function withChanges(list) {
  const lines = [...LINES];
  for (const [at, members] of list) {
    lines[at] =
      `${lines[at].slice(0, -1)},${members.map(([name, json]) => `"${name}":${json.replace(/DEEP_\w+/, (deep) => DEEP[deep])}`)}}`;
  }
  return Buffer.from(`${lines.join("\n")}\n`);
}

const logs = fc.oneof({ weight: 3, arbitrary: fc.record({ changes }) }, fc.record({ damage }));
const bytesOf = (log) => (log.changes ? withChanges(log.changes) : damaged(SAMPLE, log.damage));

async function expectTamperingFound(log) {
  const bytes = bytesOf(log);
  fc.pre(!bytes.equals(SAMPLE));
  const options = { path: stored(bytes), keyFile: join(PACKAGE_ROOT, "audit/sample.pub") };
  const { ok, fault, records } = await verifyTarget(locationsOf({ PTYGATE_HOME: folder }), options);
  // Without the host's own checkpoint, a torn last line is what a crash leaves.
  if (ok) expect(bytes.toString().split("\n").slice(0, -1)).toEqual(LINES.slice(0, records));
  else expect(fault.line).toBeGreaterThan(0);
}

async function expectReadable(log, filter) {
  const file = stored(bytesOf(log));
  const records = (await all(linesAfter(file))).map(({ bytes }) => parseRecord(bytes));
  for (const record of records.filter(Boolean)) {
    expect(describeRecord(record)).not.toMatch(INVISIBLE);
    const event = JSON.parse(JSON.stringify(ocsfEventOf(record, "host")));
    expect([event.time, event.class_uid, event.type_uid].every(Number.isInteger)).toBe(true);
  }
  const { entries, unreadable } = await queryLog(file, { ...filter, limit: 1000 });
  if (filter.since === undefined) expect(unreadable).toBe(records.filter((record) => !record).length);
  for (const line of entries.flatMap(describeEntry)) expect(line).not.toMatch(INVISIBLE);
  return JSON.parse(JSON.stringify(entries));
}

const filters = fc.record(
  { text: fc.constantFrom("git", "\x1b"), rule: fc.constant("git"), since: fc.nat() },
  { requiredKeys: [] },
);

const length = fc.oneof(
  fc.nat(3),
  fc.tuple(fc.constantFrom(0.5, 1, 2), fc.nat(4)).map(([chunks, near]) => chunks * CHUNK_BYTES + near - 3),
);

fuzz({
  "lines are the same forwards and backwards, wherever a chunk ends": [
    40,
    listOf(length, 6),
    async (lengths) => {
      const lines = lengths.map((bytes, at) => String(at).repeat(bytes));
      const file = stored(lines.join("\n"));
      const [forwards, backwards] = [await all(linesAfter(file)), await all(linesBefore(file))];
      const complete = (await all(readLines(file))).filter(({ isComplete }) => isComplete);
      for (const read of [forwards, backwards.toReversed(), complete]) {
        expect(read.map(({ bytes }) => bytes.toString())).toEqual(lines.slice(0, -1));
      }
    },
  ],
  "a changed log never verifies in full, and the failing line is reported": [100, logs, expectTamperingFound],
  "any line is either no record, or can be found, shown on one line and exported": [100, logs, filters, expectReadable],
});

const lineOf = (type) => LINES.findIndex((line) => JSON.parse(line).type === type);

test.each([
  ["checkpoint", "seq"],
  ["checkpoint", "prev"],
  ["checkpoint", "fault"],
  ["decision", "time"],
  ["loss", "records"],
])("a %s whose %s cannot be converted to a string fails verification without a crash", async (type, name) => {
  const log = { changes: [[lineOf(type), [[name, '{"toString":0}']]]] };
  await expectTamperingFound(log);
  await expectReadable(log, { since: 0 });
});

test.each(Object.keys(DEEP))("a call with %s for arguments is still found and exported", async (json) => {
  const log = { changes: [[lineOf("decision"), [["arguments", `{"toString":0,"a":${json}}`]]]] };
  const entries = await expectReadable(log, { text: "nested too deeply" });
  expect(entries.map(({ subject }) => subject)).toEqual(["git status"]);
});

test("a list of text and tables is searched to its end", async () => {
  const log = { changes: [[lineOf("decision"), [["arguments", '{"list":["a",{"toString":"needle"}]}']]]] };
  expect(await expectReadable(log, { text: "needle" })).toHaveLength(1);
});
