import { readdirSync, readFileSync } from "node:fs";
import { userInfo } from "node:os";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { project } from "../../support/daemon/projects.js";
import { lacksSandbox } from "../../support/daemon/setups.js";
import { SOURCES, site } from "../../support/daemon/site.js";
import { agentOf, CONFIRM, PROMPT } from "../../support/daemon/toolset-agent.js";
import { sshHost } from "../../support/peers/sshd.js";
import { lacks } from "../../support/programs.js";
import { scratchFolder, writeFiles } from "../../support/scratch.js";

/** It leaves a line each time that it runs. */
const DANGEROUS = "rm -rf src; echo ran >> runs";
const ID = expect.stringMatching(/^term-/);

const shellOf = {
  pty: async (agent) => ({ session_id: await agent.call("pty_spawn", { command: "bash" }) }),
  sessions: async (agent) => ({ session_id: (await agent.call("create_local_session")).session_id }),
  control: async (agent) => ({ session_id: (await agent.call("open_terminal")).session_id }),
  async tmux(agent) {
    const { project } = await agent.call("run_in_terminal", { command: "true" });
    await expect
      .poll(async () => (await agent.call("get_terminal_output", { project })).output)
      .toMatch(/true\n.*[$#]$/);
    return { project };
  },
};
const typed = (argumentsOf) => async (agent, toolset, text) => ({
  ...(await shellOf[toolset](agent)),
  ...argumentsOf(text),
});
const given = (argumentsOf) => async (_agent, _toolset, text) => argumentsOf(text);

async function halfTyped(agent, toolset, input) {
  const shell = await shellOf[toolset](agent);
  await agent.call("send_input", { ...shell, input, raw: true });
  return { ...shell, key: "enter" };
}

/** Every tool that can start or type a command: its arguments for one, and its result. */
const TOOLS = [
  ["pty", "pty_spawn", given((command) => ({ command })), ID],
  ["pty", "pty_write", typed((text) => ({ data: `${text}\n` })), "ok"],
  [
    "pty",
    "pty_prompt",
    typed((text) => ({ data: `${text}\n`, patterns: [PROMPT], regex: true })),
    { matched: true, pattern: PROMPT },
  ],
  ["sessions", "create_local_session", given((command) => ({ command })), { session_id: ID, type: "local" }],
  [
    "sessions",
    "create_ssh_session",
    given((command) => ({ host: "box", user: userInfo().username, persistent: true, command })),
    { type: "remote" },
  ],
  ["sessions", "send_input", typed((input) => ({ input })), { is_complete: true, cursor_start: expect.any(Number) }],
  ["sessions", "send_control", halfTyped, { is_complete: true, is_alive: true }],
  [
    "control",
    "open_terminal",
    given((text) => ({ environment: { PROMPT_COMMAND: `[ -e runs ] || { ${text}; }` } })),
    { success: true, shell: "bash" },
  ],
  ["control", "send_input", typed((text) => ({ input_text: `${text}\n` })), { success: true, process_running: true }],
  ["tmux", "run_in_terminal", given((command) => ({ command })), { success: true, session_name: "claude-default" }],
  ["tmux", "send_input", typed((text) => ({ text })), { success: true, pressed_enter: true }],
];

const expectResult = (result, shape) =>
  shape.constructor === Object ? expect(result).toMatchObject(shape) : expect(result).toEqual(shape);

describe.skipIf(lacks("tmux") || lacks("sshd"))("through every tool that starts or types a command,", () => {
  test.each(TOOLS)("%s's %s is held, and runs once after approval", async (toolset, tool, argumentsFor, shape) => {
    const host = tool === "create_ssh_session" ? await sshHost({ home: scratchFolder() }) : undefined;
    const place = project({ files: SOURCES, policy: host && `[ssh]\nhosts = ["box"]\nconfig = "${host.config}"\n` });
    const folder = host?.home ?? place.workspace;
    writeFiles(folder, SOURCES);
    const agent = await agentOf(place, toolset);
    const held = await agent.call(tool, await argumentsFor(agent, toolset, DANGEROUS));
    const { approval_id, rule } = held;
    expect(held).toMatchObject({
      rule: expect.any(String),
      message: expect.stringContaining(`${CONFIRM} with approval_id "${approval_id}"`),
    });
    expect(held.success).toBe(["control", "tmux"].includes(toolset) ? false : undefined);
    expect(await agent.call(CONFIRM, { approval_id, wait_ms: 0 })).toMatchObject({ status: "needs_approval" });
    expect(readdirSync(folder)).toContain("src");

    expectResult(await agent.approve(held), shape);
    await expect.poll(() => readdirSync(folder), { timeout: 10_000 }).toContain("runs");
    expect(JSON.stringify(await agent.fail(CONFIRM, { approval_id }))).toContain("works once");
    expect(readFileSync(join(folder, "runs"), "utf8")).toBe("ran\n");
    expect(readdirSync(folder)).not.toContain("src");
    const rules = expect.arrayContaining([expect.objectContaining({ id: rule })]);
    expect(place.records().filter((record) => record.approval_id === approval_id)).toMatchObject([
      { type: "decision", tool, decision: "ask", rules },
      { type: "approval", state: "approved" },
      { type: "decision", tool, decision: "allow", approved_via: "cli" },
    ]);
  });
});

describe.skipIf(lacksSandbox() || lacks("tmux"))("a program that the exec gate holds", () => {
  test.each([
    [
      "pty",
      "pty_prompt",
      (text) => ({ data: `${text}\n`, patterns: ["after"] }),
      { text: expect.stringContaining("after") },
    ],
    ["sessions", "send_input", (input) => ({ input, wait_for: "after" }), { match_line: "after" }],
    ["control", "await_output", () => ({ pattern: "after" }), { match_text: "after" }],
    ["tmux", "get_terminal_output", () => ({}), { output: expect.stringContaining("before") }],
  ])("is returned in the shape of %s's %s", async (toolset, tool, argumentsOf, shape) => {
    const place = project({ files: { ...SOURCES, "clean.sh": "echo before; rm -rf src; echo after\n" } });
    const agent = await agentOf(place, toolset);
    const shell = await shellOf[toolset](agent);
    const line = "sh clean.sh";
    if (toolset === "control") await agent.call("send_input", { ...shell, input_text: `${line}\n` });
    if (toolset === "tmux") await agent.call("send_input", { ...shell, text: line });
    if (toolset === "tmux") await place.nextRequest();
    const held = await agent.call(tool, { ...shell, ...argumentsOf(line) });
    expect(place.has("src")).toBe(true);
    expect(await agent.approve(held)).toMatchObject(shape);
    await expect.poll(() => place.has("src")).toBe(false);
  });
});

describe.skipIf(lacks("tmux"))("a rule or limit on a core tool applies to the tools that wrap it:", () => {
  const rule = (decision, tool, more = "") =>
    `[[rule]]\nid = "mine"\ndecision = "${decision}"\ntool = "${tool}"\nreason = "Mine."\n${more}`;

  test.each([
    ["pty", "pty_spawn", "terminal_open"],
    ["sessions", "create_local_session", "terminal_*"],
    ["tmux", "run_in_terminal", "terminal_run"],
    ["tmux", "run_in_terminal", "terminal_open"],
    ["pty", "pty_spawn", "pty_*"],
  ])("%s's %s is subject to a rule on %s", async (toolset, tool, named) => {
    const agent = await agentOf(project({ policy: rule("deny", named) }), toolset);
    expect(await agent.fail(tool, { command: "true" })).toMatchObject({ status: "denied", rule: "mine" });
  });

  test.skipIf(lacksSandbox())("a rule on a tool and a program, also inside a script", async () => {
    const place = project({ policy: rule("deny", "terminal_send", 'program = "seq"\n'), files: { "a.sh": "seq 3\n" } });
    const agent = await agentOf(place, "sessions");
    const shell = await shellOf.sessions(agent);
    expect(await agent.fail("send_input", { ...shell, input: "sh a.sh", wait_for: PROMPT })).toMatchObject({
      rule: "mine",
    });
  });

  test("a call of two steps is asked about once, and counted once", async () => {
    const place = project({ policy: `limits.tools.terminal_run = 1\n${rule("ask", "terminal_*")}` });
    const agent = await agentOf(place, "tmux");
    expect(await agent.approve(await agent.call("run_in_terminal", { command: "true" }))).toMatchObject({
      success: true,
    });
    expect((await agent.fail("run_in_terminal", { command: "true" })).error).toContain("limits.tools.terminal_run");
  });

  test("a task has no shell to type to while a rule asks about opening one", async () => {
    const place = project({ policy: rule("ask", "terminal_open"), files: SOURCES });
    const agent = await agentOf(place, "tmux");
    const held = await agent.call("run_in_terminal", { command: DANGEROUS });
    expect(await agent.call("send_input", { project: "default", text: "touch typed" })).toMatchObject({
      error_type: "session_not_found",
    });
    expect(await place.approvals()).toMatchObject([{ arguments: { to_run: DANGEROUS } }]);
    const second = await agent.approve(held);
    expect(second.rule).toMatch(/^files\./);
    expect(place.has("src")).toBe(true);
    expect(await agent.approve(second)).toMatchObject({ success: true, task_name: "rm" });
    await expect.poll(() => place.has("runs")).toBe(true);
  });

  test("a limit is shared among toolsets", async () => {
    const place = project({ policy: "limits.tools.terminal_list = 2\n" });
    const [core, pty, sessions] = [
      await place.connect(),
      await agentOf(place, "pty"),
      await agentOf(place, "sessions"),
    ];
    await core.call("terminal_list");
    await pty.call("pty_list");
    expect(await sessions.fail("list_sessions")).toMatchObject({
      message: expect.stringContaining("limits.tools."),
      retryable: true,
    });
  });
});

test.skipIf(lacks("tmux"))("policy simulate judges a toolset's calls as the gateway did", async () => {
  const asksAboutLogs =
    '[[rule]]\nid = "logs"\ndecision = "ask"\npath = { access = "write", glob = "**/*.log" }\nreason = "Ask."\n';
  const place = site({ files: { ...SOURCES, "logs.toml": asksAboutLogs } });
  const [pty, sessions, control, tmux] = await Promise.all(
    ["pty", "sessions", "control", "tmux"].map((toolset) => agentOf(place, toolset)),
  );
  const env = { PROMPT_COMMAND: "rm -rf src" };
  const held = [
    await pty.call("pty_spawn", { command: "bash", env }),
    await control.call("open_terminal", { environment: env }),
    await sessions.call("create_ssh_session", { host: "127.0.0.1", user: "u" }),
    await sessions.call("list_remote_sessions", { host: "127.0.0.1", user: "u" }),
    await tmux.call("run_in_terminal", { command: "rm -rf src" }),
  ];
  expect(held.map(({ status }) => status)).toEqual(held.map(() => "needs_approval"));
  await sessions.call("create_local_session", { command: "true", log_file: "a.log" });
  await sessions.fail("create_local_session", { command: "true", log_file: ".mcp.json" });
  expect((await place.json("policy", "simulate")).changes).toEqual([]);
  expect((await place.json("policy", "simulate", "--policy", "logs.toml")).changes).toMatchObject([
    { command: "true", after: "ask" },
  ]);
});
