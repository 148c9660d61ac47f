import { createHash } from "node:crypto";
import { appendFileSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { verifyAt } from "../../src/audit/verify-at.js";
import { locationsOf } from "../../src/common/locations.js";
import { scratchFolder } from "../support/scratch.js";
import { auditHome, editLines } from "./logs.js";

function withPublicKey(locations) {
  const elsewhere = locationsOf({ PTYGATE_HOME: scratchFolder() });
  const target = { path: locations.audit, keyFile: join(locations.keys, "audit.pub") };
  return () => verifyAt(elsewhere, target);
}
const onHost = (locations) => () => verifyAt(locations);

function rechained(lines) {
  let prev = "0".repeat(64);
  return lines.map((line, index) => {
    const forged = JSON.stringify({ ...JSON.parse(line), seq: index + 1, prev });
    prev = createHash("sha256").update(forged).digest("hex");
    return forged;
  });
}
const forged = (lines) => lines.map((line) => line.replace('"two"', '"owt"'));
const isEvent = (line) => !line.includes('"checkpoint"');

/** The line that each byte belongs to, beside the line that verifying names once that byte is changed. */
async function changeEveryByte(file, verify) {
  const original = readFileSync(file);
  const named = [];
  for (let at = 0, line = 1; at < original.length; line += original[at++] === 0x0a ? 1 : 0) {
    // Counting up changes only the unused bits of the last base64 digit.
    for (const byte of [original[at] + 1, original[at] ^ 0x20]) {
      writeFileSync(file, Buffer.from(original).fill(byte, at, at + 1));
      const { fault } = await verify();
      named.push({ at, line, named: fault?.file === file ? fault.line : undefined });
    }
  }
  return named;
}

test.each([
  ["on its host", "stop", onHost, 0],
  ["on its host", "crash", onHost, 0],
  // With no MAC to check, a changed hash looks the same as a change to the line that it is the hash of.
  ["with the public key", "stop", withPublicKey, 1],
])("%s, any changed byte of a log that ended in a %s fails and is placed", async (_name, ending, verifier, slack) => {
  const { run, files, locations } = auditHome();
  run(["é", "two"], ending);
  const verify = verifier(locations);
  expect((await verify()).ok).toBe(true);
  const results = await changeEveryByte(files()[0], verify);
  expect(results.length).toBeGreaterThan(1500);
  expect(results.filter(({ line, named }) => !(named <= line && named >= line - slack))).toEqual([]);
});

describe.each([
  ["on its host", onHost],
  ["with the public key", withPublicKey],
])("%s", (_name, verifier) => {
  // Lines: start, one, two, stop, three, stop.
  test.each([
    ["a removed line", (lines) => lines.toSpliced(2, 1), 3],
    ["swapped lines", (lines) => lines.with(1, lines[2]).with(2, lines[1]), 2],
    ["an inserted line", (lines) => lines.toSpliced(2, 0, lines[1]), 3],
    ["an inserted blank line", (lines) => lines.toSpliced(2, 0, ""), 3],
    ["a removed first line", (lines) => lines.slice(1), 1],
    ["all lines up to a checkpoint removed", (lines) => lines.slice(3), 1],
    ["a recomputed chain", (lines) => rechained(forged(lines)), 4],
    ["a recomputed chain with no checkpoints", (lines) => rechained(forged(lines).filter(isEvent)), 1],
  ])("%s fails at its line", async (_what, edit, line) => {
    const { run, files, locations } = auditHome();
    run(["one", "two"]);
    run(["three"]);
    editLines(files()[0], edit);
    expect(await verifier(locations)()).toMatchObject({ ok: false, fault: { file: files()[0], line } });
  });

  test.each(["stop", "crash"])("a recomputed chain cannot pass for an unsigned tail after a %s", async (ending) => {
    const { run, files, locations } = auditHome();
    run(["one", "two", "three"], ending);
    editLines(files()[0], (lines) => rechained([lines[0], ...forged(lines).filter(isEvent)]));
    expect((await verifier(locations)()).ok).toBe(false);
  });

  test.each([0, 1])("removing file %i of three fails", async (index) => {
    const { run, files, locations } = auditHome();
    for (const command of ["one", "two", "three"]) {
      run([command]);
      appendFileSync(files().at(-1), "{");
    }
    expect((await verifier(locations)()).ok).toBe(true);
    rmSync(files()[index]);
    expect((await verifier(locations)()).ok).toBe(false);
  });

  test("bytes added after the last line fail", async () => {
    const { run, files, locations } = auditHome();
    run(["one"]);
    appendFileSync(files()[0], "more");
    expect((await verifier(locations)()).fault).toMatchObject({ kind: "malformed", line: 4 });
  });
});

test("an unsigned tail passes only where the private key vouches for it", async () => {
  const { run, locations } = auditHome();
  run(["one", "two"], "crash");
  expect(await verifyAt(locations)).toMatchObject({ ok: true, unsigned: 2 });
  expect((await withPublicKey(locations)()).fault).toMatchObject({ kind: "unsigned", line: 2 });
});

test("a tail cut at a checkpoint fails on the host, and elsewhere is said to be unchecked", async () => {
  const { run, files, locations } = auditHome();
  run(["one"]);
  run(["two"]);
  editLines(files()[0], (lines) => lines.slice(0, 3));
  expect((await verifyAt(locations)).fault).toMatchObject({ kind: "truncated", line: 4 });
  expect(await withPublicKey(locations)()).toMatchObject({ ok: true, end_checked: false });
  rmSync(locations.audit, { recursive: true });
  expect((await verifyAt(locations)).fault).toMatchObject({ kind: "truncated" });
});

test("a whole log made with another key fails", async () => {
  const [own, other] = [auditHome(), auditHome()];
  own.run(["one"]);
  other.run(["one"]);
  expect((await verifyAt(own.locations, { path: other.locations.audit })).fault).toMatchObject({ kind: "key" });
});
