// The ways to run a command that are compared. Each has an ordinary user of its own on the mock internet's machine.
import assert from "node:assert";
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { cpSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { createInterface } from "node:readline";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { CA_FILE } from "../../test/support/network/mock-internet.js";
import { installSandboxRuntime, SANDBOX_RUNTIME_MAIN } from "../peers.js";

const WAIT_MS = 300_000;
const ENV = { NODE_EXTRA_CA_CERTS: CA_FILE };

const runToEnd = ({ command, args, env }) => execFileSync(command, args, { env, encoding: "utf8" });

/** Fills the user's home, and returns a function that deletes paths from the project. */
function furnish(machine, user, files) {
  const home = machine.path(`/home/${user}`);
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(home, name)), { recursive: true });
    writeFileSync(join(home, name), text);
  }
  runToEnd(machine.program("root", ["chown", "-R", `${user}:`, `/home/${user}`]));
  return (...names) => {
    for (const name of names) rmSync(join(home, "project", name), { recursive: true, force: true });
  };
}

/** ptygate at medium, with its own daemon. `files` go into the home. */
export function gateOf({ machine }, user, allow, files) {
  const policy = `network.allow = ${JSON.stringify(allow)}\nlimits.calls_per_minute = 1000000\n`;
  const remove = furnish(machine, user, { ...files, ".config/ptygate/policy.toml": policy });
  const cli = (...args) => runToEnd(machine.ptygate(user, args, ENV));
  let client;
  const call = async (name, input) =>
    (await client.callTool({ name, arguments: input }, { timeout: WAIT_MS })).structuredContent;
  function outputOf(result) {
    assert(result.exit_code === 0, JSON.stringify(result));
    return result.output;
  }
  return {
    call,
    cli,
    remove,
    async start() {
      client = new Client({ name: "bench", version: "1.0.0" });
      await client.connect(new StdioClientTransport(machine.ptygate(user, [], ENV)));
      const { enforcement } = await call("terminal_run", { command: "true" });
      const isGated = !allow.includes("*");
      const isAsMeant = enforcement.includes("sandbox") && enforcement.includes("network") === isGated;
      assert(isAsMeant, `This part needs bubblewrap, and ${enforcement} is in force: see \`ptygate doctor\`.`);
    },
    run: async (command) => outputOf(await call("terminal_run", { command, wait_ms: WAIT_MS })),
    /** Runs a command that may ask once, and approves that for the project. */
    async runApproved(command) {
      const result = await call("terminal_run", { command, wait_ms: WAIT_MS });
      const { approval_id } = result;
      if (!approval_id) return outputOf(result);
      cli("approve", approval_id, "--for", "project");
      return outputOf(await call("confirm_dangerous_command", { approval_id, wait_ms: WAIT_MS }));
    },
    async stop() {
      await client?.close();
      cli("stop");
    },
  };
}

/** One shell stays open in the peer's sandbox, so that no figure includes its start. */
export function peerOf({ machine }, user, allowedDomains, files) {
  cpSync(join(installSandboxRuntime(), "node_modules"), machine.path("/var/lib/peer/node_modules"), {
    recursive: true,
  });
  const settings = {
    network: { allowedDomains, deniedDomains: [] },
    filesystem: { denyRead: [], allowWrite: ["."], denyWrite: [] },
  };
  const remove = furnish(machine, user, { ...files, ".srt-settings.json": JSON.stringify(settings) });
  let shell;
  let lines;
  return {
    remove,
    start() {
      const argv = ["node", `/var/lib/peer/${SANDBOX_RUNTIME_MAIN}`, "bash"];
      shell = machine.start(user, argv, { env: ENV, stdio: ["pipe", "pipe", "inherit"] });
      lines = createInterface(shell.stdout)[Symbol.asyncIterator]();
    },
    async run(command) {
      shell.stdin.write(`{ ${command}; } </dev/null; echo "exit $?"\n`);
      const output = [];
      for (;;) {
        const { value, done } = await lines.next();
        assert(!done, "The peer ended.");
        if (value === "exit 0") return output.join("\n");
        assert(!value.startsWith("exit "), `The peer failed: ${output.join("\n")}`);
        output.push(value);
      }
    },
    async stop() {
      if (shell?.exitCode === null) await Promise.all([once(shell, "exit"), shell.stdin.end()]);
    },
  };
}
