import { spawnSync } from "node:child_process";
import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import headless from "@xterm/headless";
import * as pty from "node-pty";
import { expect } from "vitest";
import { onCleanup } from "./cleanup.js";
import { MAIN, site, transcript } from "./site.js";

/** Its own for each test file, as all processes are searched for it. */
export const SECRET = `tiger-Lily ${process.pid}.`;

export const eventually = (look) => expect.poll(look, { timeout: 30_000, interval: 25 });

/** A site whose tmux server ends with the test. */
export function humanSite(options) {
  const place = site(options);
  const socket = join(place.gate, "run/tmux.sock");
  onCleanup(() => void (existsSync(socket) && spawnSync("tmux", ["-S", socket, "kill-server"])));
  return place;
}

export const sshPolicy = ({ config }) => `[ssh]\nhosts = ["box"]\nconfig = "${config}"\n`;

export async function killDaemon({ json }) {
  const { pid } = await json("status");
  process.kill(pid, "SIGKILL");
  await eventually(async () => (await json("status")).pid).not.toBe(pid);
}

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

/** The files under `folders`, and the processes' arguments, that hold `text`. Recordings are also read joined up. */
export function placesHolding(text, ...folders) {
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
