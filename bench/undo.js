import assert from "node:assert";
import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { interleaved, median, ms, row, timed } from "./figures.js";
import { inThrowawayHome } from "./servers.js";

const SIZES = [2000, 200_000];
const CHANGED_FILES = 10;

/** 25 files of about 3 KB to a folder. */
const pathOf = (file) => `packages/p${Math.floor(file / 2000)}/src/d${Math.floor(file / 25) % 80}/module-${file}.ts`;

function writeSources(root, files) {
  for (const file of files) {
    const path = join(root, pathOf(file));
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, `export const v${file} = ${file};\n`.repeat(120));
  }
}

const gitIn =
  (cwd, env) =>
  (...args) =>
    execFileSync("git", ["-c", "gc.auto=0", "-c", "user.name=B", "-c", "user.email=b@example.invalid", ...args], {
      cwd,
      env,
    });

/** With its objects in one pack, as after a clone, and its files older than its index. */
async function commitAll(git) {
  git("init", "-q");
  await sleep(1000);
  git("-c", "core.bigFileThreshold=1", "-c", "core.compression=1", "add", "-A");
}

const procText = (pid, file) => readFileSync(`/proc/${pid}/${file}`, "latin1");

const trackerOf = (daemon) =>
  procText(daemon, `task/${daemon}/children`)
    .trim()
    .split(" ")
    .find((pid) => procText(pid, "cmdline").startsWith("ptygate-tracker"));

/** Until its background copy is complete. */
async function untilIdle(pid) {
  for (let last; last !== procText(pid, "schedstat"); await sleep(200)) last = procText(pid, "schedstat");
}

async function measure(size, { home, workspace, env, gate, daemonPid }) {
  const title = `${size.toLocaleString("en")} files`;
  const changed = Array.from({ length: CHANGED_FILES }, (_, at) => Math.floor((at * size) / CHANGED_FILES));
  const [twin, offPolicy] = [join(home, "twin"), join(home, "off.toml")];
  writeSources(workspace, Array(size).keys());
  writeSources(twin, changed);
  writeFileSync(offPolicy, "[undo]\nenabled = false\n");
  await commitAll(gitIn(workspace, env));
  gitIn(workspace, env)("commit", "-qm", "Start");
  const shadow = gitIn(workspace, { ...env, GIT_DIR: join(home, "shadow"), GIT_WORK_TREE: workspace });
  await commitAll(shadow);
  execFileSync("sync");

  const shellOf = async (...flags) => {
    const call = await gate(...flags);
    return (command) => call("terminal_run", { command });
  };
  const off = await shellOf("--workspace", twin, "--policy", offPolicy);
  await off("true");
  const on = await shellOf();
  const first = await timed(async () => assert(!(await on("true")).warning));
  row(`The first command among ${title}`, first / 1000, 2, " s", "at once after connecting, with an empty store");
  const tracker = trackerOf(daemonPid());
  const copy = await timed(() => untilIdle(tracker));

  const idle = await interleaved([() => on("echo 1"), () => off("echo 1")], { rounds: 1500, warmUp: 300 });
  const [idleOn, idleOff] = idle.map(median);
  row(
    "  added to one that changes nothing",
    idleOn - idleOff,
    0.3,
    " ms",
    `${ms(idleOn)}, with undo off ${ms(idleOff)}`,
  );

  const samples = { on: [], off: [], shadow: [] };
  for (let round = 0; round < (size > 10_000 ? 20 : 60); round++) {
    const command = changed.map((file) => `echo ${round} >> ${pathOf(file)}`).join("; ");
    for (const name of round % 2 ? ["on", "off"] : ["off", "on"])
      samples[name].push(
        await timed(async () => assert.equal(!!(await { on, off }[name](command)).change, name === "on")),
      );
    samples.shadow.push(await timed(() => [shadow("add", "-A"), shadow("write-tree")]));
  }
  const [added, snapshot] = [median(samples.on) - median(samples.off), median(samples.shadow)];
  const detail = `${ms(added)} added; a shadow repository's snapshot ${ms(snapshot)}`;
  row(`  added to one that changes ${CHANGED_FILES} files`, added / snapshot, 0.1, "x", detail);

  const peakMb = Number(/VmHWM:\s*(\d+)/.exec(procText(tracker, "status"))[1]) / 1000;
  row("  the tracker's peak memory", peakMb, 150, " MB", `its background copy took ${ms(copy)}`);
}

export async function undo() {
  for (const size of SIZES) await inThrowawayHome((home) => measure(size, home));
}
