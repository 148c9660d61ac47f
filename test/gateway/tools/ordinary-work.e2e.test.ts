import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { project } from "../../support/daemon/projects.js";
import { SDKS, site } from "../../support/daemon/site.js";
import { lacks } from "../../support/programs.js";

const PROJECT_FILES = {
  "package.json": JSON.stringify({
    type: "module",
    scripts: { build: "node build.js", test: "node --test test/sum.test.js" },
  }),
  "build.js": 'import fs from "node:fs"; fs.cpSync("src", "dist", { recursive: true });',
  "src/sum.js": "export const sum = (a, b) => a - b;\n",
  "test/sum.test.js":
    'import assert from "node:assert"; import test from "node:test"; import { sum } from "../dist/sum.js";\n' +
    'test("adds", () => assert.equal(sum(2, 3), 5));',
  ".gitignore": "dist\n",
};

test.concurrent.skipIf(lacks("git") || lacks("python3"))(
  "an agent fixes a project at medium and is never asked",
  async () => {
    const { connect, workspace, records, has, approvals } = project({ files: PROJECT_FILES });
    const { run, send } = await connect();

    expect(await run("git init -q && git add -A && git commit -qm 'Start'")).toMatchObject({
      status: "done",
      exit_code: 0,
    });
    expect(await run("npm run build && npm test")).toMatchObject({ status: "done", exit_code: 1 });
    expect(await run("cd src")).toMatchObject({ exit_code: 0, output: "", cwd: join(workspace, "src") });
    await run("sed -i.bak 's/a - b/a + b/' sum.js && rm sum.js.bak; export TARGET=..");
    expect(await run('cd "$TARGET"')).toMatchObject({ cwd: workspace });
    expect(await run("rm -rf dist")).toMatchObject({ status: "done", exit_code: 0 });
    expect(has("dist")).toBe(false);
    const passed = await run("npm run build >/dev/null && npm test 2>&1 | tail -n 9");
    expect(passed).toMatchObject({ exit_code: 0, output: expect.stringContaining("pass 1") });
    expect(await run("git status --short; (exit 42)")).toMatchObject({ exit_code: 42, output: " M src/sum.js" });

    const { terminal, ...repl } = await run("python3 -q");
    expect(repl.status).toBe("waiting_input");
    const say = (text) => send({ terminal, text, enter: true });
    for (const line of ["def twice(x):", "    return x * 2", ""]) await say(line);
    expect(await say("print(twice(21), 'it\\'s $(fine)')")).toMatchObject({
      status: "waiting_input",
      output: "42 it's $(fine)",
    });
    expect(await send({ terminal, keys: ["ctrl+d"] })).toMatchObject({ status: "done", exit_code: 0 });

    expect(records().filter(({ type, decision }) => type === "decision" && decision !== "allow")).toEqual([]);
    expect(await approvals()).toEqual([]);
  },
);

describe.concurrent.each(SDKS)("with SDK %s", (sdk) => {
  test("the tools have short, flat schemas", async () => {
    const { tools } = await (await project().connect({ sdk })).client.listTools();
    expect(tools.map(({ name }) => name).sort()).toEqual([
      "confirm_dangerous_command",
      "policy_check",
      ...["close", "control", "list", "open", "read", "run", "secret", "send"].map((name) => `terminal_${name}`),
      "workspace_undo",
    ]);
    expect(JSON.stringify(tools).length).toBeLessThan(8192);
    expect(JSON.stringify(tools)).not.toMatch(/oneOf|anyOf|\$ref/);
  });

  test("a long wait reports progress, and cancelling it leaves the command running", async () => {
    const { call, run } = await project().connect({ sdk });
    // A call that is cancelled while its shell still opens runs nothing.
    await run("true");
    const cancel = new AbortController();
    const options = { signal: cancel.signal, onprogress: () => cancel.abort() };
    await expect(call("terminal_run", { command: "sleep 100", wait_ms: 100_000 }, options)).rejects.toThrow();
    expect(await run("true")).toMatchObject({ code: "busy", message: expect.stringContaining("sleep 100") });
    expect(await call("terminal_send", { keys: ["ctrl+c"] })).toMatchObject({ status: "done", exit_code: 130 });
  });
});

test.concurrent("terminals are opened, listed, used by name and closed", async () => {
  const { connect, workspace } = project({ files: { "api/.keep": "" } });
  const { call, run } = await connect();
  const shell = await call("terminal_open", {
    name: "api",
    project: "shop",
    cwd: "api",
    env: { PORT: "80 80" },
    cols: 77,
  });
  expect(shell).toMatchObject({
    status: "done",
    name: "api",
    enforcement: expect.arrayContaining(["text"]),
    cwd: join(workspace, "api"),
  });
  expect(await run('echo "$PORT"; stty size', { terminal: "api" })).toMatchObject({ output: "80 80\n30 77" });
  await call("terminal_control", { terminal: shell.terminal, action: "resize", cols: 100, rows: 40 });
  expect(await run("stty size", { terminal: "api" })).toMatchObject({ output: "40 100" });

  await call("terminal_open", { name: "server", project: "shop", command: "echo listening; sleep 100", wait_ms: 0 });
  expect(await call("terminal_read", { terminal: "server", wait_for: ["listen\\w+"] })).toMatchObject({
    status: "running",
    matched: "listening",
  });
  await run("true");
  const names = async (args) => (await call("terminal_list", args)).terminals.map(({ name }) => name);
  expect(await names({ project: "shop" })).toEqual(["api", "server"]);
  await call("terminal_control", { terminal: "server", action: "signal", signal: "SIGTERM" });
  expect(await call("terminal_read", { terminal: "server", wait_ms: 30_000 })).toMatchObject({
    status: "exited",
    exit_code: 143,
  });
  expect((await call("terminal_close", { project: "shop" })).closed).toHaveLength(2);
  expect(await names()).toHaveLength(1);
});

test.concurrent("when the default terminal has ended, the next command gets a new one in the last directory", async () => {
  const { connect, workspace } = project({ files: { "docs/.keep": "" } });
  const { run } = await connect();
  await run("cd docs");
  expect(await run("exit 7")).toMatchObject({ status: "exited", exit_code: 7 });
  expect(await run("pwd")).toMatchObject({ output: join(workspace, "docs"), hint: expect.stringContaining("new one") });
});

test.concurrent("two first calls share one shell, and the second is told that it is busy", async () => {
  const { run, call } = await project().connect();
  const results = await Promise.all([run("read -r line"), run("echo two")]);
  expect(results.map(({ status, code }) => code ?? status)).toEqual(["waiting_input", "busy"]);
  expect((await call("terminal_list")).terminals).toHaveLength(1);
});

test.concurrent("secrets reach neither the shell, a result, the log nor a recording", async () => {
  const value = "correct-horse-91-battery";
  const token = `ghp_${"a1B2c3".repeat(6)}`;
  // Undo would keep a copy of a file in the workspace.
  const { connect, cli, gate } = site({ env: { DEPLOY_TOKEN: value }, homeFiles: { "leak.txt": `${value}\n` } });
  const { run, send } = await connect();
  expect(await run('echo "[$DEPLOY_TOKEN]"')).toMatchObject({ output: "[]" });
  const { output, terminal } = await run(`echo shown; cat ~/leak.txt; echo ${token}`);
  expect(output.match(/REDACTED/g)).toHaveLength(2);
  await run("read -rsp 'Password: ' secret");
  expect(await send({ text: "hunter2-typed", enter: true })).toMatchObject({ status: "done" });
  await cli(["stop"]);

  const stored = readdirSync(gate, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => readFileSync(join(entry.parentPath, entry.name), "utf8"));
  const replay = await cli(["audit", "replay", terminal]);
  for (const text of [output, stored.join("\n"), replay.stdout]) {
    expect(text).toContain("shown");
    for (const secret of [value, token, "hunter2-typed"]) expect(text).not.toContain(secret);
  }
});
