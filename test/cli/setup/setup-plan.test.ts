import { lstatSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { CLIENT_NAMES } from "../../../src/cli/setup/client-names.js";
import { MAIN } from "../../../src/cli/setup/server-entry.js";
import { soakSize } from "../../support/soak.js";
import { clientFiles, windows } from "./client-files.js";

const GEMINI = ".gemini/settings.json";
const CODEX = "../.codex/config.toml";
const CLAUDE = ".claude/settings.local.json";
const OPENCODE = "opencode.json";
const FILES = { gemini: GEMINI, codex: CODEX, "claude-code": CLAUDE, opencode: OPENCODE };

const withFile = (name, text, env) => clientFiles(name, { [FILES[name]]: text }, env);
const entryOf = (name, files) => files.value(FILES[name])[name === "codex" ? "mcp_servers" : "mcpServers"].ptygate;

const OTHER_JSON =
  '{\n\t// mine\n\t"mcpServers": {\n\t\t"other": {\n\t\t\t"command": "x" /* é */\n\t\t}, // last\n\t},\n}\n';
const OTHER_TOML = '# mine\nmodel = "m"  # é\n\n[mcp_servers.other]\ncommand = "x"\n\n[[list]]\na = 1.0 # last';
const ARGS = '["-y", "ptygate@1", "--level=high", "--name", "a", "--policy", "p"]';

const KEPT = [
  ["gemini", ""],
  ["gemini", "// only a comment\n"],
  ["gemini", OTHER_JSON],
  ["gemini", windows(OTHER_JSON)],
  ["gemini", '{\n    "theme": "a", // dark\n    "big": 12345678901234567890\n}'],
  ["codex", OTHER_TOML],
  ["codex", windows(OTHER_TOML)],
  ["codex", "[notice]\nseen = 2026-01-31T09:30:00Z\n"],
  ["codex", 'mcp_servers.other.command = "x"\n'],
  ["codex", '[mcp_servers]\nother = { command = "x" }\n'],
  ["codex", 'text = """\n[mcp_servers.ptygate]\n"""\n'],
];
const UPGRADED = [
  ["gemini", `{"mcpServers": {"ptygate": {"command": "npx", "args": ${ARGS}, "timeout": 5}}}`],
  [
    "codex",
    `[mcp_servers."ptygate"]\ncommand = 'npx'\nargs = ${ARGS}\ntimeout = 5\n[mcp_servers.ptygate.env]\nA = "b"`,
  ],
  ["codex", `mcp_servers = { ptygate = { command = "npx", args = ${ARGS}, timeout = 5 } }`],
];
const CODEX_LAYOUTS = [
  'mcp_servers = { other = { command = "x" } }',
  "mcp_servers = {}",
  'mcp_servers.ptygate.command = "ptygate"',
  '[mcp_servers]\nptygate.command = "ptygate" # mine',
  '[mcp_servers.ptygate.tools.x__y]\napproval_mode = "prompt"\n[mcp_servers.ptygate]\ncommand = "ptygate"',
  "features = { shell_tool = true }",
  "features.apps = false\n[tui]\n",
  "[features] # mine\n",
  "[features.other]\na = 1\n",
  '[mcp_servers.ptygate]\ncommand = "ptygate"\nenv_vars = [\n  "A", # mine\n]\n[features]\nshell_tool = true # why\n',
];

describe("--write", () => {
  test.each(KEPT)("%s: every line of %j stays", (name, old) => {
    const files = withFile(name, old);
    files.write();
    const text = files.text(FILES[name]);
    expect(text.split(/\r?\n/)).toEqual(expect.arrayContaining(old.split(/\r?\n/).filter(Boolean)));
    expect(/(?<!\r)\n/.test(text)).toBe(!old.includes("\r\n"));
    expect(entryOf(name, files)).toMatchObject({ command: process.execPath, args: [MAIN] });
  });

  test.each(UPGRADED)("%s: in %j the entry keeps its keys, and each flag that is not given again", (name, old) => {
    const odd = 'b "\\\n\x7f';
    const files = withFile(name, old);
    files.write("--name", odd, "--policy", "q");
    expect(entryOf(name, files)).toMatchObject({
      args: [MAIN, "--level", "high", "--policy", "p", "--name", odd, "--policy", "q"],
      timeout: 5,
    });
  });

  test.each(CODEX_LAYOUTS)("Codex's file may be written as %j", (old) => {
    const files = withFile("codex", old);
    files.write();
    expect(files.value(CODEX)).toMatchObject({
      mcp_servers: { ptygate: { args: [MAIN], tools: { terminal_run: { approval_mode: "approve" } } } },
      features: { shell_tool: false, unified_exec: false },
    });
  });

  test("a project's entry keeps the flags of the user's, which it hides", () => {
    const user = '{"mcpServers": {"ptygate": {"command": "ptygate", "args": ["--level", "high"]}}}';
    const files = clientFiles("claude-code", { "../.claude.json": user });
    files.write();
    expect(files.value(".mcp.json").mcpServers.ptygate.args).toEqual([MAIN, "--level", "high"]);
  });

  test("another toolset's tools replace the first's, and the user's rules stay", () => {
    const files = withFile("claude-code", '{"permissions": {"allow": ["Read"], "ask": ["mcp__ptygate__pty_write"]}}');
    files.write();
    files.write("--toolset", "pty");
    const { allow, ask } = files.value(CLAUDE).permissions;
    expect(allow).toEqual(expect.arrayContaining(["Read", "mcp__ptygate__pty_spawn"]));
    expect([allow.includes("mcp__ptygate__terminal_run"), ask]).toEqual([false, ["mcp__ptygate__pty_write"]]);
  });

  test("Codex keeps a stricter approval mode, for a tool or for the server", () => {
    const entry = '[mcp_servers.ptygate]\ncommand = "ptygate"\n';
    const one = withFile("codex", `${entry}tools.terminal_send.approval_mode = "prompt"\n`);
    const all = withFile("codex", `${entry}default_tools_approval_mode = "prompt"\n`);
    for (const files of [one, all]) files.write();
    expect(entryOf("codex", one).tools.terminal_send.approval_mode).toBe("prompt");
    expect(entryOf("codex", all).tools).toBeUndefined();
  });

  test("Codex loses its shell only in the workspace that its entry is tied to", () => {
    const files = clientFiles("codex");
    files.write();
    files.write("--workspace", files.project);
    expect(files.value(CODEX).features).toBeUndefined();
    expect(files.value(".codex/config.toml").features.shell_tool).toBe(false);
  });

  test("Codex is given the names of variables, and keeps those of an earlier run", () => {
    const policy = '[credential.api]\nenv = "API_LOGIN"\nhosts = ["api.example.com"]\n';
    const config = '[shell_environment_policy]\nexclude = ["AWS_*"]\n';
    const files = clientFiles(
      "codex",
      { "../.config/ptygate/policy.toml": policy, [CODEX]: config },
      { MINE: "a", OPENAI_API_KEY: "b", SHLVL: "1" },
    );
    files.write();
    Object.assign(files.env, { LATER: "c" });
    delete files.env.MINE;
    files.write();
    const names = entryOf("codex", files).env_vars;
    expect(names).toEqual(expect.arrayContaining(["MINE", "LATER", "API_LOGIN", "GH_TOKEN", "SSH_AUTH_SOCK"]));
    expect(names.filter((name) => /OPENAI|SHLVL|AWS/.test(name))).toEqual([]);
  });

  test.each([
    ["{}", ["~/.gemini/policies", ".gemini/policies/ptygate.toml"]],
    ['{"policyPaths": ["/etc/mine"]}', [".gemini/policies/ptygate.toml"]],
  ])("with %s for the user, Gemini CLI reads the same policies as before, and ours", (user, paths) => {
    const files = clientFiles("gemini", { [`../${GEMINI}`]: user });
    files.write();
    expect(files.value(GEMINI).policyPaths).toEqual(paths);
  });

  test("Gemini CLI's user file gets no relative policy path, which any project could fill", () => {
    const files = clientFiles("gemini");
    files.env.GEMINI_CLI_HOME = files.project;
    files.write();
    expect(files.write()).toBe(0);
    expect(files.value(GEMINI).policyPaths.at(-1)).toBe(join(files.project, ".gemini/policies/ptygate.toml"));
  });

  test.each([
    ['"ask"', "{}", ["*=ask", "bash=deny"]],
    ['{"bash": {"git *": "allow"}, "edit": "ask"}', "{}", ["bash=deny", "edit=ask"]],
    ['{"bash": "ask", "*": "allow"}', "{}", ["bash=deny", "*=allow", "bash *=deny"]],
    ["{}", '{"bash": "ask", "*": "allow"}', ["bash=deny", "bash *=deny"]],
  ])("in opencode's %s, over the user's %s, the last rule for bash denies it", (own, user, expected) => {
    const files = clientFiles("opencode", {
      [OPENCODE]: `{"permission": ${own}}`,
      [`../.config/opencode/${OPENCODE}`]: `{"permission": ${user}}`,
    });
    files.write();
    const rules = Object.entries(files.value(OPENCODE).permission).map((rule) => rule.join("="));
    expect(rules.slice(0, expected.length + 1)).toEqual([...expected, "ptygate_terminal_run=allow"]);
  });

  test("opencode's agents lose their shell too, and a narrower rule about a ptygate tool stays in force", () => {
    const user = '{"agent": {"build": {"tools": {"bash": true}}}, "permission": {"ptygate_terminal_s*": "ask"}}';
    const files = clientFiles("opencode", { "opencode.jsonc": "{}", [`../.config/opencode/${OPENCODE}`]: user });
    files.write();
    const { agent, permission } = files.value("opencode.jsonc");
    expect([agent.build.permission.bash, permission.ptygate_terminal_run]).toEqual(["deny", "allow"]);
    expect(permission).not.toHaveProperty("ptygate_terminal_send");
  });
});

describe("--remove", () => {
  function expectRoundTrip(files) {
    const before = files.all();
    files.write();
    expect(files.write()).toBe(0);
    files.write("--toolset", "tmux", "--level", "low");
    expect(files.write("--toolset", "tmux", "--level", "low")).toBe(0);
    files.remove();
    expect(files.all()).toEqual(before);
  }

  test.each([
    ...KEPT,
    ...UPGRADED,
    ...CODEX_LAYOUTS.map((text) => ["codex", text]),
    ["claude-code", '{ "permissions": { "allow": [ ], "deny": ["Bash"] } }'],
    ["claude-code", windows('{\n  "permissions": {\n    "deny": [\n      "Read" // mine\n    ]\n  }\n}')],
    ["opencode", '{"permission": "ask"}'],
    [
      "opencode",
      '{\n  "permission": {\n    "bash": { // 😀\n      "git *":   "allow"\n    },\n    "*": "ask",\n  }\n}\n',
    ],
  ])("%s: %j comes back byte for byte", (name, old) => expectRoundTrip(withFile(name, old)));

  test("any spacing and comments come back", () => {
    const tokens = '{ "permissions" : { "allow" : [ "a" , "b" ] , "deny" : [ ] } , "x" : { } }'.split(" ");
    const gap = fc.constantFrom("", " ", "\n", "\n\t", " // a, b\n", "/* , */", "\n\n  ");
    const gaps = fc.array(gap, { minLength: tokens.length, maxLength: tokens.length });
    fc.assert(
      fc.property(gaps, (drawn) =>
        expectRoundTrip(withFile("claude-code", tokens.map((token, at) => token + drawn[at]).join(""))),
      ),
      { seed: 1, numRuns: soakSize(12, 500) },
    );
  });

  test.each(CLIENT_NAMES)("%s: the files and folders that were made go, also without the record", (name) => {
    const files = clientFiles(name, { "../.codex/auth.json": "" });
    expectRoundTrip(files);
    const before = files.all();
    files.write("--toolset", "pty");
    files.loseRecord();
    files.remove();
    expect(files.all()).toEqual(before);
  });

  test("the user's own deny and later edits stay", () => {
    const files = withFile("claude-code", '{\n  "permissions": {\n    "deny": ["Bash"]\n  }\n}\n');
    files.write();
    files.edit(CLAUDE, (text) => text.replace('"Monitor"', '"Monitor", "WebFetch"'));
    files.edit(".mcp.json", (text) => text.replace('"ptygate": {', '"db": {},\n    "ptygate": {"timeout": 5,'));
    files.write("--level", "high");
    files.remove();
    expect(files.text(CLAUDE)).toBe('{\n  "permissions": {\n    "deny": ["Bash", "WebFetch"]\n  }\n}\n');
    expect(files.text(".mcp.json")).toBe('{\n  "mcpServers": {\n    "db": {}\n  }\n}\n');
  });

  test("a replaced value returns, unless the user has changed it since", () => {
    const files = withFile("codex", "[features]\nshell_tool = true\n");
    files.write();
    files.edit(CODEX, (text) => `${text.replace("unified_exec = false", "unified_exec = true")}\n# mine\n[tui]\n`);
    files.remove();
    expect(files.text(CODEX)).toBe("[features]\nshell_tool = true\nunified_exec = true\n\n# mine\n[tui]\n");
  });

  test("an entry that the user has pointed elsewhere stays", () => {
    const files = clientFiles("claude-code");
    files.write();
    files.edit(".mcp.json", (text) => text.replace(process.execPath, "ssh"));
    files.remove();
    expect(files.value(".mcp.json").mcpServers.ptygate).toMatchObject({ command: "ssh", args: [MAIN] });
  });

  test("a symlink stays when its file is left empty", () => {
    const files = clientFiles("claude-code", { "../dotfiles/mcp.json": "{}\n" });
    symlinkSync("../dotfiles/mcp.json", join(files.project, ".mcp.json"));
    files.write();
    files.loseRecord();
    files.remove();
    expect([lstatSync(join(files.project, ".mcp.json")).isSymbolicLink(), files.text(".mcp.json")]).toEqual([
      true,
      "{}\n",
    ]);
  });

  test("an entry of the release's goes, and the shell that its user turned off stays off", () => {
    const features = "[features]\nshell_tool = false\n";
    const entry = `\n[mcp_servers.ptygate]\ncommand = "/old/bin/node"\nargs = ["/old/dist/cli/main.js"]\n`;
    const files = withFile("codex", features + entry);
    files.remove();
    files.remove();
    expect(files.text(CODEX)).toBe(features);
  });
});
