import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { Agent, request } from "node:http";
import { connect, createServer } from "node:net";
import { join } from "node:path";
import { expect, test } from "vitest";
import { listenConfigOf } from "../../../src/daemon/http/listen-config.js";
import { HttpServer } from "../../../src/daemon/http/server.js";
import { onCleanup, shared } from "../../support/cleanup.js";
import { httpGate, httpRequest, initialize, LISTEN, SOON } from "../../support/daemon/http-gate.js";
import { humanSocketIn } from "../../support/daemon/operator.js";
import { site } from "../../support/daemon/site.js";
import { lacks } from "../../support/programs.js";
import { scratchFolder } from "../../support/scratch.js";
import { soakSize } from "../../support/soak.js";

const sharedGate = shared(() => httpGate({ policy: 'url = "https://gate.example.com"\n' }));

test("each route accepts only its roles", async () => {
  const gate = await sharedGate();
  const statuses = async (token) => [
    await gate.statusFor(token),
    (await httpRequest(gate.at("/metrics"), { token })).status,
  ];
  const expected = { agent: [200, 403], approver: [403, 403], auditor: [403, 200], admin: [403, 200] };
  for (const [role, row] of Object.entries(expected))
    expect(await statuses(await gate.token(role, role)), role).toEqual(row);
  expect([await statuses(undefined), await statuses("ptg_wrong"), await statuses("a.b.c")].flat()).toEqual(
    Array(6).fill(401),
  );
  expect(gate.access("refused")).toContainEqual(expect.objectContaining({ subject: "token/admin", via: "http" }));
  expect((await httpRequest(gate.at("/"))).status).toBe(404);
  expect((await httpRequest(gate.url, { method: "PUT" })).status).toBe(405);
});

test("a refusal leads to the protected resource's metadata", async () => {
  const gate = await sharedGate();
  const headers = { Host: "gate.example.com" };
  const path = "/.well-known/oauth-protected-resource/mcp";
  expect((await httpRequest(gate.url, { headers, body: initialize })).headers["www-authenticate"]).toBe(
    `Bearer realm="ptygate", resource_metadata="https://gate.example.com${path}"`,
  );
  expect(JSON.parse((await httpRequest(gate.at(path), { headers })).body).resource).toBe(
    "https://gate.example.com/mcp",
  );
});

test("another name or another page's origin is refused, whatever the token", async () => {
  const gate = await sharedGate();
  const { token } = await gate.project();
  const { origin, port } = new URL(gate.url);
  const cases = [
    [{ Host: `localhost:${port}` }, 200],
    [{ Host: "gate.example.com", Origin: "https://gate.example.com" }, 200],
    [{ Origin: origin }, 200],
    [{ Host: `other.example:${port}` }, 403],
    [{ Host: `other.example@127.0.0.1:${port}` }, 403],
    [{ Host: "127.0.0.1.other.example" }, 403],
    [{ Origin: "https://other.example" }, 403],
    [{ Origin: "http://127.0.0.1:1" }, 403],
    [{ Origin: "null" }, 403],
  ];
  for (const [headers, status] of cases) {
    expect((await httpRequest(gate.url, { token, headers, body: initialize })).status, JSON.stringify(headers)).toBe(
      status,
    );
  }
});

test("a body that is too large is refused before it has arrived, and so is one that is not JSON", async () => {
  const gate = await sharedGate();
  const { token } = await gate.project();
  const limit = 2 * 1024 * 1024;
  for (const [length, bytes] of [
    [{ "Content-Length": 2 ** 32 }, 1],
    [{}, limit + 1],
  ]) {
    const sent = request(gate.url, { method: "POST", headers: { Authorization: `Bearer ${token}`, ...length } });
    sent.on("error", () => {}).write(Buffer.alloc(bytes, " "));
    expect((await once(sent, "response"))[0].statusCode).toBe(413);
    sent.destroy();
  }
  const post = (body) => fetch(gate.url, { method: "POST", headers: { Authorization: `Bearer ${token}` }, body });
  expect((await post(" ".repeat(8 * limit))).status).toBe(413);
  expect(
    (await httpRequest(gate.url, { token, body: `\ufeff${JSON.stringify(initialize)}`.padEnd(limit - 2) })).status,
  ).toBe(200);
  for (const body of ["{", "null", "[]", "7", '{"jsonrpc":"2.0","id":1}']) {
    expect((await httpRequest(gate.url, { token, body })).status, body).toBe(400);
  }
});

test("a flood of bad sign-ins neither locks out a valid token nor fills the logs", async () => {
  const gate = await httpGate();
  const token = await gate.token("ci");
  const [logged, floodSize] = [gate.log.all(), soakSize(100, 500)];
  const agent = new Agent({ keepAlive: true, maxSockets: 8 });
  const flood = Array.from({ length: floodSize }, (_, n) =>
    httpRequest(gate.url, { agent, token: `ptg_${n}`, body: initialize }),
  );
  const answers = await Promise.all(flood);
  expect(answers.filter(({ status }) => status === 401)).toHaveLength(20);
  expect(answers.filter(({ status, headers }) => status === 429 && headers["retry-after"] > 0)).toHaveLength(
    floodSize - 20,
  );
  expect(gate.log.all().replace(/.*"listening".*\n/, "")).toBe(logged.replace(/.*"listening".*\n/, ""));
  expect([await gate.statusFor(token), await gate.statusFor(undefined)]).toEqual([200, 401]);
  await gate.cli(["stop"]);
  expect(gate.access("refused").map(({ message }) => message)).toEqual([
    expect.stringMatching(/unknown here/),
    expect.stringMatching(/has no token/),
    expect.stringContaining(`no record of their own: ${floodSize - 1}.`),
  ]);
});

test("idle unauthenticated connections are evicted, and an agent's connection is not", async () => {
  const gate = await sharedGate();
  const project = await gate.project();
  const agent = await project.agent();
  const waiting = agent.run("until [ -e go ]; do sleep 0.05; done");
  await expect.poll(() => gate.operate("ls"), SOON).toMatchObject([{ state: "running" }]);
  const sockets = [];
  onCleanup(() => sockets.forEach((socket) => void socket.destroy()));
  for (let count = 0; count < 600; count++) {
    sockets.push(
      connect(new URL(gate.url).port, "127.0.0.1")
        .on("error", () => {})
        .resume(),
    );
    await once(sockets.at(-1), "connect");
  }
  await expect
    .poll(() => sockets.filter(({ destroyed }) => destroyed).length, { timeout: 5000 })
    .toBeGreaterThanOrEqual(88);
  writeFileSync(join(project.workspace, "go"), "");
  expect((await waiting).status).toBe("done");
  expect((await httpRequest(gate.at("/healthz"), { agent: false })).status).toBe(200);
});

test.concurrent("pipelined requests are served in order, and those of a closed connection are dropped", async ({
  expect,
}) => {
  const gate = await httpGate({ policy: "[terminal]\nidle_seconds = 1\n" });
  const token = await gate.token("ci");
  function pipeline(...commands) {
    const socket = connect(new URL(gate.url).port, "127.0.0.1").on("error", () => {});
    onCleanup(() => void socket.destroy());
    const requests = commands.map((command, id) => {
      const params = { name: "terminal_run", arguments: { command, wait_ms: 50_000 } };
      const body = JSON.stringify({ jsonrpc: "2.0", id, method: "tools/call", params });
      const headers = `Host: localhost\r\nAuthorization: Bearer ${token}\r\nContent-Length: ${body.length}`;
      const types = "Content-Type: application/json\r\nAccept: application/json, text/event-stream";
      return `POST /mcp HTTP/1.1\r\n${headers}\r\n${types}\r\n\r\n${body}`;
    });
    socket.write(requests.join(""));
    return socket.resume();
  }
  const served = pipeline("sleep 0.2; touch first", "mv first second");
  await expect.poll(() => gate.has("second"), SOON).toBe(true);
  served.destroy();

  const dropped = pipeline("touch begun; until [ -e go ]; do sleep 0.05; done", "touch queued");
  await expect.poll(() => gate.has("begun"), SOON).toBe(true);
  dropped.destroy();
  writeFileSync(join(gate.workspace, "go"), "");
  await expect.poll(async () => (await gate.operate("status")).clients, SOON).toEqual([]);
  expect(gate.has("queued")).toBe(false);

  const crowded = pipeline("sleep 100", ...Array(33).fill("true"));
  await expect.poll(() => crowded.destroyed, SOON).toBe(true);
});

test.concurrent("/healthz needs no token, and follows the audit log", async ({ expect }) => {
  const gate = await httpGate();
  const health = () => httpRequest(gate.at("/healthz"), { headers: { Host: "host-7.internal" } });
  expect(await health()).toMatchObject({ status: 200, body: '{"status":"ok"}' });
  const folder = join(gate.gate, "audit");
  renameSync(folder, `${folder}.away`);
  writeFileSync(folder, "");
  await expect.poll(health, SOON).toMatchObject({ status: 503, body: '{"status":"unhealthy"}' });
  rmSync(folder);
  renameSync(`${folder}.away`, folder);
  await expect.poll(health, SOON).toMatchObject({ status: 200 });
});

test.concurrent("/metrics counts the calls of every client, without any text of theirs", async () => {
  const gate = await httpGate({
    policy: '[[rule]]\nid = "t.no"\ndecision = "deny"\nprogram = "marked"\nreason = "No."\n',
  });
  const agent = await gate.agent(await gate.token("marked"));
  await agent.run("echo marked");
  await agent.run("marked");
  await agent.call("terminal_read", { terminal: "marked" });
  await agent.call("marked").catch(() => {});
  await httpRequest(gate.at("/marked"));
  await (await gate.connect()).run("true");
  const { body, headers } = await httpRequest(gate.at("/metrics"), { token: await gate.token("scraper", "auditor") });
  expect(headers["content-type"]).toMatch(/^text\/plain; version=0.0.4/);
  expect(body.split("\n")).toEqual(
    expect.arrayContaining([
      'ptygate_calls_total{tool="terminal_run",status="done",code=""} 2',
      'ptygate_calls_total{tool="terminal_run",status="denied",code=""} 1',
      'ptygate_calls_total{tool="terminal_read",status="error",code="not_found"} 1',
      'ptygate_call_duration_seconds_count{tool="terminal_run"} 3',
      'ptygate_http_responses_total{route="other",code="404"} 1',
      "ptygate_terminals 2",
      "ptygate_audit_writable 1",
    ]),
  );
  expect(body).not.toContain("marked");
});

// These test only the configuration, which opens no socket: if a refusal were missing, a daemon would listen beyond
// loopback.
test.each(["0.0.0.0:80", "[::]:80", "0:80", "192.0.2.1:80", "gate.example.com:80", "127.0.0.1.example.com:80"])(
  "plain HTTP at %s must be asked for by name",
  (listen) => {
    expect(() => listenConfigOf({ listen })).toThrow(/in the clear.*http\.allow_plaintext/);
    expect(listenConfigOf({ listen, allow_plaintext: true })).toMatchObject({ port: 80 });
  },
);

test.each(["127.0.0.2", "localhost", "[::1]"])(
  "plain HTTP is accepted for the gate and for a key set at %s",
  (host) => {
    const settings = { listen: `${host}:80`, jwt_issuer: "i", jwt_audience: "a" };
    expect(listenConfigOf({ ...settings, jwt_keys_url: `http://${host}/keys` })).toMatchObject({ hostname: host });
    expect(() => listenConfigOf({ ...settings, jwt_keys_url: "http://keys.example.com" })).toThrow(/an https URL/);
  },
);

test.each([
  ['listen = "127.0.0.1:0"\ntls_cert = "~/text"', /Set both http\.tls_cert and http\.tls_key/],
  ['listen = "127.0.0.1:0"\ntls_cert = "~/text"\ntls_key = "~/none"', /http\.tls_key cannot be read/],
  ['listen = "127.0.0.1:0"\ntls_cert = "~/text"\ntls_key = "~/text"', /TLS files cannot be used/],
  ['listen = "127.0.0.1:0"\nworkspace = "project"', /not an absolute path/],
  ['listen = "127.0.0.1:0"\njwt_issuer = "i"', /Set all of http\.jwt_issuer/],
])("serve refuses %j", async (settings, cause) => {
  const { code, stderr } = await site({ policy: `[http]\n${settings}\n`, homeFiles: { text: "no PEM" } }).cli([
    "serve",
  ]);
  expect([code, stderr.trim().split("\n").at(-1)]).toEqual([2, expect.stringMatching(cause)]);
});

test.concurrent("a daemon that a client started reports a port in use, binds it when it is free, and follows edits", async ({
  expect,
}) => {
  const occupier = createServer().listen(0, "127.0.0.1");
  await once(occupier, "listening");
  onCleanup(() => void occupier.close());
  const address = `127.0.0.1:${occupier.address().port}`;
  const policy = `[http]\nlisten = "${address}"\n`;
  const here = site({ policy });
  const operate = humanSocketIn(join(here.gate, "run"));
  expect(await here.cli(["serve"])).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/another program has that port/),
  });
  expect((await (await here.connect()).run("echo on")).output).toBe("on");
  expect((await here.cli(["status"])).stdout).toMatch(/another program has that port/);

  const health = () =>
    httpRequest(`http://${address}/healthz`, { agent: false }).then(
      ({ status }) => status,
      ({ code }) => code,
    );
  await once(occupier.close(), "close");
  await expect.poll(health, SOON).toBe(200);
  writeFileSync(join(here.gate, "policy.toml"), `${policy}tls_cert = "~/none"\n`);
  expect((await operate("status")).http).toEqual({
    url: `http://${address}/mcp`,
    fault: expect.stringMatching(/two files/),
  });
  writeFileSync(join(here.gate, "policy.toml"), "");
  await expect.poll(health, SOON).toBe("ECONNREFUSED");
  writeFileSync(join(here.gate, "policy.toml"), LISTEN);
  expect((await here.cli(["status"])).stdout).toMatch(/MCP over HTTP is at http:\/\/127\.0\.0\.1:\d+\/mcp/);
});

// On other systems 127.0.0.2 is not a local address.
const onLinux = test.skipIf(process.platform !== "linux");

onLinux.concurrent("a move to an address in use keeps the old one served", async ({ expect }) => {
  const gate = await httpGate();
  // Written by renaming, since a file that is read while still empty would stop the server.
  function listenAt(address) {
    writeFileSync(join(gate.gate, "next"), `[http]\nlisten = "${address}"\n`);
    renameSync(join(gate.gate, "next"), join(gate.gate, "policy.toml"));
  }
  const occupier = createServer().listen(0, "127.0.0.2");
  await once(occupier, "listening");
  onCleanup(() => void occupier.close());
  const { port } = occupier.address();
  const served = async () => (await gate.operate("status")).http;
  listenAt(`127.0.0.1:${port}`);
  await expect.poll(served, SOON).toEqual({ url: `http://127.0.0.1:${port}/mcp` });
  listenAt(`127.0.0.2:${port}`);
  const fault = expect.stringMatching(/another program has that port/);
  await expect.poll(served, SOON).toEqual({ url: `http://127.0.0.1:${port}/mcp`, fault });
  await expect
    .poll(() => httpRequest(`http://127.0.0.1:${port}/healthz`, { agent: false }), SOON)
    .toMatchObject({ status: 200 });
  // Here the gate itself has the port.
  listenAt(`localhost:${port}`);
  await expect.poll(served, SOON).toEqual({ url: `http://127.0.0.1:${port}/mcp` });
});

onLinux.concurrent("a retried move leaves open connections alone", async ({ expect }) => {
  const occupier = createServer().listen(0, "127.0.0.2");
  await once(occupier, "listening");
  const { port } = occupier.address();
  const serve = async ({ request, response }) => response.end(`${request.socket.remotePort}`);
  const at = (hostname) => new HttpServer({ hostname, port }, { serve }, console);
  const [previous, moved, agent] = [at("127.0.0.1"), at("127.0.0.2"), new Agent({ keepAlive: true })];
  onCleanup(() => [occupier, previous, moved].forEach((one) => void one.close()));
  await previous.listen();
  async function connectionAfterTry() {
    await expect(at("127.0.0.2").listen(previous)).rejects.toThrow(/another program has that port/);
    return (await httpRequest(previous.origin, { agent })).body;
  }
  expect(await connectionAfterTry()).toBe(await connectionAfterTry());
  await once(occupier.close(), "close");
  await moved.listen(previous);
  expect(await httpRequest(moved.origin)).toMatchObject({ status: 200 });
});

test
  .skipIf(lacks("openssl"))
  .concurrent("TLS is served from the files, and a renewed certificate is reloaded", async ({ expect }) => {
    const folder = scratchFolder();
    function certify() {
      const args = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem -days 1";
      const names = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"];
      execFileSync("openssl", [...args.split(" "), ...names], { cwd: folder, stdio: "ignore" });
      return readFileSync(join(folder, "cert.pem"));
    }
    const first = certify();
    const gate = await httpGate({ policy: `tls_cert = "${folder}/cert.pem"\ntls_key = "${folder}/key.pem"\n` });
    const token = await gate.token("ci");
    const statusTrusting = (ca) =>
      httpRequest(gate.url, { token, ca, agent: false, body: initialize }).then(({ status }) => status, String);
    expect([gate.url.slice(0, 6), await statusTrusting(first)]).toEqual(["https:", 200]);
    await expect(httpRequest(gate.url.replace("https", "http"), { token, body: initialize })).rejects.toThrow();
    const second = certify();
    await expect.poll(() => statusTrusting(second), SOON).toBe(200);
    expect(await statusTrusting(first)).toMatch(/self.signed/);
  });
