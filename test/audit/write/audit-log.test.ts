import fs from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { readRecords } from "../../../src/audit/query/read-records.js";
import { verifyTarget } from "../../../src/audit/verify/verify-target.js";
import { auditHome, decision, editLines, linesOf, recordsOf } from "../../support/audit/audit-logs.js";
import { spyOnFs } from "../../support/fs-spy.js";

async function commandsIn(folder) {
  const commands = [];
  for await (const record of readRecords(folder)) if (record.command) commands.push(record.command);
  return commands;
}

test("a record is in a private file when append returns", () => {
  const { start, files, locations } = auditHome();
  start().append(decision("ls"), { sync: true });
  expect(recordsOf(files()[0])).toMatchObject([
    { v: 1, seq: 1, type: "checkpoint", reason: "start" },
    { v: 1, seq: 2, time: "2026-01-31T09:30:00.000Z", command: "ls" },
  ]);
  const modes = [files()[0], join(locations.keys, "audit.key"), locations.audit, locations.keys];
  expect(modes.map((path) => fs.statSync(path).mode & 0o777)).toEqual([0o600, 0o600, 0o700, 0o700]);
});

test("a checkpoint follows within a second and is saved beside the key, and an idle log has no timer", async () => {
  const { start, files, locations } = auditHome();
  start().append(decision("ls"));
  vi.advanceTimersByTime(1000);
  expect(recordsOf(files()[0]).at(-1)).toMatchObject({ type: "checkpoint", reason: "interval" });
  expect(vi.getTimerCount()).toBe(0);
  const saved = () => fs.readFileSync(join(locations.keys, "audit-checkpoint.json"), "utf8");
  await vi.waitFor(() => expect(saved()).toBe(linesOf(files()[0]).at(-1)), { timeout: 60_000 });
});

test.each(["stop", "crash"])("the chain continues after a %s, also from a long line", async (ending) => {
  const { run, files, errors, locations } = auditHome();
  const long = "é".repeat(500_000);
  run(["one", long], ending);
  run(["two"]);
  expect(await verifyTarget(locations)).toMatchObject({ ok: true, unsigned: 0, end_checked: true });
  expect(await commandsIn(locations.audit)).toEqual(["one", long, "two"]);
  expect([files().length, errors]).toEqual([1, []]);
});

test.each(['{"v":1,"se', '{"v":1,"seq":3,"time":"2026', "\0\0\0\0"])(
  "the torn line %j stays where it is, and is bound to the chain",
  async (fragment) => {
    const { run, files, errors, locations } = auditHome();
    run(["one"], "crash");
    const [file] = files();
    fs.appendFileSync(file, fragment);
    const evidence = fs.readFileSync(file);
    expect(await verifyTarget(locations)).toMatchObject({ ok: true, unsigned: 1, torn: [{ file, line: 3 }] });
    run(["two"]);
    expect([fs.readFileSync(file), errors]).toEqual([evidence, []]);
    expect(await verifyTarget(locations)).toMatchObject({ ok: true, unsigned: 0, torn: [{ file, line: 3 }] });
    expect(await commandsIn(locations.audit)).toEqual(["one", "two"]);
    fs.truncateSync(file, evidence.length - 1);
    expect((await verifyTarget(locations)).fault).toMatchObject({ kind: "torn", file, line: 3 });
  },
);

const replacing = (from, to) => (file) => fs.writeFileSync(file, fs.readFileSync(file, "utf8").replace(from, to));

test.each([
  ["crash", "an edited unsigned record", replacing("two", "owt")],
  ["crash", "a changed last newline", replacing(/\n$/, " ")],
  ["stop", "a cut tail", (file) => editLines(file, (lines) => lines.slice(0, 2))],
  ["stop", "a removed last newline", replacing(/\n$/, "")],
  ["stop", "an added line", (file) => editLines(file, (lines) => [...lines, lines[1]])],
  ["stop", "an emptied file", (file) => fs.truncateSync(file)],
  ["stop", "a deleted file", (file) => fs.rmSync(file)],
])("a restart after a %s does not legitimize %s", async (ending, _name, tamper) => {
  const { run, files, errors, locations } = auditHome();
  run(["one", "two"], ending);
  const [file] = files();
  tamper(file);
  const evidence = () => fs.existsSync(file) && fs.readFileSync(file, "utf8");
  const before = evidence();
  run(["three"]);
  run(["four"]);
  expect(errors.map((error) => error.message)).toEqual([expect.stringContaining("The audit log was changed")]);
  expect(evidence()).toBe(before);
  expect((await verifyTarget(locations)).ok).toBe(false);
  expect(await verifyTarget(locations, { path: files().at(-1) })).toMatchObject({ ok: true, records: 5 });
});

test("an edit further up still fails after a restart", async () => {
  const { run, files, locations } = auditHome();
  run(["one", "two"], "crash");
  replacing("one", "eno")(files()[0]);
  run(["three"]);
  expect((await verifyTarget(locations)).fault).toMatchObject({ kind: "hash", line: 2 });
});

function replacedBy(make) {
  return (path, aside) => {
    fs.renameSync(path, aside);
    make(path);
    return () => {
      fs.rmSync(path, { recursive: true });
      fs.renameSync(aside, path);
    };
  };
}

const withMode = (mode) => (path) => {
  fs.chmodSync(path, mode);
  return () => fs.chmodSync(path, 0o700);
};

test.each([
  ["folder", "replaced by a file", replacedBy((path) => fs.writeFileSync(path, ""))],
  ["folder", "read-only", withMode(0o555)],
  ["file", "read-only", withMode(0o400)],
  ["file", "a symlink to /dev/full", replacedBy((path) => fs.symlinkSync("/dev/full", path))],
  ["file", "a symlink to /dev/null", replacedBy((path) => fs.symlinkSync("/dev/null", path))],
  ["file", "replaced by a folder", replacedBy((path) => fs.mkdirSync(path))],
])("with its %s %s the log refuses, and recovers once that is fixed", async (which, _name, damage) => {
  const { start, files, errors, locations } = auditHome();
  const log = start();
  log.append(decision("one"));
  const repair = damage(which === "file" ? files()[0] : locations.audit, join(locations.state, "aside"));
  const refusal = { code: "audit_failed", message: expect.stringMatching(/^Nothing ran\..*writable.*try again/) };
  expect(() => log.append(decision("refused"))).toThrow(expect.objectContaining(refusal));
  expect(() => start().append(decision("refused"))).toThrow(expect.objectContaining(refusal));
  log.tryAppend(decision("lost"));
  expect(errors).toMatchObject([{ code: "audit_failed" }]);
  repair();
  log.append(decision("two"));
  log.close();
  expect(await commandsIn(locations.audit)).toEqual(["one", "two"]);
  expect((await verifyTarget(locations)).ok).toBe(true);
});

test("records do not vanish into a folder that was deleted, and the loss is on record", async () => {
  const { start, errors, locations } = auditHome();
  const log = start();
  log.append(decision("one"));
  fs.rmSync(locations.audit, { recursive: true });
  log.append(decision("two"));
  expect(await commandsIn(locations.audit)).toEqual(["two"]);
  expect(errors).toHaveLength(1);
  expect((await verifyTarget(locations)).fault.message).toContain("Records 1 to 2 were gone.");
});

test("a write that a full disk cuts short is rolled back", async () => {
  const { start, locations } = auditHome();
  const log = start();
  log.append(decision("one"));
  spyOnFs(fs, "writeFileSync").mockImplementationOnce((descriptor, bytes) => {
    fs.writeSync(descriptor, bytes.subarray(0, 40));
    throw new Error("ENOSPC: no space left on device, write");
  });
  expect(() => log.append(decision("refused"))).toThrow(/Nothing ran.*no space left/);
  log.append(decision("two"));
  expect(await commandsIn(locations.audit)).toEqual(["one", "two"]);
  const reported = [{ line: 3, message: "Records that could not be written: 1." }];
  expect(await verifyTarget(locations)).toMatchObject({ ok: true, torn: [], reported });
});

test("a damaged key closes the gate, and is not replaced", () => {
  const { run, locations } = auditHome();
  run(["one"]);
  const key = join(locations.keys, "audit.key");
  fs.writeFileSync(key, "damaged");
  expect(() => run(["two"])).toThrow(/Nothing ran.*audit\.key.*Restore it/);
  expect(fs.readFileSync(key, "utf8")).toBe("damaged");
});
