import { appendFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import {
  auditHome,
  decision,
  linesOf,
  publicKeyOf,
  rechained,
  verifyElsewhere,
} from "../../support/audit/audit-logs.js";
import { shared } from "../../support/cleanup.js";
import { scratchFolder } from "../../support/scratch.js";

/** The lines of a log that has had a torn line and three keys, and a way to verify what became of them. */
const shipped = shared(() => {
  const { run, start, files, locations } = auditHome();
  run(["one", "two"]);
  const keyFiles = [publicKeyOf(locations)];
  appendFileSync(files()[0], '{"v":1,');
  const log = start();
  for (const command of ["three", "four ".repeat(30_000)]) {
    log.rotateKey("operator");
    log.append(decision(command));
    keyFiles.push(publicKeyOf(locations));
  }
  log.close();
  const file = join(scratchFolder(), "received.jsonl");
  function verify(lines, { isReceived = true, keyFile = keyFiles[0], ending = "\n" } = {}) {
    writeFileSync(file, lines.join("\n") + ending);
    return verifyElsewhere(file, keyFile, { isReceived });
  }
  return { lines: files().flatMap(linesOf), keyFiles, verify };
});

const edited = (line) => line.replace('"two"', '"owt"');

test("a log's files joined into one verify under each of its keys, and a repeat in them does not", async () => {
  const { lines, keyFiles, verify } = shipped();
  for (const keyFile of keyFiles) {
    const result = await verify(lines, { isReceived: false, keyFile });
    expect([result.fault, result.records, result.keys.length]).toEqual([undefined, lines.length, 3]);
  }
  expect((await verify(lines.toSpliced(2, 0, lines[1]), { isReceived: false })).fault).toMatchObject({ line: 3 });
});

test.each([
  ["as sent", (lines) => lines],
  ["with a batch twice", (lines) => [...lines.slice(0, 7), ...lines.slice(3)]],
  ["with a repeat that stops short", (lines) => [...lines.slice(0, 9), ...lines.slice(1, 4), ...lines.slice(9)]],
  ["all twice", (lines) => [...lines, ...lines]],
  ["backwards", (lines) => lines.toReversed()],
  ["with a gap filled later", (lines) => [...lines.toSpliced(2, 5), ...lines.slice(1, 8)]],
  ["with empty lines", (lines) => lines.toSpliced(5, 0, "").toSpliced(2, 0, "", "")],
])("lines that were received %s verify, and each counts once", async (_name, deliver) => {
  const { lines, verify } = shipped();
  for (const ending of ["\n", ""]) {
    expect(await verify(deliver(lines), { ending })).toMatchObject({ ok: true, records: lines.length, first_seq: 1 });
  }
});

test.each([
  ["a line removed", (lines) => lines.toSpliced(2, 1), "sequence", 3],
  ["the first file removed", (lines) => lines.slice(4), "sequence", 1],
  ["the first line removed", (lines) => lines.slice(1), "sequence", 1],
  ["a line edited", (lines) => lines.map(edited), "hash", 3],
  ["a recomputed chain", (lines) => rechained(lines.map(edited)), "signature", 4],
  ["an edited repeat before the true line", (lines) => [edited(lines[2]), ...lines], "sequence", 1],
  ["an edited repeat after the true line", (lines) => lines.toSpliced(4, 0, edited(lines[2])), "sequence", 5],
  [
    "an edit inside a repeated batch",
    (lines) => lines.toSpliced(4, 0, ...lines.slice(0, 4).map(edited)),
    "sequence",
    7,
  ],
  ["a recomputed repeat", (lines) => lines.toSpliced(4, 0, ...rechained(lines.slice(0, 4).map(edited))), "sequence", 8],
  ["a line that is not a record", (lines) => lines.toSpliced(2, 0, "{}"), "malformed", 3],
  ["an end between checkpoints", (lines) => lines.slice(0, 3), "unsigned", 2],
  ["no line at all", () => [], "malformed", 1],
])("received lines with %s fail at the right line", async (_name, damage, kind, line) => {
  const { lines, verify } = shipped();
  expect((await verify(damage(lines))).fault).toMatchObject({ kind, line });
});
