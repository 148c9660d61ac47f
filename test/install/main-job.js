import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";

export const POLICY = '[[rule]]\nid = "check.touch"\ndecision = "ask"\nprogram = "touch"\nreason = "A trial."\n';
export const SCRIPT = "#!/bin/sh\n: > began\ntouch made\n";

const PATIENT = { timeout: 300_000 };

/** What an installed ptygate must do. `ptygate` is the argv that starts it. */
export async function doMainJob({ project, launchOf, run }, ptygate) {
  const made = () => ["began", "made"].filter((name) => existsSync(join(project, name)));
  const client = new Client({ name: "check", version: "1.0.0" });
  const call = async (name, args) =>
    (await client.callTool({ name, arguments: args }, undefined, PATIENT)).structuredContent;
  try {
    await client.connect(new StdioClientTransport(launchOf(ptygate)), PATIENT);
    const opened = await call("terminal_open", {});
    assert.ok(opened.enforcement?.includes("exec"), `The exec gate is off: ${JSON.stringify(opened)}`);
    const { terminal } = opened;
    const sum = await call("terminal_run", { terminal, command: "echo $((6 * 7)) $((UID > 0))" });
    assert.deepEqual([sum.status, sum.exit_code, sum.output], ["done", 0, "42 1"]);

    // A script that has begun was let through as text, so it is the exec gate that holds its program.
    const held = await call("terminal_run", { terminal, command: "./job.sh" });
    assert.deepEqual([held.status, held.rule, made()], ["needs_approval", "check.touch", ["began"]]);
    run([...ptygate, "approve", held.approval_id]);
    const ended = await call("confirm_dangerous_command", { approval_id: held.approval_id });
    assert.deepEqual([ended.status, ended.exit_code, made()], ["done", 0, ["began", "made"]]);

    assert.equal(run([...ptygate, "run", "--", "echo", "ok"]), "ok");
    run([...ptygate, "audit", "verify"]);
    const { command, args } = JSON.parse(run([...ptygate, "setup", "claude-code"])).mcpServers.ptygate;
    run([command, ...args, "status"]);
    const addon = join(dirname(args[0]), `../sandbox/native/credentials-${process.arch}.node`);
    assert.equal(run([command, "-p", "require(process.argv[1]).mayAccess('/', 0)", addon]), "true");
    return opened.enforcement;
  } finally {
    await client.close();
    run([...ptygate, "stop"]);
  }
}
