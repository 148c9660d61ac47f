import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { onCleanup } from "../../support/cleanup.js";
import { removeScratchOf } from "../../support/daemon/scratch-records.js";
import { MAIN, site } from "../../support/daemon/site.js";
import { scratchFolder } from "../../support/scratch.js";

const DISK_BYTES = 2 * 1024 * 1024;
const IS_ROOT = process.getuid() === 0;
const UNSHARE = IS_ROOT ? ["--mount"] : ["--mount", "--map-root-user"];
const ENTER = IS_ROOT ? ["--mount"] : ["--mount", "--user", "--preserve-credentials"];
const canMount = spawnSync("unshare", [...UNSHARE, "mount", "-t", "tmpfs", "none", "/tmp"]).status === 0;

/** A site whose whole ptygate folder is a small tmpfs, which only the processes of its own mount namespace see. */
async function siteOnSmallDisk(bytes = DISK_BYTES) {
  const folder = scratchFolder();
  const mount = `mount -t tmpfs -o size=${bytes},nr_inodes=300,mode=700 none "$0" && echo mounted && read -r _`;
  const namespaceOwner = spawn("unshare", [...UNSHARE, "sh", "-c", mount, folder]);
  const onDisk = join(`/proc/${namespaceOwner.pid}/root`, folder);
  onCleanup(() => {
    removeScratchOf(onDisk);
    namespaceOwner.stdin.end();
  });
  await once(namespaceOwner.stdout, "data");
  const enter = `exec nsenter --target ${namespaceOwner.pid} ${ENTER.join(" ")} env --chdir="$PWD" "$@"`;
  const user = { launch: ["sh", "-c", enter, "sh", process.execPath, MAIN] };
  const filler = join(onDisk, "filler");
  return {
    ...site({ user, env: { PTYGATE_HOME: folder, PTYGATE_AUDIT_RECORDINGS: "true" } }),
    fill: () => expect(() => writeFileSync(filler, Buffer.alloc(bytes))).toThrow("ENOSPC"),
    fillTo: (share) => writeFileSync(filler, Buffer.alloc(bytes * share)),
    useUpInodes() {
      mkdirSync(filler);
      expect(() => {
        for (let count = 0; count < 300; count++) writeFileSync(join(filler, `${count}`), "");
      }).toThrow("ENOSPC");
    },
    makeReadOnly: () => execFileSync("sh", ["-c", enter, "sh", "mount", "-o", "remount,bind,ro", folder]),
    free: () => rmSync(filler, { recursive: true }),
  };
}

/** Longer than what may be left of the last page of the log, which a full disk still has room for. */
const padded = (command) => `${command} # ${"pad ".repeat(20_000)}`;

test.skipIf(!canMount)("on a full disk nothing new runs, closing still works, and it recovers with room", async () => {
  const { connect, cli, json, has, fill, free, workspace } = await siteOnSmallDisk();
  const { run, send, call } = await connect();
  const { terminal: idle } = await run("echo warm");
  const { terminal: reading } = await call("terminal_open", {});
  await run("read -r line", { terminal: reading });
  const { pid } = await json("status");
  fill();

  const failed = { status: "error", code: "audit_failed", message: expect.stringContaining("no space left") };
  expect(await run(padded(": > refused"))).toMatchObject(failed);
  // Short calls use up that page. Whatever runs meanwhile must have its record.
  let short = 0;
  while ((await run(`: > short-${short}`)).code !== "audit_failed") expect(short++).toBeLessThan(500);
  expect(await run(": > refused-in-a-shell-that-is-open")).toMatchObject(failed);
  expect(await call("terminal_open", { command: padded("touch refused") })).toMatchObject(failed);
  expect(await send({ terminal: reading, text: "a line that is no shorter than the last", enter: true })).toMatchObject(
    failed,
  );
  expect(await send({ terminal: reading, keys: ["ctrl+c"] })).toMatchObject({ status: "done" });
  for (const terminal of [reading, idle]) {
    expect(await call("terminal_close", { terminal })).toMatchObject({ status: "done" });
  }
  expect((await call("terminal_list")).terminals).toEqual([]);
  // Closing gave a little room back.
  fill();
  expect((await cli(["audit", "rotate-key"])).stderr).toContain("The key was not rotated.");
  expect((await cli(["audit", "verify"])).code).toBe(0);

  free();
  expect(await run(": > recovered")).toMatchObject({ status: "done", exit_code: 0 });
  expect([(await json("status")).pid, has("recovered")]).toEqual([pid, true]);
  await cli(["stop"]);
  const { ok, keys, torn, reported } = await json("audit", "verify");
  expect([ok, keys.length, torn]).toEqual([true, 1, []]);
  expect(reported.at(-1).message).toMatch(/^Records that could not be written: \d+/);
  const recorded = (await json("audit", "log")).map(({ command }) => command);
  expect(readdirSync(workspace).filter((name) => !recorded.includes(`: > ${name}`))).toEqual([]);
  expect(readdirSync(workspace).filter((name) => name.startsWith("refused"))).toEqual([]);
});

test.skipIf(!canMount)("on a disk that is full from the start nothing runs either, until there is room", async () => {
  const { cli, json, has, fill, free } = await siteOnSmallDisk();
  await cli(["run", "--", "echo warm"]);
  await cli(["stop"]);
  fill();
  const { code, stderr } = await cli(["run", "--", padded("touch refused")]);
  expect([code === 0, stderr]).toEqual([
    false,
    expect.stringMatching(/did not start: there is no space left for \/.*Make room/),
  ]);
  free();
  expect((await cli(["run", "--", "echo ok"])).stdout).toBe("ok\n");
  await cli(["stop"]);
  expect([(await json("audit", "verify")).ok, has("refused")]).toEqual([true, false]);
});

test.skipIf(!canMount)("status, doctor and the failing call name a full or read-only disk", async () => {
  const { connect, cli, json, fill, fillTo, useUpInodes, makeReadOnly, free } = await siteOnSmallDisk(32 * 1024 * 1024);
  const { run, call } = await connect();
  await run("true");
  expect((await json("status")).problems).toEqual([]);
  async function expectNamed(pattern, failingCall) {
    const named = expect.stringMatching(pattern);
    const [status, doctor, message] = await Promise.all([cli(["status"]), json("doctor"), failingCall()]);
    expect([status, message]).toMatchObject([{ code: 1, stdout: named }, named]);
    expect(doctor.checks).toContainEqual({ name: "disk", status: "failed", detail: named });
  }

  fillTo(0.92);
  expect(await cli(["status"])).toMatchObject({ code: 0, stdout: expect.stringMatching(/Warning: .*nearly full/) });
  fill();
  await expectNamed(/the disk is full\. Make room/, async () => (await run(padded("true"))).message);
  free();
  useUpInodes();
  await expectNamed(/out of inodes\. Make room/, async () => (await call("terminal_open", {})).message);
  free();

  await run(`true # ${"pad ".repeat(200_000)}`);
  const growing = {
    name: "disk",
    status: "warning",
    detail: expect.stringMatching(/grew by .* full within \d+ hours/),
  };
  expect((await json("doctor")).checks).toContainEqual(growing);

  await cli(["stop"]);
  fill();
  await expectNamed(/the disk is full\. Make room/, async () => (await run("true")).message);
  free();
  makeReadOnly();
  await expectNamed(/is read-only\. Remount/, async () => (await run("true")).message);
});
