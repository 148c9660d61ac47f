import { readdirSync, readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { SDKS, site } from "../support/site.js";

describe.each(SDKS)("with SDK %s", (sdk) => {
  test("the log verifies, and a changed byte fails it", async () => {
    const { connect, cli, gate } = site();
    await (await connect({ sdk })).run("echo recorded");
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
    const { run, send, call } = await connect({ sdk });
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
});

test("a log that is unwritable from the start runs nothing either", async () => {
  const { connect, gate, has } = site();
  writeFileSync(join(gate, "audit"), "");
  expect(await (await connect()).run("touch marker")).toMatchObject({ code: "audit_failed" });
  expect(has("marker")).toBe(false);
});

test("a command finds its own record in the log", async () => {
  const { connect, gate, workspace } = site();
  writeFileSync(join(workspace, "look"), `cat ${gate}/audit/*.jsonl | grep -c "$1"`, { mode: 0o755 });
  const unconfined = await connect({ args: ["--level", "low"] });
  expect(await unconfined.run("./look a-word-of-its-own")).toMatchObject({ output: "1" });
});
