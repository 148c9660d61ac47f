// These read the daemon's figures from /proc, so they need Linux.
import assert from "node:assert";
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { median, ms, percentile, row, timed } from "./figures.js";
import { inThrowawayHome } from "./servers.js";

const GIGABYTE = 1024 ** 3;
const TERMINALS = 1000;
const PROBE_EVERY_MS = 20;
/** Recordings are written, and V8 has tidied up, within this time. */
const SETTLE_MS = 20_000;
/** To open a terminal, and to close one, takes longer the more are open. This ends the larger round early. */
const OPENING_MS = 20_000;
const IDLE_MS = 10_000;

function megabytes(pid, field) {
  return Number(readFileSync(`/proc/${pid}/status`, "utf8").match(new RegExp(`${field}:\\s+(\\d+)`))[1]) / 1024;
}

export const gigabyte = () =>
  inThrowawayHome(async ({ gate, daemonPid }) => {
    const [loud, quiet] = [await gate(), await gate()];
    const echo = () => quiet("terminal_run", { command: "echo hi" });
    await Promise.all([echo(), loud("terminal_run", { command: "true" })]);
    const pid = daemonPid();
    const before = megabytes(pid, "VmRSS");
    let result;
    const command = `yes ${"0123456789".repeat(8)} | head -c ${GIGABYTE}`;
    const flooding = timed(async () => {
      result = await loud("terminal_run", { command, wait_ms: 500_000 });
    });
    const answers = [];
    while (await Promise.race([flooding.then(() => false), setTimeout(PROBE_EVERY_MS, true)]))
      answers.push(await timed(echo));
    assert(result.status === "done" && result.dropped_bytes > GIGABYTE * 0.99, JSON.stringify(result).slice(-300));
    const peak = megabytes(pid, "VmHWM");
    row(
      "1 GB of output: growth of the daemon",
      peak - before,
      64,
      " MB",
      `peak ${peak.toFixed(0)} MB, took ${ms(await flooding)}`,
    );
    const detail = `slowest of ${answers.length}; median ${ms(median(answers))}, p99 ${ms(percentile(answers, 0.99))}`;
    row("  meanwhile, echo in another terminal", Math.max(...answers), 50, " ms", detail);
  });

/** In the kernel's ticks of 10 ms. */
function cpuTicks(pid) {
  const fields = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1].split(" ");
  return Number(fields[11]) + Number(fields[12]);
}

export const idle = () =>
  inThrowawayHome(async ({ gate, daemonPid, env }) => {
    env.PTYGATE_LIMITS_TERMINALS = "10000";
    const call = await gate();
    await call("terminal_run", { command: "true" });
    const pid = daemonPid();
    const before = megabytes(pid, "VmRSS");
    let open = 0;
    for (const count of [200, 2000]) {
      const [first, started] = [open, performance.now()];
      for (; open < count && performance.now() - started < OPENING_MS; open++) {
        await call("terminal_run", { terminal: (await call("terminal_open", {})).terminal, command: "echo hi" });
      }
      const each = `${ms((performance.now() - started) / (open - first))} to open and use each`;
      await setTimeout(SETTLE_MS);
      const ticks = cpuTicks(pid);
      await setTimeout(IDLE_MS);
      const grown = megabytes(pid, "VmRSS") - before;
      row(`${open} idle terminals: memory for each`, grown / open, 1, " MB", `${grown.toFixed(0)} MB in all; ${each}`);
      row(
        "  the daemon's share of a core",
        ((cpuTicks(pid) - ticks) * 1000) / IDLE_MS,
        0.2,
        "%",
        `over ${ms(IDLE_MS)}`,
      );
    }
  });

export const churn = () =>
  inThrowawayHome(async ({ gate, daemonPid, env }) => {
    const call = await gate();
    const cycle = async () => call("terminal_close", { terminal: (await call("terminal_open", {})).terminal });
    await cycle();
    const pid = daemonPid();
    const held = () => ({
      descriptors: readdirSync(`/proc/${pid}/fd`).length,
      threads: readdirSync(`/proc/${pid}/task`).length,
      processes: readFileSync(`/proc/${pid}/task/${pid}/children`, "utf8").split(" ").filter(Boolean).length,
      files: readdirSync(join(env.PTYGATE_HOME, "run"), { recursive: true }).length,
    });
    const [before, memory] = [held(), megabytes(pid, "VmRSS")];
    const cycles = [];
    for (let count = 0; count < TERMINALS; count++) cycles.push(await timed(cycle));
    const left = Object.entries(held()).map(([kind, count]) => [kind, Math.max(0, count - before[kind])]);
    const detail = `${left.map(([kind, count]) => `${count} ${kind}`).join(", ")}; ${ms(median(cycles))} each`;
    const growth = `memory +${(megabytes(pid, "VmRSS") - memory).toFixed(0)} MB`;
    const total = left.reduce((sum, [, count]) => sum + count, 0);
    row(`${TERMINALS} opens and closes: left behind`, total, 0, "", `${detail}, ${growth}`);
  });
