import { quote } from "shell-quote";
import { printLines } from "../common/output.js";
import { watchRequests } from "./approval/watch-requests.js";
import type { ClientFlags } from "./client-flags.js";
import { CLIENT_NAMES } from "./setup/client-names.js";
import { argumentsFromFlags, serverEntry } from "./setup/server-entry.js";

/** What `ptygate` does at a keyboard, where there is no client to serve. */
export async function welcome(flags: ClientFlags): Promise<void> {
  const given = argumentsFromFlags(flags);
  printLines([
    "Put your agent behind the gate. In your project, run one of these:",
    "",
    `  ${quote(["ptygate", "setup", "CLIENT", "--write", ...given])}`,
    `      replaces the client's own shell: ${CLIENT_NAMES.join(", ")}`,
    `  ${quote(["ptygate", "wrap", ...argumentsFromFlags({ ...flags, toolset: undefined }), "--", "claude"])}`,
    "      runs the whole agent in the sandbox",
    "",
    "For any other MCP client, add this server and turn the client's own shell tool off:",
    "",
    `  ${JSON.stringify({ mcpServers: { ptygate: serverEntry(given) } })}`,
    "",
  ]);
  await watchRequests({});
}
