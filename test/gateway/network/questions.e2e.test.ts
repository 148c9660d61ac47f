import { readFileSync } from "node:fs";
import { stringify } from "smol-toml";
import { expect, test, vi } from "vitest";
import { MOCK } from "../../support/daemon/upstream.js";
import { describeInLab, LAB_SETUPS, sharedLab } from "../../support/network/lab.js";

const lab = sharedLab();
const hello = (_request, response) => response.end("hello");
const connectionsIn = (site) => site.records().filter(({ type }) => type === "connection");

describeInLab.each(LAB_SETUPS)("under $sandbox, as $who", (setup) => {
  test("an unlisted host holds its program, and an approval lasts for that command", async () => {
    const { host, user, log } = await lab();
    await host("listed.test").https(hello);
    await host("other.test").https(hello);
    const site = user({ ...setup, policy: 'network.allow = ["listed.test"]', files: { "get.sh": 'curl -sS "$1"\n' } });
    const agent = await site.connect();
    const stage = setup.sandbox === "landlock" ? "tcp" : "network";
    const first = await agent.run("sh get.sh https://listed.test");
    expect(first).toMatchObject({ output: "hello", enforcement: ["text", "exec", "sandbox", stage] });
    expect(first.warning?.includes("UDP")).toBe(stage === "tcp" || undefined);

    log.length = 0;
    const command = "sh get.sh https://other.test; sh get.sh https://other.test";
    const held = await agent.run(command);
    expect(held).toMatchObject({ status: "needs_approval", message: expect.stringContaining("other.test:443") });
    expect(await site.approvals()).toMatchObject([
      { argv: ["curl", "-sS", "https://other.test"], started_by: command },
    ]);
    expect(log).toEqual([]);
    await site.approve(held);
    expect(await agent.confirm(held)).toMatchObject({ status: "done", output: "hellohello" });

    log.length = 0;
    const again = await agent.run(command);
    await site.deny(again);
    const denied = await agent.confirm(again);
    expect(denied).toMatchObject({
      status: "denied",
      exit_code: 7,
      message: expect.stringContaining("other.test:443"),
    });
    expect(log).toEqual([]);
  });
});

describeInLab("the network gate", () => {
  test("asks about a bare address and a service on this machine, but not about a closed port", async () => {
    const { host, user, machine, log } = await lab();
    const { address, address6, http } = host("site.test");
    await http(hello);
    const port = await machine.http(hello, 0);
    const site = user({ policy: 'network.allow = ["site.test"]' });
    const agent = await site.connect();
    for (const [target, rule] of [
      [address, "judge.bare-address"],
      [`[${address6}]`, "judge.bare-address"],
      [`[::ffff:${address}]`, "judge.bare-address"],
      [`localhost:${port}`, "judge.local-service"],
      [`0.0.0.0:${port}`, "judge.local-service"],
    ]) {
      log.length = 0;
      const held = await agent.run(`curl -sS 'http://${target}'`);
      expect([target, held.rule, log]).toEqual([target, rule, []]);
      await site.approve(held);
      expect(await agent.confirm(held)).toMatchObject({ output: "hello" });
    }
    const before = connectionsIn(site).length;
    const closed = await agent.run("(exec 3<>/dev/tcp/127.0.0.1/9)");
    expect(closed).toMatchObject({ status: "done", output: expect.stringContaining("Connection refused") });
    expect(connectionsIn(site)).toHaveLength(before);
  });

  test("follows deny entries and rules on host, port and program, and names the host", async () => {
    const { host, user } = await lab();
    const { address, http } = host("a.corp.test");
    await http(hello);
    await host("b.corp.test").http(hello);
    await host("c.corp.test").http(hello);
    const rule = {
      id: "site.no-python",
      decision: "deny",
      reason: "No.",
      host: "c.corp.test",
      port: 80,
      program: "python*",
    };
    const network = { allow: ["*.corp.test"], deny: ["b.corp.test", `${address}/32`] };
    const agent = await user({ policy: stringify({ network, rule: [rule] }) }).connect();
    for (const name of ["a.corp.test", "b.corp.test"]) {
      const message = expect.stringContaining(`${name}:80`);
      expect(await agent.run(`curl -sS ${name}`)).toMatchObject({ status: "denied", rule: "network.deny", message });
    }
    expect(await agent.run("curl -sS c.corp.test")).toMatchObject({ output: "hello" });
    const python = `python3 -c 'import socket; socket.create_connection(("c.corp.test", 80))'`;
    expect(await agent.run(python)).toMatchObject({ status: "denied", rule: "site.no-python" });
  });

  test("at level high reaches only what the policy lists, even for an approved command", async () => {
    const { host, user, log } = await lab();
    await host("listed.test").https(hello);
    await host("github.com").https(hello);
    const site = user({ policy: 'level = "high"\nnetwork.allow = ["listed.test"]' });
    const agent = await site.connect();
    const held = await agent.run("curl -sS https://listed.test https://github.com");
    await site.approve(held);
    const message = expect.stringContaining("github.com:443");
    expect(await agent.confirm(held)).toMatchObject({
      status: "denied",
      output: expect.stringMatching(/hello/),
      message,
    });
    expect(new Set(log.map(({ host, name = host }) => name))).toEqual(new Set(["listed.test"]));
  });

  test("records a connection before it is made, and counts its repeats", async () => {
    const { host, user } = await lab();
    const site = user({ policy: 'network.allow = ["site.test"]' });
    await host("site.test").http((_request, response) => response.end(`${connectionsIn(site).length > 0} `));
    const agent = await site.connect();
    expect(await agent.run("for i in $(seq 20); do curl -sS site.test; done")).toMatchObject({
      output: "true ".repeat(20),
    });
    const records = connectionsIn(site);
    expect(records[0]).toMatchObject({
      host: "site.test",
      port: 80,
      argv: ["curl", "-sS", "site.test"],
      decision: "allow",
    });
    expect(records.length).toBeLessThan(10);
    expect(records.reduce((sum, { repeats = 1 }) => sum + repeats, 0)).toBe(20);
  });

  test("merges a flood of questions, and stops asking after a few denials", async () => {
    const { host, user } = await lab();
    await host("same.test").http(hello);
    const site = user();
    const agent = await site.connect();
    const held = await agent.run("(for i in $(seq 20); do curl -sS same.test & done; wait)");
    await site.approve(held);
    expect(await agent.confirm(held)).toMatchObject({ status: "done", output: "hello".repeat(20) });

    await agent.run("(for i in $(seq 8); do { curl -s host$i.test; echo ended; } & done; wait; curl -s last.test)");
    await vi.waitFor(
      () => expect(connectionsIn(site).filter(({ decision }) => decision === "deny")).toHaveLength(3),
      30_000,
    );
    const waiting = await site.approvals();
    expect(waiting).toHaveLength(5);
    for (const request of waiting) await site.deny(request);
    expect(await agent.call("terminal_read", { wait_ms: 30_000 })).toMatchObject({ status: "denied" });
    expect(connectionsIn(site).filter(({ decision }) => decision === "ask")).toHaveLength(6);
  });

  test("keeps the log small under a port scan", async () => {
    const { user } = await lab();
    const site = user({ policy: 'network.deny = ["203.0.113.0/24"]' });
    const scan = `import socket; print({socket.socket().connect_ex(("203.0.113.9", port)) for port in range(1, 2001)})`;
    expect(await (await site.connect()).run(`python3 -c '${scan}'`, { wait_ms: 60_000 })).toMatchObject({
      output: "{13}",
    });
    const records = connectionsIn(site);
    expect(records.length).toBeLessThan(500);
    expect(records.reduce((sum, { repeats = 1 }) => sum + repeats, 0)).toBe(2000);
  });

  test.each(["curl -s other.test", `python3 -c 'import socket; socket.create_connection(("other.test", 80))'`])(
    "withdraws the request when Ctrl+C ends %s",
    async (command) => {
      const site = (await lab()).user();
      const agent = await site.connect();
      expect(await agent.run(command)).toMatchObject({ status: "needs_approval" });
      await agent.send({ keys: ["ctrl+c"] });
      await vi.waitFor(async () => expect(await site.approvals()).toEqual([]), 30_000);
      expect(await agent.run("echo next")).toMatchObject({ output: "next" });
    },
  );

  test("holds a stdio server's connection, and says why one failed at its start", async () => {
    const { host, user } = await lab();
    await host("api.test").http(hello);
    const early = 'require("net").connect(80, "api.test").on("error", () => process.exit(1))';
    const upstream = {
      mock: { command: "node", args: ["mock-server.mjs"] },
      early: { command: "node", args: ["-e", early] },
    };
    const site = user({
      policy: stringify({ upstream }),
      files: { "mock.json": "{}", "mock-server.mjs": readFileSync(MOCK, "utf8") },
    });
    const { client } = await site.connect();
    const call = (name, args) => client.callTool({ name, arguments: args });
    const held = await call("mock__start", { argv: ["curl", "-sS", "api.test"] });
    const request = JSON.parse(held.content[0].text);
    expect(request).toMatchObject({ status: "needs_approval", message: expect.stringContaining("api.test:80") });
    await site.approve(request);
    const reply = await call("confirm_dangerous_command", { approval_id: request.approval_id });
    expect(reply.content[0].text).toContain("hello");
    expect((await call("early__any", {})).content[0].text).toContain("did not let the server connect to api.test:80");
  });

  test("holds a stdio server's connections during a freeze, and forgets those that it gives up", async () => {
    const { host, user, log } = await lab();
    await host("api.test").http(hello);
    await host("later.test").http(hello);
    const job = `
import os, signal, socket, time
def ring(*_): raise TimeoutError
open("ready", "w").close()
while not os.path.exists("frozen"): time.sleep(0.02)
address = socket.gethostbyname("api.test")
signal.signal(signal.SIGALRM, ring); signal.alarm(1)
try: socket.create_connection((address, 80)); signal.alarm(0)
except TimeoutError: open("held", "w").close()
open("tried", "w").close()
socket.create_connection(("later.test", 80)); open("done", "w").close()`;
    const upstream = { mock: { command: "node", args: ["mock-server.mjs"] } };
    const site = user({
      policy: stringify({ upstream, network: { allow: ["*.test"] } }),
      files: { "mock.json": "{}", "mock-server.mjs": readFileSync(MOCK, "utf8"), "job.py": job },
    });
    const { client } = await site.connect();
    const argv = ["sh", "-c", "python3 job.py >/dev/null 2>&1 &"];
    await client.callTool({ name: "mock__start", arguments: { argv } });
    await vi.waitUntil(() => site.has("ready"), 30_000);
    expect(await site.cli(["freeze"])).toMatchObject({ code: 0 });
    await site.sh("touch frozen");
    await vi.waitUntil(() => site.has("tried"), 30_000);
    expect([site.has("held"), log]).toEqual([true, []]);
    await site.cli(["thaw"]);
    await vi.waitUntil(() => site.has("done"), 30_000);
    expect(connectionsIn(site).map(({ host }) => host)).toEqual(["later.test"]);
  });

  test('is absent with allow = ["*"], and says so', async () => {
    const { host, user, log } = await lab();
    const { address, http, udp } = host("any.test");
    await http(hello);
    await udp(9000);
    const agent = await user({ policy: 'network.allow = ["*"]' }).connect();
    const result = await agent.run(
      `node -e 'require("dgram").createSocket("udp4").send("x", 9000, "${address}", process.exit)'; curl -sS any.test`,
    );
    expect(result).toMatchObject({ output: "hello", enforcement: ["text", "exec", "sandbox"] });
    await vi.waitFor(() => expect(log).toContainEqual(expect.objectContaining({ kind: "udp" })), 30_000);
  });
});
