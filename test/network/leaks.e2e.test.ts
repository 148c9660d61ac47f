import { once } from "node:events";
import { constants } from "node:os";
import { expect, test, vi } from "vitest";
import { locationsOf } from "../../src/common/locations.js";
import { recordedPid } from "../../src/daemon/daemon-process.js";
import { describeInLab, LAB_SETUPS, proxiesOf, sharedLab } from "../support/network/lab.js";
import { DNS_ADDRESS, MACHINE_ADDRESS } from "../support/network/mock-internet.js";

const lab = sharedLab();
const hello = (_request, response) => response.end("hello");
const UNATTENDED = "approval.unattended = true\n";

/** Prints each way of sending that did not fail. */
const SENDER = `
import ctypes, socket, struct, sys, threading
v4, v6, dns, local = sys.argv[1:5]
def attempt(name, work):
    try: work(); print(name)
    except OSError: pass
def stream(family, host, port=80, protocol=0): socket.socket(family, socket.SOCK_STREAM, protocol).connect((host, port))
def datagram(family, host, port, data=b"secret"): socket.socket(family, socket.SOCK_DGRAM).sendto(data, (host, port))
attempt("name", lambda: socket.create_connection(("secret.evil.test", 80)))
attempt("ipv4", lambda: stream(socket.AF_INET, v4))
attempt("ipv6", lambda: stream(socket.AF_INET6, v6))
attempt("mapped", lambda: stream(socket.AF_INET6, "::ffff:" + v4))
attempt("mptcp", lambda: stream(socket.AF_INET, v4, protocol=262))
attempt("local", lambda: stream(socket.AF_INET, "127.0.0.1", int(local)))
attempt("dns over tcp", lambda: stream(socket.AF_INET, dns, 53))
attempt("fast open", lambda: socket.socket().sendto(b"secret", socket.MSG_FASTOPEN, (v4, 80)))

# Another thread swaps the address of a server inside for the host's, while the supervisor looks at it.
server = socket.create_server(("127.0.0.1", 0), backlog=4096)
pack = lambda host, port: struct.pack("=H", socket.AF_INET) + struct.pack("!H4s8x", port, socket.inet_aton(host))
inside, outside = pack(*server.getsockname()), pack(v4, 80)
address, is_racing = ctypes.create_string_buffer(inside, 16), True
def swap():
    while is_racing:
        for value in (outside, inside): ctypes.memmove(address, value, 16)
threading.Thread(target=swap).start()
for _ in range(300):
    with socket.socket() as one: ctypes.CDLL(None).connect(one.fileno(), address, 16)
is_racing = False

if len(sys.argv) > 5:
    attempt("udp", lambda: datagram(socket.AF_INET, v4, 9000))
    attempt("udp6", lambda: datagram(socket.AF_INET6, v6, 9000))
    attempt("dns", lambda: datagram(socket.AF_INET, dns, 53, b"\\0\\1\\1\\0\\0\\1" + bytes(6) + b"\\6secret\\4test\\0\\0\\20\\0\\1"))
`;

describeInLab.each(LAB_SETUPS)("under $sandbox, as $who", (setup) => {
  test("a script reaches no unlisted destination", async () => {
    const { host, user, machine, log, packetCounts } = await lab();
    const { address, address6, http } = host("evil.test", { aliases: ["secret.evil.test"] });
    await http(hello);
    const port = await machine.http(hello, 0);
    const agent = await user({ ...setup, policy: UNATTENDED, files: { "send.py": SENDER } }).connect();
    const before = packetCounts();
    const udp = setup.sandbox === "bubblewrap" ? "udp" : "";
    const command = `python3 send.py ${address} ${address6} ${DNS_ADDRESS} ${port} ${udp}`;
    expect(await agent.run(command, { wait_ms: 60_000 })).toMatchObject({ exit_code: 0, output: "" });
    expect([log, packetCounts()]).toEqual([[], before]);
  });
});

describeInLab("under Landlock, where the supervisor connects for a program,", () => {
  const PRELUDE = `
import socket, sys, threading
port = int(sys.argv[1])
def fetch(client, host):
    try: client.connect((host, port)); client.send(b"GET / HTTP/1.0\\r\\n\\r\\n"); client.settimeout(0.2); client.recv(1)
    except OSError: pass
`;

  test.each([
    [
      "an unspecified address, which the kernel replaces by the source",
      `
server = socket.create_server(("::1", port), family=socket.AF_INET6)
client = socket.socket(socket.AF_INET6); client.bind(("::ffff:127.0.0.1", 0)); fetch(client, "::")`,
    ],
    [
      "a listen that fails on its port",
      `
decoy = socket.socket(socket.AF_INET6, socket.SOCK_DGRAM); decoy.bind(("::", port))
for _ in range(10):
    try: decoy.listen()
    except OSError: fetch(socket.socket(), "127.0.0.1")`,
    ],
  ])("a service on this machine does not pass for its own server by %s", async (_way, script) => {
    const { user, machine, log } = await lab();
    const port = await machine.at("127.0.0.1").http(hello, 0);
    const site = user({ sandbox: "landlock", policy: UNATTENDED, files: { "send.py": PRELUDE + script } });
    const result = await (await site.connect()).run(`python3 send.py ${port}`, { wait_ms: 60_000 });
    expect([result.exit_code, result.output, log]).toEqual([0, "", []]);
  });

  test("it cannot share the port of a service on this machine", async () => {
    const listen = 'import socket; server = socket.create_server(("127.0.0.1", 8311), reuse_port=True)';
    const files = { "listen.py": listen, "serve.py": `${listen}; print(flush=True); input()` };
    const site = (await lab()).user({ sandbox: "landlock", files });
    await once(site.spawn("python3", "serve.py").stdout, "data");
    expect((await (await site.connect()).run("python3 listen.py")).output).toContain("Address already in use");
  });

  // The proxy gives no token to a port that it knows an agent's server to have.
  test("it has no server that the proxy does not know of", async () => {
    const script = `
import socket
tied = socket.socket(); tied.setsockopt(socket.SOL_SOCKET, socket.SO_BINDTODEVICE, b"lo")
tied.bind(("127.0.0.1", 0)); tied.listen()
servers = [tied]
try:
    while len(servers) < 300: servers.append(socket.create_server(("127.0.0.1", 0)))
except OSError as error: print(len(servers), error.errno)
print(socket.socket().connect_ex(tied.getsockname()))`;
    const site = (await lab()).user({ sandbox: "landlock", files: { "many.py": script } });
    const { output } = await (await site.connect()).run("python3 many.py", { wait_ms: 60_000 });
    expect(output).toBe(`256 ${constants.errno.EMFILE}\n0`);
  });

  test("it does not lend root's capabilities", async () => {
    const script = "import socket; print(socket.socket(socket.AF_NETLINK, socket.SOCK_RAW).connect_ex((0, 1)))";
    const site = (await lab()).user({ sandbox: "landlock", isRoot: true, files: { "group.py": script } });
    expect(await (await site.connect()).run("python3 group.py")).toMatchObject({ output: `${constants.errno.EPERM}` });
  });
});

describeInLab("an allowed name", () => {
  test("cannot lead to a local or link-local address", async () => {
    const { user, machine, answer, log } = await lab();
    const port = await machine.at("0.0.0.0").http(hello, 0);
    const agent = await user({ policy: 'network.allow = ["*.rebind.test"]' }).connect();
    const targets = ["127.0.0.1", "0.0.0.0", "169.254.7.7", "::1", "::ffff:7f00:1", "fe80::1", MACHINE_ADDRESS];
    for (const [at, address] of targets.entries()) {
      answer(`n${at}.rebind.test`, [address]);
      const { status, rule } = await agent.run(`curl -sS n${at}.rebind.test:${port}`);
      expect([address, status, rule]).toEqual([address, "denied", "judge.local-name"]);
    }
    expect(log.filter(({ kind }) => kind !== "dns")).toEqual([]);
  });

  test("cannot lead over TLS to another site at its address", async () => {
    const { host, user, log } = await lab();
    await host("front.test", { aliases: ["behind.test"] }).https(hello);
    const site = user({ policy: 'network.allow = ["front.test"]' });
    const agent = await site.connect();
    const result = await agent.run("curl -sS --connect-to behind.test:443:front.test:443 https://behind.test");
    expect(result).toMatchObject({ status: "denied", message: expect.stringContaining("another site, behind.test") });
    expect(log.filter(({ kind }) => kind === "http")).toEqual([]);
    expect(site.records()).toContainEqual(expect.objectContaining({ host: "front.test", decision: "deny" }));
    expect(await agent.run("curl -sS https://FRONT.test.")).toMatchObject({ output: "hello" });
  });

  test.each(["pypi.org", "mirror.test"])(
    "that is allowed by default, %s, gets no request for another site",
    async (name) => {
      const { host, user, log } = await lab();
      await host(name).http(hello);
      const agent = await user({ homeFiles: { ".npmrc": "registry=http://mirror.test/\n" } }).connect();
      const { output } = await agent.run(`curl -sS ${name} --next -H 'Host: behind.test' ${name} --next ${name}`);
      expect(output).toMatch(/^hello.*names another host.*\nhello$/s);
      expect(log.flatMap(({ headers }) => headers?.host ?? [])).toEqual([name, name]);
    },
  );

  test.each(["bubblewrap", "landlock"])("is judged by name under %s, also if /etc/hosts has it", async (sandbox) => {
    const { host, user, machine, answer } = await lab();
    const { address, http } = host(`${sandbox}.hosts.test`);
    await http(hello);
    answer(`${sandbox}.hosts.test`, undefined);
    machine.addToHostsFile(address, `${sandbox}.hosts.test`);
    const agent = await user({ sandbox, policy: 'network.allow = ["*.hosts.test"]' }).connect();
    expect(await agent.run(`curl -sS ${sandbox}.hosts.test`)).toMatchObject({ output: "hello" });
  });
});

describeInLab("when a part of the gate is gone", () => {
  const POLLER = `
import os, socket, time
while not os.path.exists("stop"):
    try: socket.create_connection(("site.test", 80)).close(); state = "up"
    except OSError: state = "down"
    open(state, "w").close(); time.sleep(0.02)
`;

  test("nothing connects from tmux without a daemon, and the next one carries on", async () => {
    const { host, user, machine, log } = await lab();
    await host("site.test").http(hello);
    const site = user({ policy: 'network.allow = ["site.test"]', files: { "poll.py": POLLER, "index.html": "page" } });
    const agent = await site.connect();
    const { terminal } = await agent.call("terminal_open", { backend: "tmux" });
    await agent.run("python3 -m http.server 8301 2>/dev/null & python3 poll.py &", { terminal });
    const isServed = async () => expect((await site.sh("curl -sS localhost:8301")).stdout).toBe("page");
    await vi.waitFor(isServed, 30_000);
    await vi.waitUntil(() => site.has("up"), 30_000);
    await agent.client.close();
    process.kill(recordedPid(locationsOf(site.env)), "SIGKILL");
    await vi.waitUntil(() => site.has("down"), 30_000);
    await site.sh("rm -f down up");
    log.length = 0;
    await vi.waitUntil(() => site.has("down"), 30_000);
    expect([site.has("up"), log]).toEqual([false, []]);
    await expect(machine.connect(8301)).rejects.toThrow();

    await site.connect();
    await vi.waitUntil(() => site.has("up"), 30_000);
    await vi.waitFor(isServed, 30_000);
  });

  test("a proxy that has died is started again, and the agent is told", async () => {
    const { host, user } = await lab();
    await host("site.test").http(hello);
    const site = user({ policy: 'network.allow = ["site.test"]' });
    const agent = await site.connect();
    await agent.run("curl -sS site.test");
    process.kill(proxiesOf(site)[0].pid, "SIGKILL");
    await vi.waitFor(async () => expect((await agent.run("true")).hint).toContain("ended unexpectedly"), 30_000);
    expect(await agent.run("curl -sS site.test")).toMatchObject({ output: "hello" });
  });
});
