import assert from "node:assert";
import { setTimeout as sleep } from "node:timers/promises";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { canMakeHost, privateHost } from "../test/support/daemon/private-host.js";
import { median, ms, percentile, row, timed } from "./figures.js";

const USERS = 50;
const TERMINALS_EACH = 4;
const SECONDS = 20;
/** An agent waits for its model between calls. This one is quicker than any. */
const PAUSE_MS = 500;
const GOAL_MS = 50;

async function agentOf(host, user) {
  const client = new Client({ name: "bench", version: "1.0.0" });
  await client.connect(new StdioClientTransport(host.ptygate(user, [])));
  const call = async (name, input) => (await client.callTool({ name, arguments: input })).structuredContent;
  const terminals = [];
  while (terminals.length < TERMINALS_EACH) {
    const { terminal, enforcement } = await call("terminal_open", {});
    assert.deepEqual(enforcement, ["text", "exec", "sandbox", "network"]);
    terminals.push(terminal);
  }
  let turn = 0;
  async function echo() {
    const terminal = terminals[turn++ % TERMINALS_EACH];
    assert.equal((await call("terminal_run", { terminal, command: "echo $USER" })).output, user);
  }
  return { echo, close: () => client.close() };
}

/** Each agent calls again and again, with pauses that are spread evenly around `pauseMs`. */
async function latenciesOf(agents, seconds, pauseMs) {
  const samples = [];
  const end = performance.now() + seconds * 1000;
  async function work({ echo }) {
    while (performance.now() < end) {
      if (pauseMs > 0) await sleep(Math.random() * 2 * pauseMs);
      samples.push(await timed(echo));
    }
  }
  await Promise.all(agents.map(work));
  return samples;
}

export async function service() {
  if (!canMakeHost()) return console.log("service: skipped, since it needs root and a mount namespace");
  const users = Array.from({ length: USERS }, (_, index) => `user${index}`);
  const host = await privateHost({ users });
  const agents = [];
  let running;
  try {
    host.writePolicy("limits.calls_per_minute = 1000000");
    running = await host.startService();
    for (const user of users) agents.push(await agentOf(host, user));
    await latenciesOf(agents, 3, 0);
    const alone = await latenciesOf(agents.slice(0, 1), 2, 0);
    const paced = await latenciesOf(agents, SECONDS, PAUSE_MS);
    const flatOut = await latenciesOf(agents, 5, 0);
    const detail = `median ${ms(median(paced))} at ${Math.round(paced.length / SECONDS)} calls/s, one alone ${ms(median(alone))}`;
    row(`p99 of ${USERS} users, ${USERS * TERMINALS_EACH} terminals`, percentile(paced, 0.99), GOAL_MS, " ms", detail);
    const most = `median ${ms(median(flatOut))} at ${Math.round(flatOut.length / 5)} calls/s`;
    row("  the same with no pause between calls", percentile(flatOut, 0.99), GOAL_MS, " ms", most);
  } finally {
    await Promise.all(agents.map(({ close }) => close()));
    await running?.stop();
    await host.close();
  }
}
