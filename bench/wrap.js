// What `wrap` adds to a program on a real PTY: to its start, to a keystroke, and to a flood of output.
import assert from "node:assert";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import * as pty from "node-pty";
import { interleaved, line, median, ms, percentile, row } from "./figures.js";
import { installSandboxRuntime, SANDBOX_RUNTIME_MAIN } from "./peers.js";
import { inThrowawayHome, MAIN } from "./servers.js";

const WRAP = [process.execPath, MAIN, "wrap", "--"];
/** On the alternate screen, where `wrap` does the most with the output. */
const KEY_ECHO = ["sh", "-c", String.raw`stty raw -echo; printf '\033[?1049hready'; exec cat`];
/** Processes fall asleep between a person's keys, and waking them is most of the cost. */
const KEY_PAUSE_MS = 10;

const onPty = ([file, ...args], { env, workspace }) => pty.spawn(file, args, { cwd: workspace, env });

async function runToEnd(argv, home) {
  const terminal = onPty(argv, home);
  let last = "";
  terminal.onData((text) => {
    last = text;
  });
  const { exitCode } = await new Promise((resolve) => terminal.onExit(resolve));
  assert(exitCode === 0, `${argv.join(" ")} failed: ${last}`);
}

async function start(home) {
  const settings = {
    network: { allowedDomains: [], deniedDomains: [] },
    filesystem: { denyRead: [], allowWrite: ["."], denyWrite: [] },
  };
  writeFileSync(join(home.home, ".srt-settings.json"), JSON.stringify(settings));
  const peer = [process.execPath, join(installSandboxRuntime(), SANDBOX_RUNTIME_MAIN)];
  const contenders = [WRAP, peer].map((prefix) => () => runToEnd([...prefix, "true"], home));
  const [ours, theirs] = (await interleaved(contenders, { rounds: 21, warmUp: 3 })).map(median);
  row("wrap -- true, daemon running", ours / theirs, 0.5, "x", `ptygate ${ms(ours)}, sandbox-runtime ${ms(theirs)}`);
}

async function keystroke(home) {
  const terminals = [[...WRAP, ...KEY_ECHO], KEY_ECHO].map((argv) => onPty(argv, home));
  const shown = (terminal, expected) =>
    new Promise((resolve) => {
      const listener = terminal.onData((text) => text.includes(expected) && resolve(listener.dispose()));
    });
  try {
    await Promise.all(terminals.map((terminal) => shown(terminal, "ready")));
    const contenders = terminals.map((terminal) => () => Promise.all([shown(terminal, "k"), terminal.write("k")]));
    const schedule = { rounds: 300, warmUp: 20, between: () => sleep(KEY_PAUSE_MS) };
    const [ours, direct] = await interleaved(contenders, schedule);
    const detail = `directly ${ms(median(direct))}; p99 ${ms(percentile(ours, 0.99))} against ${ms(percentile(direct, 0.99))}`;
    row("added to a keystroke and its echo", median(ours) - median(direct), 2, " ms", detail);
  } finally {
    for (const terminal of terminals) terminal.kill();
  }
}

async function flood(home) {
  const argv = ["seq", "1", "1000000"];
  const contenders = [[...WRAP, ...argv], argv].map((command) => () => runToEnd(command, home));
  const [ours, direct] = (await interleaved(contenders, { rounds: 5, warmUp: 1 })).map(median);
  line("seq 1 1000000, with the start", ours / direct, "x", "", `ptygate ${ms(ours)}, directly ${ms(direct)}`);
}

export const wrap = () =>
  inThrowawayHome(async (home) => {
    for (const measure of [start, keystroke, flood]) await measure(home);
  });
