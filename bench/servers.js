import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { removeScratchOf } from "../test/support/daemon/scratch-records.js";

export const MAIN = join(import.meta.dirname, "../dist/cli/main.js");
export const BARE = join(import.meta.dirname, "bare-server.js");
const CALL_TIMEOUT_MS = 600_000;

/** Runs `measure` with a throwaway home, workspace and daemon. ptygate is at medium, with its log and recordings on. */
export async function inThrowawayHome(measure) {
  const home = realpathSync(mkdtempSync(join(tmpdir(), "ptygate-bench-")));
  const workspace = join(home, "project");
  mkdirSync(workspace);
  const env = {
    PATH: process.env.PATH,
    HOME: home,
    LANG: "C.UTF-8",
    PTYGATE_HOME: join(home, "gate"),
    PTYGATE_LIMITS_CALLS_PER_MINUTE: "1000000",
  };
  const cli = (...args) => execFileSync(process.execPath, [MAIN, ...args], { env, encoding: "utf8" });
  const clients = [];
  async function connect([command, ...args], more) {
    const client = new Client({ name: "bench", version: "1.0.0" });
    // A peer logs each call.
    const stderr = more ? "ignore" : "inherit";
    await client.connect(new StdioClientTransport({ command, args, cwd: workspace, env: { ...env, ...more }, stderr }));
    clients.push(client);
    return async (name, input) => {
      const { structuredContent, content, isError } = await client.callTool(
        { name, arguments: input },
        { timeout: CALL_TIMEOUT_MS },
      );
      if (isError) throw new Error(content[0].text);
      return structuredContent ?? content[0].text;
    };
  }
  try {
    const daemonPid = () => JSON.parse(cli("status", "--json")).pid;
    return await measure({
      home,
      workspace,
      env,
      daemonPid,
      cli,
      connect,
      gate: (...flags) => connect([process.execPath, MAIN, ...flags]),
      bare: () => connect([process.execPath, BARE]),
    });
  } finally {
    await Promise.all(clients.map((client) => client.close()));
    cli("stop");
    removeScratchOf(env.PTYGATE_HOME);
    rmSync(home, { recursive: true });
  }
}
