import {
  chmodSync,
  cpSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { MAIN, site } from "../../support/daemon/site.js";

const until = (check) => vi.waitFor(check, { timeout: 60_000 });
const filesIn = (folder) => readdirSync(folder).map((name) => join(folder, name));

/** Someone on another machine, with a copy of the log and the public key that they were given at the start. */
async function auditorOf({ root, gate, cli }) {
  const office = join(root, "auditor");
  mkdirSync(office);
  writeFileSync(join(office, "host.pub"), (await cli(["audit", "key"])).stdout);
  const env = { PTYGATE_HOME: join(office, "none") };
  return {
    office,
    takeCopy() {
      rmSync(join(office, "copy"), { recursive: true, force: true });
      cpSync(join(gate, "audit"), join(office, "copy"), { recursive: true });
      cpSync(join(gate, "keys/audit-checkpoint.json"), join(office, "kept.json"));
    },
    verify: (...flags) => cli(["audit", "verify", "copy", "--key", "host.pub", ...flags], { cwd: office, env }),
  };
}

test("a third party verifies a copy with the first key, after rotations with and without a daemon", async () => {
  const host = site();
  const { run } = await host.connect();
  await run("echo before");
  const { office, takeCopy, verify } = await auditorOf(host);

  let isRotating = true;
  const rotation = host.json("audit", "rotate-key").finally(() => {
    isRotating = false;
  });
  while (isRotating) expect(await run("echo meanwhile")).toMatchObject({ output: "meanwhile" });
  const second = await rotation;
  await host.cli(["stop"]);
  expect(await host.cli(["audit", "rotate-key"])).toMatchObject({
    code: 0,
    stdout: expect.stringContaining(second.key),
  });
  await host.cli(["stop"]);
  const { id, earlier } = await host.json("audit", "key");
  expect(earlier.map((key) => key.id)).toEqual([second.previous, second.key]);

  takeCopy();
  const signers = `keys ${second.previous}, then ${second.key}, then ${id}`;
  expect(await verify("--checkpoint", "kept.json")).toMatchObject({
    code: 0,
    stdout: expect.stringContaining(signers),
  });
  expect(existsSync(join(office, "none"))).toBe(false);

  const newest = filesIn(join(office, "copy")).at(-1);
  writeFileSync(newest, `${readFileSync(newest, "utf8").split("\n")[0]}\n`);
  expect(await verify()).toMatchObject({ code: 0, stdout: expect.stringContaining("cut from the end would not show") });
  expect(await verify("--checkpoint", "kept.json")).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/^FAILED copy\/\d+\.jsonl:2: .*the rest was removed/),
  });
});

test("an agent cannot rotate the key", async () => {
  const { connect, json, gate } = site();
  const { run } = await connect({ args: ["--level", "off"] });
  const before = await json("audit", "key");
  const { output } = await run(`PTYGATE_HOME=${gate} node ${MAIN} audit rotate-key`);
  expect(output).toContain("for a human");
  expect(await json("audit", "key")).toEqual(before);
});

test("the daemon rotates and removes according to its current settings, and a file deleted by hand still shows", async () => {
  const rotating = "audit.rotate_bytes = 4096\nlimits.calls_per_minute = 100000\n";
  const host = site({ policy: rotating });
  const { run } = await host.connect();
  const { office, takeCopy, verify } = await auditorOf(host);
  const files = () => filesIn(join(host.gate, "audit")).filter((file) => file.endsWith(".jsonl"));
  for (let count = 0; count < 70; count++) await run(`echo ${count}`);
  const [oldest] = files();
  expect(files().length).toBeGreaterThan(10);

  writeFileSync(join(host.gate, "policy.toml"), `${rotating}audit.retain_bytes = 30000\n[`);
  await until(() => expect(readFileSync(join(host.gate, "daemon.log"), "utf8")).toContain("the settings are broken"));
  expect(existsSync(oldest)).toBe(true);

  writeFileSync(join(host.gate, "policy.toml"), `${rotating}audit.retain_bytes = 30000\n`);
  await until(() => expect(files().reduce((sum, file) => sum + statSync(file).size, 0)).toBeLessThanOrEqual(30_000));
  expect((await host.cli(["audit", "log"])).stdout).toMatch(/removed .*records \d+ to \d+ .*retain_bytes 30000/);
  await host.cli(["stop"]);
  takeCopy();
  expect(await verify()).toMatchObject({ code: 0, stdout: expect.stringContaining("Retention removed the records") });
  rmSync(filesIn(join(office, "copy"))[0]);
  expect(await verify()).toMatchObject({ code: 1, stdout: expect.stringContaining("deleted by hand") });
});

test("a recording that kill -9 cuts is sealed by the next daemon", async () => {
  const { connect, cli, json, gate } = site({ policy: "audit.recordings = true" });
  await (await connect()).run("echo shown");
  const recording = await until(() => {
    const [file] = filesIn(join(gate, "recordings"));
    expect(readFileSync(file, "utf8")).toContain("shown");
    return file;
  });
  process.kill((await json("status")).pid, "SIGKILL");
  expect((await cli(["audit", "verify"])).stdout).toMatch(/^OK.*Recordings with no seal/s);
  await connect();
  await until(async () => expect((await cli(["audit", "verify"])).stdout).toMatch(/^OK.*Sealed late/s));
  rmSync(recording);
  expect(await cli(["audit", "verify"])).toMatchObject({ code: 1, stdout: expect.stringContaining(recording) });
  expect((await cli(["audit", "verify", "--no-recordings"])).code).toBe(0);
});

test("a recording is sealed when its terminal closes, ends or is stopped, and an edit then fails", async () => {
  const { connect, cli, json, gate } = site({ policy: "audit.recordings = true" });
  const { run, call } = await connect();
  await call("terminal_close", { terminal: (await run("echo closed")).terminal });
  await call("terminal_open", { command: "echo ended" });
  await run("echo stopped");
  await cli(["stop"]);
  expect(await json("audit", "verify")).toMatchObject({
    ok: true,
    recordings: { checked: 3, found: [], unsealed: [], absent: [] },
  });

  const [recording] = filesIn(join(gate, "recordings"));
  chmodSync(recording, 0o600);
  writeFileSync(recording, readFileSync(recording, "utf8").replaceAll("closed", "posted"));
  expect(await cli(["audit", "verify"])).toMatchObject({
    code: 1,
    stdout: expect.stringContaining(`${recording} was changed`),
  });
});
