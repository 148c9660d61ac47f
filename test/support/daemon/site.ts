import { execFileSync, spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readdirSync, readFileSync } from "node:fs";
import { dirname, join, resolve } from "node:path";
import { text } from "node:stream/consumers";
import { Client as CurrentClient } from "@modelcontextprotocol/client";
import { StdioClientTransport as CurrentTransport } from "@modelcontextprotocol/client/stdio";
import { Client as OlderClient } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport as OlderTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { ElicitRequestSchema } from "@modelcontextprotocol/sdk/types.js";
import * as pty from "node-pty";
import { expect } from "vitest";
import { locationsOf } from "../../../src/common/locations.js";
import { endProcess, recordedPid } from "../../../src/daemon/daemon-process.js";
import { onCleanup } from "../cleanup.js";
import { scratchFolder, writeFiles } from "../scratch.js";
import { removeScratchOf } from "./scratch-records.js";

export const ROOT = resolve(import.meta.dirname, "../../..");
export const MAIN = join(ROOT, "dist/cli/main.js");

const STOP_MS = 20_000;

/** The SDK that most hosts embed, and the current one in its default and in its newest revision. */
export const SDKS = ["1.x", "2.x", "2.x at 2026-07-28"];

function clientOf(sdk, onDialog) {
  const info = { name: "test", version: "1.0.0" };
  const capabilities = onDialog ? { elicitation: { form: {} } } : {};
  if (sdk === "1.x") {
    const client = new OlderClient(info, { capabilities });
    if (onDialog) client.setRequestHandler(ElicitRequestSchema, ({ params }, { signal }) => onDialog(params, signal));
    return {
      client,
      Transport: OlderTransport,
      callTool: (params, options) => client.callTool(params, undefined, options),
    };
  }
  const versionNegotiation = sdk === "2.x" ? undefined : { mode: { pin: "2026-07-28" } };
  const client = new CurrentClient(info, { capabilities, versionNegotiation });
  if (onDialog)
    client.setRequestHandler("elicitation/create", ({ params }, { mcpReq }) => onDialog(params, mcpReq.signal));
  return { client, Transport: CurrentTransport, callTool: (params, options) => client.callTool(params, options) };
}

/** A real client of the program that `server` describes. */
export async function agentOf(server, { sdk = "1.x", onDialog } = {}) {
  const { client, Transport, callTool } = clientOf(sdk, onDialog);
  await client.connect(new Transport({ ...server, stderr: "ignore" }));
  async function call(name, args = {}, options = {}) {
    const { structuredContent, content, isError } = await callTool({ name, arguments: args }, options);
    expect(JSON.parse(content[0].text)).toEqual(structuredContent);
    expect(isError).toBe(["denied", "error"].includes(structuredContent.status));
    return structuredContent;
  }
  return {
    client,
    call,
    run: (command, more) => call("terminal_run", { command, ...more }),
    send: (args) => call("terminal_send", args),
    check: async (command) => (await call("policy_check", { command })).decision,
    confirm: ({ approval_id }, more) => call("confirm_dangerous_command", { approval_id, ...more }),
  };
}

/** Collects a program's output, so that a test can wait for what it expects. */
export function transcript() {
  let seen = "";
  let read = 0;
  let wake = () => {};
  return {
    add(chunk) {
      seen += chunk;
      wake();
    },
    all: () => seen,
    async next(pattern) {
      for (;;) {
        const match = seen.slice(read).match(pattern);
        if (match) {
          read += match.index + match[0].length;
          return match;
        }
        await new Promise((resolve) => {
          wake = resolve;
        });
      }
    },
  };
}

/** A throwaway home, workspace and ptygate folder, with the built product running in them. */
export function site({ files = {}, policy, env: extraEnv = {}, gateName = "gate", homeFiles = {}, user } = {}) {
  const root = scratchFolder();
  const [home, workspace, gate] = ["home", "home/project", gateName].map((name) => join(root, name));
  for (const folder of [workspace, gate]) mkdirSync(folder, { recursive: true });
  writeFiles(home, {
    ".gitconfig": "[user]\nname = Test\nemail = test@example.invalid\n[init]\ndefaultBranch = main\n",
    ...homeFiles,
  });
  writeFiles(workspace, files);
  if (policy) writeFiles(gate, { "policy.toml": policy });
  const [command, ...launch] = user?.launch ?? [process.execPath, MAIN];
  const handOver = () => user?.uid && execFileSync("chown", ["-R", `${user.uid}:${user.uid}`, root]);
  handOver();
  const PATH = `${user?.bin ?? dirname(process.execPath)}:/usr/local/bin:/usr/bin:/bin`;
  const env = { PATH, HOME: home, PTYGATE_HOME: gate, LANG: "C.UTF-8", ...extraEnv };

  function start(args, options = {}) {
    const child = spawn(command, [...launch, ...args], {
      cwd: workspace,
      ...options,
      env: { ...env, ...options.env },
    });
    onCleanup(() => child.kill());
    return child;
  }

  async function cli(args, { input = "", ...options } = {}) {
    const child = start(args, options);
    child.stdin.on("error", () => {}).end(input);
    const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
    return { code, stdout, stderr };
  }

  async function connect({ args = [], env: clientEnv, ...options } = {}) {
    const server = { command, args: [...launch, ...args], cwd: workspace, env: { ...env, ...clientEnv } };
    const agent = await agentOf(server, options);
    onCleanup(() => agent.client.close());
    return agent;
  }

  /** Runs a program on a PTY, as a person at a keyboard would. */
  function atKeyboard(args, { command = process.execPath, prefix = [MAIN] } = {}) {
    const terminal = pty.spawn(command, [...prefix, ...args], { cwd: workspace, env, cols: 200, rows: 50 });
    const screen = transcript();
    terminal.onData(screen.add);
    const exited = new Promise((resolve) => terminal.onExit(({ exitCode }) => resolve(exitCode)));
    onCleanup(() => terminal.kill());
    return { ...screen, exited, type: (keys) => terminal.write(keys) };
  }

  onCleanup(async () => {
    // As `ptygate stop` would, without the cost of starting it.
    const pid = recordedPid(locationsOf(env));
    if (pid && !(await endProcess(pid, "SIGTERM", STOP_MS))) await endProcess(pid, "SIGKILL", STOP_MS);
    if (existsSync(join(gate, "run/tmux.sock")))
      spawnSync("tmux", ["-S", "tmux.sock", "kill-server"], { cwd: join(gate, "run") });
    removeScratchOf(locationsOf(env).state);
  });

  return {
    root,
    home,
    workspace,
    gate,
    env,
    /** Gives what the test has written since to the site's user. */
    handOver,
    start,
    cli,
    connect,
    atKeyboard,
    json: async (...args) => JSON.parse((await cli([...args, "--json"])).stdout),
    has: (name) => existsSync(join(workspace, name)),
    git: (...args) =>
      execFileSync("git", args, { cwd: workspace, env, encoding: "utf8", uid: user?.uid, gid: user?.uid }),
    /** Leaves out a last line that the daemon is still writing for a concurrent test. */
    records: () =>
      readdirSync(join(gate, "audit"))
        .filter((name) => name.endsWith(".jsonl"))
        .sort()
        .flatMap((name) =>
          readFileSync(join(gate, "audit", name), "utf8")
            .split("\n")
            .slice(0, -1),
        )
        .map((line) => JSON.parse(line)),
  };
}

/** A workspace with something to lose. */
export const SOURCES = { "src/a.txt": "a\n", "src/b.txt": "b\n" };
