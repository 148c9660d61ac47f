import { appendFileSync, copyFileSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { site, transcript } from "../../support/daemon/site.js";
import { collector, throwawayCertificate, wholeLog } from "../../support/peers/collector.js";
import { lacks } from "../../support/programs.js";

const policyFor = (url) => `[audit]\nrotate_bytes = 4096\nforward_url = "${url}"\nforward_token_file = "token"\n`;
const eventually = (check) => vi.waitFor(check, { timeout: 20_000, interval: 100 });

const forwardingFindings = async (json) => (await json("doctor")).checks.filter(({ name }) => name === "forwarding");

function forwardingSite(sink) {
  const here = site({ policy: policyFor(sink.url) });
  writeFileSync(join(here.gate, "token"), "t0ken\n", { mode: 0o600 });
  return here;
}

test("a collector that goes down and comes back, across a crash and a new key, ends with a log that verifies", async () => {
  const sink = await collector(({ headers }) => (headers.authorization === "Bearer t0ken" ? 204 : 401));
  const { connect, cli, json, gate, root } = forwardingSite(sink);
  const audit = join(gate, "audit");
  const first = await connect();
  await first.run("echo before");
  await sink.until(() => sink.taken.includes("echo before"));

  await sink.down();
  expect(await first.run("echo during")).toMatchObject({ status: "done", output: "during" });
  await eventually(async () => expect((await cli(["audit", "forwarding"])).code).toBe(1));
  expect((await cli(["audit", "forwarding"])).stdout).toMatch(/is [1-9]\d* records behind.*FAILING.*ECONNREFUSED/s);
  expect(await forwardingFindings(json)).toMatchObject([
    { status: "warning", detail: expect.stringMatching("FAILING") },
  ]);
  await first.client.close();
  const { pid } = await json("status");
  process.kill(pid, "SIGKILL");
  await eventually(async () => expect(await json("status")).toMatchObject({ running: false }));
  appendFileSync(join(audit, readdirSync(audit).sort().at(-1)), '{"v":1,"seq":');

  const second = await connect();
  await second.run("echo restarted");
  // The answer to the first batch is lost, so it comes twice.
  const { answer } = sink;
  sink.answer = ({ body }, response) => {
    sink.answer = answer;
    sink.taken += body;
    response.destroy();
  };
  await sink.up();
  await sink.until(() => sink.taken.split('"command":"echo during"').length > 2);
  copyFileSync(join(gate, "keys/audit.pub"), join(root, "audit.pub"));
  expect((await cli(["audit", "rotate-key"])).code).toBe(0);
  await second.run("echo last");
  await second.client.close();
  await cli(["stop"]);

  const copy = join(root, "received.jsonl");
  writeFileSync(copy, sink.taken);
  expect([...new Set(sink.taken.split(/(?<=\n)/))].join("")).toBe(wholeLog(audit));
  expect(sink.taken).toContain('"torn"');
  expect(await json("audit", "forwarding")).toMatchObject({ forwarding: true, behind: 0, missed: 0 });
  expect(await forwardingFindings(json)).toMatchObject([{ status: "ok", detail: expect.stringMatching("0 records") }]);
  const verify = ["audit", "verify", copy, "--received", "--key", join(root, "audit.pub"), "--json"];
  const { stdout } = await cli(verify, { env: { PTYGATE_HOME: join(root, "auditor") } });
  expect(JSON.parse(stdout), stdout).toMatchObject({ ok: true, first_seq: 1, unsigned: 0 });
}, 90_000);

test("a collector that hangs delays neither a call nor the daemon's end", async () => {
  const sink = await collector(() => undefined);
  const { connect, cli, json } = forwardingSite(sink);
  const { run, client } = await connect();
  await sink.until(() => sink.requests.length === 1);
  expect(await run("echo on")).toMatchObject({ status: "done", output: "on" });
  await client.close();
  expect((await cli(["stop"])).code).toBe(0);
  expect(sink.requests.length).toBe(1);
  const error = { message: expect.stringContaining("before the daemon stopped") };
  expect(await json("audit", "forwarding")).toMatchObject({ seq: 0, error });
});

/** Runs a daemon from start to stop, which sends all that it can. */
async function forwardOverTls(address, envFor) {
  const certificate = throwawayCertificate(address);
  const sink = await collector(() => 204, certificate);
  const { start, cli, json, gate } = forwardingSite(sink);
  const log = transcript();
  start(["serve"], { env: envFor(certificate.file) })
    .stderr.setEncoding("utf8")
    .on("data", log.add);
  await log.next(/listening/);
  await cli(["stop"]);
  expect(log.all()).not.toContain("t0ken");
  return { sink, state: await json("audit", "forwarding"), log: wholeLog(join(gate, "audit")) };
}

const trusting = (file) => ({ NODE_EXTRA_CA_CERTS: file });

test.skipIf(lacks("openssl"))("over HTTPS, a collector with a trusted certificate gets the log", async () => {
  const { sink, state, log } = await forwardOverTls("127.0.0.1", trusting);
  expect([sink.taken, sink.requests[0].headers.authorization]).toEqual([log, "Bearer t0ken"]);
  expect(state).toMatchObject({ behind: 0, warnings: [] });
});

test.skipIf(lacks("openssl")).each([
  ["is not trusted", "127.0.0.1", () => ({}), /self-signed/],
  [
    "is not trusted, with Node's certificate check turned off,",
    "127.0.0.1",
    () => ({ NODE_TLS_REJECT_UNAUTHORIZED: "0" }),
    /self-signed/,
  ],
  ["is another host's", "127.0.0.2", trusting, /does not match/],
])("a collector whose certificate %s gets neither records nor the token", async (_name, address, envFor, message) => {
  const { sink, state } = await forwardOverTls(address, envFor);
  expect(sink.requests).toEqual([]);
  expect(state).toMatchObject({ seq: 0, error: { message: expect.stringMatching(message) } });
});
