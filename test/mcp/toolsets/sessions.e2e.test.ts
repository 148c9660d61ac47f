import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { existsSync, linkSync, readFileSync, symlinkSync } from "node:fs";
import { userInfo } from "node:os";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { project } from "../../support/daemon/projects.js";
import { IS_ROOT, lacksSandbox } from "../../support/daemon/setups.js";
import { SOURCES, site } from "../../support/daemon/site.js";
import { agentOf, CONFIRM, PROMPT, serialDevice } from "../../support/daemon/toolset-agent.js";
import { sshHost } from "../../support/peers/sshd.js";
import { lacks } from "../../support/programs.js";
import { scratchFolder, writeFiles } from "../../support/scratch.js";

const within =
  (agent, { session_id }) =>
  (tool, args) =>
    agent.call(tool, { session_id, ...args });

test("a local session is typed to, waited on and paged through", async () => {
  const agent = await agentOf(project(), "sessions");
  const created = await agent.call("create_local_session");
  expect(created).toEqual({ session_id: expect.any(String), type: "local", command: "/bin/bash" });
  const call = within(agent, created);
  const sent = await call("send_input", { input: "echo $((6 * 7))" });
  expect(sent).toMatchObject({
    output: expect.stringMatching(/\n42\n.*[$#] $/),
    is_alive: true,
    is_complete: true,
    cursor_end: sent.cursor,
  });
  const first = await call("read_output", { since_cursor: sent.cursor_start, max_bytes: 8 });
  expect(first).toMatchObject({ has_more: true, is_truncated: false });
  const rest = await call("read_output", { since_cursor: first.cursor });
  expect(first.output + rest.output).toMatch(/^echo \$\(\(6 \* 7\)\)\n42\n/);
  expect(rest).toMatchObject({ has_more: false, cursor: sent.cursor });
  expect(await call("read_output", { timeout: 0.05 })).toMatchObject({ output: "", is_complete: false });

  expect(await call("send_input", { input: "seq 1 9; sleep 60", wait_for: "^3$" })).toEqual({
    matched: true,
    match_line: "3",
    cursor: expect.any(Number),
    is_alive: true,
    is_truncated: false,
  });
  expect(await call("read_output", { wait_for: "6", context_lines: 1 })).toMatchObject({
    match_line: "6",
    context: "5\n6\n7",
  });
  expect(await call("read_output", { wait_for: "a(", timeout: 0.1, tail_lines: 2 })).toMatchObject({
    matched: false,
    timed_out: true,
    error: "timeout after 0.1s",
    tail: "8\n9",
    warning: expect.stringContaining("plain text"),
  });
  expect(await call("get_session_state")).toMatchObject({ state: "running", type: "local", awaiting_secret: false });
  expect(await call("read_output")).toMatchObject({ output: "7\n8\n9\n", is_complete: true });
  expect((await call("send_control", { key: "ctrl+c" })).output).toMatch(/[$#] $/);
  expect(await call("get_session_state")).toMatchObject({
    state: "at_prompt",
    last_prompt: expect.stringMatching(PROMPT),
  });
  await call("send_input", { input: "echo one", raw: true });
  expect((await call("send_control", { key: "enter" })).output).toMatch(/^\none\n/);
  expect(await call("send_input", { input: "true", wait_for: PROMPT })).toMatchObject({
    match_line: expect.stringMatching(PROMPT),
  });

  expect(await agent.call("list_sessions")).toMatchObject([
    { id: created.session_id, type: "local", target: "/bin/bash", is_alive: true },
  ]);
  expect(await call("send_input", { input: "exit", wait_for: "never" })).toMatchObject({
    error: "session terminated",
    is_alive: false,
  });
  expect(await agent.fail("send_input", { session_id: created.session_id, input: "x" })).toMatchObject({
    code: "WRITE_FAILED",
  });
  expect(await call("close_session")).toEqual({ success: true });
  expect(await agent.fail("read_output", { session_id: created.session_id })).toMatchObject({
    code: "SESSION_NOT_FOUND",
    retryable: false,
  });
});

test.skipIf(lacks("less")).each([
  ["read -p 'Go on? [y/N] '", "confirmation"],
  ["read -s -p 'Password: '", "password_prompt"],
  ["seq 1 500 | less", "pager"],
  ["read -p 'db> '", "at_prompt"],
])("%s is seen as %s", async (input, state) => {
  const agent = await agentOf(project(), "sessions");
  const call = within(agent, await agent.call("create_local_session"));
  await call("send_input", { input, wait_for: "N\\] $|word: $|^:$|db> $" });
  expect(await call("get_session_state")).toMatchObject({ state, awaiting_secret: state === "password_prompt" });
});

test.skipIf(lacksSandbox())("the state of a session whose program is held comes with the hold", async () => {
  const agent = await agentOf(project({ files: { ...SOURCES, "clean.sh": "rm -rf src\n" } }), "sessions");
  const call = within(agent, await agent.call("create_local_session"));
  const { approval_id } = await call("send_input", { input: "sh clean.sh", wait_for: "never" });
  expect(await call("get_session_state")).toMatchObject({ status: "needs_approval", approval_id, activity: "running" });
});

test("failures have the original's codes", async () => {
  const agent = await agentOf(project({ policy: 'level = "low"\nlimits.terminals = 1\n' }), "sessions");
  const login = { host: "127.0.0.1", user: "u" };
  const cases = [
    ["create_ssh_session", { ...login, password: "hunter2-hunter2" }, "INVALID_PARAMS", "send_secret"],
    ["create_serial_session", { device: "no-such-tty" }, "SERIAL_OPEN_FAILED", "no-such-tty"],
    ["create_serial_session", { device: "a", port: "b" }, "INVALID_PARAMS", "differ"],
    ["create_local_session", { log_file: "a.log", log_max_size: 5 }, "INVALID_PARAMS", "logrotate"],
    [CONFIRM, { approval_id: "req-0" }, "INVALID_PARAMS", "no request"],
  ];
  for (const [tool, args, code, text] of cases)
    expect(await agent.fail(tool, args)).toEqual({ code, message: expect.stringContaining(text), retryable: false });
  await agent.call("create_local_session", { command: "cat" });
  expect(await agent.fail("create_local_session")).toMatchObject({ code: "SESSION_LIMIT_REACHED", retryable: true });
});

test("an ignored timeout is reported", async () => {
  const agent = await agentOf(project(), "sessions");
  const call = within(agent, await agent.call("create_local_session"));
  const sent = { input: "echo $((1 + 1))", wait_for: "^2$" };
  expect((await call("send_input", { ...sent, timeout_ms: 2000 })).notice).toContain("wait_for_timeout");
  expect((await call("send_input", { ...sent, timeout_ms: 20_000 })).notice).toBeUndefined();
  expect((await call("read_output", { since_cursor: 0, timeout: 3 })).notice).toContain("only with wait_for");
});

describe("log_file", () => {
  test("is appended to, with secrets masked", async () => {
    const secret = "s3cr3t-Value-0123456789";
    const place = project({
      files: { "a.log": "before\n", "token.txt": `${secret}\n` },
      env: { MY_API_TOKEN: secret },
    });
    const agent = await agentOf(place, "sessions");
    await agent.call("create_local_session", {
      command: "cat token.txt; echo end",
      log_file: "a.log",
      log_max_files: 3,
    });
    const read = () => readFileSync(join(place.workspace, "a.log"), "utf8");
    await expect.poll(read).toMatch(/^before\n.*REDACTED.*\r\nend\r\n$/);
    expect(read()).not.toContain(secret);
  });

  test("is judged as a write, and follows no symlink or hard link", async () => {
    const policy = '[paths]\nread_only = ["~/project/kept/**"]\n';
    const place = site({ policy, files: { "kept/a": "a" }, homeFiles: { "notes.txt": "mine" } });
    const inside = (name) => join(place.workspace, name);
    const notes = join(place.home, "notes.txt");
    symlinkSync(notes, inside("soft"));
    symlinkSync(inside("kept"), inside("folder"));
    linkSync(notes, inside("hard"));
    execFileSync("mkfifo", [inside("pipe")]);
    const agent = await agentOf(place, "sessions");
    const refused = (log_file) => agent.fail("create_local_session", { command: "echo text", log_file });
    for (const path of ["kept/a", "folder/a", ".mcp.json", join(place.gate, "policy.toml")])
      expect(await refused(path)).toMatchObject({ status: "denied" });
    for (const path of ["soft", "hard", "pipe", "absent/a.log"])
      expect(await refused(path)).toMatchObject({ code: "INVALID_PARAMS" });
    expect([readFileSync(notes, "utf8"), readFileSync(inside("kept/a"), "utf8")]).toEqual(["mine", "a"]);
    expect(await agent.call("list_sessions")).toEqual([]);
  });

  test.skipIf(lacksSandbox())("stays within the sandbox", async () => {
    const place = project({ homeFiles: { "notes/a": "a" } });
    const agent = await agentOf(place, "sessions");
    await agent.ask("create_local_session", { command: "echo text", log_file: "~/notes/b.log" });
    expect(existsSync(join(place.home, "notes/b.log"))).toBe(false);
  });

  test.skipIf(lacksSandbox() || !IS_ROOT)("gives root no more than its shell has, without capabilities", async () => {
    const place = project({ files: { "theirs/a": "a" } });
    execFileSync("chown", ["-R", "65534:65534", join(place.workspace, "theirs")]);
    const agent = await agentOf(place, "sessions");
    const call = within(agent, await agent.call("create_local_session"));
    for (const log_file of ["theirs/a", "theirs/new"]) {
      expect(await call("send_input", { input: `echo >> ${log_file}`, wait_for: "denied" })).toMatchObject({
        matched: true,
      });
      expect((await agent.fail("create_local_session", { command: "echo text", log_file })).message).toContain(
        "not writable by this user",
      );
    }
    expect(place.has("theirs/new")).toBe(false);
  });
});

describe.skipIf(lacks("sshd") || lacks("tmux"))("over SSH", () => {
  const login = { host: "box", user: userInfo().username };
  const siteFor = (host, open = project) => open({ policy: `[ssh]\nhosts = ["box"]\nconfig = "${host.config}"\n` });

  /** This sshd alone sees an account database in which the user has that password. */
  function hostWithPassword(password) {
    const hash = execFileSync("perl", ["-e", "print crypt($ARGV[0], q{$6$saltsalt$})", password], { encoding: "utf8" });
    const folder = scratchFolder();
    writeFiles(folder, { shadow: `${login.user}:${hash}:20000:0:99999:7:::\n` });
    const launch = ["bwrap", "--dev-bind", "/", "/", "--ro-bind", join(folder, "shadow"), "/etc/shadow"];
    const settings = ["PasswordAuthentication=yes", "PubkeyAuthentication=no", "PermitRootLogin=yes"];
    return sshHost({ isKnown: false, launch, settings });
  }

  async function hostWithLockedKey(passphrase) {
    const host = await sshHost({ isKnown: false });
    execFileSync("ssh-keygen", ["-q", "-p", "-P", "", "-N", passphrase, "-f", host.key]);
    return host;
  }

  const asking = [
    ["a key's passphrase", hostWithLockedKey],
    ...(IS_ROOT && !lacksSandbox() ? [["a password", hostWithPassword]] : []),
  ];

  test.each(asking)("a human answers about the host's key, and types %s", async (_what, hostFor) => {
    const secret = randomUUID();
    const place = siteFor(await hostFor(secret));
    const agent = await agentOf(place, "sessions");
    const held = await agent.call("create_ssh_session", { ...login, ignore_host_key: true });
    expect(held).toMatchObject({ rule: "ssh.host-key" });
    const created = await agent.approve(held);
    expect(created).toMatchObject({
      type: "ssh",
      target: `${login.user}@box`,
      notice: expect.stringContaining("send_secret"),
    });
    const call = within(agent, created);
    expect(await call("get_session_state")).toMatchObject({ state: "password_prompt", awaiting_secret: true });

    const sending = call("send_secret", { prompt: "For the box." });
    const { id } = await place.nextRequest();
    expect(await place.cli(["secret", id], { input: `${secret}\n` })).toMatchObject({ code: 0 });
    expect(await sending).toEqual({ success: true });
    expect(await call("read_output", { wait_for: PROMPT, timeout: 30 })).toMatchObject({ matched: true });
    expect(await call("send_input", { input: "echo remote $((1 + 2))", wait_for: "remote 3" })).toMatchObject({
      match_line: "remote 3",
    });
    expect(JSON.stringify([await call("read_output", { since_cursor: 0 }), place.records()])).not.toContain(secret);
  });

  test("a secret that comes after the call's wait is reported by the confirmation", async () => {
    const place = project();
    const agent = await agentOf(place, "sessions");
    const { session_id } = await agent.call("create_local_session", {
      command: 'read -s -p "Password: " a; echo got $(printf %s "$a" | wc -c)',
    });
    const call = within(agent, { session_id });
    const givenUp = new AbortController();
    const sending = agent.client.callTool({ name: "send_secret", arguments: { session_id } }, undefined, {
      signal: givenUp.signal,
    });
    const { id: approval_id } = await place.nextRequest();
    givenUp.abort();
    await expect(sending).rejects.toThrow();
    await place.cli(["secret", approval_id], { input: "four\n" });
    expect(await agent.call(CONFIRM, { approval_id })).toEqual({ success: true });
    expect(await call("read_output", { wait_for: "got" })).toMatchObject({ match_line: "Password: got 4" });
  });

  test("a persistent job is detached, listed and reattached, also after a restart", async () => {
    const place = siteFor(await sshHost(), site);
    const agent = await agentOf(place, "sessions");
    const created = await agent.call("create_ssh_session", { ...login, persistent: true });
    expect(created).toMatchObject({ type: "remote" });
    const { session_id } = created;
    const call = within(agent, created);
    await call("send_input", { input: "echo job $((2 + 3)); read answer; echo got $answer", wait_for: "job 5" });
    expect(await call("detach_session")).toEqual({ success: true });
    expect(await agent.call("list_remote_sessions", { ...login, status: "running" })).toMatchObject([
      { id: session_id, is_alive: true },
    ]);
    expect(await agent.call("list_remote_sessions", { ...login, status: "idle" })).toEqual([]);
    expect(await agent.call("create_ssh_session", { ...login, persistent: true, session_id })).toEqual(created);
    expect(await agent.fail("create_ssh_session", { ...login, port: 1, session_id })).toMatchObject({
      code: "INVALID_PARAMS",
    });
    await agent.client.close();
    await place.cli(["stop"]);

    const later = await agentOf(place, "sessions");
    expect(await later.call("create_ssh_session", { ...login, persistent: true, session_id })).toEqual(created);
    expect(await later.call("send_input", { session_id, input: "yes", wait_for: "got \\w+" })).toMatchObject({
      match_line: "got yes",
    });
    await later.call("close_session", { session_id });
    expect(await later.call("list_remote_sessions", login)).toEqual([]);
  });

  test("a refused login has its code", async () => {
    const agent = await agentOf(siteFor(await sshHost()), "sessions");
    expect(await agent.fail("create_ssh_session", { ...login, user: "no-such-user" })).toMatchObject({
      code: "SSH_AUTH_FAILED",
    });
  });
});

test.skipIf(lacks("socat") || lacks("python3"))(
  "a serial console is opened once a human agrees, and typed to",
  async () => {
    const device = await serialDevice("python3 -q");
    const agent = await agentOf(project(), "sessions");
    const created = await agent.approve(await agent.call("create_serial_session", { port: device, baud: "115200" }));
    expect(created).toMatchObject({ type: "serial", target: expect.stringMatching(/@115200$/) });
    const call = within(agent, created);
    expect(await call("send_input", { input: "6 * 7", wait_for: "^\\d+$" })).toMatchObject({ match_line: "42" });
    expect(await call("read_output", { wait_for: ">>> $" })).toMatchObject({ matched: true });
    expect(await call("send_input", { input: "'a' * 3" })).toMatchObject({
      output: "'a' * 3\n'aaa'\n>>> ",
      is_complete: true,
    });
  },
);
