import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { LEVELS } from "../../src/policy/levels.js";
import { ROOT, site } from "../support/daemon/site.js";

const [server, manifest] = ["server.json", "package.json"].map((name) => JSON.parse(readFileSync(join(ROOT, name))));

test("server.json names this package and this version", () => {
  expect(server).toMatchObject({
    name: manifest.mcpName,
    version: manifest.version,
    packages: [{ registryType: "npm", identifier: manifest.name, version: manifest.version }],
  });
  expect(server.name).toMatch(new RegExp(`^[a-zA-Z0-9.-]+/${manifest.name}$`));
  expect(server.description).toMatch(/^.{1,100}$/);
});

test("the arguments that it describes start a server", async () => {
  const { connect, workspace } = site({ files: { "inner/a": "" } });
  const [folder, level] = server.packages[0].packageArguments;
  expect(level.choices).toEqual(LEVELS);
  const { run } = await connect({ args: [folder.name, join(workspace, "inner"), level.name, "low"] });
  expect(await run("ls")).toMatchObject({ status: "done", output: "a" });
});
