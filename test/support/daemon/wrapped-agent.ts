// A stand-in for an agent client under `ptygate wrap`: it has file tools and a shell tool, which a test calls.
import { once } from "node:events";
import { existsSync } from "node:fs";
import { basename, join } from "node:path";
import { createInterface } from "node:readline";
import { text } from "node:stream/consumers";
import { writeFiles } from "../scratch.js";

const AGENT = `
const fs = require("node:fs");
const { spawn, spawnSync } = require("node:child_process");
let server;
const run = (file, ...args) => {
  const { status: code, stdout, stderr } = spawnSync(file, args, { encoding: "utf8" });
  return { code, stdout, stderr };
};
const tools = {
  read: (path) => ({ text: fs.readFileSync(path, "utf8") }),
  write: (path, content) => fs.writeFileSync(path, content),
  shell: (command, shell) => run(shell ?? "/bin/sh", "-c", command),
  spawn: run,
  serve: (file, ...args) => void (server = spawn(file, args)),
  tell: (line) => new Promise((resolve) => server.stdout.once("data", (data) => resolve({ text: String(data) })) && server.stdin.write(line + "\\n")),
  animate: () => void setInterval(() => {}, 1).unref(),
  exit: (code) => process.exit(code),
};
console.log("{}");
require("node:readline").createInterface({ input: process.stdin }).on("line", async (line) => {
  const [tool, ...args] = JSON.parse(line);
  try {
    console.log(JSON.stringify((await tools[tool](...args)) ?? {}));
  } catch ({ code }) {
    console.log(JSON.stringify({ error: code }));
  }
});
`;

/** `where` is a site or a project. With `isReady`, `argv` is some other program, and is not waited for. */
export async function wrapAgentIn(where, { argv = ["node", "agent.cjs"], flags = [], isReady = false } = {}) {
  writeFiles(where.workspace, { "agent.cjs": AGENT });
  where.handOver();
  const policy = join(where.root, "policy.toml");
  const own = ["--name", basename(where.root), ...(existsSync(policy) ? ["--policy", policy] : []), ...flags];
  const options = { cwd: where.workspace, env: where.env };
  const child = where.start(["wrap", ...own, "--", ...argv], options);
  const ended = Promise.all([text(child.stderr), once(child, "close")]);
  const replies = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  const send = (...call) => child.stdin.write(`${JSON.stringify(call)}\n`);
  child.stdin.on("error", () => {});
  async function reply() {
    const { value } = await replies.next();
    if (value === undefined) throw new Error(`The agent has ended: ${(await ended)[0]}`);
    return JSON.parse(value);
  }
  const tool = (name) => [name, (...args) => send(name, ...args) && reply()];
  const cli = (...args) => where.cli(args, options);
  if (!isReady) await reply();
  return {
    ...Object.fromEntries(["read", "write", "shell", "spawn", "serve", "tell", "animate"].map(tool)),
    cli,
    changes: async () => JSON.parse((await cli("changes", "--json")).stdout),
    async end(exitCode = 0) {
      send("exit", exitCode);
      const [stderr, [code]] = await ended;
      return { stderr, code };
    },
  };
}
