import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { SignIns } from "../../src/console/sign-ins.js";
import { scratchFolder } from "../support/scratch.js";

const MINUTE_MS = 60_000;
const DAY_MS = 24 * 60 * MINUTE_MS;

afterEach(() => void vi.useRealTimers());

function daemonAt(file) {
  const signIns = new SignIns(file, expect.unreachable);
  signIns.moveTo({ host: "127.0.0.1", port: 4000 });
  return signIns;
}

test("a code lasts five minutes, and keeps an idle daemon no longer", () => {
  vi.useFakeTimers();
  const signIns = daemonAt(join(scratchFolder(), "console.json"));
  const [early, late] = [signIns.newCode(), signIns.newCode()];
  vi.advanceTimersByTime(5 * MINUTE_MS - 1);
  expect([signIns.admit(early) !== undefined, signIns.hasOpenCode]).toEqual([true, true]);
  vi.advanceTimersByTime(1);
  expect([signIns.admit(late), signIns.hasOpenCode]).toEqual([undefined, false]);
});

test("only a page key outlives the daemon, and all ends seven days after the code was used", () => {
  vi.useFakeTimers();
  const file = join(scratchFolder(), "console.json");
  const first = daemonAt(file);
  const unused = first.newCode();
  const { token, pageKey } = first.admit(first.newCode());
  const second = daemonAt(file);
  expect([second.admit(token), second.admit(unused)]).toEqual([undefined, undefined]);
  vi.advanceTimersByTime(7 * DAY_MS - 1);
  const renewed = second.admit(second.admit(pageKey).token);
  vi.advanceTimersByTime(1);
  for (const secret of [pageKey, renewed.token, renewed.pageKey]) expect(second.admit(secret)).toBeUndefined();
});

test("signing out of one browser holds after a restart, and leaves another signed in", () => {
  const file = join(scratchFolder(), "console.json");
  const first = daemonAt(file);
  const [leaving, staying] = [first.admit(first.newCode()), first.admit(first.newCode())];
  first.end(leaving.signIn);
  const second = daemonAt(file);
  expect(second.admit(leaving.pageKey)).toBeUndefined();
  expect(second.admit(staying.pageKey).signIn).toEqual(staying.signIn);
});
