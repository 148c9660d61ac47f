import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, rmSync, statSync } from "node:fs";
import { connect as connectSocket } from "node:net";
import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { descendsFrom } from "../../src/identity/process-ancestry.js";
import { humanSocketIn } from "../support/daemon/operator.js";
import { SDKS, SOURCES, site, transcript } from "../support/daemon/site.js";
import { collector } from "../support/peers/collector.js";
import { killWhole, whilePaused } from "../support/processes.js";
import { writeFiles } from "../support/scratch.js";

/** Resolves when the daemon's process has ended, which closes every connection to it. */
async function onDaemonGone(gate) {
  const socket = connectSocket(join(gate, "run/human.sock")).on("error", () => {});
  await once(socket, "connect");
  return { gone: new Promise((resolve) => socket.resume().once("close", resolve)) };
}

const statusAt = (gate) => humanSocketIn(join(gate, "run"))("status");

const request = (id, method, params) => `${JSON.stringify({ jsonrpc: "2.0", id, method, params })}\n`;
const initialize = (capabilities = {}) =>
  request(1, "initialize", { protocolVersion: "2025-06-18", capabilities, clientInfo: { name: "test", version: "1" } });
const toolCall = (id, name, args) => request(id, "tools/call", { name, arguments: args });

test.concurrent("clients that start at the same moment get one daemon", async () => {
  const { connect, gate, records } = site();
  const agents = await Promise.all(Array.from({ length: 4 }, () => connect()));
  await Promise.all(agents.map(({ run }) => run("true")));
  const shells = (await agents[0].call("terminal_list")).terminals.map(({ pid }) => pid);
  const { pid, clients } = await statusAt(gate);
  expect(shells.map((shell) => descendsFrom(shell, pid))).toEqual([true, true, true, true]);
  expect(clients).toHaveLength(4);
  expect(records().filter(({ type }) => type === "daemon")).toHaveLength(1);
});

describe.concurrent.each(SDKS)("with SDK %s", (sdk) => {
  test("a daemon that dies gives a clear error, and the next call starts a new one over its stale socket", async () => {
    const { connect, gate, cli, has } = site({ files: SOURCES });
    const onDialog = () => ({ action: "accept", content: { decision: "approve" } });
    const { run, call, confirm } = await connect({ sdk, onDialog });
    await run("sleep 100", { wait_ms: 0 });
    const { pid } = await statusAt(gate);
    const waiting = call("terminal_read", { wait_ms: 50_000 });
    await call("terminal_list");
    process.kill(pid, "SIGKILL");
    expect(await waiting).toMatchObject({ code: "unavailable", message: expect.stringContaining("daemon stopped") });

    expect(await confirm(await run("rm -rf src"))).toMatchObject({ status: "done" });
    expect(has("src")).toBe(false);
    expect((await statusAt(gate)).pid).not.toBe(pid);
    await cli(["stop"]);
    expect((await cli(["audit", "verify"])).code).toBe(0);
  });
});

test.concurrent("a call that a dead daemon never got goes to the next, and one that it did get is not repeated", async ({
  expect,
}) => {
  const { start, gate, workspace } = site();
  const relay = start([]);
  const replies = transcript();
  relay.stdout.setEncoding("utf8").on("data", replies.add);
  relay.stdin.write(initialize());
  relay.stdin.write(toolCall(2, "terminal_run", { command: "echo first >> ran; sleep 100", wait_ms: 50_000 }));
  const ran = () => existsSync(join(workspace, "ran")) && readFileSync(join(workspace, "ran"), "utf8");
  await expect.poll(ran, { timeout: 60_000 }).toBe("first\n");
  const { pid } = await statusAt(gate);
  // In this order the relay reads the call before it notices that the daemon has died.
  await whilePaused(relay.pid, async () => {
    await new Promise((sent) =>
      relay.stdin.write(toolCall(3, "terminal_run", { command: "echo second >> ran" }), sent),
    );
    await killWhole(pid);
  });
  const reply = async () => JSON.parse((await replies.next(/.*"structuredContent".*\n/))[0]);
  const cutOff = { code: "unavailable", message: expect.stringContaining("may have run in part") };
  expect(await reply()).toMatchObject({ id: 2, result: { structuredContent: cutOff } });
  expect(await reply()).toMatchObject({ id: 3, result: { structuredContent: { status: "done" } } });
  expect(ran()).toBe("first\nsecond\n");
});

test.concurrent("an answer to a dead daemon's dialog approves nothing in the next", async () => {
  const { start, gate, has } = site({ files: { ...SOURCES, "docs/a.md": "" } });
  const relay = start([]);
  const replies = transcript();
  relay.stdout.setEncoding("utf8").on("data", replies.add);
  relay.stdin.write(initialize({ elicitation: {} }));
  async function dialogFor(command, id) {
    relay.stdin.write(toolCall(id, "terminal_run", { command }));
    const [, approval_id] = await replies.next(/"approval_id":"([^"]+)".*\n/);
    relay.stdin.write(toolCall(id + 1, "confirm_dangerous_command", { approval_id }));
    return JSON.parse((await replies.next(/.*elicitation\/create.*\n/))[0]).id;
  }
  const answer = (id, decision) =>
    relay.stdin.write(
      `${JSON.stringify({ jsonrpc: "2.0", id, result: { action: "accept", content: { decision } } })}\n`,
    );

  const old = await dialogFor("rm -rf docs", 2);
  process.kill((await statusAt(gate)).pid, "SIGKILL");
  await replies.next(/daemon stopped.*\n/);
  const current = await dialogFor("rm -rf src", 4);
  answer(old, "approve");
  answer(current, "deny");
  expect((await replies.next(/"status":"(\w+)"/))[1]).toBe("denied");
  expect([has("docs"), has("src")]).toEqual([true, true]);
});

test.concurrent("stdout carries JSON-RPC alone, over a daemon's start, a warning, garbage and noise", async () => {
  const { start } = site({ files: { ".ptygate/policy.toml": 'level = "off"' } });
  const relay = start([]);
  const [stdout, stderr] = [transcript(), transcript()];
  relay.stdout.setEncoding("utf8").on("data", stdout.add);
  relay.stderr.setEncoding("utf8").on("data", stderr.add);
  relay.stdin.write(`${initialize()}not json\n${toolCall(2, "terminal_run", { command: "echo noise\u2028 >&2" })}`);
  await stdout.next(/noise.*\n/s);
  relay.stdin.end();
  expect(await once(relay, "close")).toEqual([0, null]);
  expect(stderr.all()).toContain("trust");
  const messages = stdout.all().trim().split("\n").map(JSON.parse);
  expect(messages.map(({ jsonrpc }) => jsonrpc)).toEqual(["2.0", "2.0", "2.0"]);
});

test.concurrent("a signal opens no debugger in the daemon or the relay", async () => {
  const { start, cli, gate } = site();
  const relay = start([]);
  const [stdout, stderr] = [transcript(), transcript()];
  relay.stdout.setEncoding("utf8").on("data", stdout.add);
  relay.stderr.setEncoding("utf8").on("data", stderr.add);
  relay.stdin.write(initialize());
  await stdout.next(/serverInfo.*\n/);
  for (const pid of [relay.pid, (await statusAt(gate)).pid]) process.kill(pid, "SIGUSR1");
  relay.stdin.write(toolCall(2, "terminal_run", { command: "echo $((40 + 2))" }));
  await stdout.next(/"output":"42".*\n/);
  relay.stdin.end();
  await once(relay, "close");
  await cli(["stop"]);
  expect(stderr.all() + readFileSync(join(gate, "daemon.log"), "utf8")).not.toMatch(/debugger|inspector/i);
});

test.concurrent("sockets and state are private, also under a path too long for a socket's address", async () => {
  const { connect, gate } = site({ gateName: "long-".repeat(30) });
  expect(await (await connect()).run("echo ok")).toMatchObject({ output: "ok" });
  // Listed again if a temporary file is renamed meanwhile.
  const files = await vi.waitFor(() =>
    ["", ...readdirSync(gate, { recursive: true })].map((name) => ({ name, mode: statSync(join(gate, name)).mode })),
  );
  expect(files.map(({ name }) => name)).toEqual(expect.arrayContaining(["run/agent.sock", "run/human.sock"]));
  expect(files.filter(({ name, mode }) => !name.endsWith(".pub") && mode & 0o077)).toEqual([]);
});

test.concurrent("without PTYGATE_HOME, files go to the XDG folders", async () => {
  const { connect, home } = site({ env: { PTYGATE_HOME: "" } });
  writeFiles(home, { ".config/ptygate/policy.toml": 'level = "low"' });
  expect(await (await connect()).call("policy_check", { command: "ls" })).toMatchObject({ level: "low" });
  expect(existsSync(join(home, ".local/state/ptygate/audit"))).toBe(true);
});

test.concurrent("one client's variables reach neither the daemon nor another's shell", async () => {
  const { connect, gate } = site();
  const first = await connect({ env: { ONLY_FIRST: "mine" } });
  const second = await connect();
  expect((await first.run("echo $ONLY_FIRST")).output).toBe("mine");
  expect((await second.run("echo $ONLY_FIRST")).output).toBe("");
  expect(readFileSync(`/proc/${(await statusAt(gate)).pid}/environ`, "utf8")).not.toContain("ONLY_FIRST");
});

test.concurrent("daemon-wide settings in a client's variables reach the daemon that it starts, and no other's shell", async () => {
  const sink = await collector();
  const { connect, gate } = site();
  const daemonWide = {
    PTYGATE_APPROVAL_DESKTOP: "false",
    PTYGATE_APPROVAL_WEBHOOK: `${sink.url}/hook`,
    PTYGATE_AUDIT_FORWARD_URL: sink.url,
    PTYGATE_AUDIT_RETAIN_DAYS: "400",
    PTYGATE_AUDIT_ROTATE_BYTES: "4096",
    PTYGATE_CONSOLE_LISTEN: "127.0.0.1:0",
  };
  await connect({ env: { ...daemonWide, PTYGATE_LEVEL: "low", PTYGATE_APPROVAL_UNATTENDED: "true" } });
  expect((await (await connect()).run('echo "[$PTYGATE_AUDIT_FORWARD_URL]"')).output).toBe("[]");
  await sink.until(() => sink.taken.includes('"outcome"'));
  const variables = readFileSync(`/proc/${(await statusAt(gate)).pid}/environ`, "utf8").split("\0");
  expect(variables.filter((variable) => /^PTYGATE_(?!HOME=)/.test(variable)).sort()).toEqual(
    Object.entries(daemonWide).map((entry) => entry.join("=")),
  );
});

test.concurrent("an invalid daemon-wide variable starts no daemon, which would keep it", async () => {
  const { cli, json } = site();
  const { code, stderr } = await cli(["run", "--", "true"], { env: { PTYGATE_AUDIT_RETAIN_DAYS: "a year" } });
  expect([code === 0, stderr]).toEqual([false, expect.stringContaining("PTYGATE_AUDIT_RETAIN_DAYS")]);
  expect(await json("status")).toMatchObject({ running: false });
});

test.concurrent("a daemon whose sockets are deleted exits, so that a new one can start", async () => {
  const { connect, gate } = site();
  const { run } = await connect();
  await run("true");
  const { gone } = await onDaemonGone(gate);
  rmSync(join(gate, "run/agent.sock"));
  await gone;
  expect(await (await connect()).run("echo ok")).toMatchObject({ output: "ok" });
});

test.concurrent("serve runs in the foreground, alone, until stop", async () => {
  const { start, cli, gate, connect } = site();
  expect(await cli(["status"])).toMatchObject({ code: 1 });
  const daemon = start(["serve"]);
  const log = transcript();
  daemon.stderr.setEncoding("utf8").on("data", log.add);
  const exited = once(daemon, "close");
  await log.next(/listening/);
  expect(await cli(["serve"])).toMatchObject({ code: 1, stderr: expect.stringContaining("already running") });
  const { run, call } = await connect();
  await run("true");
  const [{ pid: shell }] = (await call("terminal_list")).terminals;
  expect(await statusAt(gate)).toMatchObject({ pid: daemon.pid, terminals: 1 });
  expect((await cli(["stop"])).code).toBe(0);
  expect(await exited).toEqual([0, null]);
  expect(existsSync(`/proc/${shell}`)).toBe(false);
  expect((await cli(["stop"])).code).toBe(0);
});
