import { existsSync, readdirSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { describe, expect, test, vi } from "vitest";
import { childrenOf, sleepStateOf } from "../../../src/gateway/undo/process-activity.js";
import { project } from "../../support/daemon/projects.js";
import { lacksSandbox } from "../../support/daemon/setups.js";
import { official, proxiedProject, stdio } from "../../support/daemon/upstream.js";
import { lacks } from "../../support/programs.js";
import { withUndo } from "../../support/undo/user-changes.js";

const FILES = { a: "a\n", b: "b\n", "src/c": "c\n", "tidy.sh": "echo early > a\nrm -rf src\n" };
const PATIENT = { timeout: 30_000, interval: 5 };

async function opened(options) {
  const where = withUndo(project({ files: FILES, ...options }));
  where.sh("mkfifo pipe");
  const agent = await where.connect();
  const { pid } = await where.call({ op: "status" });
  return {
    ...where,
    agent,
    /** Lets a command that waits in `read < pipe` go on. */
    release: () => writeFile(`${where.workspace}/pipe`, "\n"),
    /** Resolves once the gate has seen all of the terminal's processes asleep. */
    async settled(terminal) {
      await vi.waitUntil(() => sleepStateOf(childrenOf(pid), () => false), PATIENT);
      await agent.call("terminal_read", { terminal, wait_ms: 0 });
    },
  };
}

describe.skipIf(lacksSandbox())("a change belongs to", () => {
  test("its command, and undo brings back an edit that was made just before it", async () => {
    const { agent, sh, listed, undo, read } = await opened();
    await agent.run("echo 1 > a");
    sh("echo own > a; echo own > b; echo own > new");
    expect((await agent.run("cat a")).change).toBeUndefined();
    sh("echo last > a");
    await agent.run("echo 2 > a");
    expect(await listed()).toEqual([
      ["echo 2 > a", "modified a"],
      ["echo 1 > a", "modified a"],
    ]);
    expect(await undo("--since", "1h")).toMatchObject({ code: 1 });
    expect(["a", "b", "new"].map(read)).toEqual(["last\n", "own\n", "own\n"]);
  });

  test.skipIf(lacks("python3"))("the line that was typed, to a shell or to a REPL", async () => {
    const { agent, sh, listed, settled } = await opened();
    const { terminal } = await agent.call("terminal_open");
    const type = (text, more) => agent.send({ terminal, text, enter: true, wait_ms: 30_000, ...more });
    await agent.send({ terminal, text: "echo 1 ", wait_ms: 0 });
    expect((await type("> a")).change).toBeDefined();
    await type("python3 -qB", { wait_for: [">>>"] });
    await settled(terminal);
    sh("echo own > a");
    expect((await type("open('b', 'w').close()", { wait_for: [">>>"] })).change).toBeDefined();
    await settled(terminal);
    sh("echo own > src/c");
    await type("open('d', 'w').close()", { wait_for: [">>>"] });
    expect(await listed()).toEqual([
      [expect.stringContaining("open('d'"), "created d"],
      [expect.stringMatching(/^open\('b'.*typed to python/), "modified b"],
      ["echo 1 > a", "modified a"],
    ]);
  });

  test("the command of a terminal without a shell", async () => {
    const { agent, sh, listed } = await opened();
    await agent.run("true");
    sh("echo own > a");
    const result = await agent.call("terminal_open", { command: "cp a b", wait_ms: 30_000 });
    expect(result).toMatchObject({ exit_code: 0, change: expect.any(String) });
    sh("echo own > src/c");
    expect(await listed()).toEqual([["cp a b", "modified b"]]);
  });

  test.each([
    { held: "program", command: "sh tidy.sh", files: ["modified a", "deleted src/c"] },
    { held: "call", command: "rm -rf src", files: ["deleted src/c"] },
  ])("a held $held, but not an edit that is made while it waits", async ({ command, files }) => {
    const { agent, sh, listed, approve, undo, read, settled } = await opened();
    const held = await agent.run(command);
    expect(held.status).toBe("needs_approval");
    await settled(held.terminal);
    sh("echo own > b");
    await approve(held);
    expect(await agent.confirm(held)).toMatchObject({ exit_code: 0, change: expect.any(String) });
    expect(await listed()).toEqual([[command, ...files]]);
    await undo();
    expect(["a", "b", "src/c"].map(read)).toEqual(["a\n", "own\n", "c\n"]);
  });

  test("the command that started a background job, unless the job was asleep", async () => {
    const { agent, sh, listed, release, settled, read } = await opened();
    const command = "(read < pipe; echo job > a) &";
    await settled((await agent.run(command)).terminal);
    sh("echo own > b");
    await agent.run("echo 1 > d");
    await release();
    await vi.waitUntil(() => read("a") === "job\n", PATIENT);
    await agent.run("wait");
    sh("echo own > src/c");
    expect(await listed()).toEqual([
      ["echo 1 > d", "created d"],
      [command, "modified a"],
    ]);
  });

  test("either of two commands that run at once, and the result says so", async () => {
    const { agent, workspace, records } = await opened();
    const [first, second] = [await agent.call("terminal_open"), await agent.call("terminal_open")];
    const waiting = agent.run("touch started; read < pipe; echo 1 > a; echo > pipe", { terminal: first.terminal });
    await vi.waitUntil(() => existsSync(`${workspace}/started`), PATIENT);
    const result = await agent.run("echo > pipe; until grep -q 1 a; do :; done; read < pipe", {
      terminal: second.terminal,
    });
    const { change } = await waiting;
    const changed = records().filter(({ type, files }) => type === "change" && files.some(({ path }) => path === "a"));
    expect(changed).toMatchObject([{ change: result.change, overlaps: [change] }]);
    expect(result.hint).toContain("or one that ran beside it");
  });

  test("the call of a stdio upstream server", async () => {
    const proxy = proxiedProject(undefined, { files: FILES });
    proxy.configure({ upstream: { fs: stdio(official("filesystem"), proxy.workspace) } });
    const { sh, read } = withUndo(proxy);
    const agent = await proxy.connect();
    await agent.started("fs");
    sh("echo own > a; echo own > b");
    await agent.raw("fs__write_file", { path: "a", content: "two\nlines" });
    expect(await proxy.json("changes")).toMatchObject([
      { command: 'fs__write_file {"path":"a"}', files: [{ path: "a" }] },
    ]);
    await agent.call("workspace_undo");
    expect(["a", "b"].map(read)).toEqual(["own\n", "own\n"]);
  });
});

test.each(['level = "off"', "undo.enabled = false"])("with %s, nothing is tracked or stored", async (policy) => {
  const { connect, gate, records } = project({ files: FILES, policy });
  const stores = () => (existsSync(`${gate}/undo`) ? readdirSync(`${gate}/undo`) : []);
  const before = stores();
  const result = await (await connect()).run("echo 1 > a");
  expect([result.exit_code, result.change, result.hint]).toEqual([0, undefined, undefined]);
  expect(stores()).toEqual(before);
  expect(records().filter(({ type }) => type === "change")).toEqual([]);
});
