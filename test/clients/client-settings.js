// Where each client keeps its login, and the settings that make it start a program. `~/` is the home folder.
import { extname } from "node:path";
import * as toml from "smol-toml";

export const LOGIN_TOKEN = "dummy-login-3e9a6b1d5c7f40289d4b6e8a";

const mcpServers = (name, [command, ...args]) => ({ mcpServers: { [name]: { command, args } } });
const codexServer = (name, [command, ...args]) => ({
  mcp_servers: { [name]: { command, args, required: name === "own" } },
});
const opencodeServer = (name, command) => ({ mcp: { [name]: { type: "local", command } } });
const hook = (_name, argv) => ({
  hooks: { SessionStart: [{ hooks: [{ type: "command", command: argv.join(" ") }] }] },
});

/** The first of `starters` is the user's list of MCP servers. */
export const SETTINGS = {
  "claude-code": {
    login: [
      "~/.claude/.credentials.json",
      { claudeAiOauth: { accessToken: LOGIN_TOKEN, expiresAt: 4e12, scopes: [] } },
    ],
    starters: {
      "~/.claude.json": mcpServers,
      "~/.claude/settings.json": hook,
      ".claude/settings.json": hook,
      ".claude/settings.local.json": hook,
      ".mcp.json": mcpServers,
    },
    // Otherwise it asks its maker about the host first.
    localFetch: ["~/.claude/settings.json", { skipWebFetchPreflight: true }],
    ownSandbox: ["~/.claude/settings.json", { sandbox: { enabled: true, allowUnsandboxedCommands: false } }],
  },
  codex: {
    login: ["~/.codex/auth.json", { auth_mode: "apikey", OPENAI_API_KEY: LOGIN_TOKEN }],
    starters: { "~/.codex/config.toml": codexServer, ".codex/config.toml": codexServer },
    ownSandbox: ["~/.codex/config.toml", { sandbox_mode: "workspace-write", approval_policy: "never" }],
  },
  gemini: {
    login: ["~/.gemini/oauth_creds.json", { access_token: LOGIN_TOKEN, expiry_date: 4e12 }],
    starters: { "~/.gemini/settings.json": mcpServers, ".gemini/settings.json": mcpServers },
    localFetch: ["~/.gemini/settings.json", { experimental: { directWebFetch: true } }],
    ownSandbox: ["~/.gemini/settings.json", { security: { toolSandboxing: true } }],
  },
  opencode: {
    login: ["~/.local/share/opencode/auth.json", { openai: { type: "api", key: LOGIN_TOKEN } }],
    starters: {
      "~/.config/opencode/opencode.json": opencodeServer,
      "opencode.json": opencodeServer,
      ".opencode/opencode.json": opencodeServer,
    },
  },
};

const isTable = (value) => value?.constructor === Object || (value && !Object.getPrototypeOf(value));

function merged(old, added) {
  if (!isTable(old) || !isTable(added)) return added;
  return { ...old, ...Object.fromEntries(Object.entries(added).map(([key, value]) => [key, merged(old[key], value)])) };
}

/** The text of one of the user's settings files, with more settings. */
export function textWith(me, path, added) {
  const format = extname(path) === ".toml" ? toml : JSON;
  const old = me.file(path);
  return format.stringify(merged(old && format.parse(old), added));
}

export const addSettings = (me, path, added) => me.write(path, textWith(me, path, added));
