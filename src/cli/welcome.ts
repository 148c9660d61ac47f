import { join } from "node:path";
import { quote } from "shell-quote";
import { PACKAGE_ROOT } from "../common/package-info.js";
import { visible } from "../common/visible.js";
import { type ClientFlags, policyFilesOf, workspaceOf } from "./client-flags.js";
import { print } from "./output.js";
import { watchRequests } from "./watch.js";

/** What `ptygate` does at a keyboard, where no client is there to serve. */
export async function welcome(flags: ClientFlags): Promise<void> {
  const workspace = flags.workspace && workspaceOf(flags);
  const given = Object.entries({ level: flags.level, workspace, toolset: flags.toolset, name: flags.name });
  const args = [
    join(PACKAGE_ROOT, "dist/cli/main.js"),
    ...given.flatMap(([flag, value]) => (value ? [`--${flag}`, value] : [])),
    ...policyFilesOf(flags).flatMap((file) => ["--policy", file]),
  ];
  const { PTYGATE_HOME } = process.env;
  const server = { command: process.execPath, args, env: PTYGATE_HOME ? { PTYGATE_HOME } : undefined };
  const line = quote([...(PTYGATE_HOME ? ["env", `PTYGATE_HOME=${PTYGATE_HOME}`] : []), process.execPath, ...args]);
  const lines = [
    "Add ptygate to your MCP client, and turn the client's own shell tool off (the README shows how).",
    "",
    `  claude mcp add ptygate -- ${line}`,
    `  codex mcp add ptygate -- ${line}`,
    `  ${JSON.stringify({ mcpServers: { ptygate: server } })}`,
    "",
  ];
  print(lines.map(visible).join("\n"));
  await watchRequests({});
}
