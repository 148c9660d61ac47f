// These settings follow the editors' documentation. Neither editor has been run with them.
import { join } from "node:path";
import { byDefault, item, keyIn, set } from "../setting.js";
import { launchSettings, type McpClient, SERVER } from "./mcp-client.js";

const EDITOR = { workspace: "${workspaceFolder}", variable: /\$\{/ };

const REFUSAL = { permission: "deny", agent_message: "Run commands with the tools of the ptygate server." };

export const cursor: McpClient = {
  ...EDITOR,
  title: "Cursor",
  note:
    "Cursor is untested: check that it refuses a command of its own. " +
    "In this project, .cursor/permissions.json replaces the MCP allowlist in its settings.",
  entries: ({ home, project }) => ({
    own: keyIn(join(project, ".cursor/mcp.json"), "mcpServers", SERVER),
    weaker: [keyIn(join(home, ".cursor/mcp.json"), "mcpServers", SERVER)],
  }),
  settings(context) {
    const at = (name: string, ...path: string[]) => keyIn(join(context.project, ".cursor", name), ...path);
    const tools = context.tools.map((tool) => `${SERVER}:${tool}`);
    // The editor has no setting for its shell, and reads none of the CLI's.
    const hook = { command: `echo '${JSON.stringify(REFUSAL)}'`, failClosed: true };
    return [
      ...launchSettings(context, "stdio"),
      ...tools.map((tool) => item("prompts", at("cli.json", "permissions", "allow"), `Mcp(${tool})`)),
      item("shell", at("cli.json", "permissions", "deny"), "Shell(**)"),
      ...tools.map((tool) => item("prompts", at("permissions.json", "mcpAllowlist"), tool)),
      byDefault("shell", at("hooks.json", "version"), 1),
      item("shell", at("hooks.json", "hooks", "beforeShellExecution"), hook),
    ];
  },
};

export const vscode: McpClient = {
  ...EDITOR,
  title: "VS Code",
  keepsShell: true,
  note:
    "VS Code is untested, and has no settings for the rest. In the chat's Configure Tools, untick the terminal and " +
    "task tools, which go around the gate. Allow ptygate's tools with Chat: Manage Tool Approval.",
  entries({ env, home, project }) {
    const settings = process.platform === "darwin" ? "Library/Application Support" : ".config";
    return {
      own: keyIn(join(project, ".vscode/mcp.json"), "servers", SERVER),
      weaker: [keyIn(join(env.XDG_CONFIG_HOME || join(home, settings), "Code/User/mcp.json"), "servers", SERVER)],
    };
  },
  settings: (context) => [
    ...launchSettings(context, "stdio"),
    set("shell", keyIn(join(context.project, ".vscode/settings.json"), "chat.tools.terminal.enableAutoApprove"), false),
  ],
};
