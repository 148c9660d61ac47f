import { execSync } from "node:child_process";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { project as workspace } from "../../support/daemon/projects.js";
import { lacksSandbox } from "../../support/daemon/setups.js";
import { SOURCES, site } from "../../support/daemon/site.js";
import { agentOf } from "../../support/daemon/toolset-agent.js";
import { lacks } from "../../support/programs.js";

const outputOf = (agent, args) =>
  expect.poll(async () => (await agent.call("get_terminal_output", args)).output, { timeout: 10_000 });

describe.skipIf(lacks("tmux"))("the tmux toolset", () => {
  test("runs three tasks in a project, which outlive the daemon", async () => {
    const place = site({ files: { "My.App/a.txt": "a" } });
    const first = await agentOf(place, "tmux");
    const project = "My.App";
    const working_directory = join(place.workspace, project);
    const server = await first.call("run_in_terminal", {
      command: "echo listening; sleep 600",
      task_name: "server",
      working_directory,
    });
    expect(server).toMatchObject({
      success: true,
      project,
      session_name: "claude-my-app",
      task_name: "server",
      pane_id: expect.stringMatching(/^%\d+$/),
    });
    expect(await first.call("run_in_terminal", { command: "seq 1 300; ls", project })).toMatchObject({
      task_name: "seq",
    });
    await first.call("run_in_terminal", { command: "read name; echo hello $name", project, task_name: "ask" });
    const panes = execSync(server.attach_command.replace(" attach ", " list-panes -s "), { encoding: "utf8" });
    expect(panes).toContain(`[200x50]`);
    expect(panes).toContain(server.pane_id);

    await outputOf(first, { project, task_name: "seq", lines: 3 }).toMatch(/^300\na.txt\n.*[$#]$/);
    expect(await first.call("get_terminal_output", { project, task_name: "seq" })).toMatchObject({
      lines_captured: 50,
    });
    expect(await first.call("get_terminal_output", { project, task_name: "seq", include_history: true })).toMatchObject(
      { lines_captured: 150 },
    );
    expect(await first.call("send_input", { project, text: "you" })).toEqual({
      success: true,
      project,
      task_name: "ask",
      sent: "you",
      pressed_enter: true,
    });
    await outputOf(first, { project }).toContain("hello you");
    await first.client.close();
    await place.cli(["stop"]);

    const agent = await agentOf(place, "tmux");
    expect(await agent.call("list_sessions")).toEqual({
      success: true,
      count: 1,
      sessions: [
        {
          name: "claude-my-app",
          project,
          working_directory,
          attach_command: server.attach_command,
          panes: [
            { task_name: "server", command: server.command, pane_id: server.pane_id },
            expect.objectContaining({ task_name: "seq" }),
            expect.objectContaining({ task_name: "ask" }),
          ],
        },
      ],
    });
    expect(await agent.call("send_input", { project, task_name: "server", text: "C-c" })).toMatchObject({
      type: "special_key",
    });
    await outputOf(agent, { project, task_name: "server" }).toMatch(/listening\n\^C\n.*[$#]$/);
    expect(await agent.call("kill_task", { project, task_name: "seq" })).toMatchObject({
      success: true,
      project,
      task_name: "seq",
    });
    expect(await agent.call("get_terminal_output", { project, task_name: "seq" })).toMatchObject({
      success: false,
      error_type: "pane_not_found",
    });
    expect(await agent.call("kill_session", { project })).toMatchObject({
      success: true,
      session_name: "claude-my-app",
    });
    expect(await agent.call("kill_session", { project })).toMatchObject({
      success: false,
      error_type: "session_not_found",
    });
  });

  test("uses a finished task's shell again, and gives a busy one's name a number", async () => {
    const agent = await agentOf(workspace(), "tmux");
    const run = (command, more) => agent.call("run_in_terminal", { command, ...more });
    const both = await Promise.all([run("sleep 600"), run("sleep 601"), run("sleep 602", { project: "other" })]);
    expect(both.map(({ project, task_name }) => `${project} ${task_name}`)).toEqual([
      "default sleep",
      "default sleep-2",
      "other sleep",
    ]);
    const { pane_id } = await run("echo one");
    await outputOf(agent, { project: "default" }).toMatch(/one\n.*[$#]$/);
    expect(await run("true", { working_directory: "." })).toMatchObject({ project: "project" });
    expect(await run("echo two")).toMatchObject({ task_name: "echo", pane_id });
  });

  test("leaves no task behind a denial, and keeps a held task's shell for its command", async () => {
    const place = workspace({
      files: SOURCES,
      policy: '[[rule]]\nid = "no-seq"\ndecision = "deny"\nprogram = "seq"\nreason = "No."\n',
    });
    const agent = await agentOf(place, "tmux");
    expect(await agent.fail("run_in_terminal", { command: "seq 3" })).toMatchObject({ success: false, rule: "no-seq" });
    expect(await agent.call("list_sessions")).toMatchObject({ count: 0 });
    const held = await agent.call("run_in_terminal", { command: "rm -rf src", task_name: "t" });
    expect(await agent.call("run_in_terminal", { command: "rm -rf src", task_name: "t" })).toMatchObject({
      approval_id: held.approval_id,
    });
    expect(await agent.call("run_in_terminal", { command: "sleep 600", task_name: "t" })).toMatchObject({
      task_name: "t-2",
    });
    expect(await agent.approve(held)).toMatchObject({ success: true, task_name: "t" });
  });

  test.skipIf(lacksSandbox())("runs the command after a held start-up file", async () => {
    const policy = '[[rule]]\nid = "seq"\ndecision = "ask"\nprogram = "seq"\nreason = "Ask."\n';
    const agent = await agentOf(workspace({ policy, homeFiles: { ".bashrc": "seq 1\n" } }), "tmux");
    const held = await agent.call("run_in_terminal", { command: "echo $((6 * 7))" });
    expect(await agent.approve(held)).toMatchObject({ success: true, task_name: "echo" });
    await outputOf(agent, { project: "default" }).toContain("\n42\n");
  });
});
