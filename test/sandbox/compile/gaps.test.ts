import { mkdirSync, symlinkSync } from "node:fs";
import { expect, test } from "vitest";
import { joinNeeds } from "../../../src/policy/needs.js";
import { compileConfinement } from "../../../src/sandbox/compile/compile-confinement.js";
import { machine } from "../../support/policy-machine.js";

// An elevated command's new gaps are in its grant's digest, so other words would void the grants that 0.1.0 stored.
test("the gaps that write access to home opens keep their released wording", () => {
  const { path, inputs, load } = machine({ "dotfiles/netrc": "" });
  const [home, scratch] = [path("home"), path("scratch")];
  for (const directory of [home, scratch]) mkdirSync(directory);
  symlinkSync(path("dotfiles/netrc"), path("home/.netrc"));
  const context = { ...inputs, policy: load(), home, scratch, ownDirectories: [] };
  const gapsWith = (needs) =>
    compileConfinement({ kind: "bubblewrap", file: "bwrap" }, context, { ...joinNeeds([]), ...needs }).gaps;
  expect(gapsWith({})).toEqual([]);
  expect(gapsWith({ changed: [home] })).toEqual([
    "Home is writable, so a program can change your start-up files, which run outside the gate.",
    `A link to a hidden or read-only path can be removed or replaced: ${home}/.netrc.`,
  ]);
});
