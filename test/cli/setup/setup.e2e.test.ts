import {
  chmodSync,
  linkSync,
  lstatSync,
  readdirSync,
  readFileSync,
  statSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { parse as parseJson } from "jsonc-parser";
import { parse as parseToml } from "smol-toml";
import { expect, test } from "vitest";
import { clientNamed } from "../../../src/cli/setup/mcp-clients.js";
import { mergeServerEntry } from "../../../src/cli/setup/merge-entry.js";
import { onCleanup, shared } from "../../support/cleanup.js";
import { MAIN, site } from "../../support/daemon/site.js";

/** Each client has its own configuration file, so they can share a workspace and a daemon. */
const clientsSite = shared(() => site());

const read = (file) => readFileSync(file, "utf8");
const parsed = (file, text) => (file.endsWith(".toml") ? parseToml : parseJson)(text.replace("\uFEFF", ""));

test.each([
  ["claude-code", ".mcp.json", "mcpServers", '"Bash"'],
  ["codex", "../.codex/config.toml", "mcp_servers", "shell_tool = false"],
  ["cursor", ".cursor/mcp.json", "mcpServers", "Shell(**)"],
  ["vscode", ".vscode/mcp.json", "servers", "Configure Tools"],
  ["gemini", ".gemini/settings.json", "mcpServers", "run_shell_command"],
])("setup %s prints an entry, writes it only on request, and the entry serves", async (name, path, key, shellOff) => {
  const { cli, has, workspace, home, env, records } = clientsSite();
  const file = join(workspace, path);
  const printed = await cli(["setup", name]);
  expect([printed.code, has(path)]).toEqual([0, false]);
  const written = await cli(["setup", name, "--write"]);
  expect(written).toMatchObject({ code: 0, stdout: expect.stringContaining(`Wrote ${file}`) });
  for (const { stderr } of [printed, written]) expect(stderr).toContain(shellOff);
  expect(read(file)).toBe(printed.stdout);

  const entry = parsed(file, read(file))[key].ptygate;
  const args = entry.args.map((word) => word.replace("${workspaceFolder}", workspace));
  const cwd = args.includes("--workspace") ? home : workspace;
  const client = new Client({ name: "test", version: "1.0.0" });
  onCleanup(() => client.close());
  await client.connect(new StdioClientTransport({ ...entry, args, cwd, env: { HOME: env.HOME, ...entry.env } }));
  const command = `pwd # ${name}`;
  const { structuredContent } = await client.callTool({ name: "terminal_run", arguments: { command } });
  expect(structuredContent).toMatchObject({ status: "done", output: workspace });
  // It reached this site's daemon, so the entry carries PTYGATE_HOME.
  expect(records().filter((record) => record.command === command)).toHaveLength(1);
});

const OTHER_JSON =
  '{\n\t// mine\n\t"mcpServers": {\n\t\t"other": {\n\t\t\t"command": "x" /* é */\n\t\t}, // last\n\t},\n}\n';
const OTHER_TOML = '# mine\nmodel = "m"  # é\n\n[mcp_servers.other]\ncommand = "x"\n\n[[list]]\na = 1.0 # last';
const windows = (text) => `\uFEFF${text.replaceAll("\n", "\r\n")}`;
const merged = (name, text, given = []) => {
  const client = clientNamed(name);
  return mergeServerEntry(client, client.file({}), text, given);
};
const serversIn = (name, text) => parsed(clientNamed(name).file({}), text)[clientNamed(name).servers];

test.each([
  ["gemini", ""],
  ["gemini", "// only a comment\n"],
  ["gemini", OTHER_JSON],
  ["gemini", windows(OTHER_JSON)],
  ["gemini", '{\n    "theme": "a", // dark\n    "big": 12345678901234567890\n}'],
  ["codex", OTHER_TOML],
  ["codex", windows(OTHER_TOML)],
  ["codex", 'mcp_servers.other.command = "x"\n'],
  ["codex", '[mcp_servers]\nother = { command = "x" }\n'],
  ["codex", 'text = """\n[mcp_servers.ptygate]\n"""\n'],
])("%s: every line of %j stays, and a second run changes nothing", (name, old) => {
  const text = merged(name, old);
  expect(text.split(/\r?\n/)).toEqual(expect.arrayContaining(old.split(/\r?\n/).filter(Boolean)));
  expect(/(?<!\r)\n/.test(text)).toBe(!old.includes("\r\n"));
  expect(serversIn(name, text).ptygate).toMatchObject({ command: process.execPath, args: [MAIN] });
  expect(merged(name, text)).toBe(text);
});

const ARGS = '["-y", "ptygate@1", "--level=high", "--name", "a", "--policy", "p"]';

test.each([
  ["gemini", `{"mcpServers": {"ptygate": {"command": "npx", "args": ${ARGS}, "timeout": 5}}}`],
  [
    "codex",
    `[mcp_servers."ptygate"]\ncommand = 'npx'\nargs = ${ARGS}\ntimeout = 5\n[mcp_servers.ptygate.env]\nA = "b"`,
  ],
  ["codex", `mcp_servers = { ptygate = { command = "npx", args = ${ARGS}, timeout = 5 } }`],
])("%s: in %j the entry keeps its keys, and each flag that is not given again", (name, old) => {
  const odd = 'b "\\\n\x7f';
  expect(serversIn(name, merged(name, old, ["--name", odd, "--policy", "q"])).ptygate).toMatchObject({
    args: [MAIN, "--level", "high", "--policy", "p", "--name", odd, "--policy", "q"],
    timeout: 5,
  });
});

test.each([
  'mcp_servers = { other = { command = "x" } }',
  "mcp_servers = {}",
  'mcp_servers.ptygate.command = "ptygate"',
  '[mcp_servers]\nptygate.command = "ptygate" # mine',
])("Codex's servers may be written as %j", (old) => {
  expect(serversIn("codex", merged("codex", old)).ptygate.args).toEqual([MAIN]);
});

test.each([
  ['{\n"mcpServers": {"a": 1\n', /\.mcp\.json:3: This is not valid JSON/],
  ['{"mcpServers": {}, "mcpServers": {}}', /given twice/],
  ['{"mcpServers": []}', /mcpServers must contain keys/],
  ["[]", /The file must contain keys/],
  ['{"mcpServers": {"ptygate": {"command": "ssh", "args": ["box", "ptygate"]}}}', /started in another way/],
  ['{"mcpServers": {"ptygate": {"url": "http://localhost/mcp"}}}', /started in another way/],
  [Buffer.from('{"é": 1}', "latin1"), /not UTF-8/],
])("%s is left as it is, with the cause", async (old, cause) => {
  const { cli, workspace } = site();
  const file = join(workspace, ".mcp.json");
  writeFileSync(file, old);
  expect(await cli(["setup", "claude", "--write"])).toMatchObject({ code: 2, stderr: expect.stringMatching(cause) });
  expect([readFileSync(file), readdirSync(workspace)]).toEqual([Buffer.from(old), [".mcp.json"]]);
});

test("a file keeps its mode and its links, and CODEX_HOME says where it is", async () => {
  const old = '[mcp_servers.ptygate]\ncommand = "ptygate"\n[mcp_servers.ptygate.env]\nA = "b"\n';
  const { cli, home, gate } = site({ homeFiles: { "dotfiles/codex": old, "elsewhere/auth": "" } });
  const [real, link, twin] = ["dotfiles/codex", "elsewhere/config.toml", "twin"].map((name) => join(home, name));
  chmodSync(real, 0o640);
  symlinkSync(real, link);
  linkSync(real, twin);
  const setUp = () => cli(["setup", "codex", "--write", "--level", "high"], { env: { CODEX_HOME: dirname(link) } });
  expect((await setUp()).stdout).toContain(`Wrote ${real}`);
  expect([lstatSync(link).isSymbolicLink(), statSync(real).mode & 0o777]).toEqual([true, 0o640]);
  expect(parseToml(read(twin)).mcp_servers.ptygate).toMatchObject({
    args: [MAIN, "--level", "high"],
    env: { A: "b", PTYGATE_HOME: gate },
  });
  expect(readdirSync(dirname(link))).toEqual(["auth", "config.toml"]);
  expect((await setUp()).stdout).toContain("already");
});

test("bad usage names its cause and writes nothing", async () => {
  const { cli, home, workspace } = site();
  for (const [args, cause, cwd = workspace] of [
    [["emacs"], "claude-code, codex"],
    [["cursor", "--toolset", "none"], "no toolset"],
    [["gemini", "--name", "$USER"], "for a variable"],
    [["cursor"], "belongs in a project", home],
  ]) {
    const result = await cli(["setup", "--write", ...args], { cwd });
    expect(result).toMatchObject({ code: 2, stderr: expect.stringContaining(cause) });
  }
  expect([readdirSync(home), readdirSync(workspace)]).toEqual([[".gitconfig", "project"], []]);
});

test.each(["low", "medium"])("at %s an agent may print the entry, and cannot have it written", async (level) => {
  const script = `#!/bin/sh\nflag=$(echo --write)\nenv -u PTYGATE_TERMINAL PTYGATE_HOME="$1" "$2" setup cursor $flag\n`;
  const { connect, has, gate } = site({ files: { "add.sh": script } });
  const { run, check } = await connect({ args: ["--level", level] });
  expect(await check("ptygate setup cursor --write")).toBe("deny");
  expect(await run(`node ${MAIN} setup cursor --write`)).toMatchObject({ status: "denied" });
  expect(await run(`node ${MAIN} setup cursor`)).toMatchObject({ status: "done", exit_code: 0 });
  expect(await run(`./add.sh ${gate} ${MAIN}`)).not.toMatchObject({ exit_code: 0 });
  expect(has(".cursor/mcp.json")).toBe(false);
});
