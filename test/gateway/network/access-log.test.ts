import { expect, test, vi } from "vitest";
import { AccessLog } from "../../../src/gateway/network/access-log.js";
import { onCleanup } from "../../support/cleanup.js";

function logOnDisk() {
  const disk = { isFull: false, records: [] };
  const tryAppend = (event) => !disk.isFull && disk.records.push(event) > 0;
  function append(_client, event) {
    if (!tryAppend(event)) throw new Error("the disk is full");
  }
  const log = new AccessLog({ client: { policy: { hash: "" }, mask: (text) => text } }, { append, tryAppend });
  function record(decision, port) {
    const request = { kind: "connect", host: "site.test", port, file: "/usr/bin/curl", argv: ["curl"] };
    log.record({ exec: { pid: 1 }, origin: { command: { basis: {} } }, profile: {}, request }, { decision, rules: [] });
  }
  return { disk, log, record };
}

test("once its repeats cannot be written, an allowed connection needs a record of its own again", () => {
  const { disk, log, record } = logOnDisk();
  record("allow", 443);
  disk.isFull = true;
  record("allow", 443);
  log.flush();
  expect(() => record("allow", 443)).toThrow("the disk is full");
});

test("a scan of half a minute adds as few records as a quick one", () => {
  vi.useFakeTimers();
  onCleanup(() => vi.useRealTimers());
  const { disk, log, record } = logOnDisk();
  for (let port = 1; port <= 15_000; port++) {
    record("deny", port);
    vi.advanceTimersByTime(2);
  }
  log.flush();
  expect(disk.records.length).toBeLessThan(220);
  expect(disk.records.reduce((sum, { repeats = 1 }) => sum + repeats, 0)).toBe(15_000);
});
