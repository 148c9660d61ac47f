import { quote } from "shell-quote";
import { printLines } from "../common/output.js";
import { watchRequests } from "./approval/watch-requests.js";
import type { ClientFlags } from "./client-flags.js";
import { CLIENT_NAMES } from "./setup/mcp-clients.js";
import { argumentsFromFlags, serverEntry } from "./setup/server-entry.js";

/** What `ptygate` does at a keyboard, where there is no client to serve. */
export async function welcome(flags: ClientFlags): Promise<void> {
  const server = serverEntry(argumentsFromFlags(flags));
  const variables = Object.entries(server.env ?? {}).map(([name, value]) => `${name}=${value}`);
  const line = quote([...(server.env ? ["env", ...variables] : []), server.command, ...server.args]);
  printLines([
    "Add ptygate to your MCP client, and turn the client's own shell tool off.",
    "",
    `  claude mcp add ptygate -- ${line}`,
    `  codex mcp add ptygate -- ${line}`,
    `  ${JSON.stringify({ mcpServers: { ptygate: server } })}`,
    "",
    `\`ptygate setup CLIENT\` shows how to do both, for ${CLIENT_NAMES}.`,
    "",
  ]);
  await watchRequests({});
}
