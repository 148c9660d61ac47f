import { join, resolve } from "node:path";
import { GateError } from "../../common/errors.js";
import { type Environment, homeOf } from "../../common/locations.js";

export interface McpClient {
  /** What people call it. The first is the documented name. */
  readonly names: readonly [string, ...string[]];
  readonly title: string;
  /** A relative path is in the project. */
  file(env: Environment): string;
  /** The key under which it lists its servers. */
  readonly servers: string;
  readonly type?: "stdio";
  /** For a client that may start its servers outside the project. */
  readonly workspace?: string;
  /** Matches what it would expand as a variable in a server's arguments. */
  readonly variable?: RegExp;
  /** How to turn its own shell tool off. */
  readonly shellOff: string;
}

const MCP_CLIENTS: readonly McpClient[] = [
  {
    names: ["claude-code", "claude"],
    title: "Claude Code",
    file: () => ".mcp.json",
    servers: "mcpServers",
    type: "stdio",
    variable: /\$\{/,
    shellOff: 'In .claude/settings.json: {"permissions": {"deny": ["Bash", "PowerShell", "Monitor"]}}',
  },
  {
    names: ["codex"],
    title: "Codex",
    file: (env) => resolve(env.CODEX_HOME || join(homeOf(env), ".codex"), "config.toml"),
    servers: "mcp_servers",
    shellOff: "In the same file, under [features]: shell_tool = false and unified_exec = false",
  },
  {
    names: ["cursor"],
    title: "Cursor",
    file: () => ".cursor/mcp.json",
    servers: "mcpServers",
    type: "stdio",
    workspace: "${workspaceFolder}",
    variable: /\$\{/,
    shellOff:
      'For its CLI, in .cursor/cli.json: {"permissions": {"deny": ["Shell(**)"]}}. ' +
      "In the editor, turn auto-run off and refuse its own commands.",
  },
  {
    names: ["vscode", "vs-code"],
    title: "VS Code",
    file: () => ".vscode/mcp.json",
    servers: "servers",
    type: "stdio",
    workspace: "${workspaceFolder}",
    variable: /\$\{/,
    shellOff: "In the chat's Configure Tools, untick the terminal and task tools.",
  },
  {
    names: ["gemini", "gemini-cli"],
    title: "Gemini CLI",
    file: () => ".gemini/settings.json",
    servers: "mcpServers",
    variable: /\$[{\w]/,
    shellOff: 'In the same file: {"tools": {"exclude": ["run_shell_command"]}}',
  },
];

export const CLIENT_NAMES: string = MCP_CLIENTS.map(({ names }) => names[0]).join(", ");

export function clientNamed(name: string): McpClient {
  const client = MCP_CLIENTS.find(({ names }) => names.includes(name.toLowerCase().replace(" ", "-")));
  if (client) return client;
  throw new GateError("invalid", { what: `There is no client "${name}".`, next: `Name one of: ${CLIENT_NAMES}.` });
}
