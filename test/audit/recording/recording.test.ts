import { existsSync, readFileSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { expect, test, vi } from "vitest";
import { Recording } from "../../../src/audit/recording/recording.js";
import { createRedactor } from "../../../src/redact/redactor.js";
import { recordsOf } from "../../support/audit/audit-logs.js";
import { onCleanup } from "../../support/cleanup.js";
import { scratchFolder } from "../../support/scratch.js";
import { GITHUB_TOKEN } from "../../support/secret-samples.js";

const redactor = createRedactor([]);

function record({ maxBytes = 1e9, folder = join(scratchFolder(), "recordings") } = {}) {
  vi.useFakeTimers({ toFake: ["setTimeout", "clearTimeout", "performance"] });
  onCleanup(() => void vi.useRealTimers());
  const errors = [];
  const onError = (error) => errors.push(error);
  const recording = new Recording({ folder, terminal: "t1", cols: 80, rows: 24, maxBytes, redactor, onError });
  const printed = () => {
    const events = recordsOf(recording.file).slice(1);
    return events.map(([, code, text]) => (code === "o" ? text : "")).join("");
  };
  return { recording, errors, printed };
}

/** Moves the fake clock on a second at each poll, so that the write delay costs no real time. */
const until = (check) => vi.waitFor(() => vi.advanceTimersByTime(1000) && check(), { timeout: 60_000, interval: 5 });

test("is private asciicast v2, with resizes and redacted markers", async () => {
  const { recording } = record();
  const reused = Buffer.from("one");
  recording.output(reused);
  reused.fill(0);
  vi.advanceTimersByTime(250);
  recording.resize(100, 30);
  recording.marker(`echo ${GITHUB_TOKEN}`);
  await recording.close();
  expect(recordsOf(recording.file)).toEqual([
    { version: 2, width: 80, height: 24, timestamp: expect.any(Number), title: "t1" },
    [0, "o", "one"],
    [0.25, "r", "100x30"],
    [0.25, "m", "echo [REDACTED:github-token]"],
  ]);
  expect(statSync(recording.file).mode & 0o777).toBe(0o600);
});

test("any chunking gives the same characters and redactions", async () => {
  const bytes = Buffer.from(`日本語 🙂 ${GITHUB_TOKEN}\r\né ${GITHUB_TOKEN}`);
  const property = fc.asyncProperty(fc.array(fc.integer({ min: 1, max: 9 }), { minLength: 1 }), async (sizes) => {
    const { recording, printed } = record();
    for (let at = 0, turn = 0; at < bytes.length; at += sizes[turn++ % sizes.length]) {
      recording.output(bytes.subarray(at, at + sizes[turn % sizes.length]));
      vi.advanceTimersByTime(20);
    }
    await recording.close();
    expect(printed()).toBe("日本語 🙂 [REDACTED:github-token]\r\né [REDACTED:github-token]");
  });
  await fc.assert(property, { seed: 4, numRuns: 40 });
});

test("output only queues, reaches the file within a second, and leaves no timer", async () => {
  const { recording, printed } = record();
  recording.output(Buffer.from("$ "));
  expect(existsSync(recording.file)).toBe(false);
  vi.advanceTimersByTime(1000);
  expect(vi.getTimerCount()).toBe(0);
  await until(() => expect(printed()).toBe("$ "));
  recording.output(Buffer.from("ls"));
  await until(() => expect(printed()).toBe("$ ls"));
  await recording.close();
  expect(vi.getTimerCount()).toBe(0);
});

test.each(["x", "\x01", "🙂"])("a flood of %j fills the file to its cap, and ends in a note", async (unit) => {
  const { recording, printed } = record({ maxBytes: 10_000 });
  for (let turn = 0; turn < 300; turn++) recording.output(Buffer.from(unit.repeat(1000)));
  await recording.close();
  expect(statSync(recording.file).size).toBeGreaterThan(9000);
  expect(statSync(recording.file).size).toBeLessThanOrEqual(10_000);
  expect(printed().replaceAll(unit, "")).toBe("\r\n[ptygate: the recording stops here: it reached its size limit]\r\n");
});

test("output that outruns the disk ends the recording with a note, and is not kept in memory", async () => {
  const { recording, printed } = record();
  const chunk = Buffer.alloc(1 << 20, "x");
  for (let turn = 0; turn < 200; turn++) recording.output(chunk);
  await recording.close();
  expect(statSync(recording.file).size).toBeLessThan(32 << 20);
  expect(printed().slice(-60)).toContain("the disk could not keep up");
});

test("a folder that cannot be made is reported once and breaks nothing", async () => {
  const folder = join(scratchFolder(), "file");
  writeFileSync(folder, "");
  const { recording, errors } = record({ folder });
  recording.output(Buffer.from("one"));
  await recording.close();
  recording.output(Buffer.from("two"));
  await recording.close();
  expect(errors).toHaveLength(1);
});

test("a deleted recording is reported, and does not come back without its header", async () => {
  const { recording, errors } = record();
  await until(() => expect(readFileSync(recording.file, "utf8")).toContain("version"));
  rmSync(recording.file);
  recording.output(Buffer.from("one"));
  await recording.close();
  expect([errors.length, existsSync(recording.file)]).toEqual([1, false]);
});
