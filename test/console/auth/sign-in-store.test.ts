import { join } from "node:path";
import { afterEach, expect, test, vi } from "vitest";
import { SignInStore } from "../../../src/console/auth/sign-in-store.js";
import { scratchFolder } from "../../support/scratch.js";

const MINUTE_MS = 60_000;
const DAY_MS = 24 * 60 * MINUTE_MS;

afterEach(() => void vi.useRealTimers());

function daemonAt(file) {
  const signIns = new SignInStore(file, expect.unreachable);
  signIns.moveTo({ host: "127.0.0.1", port: 4000 });
  return signIns;
}

test("a code lasts five minutes, and keeps an idle daemon no longer", () => {
  vi.useFakeTimers();
  const signIns = daemonAt(join(scratchFolder(), "console.json"));
  const [early, late] = [signIns.newCode("ann"), signIns.newCode("ann")];
  vi.advanceTimersByTime(5 * MINUTE_MS - 1);
  expect([signIns.redeem(early) !== undefined, signIns.hasUnusedCode]).toEqual([true, true]);
  vi.advanceTimersByTime(1);
  expect([signIns.redeem(late), signIns.hasUnusedCode]).toEqual([undefined, false]);
});

test("only a page key outlives the daemon, and all ends seven days after the code was used", () => {
  vi.useFakeTimers();
  const file = join(scratchFolder(), "console.json");
  const first = daemonAt(file);
  const unused = first.newCode("ann");
  const { token, pageKey } = first.redeem(first.newCode("ann"));
  const second = daemonAt(file);
  expect([second.redeem(token), second.redeem(unused)]).toEqual([undefined, undefined]);
  vi.advanceTimersByTime(7 * DAY_MS - 1);
  const renewed = second.redeem(second.redeem(pageKey).token);
  vi.advanceTimersByTime(1);
  for (const secret of [pageKey, renewed.token, renewed.pageKey]) expect(second.redeem(secret)).toBeUndefined();
});

test("signing out of one browser persists after a restart, and leaves another signed in", () => {
  const file = join(scratchFolder(), "console.json");
  const first = daemonAt(file);
  const [leaving, staying] = [first.redeem(first.newCode("ann")), first.redeem(first.newCode("ann"))];
  first.end(leaving.signIn);
  const second = daemonAt(file);
  expect(second.redeem(leaving.pageKey)).toBeUndefined();
  expect(second.redeem(staying.pageKey).signIn).toEqual(staying.signIn);
});

test("one person's many pages push out only their own keys", () => {
  const signIns = daemonAt(join(scratchFolder(), "console.json"));
  const [ann, bob] = ["ann", "bob"].map((subject) => signIns.redeem(signIns.newCode(subject)));
  for (let load = 0; load < 200; load++) signIns.redeem(bob.token);
  expect([signIns.redeem(ann.pageKey).signIn.subject, signIns.redeem(bob.pageKey)]).toEqual(["ann", undefined]);
});
