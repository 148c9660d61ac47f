import { expect, test } from "vitest";
import { fileStatements } from "../../src/policy/layers/file-layer.js";
import { policyJsonSchema } from "../../src/policy/layers/file-schema.js";
import { keysAt } from "../../src/policy/layers/schema-faults.js";
import { packFiles, presetFile, shippedStatements, shippedText } from "../../src/policy/layers/shipped.js";
import { LEVELS } from "../../src/policy/policy.js";
import { machine } from "./machine.js";

test.each([...LEVELS.map(presetFile), ...packFiles()])("%s passes the full check, with the same lines", (file) => {
  expect(shippedStatements(file)).toEqual(fileStatements(file, shippedText(file), "preset"));
});

test.each(LEVELS)("level %s gives every setting", (level) => {
  const { settings } = machine({}, { level }).load();
  for (const table of ["terminal", "limits", "approval", "audit", "log"]) {
    expect(Object.keys(settings[table]).sort()).toEqual(Object.keys(keysAt([table])).sort());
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

test("a higher level hides all that a lower one does, and frees nothing more", () => {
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

test("the JSON Schema is current", async () => {
  await expect(`${JSON.stringify(policyJsonSchema(), null, 2)}\n`).toMatchFileSnapshot(
    "../../policies/policy.schema.json",
  );
});
