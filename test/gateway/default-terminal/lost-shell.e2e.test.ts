import { mkdirSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { connectTo, httpGate, MODERN } from "../../support/daemon/http-gate.js";
import { daemonPid, eventually, killDaemon, stopDaemon } from "../../support/daemon/human.js";
import { operatorOf } from "../../support/daemon/operator.js";
import { packageCopy } from "../../support/daemon/package-copy.js";
import { lacksSandbox } from "../../support/daemon/setups.js";
import { site, transcript } from "../../support/daemon/site.js";

const FILES = { "notes.txt": "root\n", "out/notes.txt": "out\n" };
const RESTORED = { output: "out", hint: expect.stringMatching(/new one in the same directory.*variables/) };
const refusedFor = (why) => ({ status: "error", code: "stale", message: expect.stringMatching(why) });

async function shellInOut(options) {
  const where = site({ files: FILES, ...options });
  const agent = await where.connect();
  const { terminal } = await agent.run("cd out");
  const [stop, kill] = [() => stopDaemon(where), () => killDaemon(where)];
  return { ...where, ...agent, terminal, stop, kill, out: join(where.workspace, "out") };
}

test.concurrent("the directory is restored whatever ended the shell, and the agent is told once", async () => {
  const { run, send, call, cli, connect, stop, kill, gate, out, workspace } = await shellInOut();
  const endings = {
    stop: () => cli(["stop"]),
    kill,
    "two restarts": () => stop().then(() => call("terminal_list").then(stop)),
    "kill during a command": () => run("sleep 600", { wait_ms: 0 }).then(kill),
    exit: () => run("ls missing || exit 3"),
    "a typed exit": () => send({ text: "exit", enter: true, wait_for: ["never"] }),
    "a killed shell": () => run("kill -9 $$"),
    "a human": async () => cli(["kill", (await run("true")).terminal]),
    close: async () => call("terminal_close", { terminal: (await run("true")).terminal }),
    "a stricter policy": () => writeFileSync(join(gate, "policy.toml"), '[paths]\nhide = ["secret"]\n'),
  };
  for (const [name, end] of Object.entries(endings)) {
    await end();
    expect(await call("policy_check", { command: "ls" }), name).toMatchObject({ cwd: out });
    expect(await run("cat notes.txt"), name).toMatchObject(RESTORED);
    expect(await run("cat notes.txt"), name).not.toHaveProperty("hint");
  }
  await stop();
  expect(await send({ text: "ls\n" })).toMatchObject({ message: expect.stringContaining("own shell has ended") });
  const fresh = await (await connect()).run("pwd");
  expect([fresh.output, fresh.hint]).toEqual([workspace, undefined]);
});

test.concurrent("the directory is restored after an idle timeout, and after the daemon has exited for an upgrade", async () => {
  const folder = packageCopy();
  const user = { launch: [process.execPath, join(folder, "dist/cli/main.js")] };
  const { run, env, gate } = await shellInOut({ user, policy: "[terminal]\nidle_seconds = 1\n" });
  await eventually(async () => (await operatorOf({ gate }).call({ op: "status" })).terminals).toBe(0);
  expect(await run("cat notes.txt")).toMatchObject(RESTORED);
  writeFileSync(join(folder, "dist/build-id"), "another");
  await eventually(() => daemonPid({ env })).toBeUndefined();
  expect(await run("cat notes.txt")).toMatchObject(RESTORED);
});

test.concurrent("after a command that may have changed it, a whole batch is refused and the next call runs", async () => {
  const { run, send, kill, has, out } = await shellInOut();
  const endings = [
    () => run("cd ..; exit"),
    () => run("up() { cd ..; }").then(() => run("up; exit")),
    () => send({ text: "cd .. && exit", enter: true, wait_for: ["never"] }),
    () => run("cd .. && sleep 600", { wait_ms: 0 }).then(kill),
  ];
  for (const end of endings) {
    await end();
    const batch = await Promise.all([run("rm notes.txt"), run("rm notes.txt"), run("rm notes.txt")]);
    expect(batch).toMatchObject(Array(3).fill(refusedFor(`may have changed its directory.* now in ${out}\\.`)));
    expect(await run("pwd")).toMatchObject({ output: out });
  }
  expect([has("notes.txt"), has("out/notes.txt")]).toEqual([true, true]);
});

test.concurrent("a directory that is gone, replaced or forgotten is not guessed", async () => {
  const { run, call, stop, has, out, workspace, gate } = await shellInOut();
  const changes = [
    () => rmSync(out, { recursive: true }),
    () => renameSync(out, `${out}.old`),
    () => [renameSync(out, `${out}.older`), mkdirSync(out)],
    () => rmSync(join(gate, "shells"), { recursive: true }),
  ];
  for (const change of changes) {
    await stop();
    change();
    const checked = await call("policy_check", { command: "ls" });
    expect(checked).toMatchObject({ cwd: workspace, hint: expect.stringContaining("last shell is gone") });
    expect(await run("rm notes.txt")).toMatchObject(refusedFor(`now in ${workspace}\\.`));
    expect(await run("mkdir -p out && cd out")).toMatchObject({ cwd: out });
  }
  expect(has("notes.txt")).toBe(true);
});

test.concurrent("a shell that start-up files or another client have moved runs nothing before the agent knows", async () => {
  const { run, connect, terminal, home, stop, workspace } = await shellInOut();
  await (await connect()).run("cd ..", { terminal });
  expect(await run("rm notes.txt")).toMatchObject(refusedFor("another client has taken your shell out of"));
  await run("cd out");
  writeFileSync(join(home, ".bashrc"), `cd ${workspace}\n`);
  await stop();
  expect(await run("rm notes.txt")).toMatchObject(refusedFor(`now in ${workspace}\\.`));
  expect(await run("cat notes.txt")).toMatchObject({ output: "root" });
});

test.concurrent("a name that another client has taken since is refused once, and one that it opens again itself is not", async () => {
  const { run, call, connect, stop, out, workspace } = await shellInOut();
  await call("terminal_open", { name: "t", cwd: out });
  await stop();
  await (await connect()).call("terminal_open", { name: "t" });
  expect(await run("rm notes.txt", { terminal: "t" })).toMatchObject(refusedFor(`That one is in ${workspace}\\.`));
  expect(await run("cat notes.txt", { terminal: "t" })).toMatchObject({ output: "root" });
  await call("terminal_close", { terminal: "t" });
  await call("terminal_open", { name: "t", cwd: out });
  expect(await run("cat notes.txt", { terminal: "t" })).toMatchObject({ output: "out" });
});

test.concurrent.skipIf(lacksSandbox())("a directory in scratch is restored under the next daemon", async () => {
  const { run, kill } = await shellInOut();
  await run("cp -r ../out /tmp/copy && cd /tmp/copy");
  await kill();
  expect(await run("cat notes.txt")).toMatchObject({ ...RESTORED, cwd: "/tmp/copy" });
});

test.concurrent("over HTTP, a token whose shell was elsewhere is refused once after a restart, and no other is", async () => {
  const gate = await httpGate({ files: FILES });
  const tokens = await Promise.all(["a", "b"].map((name) => gate.token(name)));
  const first = await gate.agent(tokens[0], { sdk: MODERN });
  await first.run("cd out");
  await first.run("exit");
  expect(await first.run("cat notes.txt")).toMatchObject(RESTORED);
  await gate.cli(["stop"]);
  const log = transcript();
  gate.start(["serve"]).stderr.on("data", log.add);
  const [, url] = await log.next(/"url":"([^"]+)"/);
  const [again, other] = await Promise.all(tokens.map((token) => connectTo(url, token)));
  expect(await again.run("rm notes.txt")).toMatchObject(refusedFor("/out, under an earlier connection"));
  expect(await again.run("cat notes.txt")).toMatchObject({ output: "root" });
  expect(await other.run("cat notes.txt")).not.toHaveProperty("hint");
});
