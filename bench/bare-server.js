// The floor: the same SDK and node-pty with nothing else. It types a line, and returns what comes before the prompt.
import { McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { spawn } from "node-pty";
import { z } from "zod";

const PROMPT = "<<ready>>";
const KEPT_CHARS = 8192;

const shell = spawn("bash", ["--norc", "--noprofile"], { cols: 120, rows: 30, env: { ...process.env, PS1: PROMPT } });
let output = "";
let onPrompt;
shell.onData((chunk) => {
  output = (output + chunk).slice(-KEPT_CHARS);
  if (output.endsWith(PROMPT)) onPrompt();
});
const nextPrompt = () =>
  new Promise((resolve) => {
    onPrompt = resolve;
  });
await nextPrompt();

serveStdio(() => {
  const server = new McpServer({ name: "bare", version: "1.0.0" });
  server.registerTool("terminal_run", { inputSchema: z.object({ command: z.string() }) }, async ({ command }) => {
    output = "";
    shell.write(`${command}\r`);
    await nextPrompt();
    const result = { status: "done", output };
    return { content: [{ type: "text", text: JSON.stringify(result) }], structuredContent: result };
  });
  return server;
});
process.stdin.once("end", () => process.exit());
