import { execFileSync } from "node:child_process";
import { existsSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { project } from "../../support/daemon/projects.js";
import { lacksSandbox } from "../../support/daemon/setups.js";
import { SOURCES } from "../../support/daemon/site.js";
import { agentOf, PROMPT } from "../../support/daemon/toolset-agent.js";
import { lacks } from "../../support/programs.js";

const SOON = { timeout: 20_000, interval: 20 };
const prompting = (data) => ({ data, patterns: [PROMPT], regex: true });
const atBash = async (agent) => ({ session_id: await agent.call("pty_spawn", { command: "bash" }) });
const opening = (tool) => async (agent) => ({ session_id: (await agent.call(tool)).session_id });

/** Every tool that takes `unconfined`: where it types, its arguments for a line, and a read that consumes nothing. */
const TOOLS = [
  ["pty", "pty_write", atBash, (line) => ({ data: `${line}\n` }), "pty_read_at"],
  ["pty", "pty_prompt", atBash, (line) => prompting(`${line}\n`), "pty_read_at"],
  [
    "sessions",
    "send_input",
    opening("create_local_session"),
    (input) => ({ input }),
    "read_output",
    { since_cursor: 0 },
  ],
  ["control", "send_input", opening("open_terminal"), (line) => ({ input_text: `${line}\r` }), "get_screen_content"],
  [
    "tmux",
    "run_in_terminal",
    () => ({ project: "p" }),
    (command) => ({ command, task_name: "t" }),
    "get_terminal_output",
  ],
  [
    "tmux",
    "send_input",
    async (agent) => ({ project: (await agent.call("run_in_terminal", { command: "true" })).project }),
    (text) => ({ text }),
    "get_terminal_output",
  ],
];

describe.skipIf(lacksSandbox() || lacks("tmux"))("a command that needs more than the sandbox gives", () => {
  test.each(TOOLS)("gets it through %s's %s", async (toolset, tool, open, argumentsOf, reader, query) => {
    const place = project({ files: { ...SOURCES, "a.sh": "echo x >> ~/outside && echo written\n" } });
    const remote = join(place.root, "remote.git");
    execFileSync("git", ["init", "-q", "--bare", remote]);
    for (const args of ["init -q", "add -A", "commit -qm first", `remote add origin ${remote}`])
      place.git(...args.split(" "));
    const agent = await agentOf(place, toolset);
    const shell = await open(agent);
    const core = await place.connect();
    const atPrompt = () =>
      expect.poll(async () => (await core.call("terminal_list")).terminals[0]?.state ?? "ready", SOON).toBe("ready");
    const shown = () => expect.poll(async () => JSON.stringify(await agent.call(reader, { ...shell, ...query })), SOON);
    async function type(line, more) {
      await atPrompt();
      return agent.call(tool, { ...shell, ...argumentsOf(line), ...more });
    }

    await type("sh a.sh");
    await shown().toMatch(new RegExp(`If the work needs it, [^.]*${tool}[^.]* unconfined: true`));
    const held = await type("sh a.sh", { unconfined: true });
    expect(held).toMatchObject({ rule: "gate.unconfined" });
    expect(existsSync(join(place.home, "outside"))).toBe(false);
    await agent.approve(held);
    await shown().toContain("\\nwritten\\n");
    expect(existsSync(join(place.home, "outside"))).toBe(true);

    await agent.approve(await type("git push --force origin main"));
    await expect.poll(() => existsSync(join(remote, "refs/heads/main")), SOON).toBe(true);
    expect(place.records().filter(({ approved_by }) => approved_by)).toMatchObject([
      { tool, command: "sh a.sh", enforcement: ["text", "exec"] },
      { tool, command: "git push --force origin main", enforcement: ["text", "exec", "sandbox", "network"] },
    ]);
  });

  test("is waited for, and its result has only its own output", async () => {
    const agent = await agentOf(project(), "pty");
    const shell = await atBash(agent);
    const held = await agent.call("pty_prompt", {
      ...shell,
      ...prompting("sleep 0.2; echo $((6 * 7))\n"),
      unconfined: true,
    });
    expect(await agent.approve(held)).toMatchObject({
      matched: true,
      text: expect.stringMatching(/^42\n.*[$#] $/),
    });
  });

  test("is refused unconfined unless it is whole, and read by the terminal's shell", async () => {
    const place = project();
    const agent = await agentOf(place, "pty");
    const shell = await atBash(agent);
    const refused = async (data, where = shell) =>
      expect(await agent.fail("pty_write", { ...where, data, unconfined: true })).toContain("one whole command");
    for (const data of ["true", "true\ntrue\n", "echo '\n", "tr\t\n", "\n"]) await refused(data);
    await refused("true\n", { session_id: await agent.call("pty_spawn", { command: "cat" }) });
    await agent.call("pty_write", { ...shell, data: "echo " });
    await refused("true\n");
    expect(await place.approvals()).toEqual([]);
  });

  test.each([
    ['level = "high"\n', "sandbox.stay-inside"],
    ['[[rule]]\nid = "mine"\ndecision = "deny"\ntool = "terminal_run"\nunconfined = true\nreason = "No."\n', "mine"],
  ])("is denied unconfined where the core's would be: %j", async (policy, rule) => {
    const agent = await agentOf(project({ policy }), "sessions");
    const shell = await opening("create_local_session")(agent);
    expect(await agent.fail("send_input", { ...shell, input: "ls", unconfined: true })).toMatchObject({ rule });
  });
});
