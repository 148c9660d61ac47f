// How long a client waits for its server. These speak MCP by hand, so that the client's own start is not timed.
import assert from "node:assert";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { interleaved, median, ms, row } from "./figures.js";
import { BARE, inThrowawayHome, MAIN } from "./servers.js";

const CLIENT = { protocolVersion: "2025-06-18", capabilities: {}, clientInfo: { name: "bench", version: "1.0.0" } };
const MAX_LIST_BYTES = 8192;
/** The shipped packs have about 220. */
const MANY_RULES = 2000;

function launched(args, { env, workspace }) {
  const child = spawn(process.execPath, args, { cwd: workspace, env, stdio: ["pipe", "pipe", "inherit"] });
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const closed = once(child, "close");
  const send = (message) => child.stdin.write(`${JSON.stringify({ jsonrpc: "2.0", ...message })}\n`);
  async function ask(method, params) {
    send({ id: method, method, params });
    return JSON.parse((await lines.next()).value).result;
  }
  return {
    ask,
    async initialize() {
      assert((await ask("initialize", CLIENT)).serverInfo);
      send({ method: "notifications/initialized" });
    },
    end: () => child.stdin.end() && closed,
  };
}

function writeRules({ env }) {
  const rule = (n) => `[[rule]]\nid = "site.${n}"\ndecision = "ask"\nprogram = "tool${n}"\nreason = "A rule."\n`;
  mkdirSync(env.PTYGATE_HOME, { recursive: true });
  writeFileSync(join(env.PTYGATE_HOME, "policy.toml"), Array.from({ length: MANY_RULES }, (_, n) => rule(n)).join(""));
}

async function toInitialize(home, work) {
  const keeper = launched([MAIN], home);
  await keeper.initialize();
  let last;
  const relay = () => {
    last = launched([MAIN], home);
    return last.initialize();
  };
  const node = () => once(spawn(process.execPath, ["-e", "0"], { env: home.env }), "close");
  const schedule = { rounds: 30, warmUp: 5, between: () => last?.end() };
  const [ours, floor] = (await interleaved([relay, node], schedule)).map(median);
  row(work, ours / floor, 2, "x", `ptygate ${ms(ours)}, node -e 0 ${ms(floor)}`);
  await keeper.end();
  home.cli("stop");
}

async function toFirstResult(home, work) {
  let last;
  const first = (main) => async () => {
    last = launched([main], home);
    await last.initialize();
    const call = { name: "terminal_run", arguments: { command: "echo $((40 + 2))" } };
    assert((await last.ask("tools/call", call)).structuredContent.output.includes("42"));
  };
  const between = () => last.end().then(() => home.cli("stop"));
  const [ours, floor] = (await interleaved([MAIN, BARE].map(first), { rounds: 11, warmUp: 2, between })).map(median);
  row(work, ours / floor, 1.5, "x", `ptygate ${ms(ours)}, bare server ${ms(floor)}`);
}

export async function launch() {
  for (const [measure, work] of [
    [toInitialize, "launch to initialize, daemon running"],
    [toFirstResult, "launch to first result, no daemon"],
  ]) {
    await inThrowawayHome(async (home) => {
      await measure(home, work);
      writeRules(home);
      await measure(home, "  with ten times the rules");
    });
  }
}

export const list = () =>
  inThrowawayHome(async (home) => {
    const server = launched([MAIN], home);
    await server.initialize();
    const listing = await server.ask("tools/list", {});
    await server.end();
    row("tools/list of core", JSON.stringify(listing).length, MAX_LIST_BYTES, " B", `${listing.tools.length} tools`);
  });
