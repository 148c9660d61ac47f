import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, mkdtempSync, realpathSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";

export const MAIN = join(import.meta.dirname, "../../dist/cli/main.js");

const LOG_ERROR = 50;

/** In one step, as an editor saves, so that no reader sees half of it. */
export function save(file, text) {
  writeFileSync(`${file}.new`, text);
  renameSync(`${file}.new`, file);
}

/** Runs `work` with a throwaway home and workspace, and a daemon at medium that also serves HTTP on loopback. */
export async function withServedGate({ policy = "", nodeFlags = [] }, work) {
  const home = realpathSync(mkdtempSync(join(tmpdir(), "ptygate-served-")));
  const [workspace, gate] = ["project", "gate"].map((name) => join(home, name));
  for (const folder of [workspace, gate]) mkdirSync(folder);
  const env = { PATH: process.env.PATH, HOME: home, LANG: "C.UTF-8", PTYGATE_HOME: gate };
  const options = { cwd: workspace, env };
  const setPolicy = (text) => save(join(gate, "policy.toml"), `[http]\nlisten = "127.0.0.1:0"\n${text}`);
  const cli = async (...args) => (await promisify(execFile)(process.execPath, [MAIN, ...args], options)).stdout;
  setPolicy(policy);

  const stdio = ["ignore", "ignore", "pipe", "ipc"];
  const daemon = spawn(process.execPath, [...nodeFlags, MAIN, "serve"], { ...options, stdio });
  const exited = once(daemon, "exit");
  const complaints = [];
  const listening = new Promise((resolve, reject) => {
    createInterface(daemon.stderr).on("line", (line) => {
      const entry = line.startsWith("{") ? JSON.parse(line) : { level: LOG_ERROR, msg: line };
      if (entry.url) resolve(entry.url);
      if (entry.level >= LOG_ERROR) complaints.push(entry);
    });
    daemon.once("close", () => reject(new Error(`The daemon did not start: ${JSON.stringify(complaints)}`)));
  });
  async function stop() {
    daemon.kill();
    return (await exited)[0];
  }
  try {
    const url = await listening;
    const token = async (name) => (await cli("token", "create", "--name", name, "--role", "agent")).trim();
    return await work({ home, workspace, gate, env, url, daemon, complaints, cli, token, setPolicy, stop });
  } finally {
    await stop();
    // Terminals in tmux outlive a daemon. With none left there is no server, and this fails.
    await promisify(execFile)("tmux", ["-S", "tmux.sock", "kill-server"], { cwd: join(gate, "run") }).catch(() => {});
    rmSync(home, { recursive: true, maxRetries: 5 });
  }
}
