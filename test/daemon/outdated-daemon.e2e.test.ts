import { once } from "node:events";
import {
  appendFileSync,
  cpSync,
  mkdirSync,
  readFileSync,
  renameSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { onCleanup } from "../support/cleanup.js";
import { humanSocketIn } from "../support/daemon/operator.js";
import { packageCopy } from "../support/daemon/package-copy.js";
import { agentOf, SOURCES, site, transcript } from "../support/daemon/site.js";
import { lives } from "../support/processes.js";
import { scratchFolder } from "../support/scratch.js";

/** A site whose own commands are this build's, beside a copy of the package that a test may change. */
function siteWithCopy({ prepare = (_folder) => {}, node = process.execPath, flags = [] } = {}) {
  const folder = packageCopy();
  prepare(folder);
  const here = site({ files: SOURCES });
  async function connectCopy() {
    const args = [join(folder, "dist/cli/main.js"), ...flags];
    const agent = await agentOf({ command: node, args, cwd: here.workspace, env: here.env });
    onCleanup(() => agent.client.close());
    return agent;
  }
  const status = () => humanSocketIn(join(here.gate, "run"))("status");
  return { ...here, folder, connectCopy, status, pid: async () => (await status()).pid };
}

function setVersion(folder, version) {
  const file = join(folder, "package.json");
  writeFileSync(file, JSON.stringify({ ...JSON.parse(readFileSync(file, "utf8")), version }));
}

const rebuild = (folder) => writeFileSync(join(folder, "dist/build-id"), "another");
/** Such a build had no undo, so its daemon has no change tracker among its children. */
const UNNAMED_BUILD = { prepare: (folder) => rmSync(join(folder, "dist/build-id")), flags: ["--level", "off"] };
const outdated = (why) => expect.stringMatching(new RegExp(`is outdated: .*${why}.*ptygate stop`));

test.concurrent("a busy daemon whose package has moved is named and left alone, and still accepts answers and stop", async () => {
  const { connectCopy, connect, cli, json, folder, pid } = siteWithCopy();
  const { run, call } = await connectCopy();
  await run("kept=yes");
  const { approval_id } = await run("rm -rf src");
  const before = await pid();
  renameSync(folder, `${folder}-moved`);

  const named = outdated("was moved or deleted");
  expect(await cli(["status"])).toMatchObject({ code: 1, stdout: named });
  expect((await json("doctor")).checks).toContainEqual({ name: "daemon", status: "failed", detail: named });
  const matching = await call("terminal_read", { wait_for: ["ready"] });
  expect(matching).toMatchObject({ code: "unavailable", message: named });
  expect(JSON.stringify(await call("terminal_open", {}))).toEqual(named);
  await connect();
  expect([await pid(), (await run("echo $kept")).output]).toEqual([before, "yes"]);
  expect((await cli(["deny", approval_id])).code).toBe(0);

  expect((await cli(["stop"])).stdout).toContain(`Stopped the daemon (process ${before})`);
  expect((await run("true")).message).toMatch(/^Nothing ran.*was moved or deleted.*restart the MCP client/);
});

test.concurrent.each([
  ["rebuilt", {}, rebuild],
  ["edited", {}, (folder) => appendFileSync(join(folder, "dist/daemon/main.js"), "\n")],
  ["deleted", {}, (folder) => rmSync(folder, { recursive: true })],
  ["an older version", { prepare: (folder) => setVersion(folder, "0.0.9") }, () => {}],
  ["too old to name its build", UNNAMED_BUILD, () => {}],
])("an idle daemon whose package is %s is named, and replaced by the next client", async (_how, options, change) => {
  const { connectCopy, connect, json, folder, pid } = siteWithCopy(options);
  await (await connectCopy()).client.close();
  change(folder);
  const before = await json("status");
  expect(before.problems).toContainEqual({ name: "daemon", status: "failed", detail: outdated("") });
  expect(await (await connect()).run("echo ok")).toMatchObject({ output: "ok" });
  expect(await pid()).not.toBe(before.pid);
});

test.concurrent("an outdated daemon stays while an ended terminal can be read, or a human watches for requests", async ({
  expect,
}) => {
  const { connectCopy, connect, start, status, folder, pid } = siteWithCopy();
  const { call, client } = await connectCopy();
  const { terminal } = await call("terminal_open", { command: "echo built", wait_ms: 0 });
  await expect.poll(async () => (await status()).terminals, { timeout: 60_000 }).toBe(0);
  const before = await pid();
  rebuild(folder);
  const other = await connect({ args: ["--name", "other"] });
  expect((await call("terminal_read", { terminal, view: "history" })).output).toContain("built");

  const watcher = start(["approvals", "--watch"]);
  const shown = transcript();
  watcher.stdout.on("data", shown.add);
  await shown.next((await other.run("rm -rf src")).approval_id);
  await Promise.all([client.close(), other.client.close()]);
  await expect.poll(async () => (await status()).terminals, { timeout: 60_000 }).toBe(0);
  await connect();
  expect(await pid()).toBe(before);

  await Promise.all([once(watcher, "close"), watcher.kill()]);
  await connect();
  expect(await pid()).not.toBe(before);
});

test.concurrent("an idle outdated daemon exits while its client stays connected", async ({ expect }) => {
  const { connectCopy, json, folder, pid } = siteWithCopy();
  const { run } = await connectCopy();
  const before = await pid();
  setVersion(folder, "9.0.0");
  await expect.poll(() => lives(before), { timeout: 60_000 }).toBe(false);
  expect(await run("echo ok")).toMatchObject({ output: "ok" });
  expect(await json("status")).toMatchObject({ version: "9.0.0" });
});

test.concurrent("a failed start is reported only once that daemon has exited, and so has no file open", async ({
  expect,
}) => {
  const { connectCopy, folder, gate } = siteWithCopy();
  const main = join(folder, "dist/daemon/main.js");
  const slowExit = 'process.on("exit", () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 500));';
  writeFileSync(main, `${slowExit}\n${readFileSync(main, "utf8")}`);
  mkdirSync(join(gate, "run/agent.sock"), { recursive: true, mode: 0o700 });
  await expect(connectCopy()).rejects.toThrow("The ptygate daemon did not start");
  const { pid } = JSON.parse(readFileSync(join(gate, "run/daemon.pid"), "utf8"));
  expect(() => process.kill(pid, 0)).toThrow("ESRCH");
});

test.concurrent("a daemon whose Node is deleted says so", async () => {
  const node = join(scratchFolder(), "bin/node");
  cpSync(process.execPath, node);
  // Some builds of Node load their libraries from beside `bin`.
  symlinkSync(join(process.execPath, "../../lib"), join(node, "../../lib"));
  const { connectCopy, cli } = siteWithCopy({ node });
  await (await connectCopy()).run("true");
  rmSync(node);
  expect(await cli(["status"])).toMatchObject({ code: 1, stdout: outdated("its Node") });
});

test.concurrent("two builds side by side share one daemon, and say so", async () => {
  const { connectCopy, connect, cli, pid } = siteWithCopy({ prepare: rebuild });
  await connectCopy();
  const before = await pid();
  await connect();
  await connectCopy();
  expect(await cli(["status"])).toMatchObject({ code: 0, stdout: expect.stringContaining("is of another build") });
  expect(await pid()).toBe(before);
});
