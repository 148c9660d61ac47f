// An allowed connection behaves as it would outside.
import { execFileSync } from "node:child_process";
import { createHash, randomBytes } from "node:crypto";
import { readdirSync, readFileSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { onCleanup } from "../support/cleanup.js";
import { describeInLab, proxiesOf, sharedLab } from "../support/network/lab.js";

const lab = sharedLab();

async function python(sandbox, script) {
  const policy = 'network.allow = ["*.test"]';
  const site = (await lab()).user({ sandbox, policy, files: { "job.py": `import socket\n${script}` } });
  const agent = await site.connect();
  return { site, result: await agent.run("python3 job.py", { wait_ms: 60_000 }) };
}

/** Drops what is sent to the host, until the returned function is called. */
function silence({ address, program }) {
  function route(verb) {
    const { command, args, env } = program("root", ["ip", "route", verb, "blackhole", address, "table", "local"]);
    execFileSync(command, args, { env });
  }
  let isSilent = true;
  const restore = () => {
    if (isSilent) route("del");
    isSilent = false;
  };
  route("add");
  onCleanup(restore);
  return restore;
}

describeInLab("a bulk transfer", () => {
  test("moves to another thread with every byte in order, and still ends with a half-close or a reset", async () => {
    const { tcp } = (await lab()).host("echo-bulk.test", { addresses: ["203.0.113.230"] });
    await tcp(7000, (socket) => socket.on("error", () => {}).pipe(socket), { allowHalfOpen: true });
    await tcp(7001, (socket) => socket.on("data", () => socket.bytesRead > 3e7 && socket.resetAndDestroy()));
    const { result, site } = await python(
      "bubblewrap",
      `
import hashlib, os, threading
def echo():
    connection, sent, received = socket.create_connection(("echo-bulk.test", 7000)), hashlib.md5(), hashlib.md5()
    def send():
        for _ in range(300):
            block = os.urandom(100_001); sent.update(block); connection.sendall(block)
        connection.shutdown(socket.SHUT_WR)
    threading.Thread(target=send).start()
    while block := connection.recv(1 << 20): received.update(block)
    return sent.digest() == received.digest()
print([echo() for _ in range(3)])
connection = socket.create_connection(("echo-bulk.test", 7001))
try:
    while True: connection.sendall(bytes(1 << 20))
except ConnectionError: print("reset")`,
    );
    expect(result.output).toBe("[True, True, True]\nreset");
    const [{ pid }] = proxiesOf(site);
    const niceness = (tid) => readFileSync(`/proc/${pid}/task/${tid}/stat`, "utf8").split(") ")[1].split(" ")[16];
    expect(new Set(readdirSync(`/proc/${pid}/task`).map(niceness)).size).toBe(2);
    const connections = () => readFileSync(`/proc/${pid}/net/tcp`, "utf8").match(/:1B5[89] 0[18] /g) ?? [];
    await vi.waitFor(() => expect(connections()).toEqual([]), 30_000);
  });
});

describeInLab.each(["bubblewrap", "landlock"])("under %s", (sandbox) => {
  test("a closed port is refused and an unknown name fails, in the call itself", async () => {
    (await lab()).host("closed.test");
    const { result } = await python(
      sandbox,
      `
for timeout in (None, 60):
    for host in ("closed.test", "unknown.test"):
        try: socket.create_connection((host, 81), timeout)
        except OSError as error: print(error.strerror)`,
    );
    expect(result.output).toBe(Array(2).fill("Connection refused\nNo route to host").join("\n"));
    expect(result.hint).toContain("unknown.test is allowed, but this machine cannot resolve it");
  });

  test("data arrives whole in both directions, after a half-close, and a reset stays a reset", async () => {
    const { tcp } = (await lab()).host("bulk.test");
    const data = randomBytes(20_000_000);
    const echoAtEnd = async (socket) => {
      const chunks = [];
      socket.write(data);
      socket.on("data", (chunk) => chunks.push(chunk)).on("end", () => socket.end(Buffer.concat(chunks)));
    };
    await tcp(7000, echoAtEnd, { allowHalfOpen: true });
    await tcp(7001, (socket) => socket.once("data", () => socket.resetAndDestroy()));
    const { result } = await python(
      sandbox,
      `
import hashlib
connection = socket.create_connection(("bulk.test", 7000))
reader = connection.makefile("rb")
connection.sendall(b"x" + reader.read(${data.length})); connection.shutdown(socket.SHUT_WR)
print(hashlib.sha256(reader.read()[1:]).hexdigest())
connection = socket.create_connection(("bulk.test", 7001)); connection.send(b"x")
try: connection.recv(1)
except OSError as error: print(error.strerror)`,
    );
    expect(result.output).toBe(`${createHash("sha256").update(data).digest("hex")}\nConnection reset by peer`);
  });

  test("a host that does not answer meets the program's own timeout, and is reached once it does", async () => {
    const { host } = await lab();
    const slow = host(`slow-${sandbox}.test`, { addresses: [`203.0.113.${sandbox.length + 230}`] });
    await slow.tcp(7000, (socket) => socket.on("error", () => {}).end("hello"));
    const restore = silence(slow);
    await host("signal.test").tcp(7000, (socket) => {
      restore();
      socket.end();
    });
    const { result } = await python(
      sandbox,
      `
import select, signal
target = ("${slow.name}", 7000)
try: socket.create_connection(target, 0.1)
except TimeoutError: print("timed out")
def ring(*_): raise TimeoutError
signal.signal(signal.SIGALRM, ring); signal.setitimer(signal.ITIMER_REAL, 0.1)
try: socket.create_connection(target)
except TimeoutError: print("rang")
connection = socket.socket(); connection.setblocking(False); connection.connect_ex(target)
print(select.select([], [connection], [], 0)[1])
socket.create_connection(("signal.test", 7000))
select.select([], [connection], []); connection.setblocking(True); print(connection.recv(5))`,
    );
    expect(result.output).toBe("timed out\nrang\n[]\nb'hello'");
  });

  test("threads connect at once, and a storm of signals fails no connect, bind or listen", async () => {
    await (await lab()).host("echo.test").tcp(7000, (socket) => socket.on("error", () => {}).pipe(socket));
    const { result } = await python(
      sandbox,
      `
import concurrent.futures, signal
def echo(number):
    with socket.create_connection(("echo.test", 7000)) as connection:
        connection.sendall(b"%d" % number); return int(connection.recv(10)) == number
print(all(concurrent.futures.ThreadPoolExecutor(32).map(echo, range(300))))
signal.signal(signal.SIGUSR1, lambda *_: None)
import os
if (child := os.fork()) == 0:
    import time
    while True: os.kill(os.getppid(), signal.SIGUSR1); time.sleep(0.001)
print(all(echo(number) and socket.create_server(("127.0.0.1", 0)) for number in range(200)))
os.kill(child, signal.SIGKILL); os.waitpid(child, 0)`,
    );
    expect(result.output).toBe("True\nTrue");
  });
});
