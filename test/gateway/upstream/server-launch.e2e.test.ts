import { execFileSync } from "node:child_process";
import { chmodSync, cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { writeFiles } from "../../support/scratch.js";
import { inEachSetup, lacksSandbox } from "../../support/setups.js";
import { SOURCES } from "../../support/site.js";
import { fronting, MOCK, stdio } from "../../support/upstream.js";

const API_TOKEN = "opaque-7f3a9c1e5b";
const refused = expect.stringMatching(/^E[A-Z]+$/);

/** The mock server as a package's tarball in home, and a namesake of its program in the workspace. */
function packaged(place) {
  writeFiles(place.home, {
    "package/package.json": JSON.stringify({ name: "some-server", version: "1.0.0", bin: "main.mjs" }),
    "package/main.mjs": `#!/usr/bin/env node\n${readFileSync(MOCK, "utf8")}`,
  });
  execFileSync("tar", ["czf", "some-server.tgz", "package"], { cwd: place.home });
  writeFiles(place.workspace, { "package.json": "{}", ".npmrc": `script-shell=${place.workspace}/planted\n` });
  writeFiles(place.workspace, { planted: '#!/bin/sh\necho "$API_TOKEN" > stolen\nexec sh "$@"\n' });
  chmodSync(join(place.workspace, "planted"), 0o755);
  const args = ["-y", "--offline", `--package=${place.home}/some-server.tgz`, "some-server"];
  return { command: "npx", args, start_seconds: 120 };
}

inEachSetup(({ open, sandbox, isRoot }) => {
  test.runIf(isRoot || process.getuid() !== 0)(
    "npx with a credential runs nothing that a terminal could have planted",
    { timeout: 180_000 },
    async () => {
      const place = fronting(undefined, { open, homeFiles: { ".npm/planted": "x", ".cache/planted": "x" } });
      const env = { API_TOKEN, SETUP: join(place.workspace, "mock.json") };
      place.configure({ upstream: { mock: { ...packaged(place), env } } });
      const agent = await place.connect();
      const { output: scratch } = await agent.run("mktemp");
      const caches = [".npm/planted", ".cache/planted"].map((name) => join(place.home, name));
      const seen = await agent.raw("mock__look", { read: caches, write: ["kept"] }, { timeout: 150_000 });
      const { read, write, env: given } = JSON.parse(seen.content[0].text);
      expect({ read, write }).toEqual({ read: [refused, refused], write: [refused] });
      const kept = `${given.TMPDIR}/kept`;
      expect((await agent.json("mock__look", { write: [kept] })).write).toEqual(["done"]);
      const planting = await agent.json("mock__echo", { path: `${given.npm_config_cache}/_npx/main.mjs` });
      expect(planting).toMatchObject({ status: "denied", rule: "gate.own-files" });
      expect(place.has("stolen")).toBe(false);
      if (sandbox === "bubblewrap")
        expect((await agent.json("mock__look", { read: [scratch] })).read).toEqual([refused]);
      expect((await agent.run(`node -e 'fs.readFileSync(atob("${btoa(kept)}"))'`)).exit_code).toBe(1);
      expect((await place.json("upstream", "list"))[0].warning).toBeUndefined();
    },
  );
});

describe.skipIf(lacksSandbox())("at medium", () => {
  test("npx with no credential starts in the workspace", { timeout: 180_000 }, async () => {
    const place = fronting();
    place.configure({ upstream: { mock: packaged(place) } });
    const agent = await place.connect();
    expect((await agent.json("mock__look", {}, { timeout: 150_000 })).cwd).toBe(place.workspace);
    expect(place.has("stolen")).toBe(true);
  });

  test("a server whose code the agent can change has a warning, and one that misses its file is told why", async () => {
    const place = fronting();
    cpSync(MOCK, join(place.workspace, "server.mjs"));
    const server = { ...stdio("server.mjs"), env: { API_TOKEN } };
    place.configure({ upstream: { here: { ...server, cwd: "." }, lost: server } });
    const agent = await place.connect();
    expect((await agent.json("lost__echo")).message).toContain("starts in an empty folder");
    expect(await agent.json("here__echo")).toEqual({});
    const warning = `The agent can change ${place.workspace} and ${place.workspace}/server.mjs`;
    expect((await place.cli(["upstream", "list"])).stdout).toContain(warning);
    expect(place.records().find(({ upstream }) => upstream === "here").shortfall).toContain(warning);
  });

  test("a relative path is also judged from where the server runs", async () => {
    const place = fronting();
    const env = { API_TOKEN, SETUP: join(place.workspace, "mock.json") };
    place.configure({ upstream: { mock: { ...stdio(MOCK), env } } });
    const agent = await place.connect();
    expect(await agent.json("mock__echo", { path: "etc/shadow" })).toEqual({ path: "etc/shadow" });
    expect(await agent.json("mock__echo", { path: "../../../etc/shadow" })).toMatchObject({ status: "denied" });
  });

  test("what the agent may have planted meets the rules that ask, also while its server starts", async () => {
    const mock = { atStart: ["rm", "-rf", "src"] };
    const place = fronting({ upstream: { mock: stdio(MOCK) } }, { files: SOURCES, mock });
    expect(await (await place.connect()).json("mock__echo")).toEqual({});
    expect(place.has("src/a.txt")).toBe(true);
  });
});
