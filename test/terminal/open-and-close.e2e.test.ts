import { spawnSync } from "node:child_process";
import { readdirSync } from "node:fs";
import { describe, expect, test } from "vitest";
import { childStdio } from "../../src/common/process/children.js";
import { canOpenPty } from "../../src/terminal/backends/pty/pty-channel.js";
import { lives } from "../support/processes.js";
import { soakSize } from "../support/soak.js";
import { BACKENDS, done, LOCAL_BACKENDS, LOCAL_SHELLS, start } from "../support/terminal-harness.js";

/** Each starts `sh stubborn` in a way that a plain hang-up does not reach. */
const ESCAPES = [
  "(trap '' HUP; sh stubborn) &",
  "nohup sh stubborn >/dev/null 2>&1 &",
  "(setsid sh stubborn &)",
  "(env -i sh stubborn &)",
  "(env -i setsid sh stubborn; :) &",
];
const files = { stubborn: "trap '' HUP TERM; echo $$ >> pids; exec sleep 100" };

async function startStubborn(target) {
  const driver = await start(target, { files });
  await driver.run(
    `: > pids\n${ESCAPES.join("\n")}\nuntil test $(wc -l < pids) = ${ESCAPES.length}; do sleep .02; done`,
  );
  const pids = driver.file("pids").trim().split("\n").map(Number);
  expect(pids.filter(lives)).toHaveLength(ESCAPES.length);
  return { ...driver, pids };
}

describe.concurrent.each(LOCAL_SHELLS)("$shell on $backend", (target) => {
  test("closing ends its whole tree, and no other", async () => {
    const { terminal, pids, folder, run } = await startStubborn(target);
    const other = await start(target);
    const running = run("sleep 100");
    expect(await terminal.close()).toEqual(await terminal.close());
    expect([terminal.pid, ...pids].filter(lives)).toEqual([]);
    expect(await running).toMatchObject({ status: expect.stringMatching(/exited|done/) });
    expect(readdirSync(folder)).toEqual([]);
    expect(await other.run("echo ok")).toMatchObject(done("ok"));
  });
});

describe.concurrent.each(LOCAL_BACKENDS)("on $backend", (target) => {
  test("a shell that exits by itself leaves no orphans once it is closed", async () => {
    const { terminal, pids, run } = await startStubborn(target);
    await run("exit");
    await terminal.close();
    expect(pids.filter(lives)).toEqual([]);
  });

  test("closing sends SIGTERM before SIGKILL", async () => {
    const command = "trap '' HUP; trap 'echo saved > note; exit 4' TERM; echo up; while :; do sleep 1 & wait; done";
    const { terminal, read, file } = await start(target, { request: { command } });
    await read({}, { waitFor: ["up"] });
    expect(await terminal.close()).toEqual({ exitCode: 4 });
    expect(file("note")).toBe("saved\n");
  });
});

describe.concurrent.each(BACKENDS)("on $backend", (target) => {
  test("nothing is lost at exit", async () => {
    for (let round = 0; round < (target.isLocal ? soakSize(8, 50) : soakSize(2, 10)); round++) {
      const { read } = await start(target, { request: { command: "seq 30000" } });
      expect(await read()).toMatchObject({ status: "exited", exit_code: 0, output: expect.stringMatching(/\n30000$/) });
    }
  });

  test.each([
    ["exec >/dev/null 2>&1 </dev/null; sleep .2; exit 5", 5, ""],
    ["trap '' HUP; sleep 100 & echo left", 0, "left"],
    ["printf 'half \\303'", 0, "half \uFFFD"],
    ["no-such-program", 127, expect.stringContaining("not found")],
    [`v=${"x".repeat(300_000)}; echo \${#v}`, 0, "300000"],
  ])("a command terminal ends with its command (%#)", async (command, exit_code, output) => {
    const { read } = await start(target, { request: { command } });
    expect(await read()).toMatchObject({ status: "exited", exit_code, output });
  });

  test("no other terminal and no child of the daemon inherits a terminal's master", async () => {
    await start(target);
    const { run } = await start(target);
    expect((await run("ls -l /proc/self/fd")).output).not.toContain("ptmx");
    const child = spawnSync("ls", ["-l", "/proc/self/fd"], { stdio: childStdio("ignore", "pipe", "ignore") });
    expect(child.stdout.toString()).toMatch(/^(?![\s\S]*ptmx)[\s\S]*\/dev\/null/);
  });
});

// Not concurrent, because it counts this whole process's resources. A remote terminal would add its sshd's.
describe.each(LOCAL_BACKENDS)("on $backend", (target) => {
  test("opening and closing leaves no descriptor or timer", async () => {
    const cycle = async () => {
      const { terminal, run, read } = await start(target, { separateStreams: target.backend === "pty" });
      await run("printf '> '; cat");
      await read({ view: "screen" });
      await terminal.close();
    };
    const resources = () => ({
      descriptors: readdirSync("/proc/self/fd").length,
      timers: process.getActiveResourcesInfo().filter((kind) => kind === "Timeout").length,
    });
    await cycle();
    const before = resources();
    for (let round = 0; round < soakSize(5, 20); round++) await cycle();
    expect(resources().descriptors).toBe(before.descriptors);
    expect(resources().timers).toBeLessThanOrEqual(before.timers + 1);
  });
});

test("canOpenPty starts a program", async () => {
  await expect(canOpenPty()).resolves.toBeUndefined();
});
