import { appendFileSync, copyFileSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { collector, rebuildLog, wholeLog } from "../audit/collector.js";
import { site } from "../support/site.js";

const policyFor = (url) => `[audit]\nrotate_bytes = 4096\nforward_url = "${url}"\nforward_token_file = "token"\n`;
const eventually = (check) => vi.waitFor(check, { timeout: 20_000, interval: 100 });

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

  const copy = join(root, "copy");
  rebuildLog(copy, sink.taken);
  expect(wholeLog(copy)).toBe(wholeLog(audit));
  expect(sink.taken).toContain('"torn"');
  expect(await json("audit", "forwarding")).toMatchObject({ forwarding: true, behind: 0, missed: 0 });
  const verify = ["audit", "verify", copy, "--key", join(root, "audit.pub"), "--json"];
  const { stdout } = await cli(verify, { env: { PTYGATE_HOME: join(root, "auditor") } });
  expect(JSON.parse(stdout), stdout).toMatchObject({ ok: true, first_seq: 1, unsigned: 0 });
}, 90_000);

test("a collector that hangs holds up neither a call nor the daemon's end", async () => {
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
