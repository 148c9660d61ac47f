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

test("a denial lasts while the program keeps being refused", () => {
  vi.useFakeTimers({ toFake: ["performance"] });
  onTestFinished(() => vi.useRealTimers());
  const command = Object.assign(new OpenEndedCommand("agent", {}, 0n), { deniedAccesses: 3 });
  command.deniedRules.add("judge.unlisted-name a.test");
  const denialsAfter = (ms) => {
    command.noteRefusal();
    vi.advanceTimersByTime(ms);
    command.forgetOldDenials();
    return [command.deniedRules.size, command.deniedAccesses];
  };
  expect([50_000, 50_000, 61_000].map(denialsAfter)).toEqual([
    [1, 3],
    [1, 3],
    [0, 0],
  ]);
});
