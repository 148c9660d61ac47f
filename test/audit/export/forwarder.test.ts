import { appendFileSync, chmodSync, existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { collectorWarnings } from "../../../src/audit/export/collector.js";
import { forwardedSeq, forwardPositionFile } from "../../../src/audit/export/forward-position.js";
import { Forwarder } from "../../../src/audit/export/forwarder.js";
import { forwardingStatus } from "../../../src/audit/export/forwarding-status.js";
import { locationsOf } from "../../../src/common/locations.js";
import { editLines, linesOf } from "../../support/audit/audit-logs.js";
import { commands, request, syntheticLog } from "../../support/audit/synthetic-logs.js";
import { onCleanup } from "../../support/cleanup.js";
import { collector, wholeLog } from "../../support/peers/collector.js";

const QUICK = { pollMs: 5, maxBackOffMs: 20 };
const eventually = (check) => vi.waitFor(check, { timeout: 10_000, interval: 5 });

async function forwarding(events = commands(3), layout = {}) {
  const { home, folder, files } = syntheticLog(events, layout);
  const locations = locationsOf({ PTYGATE_HOME: home });
  const sink = await collector();
  const it = { home, files, locations, sink, reports: [], target: { url: sink.url } };
  function start(timing = {}) {
    const report = (_level, message) => it.reports.push(message);
    const forwarder = new Forwarder(locations, () => it.target, report, { ...QUICK, ...timing });
    onCleanup(() => forwarder.stop());
    return forwarder;
  }
  const state = () => forwardingStatus(locations);
  const failure = () => eventually(async () => (await state()).error.message);
  const drain = () => start({ lastAttemptMs: 20_000 }).stop();
  return Object.assign(it, { start, drain, state, failure, log: () => wholeLog(folder) });
}

test("the log arrives in order and byte for byte, across files, in bounded batches", async () => {
  const long = request("long", "é\u2028".repeat(200_000));
  const { sink, drain, log, locations, state } = await forwarding([...commands(2000), long, ...commands(5)], {
    perFile: 1500,
  });
  expect(forwardedSeq(locations)).toBeUndefined();
  await drain();
  expect(sink.taken === log()).toBe(true);
  const large = sink.requests.filter(({ body }) => Buffer.byteLength(body) > 512 * 1024);
  expect(large.map(({ body }) => JSON.parse(body).call)).toEqual(["long"]);
  expect(sink.requests[0].headers).toMatchObject({ "content-type": "application/x-ndjson" });
  expect(sink.requests[0].headers.authorization).toBeUndefined();
  expect(forwardedSeq(locations)).toBe(4011);
  expect(await state()).toMatchObject({ behind: 0, missed: 0, error: undefined });
});

test("a restart continues from the last record accepted, and a line is sent only once it is complete", async () => {
  const { sink, drain, log, files } = await forwarding();
  await drain();
  appendFileSync(files[0], '{"v":1,"seq":7');
  await drain();
  appendFileSync(files[0], "}\n");
  await drain();
  expect([sink.taken, sink.requests.length]).toEqual([log(), 2]);
});

test("an outage is shown, logged once, retried with back-off, and caught up on", async () => {
  const { sink, start, log, state, reports, locations } = await forwarding();
  sink.answer = () => (sink.requests.length <= 5 ? 503 : undefined);
  const forwarder = start({ pollMs: 10, maxBackOffMs: 1000, lastAttemptMs: 1 });
  await sink.until(() => sink.requests.length === 6);
  expect(sink.requests[5].at - sink.requests[4].at).toBeGreaterThanOrEqual(10 * 2 ** 4 * 0.75);
  expect(await state()).toMatchObject({ seq: 0, behind: 6, error: { message: expect.stringContaining("503") } });
  expect([forwardedSeq(locations), reports.length]).toEqual([0, 1]);
  await forwarder.stop();
  sink.answer = () => 200;
  start();
  await eventually(async () => expect(await state()).toMatchObject({ behind: 0, error: undefined }));
  expect(sink.taken).toBe(log());
});

test("a collector that never answers times out, and the same batch goes again", async () => {
  const { sink, start, failure, log } = await forwarding();
  sink.answer = () => undefined;
  start({ requestMs: 100 });
  expect(await failure()).toContain("no answer in 0.1 s");
  sink.answer = () => 200;
  await sink.until(() => sink.taken !== "");
  expect(sink.taken).toBe(log());
});

test("stopping tries once more, whatever the back-off, and gives up on a collector that hangs", async () => {
  const { sink, start, failure, locations } = await forwarding();
  sink.answer = () => 500;
  const forwarder = start({ pollMs: 600_000, maxBackOffMs: 600_000, requestMs: 600_000, lastAttemptMs: 400 });
  await failure();
  sink.answer = () => undefined;
  await forwarder.stop();
  expect([sink.requests.length, forwardedSeq(locations)]).toEqual([2, 0]);
});

test("a redirect is not followed, and no secret is stored or reported", async () => {
  const it = await forwarding();
  const elsewhere = await collector();
  writeFileSync(join(it.home, "token"), "\ufeffs3cret-token\r\n", { mode: 0o600 });
  it.target = { url: `${it.sink.url}/s3cret-path?key=s3cret`, tokenFile: join(it.home, "token") };
  it.sink.answer = (_request, response) => response.setHeader("location", elsewhere.url) && 307;
  await it.drain();
  expect(await it.failure()).toMatch(/307.*not followed/);
  expect(it.sink.requests[0].headers.authorization).toBe("Bearer s3cret-token");
  expect(elsewhere.requests).toEqual([]);
  expect(readFileSync(forwardPositionFile(it.locations), "utf8") + it.reports).not.toContain("s3cret");
});

test.each([
  ["missing", () => {}, "cannot be read (ENOENT)"],
  ["empty", (file) => writeFileSync(file, "\n"), "contains only the token"],
  ["two words", (file) => writeFileSync(file, "Bearer s3cret"), "contains only the token"],
  ["a folder", (file) => mkdirSync(file), "contains only the token"],
])("with a token file that is %s nothing is sent until it is fixed", async (_name, make, message) => {
  const it = await forwarding();
  const tokenFile = join(it.home, "token");
  make(tokenFile);
  it.target.tokenFile = tokenFile;
  it.start();
  expect(await it.failure()).toContain(message);
  expect(it.sink.requests).toEqual([]);
  rmSync(tokenFile, { force: true, recursive: true });
  writeFileSync(tokenFile, "fixed");
  await it.sink.until(() => it.sink.taken === it.log());
  expect(it.reports.join()).not.toContain("s3cret");
});

test("plain HTTP to another host and a token that others can read draw a warning", async () => {
  const tokenFile = join(syntheticLog([]).home, "token");
  writeFileSync(tokenFile, "t", { mode: 0o600 });
  for (const url of ["https://logs.example", "http://127.0.0.1:1", "http://[::1]", "http://localhost"]) {
    expect(await collectorWarnings({ url, tokenFile })).toEqual([]);
  }
  chmodSync(tokenFile, 0o644);
  const warnings = await collectorWarnings({ url: "http://127.0.0.1.example", tokenFile });
  expect(warnings).toEqual([expect.stringContaining("unencrypted"), expect.stringContaining("mode 600")]);
});

test("batches shrink to what the collector takes, and a record that it never will is named and not skipped", async () => {
  const { sink, drain, failure, log } = await forwarding([
    ...commands(20),
    request("c", "x".repeat(5000)),
    ...commands(1),
  ]);
  sink.answer = ({ body }) => (body.length > 3000 ? 413 : 200);
  await drain();
  expect(await failure()).toMatch(/413.*record 41, of 5\d{3} bytes/);
  expect(sink.taken).toBe(
    log()
      .split(/(?<=\n)/, 40)
      .join(""),
  );
});

test("records that were removed before they were sent are counted", async () => {
  const { sink, drain, files, state, reports } = await forwarding(commands(6), { perFile: 4 });
  const newest = readFileSync(files[2], "utf8");
  for (const file of files.slice(1)) rmSync(file);
  await drain();
  rmSync(files[0]);
  writeFileSync(files[2], newest);
  expect(await state()).toMatchObject({ behind: 4 });
  await drain();
  expect([sink.requests[1].body, (await state()).missed]).toEqual([newest, 4]);
  expect(reports).toEqual([expect.stringContaining("before they were forwarded: 4")]);
});

test("a file whose end was lost and written anew is sent again, without a damaged line", async () => {
  const { sink, drain, files } = await forwarding(commands(4), { perFile: 4 });
  await drain();
  editLines(files[1], (lines) => lines.with(1, "damaged").with(3, lines[3].replace("done", "gone")));
  await drain();
  expect(sink.requests[1].body).toBe(`${linesOf(files[1]).toSpliced(1, 1).join("\n")}\n`);
});

test.each(["", '{"v":2,"seq":6}'])("a position file that contains %j means sending all again", async (content) => {
  const { sink, drain, log, locations } = await forwarding();
  await drain();
  writeFileSync(forwardPositionFile(locations), content);
  await drain();
  expect(sink.taken).toBe(log().repeat(2));
});

test("a position that cannot be saved stops nothing", async () => {
  const { sink, drain, log, locations, reports } = await forwarding();
  mkdirSync(`${forwardPositionFile(locations)}.tmp`);
  await drain();
  expect([sink.taken, reports]).toEqual([log(), [expect.stringContaining("is not saved")]]);
});

test("settings apply at once: off writes no file, a pause keeps the position, another collector gets it all", async () => {
  const it = await forwarding();
  const { sink, locations, log } = it;
  const seqBecomes = (seq) => eventually(() => expect(forwardedSeq(locations)).toBe(seq));
  it.target = undefined;
  await it.drain();
  expect(existsSync(forwardPositionFile(locations))).toBe(false);
  it.start();
  for (const target of [{ url: sink.url }, undefined, { url: sink.url }]) {
    it.target = target;
    await seqBecomes(target && 6);
  }
  const next = await collector();
  it.target = { url: next.url };
  await next.until(() => next.taken === log());
  expect(sink.taken).toBe(log());
});

test("a collector that switches protocols is an outage, and forwarding continues after it", async () => {
  const { sink, start, failure, log } = await forwarding();
  const upgrade = "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n";
  sink.answer = (_request, response) => void response.socket.write(upgrade);
  start();
  expect(await failure()).toContain("without an answer");
  sink.answer = () => 200;
  await sink.until(() => sink.taken === log());
});
