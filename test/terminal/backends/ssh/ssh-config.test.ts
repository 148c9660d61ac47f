import { join } from "node:path";
import { expect, test } from "vitest";
import { configSourcesOf } from "../../../../src/terminal/backends/ssh/ssh-config.js";
import { scratchFolder, writeFiles } from "../../../support/scratch.js";

test.each([
  ["Include ~/a", "a"],
  ["\tinclude=a b", ".ssh/b"],
  ['Host x\r\n  INCLUDE = "~/a b" # c\r\n', "a b"],
  ["Include ~/a\\ b", "a b"],
  ["\"Include\" '~/a'", "a"],
  ["Include ${HOME}/a", "a"],
  ["Include %d/hosts/%h", "hosts/"],
  ["Include ~/empty/*", "empty/"],
  ["Include ~/*/[a-z]*.conf", "deep"],
  ["Include config ~/dir/next.conf", "deep"],
])("the configuration %j leads to %s", (text, path) => {
  const home = scratchFolder();
  writeFiles(home, { ".ssh/config": text, "dir/next.conf": "Include ~/deep" });
  const sources = [...configSourcesOf({ home, env: { HOME: home }, config: join(home, ".ssh/config") })];
  expect(sources).toContain(join(home, path));
  expect(sources).not.toContain(join(home, ".ssh/c"));
});
