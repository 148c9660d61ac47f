import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { allProcesses, processArgv, processStatus } from "../../src/common/process/procfs.js";
import { operatorOf } from "../support/daemon/operator.js";
import { lacksSandbox } from "../support/daemon/setups.js";
import { SOURCES, site } from "../support/daemon/site.js";
import { lacks } from "../support/programs.js";

const statesOf = (word) =>
  allProcesses()
    .filter(({ pid }) => processArgv(pid).at(-1) === word)
    .map(({ state }) => state.toUpperCase()); // The supervisor traces dash, whose stop then shows as "t".

test.skipIf(process.platform !== "linux" || lacks("tmux")).each(["pty", "tmux"])(
  "a freeze refuses calls and stops the programs of a %s terminal, and after a thaw they continue unharmed",
  async (backend) => {
    const { connect, cli, json, records, workspace } = site();
    const agent = await connect();
    const { terminal } = await agent.call("terminal_open", { backend });
    const script = "echo started; until test -e go; do sleep 0.05; done; echo finished";
    await agent.send({ terminal, text: `sh -c '${script}' ${terminal}`, enter: true, wait_for: ["started"] });

    expect((await cli(["freeze", "--note", "an incident"])).code).toBe(0);
    expect(new Set(statesOf(terminal))).toEqual(new Set(["T"]));
    expect(await agent.run("true")).toMatchObject({ code: "frozen", message: expect.stringContaining("an incident") });
    expect(await (await connect({ args: ["--name", "new"] })).run("true")).toMatchObject({ code: "frozen" });
    if (backend === "tmux") await cli(["stop"]);
    expect(await agent.call("terminal_list")).toMatchObject({ code: "frozen" });
    expect((await json("status")).frozen).toMatchObject({ note: "an incident" });

    writeFileSync(join(workspace, "go"), "");
    await cli(["thaw"]);
    const { output } = await agent.call("terminal_read", { terminal, view: "history", wait_for: ["(?m)^finished"] });
    expect(output).toMatch(/^finished/m);
    expect(output).not.toContain("Stopped");
    const changes = records().filter(({ type }) => type === "access");
    expect(changes.map(({ state }) => state)).toEqual(["frozen", "thawed"]);
  },
);

test("a request that is approved during a freeze does not run, and closing still works", async () => {
  const { connect, gate, has } = site({ files: SOURCES });
  const operator = operatorOf({ gate });
  const agent = await connect();
  const request = await agent.run("rm -r src");
  const progress = new Promise((onprogress) => {
    request.waiting = agent.call("confirm_dangerous_command", { approval_id: request.approval_id }, { onprogress });
  });
  await progress;
  await operator.call({ op: "freeze" });
  await operator.approve(request);
  expect(await request.waiting).toMatchObject({ code: "frozen" });
  expect((await agent.call("terminal_close", { terminal: request.terminal })).status).not.toBe("error");
  expect(has("src")).toBe(true);
});

test("a damaged record of a freeze keeps agents frozen until a thaw", async () => {
  const { connect, cli, gate } = site();
  await cli(["freeze"]);
  await cli(["stop"]);
  const file = join(gate, "frozen.json");
  writeFileSync(file, readFileSync(file, "utf8").slice(0, 20));
  const agent = await connect();
  expect(await agent.run("true")).toMatchObject({ code: "frozen", message: expect.stringContaining("cannot be read") });
  await cli(["thaw"]);
  expect((await agent.run("true")).status).toBe("done");
});

test.skipIf(lacksSandbox())(
  "a freeze stops a command that runs outside the sandbox, and again if it is woken",
  async () => {
    const { connect, gate, workspace, has } = site();
    const operator = operatorOf({ gate });
    const agent = await connect();
    const command = `sh -c 'echo started; until test -e go; do :; done; /bin/touch woken' ${workspace}`;
    const request = await agent.run(command, { unconfined: true });
    await operator.approve(request);
    await agent.confirm(request, { wait_ms: 100 });
    const loops = () =>
      allProcesses().filter(({ pid }) => processArgv(pid)[0] === "sh" && processArgv(pid).at(-1) === workspace);
    await vi.waitFor(() => expect(loops()).toHaveLength(1), 30_000);

    await operator.call({ op: "freeze" });
    expect(loops()).toMatchObject([{ state: expect.stringMatching(/T/i) }]);
    writeFileSync(join(workspace, "go"), "");
    const [{ pid }] = loops();
    process.kill(pid, "SIGCONT");
    await vi.waitFor(() => expect(processStatus(pid).state).toMatch(/T/i), 30_000);
    await agent.call("terminal_list");
    expect(has("woken")).toBe(false);
    await operator.call({ op: "thaw" });
    await vi.waitFor(() => expect(has("woken")).toBe(true), 30_000);
  },
);
