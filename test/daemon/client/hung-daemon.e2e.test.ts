import { spawn } from "node:child_process";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { expect, test } from "vitest";
import { processStatus } from "../../../src/common/process/procfs.js";
import { onCleanup } from "../../support/cleanup.js";
import { packageCopy } from "../../support/daemon/package-copy.js";
import { describeOnService, ROLES, serviceHost } from "../../support/daemon/service-host.js";
import { SOURCES, site, transcript } from "../../support/daemon/site.js";
import { lives, whilePaused } from "../../support/processes.js";
import { scratchFolder, writeFiles } from "../../support/scratch.js";
import { soakSize } from "../../support/soak.js";

const onLinux = test.skipIf(process.platform !== "linux").concurrent;
/** The watchdog counts silence in ticks of 500 ms, which this makes shorter in the programs that it is loaded into. */
const SPEED = soakSize(3, 1);
const FAST_TICKS = `const { setInterval } = globalThis;
globalThis.setInterval = (tick, ms) => setInterval(tick, ms === 500 ? ms / ${SPEED} : ms);`;

function fastSite(options) {
  const preload = join(scratchFolder(), "fast-ticks.cjs");
  writeFileSync(preload, FAST_TICKS);
  return site({ ...options, env: { NODE_OPTIONS: `--require ${preload}` } });
}

const naming = (pid, remedy) => expect.stringMatching(new RegExp(`process ${pid}\\b.*not responding.*${remedy}`));

onLinux("a stopped daemon is named by every command and call, and what failed does not run later", async () => {
  const { connect, cli, json, has } = site({ files: SOURCES });
  const [agent, modern] = await Promise.all([connect(), connect({ sdk: "2.x at 2026-07-28", args: ["--name", "b"] })]);
  const { approval_id } = await agent.run("rm -rf src");
  await agent.run("kept=yes");
  await modern.run("sleep 100", { wait_ms: 0 });
  const inFlight = modern.call("terminal_read", { wait_ms: 50_000 });
  const { pid } = await json("status");
  const named = naming(pid, `kill -CONT ${pid}.*ptygate stop`);

  await whilePaused(pid, async () => {
    const [status, doctor, newClient, sent, waiting, ...commands] = await Promise.all([
      cli(["status", "--json"]),
      json("doctor"),
      connect().catch(({ message }) => message),
      agent.run("touch sent"),
      inFlight,
      ...[["approve", approval_id], ["run", "--", "touch ran"], ["ls"], ["approvals", "--watch"]].map((args) =>
        cli(args),
      ),
    ]);
    expect([status.code, JSON.parse(status.stdout)]).toMatchObject([1, { pid, problems: [{ detail: named }] }]);
    expect(doctor.checks).toContainEqual({ name: "daemon", status: "failed", detail: named });
    expect(newClient).toEqual(named);
    for (const result of [sent, waiting]) expect(result).toMatchObject({ code: "unavailable", message: named });
    expect(sent.message).toContain("may still run");
    for (const result of commands) expect(result).toMatchObject({ code: 1, stderr: named });
    expect((await agent.run("touch held-back")).message).toMatch(/^Nothing ran\. .*not responding/);
  });

  expect(await agent.run("echo $kept")).toMatchObject({ status: "done", output: "yes" });
  expect(["sent", "ran", "held-back"].filter(has)).toEqual([]);
  expect(await json("status")).toMatchObject({ pid, pending_approvals: 1, problems: expect.any(Array) });
});

onLinux("stop ends a stopped daemon, and not the process that a forged pid file names", async () => {
  const { connect, cli, gate } = site();
  const agent = await connect();
  const unrelated = spawn("sleep", ["100"]);
  onCleanup(() => void unrelated.kill());
  const pidFile = join(gate, "run/daemon.pid");
  const { pid, ...record } = JSON.parse(readFileSync(pidFile, "utf8"));
  const { startTicks } = processStatus(unrelated.pid);
  writeFileSync(pidFile, JSON.stringify({ ...record, pid: unrelated.pid, startTicks }));
  process.kill(pid, "SIGSTOP");
  onCleanup(() => void (lives(pid) && process.kill(pid, "SIGCONT")));
  expect(await cli(["stop"])).toMatchObject({ code: 0, stdout: naming(pid, "SIGTERM") });
  expect(lives(unrelated.pid)).toBe(true);
  expect(await agent.run("echo again")).toMatchObject({ output: "again" });
});

onLinux("a daemon that hangs while it does not listen, as when it starts or stops, is named and stopped", async () => {
  const { connect, cli, json, gate } = site();
  await connect();
  const { pid } = await json("status");
  process.kill(pid, "SIGSTOP");
  onCleanup(() => void (lives(pid) && process.kill(pid, "SIGCONT")));
  for (const name of ["agent", "human"]) rmSync(join(gate, `run/${name}.sock`));
  expect(await json("status")).toMatchObject({ running: true, pid, problems: [{ detail: naming(pid, "stop") }] });
  expect(await cli(["stop"])).toMatchObject({ code: 0, stdout: naming(pid, "SIGTERM") });
  expect(lives(pid)).toBe(false);
});

test.concurrent("status prints its JSON also when the daemon goes away before it answers", async () => {
  const { cli, gate } = site();
  mkdirSync(join(gate, "run"));
  const closing = createServer((socket) => socket.destroy()).listen(join(gate, "run/human.sock"));
  const { code, stdout } = await cli(["status", "--json"]).finally(() => closing.close());
  const problems = [{ name: "daemon", status: "failed", detail: expect.stringContaining("went away") }];
  expect([code, JSON.parse(stdout)]).toEqual([1, { running: false, pid: null, problems }]);
});

onLinux(
  "a blocked event loop times out and is killed by stop, while a long wait and a short block do not",
  async () => {
    /** A daemon that blocks for `ms` at SIGUSR2. */
    async function blocking(ms) {
      const here = fastSite();
      const block = `process.on("SIGUSR2", () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ${ms}));`;
      writeFiles(here.root, { "block.cjs": block });
      const daemon = here.start(["serve"], { env: { NODE_OPTIONS: `--require ${join(here.root, "block.cjs")}` } });
      const log = transcript();
      daemon.stderr.setEncoding("utf8").on("data", log.add);
      await log.next(/listening/);
      const agent = await here.connect();
      await agent.run("true");
      return { ...here, ...agent, pid: daemon.pid, block: () => daemon.kill("SIGUSR2") };
    }
    const [hung, busy] = await Promise.all([blocking(Infinity), blocking(3000 / SPEED)]);
    const slow = busy.run(`sleep ${14 / SPEED}; echo woke`, { wait_ms: 50_000 });
    busy.block();
    hung.block();
    const call = hung.run("sleep 100", { wait_ms: 50_000 });
    expect((await busy.cli(["status"])).code).toBe(0);
    const stop = await hung.cli(["stop"]);
    expect(await call).toMatchObject({ code: "unavailable", message: naming(hung.pid, "ptygate stop") });
    expect(stop).toMatchObject({ code: 0, stdout: naming(hung.pid, "SIGKILL") });
    expect(lives(hung.pid)).toBe(false);
    expect(await slow).toMatchObject({ status: "done", output: "woke" });
  },
);

describeOnService.concurrent("a service that is hung or outdated", () => {
  test("is named, and is never ended by a client or a signal of stop's", async () => {
    const build = packageCopy();
    const { alice, root, running } = await serviceHost(ROLES, { build });
    const { pid } = running.service;
    const named = (what) => expect.stringMatching(new RegExp(`process ${pid}\\b.*${what}.*systemctl restart ptygate`));
    await whilePaused(pid, async () => {
      const [status, stop] = await Promise.all([alice.cli("status"), root.cli("stop")]);
      expect(status).toMatchObject({ code: 1, stdout: named("not responding") });
      expect(stop).toMatchObject({ code: 1, stderr: named("not responding") });
    });

    rmSync(join(build, "dist/sandbox"), { recursive: true });
    const { run } = await alice.agent();
    expect(await run("true")).toMatchObject({ code: "unavailable", message: named("is outdated") });
    expect(await alice.json("status")).toMatchObject({ pid, problems: [{ detail: named("is outdated") }] });
  });
});
