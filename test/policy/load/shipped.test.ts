import { expect, test } from "vitest";
import { shippedText } from "../../../src/policy/host/shipped-files.js";
import { LEVELS } from "../../../src/policy/levels.js";
import { fileStatements } from "../../../src/policy/load/file-statements.js";
import { policyJsonSchema } from "../../../src/policy/load/policy-schema.js";
import { keysAt } from "../../../src/policy/load/schema-diagnostics.js";
import { packFiles, presetFile, shippedStatements } from "../../../src/policy/load/shipped.js";
import { summaryOf } from "../../../src/policy/load/statement.js";
import { builtInVerdict, checkTables } from "../../../src/policy/tables/tables.js";
import { decisionOf, machine, rule, USER } from "../../support/policy-machine.js";

test.each([...LEVELS.map(presetFile), ...packFiles()])(
  "%s and its examples are valid, and both parsers agree",
  (file) => {
    // Validation puts keys in the schema's order, and order has no effect.
    const sorted = (statements) => statements.toSorted((a, b) => summaryOf(a).localeCompare(summaryOf(b)));
    expect(sorted(shippedStatements(file))).toEqual(sorted(fileStatements(file, shippedText(file), "preset")));
  },
);

test("the tables pass the check that start-up skips", () => {
  expect(checkTables).not.toThrow();
});

test("a built-in verdict's source is the line of its id", () => {
  const [file, line] = builtInVerdict("judge.fork-bomb").source.split(":");
  expect(shippedText(file).split("\n")[line - 1]).toBe('id = "judge.fork-bomb"');
});

test("clients share their rules only while every rule is the same", () => {
  const [one, other, edited] = [machine(), machine(), machine({ [USER]: rule("mine", "ask") })];
  expect(other.load().rules).toBe(one.load().rules);
  const { hash } = edited.load();
  expect([one, edited].map((each) => decisionOf(each, "date"))).toEqual(["allow", "ask"]);
  edited.write({ [USER]: rule("mine", "deny") });
  expect([one, edited].map((each) => decisionOf(each, "date"))).toEqual(["allow", "deny"]);
  expect(edited.load().hash).not.toBe(hash);
});

test.each(LEVELS)("level %s gives every setting", (level) => {
  const { settings } = machine({}, { level }).load();
  const optional = [
    "config",
    "listen",
    "url",
    "webhook",
    "redis",
    "retain_days",
    "retain_bytes",
    "forward_url",
    "forward_token_file",
  ];
  for (const table of ["terminal", "limits", "sandbox", "ssh", "serial", "console", "approval", "audit", "log"]) {
    const required = Object.keys(keysAt([table])).filter((key) => !optional.includes(key));
    expect(Object.keys(settings[table]).sort()).toEqual(required.sort());
  }
});

test.each([
  ["off", { client_dialog: true, sync: false, recordings: false }],
  ["low", { client_dialog: true, sync: false, recordings: false }],
  ["medium", { client_dialog: true, sync: false, recordings: true }],
  ["high", { client_dialog: false, sync: true, recordings: true }],
])("level %s has %o", (level, expected) => {
  const { approval, audit } = machine({}, { level }).load().settings;
  expect({ ...approval, ...audit }).toMatchObject({ expire_seconds: 600, unattended: false, ...expected });
});

test("the default is medium, and off has no rules or paths", () => {
  expect(machine().load()).toMatchObject({ level: "medium", files: ["policies/medium.toml"], warnings: [] });
  const off = machine({}, { level: "off" }).load();
  expect([off.rules.all, ...Object.values(off.paths)].flat()).toEqual([]);
});

test("a higher level hides all that a lower one does, and opens nothing more", () => {
  const [low, medium, high] = ["low", "medium", "high"].map((level) => machine({}, { level }).load().paths);
  const globs = (entries) => entries.map(({ glob }) => glob);
  for (const [lower, higher] of [
    [low, medium],
    [medium, high],
  ]) {
    expect(globs(higher.hide)).toEqual(expect.arrayContaining(globs(lower.hide)));
    expect(globs(lower.write)).toEqual(expect.arrayContaining(globs(higher.write)));
    expect(globs(lower.disposable)).toEqual(expect.arrayContaining(globs(higher.disposable)));
  }
});

test.each([
  ["~/.ssh/id_ed25519", "ask deny deny"],
  ["~/.ssh/work/any-name", "ask deny deny"],
  ["~/.ssh/config.d/key", "ask deny deny"],
  ["~/.ssh/config_key", "ask deny deny"],
  ["~/.ssh/me.public-host", "ask deny deny"],
  ["~/.ssh/id_ed25519.pub", "allow allow deny"],
  ["~/.ssh/known_hosts", "allow allow deny"],
  ["~/.aws/credentials", "ask deny deny"],
  ["~/.zsh_history", "ask deny deny"],
  ["~/Library/Application\\ Support/Firefox/Profiles/a/logins.json", "ask deny deny"],
  ["/etc/shadow", "ask deny deny"],
  ["/etc/passwd", "allow allow allow"],
  ["~/.gitconfig", "allow allow deny"],
  [".npmrc", "allow allow allow"],
  [".env", "allow allow deny"],
  ["api/.env.local", "allow allow deny"],
  [".env.example", "allow allow allow"],
  ["api/.env.local.sample", "allow allow allow"],
])("reading %s at low, medium and high: %s", (path, expected) => {
  const reading = '[[rule]]\nid = "a"\ndecision = "allow"\nprogram = "cat"\nreason = "r"';
  const decisionAt = (level) => decisionOf(machine({ [USER]: reading }, { level }), `cat ${path}`);
  expect(["low", "medium", "high"].map(decisionAt).join(" ")).toBe(expected);
});

test("the JSON Schema is current", async () => {
  await expect(`${JSON.stringify(policyJsonSchema(), null, 2)}\n`).toMatchFileSnapshot(
    "../../../policies/policy.schema.json",
  );
});
