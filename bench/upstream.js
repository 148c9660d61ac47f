import assert from "node:assert";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { stringify } from "smol-toml";
import { interleaved, median, ms, row } from "./figures.js";
import { inThrowawayHome } from "./servers.js";

const GOAL_MS = 1;
const SCHEDULE = { rounds: 3000, warmUp: 2000 };
const TEXT = "A line of an ordinary source file.\n".repeat(30);

const official = (name) =>
  join(import.meta.dirname, `../node_modules/@modelcontextprotocol/server-${name}/dist/index.js`);

/** The same call to two copies of one server: one behind the gate, in its sandbox, and one that the client started. */
export const upstream = () =>
  inThrowawayHome(async ({ workspace, env, gate }) => {
    const path = join(workspace, "file.txt");
    const cases = [
      { name: "everything", args: [], tool: "echo", input: { message: "hello" }, expected: "Echo: hello" },
      { name: "filesystem", args: [workspace], tool: "read_text_file", input: { path }, expected: TEXT },
    ];
    const serverOf = ({ name, args }) => ({ command: process.execPath, args: [official(name), ...args] });
    const servers = Object.fromEntries(cases.map((one) => [one.name, serverOf(one)]));
    writeFileSync(path, TEXT);
    mkdirSync(env.PTYGATE_HOME);
    writeFileSync(join(env.PTYGATE_HOME, "policy.toml"), stringify({ upstream: servers }));
    const gated = await gate();
    for (const { name, tool, input, expected } of cases) {
      const direct = new Client({ name: "bench", version: "1.0.0" });
      await direct.connect(new StdioClientTransport({ ...servers[name], stderr: "ignore" }));
      const through = () => gated(`${name}__${tool}`, input);
      try {
        const contenders = [through, () => direct.callTool({ name: tool, arguments: input })];
        const [ours, floor] = (await interleaved(contenders, SCHEDULE)).map(median);
        const result = await through();
        assert.equal(result.content ?? result, expected);
        row(`upstream: the gate adds to ${tool}`, ours - floor, GOAL_MS, " ms", `${ms(ours)}, direct ${ms(floor)}`);
      } finally {
        await direct.close();
      }
    }
  });
