import { join } from "node:path";
import { expect, test } from "vitest";
import { daemonSettings } from "../../src/daemon/settings.js";
import { scratchFolder, writeFiles } from "../support/scratch.js";

const [USER, SYSTEM] = ["user/policy.toml", "system/policy.toml"];

function settingsWith(files) {
  const root = scratchFolder();
  writeFiles(root, files);
  const errors = [];
  const env = { PTYGATE_HOME: join(root, "user") };
  const current = daemonSettings(env, (error) => errors.push(error), join(root, "system"));
  return { audit: () => current().audit, errors, write: (more) => writeFiles(root, more) };
}

test("both layers count, and an edit is in force at once", () => {
  const { audit, write, errors } = settingsWith({ [SYSTEM]: "audit.rotate_bytes = 5000" });
  expect([audit().rotate_bytes, audit().retain_days]).toEqual([5000, undefined]);
  write({ [USER]: "audit.retain_days = 30" });
  expect([audit().rotate_bytes, audit().retain_days, errors]).toEqual([5000, 30, []]);
});

test("while a file is broken nothing is deleted, the other settings apply, and the error is reported once", () => {
  const { audit, write, errors } = settingsWith({ [USER]: "audit.rotate_bytes = 5000\naudit.retain_days = 30" });
  expect(audit().retain_days).toBe(30);
  write({ [USER]: "audit.retain_days = 90 days" });
  expect([audit().rotate_bytes, audit().retain_days]).toEqual([5000, undefined]);
  expect(errors).toEqual([expect.stringContaining("policy.toml:1")]);
  write({ [USER]: "audit.retain_days = 90" });
  expect(audit().retain_days).toBe(90);
});

test.each([
  [{ [SYSTEM]: "audit.rotate_bytes = 5000\naudit.retain_bytes = 9000", [USER]: "[" }, 5000],
  [{ [SYSTEM]: "[", [USER]: "audit.retain_bytes = 9000" }, 64 * 1024 * 1024],
])("a start with %j goes ahead and deletes nothing", (files, rotateBytes) => {
  const { audit, errors } = settingsWith(files);
  expect([audit().rotate_bytes, audit().retain_bytes, errors.length]).toEqual([rotateBytes, undefined, 1]);
});
