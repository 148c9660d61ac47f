import { expect, test, vi } from "vitest";
import { freeSpaceOn } from "../../src/common/fs/disk-health.js";
import { locationsOf } from "../../src/common/locations.js";
import { ProblemMonitor } from "../../src/daemon/problem-monitor.js";
import { onCleanup } from "../support/cleanup.js";
import { scratchFolder } from "../support/scratch.js";

test("a log that keeps growing is warned of, and one burst that has ended is not", () => {
  vi.useFakeTimers({ toFake: ["setInterval"] });
  onCleanup(() => void vi.useRealTimers());
  const locations = locationsOf({ PTYGATE_HOME: scratchFolder() });
  const { free } = freeSpaceOn(locations.audit).bytes;
  const audit = { storedBytes: 0, assertWritable() {} };
  const problems = new ProblemMonitor(locations, audit, { live: () => [] }, { all: () => [] });
  function warnsAfter(minutes, bytesEach) {
    for (let minute = 0; minute < minutes; minute++) {
      audit.storedBytes += bytesEach;
      vi.advanceTimersByTime(60_000);
    }
    return problems.visibleTo({}).some(({ detail }) => detail.includes("At that pace"));
  }
  expect(warnsAfter(1, free / 10)).toBe(true);
  expect(warnsAfter(3, 1000)).toBe(false);
  expect(warnsAfter(120, free / 24 / 60)).toBe(true);
});
