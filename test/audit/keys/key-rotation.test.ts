import fs from "node:fs";
import { basename, join } from "node:path";
import { expect, test, vi } from "vitest";
import { KeyHistory } from "../../../src/audit/keys/key-history.js";
import { readOrCreatePrivateKey, readPrivateKey, readPublicKey } from "../../../src/audit/keys/key-pair.js";
import { verifyTarget } from "../../../src/audit/verify/verify-target.js";
import { sha256 } from "../../../src/common/digests.js";
import {
  auditHome,
  decision,
  editLines,
  keptCopy,
  linesOf,
  publicKeyOf,
  rechained,
  recordsOf,
  signingWith,
  verifyElsewhere,
} from "../../support/audit/audit-logs.js";
import { spyOnFs } from "../../support/fs-spy.js";
import { scratchFolder } from "../../support/scratch.js";

/** Makes every write fail once `changesLeft` is used up, as if the process had died. */
function failingDisk() {
  const disk = { changesLeft: Number.POSITIVE_INFINITY };
  const names = ["writeFileSync", "writeSync", "renameSync", "rmSync", "fsyncSync", "fdatasyncSync", "ftruncateSync"];
  for (const name of names) {
    const real = fs[name];
    spyOnFs(fs, name).mockImplementation((...args) => {
      if (disk.changesLeft-- <= 0) throw new Error("stopped here");
      return real(...args);
    });
  }
  return disk;
}

/** A log with a file for each key, and all of the keys. */
function rotated(times) {
  const home = auditHome();
  const log = home.start();
  const [keyFiles, privateKeys] = [[], []];
  for (let turn = 0; turn <= times; turn++) {
    if (turn > 0) log.rotateKey("operator");
    log.append(decision(`call ${turn}`));
    keyFiles.push(publicKeyOf(home.locations));
    privateKeys.push(readPrivateKey(home.locations.keys));
  }
  log.close();
  return { ...home, keyFiles, privateKeys, ids: privateKeys.map(({ publicKey }) => publicKey.id) };
}

test("each public key alone verifies the whole log, and the first any one file of it", async () => {
  const { locations, keyFiles, ids, files, run, errors } = rotated(2);
  run(["after a restart"]);
  expect([new Set(ids).size, files().length, errors]).toEqual([3, 3, []]);
  for (const keyFile of keyFiles) {
    expect(await verifyElsewhere(locations.audit, keyFile)).toMatchObject({ ok: true, keys: ids, first_seq: 1 });
  }
  for (const file of files()) {
    expect((await verifyElsewhere(file, keyFiles[0])).ok).toBe(true);
    expect((await verifyTarget(locations, { path: file })).ok).toBe(true);
  }
  expect(await verifyTarget(locations)).toMatchObject({ ok: true, end_checked: true });
  expect(recordsOf(files()[2])[1]).toMatchObject({ type: "key", key: ids[2], previous: ids[1], by: "operator" });
});

test("the old private key is overwritten, and no copy is left", () => {
  const { start, run, locations } = auditHome();
  run(["one"]);
  const link = join(locations.state, "link");
  fs.linkSync(join(locations.keys, "audit.key"), link);
  const old = fs.readFileSync(link);
  start().rotateKey("operator");
  expect(fs.readFileSync(link)).toEqual(Buffer.alloc(old.length));
  const kept = fs.readdirSync(locations.keys).map((name) => fs.readFileSync(join(locations.keys, name), "utf8"));
  expect(kept.filter((text) => text.includes("PRIVATE KEY"))).toEqual([expect.not.stringContaining(old.toString())]);
});

test.each(["a new daemon", "the same daemon"])(
  "a rotation that stops at any step is finished or discarded by %s",
  async (who) => {
    const disk = failingDisk();
    const keyCounts = [];
    for (let steps = 0, isDone = false; !isDone; steps++) {
      const { start, locations, files } = auditHome();
      const log = start();
      log.append(decision("one"));
      const firstKey = publicKeyOf(locations);
      disk.changesLeft = steps;
      try {
        log.rotateKey("operator");
      } catch (error) {
        expect(error).toMatchObject({ code: "audit_failed" });
      }
      isDone = disk.changesLeft >= 0;
      disk.changesLeft = Number.POSITIVE_INFINITY;
      if (who === "a new daemon") vi.clearAllTimers();
      expect(await verifyTarget(locations)).toMatchObject({ ok: true });

      const next = who === "a new daemon" ? start() : log;
      next.append(decision("two"));
      expect(await verifyTarget(locations)).toMatchObject({ ok: true });
      next.close();
      const { ok, keys, reported } = await verifyElsewhere(locations.audit, firstKey);
      expect([ok, reported.filter(({ message }) => !message.includes("could not be written"))]).toEqual([true, []]);
      const onHost = [readPrivateKey(locations.keys).publicKey, readPublicKey(publicKeyOf(locations))];
      expect(onHost.map(({ id }) => id)).toEqual([keys.at(-1), keys.at(-1)]);
      expect(fs.existsSync(join(locations.keys, "audit.key.next"))).toBe(false);
      expect(files().map((file) => file.endsWith(".jsonl"))).toEqual(keys.map(() => true));
      keyCounts.push(keys.length);
    }
    expect(keyCounts.join("")).toMatch(/^1{5,}2{8,}$/);
  },
);

test("a retired key that leaks can neither sign later lines nor rewrite its own", async () => {
  const { locations, files, keyFiles, privateKeys } = rotated(1);
  const [older, newer] = files();
  const original = linesOf(newer);
  editLines(newer, (lines) => lines.with(-1, signingWith(privateKeys[0])(lines.at(-1))));
  expect((await verifyElsewhere(locations.audit, keyFiles[0])).fault).toMatchObject({ kind: "key", file: newer });

  editLines(newer, () => original);
  const edited = (lines) => lines.map((line) => line.replace("call 0", "other"));
  editLines(older, (lines) => rechained(edited(lines), signingWith(privateKeys[0])));
  expect((await verifyElsewhere(locations.audit, keyFiles[1])).fault).toMatchObject({ kind: "hash", file: older });
  fs.rmSync(newer);
  expect((await verifyElsewhere(locations.audit, keyFiles[1])).fault).toMatchObject({ kind: "key" });
});

test("whoever takes the newest key cannot rewrite the past under a made-up first key", async () => {
  const { locations, files, keyFiles, privateKeys } = rotated(1);
  const [older, newer] = files();
  const madeUp = readOrCreatePrivateKey(scratchFolder());
  const past = rechained(
    linesOf(older).map((line) => line.replace("call 0", "other")),
    signingWith(madeUp),
  );
  const start = recordsOf(newer)[0];
  // The true first key is given a range with no checkpoint in it but the last, which is dropped for a record.
  const head = { seq: past.length - 1, hash: sha256(past.at(-2)) };
  const { first_key, handovers } = new KeyHistory(madeUp.publicKey).withHandover(
    head,
    madeUp,
    privateKeys[0].publicKey,
  ).members;
  past[past.length - 1] = JSON.stringify({ ...JSON.parse(past[1]), seq: past.length, prev: head.hash });
  editLines(older, () => past);
  const claims = { first_key, handovers: [...handovers, ...start.handovers], prev: sha256(past.at(-1)) };
  editLines(newer, ([line]) => [signingWith(privateKeys[1], claims)(line)]);
  expect((await verifyElsewhere(locations.audit, keyFiles[0])).fault).toMatchObject({ kind: "key", file: newer });
});

test("a handover that the key before did not sign fails", async () => {
  const { run, files, locations } = auditHome();
  run(["one"]);
  const lines = linesOf(files()[0]);
  const head = { seq: lines.length, hash: sha256(lines.at(-1)) };
  const forger = readOrCreatePrivateKey(scratchFolder());
  const history = new KeyHistory(readPrivateKey(locations.keys).publicKey).withHandover(head, forger, forger.publicKey);
  const file = join(locations.audit, "000000000004.jsonl");
  fs.writeFileSync(file, `${signingWith(forger, { ...history.members, seq: 4, prev: head.hash })(lines[0])}\n`);
  expect((await verifyElsewhere(locations.audit, publicKeyOf(locations))).fault).toMatchObject({ kind: "key", file });
});

test("a tail that is cut off along with a handover is located", async () => {
  const { locations, files, keyFiles } = rotated(1);
  const [file, newer] = files();
  const checkpointFile = keptCopy(join(locations.keys, "audit-checkpoint.json"));
  expect(await verifyElsewhere(locations.audit, keyFiles[0], { checkpointFile })).toMatchObject({ end_checked: true });
  fs.rmSync(newer);
  const cut = { kind: "truncated", file, line: 4 };
  expect((await verifyElsewhere(locations.audit, keyFiles[0], { checkpointFile })).fault).toMatchObject(cut);
  expect((await verifyTarget(locations)).fault).toMatchObject(cut);
  expect((await verifyTarget(locations, { keyFile: keyFiles[0] })).fault).toMatchObject(cut);
});

test.each([
  ["the log", ({ audit }) => audit],
  ["its copy beside the key", ({ keys }) => join(keys, "audit-handover.json")],
])("the history of keys survives the loss of %s", async (_name, pathIn) => {
  const { locations, files, keyFiles, ids, start } = rotated(1);
  fs.rmSync(pathIn(locations), { recursive: true });
  const log = start();
  const { key } = log.rotateKey("operator");
  log.close();
  expect(await verifyElsewhere(files().at(-1), keyFiles[0])).toMatchObject({ ok: true, keys: [...ids, key] });
});

test("a retired key that is restored from a backup closes the gate", () => {
  const { start, run, locations, files } = auditHome();
  run(["one"]);
  const backup = keptCopy(join(locations.keys, "audit.key"));
  start().rotateKey("operator");
  vi.clearAllTimers();
  fs.cpSync(backup, join(locations.keys, "audit.key"));
  expect(() => run(["two"])).toThrow(/Nothing ran.*was retired/);
  expect(files().map((file) => basename(file))).toHaveLength(2);
});
