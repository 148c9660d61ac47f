import { appendFileSync, closeSync, openSync, readFileSync, rmSync, writeFileSync, writeSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { KeyHistory } from "../../../src/audit/keys/key-history.js";
import { readOrCreatePrivateKey, readPrivateKey } from "../../../src/audit/keys/key-pair.js";
import { readSavedCheckpoint } from "../../../src/audit/keys/saved-checkpoint.js";
import { verifyLog } from "../../../src/audit/verify/verify-log.js";
import { verifyTarget } from "../../../src/audit/verify/verify-target.js";
import { locationsOf } from "../../../src/common/locations.js";
import {
  auditHome,
  decision,
  editLines,
  linesOf,
  publicKeyOf,
  rechained,
  signingWith,
  verifyElsewhere,
} from "../../support/audit/audit-logs.js";
import { onCleanup } from "../../support/cleanup.js";
import { scratchFolder } from "../../support/scratch.js";
import { soakSize } from "../../support/soak.js";

function withPublicKey(locations) {
  const elsewhere = locationsOf({ PTYGATE_HOME: scratchFolder() });
  const target = { path: locations.audit, keyFile: join(locations.keys, "audit.pub") };
  return () => verifyTarget(elsewhere, target);
}
const onHost = (locations) => () => verifyTarget(locations);

const forged = (lines) => lines.map((line) => line.replace('"two"', '"owt"'));
const isEvent = (line) => !line.includes('"checkpoint"');

/** The last bytes of a line are always changed: they include base64's padding and the newline. */
const STRIDE = soakSize(7, 1);
const LINE_END_BYTES = 8;

/** Pairs the line of each changed byte with the line that verification then reports. */
async function changeBytes(file, options) {
  const original = readFileSync(file);
  const descriptor = openSync(file, "r+");
  onCleanup(() => closeSync(descriptor));
  const put = (byte, at) => writeSync(descriptor, Buffer.of(byte), 0, 1, at);
  const named = [];
  for (let at = 0, line = 1; at < original.length; line += original[at++] === 0x0a ? 1 : 0) {
    if (at % STRIDE !== 0 && original.indexOf(0x0a, at) - at >= LINE_END_BYTES) continue;
    // Counting up changes only the unused bits of the last base64 digit.
    for (const byte of [original[at] + 1, original[at] ^ 0x20]) {
      put(byte, at);
      const { fault } = await verifyLog(file, [file], options);
      named.push({ at, line, named: fault?.line });
    }
    put(original[at], at);
  }
  return named;
}

test.each([
  ["on its host", "stop", true, 0],
  ["on its host", "crash", true, 0],
  // With no MAC to check, a changed hash looks the same as a change to the line that it is the hash of.
  ["with the public key", "stop", false, 1],
])("%s, any changed byte of a log that ended in a %s fails and is located", async (_name, ending, isHost, slack) => {
  const { run, files, locations } = auditHome();
  run(["é", "two"], ending);
  const [file] = files();
  const privateKey = readPrivateKey(locations.keys);
  const { publicKey } = privateKey;
  const options = isHost
    ? { publicKey, privateKey, requiredHeads: [readSavedCheckpoint(locations.keys, new KeyHistory(publicKey))] }
    : { publicKey };
  const results = await changeBytes(file, options);
  expect((await verifyLog(file, [file], options)).ok).toBe(true);
  expect(results.length).toBeGreaterThan(1500 / STRIDE);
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
    ["a member given twice", (lines) => lines.with(2, lines[2].replace('"command"', '"command":"x","command"')), 3],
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

test("an unsigned tail passes only where the private key authenticates it", async () => {
  const { run, locations } = auditHome();
  run(["one", "two"], "crash");
  expect(await verifyTarget(locations)).toMatchObject({ ok: true, unsigned: 2 });
  expect((await withPublicKey(locations)()).fault).toMatchObject({ kind: "unsigned", line: 2 });
});

test("a tail cut at a checkpoint fails on the host, and elsewhere is reported as unchecked", async () => {
  const { run, files, locations } = auditHome();
  run(["one"]);
  run(["two"]);
  editLines(files()[0], (lines) => lines.slice(0, 3));
  expect((await verifyTarget(locations)).fault).toMatchObject({ kind: "truncated", line: 4 });
  expect(await withPublicKey(locations)()).toMatchObject({ ok: true, end_checked: false });
  rmSync(locations.audit, { recursive: true });
  expect((await verifyTarget(locations)).fault).toMatchObject({ kind: "truncated" });
});

test("a whole log made with another key fails", async () => {
  const [own, other] = [auditHome(), auditHome()];
  own.run(["one"]);
  other.run(["one"]);
  expect((await verifyTarget(own.locations, { path: other.locations.audit })).fault).toMatchObject({ kind: "key" });
});

test("a checkpoint kept off the host shows a cut tail, also once the one beside the key is gone", async () => {
  const { run, files, locations } = auditHome();
  run(["one"]);
  run(["two"]);
  const checkpointFile = join(scratchFolder(), "kept");
  writeFileSync(checkpointFile, `${linesOf(files()[0]).at(-1)}\r\n`);
  rmSync(join(locations.keys, "audit-checkpoint.json"));
  expect(await verifyTarget(locations, { checkpointFile })).toMatchObject({ ok: true, end_checked: true });
  editLines(files()[0], (lines) => lines.slice(0, 3));
  expect((await verifyTarget(locations, { checkpointFile })).fault).toMatchObject({ kind: "truncated", line: 4 });
  writeFileSync(checkpointFile, linesOf(files()[0])[1]);
  await expect(verifyTarget(locations, { checkpointFile })).rejects.toThrow("not a file with one checkpoint");
});

test("damage that the daemon recorded is reported, also after its traces are cleaned up", async () => {
  const { run, files, locations } = auditHome();
  run(["one"]);
  const clean = readFileSync(files()[0]);
  appendFileSync(files()[0], "junk");
  run(["two"]);
  writeFileSync(files()[0], clean);
  expect((await verifyTarget(locations)).reported).toEqual([
    { file: files()[1], line: 1, message: expect.stringContaining("not the start of a record") },
  ]);
});

test("a made-up line that fits the chain is named on the host, and elsewhere is one of two", async () => {
  const { run, files, locations } = auditHome();
  run(["one", "two"]);
  editLines(files()[0], (lines) => lines.toSpliced(2, 0, lines[2].replace('"two"', '"made up"')));
  expect((await verifyTarget(locations)).fault).toMatchObject({
    line: 3,
    message: expect.stringContaining("inserted"),
  });
  expect((await withPublicKey(locations)()).fault).toMatchObject({
    line: 4,
    message: expect.stringContaining("the one before it both claim"),
  });
});

// Signatures are checked in batches, so the reported line must not depend on where in one the edit falls.
test.each([1, 63, 64, 65, 150])("a chain recomputed from call %i of 150 fails at the next checkpoint", async (call) => {
  const { start, files, locations } = auditHome();
  const log = start();
  for (let number = 1; number <= 150; number++) {
    log.append(decision(`call ${number}`));
    vi.advanceTimersByTime(1000);
  }
  log.close();
  const [file] = files();
  editLines(file, (lines) => rechained(lines.map((line) => line.replace(`"call ${call}"`, '"other"'))));
  expect(await withPublicKey(locations)()).toMatchObject({
    records: call * 2,
    fault: { kind: "signature", line: call * 2 + 1, message: expect.stringContaining(`from ${file}:${call * 2} on`) },
  });
});

test("a chain that is signed anew with a forger's key fails where that key begins", async () => {
  const { run, files, locations } = auditHome();
  run(["one", "two"]);
  const forger = signingWith(readOrCreatePrivateKey(scratchFolder()));
  editLines(files()[0], (lines) => rechained(forged(lines), (line) => (line === lines[0] ? line : forger(line))));
  expect((await withPublicKey(locations)()).fault).toMatchObject({ kind: "key", line: 4 });
});

test("with the public key, a torn last line passes as a crash, and a cut into a kept checkpoint does not", async () => {
  const { run, files, locations } = auditHome();
  run(["one"]);
  const [file] = files();
  const signed = readFileSync(file, "utf8");
  run(["two"]);
  const checkpointFile = join(scratchFolder(), "kept");
  writeFileSync(checkpointFile, linesOf(file).at(-1));
  writeFileSync(file, readFileSync(file, "utf8").slice(0, signed.length + 150));
  const verify = (more) => verifyElsewhere(locations.audit, publicKeyOf(locations), more);
  expect(await verify()).toMatchObject({ ok: true, torn: [{ file, line: 4 }] });
  expect((await verify({ checkpointFile })).fault).toMatchObject({ kind: "truncated", file, line: 4 });
});

test("a checkpoint that is kept proves the end only as far as it reaches", async () => {
  const { run, files, locations } = auditHome();
  run(["one"]);
  run(["two"]);
  const checkpointFile = join(scratchFolder(), "kept");
  writeFileSync(checkpointFile, linesOf(files()[0])[2]);
  const result = await verifyElsewhere(locations.audit, publicKeyOf(locations), { checkpointFile });
  expect(result).toMatchObject({ ok: true, records: 5, checked_seq: 3 });
});

test.each([
  ["CRLF line ends", (text) => text.replaceAll("\n", "\r\n")],
  ["a byte order mark", (text) => `\ufeff${text}`],
])("a copy that was saved with %s fails, and says so", async (cause, convert) => {
  const { run, files, locations } = auditHome();
  run(["one"]);
  writeFileSync(files()[0], convert(readFileSync(files()[0], "utf8")));
  for (const isReceived of [false, true]) {
    const { fault } = await verifyElsewhere(locations.audit, publicKeyOf(locations), { isReceived });
    expect(fault).toMatchObject({ line: 1, message: expect.stringContaining(cause) });
  }
});
