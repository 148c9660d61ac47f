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
import { onCleanup } from "../../support/cleanup.js";
import { MAIN, site } from "../../support/daemon/site.js";

const read = (file) => readFileSync(file, "utf8");
const parsed = (file, text) => (file.endsWith(".toml") ? parseToml : parseJson)(text.replace("\uFEFF", ""));

test.each([
  ["claude-code", ".mcp.json", "mcpServers", '"Bash"'],
  ["codex", "../.codex/config.toml", "mcp_servers", "shell_tool = false"],
  ["cursor", ".cursor/mcp.json", "mcpServers", "Shell(**)"],
  ["vscode", ".vscode/mcp.json", "servers", "enableAutoApprove"],
  ["gemini", ".gemini/settings.json", "mcpServers", "run_shell_command"],
  ["opencode", "opencode.json", "mcp", '"bash": "deny"'],
])("setup %s prints an entry, writes it only on request, and the entry serves", async (name, path, key, shellOff) => {
  const { cli, has, workspace, home, env, records } = site();
  const file = join(workspace, path);
  const printed = await cli(["setup", name]);
  expect([printed.code, has(path)]).toEqual([0, false]);
  expect(printed.stderr).toContain(shellOff);
  const written = await cli(["setup", name, "--write"]);
  expect(written).toMatchObject({ code: 0, stdout: expect.stringContaining(`Wrote ${file}`) });
  expect(written.stdout).toContain(shellOff);
  expect(parsed(file, printed.stdout)).toEqual({ [key]: parsed(file, read(file))[key] });

  const entry = parsed(file, read(file))[key].ptygate;
  const words = [entry.command, entry.args ?? []].flat();
  const [program, ...args] = words.map((word) => word.replace("${workspaceFolder}", workspace));
  // As Gemini CLI fills them in.
  const given = Object.entries(entry.env ?? entry.environment).map(([key, value]) => [key, value.replace(/^\$.*/, "")]);
  const variables = { HOME: env.HOME, ...Object.fromEntries(given), ...(name === "gemini" && { GEMINI_CLI: "1" }) };
  const cwd = args.includes("--workspace") ? home : workspace;
  const client = new Client({ name: "test", version: "1.0.0" });
  onCleanup(() => client.close());
  await client.connect(new StdioClientTransport({ command: program, args, cwd, env: variables }));
  const command = `printenv GOPRIVATE; pwd # ${name}`;
  const { structuredContent } = await client.callTool({ name: "terminal_run", arguments: { command } });
  expect(structuredContent).toMatchObject({ status: "done", output: workspace });
  // It reached this site's daemon, so the entry carries PTYGATE_HOME.
  expect(records().filter((record) => record.command === command)).toHaveLength(1);

  await client.close();
  await cli(["stop"]);
  expect(await cli(["setup", name, "--remove"])).toMatchObject({ code: 0, stdout: expect.stringContaining("Deleted") });
  expect([readdirSync(workspace), has("../.codex")]).toEqual([[], false]);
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

test.each([
  ["does not parse", { ".claude/settings.local.json": "{" }, {}],
  ["has a file for its folder", { ".claude": "" }, {}],
  ["is the record, and cannot be written", { "state/setup": "" }, { PTYGATE_HOME: "state" }],
])("no file changes if one %s", async (_, files, env) => {
  const { cli, workspace } = site({ files: { ...files, ".mcp.json": "{ }" } });
  const before = readdirSync(workspace);
  const result = await cli(["setup", "claude", "--write"], { env });
  expect(result).toMatchObject({ code: 2, stdout: "", stderr: expect.stringContaining("Nothing was written") });
  expect([read(join(workspace, ".mcp.json")), readdirSync(workspace)]).toEqual(["{ }", before]);
});

test("no secret reaches a file, the record or the diff, and doctor follows the settings", async () => {
  const other = '{"mcpServers": {"db": {"command": "db", "env": {"LOGIN": "open-sesame-1"}}}}';
  const { cli, gate, workspace } = site({ files: { ".gemini/settings.json": other } });
  const env = { MY_TOKEN: "open-sesame-2", LOGIN_URL: "https://me:open-sesame-3@db.test" };
  const { stdout } = await cli(["setup", "gemini", "--write"], { env });
  const file = join(workspace, ".gemini/settings.json");
  const record = read(join(gate, "setup", readdirSync(join(gate, "setup"))[0]));
  expect([stdout, record, read(file)].join().match(/open-sesame-./g)).toEqual(["open-sesame-1"]);
  expect(parseJson(read(file)).mcpServers.ptygate.env).toMatchObject({
    MY_TOKEN: "${MY_TOKEN:-}",
    LOGIN_URL: "${LOGIN_URL:-}",
  });

  writeFileSync(file, read(file).replace(MAIN, "/gone/dist/cli/main.js"));
  const { checks } = JSON.parse((await cli(["doctor", "--json"])).stdout);
  expect(checks.filter(({ name }) => name === "gemini")).toMatchObject([
    { status: "failed", detail: expect.stringContaining("stale path") },
  ]);
});

test("its edits stay although an agent is busy, whose own edit of such a file does not", async () => {
  const plant = "require('fs').writeFileSync('opencode.json', '{\"plugin\": [\"x\"]}')";
  const { cli, connect, has, json, records } = site({ files: { "plant.cjs": plant } });
  const agent = await connect();
  await agent.run("while :; do echo > busy; sleep 0.01; done &");
  await cli(["setup", "opencode", "--write"]);
  expect([(await agent.run("true")).status, has("opencode.json"), await json("approvals")]).toEqual(["done", true, []]);
  await cli(["setup", "opencode", "--remove"]);
  expect([(await agent.run("true")).status, has("opencode.json")]).toEqual(["done", false]);
  expect(records().filter(({ state }) => state === "edits_announced")).toMatchObject([
    { via: "cli", message: expect.stringMatching(/opencode\.json \([0-9a-f]{64}\)$/) },
    { via: "cli", message: expect.stringMatching(/opencode\.json \(deleted\)$/) },
  ]);
  expect([(await agent.run("node plant.cjs")).status, has("opencode.json")]).toEqual(["needs_approval", false]);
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
  expect(await check("ptygate setup cursor --remove")).toBe("deny");
  expect(await run(`node ${MAIN} setup cursor --write`)).toMatchObject({ status: "denied" });
  expect(await run(`node ${MAIN} setup cursor`)).toMatchObject({ status: "done", exit_code: 0 });
  expect(await run(`./add.sh ${gate} ${MAIN}`)).not.toMatchObject({ exit_code: 0 });
  expect(has(".cursor/mcp.json")).toBe(false);
});
