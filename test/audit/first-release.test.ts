import { cpSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { readRecords } from "../../src/audit/query/read-records.js";
import { recordingNames, sealOrphanedRecordings } from "../../src/audit/recording/recording-files.js";
import { verifyTarget } from "../../src/audit/verify/verify-target.js";
import { auditHome, decision, SAMPLE_KEY, verifyElsewhere } from "../support/audit/audit-logs.js";
import { writeFiles } from "../support/scratch.js";

// What release 0.1.0 wrote with the sample key, over two starts with a torn line between them. Never regenerate it.
const stored = (...names) => join(import.meta.dirname, "fixtures", ...names);
const keyFile = stored("audit.pub");

test("a log of the first release verifies, and can be read", async () => {
  const more = { checkpointFile: stored("checkpoint.txt"), recordings: stored("recordings") };
  expect(await verifyElsewhere(stored("audit"), keyFile, more)).toMatchObject({
    ok: true,
    records: 23,
    end_checked: true,
    torn: [{ line: 13 }],
    recordings: { unsealed: readdirSync(stored("recordings")) },
  });
  const commands = [];
  for await (const { command } of readRecords(stored("audit"))) if (command) commands.push(command);
  expect(commands).toEqual(["uname -s", "echo two"]);
});

test("it is appended to with no byte changed, and its recordings get seals", async () => {
  const { locations, start, files, errors } = auditHome();
  for (const name of ["audit", "recordings"]) cpSync(stored(name), locations[name], { recursive: true });
  const checkpoint = readFileSync(stored("checkpoint.txt"), "utf8");
  writeFiles(locations.keys, { "audit.key": SAMPLE_KEY, "audit-checkpoint.json": checkpoint });
  const before = files().map((file) => readFileSync(file, "utf8"));

  const log = start();
  log.append(decision("three"));
  expect(files()).toHaveLength(2);
  const { recordings } = locations;
  await sealOrphanedRecordings(recordings, await recordingNames(recordings), log, new AbortController().signal);
  log.rotateKey("operator");
  log.close();
  expect(before.map((text, index) => readFileSync(files()[index], "utf8").slice(0, text.length))).toEqual(before);
  const intact = { ok: true, first_seq: 1, reported: [], recordings: { checked: 2, unsealed: [] } };
  expect(await verifyTarget(locations)).toMatchObject(intact);
  expect(await verifyElsewhere(locations.audit, keyFile, { recordings })).toMatchObject(intact);
  expect(errors).toEqual([]);
});
