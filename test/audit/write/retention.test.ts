import { createHash } from "node:crypto";
import { appendFileSync, readFileSync, renameSync, rmSync, statSync, utimesSync, writeFileSync } from "node:fs";
import fsPromises from "node:fs/promises";
import { basename } from "node:path";
import { expect, test, vi } from "vitest";
import { verifyTarget } from "../../../src/audit/verify/verify-target.js";
import { firstSeqOf } from "../../../src/audit/write/log-file.js";
import { Retention } from "../../../src/audit/write/retention.js";
import { DAY_MS } from "../../../src/common/timers.js";
import { startAuditMaintenance } from "../../../src/daemon/audit-maintenance.js";
import { decision, editLines, recordsOf } from "../../support/audit/audit-logs.js";
import { onCleanup } from "../../support/cleanup.js";
import { spyOnFs } from "../../support/fs-spy.js";
import { maintainedLog } from "../maintained-log.js";

const bytesOf = (files) => files.reduce((sum, file) => sum + statSync(file).size, 0);

test("a full file ends in a checkpoint, and the chain continues in the next", async () => {
  const { log, files, verify } = maintainedLog();
  log.rotateBytes = 4096;
  for (let count = 0; count < 100; count++) log.append(decision(`call ${count}`));
  expect(await verify()).toMatchObject({ ok: true, first_seq: 1 });
  expect(files().length).toBeGreaterThan(8);
  for (const file of files()) {
    expect(statSync(file).size).toBeLessThan(4096 + 1200);
    expect(recordsOf(file).at(-1).type).toBe("checkpoint");
  }
  expect(files().flatMap((file) => recordsOf(file).filter(({ command }) => command))).toHaveLength(101);
});

test("a long history of keys leaves a small file its room, so retention removes more than it writes", async () => {
  const { log, files, retain, verify } = maintainedLog();
  log.rotateBytes = 4096;
  for (let count = 0; count < 25; count++) log.rotateKey("operator");
  for (let pass = 0; pass < 3; pass++) await retain({ retain_bytes: 4096 });
  expect(files().length).toBeLessThanOrEqual(2);
  expect(await verify()).toMatchObject({ ok: true, keys: { length: 26 } });
});

test.each([{}, { retain_days: 30, retain_bytes: 1e6 }])("%j removes nothing of five days", async (limits) => {
  const { passDays, retain, files, removals } = maintainedLog();
  passDays(5);
  await retain(limits);
  expect([files().length, removals()]).toEqual([6, []]);
});

test("files that ended before retain_days are removed with a record, and the first key still verifies the rest", async () => {
  const { log, passDays, retain, files, removals, verify } = maintainedLog();
  passDays(5);
  const before = files();
  await retain({ retain_days: 3 });
  expect(files()).toEqual(before.slice(2));
  expect(removals()).toMatchObject([
    { setting: "retain_days", limit: 3, log: { file: basename(before[0]), first_seq: 1, last_seq: 4 } },
    { log: { file: basename(before[1]), first_seq: 5, last_seq: 7 } },
  ]);
  expect(await verify()).toMatchObject({ ok: true, first_seq: 8, start_retired: true, reported: [] });

  // Until the handover, and the first records of retention, have been removed too.
  log.rotateKey("operator");
  utimesSync(files().at(-2), new Date(), new Date());
  for (let day = 0; day < 10; day++) {
    passDays(1);
    await retain({ retain_days: 3 });
    expect(await verify()).toMatchObject({ ok: true, start_retired: true, reported: [] });
  }
  expect(files().flatMap((file) => recordsOf(file).filter(({ type }) => type === "key"))).toEqual([]);
});

test("retain_bytes takes the oldest of logs and recordings, and never what is in use", async () => {
  const { locations, passDays, record, retain, files, recordings, verify } = maintainedLog();
  const made = [];
  for (const terminal of ["t1", "t2", "t3"]) {
    made.push(await record(terminal, "x ".repeat(25_000)));
    passDays(1);
  }
  const before = files();
  await retain({ retain_bytes: 70_000 });
  expect([recordings(), files()]).toEqual([made.slice(2), before.slice(1)]);
  expect(bytesOf([...files(), ...recordings()])).toBeLessThan(70_000);
  const all = { recordings: locations.recordings };
  expect(await verify(all)).toMatchObject({ ok: true, recordings: { sealed: 2, checked: 1, absent: [] } });

  const unsealed = await record("t4", "x ".repeat(25_000), () => false);
  await retain({ retain_bytes: 4096 });
  expect([recordings(), files()]).toEqual([[unsealed], before.slice(-1)]);
  expect((await verify(all)).ok).toBe(true);
});

test("backdating a file does not have it removed", async () => {
  const { passDays, record, retain, files, recordings, removals } = maintainedLog();
  await record("t1");
  passDays(2);
  for (const file of [...files(), ...recordings()]) utimesSync(file, 0, 0);
  await retain({ retain_days: 30 });
  expect([files().length, recordings().length, removals()]).toEqual([3, 1, []]);
});

test.each([
  ["the oldest file deleted", (files) => rmSync(files[0]), /Records before \d+ were gone/],
  ["a later file deleted", (files) => rmSync(files[1]), /belongs here/],
  ["a file emptied", (files) => writeFileSync(files[0], ""), /emptied/],
  ["a line removed", (files) => editLines(files[0], (lines) => lines.toSpliced(1, 1)), /jsonl:2: Record/],
  ["a file's end cut", (files) => editLines(files[0], (lines) => lines.slice(0, 1)), /belongs here/],
])("%s by hand fails, also after retention has removed the traces", async (_name, damage, message) => {
  const { passDays, retain, files, verify } = maintainedLog();
  passDays(8);
  await retain({ retain_days: 6 });
  const before = files();
  damage(before);
  utimesSync(files()[0], 0, 0);
  expect((await verify()).ok).toBe(false);
  await retain({ retain_days: 2 });
  expect(files()[0] > before[2]).toBe(true);
  expect((await verify()).fault).toMatchObject({ kind: "retention", message: expect.stringMatching(message) });
});

/** A record of retention that fits the end of `file`, as anyone can make one. */
function excuseAfter(file, last_seq) {
  const last = readFileSync(file, "utf8").trim().split("\n").at(-1);
  const link = { v: 1, seq: JSON.parse(last).seq + 1, time: "", prev: createHash("sha256").update(last).digest("hex") };
  const log = { file: "000000000001.jsonl", bytes: 1, first_seq: 1, last_seq };
  const excuse = { ...link, type: "retention", setting: "retain_days", limit: 1, log, mac: `${"A".repeat(43)}=` };
  return `${JSON.stringify(excuse)}\n`;
}

test("a made-up record of retention does not excuse a deleted file", async () => {
  const { locations, passDays, files, verify } = maintainedLog();
  passDays(2);
  await verify();
  rmSync(files()[0]);
  appendFileSync(files().at(-1), excuseAfter(files().at(-1), firstSeqOf(files()[0]) - 1));
  // Not as `unsigned`, which a crash causes too.
  const fault = { kind: "sequence", file: files()[0], line: 1 };
  expect([(await verify()).fault, (await verifyTarget(locations)).fault]).toMatchObject([fault, fault]);
});

test.each([
  [undefined, [undefined, undefined]],
  [7, [undefined, undefined]],
  [5, [undefined, 6]],
  [0, [1, 5]],
])("with the collector at %s, the records say that %j on were not forwarded", async (forwarded, expected) => {
  const { passDays, retain, removals, verify } = maintainedLog();
  passDays(3);
  await retain({ retain_days: 1 }, forwarded);
  expect(removals().map(({ log }) => log.unforwarded_from)).toEqual(expected);
  const { ok, reported } = await verify();
  expect([ok, reported.length]).toEqual([true, expected.filter(Boolean).length]);
});

test("nothing is removed without its record", async () => {
  const { log, passDays, retain, files } = maintainedLog();
  passDays(3);
  vi.spyOn(log, "appendSigned").mockImplementation(() => {
    throw new Error("ENOSPC");
  });
  await expect(retain({ retain_days: 1 })).rejects.toThrow("ENOSPC");
  expect(files()).toHaveLength(4);
});

test.each([
  ["the same daemon", 1],
  ["a new daemon", 2],
])("a removal that stops after its record still verifies, and %s finishes it", async (who, records) => {
  const { locations, log, passDays, files, removals, verify } = maintainedLog();
  passDays(2);
  const make = () => new Retention({ locations, log, limits: () => ({ retain_days: 1 }), forwardedSeq: () => {} });
  const first = make();
  spyOnFs(fsPromises, "rm").mockRejectedValueOnce(new Error("EPERM"));
  await expect(first.run()).rejects.toThrow("EPERM");
  expect(recordsOf(files().at(-1)).slice(-2)).toMatchObject([{ type: "retention" }, { type: "checkpoint" }]);
  expect(await verifyTarget(locations)).toMatchObject({ ok: true, first_seq: 1 });
  await (who === "a new daemon" ? make() : first).run();
  expect(removals()).toHaveLength(records);
  expect(await verify()).toMatchObject({ ok: true, start_retired: true, reported: [] });
});

function startMaintenance({ locations, log }, audit) {
  const stopping = new AbortController();
  onCleanup(() => stopping.abort());
  const settings = { audit: { rotate_bytes: 1e6, ...audit } };
  startAuditMaintenance({
    locations,
    audit: log,
    settings: () => settings,
    logger: { error: vi.fn() },
    signal: stopping.signal,
  });
}

const until = (check) => vi.waitFor(check, { timeout: 60_000 });

test("a quiet log gets a new file after a day, so that its records can expire", async () => {
  const home = maintainedLog();
  vi.setSystemTime(Date.now() + DAY_MS + 1);
  startMaintenance(home, { retain_days: 30 });
  await until(() => expect(home.files()).toHaveLength(2));
});

test("a collector that has not been tried yet has taken nothing", async () => {
  const home = maintainedLog();
  home.passDays(2);
  startMaintenance(home, { retain_days: 1, forward_url: "http://127.0.0.1:1" });
  await until(() => expect(home.files()[0]).not.toMatch(/0001.jsonl$/));
  expect(home.removals()[0].log).toMatchObject({ first_seq: 1, unforwarded_from: 1 });
});

test("renaming files does not have retention sign for records that it leaves", async () => {
  const { passDays, retain, files, removals, verify } = maintainedLog();
  passDays(4);
  const [, second, third] = files();
  const aside = third.replace(".jsonl", ".aside");
  renameSync(third, aside);
  renameSync(second, third);
  await retain({ retain_days: 3 });
  renameSync(aside, third);
  expect((await verify()).fault).toMatchObject({ kind: "sequence", file: third });
  expect(removals().map(({ log }) => log.last_seq)).toEqual([firstSeqOf(second) - 1]);
});

test("a file that looks old only until it is verified stays", async () => {
  const { locations, log, passDays, files, removals } = maintainedLog();
  passDays(2);
  const [oldest, next] = files();
  const original = readFileSync(next);
  utimesSync(oldest, 0, 0);
  writeFileSync(next, "");
  const stat = spyOnFs(fsPromises, "stat").mockImplementation(async (path) => {
    // The second stat of the oldest file comes just after the next one's first line was read.
    if (path === oldest && stat.mock.calls.filter(([one]) => one === oldest).length === 2)
      writeFileSync(next, original);
    return statSync(path);
  });
  await new Retention({ locations, log, limits: () => ({ retain_days: 30 }), forwardedSeq: () => {} }).run();
  expect([files()[0], readFileSync(next), removals()]).toEqual([oldest, original, []]);
});

test("a made-up record of retention that is taken out again does not hide a deleted file from retention", async () => {
  const { passDays, retain, files, verify } = maintainedLog();
  passDays(5);
  const [oldest, second, , fourth] = files();
  rmSync(oldest);
  const original = readFileSync(fourth);
  appendFileSync(fourth, excuseAfter(fourth, firstSeqOf(second) - 1));
  await retain({ retain_days: 3 });
  writeFileSync(fourth, original);
  expect((await verify()).fault).toMatchObject({ kind: "retention", message: expect.stringContaining("were gone") });
});
