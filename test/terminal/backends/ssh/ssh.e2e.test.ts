import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, existsSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { userInfo } from "node:os";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { onCleanup } from "../../../support/cleanup.js";
import { done, lacksSsh, PATIENT, siteWithHost } from "../../../support/daemon/backends.js";
import { site } from "../../../support/daemon/site.js";
import { newKey, sshHost } from "../../../support/peers/sshd.js";
import { lacks } from "../../../support/programs.js";
import { scratchFolder, writeFiles } from "../../../support/scratch.js";

async function agentAt(where, options) {
  const agent = await where.connect(options);
  return {
    ...where,
    ...agent,
    open: (more) => agent.call("terminal_open", { kind: "ssh", host: "box", name: "t", ...more }),
    run: (command, more) => agent.run(command, { terminal: "t", ...more }),
    read: (more) => agent.call("terminal_read", { terminal: "t", wait_ms: 30_000, ...more }),
    close: () => agent.call("terminal_close", { terminal: "t" }),
    approved: async (held) => (await where.cli(["approve", held.approval_id])) && agent.confirm(held),
  };
}

const failure = (fault, message) => ({ status: "error", fault, message: expect.stringMatching(message) });

/** A PATH with only these of the system's programs. */
function pathWith(...programs) {
  const bin = scratchFolder();
  for (const name of programs) symlinkSync(execFileSync("which", [name], { encoding: "utf8" }).trim(), join(bin, name));
  return bin;
}

describe.skipIf(lacksSsh()).concurrent("over SSH", () => {
  test("an alias in the user's own configuration works, and an unlisted host is asked about once", async ({
    expect,
  }) => {
    const host = await sshHost();
    writeFiles(host.home, { ".profile": "export FROM_PROFILE=yes", "app/a": "" });
    const { open, run, close, approved } = await agentAt(
      site({ homeFiles: { ".ssh/config": readFileSync(host.config, "utf8") } }),
    );
    const held = await open({ cwd: "~/app", env: { GIVEN: "it's $a !b" } });
    expect(held).toMatchObject({ status: "needs_approval", rule: "judge.unlisted-host" });
    expect(await approved(held)).toMatchObject({ status: "done", enforcement: ["text"], cwd: join(host.home, "app") });
    expect(await run('echo "$FROM_PROFILE $GIVEN"')).toMatchObject(done("yes it's $a !b"));
    const folder = (await run('echo "${HISTFILE%/*/*}"')).output;
    await close();
    await expect.poll(() => existsSync(folder), PATIENT).toBe(false);
    expect(await open()).toMatchObject({ status: "done" });
    expect(await open({ name: "u", user: "somebody" })).toMatchObject({ status: "needs_approval" });
  });

  test("a jump host, an agent and a certificate work, and the remote host gets no access to the keys", async () => {
    const folder = scratchFolder();
    const [authority, key, socket] = ["ca", "id", "agent"].map((name) => join(folder, name));
    for (const file of [authority, key]) newKey(file);
    execFileSync("ssh-keygen", ["-q", "-s", authority, "-I", "test", "-n", userInfo().username, `${key}.pub`]);
    const pid = Number(/PID=(\d+)/.exec(execFileSync("ssh-agent", ["-s", "-a", socket], { encoding: "utf8" }))[1]);
    onCleanup(() => process.kill(pid));
    execFileSync("ssh-add", ["-q", key], { env: { ...process.env, SSH_AUTH_SOCK: socket } });
    rmSync(key);
    const inner = await sshHost({ settings: [`TrustedUserCAKeys=${authority}.pub`] });
    const where = await siteWithHost({ hosts: '["inner"]', env: { SSH_AUTH_SOCK: socket } });
    const { config, knownHosts } = where.host;
    const lines = [
      "Host inner",
      "HostName 127.0.0.1",
      `Port ${inner.port}`,
      "ProxyJump box",
      "IdentitiesOnly no",
      "ForwardAgent yes",
    ];
    writeFileSync(config, `${lines.join("\n")}\nEscapeChar ~\n${readFileSync(config, "utf8")}`);
    appendFileSync(knownHosts, readFileSync(inner.knownHosts));

    const { open, run, send } = await agentAt(where);
    expect(await open({ host: "inner" })).toMatchObject({ status: "done", cwd: inner.home });
    expect(await run("echo ${SSH_AUTH_SOCK-none}")).toMatchObject(done("none"));
    await run("printf '> '; head -2 | wc -c");
    expect(await send({ terminal: "t", text: "\r~.\r", wait_for: ["4$"] })).toMatchObject({ matched: "4" });
  });

  const WRONG = [
    { host: "-oProxyCommand=touch ran" },
    { host: "box -v" },
    { host: "$(touch ran)" },
    { host: "a`id`" },
    { host: "::1%`id`" },
    { host: "-lroot@box" },
    { host: "ssh://box" },
    { host: "" },
    { host: undefined },
    { user: "-oProxyCommand=x" },
    { user: "a;b" },
    { port: 0 },
    { port: "22 -v" },
    { key_path: "${HOME}/key" },
    { backend: "tmux" },
    { baud: 9600 },
    { separate_streams: true },
    { persistent: true, name: "a'; touch ran" },
    { shell: "none", command: "true" },
  ];

  test("an invalid argument is refused before ssh starts", async () => {
    const where = site({ policy: '[ssh]\nhosts = ["*"]\n' });
    const bin = scratchFolder();
    writeFileSync(join(bin, "ssh"), `#!/bin/sh\n: > ${where.workspace}/ran\n`, { mode: 0o755 });
    const { open } = await agentAt(where, { env: { PATH: bin } });
    for (const wrong of WRONG)
      expect(await open(wrong), JSON.stringify(wrong)).toMatchObject({ status: "error", code: "invalid" });
    expect(where.has("ran")).toBe(false);
  });

  test("an unknown host key is a human's question with its fingerprint, which no typing answers", async () => {
    const { open, run, send, cli, json, confirm, approved, host, records } = await agentAt(
      await siteWithHost({ host: { isKnown: false } }),
    );
    const [fingerprint] = /SHA256:\S+/.exec(execFileSync("ssh-keygen", ["-lf", host.hostKey], { encoding: "utf8" }));
    const first = await open();
    expect(first).toMatchObject({ status: "needs_approval", rule: "ssh.host-key" });
    expect(await json("approvals")).toMatchObject([
      { scopes: ["once"], rules: [{ reason: expect.stringContaining(fingerprint) }] },
    ]);
    for (const text of ["yes", fingerprint]) await send({ terminal: "t", text, enter: true, wait_ms: 200 });
    await cli(["deny", first.approval_id]);
    expect(await confirm(first)).toMatchObject({ status: "denied" });
    expect(readFileSync(host.knownHosts, "utf8")).toBe("");

    expect(await approved(await open())).toMatchObject({ status: "done" });
    expect(await run("echo hi")).toMatchObject(done("hi"));
    expect(await open({ name: "u" })).toMatchObject({ status: "done" });
    const allowed = records().filter(({ decision, rules }) => decision === "allow" && rules[0]?.id === "ssh.host-key");
    expect(allowed).toMatchObject([
      { approved_via: "cli", arguments: { question: expect.stringContaining(fingerprint) } },
    ]);
  });

  test("with nobody to ask, an unknown host key is refused", async () => {
    const { open } = await agentAt(
      await siteWithHost({ host: { isKnown: false }, policy: "approval.unattended = true" }),
    );
    expect(await open()).toMatchObject(failure("ssh_host_key", /unknown/));
  });

  test.each(["ask", "no"])("a changed host key is refused, also with StrictHostKeyChecking %s", async (setting) => {
    const { open, host, json } = await agentAt(await siteWithHost());
    writeFileSync(host.knownHosts, `[127.0.0.1]:${host.port} ${readFileSync(`${host.key}.pub`)}`);
    appendFileSync(host.config, `StrictHostKeyChecking ${setting}\n`);
    expect(await open()).toMatchObject(failure("ssh_host_key", /not the one on record.*ssh-keygen -R/));
    expect(await json("approvals")).toEqual([]);
  });

  test("each way of failing says which it is, and what to do", async () => {
    const closed = createServer();
    await once(closed.listen(0, "127.0.0.1"), "listening");
    const { port } = closed.address();
    await once(closed.close(), "close");
    const where = await siteWithHost({ host: { env: { PATH: pathWith("sh", "stty", "dd") } } });
    const { open, host, call } = await agentAt(where);
    expect(await open({ port })).toMatchObject(failure("ssh_connect", /refused.*Check port/));
    expect(await open({ cwd: "/no/such" })).toMatchObject({ code: "invalid", message: expect.stringMatching(/cwd/) });
    expect(await open({ shell: "zsh" })).toMatchObject({ message: expect.stringMatching(/not installed there/) });
    expect(await open({ persistent: true })).toMatchObject(failure("missing_program", /tmux is not installed there/));
    writeFileSync(`${host.key}.pub`, readFileSync(`${host.hostKey}.pub`));
    expect(await open()).toMatchObject(failure("ssh_auth", /none of the user's keys/));
    appendFileSync(host.config, "NoSuchOption yes\n");
    expect(await open()).toMatchObject({
      code: "bad_config",
      message: expect.stringMatching(/line \d+.*nosuchoption/),
    });
    expect((await call("terminal_list")).terminals).toEqual([]);
    const bare = await agentAt(where, { env: { PATH: pathWith() } });
    expect(await bare.open()).toMatchObject(failure("missing_program", /OpenSSH/));
  });

  test("local path facts are not applied there", async () => {
    const { open, run, call, workspace } = await agentAt(
      await siteWithHost({ files: { "one.txt": "" }, policy: 'paths.hide = ["one.txt"]' }),
    );
    await open({ cwd: workspace });
    const decide = async (command, terminal) => (await call("policy_check", { command, terminal })).decision;
    expect([await decide("cat one.txt"), await decide("cat one.txt", "t")]).toEqual(["deny", "allow"]);
    expect(await decide("rm -rf ~", "t")).toBe("deny");
    expect(await run("true", { unconfined: true })).toMatchObject({ code: "invalid" });
  });

  test.each([false, true])("typing to sh works over a slow connection (persistent: %s)", async (persistent) => {
    const { open, send, run } = await agentAt(await siteWithHost({ host: { lagMs: 60 } }));
    await open({ shell: "sh", persistent });
    const type = (text) => send({ terminal: "t", text, wait_ms: 30_000 });
    expect(await type("echo one\n")).toMatchObject(done("one"));
    expect(await type("if true; then\n")).toMatchObject({ status: "waiting_input" });
    expect(await run("echo ok")).toMatchObject(done("ok"));
    expect(await type("head -1 | wc -c\nabc\n")).toMatchObject(done(expect.stringMatching(/4$/)));
  });

  test("a cut connection ends a plain terminal, and says what would have kept it", async () => {
    const { open, run, read, host } = await agentAt(await siteWithHost());
    await open();
    await run("sleep 600", { wait_ms: 0 });
    host.cut();
    expect(await read()).toMatchObject({
      status: "exited",
      exit_code: 255,
      hint: expect.stringMatching(/lost.*persistent/),
    });
  });

  test("a host's own console is typed to, under the rules for devices", async () => {
    const script = join(scratchFolder(), "cli");
    writeFileSync(script, `printf 'Router#'; while read l; do printf 'did %s\\nRouter#' "$l"; done`);
    const { open, run } = await agentAt(await siteWithHost({ host: { settings: [`ForceCommand=sh ${script}`] } }));
    await open({ shell: "none" });
    expect(await run("show version")).toMatchObject({
      status: "waiting_input",
      prompt: "Router#",
      output: expect.stringMatching(/did show version$/),
    });
    expect(await run("write erase")).toMatchObject({ status: "needs_approval" });
  });
});

describe.skipIf(lacksSsh() || lacks("tmux")).concurrent("persistent SSH", () => {
  const JOB = "v=kept; echo before; until test -e go; do sleep .05; done; seq 3; touch over; (exit 4)";

  test("terminals that are opened at once connect to tmux one at a time, since it can crash otherwise", async () => {
    const bin = scratchFolder();
    const tmux = execFileSync("sh", ["-c", "command -v tmux"], { encoding: "utf8" }).trim();
    const logged = `case $* in *-C*) echo in >>${bin}/log; sleep .2; echo out >>${bin}/log ;; esac`;
    writeFileSync(join(bin, "tmux"), `#!/bin/sh\n${logged}\nexec ${tmux} "$@"\n`, { mode: 0o755 });
    const { open, call } = await agentAt(await siteWithHost({ host: { env: { PATH: `${bin}:/usr/bin:/bin` } } }));
    const names = ["a", "b", "c"];
    const opened = await Promise.all(names.map((name) => open({ name, persistent: true })));
    expect(opened).toMatchObject(names.map(() => ({ status: "done" })));
    expect(readFileSync(join(bin, "log"), "utf8")).toBe("in\nout\n".repeat(3));
    await Promise.all(["a", "b"].map((terminal) => call("terminal_close", { terminal })));
    expect(await call("terminal_run", { terminal: "c", command: "echo ok" })).toMatchObject(done("ok"));
  });

  test("a long job survives a cut connection, and the next call reads what it printed meanwhile", async ({
    expect,
  }) => {
    const { open, run, read, call, host, close } = await agentAt(await siteWithHost());
    const { terminal } = await open({ persistent: true });
    await run(JOB, { wait_ms: 0 });
    expect(await read({ wait_for: ["before\n"] })).toMatchObject({ status: "running" });
    host.cut();
    const states = async (where) =>
      (await call("terminal_list", where)).terminals.map(({ name, state }) => [name, state]);
    await expect.poll(states, PATIENT).toEqual([["t", "disconnected"]]);
    expect(await states({ host: "box" })).toEqual([["t", "running"]]);
    writeFileSync(join(host.home, "go"), "");
    await expect.poll(() => states({ host: "box" }), PATIENT).toEqual([["t", "ready"]]);
    expect(await read()).toMatchObject({ ...done("1\n2\n3", 4), terminal });
    expect(await run("echo $v")).toMatchObject(done("kept"));
    await close();
    expect(await states({ host: "box" })).toEqual([]);
  });

  test("a new daemon lists it and joins it by name, and another agent sees nothing of it", async () => {
    const where = await siteWithHost({ env: { TERM: "xterm" } });
    const { open, run, read, cli, host, atKeyboard } = await agentAt(where);
    const { attach_command, ...opened } = await open({ persistent: true, shell: "zsh" });
    expect(opened.status, opened.message).toBe("done");
    await run(JOB, { wait_ms: 0 });
    const human = atKeyboard([attach_command], { command: "sh", prefix: ["-c"] });
    await human.next(/agent\$ v=kept/);
    await cli(["stop"]);
    const other = await agentAt(where, { args: ["--name", "other"] });
    expect((await other.call("terminal_list", { host: "box" })).terminals).toEqual([]);
    expect(await open({ persistent: true, command: "touch twice" })).toMatchObject({
      message: expect.stringMatching(/of that name is there/),
    });
    expect(await open({ persistent: true })).toMatchObject({ status: "running", rejoined: true });
    writeFileSync(join(host.home, "go"), "");
    expect(await read()).toMatchObject(done("before\n1\n2\n3", 4));
    expect(await run("echo $v")).toMatchObject(done("kept"));
  });

  test("one that is handed over is found by its new owner, and no longer by its old one", async () => {
    const where = await siteWithHost();
    const [ada, bob] = await Promise.all(["ada", "bob"].map((name) => agentAt(where, { args: ["--name", name] })));
    const { terminal } = await ada.open({ persistent: true });
    await ada.run("v=kept");
    await ada.call("terminal_control", { terminal, action: "handoff", to: "bob" });
    const takeOver = () => bob.call("terminal_control", { terminal, action: "takeover" });
    const { session } = await bob.open({ persistent: true });
    await bob.close();
    where.host.tmux("new-session", "-d", "-s", session, "sleep 600");
    expect(await takeOver()).toMatchObject({ code: "unavailable", message: expect.stringMatching(/named "t" there/) });
    where.host.tmux("kill-session", "-t", `=${session}`);
    expect(await takeOver()).toMatchObject({
      status: "done",
      session,
      attach_command: expect.stringContaining(session),
    });

    expect((await ada.call("terminal_list", { host: "box" })).terminals).toEqual([]);
    expect(await ada.open({ persistent: true })).not.toHaveProperty("rejoined");
    expect(await ada.run("echo ${v-fresh}")).toMatchObject(done("fresh"));
    await where.cli(["stop"]);
    expect(await bob.open({ persistent: true })).toMatchObject({ rejoined: true });
    expect(await bob.run("echo $v")).toMatchObject(done("kept"));
  });

  test("a command that ended while the connection was down gives its output and code, and a session that is gone says so", async ({
    expect,
  }) => {
    const { open, read, host, call } = await agentAt(await siteWithHost());
    await open({ persistent: true, command: "until test -e go; do sleep .05; done; echo last words; exit 3" });
    await open({ persistent: true, name: "u" });
    host.cut();
    writeFileSync(join(host.home, "go"), "");
    const states = async (where) => (await call("terminal_list", where)).terminals.map(({ state }) => state);
    await expect.poll(() => states({ host: "box" }), PATIENT).toEqual(["exited", "ready"]);
    expect(await read()).toMatchObject({ status: "exited", exit_code: 3, output: "last words" });
    host.tmux("kill-server");
    expect(await read({ terminal: "u" })).toMatchObject({
      status: "error",
      message: expect.stringMatching(/no longer there/),
    });
  });
});
