import { expect, test } from "vitest";
import { CLIENT_NAMES } from "../../../src/cli/setup/client-names.js";
import { MAIN } from "../../../src/cli/setup/server-entry.js";
import { clientFiles } from "../setup/client-files.js";

const BARE = '{"mcpServers": {"ptygate": {"command": "ptygate"}}}';
const CODEX = "../.codex/config.toml";

const matching = (...patterns) => patterns.map((pattern) => expect.stringMatching(pattern));

test.each(CLIENT_NAMES)("%s is not mentioned before setup, is fine after it, and a stale path is fixed", (name) => {
  const files = clientFiles(name);
  expect(files.findings()).toEqual([]);
  files.write();
  const [, file] = files.findings()[0].match(/^ok: [^:]+: \S*?\/ptygate-test-\w+\/(\S+) starts ptygate/);
  files.edit(`../${file}`, (text) => text.replace(process.execPath, "/gone/node").replace(MAIN, "ptygate"));
  expect(files.findings()).toEqual(matching(`^failed.*stale path: /gone/node.*\n.*ptygate setup ${name} --write`));
  files.write();
  expect(files.findings()).toEqual(matching(/^ok/));
});

test.each([
  ["claude-code", ".mcp.json", BARE],
  ["claude-code", "../.claude.json", BARE],
  ["gemini", "../.gemini/settings.json", BARE],
  ["cursor", "../.cursor/mcp.json", BARE],
  ["codex", CODEX, '[mcp_servers.ptygate]\ncommand = "ptygate"'],
  ["opencode", "../.config/opencode/opencode.jsonc", '{"mcp": {"ptygate": {"command": ["ptygate"]}}}'],
])("%s with only an entry in %s has its shell on, until the fix is run", (name, file, text) => {
  const files = clientFiles(name, { [file]: text });
  expect(files.findings()[0]).toMatch(new RegExp(`^warning.*own shell is on.*\n.*ptygate setup ${name} --write`));
  files.write();
  expect(files.findings()).toEqual(matching(/^ok/));
});

test.each([
  ["claude-code", ".mcp.json", ".claude/settings.json", '{"permissions": {"deny": ["Bash", "PowerShell", "Monitor"]}}'],
  ["gemini", ".gemini/settings.json", "../.gemini/settings.json", '{"tools": {"exclude": ["run_shell_command"]}}'],
  [
    "gemini",
    ".gemini/settings.json",
    "../.gemini/policies/mine.toml",
    '[[rule]]\ntoolName = "run_shell_command"\ndecision = "deny"\npriority = 9',
  ],
])("%s with an entry in %s has its shell off by %s, and still asks", (name, entryFile, file, text) => {
  const findings = clientFiles(name, { [entryFile]: BARE, [file]: text })
    .findings()
    .join();
  expect(findings).toContain("It asks before");
  expect(findings).not.toContain("own shell");
});

test.each([
  ["codex", ".codex/config.toml", "[features]\nshell_tool = true", /turns its own shell back on/],
  ["codex", ".codex/config.toml", '[mcp_servers.ptygate]\ncommand = "/gone/ptygate"', /is used instead/],
  ["opencode", ".opencode/opencode.json", '{"permission": {"bash": "ask"}}', /turns its own shell back on/],
  ["claude-code", "../.claude/settings.json", '{"disabledMcpjsonServers": ["ptygate"]}', /turns ptygate off/],
  ["gemini", "../.gemini/settings.json", '{"tools": {"core": ["read_file"]}}', /leaves ptygate out/],
  ["claude-code", ".claude/settings.local.json", '{"permissions": ', /settings.local.json:1: This is not valid/],
  ["claude-code", ".mcp.json", '{"mcpServers": {"ptygate": ', /\.mcp\.json:1: This is not valid/],
])("after setup %s, %s with %j is reported", (name, file, text, cause) => {
  const files = clientFiles(name);
  files.write();
  files.edit(file, () => text);
  expect(files.findings().join()).toMatch(cause);
});

test("a variable that was set after setup is named, and a shell's own is not", () => {
  const files = clientFiles("codex");
  files.write();
  Object.assign(files.env, { LATER: "a", TMUX_PANE: "%1" });
  expect(files.findings()).toEqual(matching(/from terminals: LATER\.\n.*setup codex --write/));
});

test.each(["{", "[]", "null", '{"mcpServers": 1, "mcp": []}', "\0", '{"mcpServers": {"other": {"command": "/gone"}}}'])(
  "clients whose files hold %j are not mentioned",
  (text) => {
    const names = [".mcp.json", "../.claude.json", CODEX, ".gemini/settings.json", "opencode.json", ".vscode/mcp.json"];
    expect(clientFiles("codex", Object.fromEntries(names.map((name) => [name, text]))).findings()).toEqual([]);
  },
);
