import { expect, test } from "vitest";
import { project } from "../../support/daemon/projects.js";
import { agentOf, PROMPT } from "../../support/daemon/toolset-agent.js";
import { lacks } from "../../support/programs.js";

const PROGRAM = "total = 0\nfor n in range(40):\n    total += n\nprint('sum', total)\n";

test.skipIf(lacks("python3"))("a debugger is read in all four modes", async () => {
  const agent = await agentOf(project({ files: { "app/sum.py": PROGRAM } }), "control");
  const request = { working_directory: "app", environment: { WHO: "me" } };
  const opened = await agent.call("open_terminal", { request });
  expect(opened).toMatchObject({
    success: true,
    shell: "bash",
    error: null,
    screen_content: expect.stringMatching(/[$#]$/),
  });
  const { session_id, web_url } = opened;
  expect(web_url).toMatch(new RegExp(`^http://127.0.0.1:\\d+/.*${session_id}$`));
  const call = (tool, args) => agent.call(tool, { request: { session_id, ...args } });
  const content = async (content_mode, line_count) =>
    (await call("get_screen_content", { content_mode, line_count })).screen_content;

  expect(await call("send_input", { input_text: "echo $WHO; seq 1 50; python3 -m pdb sum.py\n" })).toMatchObject({
    success: true,
    session_id,
    message: "Input sent successfully: 'echo $WHO; seq 1 50; python3 -m pdb sum.py\n'",
    process_running: true,
  });
  expect(await call("await_output", { pattern: "\\(Pdb\\) " })).toMatchObject({ match_text: "(Pdb) " });
  await call("send_input", { input_text: "until 4\n" });
  await call("await_output", { pattern: "-> print.*\\n\\(Pdb\\)" });
  expect((await call("send_input", { input_text: "p total\n" })).screen_content).toMatch(
    /\(Pdb\) p total\n780\n\(Pdb\)$/,
  );

  const screen = await content("screen");
  expect(screen.split("\n")).toHaveLength(30);
  expect(screen).not.toContain("\nme\n");
  expect(await content("since_input")).toBe("p total\n780\n(Pdb) ");
  expect(await content("history")).toMatch(/sum.py\nme\n1\n.*\n780\n\(Pdb\) $/s);
  expect(await content("tail", "2")).toBe("780\n(Pdb) ");
  expect(await call("await_output", { pattern: "-> total = \\d" })).toMatchObject({ match_text: "-> total = 0" });
  const missed = await call("await_output", { pattern: "never", timeout: 0.2 });
  expect(missed).toMatchObject({ success: true, match_text: null, screen_content: screen });
  expect(missed.elapsed_time).toBeGreaterThan(0.15);

  expect(await agent.call("list_terminal_sessions")).toMatchObject({
    success: true,
    total_sessions: 1,
    sessions: [{ session_id, command: "bash", web_url, state: "active", created_at: expect.any(Number) }],
  });
  expect(await call("exit_terminal")).toEqual({ success: true, session_id, message: "Session destroyed" });
  expect(await call("exit_terminal")).toEqual({ success: false, session_id, message: "Session not found" });
  expect(await call("get_screen_content")).toMatchObject({
    success: false,
    error: "Session not found",
    screen_content: null,
  });
});

test("arguments need not be nested, and a key may be spelled out", async () => {
  const agent = await agentOf(project(), "control");
  const { session_id } = await agent.call("open_terminal");
  const type = async (input_text) => (await agent.call("send_input", { session_id, input_text })).screen_content;
  await type("sleep 60\n");
  expect(await type("\\x03")).toMatch(/\^C\n.*[$#]$/);
  expect(await type("\\x1b[A")).toMatch(/[$#] sleep 60$/);
  await type("\x03");
  expect(await type("printf 'a\\x41\\n'\n")).toContain("\naA\n");
  expect(await agent.call("await_output", { request: JSON.stringify({ session_id, pattern: PROMPT }) })).toMatchObject({
    match_text: expect.any(String),
  });
  expect(await agent.fail("await_output", { session_id, pattern: "(" })).toMatchObject({
    success: false,
    error: expect.stringMatching(/^The pattern/),
  });
  expect(await agent.fail("exit_terminal", { session_id, request: { session_id: "another" } })).toMatchObject({
    success: false,
  });
  expect(await agent.fail("open_terminal", { shell: "no-such-shell" })).toMatchObject({
    error: expect.stringContaining("not found"),
  });
  await type("exit\n");
  await agent.call("await_output", { session_id, pattern: "never" });
  expect(await agent.call("get_screen_content", { session_id })).toMatchObject({ process_running: false });
});

test("an error with advice is masked, and cut to 2000 characters as a whole", async () => {
  const secret = "s3cr3t-Value-0123456789";
  const agent = await agentOf(project({ env: { MY_API_TOKEN: secret } }), "control");
  const errorIn = async (working_directory) => (await agent.fail("open_terminal", { working_directory })).error;
  expect(await errorIn(secret)).toMatch(/\[REDACTED.* Give a working_directory that exists\.$/);
  expect(await errorIn("no/".repeat(1000))).toHaveLength(2000);
});

test.skipIf(lacks("vim"))("a full-screen program is shown as its screen in every mode but history", async () => {
  const agent = await agentOf(project({ files: { "a.txt": "first line\n" } }), "control");
  const { session_id } = await agent.call("open_terminal");
  await agent.call("send_input", { session_id, input_text: "vim -u NONE a.txt\n" });
  await agent.call("await_output", { session_id, pattern: "first line\\n~" });
  for (const content_mode of ["screen", "since_input"])
    expect((await agent.call("get_screen_content", { session_id, content_mode })).screen_content).toContain(
      "first line\n~",
    );
});
