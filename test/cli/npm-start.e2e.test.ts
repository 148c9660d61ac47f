import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { expect, test } from "vitest";
import { ROOT, site } from "../support/daemon/site.js";

test("npm start serves MCP on a pipe, in the caller's folder, and leaves none of npm's settings in the shell", async () => {
  const { env, workspace } = site();
  const client = new Client({ name: "test", version: "1.0.0" });
  const errors = [];
  client.onerror = (error) => errors.push(error);
  await client.connect(
    new StdioClientTransport({ command: "npm", args: ["--prefix", ROOT, "start"], cwd: workspace, env }),
  );
  const command = "env | grep -ci '^npm_\\|node_modules'";
  const { structuredContent } = await client.callTool({ name: "terminal_run", arguments: { command } });
  await client.close();
  expect(structuredContent).toMatchObject({ output: "0", cwd: workspace });
  expect(errors).toEqual([]);
});
