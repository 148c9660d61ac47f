import { readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { lacksSandbox } from "../support/daemon/setups.js";
import { SOURCES, site } from "../support/daemon/site.js";

test("a command finds its own record in the log, which verifies until a byte is changed", async () => {
  const { connect, cli, gate, workspace } = site();
  writeFileSync(join(workspace, "look"), `cat ${gate}/audit/*.jsonl | grep -c "$1"`, { mode: 0o755 });
  const { run } = await connect({ args: ["--level", "low"] });
  await run("echo recorded");
  expect(await run("./look a-word-of-its-own")).toMatchObject({ output: "1" });
  expect((await cli(["audit", "verify"])).code).toBe(0);
  await cli(["stop"]);
  expect((await cli(["audit", "verify"])).code).toBe(0);
  expect((await cli(["audit", "log"])).stdout).toContain("echo recorded");

  const name = readdirSync(join(gate, "audit")).find((file) => file.endsWith(".jsonl"));
  const file = join(gate, "audit", name);
  writeFileSync(file, readFileSync(file, "utf8").replace("echo recorded", "echo reworded"));
  const { code, stdout, stderr } = await cli(["audit", "verify"]);
  expect(code).toBe(1);
  expect(stdout + stderr).toContain(name);
});

test("with an unwritable log no command runs, stopping still works, and it recovers", async () => {
  const { connect, cli, gate, has } = site();
  const { run, send, call } = await connect();
  const { terminal } = await run("read -r line");
  const folder = join(gate, "audit");
  renameSync(folder, `${folder}.kept`);
  writeFileSync(folder, "");

  const failed = { status: "error", code: "audit_failed", message: expect.stringContaining(folder) };
  expect(await send({ text: "touch marker", enter: true })).toMatchObject(failed);
  expect(await send({ keys: ["ctrl+c"] })).toMatchObject({ status: "done" });
  expect(await run("touch marker")).toMatchObject(failed);
  expect(await call("terminal_open", { command: "touch marker" })).toMatchObject(failed);
  expect(await call("terminal_close", { terminal })).toMatchObject({ status: "done" });
  expect((await cli(["doctor"])).code).toBe(1);
  expect(has("marker")).toBe(false);

  rmSync(folder);
  renameSync(`${folder}.kept`, folder);
  expect(await run("echo ok")).toMatchObject({ output: "ok" });
  await cli(["stop"]);
  expect((await cli(["audit", "verify"])).code).toBe(0);
});

test("a log that is unwritable from the start runs nothing either", async () => {
  const { connect, gate, has } = site();
  writeFileSync(join(gate, "audit"), "");
  expect(await (await connect()).run("touch marker")).toMatchObject({ code: "audit_failed" });
  expect(has("marker")).toBe(false);
});

test.skipIf(lacksSandbox())("the log shows programs on request, and simulate replays them", async () => {
  const files = {
    ...SOURCES,
    "job.sh": "#!/bin/sh\nuname -s\nmkdir new; touch new/a; rm -rf new\nrm -rf src\n",
    "new.toml": '[[rule]]\nid = "no-uname"\ndecision = "deny"\nprogram = "uname"\nreason = "No."',
    "lax.toml": 'overrides = ["files.delete-many"]',
  };
  const { connect, cli, json } = site({ files });
  const { run, confirm } = await connect();
  for (const command of ["uname -r", "read -r word <<< true", 'eval "$word"']) await run(command);
  await run("true", { unconfined: true });
  const held = await run("./job.sh");
  await cli(["approve", held.approval_id]);
  await confirm(held);

  const { stdout } = await cli(["audit", "log"]);
  expect(stdout).toMatch(/exec.*\$ rm -rf src/);
  expect(stdout).not.toContain("uname -s");
  expect((await cli(["audit", "log", "--programs"])).stdout).toContain("uname -s");

  const changesUnder = async (...flags) =>
    (await json("policy", "simulate", ...flags)).changes.map(({ command, after, count }) => [command, after, count]);
  expect(await changesUnder()).toEqual([]);
  expect(await changesUnder("--policy", "new.toml")).toEqual([
    ["uname -r", "deny", 1],
    ["uname -s", "deny", 1],
  ]);
  expect(await changesUnder("--policy", "lax.toml")).toEqual([["rm -rf src", "allow", 1]]);
});
