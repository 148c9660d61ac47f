import { execFileSync, spawnSync } from "node:child_process";
import { cpSync, existsSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { ROOT } from "../support/daemon/site.js";
import { scratchFolder, writeFiles } from "../support/scratch.js";

test("a build installs when the lock file has changed, but not inside npm's own install", () => {
  const cwd = scratchFolder();
  cpSync(join(ROOT, "scripts"), join(cwd, "scripts"), { recursive: true });
  const env = { PATH: process.env.PATH, HOME: cwd, npm_config_offline: "true", npm_config_audit: "false" };
  const dependencies = {};
  function add(name, ...flags) {
    writeFiles(cwd, { [`${name}/package.json`]: JSON.stringify({ name, version: "1.0.0" }) });
    dependencies[name] = `file:${name}`;
    writeFiles(cwd, { "package.json": JSON.stringify({ type: "module", dependencies }) });
    execFileSync("npm", ["install", ...flags], { cwd, env, stdio: "ignore" });
  }
  // The build itself then fails, since there are no sources.
  const installs = (npm_lifecycle_event) =>
    spawnSync(process.execPath, ["scripts/build.js"], { cwd, env: { ...env, npm_lifecycle_event } }).stderr.includes(
      "Installing",
    );

  add("first");
  expect(installs("build")).toBe(false);
  add("second", "--package-lock-only");
  writeFiles(cwd, { "node_modules/.bin/tsc": "" });
  writeFileSync(join(cwd, "node_modules/.package-lock.json"), JSON.stringify({ packages: {} }));
  expect([installs("prepare"), existsSync(join(cwd, "node_modules/second"))]).toEqual([false, false]);
  expect([installs("build"), existsSync(join(cwd, "node_modules/second"))]).toEqual([true, true]);
  expect(installs("build")).toBe(false);
});
