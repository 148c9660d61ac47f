import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { project } from "../../support/daemon/projects.js";
import { lacksSandbox } from "../../support/daemon/setups.js";
import { SDKS, SOURCES, site } from "../../support/daemon/site.js";
import { agentOf, CONFIRM, PROMPT } from "../../support/daemon/toolset-agent.js";
import { lacks } from "../../support/programs.js";

async function spawned(agent, command, more = {}) {
  const session_id = await agent.call("pty_spawn", { command, ...more });
  expect(session_id).toMatch(/^term-\w+$/);
  const on = (manner) => (tool, args) => agent[manner](tool, { session_id, ...args });
  return { session_id, call: on("call"), fail: on("fail") };
}

test.concurrent.skipIf(lacks("python3"))("a REPL is driven by its prompts", async () => {
  const agent = await agentOf(project(), "pty");
  const { session_id, call } = await spawned(agent, "python3 -q", { tag: "repl", owner: "a", cols: "100" });
  expect(await call("pty_read_until", { pattern: ">>> " })).toEqual({
    matched: true,
    text: ">>> ",
    chunk_id: expect.any(Number),
    stream: "pty",
  });
  expect(await call("pty_prompt", { data: "6 * 7\n", patterns: ["... ", ">>> "] })).toMatchObject({
    matched: true,
    text: "6 * 7\n42\n>>> ",
    pattern: ">>> ",
  });
  expect(await call("pty_write", { data: "import time; time.sleep(0.3); print('late', 1 + 1)\n" })).toBe("ok");
  const late = await call("pty_read_until_any", { patterns: ["never", "late( \\d)?"], regex: "true" });
  expect(late).toMatchObject({ pattern: "late( \\d)?", text: expect.stringContaining("\nlate 2\n") });
  await call("pty_read", { timeout_ms: 100 });
  expect(await call("pty_read_until_any", { patterns: [">>> "], timeout_ms: 50 })).toMatchObject({
    matched: false,
    pattern: null,
    text: "",
  });

  await call("pty_write", { data: "for n in range(3): print(n); time.sleep(0.1)\n\n" });
  expect(await call("pty_read_quiescent", { quiescence_ms: 700 })).toMatch(/\n0\n1\n2\n>>> $/);
  expect(await call("pty_read", { timeout_ms: 0 })).toBe("");
  expect(await call("pty_resize", { cols: 90, rows: 20 })).toBe("ok");
  const size = await call("pty_prompt", { data: "import os; tuple(os.get_terminal_size())\n", patterns: [">>> "] });
  expect(size.text).toContain("(90, 20)");

  const [entry, ...others] = await agent.call("pty_list", { tag: "repl", owner: "a" });
  expect(others).toEqual([]);
  expect(entry).toMatchObject({
    session_id,
    running: true,
    exit_code: null,
    command: "python3 -q",
    cols: 90,
    tag: "repl",
  });
  expect(entry.created_at).toBeCloseTo(Date.now() / 1000, -3);
  expect(await agent.call("pty_list", { owner: "b" })).toEqual([]);
  expect(await call("pty_wait", { timeout_ms: 20 })).toEqual({ running: true, exit_code: null, exit_reason: null });
  await call("pty_write", { data: "exit(3)\n" });
  expect(await call("pty_wait")).toEqual({ running: false, exit_code: 3, exit_reason: "exited" });
  expect(await call("pty_close")).toBe("ok");
  expect(await agent.fail("pty_read", { session_id })).toMatch(/^unknown session_id/);
});

test.concurrent("a shell's prompt is kept and matched, but not the one that was typed at", async () => {
  const { call } = await spawned(await agentOf(project(), "pty"), "bash");
  const slow = await call("pty_prompt", { data: "sleep 0.3; echo $((1 + 1))\n", patterns: [PROMPT], regex: true });
  expect(slow.text).toMatch(/[$#] sleep 0.3; echo \$\(\(1 \+ 1\)\)\n2\n.*[$#] $/);
  expect(await call("pty_prompt", { data: "true\n", patterns: [PROMPT], regex: true })).toMatchObject({
    matched: true,
  });
  const job = await call("pty_prompt", { data: "(sleep 0.3; echo finished) &\n", patterns: ["finished"] });
  expect(job.text).toMatch(/finished\n$/);
  expect(await call("pty_prompt", { data: "echo $", patterns: ["$"], timeout_ms: 200 })).toMatchObject({
    matched: false,
  });
});

test.concurrent("separate streams are read apart, together, and by offset", async () => {
  const agent = await agentOf(project(), "pty");
  const { call } = await spawned(agent, "echo out; echo err >&2", { separate_streams: true });
  await call("pty_wait");
  expect(await call("pty_read_stderr", { format: "json" })).toMatchObject({ stream: "stderr", text: "err\n" });
  expect(await call("pty_read_stdout")).toBe("out\n");
  expect(await call("pty_read_stdout")).toBe("");
  expect(await call("pty_read")).toBe("out\nerr\n");
  expect(await call("pty_read_at", { stream: "stderr", offset: 1 })).toMatchObject({
    text: "rr\n",
    next_offset: 4,
    truncated: false,
  });
  expect(await call("pty_status")).toMatchObject({
    separate_streams: true,
    stdout_total_offset: 5,
    stderr_total_offset: 4,
    bytes_read: 9,
  });
  expect(await (await spawned(agent, "true")).fail("pty_read_stderr")).toContain("separate_streams");
});

test.concurrent("a shell with separate streams keeps apart what is typed at it, and is still judged", async () => {
  const agent = await agentOf(project({ files: SOURCES }), "pty");
  const { call } = await spawned(agent, "bash", { separate_streams: true });
  await call("pty_prompt", { data: "echo o$((1)); echo e$((2)) >&2\n", patterns: ["e2"] });
  expect(await call("pty_read_stderr")).toBe("e2\n");
  expect(await call("pty_read_stdout")).toMatch(/\no1\n$/);
  expect(await call("pty_write", { data: "rm -rf src\n" })).toMatchObject({ status: "needs_approval" });
});

test.concurrent.skipIf(lacksSandbox())(
  "the sandbox hint in a session without a shell says how to run unconfined",
  async () => {
    const agent = await agentOf(project({ files: { "a.sh": ": > ~/outside\n" } }), "pty");
    const { call } = await spawned(agent, "sh a.sh");
    const { notice } = await call("pty_read_until", { pattern: "never" });
    expect(notice).toMatch(/^The sandbox .* at a bash prompt, with pty_write .* unconfined: true/);
  },
);

test.concurrent.each([2, 7, 500])("reads of %i characters add up to the output", async (max_chars) => {
  const { call } = await spawned(await agentOf(project(), "pty"), "seq 1 40");
  await call("pty_wait");
  const parts = [];
  while (parts.at(-1) !== "") parts.push(await call("pty_read", { max_chars }));
  expect(parts.join("")).toBe(Array.from({ length: 40 }, (_, at) => `${at + 1}\n`).join(""));
  expect(Math.max(...parts.map((part) => part.length))).toBeLessThanOrEqual(max_chars);
});

test.concurrent("limits are lowered for one session, and what cannot be honoured is refused", async () => {
  const place = project();
  const agent = await agentOf(place, "pty");
  const small = await spawned(agent, "seq 1 2000", { max_output_bytes: 600, rate_limit_bps: 0 });
  await small.call("pty_wait");
  const kept = await small.call("pty_read_at");
  expect(kept).toMatchObject({ truncated: true, text: expect.stringMatching(/1999\n2000\n$/) });
  expect(kept.text.length).toBeLessThanOrEqual(600);
  expect(await small.call("pty_status")).toMatchObject({ truncated: true, buffer_bytes: 600, max_output_bytes: 600 });

  const timed = await spawned(agent, "echo begun; sleep 60", { spawn_timeout_sec: 1 });
  expect(await timed.call("pty_wait")).toMatchObject({ running: false, exit_reason: "timeout" });
  expect(await timed.call("pty_read")).toContain("begun");
  const endings = place.records().filter(({ state }) => state === "ended");
  expect(endings.map(({ cause }) => cause)).toEqual(["exited", "its run time was up"]);

  const watched = await spawned(agent, "cat", { scope: "read-only", owner: "a" });
  for (const data of ["x\n", "\x03"]) expect(await watched.fail("pty_write", { data })).toContain("read-only");
  expect(await watched.fail("pty_read", { owner: "b" })).toContain("session owner mismatch");
  expect(await watched.call("pty_signal", { sig: "SIGTERM" })).toMatchObject({ ok: true });
  expect(await watched.call("pty_wait")).toEqual({ running: false, exit_code: 143, exit_reason: "signaled" });
  expect(await watched.call("pty_signal", { sig: "kill" })).toEqual({
    ok: true,
    note: "process already exited",
    exit_code: 143,
  });

  const refusals = [
    [{ rate_limit_bps: 100 }, "calls_per_minute"],
    [{ input_rate_bps: "5" }, "calls_per_minute"],
    [{ max_output_bytes: 2 ** 21 }, "only be lowered"],
    [{ colls: 3 }, 'nearest is "cols"'],
    [{ backend: "tmux", separate_streams: true }, "backend subprocess"],
  ];
  for (const [args, text] of refusals)
    expect(await agent.fail("pty_spawn", { command: "true", ...args })).toContain(text);
});

test.concurrent("a session is detached, resumed by a later client, and handed to another agent", async () => {
  const place = project();
  const first = await agentOf(place, "pty");
  const { session_id, call, fail } = await spawned(first, "cat", { owner: "a" });
  await call("pty_write", { data: "missed\n" });
  expect(await fail("pty_takeover", { owner: "b" })).toContain("pty_handoff");
  expect(await call("pty_detach")).toEqual({ ok: true, session_id, owner: "a", attached: false });
  expect(await call("pty_attach")).toEqual({ ok: true, session_id, owner: "a", attached: true });
  await call("pty_detach");
  await first.client.close();

  const later = await agentOf(place, "pty");
  expect(await later.call("pty_resume", { session_id })).toMatchObject({
    attached: true,
    running: true,
    bytes_written: 7,
  });
  expect(await later.call("pty_read_quiescent", { session_id })).toBe("missed\nmissed\n");
  expect(await later.call("pty_handoff", { session_id, to: "human" })).toMatchObject({ ok: true, holder: "human" });
  expect(await later.fail("pty_write", { session_id, data: "x" })).toContain("pty_takeover");
  expect(await later.call("pty_handoff", { session_id, to: "other" })).toMatchObject({ holder: "agent" });

  const other = await agentOf(place, "pty", { name: "other" });
  expect(await other.call("pty_takeover", { session_id, owner: "b" })).toEqual({
    ok: true,
    session_id,
    owner: "b",
    attached: true,
    holder: "agent",
  });
  expect(await other.call("pty_prompt", { session_id, owner: "b", data: "mine\n", patterns: ["mine"] })).toMatchObject({
    matched: true,
  });
  expect(await later.fail("pty_read", { session_id })).toMatch(/^unknown session_id/);
});

test.concurrent.skipIf(lacks("tmux"))(
  "a tmux session is recovered after a restart, with its owner and scope",
  async () => {
    const place = site();
    const first = await agentOf(place, "pty");
    const { session_id, call } = await spawned(first, "cat", {
      backend: "tmux",
      tag: "job",
      owner: "a",
      scope: "read-only",
    });
    await call("pty_handoff", { to: "b" });
    await call("pty_takeover", { owner: "b" });
    await call("pty_detach");
    await first.client.close();
    await place.cli(["stop"]);

    const later = await agentOf(place, "pty");
    expect(await later.call("pty_recover", { owner: "a" })).toEqual({ ok: true, recovered: [] });
    expect(await later.call("pty_recover", { owner: "b", tag: "job" })).toEqual({ ok: true, recovered: [session_id] });
    expect(await later.fail("pty_write", { session_id, data: "x" })).toContain("read-only");
    expect(await later.call("pty_status", { session_id })).toMatchObject({ command: "cat", running: true });
    await later.call("pty_close", { session_id });
  },
);

test.concurrent.skipIf(lacks("tmux"))("recovery skips a session that another agent offers", async () => {
  const place = project();
  const [giver, other] = [await agentOf(place, "pty"), await agentOf(place, "pty", { name: "heir" })];
  await (await spawned(giver, "cat", { backend: "tmux" })).call("pty_handoff", { to: "heir" });
  const { session_id } = await spawned(other, "cat", { backend: "tmux" });
  expect(await other.call("pty_recover")).toEqual({ ok: true, recovered: [session_id] });
});

const BACKENDS = lacks("tmux") ? ["subprocess"] : ["subprocess", "tmux"];

test.concurrent.each(BACKENDS)(
  "on %s, a command that ends before the daemon sees it start runs once",
  async (backend) => {
    const place = project();
    const agent = await agentOf(place, "pty");
    // Builtins need no answer from the exec gate, and the other openings keep the daemon busy.
    const names = Array.from({ length: 8 }, (_, at) => `ran-${at}`);
    await Promise.all(
      names.map(async (name) => (await spawned(agent, `echo >> ${name}`, { backend })).call("pty_wait")),
    );
    expect(names.map((name) => readFileSync(join(place.workspace, name), "utf8"))).toEqual(names.map(() => "\n"));
  },
);

describe.concurrent("a confirm token", () => {
  const command = "rm -rf src";
  const asking = { command, justification: "Start again.", wait_ms: 0 };

  test("comes only after a human approves, and works once, for that command in that place", async () => {
    const place = project({ files: { ...SOURCES, "other/src/a.txt": "a" } });
    const agent = await agentOf(place, "pty");
    expect(await agent.call(CONFIRM, { command: "ls" })).toEqual({ ok: true, dangerous: false, matches: [] });
    expect(await agent.call(CONFIRM, { command })).toMatchObject({
      ok: false,
      dangerous: true,
      error: "justification required",
    });
    expect(await place.approvals()).toEqual([]);

    const tried = await agent.call("pty_spawn", {
      command,
      cols: 80,
      dangerous_confirmed: true,
      dangerous_justification: "Trust me.",
    });
    expect(await place.approvals()).toMatchObject([{ justification: expect.stringMatching(/Trust me.*confirmed/) }]);
    const held = await agent.call(CONFIRM, asking);
    expect(held).toMatchObject({ ok: false, matches: [tried.rule], approval_id: tried.approval_id });
    expect(held.confirm_token).toBeUndefined();

    const { confirm_token: dangerous_confirm_token, ...answer } = await agent.approve(held);
    expect(answer).toMatchObject({ ok: true, dangerous: true, matches: [tried.rule] });
    expect(answer.expires_at).toBeGreaterThan(Date.now() / 1000);
    expect(await agent.call(CONFIRM, asking)).toMatchObject({ confirm_token: dangerous_confirm_token });
    const stranger = await agentOf(place, "pty", { name: "stranger" });
    expect(await stranger.fail("pty_spawn", { command, dangerous_confirm_token })).toContain("unknown");
    for (const change of [
      { command: "rm -rf other" },
      { cwd: "other" },
      { env: { A: "1" } },
      { dangerous_confirm_token: "made-up" },
    ])
      expect(await agent.fail("pty_spawn", { command, dangerous_confirm_token, ...change })).toContain("Nothing ran");
    expect([place.has("src"), place.has("other/src")]).toEqual([true, true]);

    const { call } = await spawned(agent, command, { dangerous_confirm_token, tag: "clean" });
    expect(await call("pty_wait")).toMatchObject({ exit_code: 0 });
    expect(place.has("src")).toBe(false);
    expect(await agent.fail("pty_spawn", { command, dangerous_confirm_token })).toContain("used");
    expect(place.records().filter(({ approved_by }) => approved_by)).toMatchObject([{ tool: "pty_spawn", command }]);
  });

  test.each([{ scope: "read-only" }, { spawn_timeout_sec: 30 }])(
    "keeps the limit %j that the human saw",
    async (bound) => {
      const place = project({ files: SOURCES });
      const agent = await agentOf(place, "pty");
      await agent.call("pty_spawn", { command, ...bound });
      const { confirm_token } = await agent.approve(await agent.call(CONFIRM, { ...asking, scope: bound.scope }));
      const spawn = { command, dangerous_confirm_token: confirm_token };
      expect(await agent.fail("pty_spawn", spawn)).toContain("which this call lacks");
      expect(place.has("src")).toBe(true);
      expect(await agent.call("pty_spawn", { ...spawn, ...bound })).toMatch(/^term-/);
    },
  );

  test("is not given when a human or a rule says no", async () => {
    const policy = '[[rule]]\nid = "no-seq"\ndecision = "deny"\nprogram = "seq"\nreason = "No."\n';
    const place = project({ files: SOURCES, policy });
    const agent = await agentOf(place, "pty");
    expect(await agent.fail(CONFIRM, { ...asking, command: "seq 3" })).toMatchObject({
      ok: false,
      status: "denied",
      matches: ["no-seq"],
    });
    const { approval_id } = await agent.call(CONFIRM, asking);
    await place.deny({ approval_id });
    expect(await agent.fail(CONFIRM, { approval_id })).toMatchObject({ ok: false, status: "denied" });
  });

  test.each(SDKS)("comes through the dialog of SDK %s", async (sdk) => {
    const place = project({ files: SOURCES });
    const agent = await agentOf(place, "pty", {
      sdk,
      onDialog: () => ({ action: "accept", content: { decision: "approve" } }),
    });
    const { confirm_token } = await agent.call(CONFIRM, { command, justification: "Start again." });
    expect(place.has("src")).toBe(true);
    await (await spawned(agent, command, { dangerous_confirm_token: confirm_token })).call("pty_wait");
    expect(place.has("src")).toBe(false);
  });
});
