import { expect, onTestFinished, test, vi } from "vitest";
import { OpenEndedCommand } from "../../../src/gateway/wrap/open-ended-command.js";

test("the approval of a connection lasts while it is used, and that of a program for good", () => {
  vi.useFakeTimers({ toFake: ["performance"] });
  onTestFinished(() => vi.useRealTimers());
  const [host, program] = [{ id: "judge.unlisted-name", subject: "a.test" }, { id: "t.rule" }];
  const command = new OpenEndedCommand("agent", {}, 0n).approve({ approved: [host, program] });
  const approvedAfter = (ms) => {
    vi.advanceTimersByTime(ms);
    return [command.isApproved(host), command.isApproved(program)];
  };
  expect([9000, 9000, 11_000, 0].map(approvedAfter)).toEqual([
    [true, true],
    [true, true],
    [false, true],
    [false, true],
  ]);
  expect(command.approve({ approved: [host] }).isApproved(host)).toBe(true);
});
