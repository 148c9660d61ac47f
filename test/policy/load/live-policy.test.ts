import { mkdirSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { describe, expect, test, vi } from "vitest";
import { LivePolicy } from "../../../src/policy/load/live-policy.js";
import { onCleanup } from "../../support/cleanup.js";
import { customRules, machine, PROJECT, rule, SYSTEM, trust, USER } from "../../support/policy-machine.js";

function watch(here) {
  const changes = [];
  const live = new LivePolicy(here.inputs, (policy, error) => changes.push([customRules(policy), error]));
  return { live, changes };
}

// Files saved just now are compared by content, and older ones by their stamps.
describe.each([
  ["just saved", 0],
  ["saved long ago", 3_600_000],
])("with files %s", (_, aheadMs) => {
  function moveClock() {
    vi.setSystemTime(Date.now() + aheadMs);
    onCleanup(() => vi.useRealTimers());
  }

  test.each([
    ["in place", (here) => here.write({ [USER]: rule("bb") }), ["deny bb"]],
    [
      "by rename",
      (here) => {
        here.write({ draft: rule("b") });
        renameSync(here.path("draft"), here.path(USER));
      },
      ["deny b"],
    ],
    ["in a new policy.d", (here) => here.write({ "user/policy.d/b.toml": rule("b") }), ["deny a", "deny b"]],
    ["in a new system folder", (here) => here.write({ [SYSTEM]: rule("b") }), ["deny b", "deny a"]],
    ["in a new project folder", (here) => here.write({ [PROJECT]: rule("b") }), ["deny a", "deny b"]],
    ["to a --policy file", (here) => here.write({ "work/flag.toml": rule("b") }), ["deny a", "deny b"]],
    ["by deletion", (here) => rmSync(here.path(USER)), []],
  ])("an edit %s takes effect for the next call", (_how, edit, expected) => {
    moveClock();
    const here = machine({ [USER]: rule("a"), "work/flag.toml": "" }, { policyFiles: ["flag.toml"] });
    const { live, changes } = watch(here);
    expect(customRules(live.current())).toEqual(["deny a"]);
    edit(here);
    expect(customRules(live.current())).toEqual(expected);
    expect(live.current()).toBe(live.current());
    expect(changes).toEqual([[expected, undefined]]);
  });

  test("an edit behind a symlink takes effect, and a lost target is an error until the symlink is removed", () => {
    moveClock();
    const here = machine({ "dotfiles/ptygate": rule("a") });
    mkdirSync(here.path("user"));
    symlinkSync(here.path("dotfiles/ptygate"), here.path(USER));
    const { live } = watch(here);
    here.write({ "dotfiles/ptygate": rule("bb") });
    expect(customRules(live.current())).toEqual(["deny bb"]);
    rmSync(here.path("dotfiles/ptygate"));
    expect([customRules(live.current()), live.error]).toEqual([
      ["deny bb"],
      expect.stringContaining("dangling symlink"),
    ]);
    rmSync(here.path(USER));
    expect([customRules(live.current()), live.error]).toEqual([[], undefined]);
  });

  test("new trust takes effect for the next call", () => {
    moveClock();
    const here = machine({ [PROJECT]: 'level = "low"' });
    const { live } = watch(here);
    expect(live.current().level).toBe("medium");
    trust(here);
    expect(live.current().level).toBe("low");
  });

  test("a bad edit keeps the last good policy, and is reported once, and stays an error until it is fixed", () => {
    moveClock();
    const here = machine({ [USER]: rule("a") });
    const { live, changes } = watch(here);
    const good = live.current();
    here.write({ [USER]: `${rule("a")}[[` });
    expect([live.current(), live.current()]).toEqual([good, good]);
    expect(live.error).toContain("policy.toml:6: ");
    expect(() => watch(here)).toThrow(live.error);
    here.write({ [USER]: rule("a") });
    expect(live.current()).toBe(good);
    expect(changes).toEqual([
      [["deny a"], expect.any(String)],
      [["deny a"], undefined],
    ]);
  });
});

test("no edit of the same size is missed, however quickly it follows", () => {
  const here = machine({ [USER]: rule("r10") }, { level: "off" });
  const { live } = watch(here);
  for (let number = 11; number < 60; number++) {
    here.write({ [USER]: rule(`r${number}`) });
    expect(customRules(live.current())).toEqual([`deny r${number}`]);
  }
});

test("a project's restriction that cannot be recorded is an error until it can be", () => {
  const here = machine({ "user/trust": "a file in the folder's place" });
  const { live } = watch(here);
  here.write({ [PROJECT]: rule("a") });
  live.current();
  expect(live.error).toContain("cannot be recorded");
  rmSync(here.path("user/trust"));
  expect([customRules(live.current()), live.error]).toEqual([["deny a"], undefined]);
});

test.each([
  ["bad syntax", { [PROJECT]: "[[" }],
  ["a file that cannot be read", { "work/.ptygate/policy.d/big.toml": "#".repeat(300_000) }],
  ["the id that the human is about to use", { [PROJECT]: rule("kept") + rule("new", "ask") }],
])("a project layer with %s does not block a human's edit", (_, files) => {
  const here = machine({ [PROJECT]: rule("kept") });
  const { live } = watch(here);
  here.write(files);
  live.current();
  here.write({ [USER]: rule("new") });
  expect(customRules(live.current())).toEqual(expect.arrayContaining(["deny new", "deny kept"]));
  expect(live.error).toContain(".ptygate");
});
