import {
  appendFileSync,
  chmodSync,
  existsSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  truncateSync,
  writeFileSync,
} from "node:fs";
import fsPromises from "node:fs/promises";
import { basename } from "node:path";
import { expect, test, vi } from "vitest";
import { recordingNames, sealOrphanedRecordings } from "../../../src/audit/recording/recording-files.js";
import { verifyTarget } from "../../../src/audit/verify/verify-target.js";
import { sha256 } from "../../../src/common/digests.js";
import { recordsOf } from "../../support/audit/audit-logs.js";
import { spyOnFs } from "../../support/fs-spy.js";
import { maintainedLog } from "../maintained-log.js";

const sealOrphans = async ({ locations, log }) =>
  sealOrphanedRecordings(
    locations.recordings,
    await recordingNames(locations.recordings),
    log,
    new AbortController().signal,
  );
const sealsIn = ({ files }) => recordsOf(files()[0]).filter(({ type }) => type === "recording");

function reword(file) {
  chmodSync(file, 0o600);
  writeFileSync(file, readFileSync(file, "utf8").replace("output", "OUTPUT"));
}

async function whileOpen(recording, text) {
  recording.output(Buffer.from(`${text}\r\n`));
  vi.advanceTimersByTime(700);
  await vi.waitFor(() => expect(readFileSync(recording.file, "utf8")).toContain(text), {
    timeout: 60_000,
    interval: 5,
  });
}

test("a closed recording has one seal, which a third party can check", async () => {
  const home = maintainedLog();
  const recording = home.openRecording("t1");
  recording.output(Buffer.from("héllo"));
  await Promise.all([recording.close(), recording.close()]);
  await sealOrphans(home);
  const bytes = readFileSync(recording.file);
  expect(sealsIn(home)).toMatchObject([
    { state: "closed", terminal: "t1", file: basename(recording.file), bytes: bytes.length, sha256: sha256(bytes) },
  ]);
  expect(statSync(recording.file).mode & 0o777).toBe(0o400);
  expect((await home.verify()).recordings).toMatchObject({ compared: false, sealed: 1, checked: 0 });
  expect(await home.verify({ recordings: home.locations.recordings })).toMatchObject({
    ok: true,
    recordings: { compared: true, checked: 1, found: [], unsealed: [], absent: [] },
  });
});

test.each([
  ["edited", reword, "was changed"],
  ["cut", (file) => truncateSync(file, 80), "was changed"],
  ["added to", (file) => appendFileSync(file, '[9,"o","more"]\n'), "was changed"],
  ["swapped for another", (file, other) => renameSync(other, file), "was changed"],
  ["deleted", (file) => rmSync(file), "is gone"],
])(
  "a recording that was %s fails at its seal, and a restart does not legitimize it",
  async (_name, damage, message) => {
    const home = maintainedLog();
    const [file, other] = [await home.record("t1"), await home.record("t2")];
    chmodSync(file, 0o600);
    damage(file, other);
    await sealOrphans(home);
    const fault = { kind: "recording", line: 4, message: expect.stringContaining(`${file} ${message}`) };
    expect((await verifyTarget(home.locations)).fault).toMatchObject(fault);
    expect((await home.verify({ recordings: home.locations.recordings })).fault).toMatchObject(fault);
    expect((await verifyTarget(home.locations, { recordings: false })).ok).toBe(true);
  },
);

test("an edit while the terminal is open is not covered by the seal", async () => {
  const { openRecording, locations } = maintainedLog();
  const recording = openRecording("t1");
  await whileOpen(recording, "output");
  expect(await verifyTarget(locations)).toMatchObject({
    ok: true,
    recordings: { unsealed: [basename(recording.file)] },
  });
  reword(recording.file);
  await recording.close();
  expect((await verifyTarget(locations)).fault).toMatchObject({ kind: "recording" });
});

test("one that a crash cut is sealed as it is found, and is reported as such", async () => {
  const home = maintainedLog();
  const recording = home.openRecording("t1");
  await whileOpen(recording, "output");
  appendFileSync(recording.file, '[1.5,"o","to');
  const neverWritten = home.openRecording("t2");
  vi.clearAllTimers();
  await sealOrphans(home);
  expect(await verifyTarget(home.locations)).toMatchObject({
    ok: true,
    recordings: { found: [basename(recording.file)], unsealed: [], absent: [basename(neverWritten.file)] },
  });
  reword(recording.file);
  expect((await verifyTarget(home.locations)).fault).toMatchObject({ kind: "recording" });
});

test("one whose seal the log could not take is sealed by the next daemon", async () => {
  const home = maintainedLog();
  await home.record("t1", "output", () => false);
  await sealOrphans(home);
  expect(sealsIn(home)).toMatchObject([{ state: "found", terminal: "t1" }]);
});

test("one that a full disk cut keeps its complete lines, and matches its seal", async () => {
  const home = maintainedLog();
  const recording = home.openRecording("t1");
  await whileOpen(recording, "output");
  spyOnFs(fsPromises, "appendFile").mockImplementationOnce(async (file, bytes) => {
    appendFileSync(file, bytes.subarray(0, 5));
    throw new Error("ENOSPC");
  });
  recording.output(Buffer.from("more\r\n"));
  await recording.close();
  expect([home.errors.length, recordsOf(recording.file).length]).toEqual([1, 2]);
  expect(sealsIn(home)).toMatchObject([{ state: "failed" }]);
  expect(await verifyTarget(home.locations)).toMatchObject({ ok: true, recordings: { checked: 1 } });
});

test.each([
  ["intact", () => {}, undefined],
  ["edited", reword, expect.objectContaining({ message: expect.stringContaining("had been changed when retention") })],
])("retention accounts for a recording that it found %s", async (_name, damage, fault) => {
  const { record, retain, removals, locations } = maintainedLog();
  const file = await record("t1", "output ".repeat(5000));
  damage(file);
  chmodSync(file, 0o400);
  await retain({ retain_bytes: 20_000 });
  expect(existsSync(file)).toBe(false);
  expect(removals()).toMatchObject([{ recordings: [{ file: basename(file) }] }]);
  expect((await verifyTarget(locations)).fault).toEqual(fault);
});
