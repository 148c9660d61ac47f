import { spawnSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import headless from "@xterm/headless";
import * as pty from "node-pty";
import { expect, vi } from "vitest";
import { locationsOf } from "../../../src/common/locations.js";
import { endProcess, recordedPid } from "../../../src/daemon/daemon-process.js";
import { onCleanup } from "../cleanup.js";
import { MAIN, transcript } from "./site.js";

/** Unique to this worker, since the arguments of all processes are searched for it. */
export const SECRET = `tiger-Lily ${process.pid}.`;

let secretCount = 100;

/** For a test that shares a daemon, which masks every secret typed earlier. All have the same length. */
export const newSecret = () => `tiger-Lily ${process.pid}-${++secretCount}.`;

/** Like `expect.poll`, but also works in concurrent tests. */
export function eventually(read, isNegated = false) {
  const retrying =
    (matcher) =>
    (...args) =>
      vi.waitFor(
        async () => {
          const assertion = expect(await read());
          (isNegated ? assertion.not : assertion)[matcher](...args);
        },
        { timeout: 30_000, interval: 25 },
      );
  return new Proxy({}, { get: (_, name) => (name === "not" ? eventually(read, true) : retrying(name)) });
}

export const sshPolicy = ({ config }) => `[ssh]\nhosts = ["box"]\nconfig = "${config}"\n`;

export const daemonPid = ({ env }) => recordedPid(locationsOf(env));

/** Resolves once the daemon has exited. */
export async function stopDaemon(where, signal = "SIGTERM") {
  const pid = daemonPid(where);
  expect(await endProcess(pid, signal, 30_000)).toBe(true);
  // Its sockets stay open until the last of its threads has exited.
  await eventually(() => /^Threads:\s*(\d+)/m.exec(contentOf(`/proc/${pid}/status`))?.[1] ?? "1").toBe("1");
}

export const killDaemon = (where) => stopDaemon(where, "SIGKILL");

/** Runs `command` up to its prompt, and has the agent ask for a secret there. */
export async function askedAt(agent, command, terminal) {
  const waiting = await agent.run(command, { terminal, wait_ms: 20_000 });
  expect(waiting.status).toBe("waiting_input");
  const asked = await agent.call("terminal_secret", { terminal, prompt: "for the test", wait_ms: 0 });
  expect(asked).toMatchObject({ status: "needs_approval" });
  return asked;
}

function contentOf(file) {
  try {
    return readFileSync(file, "utf8");
  } catch {
    return "";
  }
}

/** The files under `folders`, and the processes' arguments, that contain `text`. A recording is also searched with its chunks joined. */
export function filesContaining(text, ...folders) {
  const files = folders.flatMap((folder) =>
    readdirSync(folder, { recursive: true, withFileTypes: true })
      .filter((entry) => entry.isFile())
      .map((entry) => join(entry.parentPath, entry.name)),
  );
  const processes = existsSync("/proc") ? readdirSync("/proc").filter((name) => /^\d+$/.test(name)) : [];
  const joined = (content) =>
    [...content.matchAll(/^\[[\d.]+, ?"[oi]", ?"(.*)"\]$/gm)].map(([, part]) => part).join("");
  return [...files, ...processes.map((pid) => `/proc/${pid}/cmdline`)].filter((file) => {
    const content = contentOf(file);
    return content.includes(text) || joined(content).includes(text);
  });
}

/** A person's terminal window, which answers queries as a real one does. */
export function inWindow({ workspace, env }, args, size = { cols: 130, rows: 45 }) {
  const emulator = new headless.Terminal({ ...size, allowProposedApi: true });
  // The shell stays, so that what `attach` leaves behind can be seen.
  const script =
    'before=$(stty -g); "$@"; code=$?; [ "$before" = "$(stty -g)" ] && echo "restored, code $code"; read _';
  const shell = pty.spawn("sh", ["-c", script, "sh", process.execPath, MAIN, ...args], {
    cwd: workspace,
    env,
    ...size,
  });
  const raw = transcript();
  shell.onData((data) => {
    raw.add(data);
    emulator.write(data);
  });
  emulator.onData((answer) => shell.write(answer));
  onCleanup(() => shell.kill());
  const rows = () =>
    Array.from({ length: emulator.rows }, (_, y) => {
      const { active } = emulator.buffer;
      return active.getLine(active.baseY + y).translateToString(true);
    });
  return {
    emulator,
    raw,
    rows,
    shows: (pattern) => eventually(() => rows().join("\n")).toMatch(pattern),
    type: (keys) => shell.write(keys),
    signal: (name) => spawnSync("pkill", [`-${name}`, "-P", String(shell.pid)]),
    resize(cols, height) {
      emulator.resize(cols, height);
      shell.resize(cols, height);
    },
  };
}
