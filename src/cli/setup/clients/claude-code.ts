import { join } from "node:path";
import { listAt, valueAt } from "../edits/config-document.js";
import { below, byDefault, item, keyIn } from "../setting.js";
import { launchSettings, type McpClient, SERVER, type Site, turnedOff } from "./mcp-client.js";

const SHELL_TOOLS = ["Bash", "PowerShell", "Monitor"];

/** The personal file, since the entry's paths fit this machine only, and a team would lose its shell. */
const localFile = ({ project }: Site): string => join(project, ".claude/settings.local.json");

/** Their lists add up, and a `deny` or an `ask` in any of them wins over an `allow`. */
const settingsFiles = (site: Site): string[] => [
  localFile(site),
  join(site.project, ".claude/settings.json"),
  join(site.env.CLAUDE_CONFIG_DIR || join(site.home, ".claude"), "settings.json"),
];

export const claudeCode: McpClient = {
  title: "Claude Code",
  variable: /\$\{/,
  note: "Claude Code asks once whether you trust this folder.",
  entries({ env, home, project }) {
    const state = join(env.CLAUDE_CONFIG_DIR || home, ".claude.json");
    return {
      own: keyIn(join(project, ".mcp.json"), "mcpServers", SERVER),
      stronger: [keyIn(state, "projects", project, "mcpServers", SERVER)],
      weaker: [keyIn(state, "mcpServers", SERVER)],
    };
  },
  settings(context) {
    const { entry, tools, read } = context;
    const local = localFile(context);
    const files = settingsFiles(context).map(read);
    const lists = (path: string[], ...names: string[]): boolean =>
      files.some((file) => names.some((name) => listAt(file, ...path).includes(name)));
    const rule = (purpose: "shell" | "prompts", list: string, name: string, ...others: string[]) =>
      item(purpose, keyIn(local, "permissions", list), name, { isMet: lists(["permissions", list], name, ...others) });
    const isEnabled =
      !entry.file.endsWith(".mcp.json") ||
      lists(["enabledMcpjsonServers"], SERVER) ||
      files.some((file) => valueAt(file, "enableAllProjectMcpServers") === true);
    const prefix = `mcp__${SERVER}`;
    return [
      ...launchSettings(context, "stdio"),
      byDefault("loading", below(entry, "alwaysLoad"), true),
      item("loading", keyIn(local, "enabledMcpjsonServers"), SERVER, { isMet: isEnabled }),
      ...tools.map((tool) => rule("prompts", "allow", `${prefix}__${tool}`, prefix, `${prefix}__*`)),
      ...SHELL_TOOLS.map((tool) => rule("shell", "deny", tool, `${tool}(*)`)),
    ];
  },
  obstacles: (context) =>
    settingsFiles(context)
      .filter((file) => listAt(context.read(file), "disabledMcpjsonServers").includes(SERVER))
      .map((file) => turnedOff(file, "disabledMcpjsonServers")),
};
