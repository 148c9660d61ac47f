import { existsSync, statSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { MOCK, proxiedSite, stdio } from "../../support/daemon/upstream.js";

const variable = (name) => `\${${name}}`;

test("a client's servers become settings that work, and what cannot be imported is named", async () => {
  const mcpServers = {
    "My Server.v2": {
      ...stdio(MOCK),
      cwd: ".",
      env: { API_TOKEN: "opaque-7f3a9c1e", PORT: 80 },
      autoApprove: ["echo"],
    },
    disabled: { type: "http", url: "http://127.0.0.1:9/mcp", disabled: true },
    old: { type: "sse", url: "http://127.0.0.1:9/sse" },
    gate: { command: "npx", args: ["-y", "ptygate@latest"] },
    asks: { command: "x", env: { KEY: variable("input:key") } },
    broken: { args: ["x"] },
  };
  const proxy = proxiedSite(undefined, { files: { "client.json": JSON.stringify({ mcpServers }) } });
  const file = join(proxy.gate, "policy.d/upstream-My_Server_v2.toml");
  await proxy.cli(["upstream", "import", "--dry-run", "client.json"]);
  expect(existsSync(file)).toBe(false);
  const { code, stdout } = await proxy.cli(["upstream", "import", "client.json"]);
  expect(code).toBe(0);
  expect(stdout.match(/(?<=# Skipped )\w+/g)).toEqual(["disabled", "old", "gate", "asks", "broken"]);
  expect(stdout).toContain("Not carried over: autoApprove");
  expect(stdout).not.toContain("7f3a9c1e");
  expect(statSync(file).mode & 0o777).toBe(0o600);
  expect((await (await proxy.connect()).json("My_Server_v2__look")).env.PORT).toBe("80");
  expect(await proxy.cli(["upstream", "import", "client.json"])).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("already has a server"),
  });
});

const EDITOR = { command: "x", args: [variable("workspaceFolder")], env: { A: variable("env:B") } };
const OURS = { command: "x", args: [variable("workspace")], env: { A: variable("B") } };

test.each([
  ["mcp.json", `\uFEFF// Mine\r\n{ "servers": { "a": ${JSON.stringify(EDITOR)}, }, }\r\n`, OURS],
  ["config", '{"mcpServers": {"a": {"serverUrl": "https://h/mcp", "args": []}}}', { url: "https://h/mcp" }],
  ["config.toml", '[mcp_servers.a]\ncommand = "x"\n', { command: "x" }],
])("%s is read as its client reads it", async (name, text, definition) => {
  const proxy = proxiedSite(undefined, { files: { [name]: text } });
  await proxy.cli(["upstream", "import", name]);
  expect(await proxy.json("upstream", "list")).toMatchObject([{ name: "a", state: "unseen", ...definition }]);
});

test.each([
  ["{}", "lists no MCP server"],
  ["null", "lists no MCP server"],
  ['{"mcpServers": {\n"a": }', "client.json:2"],
])("%j is refused with its cause", async (text, cause) => {
  const proxy = proxiedSite(undefined, { files: { "client.json": text } });
  expect(await proxy.cli(["upstream", "import", "client.json"])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(cause),
  });
});
