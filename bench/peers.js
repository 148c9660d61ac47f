// Two servers that enforce nothing, for comparison. They are installed on demand, outside the package.
import { execFileSync, spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";

const FOLDER = join(homedir(), ".cache/ptygate-bench-peers");
const WAIT_SECONDS = 120;

const PEERS = [
  {
    name: "mcp-shell-server",
    package: "@mako10k/mcp-shell-server",
    version: "2.7.1",
    // By default it asks a language model about each command.
    env: { MCP_SHELL_ENHANCED_MODE: "false", MCP_SHELL_LLM_EVALUATION: "false" },
    call: (command) => [
      "shell_execute",
      {
        command,
        execution_mode: "foreground",
        timeout_seconds: WAIT_SECONDS,
        foreground_timeout_seconds: WAIT_SECONDS,
      },
    ],
  },
  {
    name: "desktop-commander",
    package: "@wonderwhy-er/desktop-commander",
    version: "0.2.52",
    args: ["--no-onboarding"],
    env: { DESKTOP_COMMANDER_DISABLE_TELEMETRY: "1", DC_FLAG_URL: "data:,{}" },
    files: { ".claude-server-commander/config.json": '{"telemetryEnabled": false}' },
    call: (command) => ["start_process", { command, timeout_ms: WAIT_SECONDS * 1000 }],
  },
];

/** Without scripts, one of which reports the install. It returns the folder with their `node_modules`. */
function installPeers(name, wanted) {
  const folder = join(FOLDER, name);
  const manifest = JSON.stringify(wanted);
  const stamp = join(folder, "installed");
  if (existsSync(stamp) && readFileSync(stamp, "utf8") === manifest) return folder;
  console.error(`Installing peers in ${folder}...`);
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, "package.json"), manifest);
  execFileSync("npm", ["install", "--ignore-scripts", "--no-audit", "--no-fund"], { cwd: folder, stdio: "ignore" });
  writeFileSync(stamp, manifest);
  return folder;
}

const SANDBOX_RUNTIME = "@anthropic-ai/sandbox-runtime";
/** Relative to the folder that `installSandboxRuntime` returns. */
export const SANDBOX_RUNTIME_MAIN = `node_modules/${SANDBOX_RUNTIME}/dist/cli.js`;
export const installSandboxRuntime = () => installPeers("sandbox", { dependencies: { [SANDBOX_RUNTIME]: "0.0.78" } });

/** The node-pty that they ask for would have to be compiled. */
function install() {
  const ours = JSON.parse(readFileSync(join(import.meta.dirname, "../package.json"), "utf8")).dependencies;
  const dependencies = Object.fromEntries(PEERS.map((peer) => [peer.package, peer.version]));
  return installPeers("servers", { dependencies, overrides: { "node-pty": ours["node-pty"] } });
}

/** One of them also downloads a browser when it finds none, so they get no network at all. */
const OFFLINE = ["unshare", "--net", "--map-current-user"];

/** Each as a function that runs a command in its quickest way, and gives the text of the result. */
export async function peersIn({ home, connect }) {
  if (spawnSync(OFFLINE[0], [...OFFLINE.slice(1), "true"]).status !== 0) {
    console.log("The peers are left out, since they cannot be cut off from the network here.");
    return {};
  }
  const folder = install();
  const runners = {};
  for (const { name, package: packageName, args = [], env, files = {}, call } of PEERS) {
    for (const [file, text] of Object.entries(files)) {
      mkdirSync(join(home, file, ".."), { recursive: true });
      writeFileSync(join(home, file), text);
    }
    const main = join(folder, "node_modules", packageName, "dist/index.js");
    const peer = await connect([...OFFLINE, process.execPath, main, ...args], env);
    runners[name] = (command) => peer(...call(command));
  }
  return runners;
}
