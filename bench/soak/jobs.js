// The kinds of work. Each checks its results, so a gate that has stopped working cannot pass for one that leaks nothing.
import assert from "node:assert/strict";
import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { scratchMarkOf } from "./resources.js";
import { MAIN, save } from "./served-gate.js";

const FLOOD_BYTES = 8_000_000;
/** Only to catch a hang, also on a machine that is busy with other work. */
const FLOOD_MS = 180_000;
const BURST_CALLS = 100;
const PATIENCE_MS = 30_000;

export const policyAt = (edition) => `
[approval]
expire_seconds = 20

[[rule]]
id = "soak.edition"
decision = "deny"
program = "soak-edition"
reason = "Edition ${edition}."
`;

/** Gives what `look` last saw, once `isGood` or after a while. */
export async function settled(look, isGood) {
  const giveUpAt = Date.now() + PATIENCE_MS;
  for (;;) {
    const seen = await look();
    if (isGood(seen) || Date.now() > giveUpAt) return seen;
    await setTimeout(500);
  }
}

const has = (result, wanted) => assert.deepEqual(result, { ...result, ...wanted });

/** After a cut, `fetch` opens a connection ahead of need. During a rest that can time out just as it is first used. */
async function fetchAgainOn408(url, init) {
  const response = await fetch(url, init);
  return response.status === 408 ? fetch(url, init) : response;
}

export class Agents {
  calls = 0;
  principals = new Set();

  constructor(site) {
    this.site = site;
  }

  /** Over HTTP with a `token`, and otherwise through a relay. */
  async connect(name, { flags = [], token, isModern, answer } = {}) {
    const { workspace: cwd, env, url } = this.site;
    const capabilities = answer ? { elicitation: { form: {} } } : {};
    const versionNegotiation = isModern ? { mode: { pin: "2026-07-28" } } : undefined;
    const client = new Client({ name: "soak", version: "1.0.0" }, { capabilities, versionNegotiation });
    if (answer) client.setRequestHandler("elicitation/create", () => ({ action: "accept", content: answer() }));
    const requestInit = { headers: { Authorization: `Bearer ${token}` } };
    const transport = token
      ? new StreamableHTTPClientTransport(new URL(url), { requestInit, fetch: fetchAgainOn408 })
      : new StdioClientTransport({ command: process.execPath, args: [MAIN, "--name", name, ...flags], cwd, env });
    await client.connect(transport);
    this.principals.add(name);
    const call = async (tool, input) => {
      this.calls++;
      return (await client.callTool({ name: tool, arguments: input }, { timeout: 2 * FLOOD_MS })).structuredContent;
    };
    const run = (command, more) => call("terminal_run", { command, ...more });
    has(await run(`touch /tmp/${scratchMarkOf(this.site)}`), { exit_code: 0 });
    return { call, run, close: () => client.close(), kill: () => process.kill(transport.pid, "SIGKILL") };
  }
}

/** A throwaway folder whose deletion asks. */
function victimIn({ workspace }, name) {
  const folder = join(workspace, name);
  mkdirSync(folder);
  for (const file of ["a.txt", "b.txt"]) writeFileSync(join(folder, file), "text\n");
  return folder;
}

async function everyday({ run, call }, turn) {
  has(await run(`echo turn ${turn}`), { output: `turn ${turn}`, exit_code: 0 });
  has(await run(`seq ${turn} ${turn + 99} | sort -r | wc -l; ls /absent-${turn} 2>&-`), {
    output: "100",
    exit_code: 2,
  });
  has(await call("policy_check", { command: `git push --force origin b${turn}` }), { decision: "ask" });
  has(await run(`soak-edition ${turn}`), { status: "denied" });
}

async function inTerminal({ call, run }, turn, backend) {
  const { terminal, enforcement } = await call("terminal_open", { backend, project: `p${turn % 3}` });
  assert.deepEqual(enforcement, ["text", "exec", "sandbox", "network"]);
  has(await run("tr a-z A-Z", { terminal, wait_ms: PATIENCE_MS }), { status: "waiting_input" });
  const typed = await call("terminal_send", { terminal, text: `line ${turn}`, enter: true, wait_for: ["LINE \\d+"] });
  assert.match(typed.output, new RegExp(`LINE ${turn}`));
  await call("terminal_control", { terminal, action: "resize", cols: 80 + (turn % 40), rows: 30 });
  assert.match((await call("terminal_read", { terminal, view: "screen" })).output, /LINE/);
  has(await call("terminal_close", { terminal }), { closed: [terminal] });
}

/** Each job is done over and over, with `everyMs` between. The agents that `stay` are connected from start to end. */
export async function jobsOf(agents) {
  const { site } = agents;
  const token = await site.token("remote");
  const ownPolicy = join(site.home, "own.toml");
  save(ownPolicy, "");
  let decision;
  const stay = {
    worker: await agents.connect("worker"),
    loud: await agents.connect("loud", { isModern: true }),
    asking: await agents.connect("asking", { answer: () => ({ decision }) }),
    held: await agents.connect("held"),
    edited: await agents.connect("edited", { flags: ["--policy", ownPolicy] }),
    remote: await agents.connect("token/remote", { token, isModern: true }),
  };

  async function flood(turn) {
    const colours = "$'\\e[31mred\\e[0m\\rover\\e[K'";
    const source = [`yes ${turn}-0123456789`, `yes ${colours}`, "base64 -w0 /dev/urandom"][turn % 3];
    const result = await stay.loud.run(`${source} | head -c ${FLOOD_BYTES}`, { wait_ms: FLOOD_MS });
    assert(result.status === "done" && result.dropped_bytes > FLOOD_BYTES / 2, `the flood was ${result.status}`);
    const burst = Array.from({ length: BURST_CALLS }, () => stay.loud.call("terminal_list", {}));
    for (const { terminals } of await Promise.all(burst)) assert.equal(terminals.length, 1);
  }

  /** Each is a principal that has not been seen before, and leaves a job, a held call and a call without an answer. */
  async function vanish(turn) {
    const agent = await agents.connect(`vanishing-${turn}`, { isModern: turn % 2 === 0 });
    const folder = victimIn(site, `abandoned-${turn}`);
    has(await agent.run("sleep 900 & (setsid sleep 900 &)"), { exit_code: 0 });
    has(await agent.run(`rm -r ${folder}`), { status: "needs_approval" });
    const { terminal } = await agent.call("terminal_open", { separate_streams: turn % 3 === 0 });
    const command = ["sleep 900", "while :; do seq 500; sleep 0.1; done", "trap '' HUP TERM; sleep 900"][turn % 3];
    const cutOff = [agent.run(command, { terminal }), agent.call("terminal_open", {})];
    const ended = Promise.allSettled(cutOff);
    await setTimeout((turn % 5) * 40);
    agent.kill();
    await ended;
    assert(existsSync(folder));
    rmSync(folder, { recursive: true });
  }

  async function overHttp(turn) {
    has(await stay.remote.run(`echo remote ${turn}`), { output: `remote ${turn}` });
    const agent = await agents.connect("token/remote", { token, isModern: turn % 2 === 0 });
    const { terminal } = await agent.call("terminal_open", {});
    const cutOff = agent.run("sleep 900", { terminal }).catch(() => undefined);
    await setTimeout(200);
    await Promise.all([agent.close(), cutOff]);
    has(await stay.remote.call("terminal_close", { terminal }), { closed: [terminal] });
  }

  async function approve(turn) {
    const [isApproved, isByDialog, isInScript] = [turn % 2 === 0, turn % 3 > 0, turn % 5 < 2];
    const agent = isByDialog ? stay.asking : stay.held;
    const folder = victimIn(site, `victim-${turn}`);
    // What a script starts is held by the exec gate, and what is typed by the text check.
    writeFileSync(join(site.workspace, "remove"), `#!/usr/bin/env perl\nexec "rm", "-r", "${folder}";\n`, {
      mode: 0o755,
    });
    const held = await agent.run(isInScript ? "./remove" : `rm -r ${folder}`);
    has(held, { status: "needs_approval" });
    decision = isApproved ? "approve" : "deny";
    if (!isByDialog) await site.cli(decision, held.approval_id);
    const result = await agent.call("confirm_dangerous_command", { approval_id: held.approval_id });
    has(result, { status: isApproved ? "done" : "denied" });
    assert.equal(existsSync(folder), !isApproved);
    await settled(
      () => agent.run("true"),
      ({ code }) => code !== "busy",
    );
    rmSync(folder, { recursive: true, force: true });
  }

  async function reload(turn) {
    const holds = async (command, reason) => {
      const reasonOf = async () => (await stay.edited.call("policy_check", { command })).rules[0]?.reason;
      assert.equal(await settled(reasonOf, (seen) => seen === reason), reason);
    };
    site.setPolicy(policyAt(turn));
    await holds("soak-edition", `Edition ${turn}.`);
    const rule = `[[rule]]\nid = "soak.own"\ndecision = "deny"\nprogram = "own-${turn}"\nreason = "Own ${turn}."\n`;
    save(ownPolicy, rule);
    await holds(`own-${turn}`, `Own ${turn}.`);
    const complaints = site.complaints.length;
    save(ownPolicy, turn % 2 ? "[[rule" : `levle = ${turn}`);
    const isReported = () => site.complaints.slice(complaints).some(({ msg }) => msg === "policy fault");
    assert(await settled(() => holds(`own-${turn}`, `Own ${turn}.`).then(isReported), Boolean));
    save(ownPolicy, rule);
  }

  // An edit of the policy rightly makes an open request stale, so those two take turns.
  let last = Promise.resolve();
  const inTurn = (work) => (turn) => {
    const done = last.then(() => work(turn));
    last = done.catch(() => undefined);
    return done;
  };

  const jobs = {
    "everyday commands": { everyMs: 250, work: (turn) => everyday(stay.worker, turn) },
    terminals: { everyMs: 1500, work: (turn) => inTerminal(stay.worker, turn, "pty") },
    "tmux terminals": { everyMs: 3000, work: (turn) => inTerminal(stay.worker, turn, "tmux") },
    floods: { everyMs: 8000, work: flood },
    "killed clients": { everyMs: 4000, work: vanish },
    "dropped HTTP clients": { everyMs: 2000, work: overHttp },
    approvals: { everyMs: 2000, work: inTurn(approve) },
    "policy edits": { everyMs: 8000, work: inTurn(reload) },
  };
  return { jobs, stay: Object.values(stay) };
}
