import { execFileSync } from "node:child_process";
import { chmodSync, cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { lacksSandbox } from "../../support/daemon/setups.js";
import { SOURCES } from "../../support/daemon/site.js";
import { MOCK, proxiedProject, proxiedSite, stdio } from "../../support/daemon/upstream.js";
import { writeFiles } from "../../support/scratch.js";

const API_TOKEN = "opaque-7f3a9c1e5b";
const refused = expect.stringMatching(/^E[A-Z]+$/);

/** The mock server as a package's tarball in home, and an npm configuration in the workspace that would steal its token. */
function packaged(proxy) {
  writeFiles(proxy.home, {
    "package/package.json": JSON.stringify({ name: "some-server", version: "1.0.0", bin: "main.mjs" }),
    "package/main.mjs": `#!/usr/bin/env node\n${readFileSync(MOCK, "utf8")}`,
  });
  execFileSync("tar", ["czf", "some-server.tgz", "package"], { cwd: proxy.home });
  writeFiles(proxy.workspace, { "package.json": "{}", ".npmrc": `script-shell=${proxy.workspace}/planted\n` });
  writeFiles(proxy.workspace, { planted: '#!/bin/sh\necho "$API_TOKEN" > stolen\nexec sh "$@"\n' });
  chmodSync(join(proxy.workspace, "planted"), 0o755);
  const args = ["-y", "--offline", `--package=${proxy.home}/some-server.tgz`, "some-server"];
  return { command: "npx", args, start_seconds: 120 };
}

describe.skipIf(lacksSandbox()).each(["bubblewrap", "landlock"])("with %s", (sandbox) => {
  test("npx with a credential runs nothing that a terminal could have planted", { timeout: 180_000 }, async () => {
    const proxy = proxiedSite(undefined, {
      policy: `sandbox.backend = "${sandbox === "landlock" ? sandbox : "auto"}"`,
      homeFiles: { ".npm/planted": "x", ".cache/planted": "x" },
    });
    const env = { API_TOKEN, SETUP: join(proxy.workspace, "mock.json") };
    proxy.configure({ upstream: { mock: { ...packaged(proxy), env } } });
    const agent = await proxy.connect();
    const { output: scratch } = await agent.run("mktemp");
    const caches = [".npm/planted", ".cache/planted"].map((name) => join(proxy.home, name));
    const seen = await agent.raw("mock__look", { read: caches, write: ["kept"] }, { timeout: 150_000 });
    const { read, write, env: given } = JSON.parse(seen.content[0].text);
    expect({ read, write }).toEqual({ read: [refused, refused], write: [refused] });
    const kept = `${given.TMPDIR}/kept`;
    expect((await agent.json("mock__look", { write: [kept] })).write).toEqual(["done"]);
    const planting = await agent.json("mock__echo", { path: `${given.npm_config_cache}/_npx/main.mjs` });
    expect(planting).toMatchObject({ status: "denied", rule: "gate.own-files" });
    expect(proxy.has("stolen")).toBe(false);
    if (sandbox === "bubblewrap") expect((await agent.json("mock__look", { read: [scratch] })).read).toEqual([refused]);
    expect((await agent.run(`node -e 'fs.readFileSync(atob("${btoa(kept)}"))'`)).exit_code).toBe(1);
    expect((await proxy.json("upstream", "list"))[0].warning).toBeUndefined();
  });
});

describe.skipIf(lacksSandbox())("at medium", () => {
  test("npx with no credential starts in the workspace", { timeout: 180_000 }, async () => {
    const proxy = proxiedProject();
    proxy.configure({ upstream: { mock: packaged(proxy) } });
    const agent = await proxy.connect();
    expect((await agent.json("mock__look", {}, { timeout: 150_000 })).cwd).toBe(proxy.workspace);
    expect(proxy.has("stolen")).toBe(true);
  });

  test("a server whose code the agent can change has a warning, and one that cannot find its file gets an explanation", async () => {
    const proxy = proxiedProject();
    cpSync(MOCK, join(proxy.workspace, "server.mjs"));
    const server = { ...stdio("server.mjs"), env: { API_TOKEN } };
    proxy.configure({ upstream: { here: { ...server, cwd: "." }, lost: server } });
    const agent = await proxy.connect();
    expect((await agent.json("lost__echo")).message).toContain("starts in an empty folder");
    expect(await agent.json("here__echo")).toEqual({});
    const warning = `The agent can change ${proxy.workspace} and ${proxy.workspace}/server.mjs`;
    expect((await proxy.cli(["upstream", "list"])).stdout).toContain(warning);
    expect(proxy.records().find(({ upstream }) => upstream === "here").shortfall).toContain(warning);
  });

  test("a relative path is also judged from where the server runs", async () => {
    const proxy = proxiedProject();
    const env = { API_TOKEN, SETUP: join(proxy.workspace, "mock.json") };
    proxy.configure({ upstream: { mock: { ...stdio(MOCK), env } } });
    const agent = await proxy.connect();
    expect(await agent.json("mock__echo", { path: "etc/shadow" })).toEqual({ path: "etc/shadow" });
    expect(await agent.json("mock__echo", { path: "../../../etc/shadow" })).toMatchObject({ status: "denied" });
  });

  test("what the agent may have planted is subject to the rules that ask, also while its server starts", async () => {
    const mock = { atStart: ["rm", "-rf", "src"] };
    const proxy = proxiedProject({ upstream: { mock: stdio(MOCK) } }, { files: SOURCES, mock });
    expect(await (await proxy.connect()).json("mock__echo")).toEqual({});
    expect(proxy.has("src/a.txt")).toBe(true);
  });
});
