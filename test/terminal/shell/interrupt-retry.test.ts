import { expect, onTestFinished, test, vi } from "vitest";
import { InterruptRetry } from "../../../src/terminal/shell/interrupt-retry.js";

test.each([
  [[10, 10], [true, false], true],
  [[900, 900], [true, false], true],
  [[10, 1100], [true, false], false],
  [[1100, 10], [false, false], false],
])("a shell that reads again after %j ms gets a second Ctrl+C at %j", (pauses, repeats, mayHaveLostHooks) => {
  vi.useFakeTimers({ toFake: ["performance"] });
  onTestFinished(() => vi.useRealTimers());
  const identity = { mayHaveLostHooks: false };
  const retry = new InterruptRetry(true, identity);
  const isRepeatedAfter = (ms) => {
    vi.advanceTimersByTime(ms);
    return retry.wasMissed({ programs: [["sh"]] }, true);
  };
  expect([pauses.map(isRepeatedAfter), identity]).toEqual([repeats, { mayHaveLostHooks }]);
});
