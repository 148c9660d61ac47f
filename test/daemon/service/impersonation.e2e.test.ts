import { chownSync, readFileSync, realpathSync, statSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { expect, test } from "vitest";
import { allProcesses, processArgv } from "../../../src/common/process/procfs.js";
import { lacksSsh } from "../../support/daemon/backends.js";
import {
  describeOnService,
  holdRule,
  ROLES,
  serviceHost,
  sharedServiceHost,
} from "../../support/daemon/service-host.js";
import { SDKS } from "../../support/daemon/site.js";
import { serialLine } from "../../support/peers/serial.js";
import { sshHost } from "../../support/peers/sshd.js";
import { lacks } from "../../support/programs.js";

const sharedHost = sharedServiceHost();

const idsOf = (pid) => /Uid:\s+(.*)\nGid:\s+(.*)/.exec(readFileSync(`/proc/${pid}/status`, "utf8")).slice(1, 3);

describeOnService("on a service", () => {
  test("shells run as the caller, with their groups, gated and confined, and no daemon of theirs starts", async () => {
    const host = await sharedHost();
    for (const sdk of SDKS) {
      const agent = await host.alice.agent({ sdk });
      expect(await agent.run("id -un; id -Gn; echo $HOME; touch made")).toMatchObject({
        status: "done",
        output: expect.stringMatching(/^alice\nalice.*\n\/home\/alice$/),
      });
    }
    const agent = await host.alice.agent();
    expect((await agent.call("terminal_open")).enforcement).toEqual(["text", "exec", "sandbox", "network"]);
    await host.root.sh("install -d -m 750 -g builders /home/team; echo shared > /home/team/file");
    expect((await agent.run("cat /home/team/file")).output).toBe("shared");
    expect((await (await host.bob.agent()).run("cat /home/team/file")).output).toContain("Permission denied");
    expect(statSync(host.path("/home/alice/project/made"))).toMatchObject({ uid: 61_000, gid: 61_000 });
    expect(host.has("/home/alice/.local/state/ptygate/run")).toBe(false);
    expect(await host.alice.json("status")).toMatchObject({ pid: host.running.service.pid, service: true });
    expect(await host.alice.cli("serve")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("service is running"),
    });
    expect((await host.alice.cli("run", "--", "id -un")).stdout).toBe("alice\n");
  });

  test.each(["pty", "tmux"])("at level off, the shell of a %s terminal keeps no id of root's", async (backend) => {
    const host = await sharedHost('level = "off"');
    const agent = await host.alice.agent();
    const { terminal } = await agent.call("terminal_open", { backend });
    const { output } = await agent.run("echo $$; grep CapPrm /proc/self/status; stat -c %U $(tty)", { terminal });
    const [pid, capabilities, owner] = output.split("\n");
    const four = Array(4).fill(61_000).join("\t");
    expect(idsOf(pid)).toEqual([four, four]);
    expect([capabilities, owner]).toEqual([expect.stringMatching(/\s0+$/), "alice"]);
    const signal = await agent.run(
      `for i in $(seq 2000); do kill -0 ${host.running.service.pid} && break; done 2>/dev/null`,
    );
    expect(signal.exit_code).toBe(1);
  });

  test("an approved git changes a protected file as its user, and a hidden worktree survives", async () => {
    const host = await sharedHost();
    const setUp =
      await host.alice.sh(`cd ~/project; git init -qb main; git config user.name a; git config user.email a@a.invalid
      echo main > .mcp.json; git add -A; git commit -qm first; git switch -qc other; echo other > .mcp.json
      git commit -qam other; git switch -q main; git worktree add -q "$(mktemp -d)/kept"`);
    expect(setUp).toMatchObject({ code: 0 });
    const agent = await host.alice.agent();
    const held = await agent.run("git worktree prune; git switch -q other; test -w .mcp.json || stat -c %U .mcp.json");
    expect(held).toMatchObject({ status: "needs_approval", rule: "git.protected-files" });
    await host.operate("answer", { id: held.approval_id, decision: "approve" });
    expect((await agent.confirm(held)).output.trim()).toBe("alice");
    const { output } = await agent.run("cat .mcp.json; git status --short; ls .git/worktrees; find .git -name locked");
    expect(output).toBe("other\nkept");
  });

  test("root gets no shell unless the policy says so", async () => {
    const host = await sharedHost();
    await host.root.sh("mkdir /home/work");
    const run = () => host.root.cli("run", "--workspace", "/home/work", "--", "id -u");
    expect(await run()).toMatchObject({ code: 1, stderr: expect.stringContaining("service.allow_root") });
    host.writePolicy("service.allow_root = true");
    expect(await run()).toMatchObject({ code: 0, stdout: "0\n" });
  });

  test("paths are resolved and read with the caller's rights", async () => {
    const host = await sharedHost();
    await host.bob.sh(
      "mkdir plans; echo a > plans/one; echo b > plans/two; echo 'TOP-SECRET =' > notes.toml; ln -s /etc link",
    );
    const theirs = "/home/bob/project";
    const refused = async (...args) => (await host.alice.cli("run", ...args, "--", "true")).stderr;
    expect(await refused("--policy", `${theirs}/notes.toml`)).toContain("may not read it");
    await host.alice.sh(`mkdir .ptygate; ln -s ${theirs}/notes.toml .ptygate/policy.toml`);
    expect(await refused()).toContain("may not read it");
    await host.alice.sh("rm -r .ptygate");

    const agent = await host.alice.agent();
    const opened = async (cwd) => (await agent.call("terminal_open", { cwd })).message.replace(cwd, "");
    expect(await opened(`${theirs}/plans`)).toBe(await opened(`${theirs}/absent`));
    const rules = async (name) => (await agent.call("policy_check", { command: `cat ${theirs}/${name}/shadow` })).rules;
    expect(await rules("link")).toEqual(await rules("absent"));

    // Never approved, and her shell could not do it either.
    const { approval_id } = await agent.run(`rm -r ${theirs}/plans`);
    const [view] = await host.operate("approvals");
    expect(view).toMatchObject({ id: approval_id, loss: [{ files: 0, complete: false }] });
    const own = await (await host.bob.agent()).run("rm -r plans");
    const views = await host.operate("approvals");
    expect(views.find(({ id }) => id === own.approval_id).loss).toMatchObject([{ files: 2, complete: true }]);
  });

  test("a toolset's log file is opened with the caller's rights", async () => {
    const host = await sharedHost('level = "off"');
    await host.root.sh("echo kept > /home/roots");
    const { client } = await host.alice.agent({ args: ["--toolset", "sessions"] });
    const open = (log_file) => client.callTool({ name: "create_local_session", arguments: { log_file } });
    expect((await open("/home/roots")).isError).toBe(true);
    expect((await open("/home/alice/project/log")).isError).toBe(false);
    expect(statSync(host.path("/home/alice/project/log")).uid).toBe(61_000);
  });

  test.skipIf(lacks("socat"))("a serial line is opened only for a user who may open it", async () => {
    const host = await sharedHost('level = "off"');
    const { device } = await serialLine();
    const real = realpathSync(device);
    chownSync(real, 61_000, 61_000);
    const open = async (user) => (await host[user].agent()).call("terminal_open", { kind: "serial", device: real });
    expect(await open("bob")).toMatchObject({ status: "error", message: expect.stringContaining("Permission denied") });
    expect((await open("alice")).status).not.toBe("error");
  });

  test.skipIf(lacksSsh())("ssh runs as the caller, with their own keys and no other's", async () => {
    const remote = await sshHost();
    const host = await serviceHost('ssh.hosts = ["box"]');
    const config = readFileSync(remote.config, "utf8").replaceAll(dirname(remote.config), "/home/alice/.ssh");
    await host.root.sh(`cp -r ${dirname(remote.config)} /home/alice/.ssh; cp -r /home/alice/.ssh /home/bob/
      chown -R alice: /home/alice/.ssh; chown -R bob: /home/bob/.ssh`);
    for (const user of ["alice", "bob"])
      writeFileSync(host.path(`/home/${user}/.ssh/config`), `${config}\nUser root\n`);
    const agent = await host.alice.agent();
    const { terminal } = await agent.call("terminal_open", { kind: "ssh", host: "box" });
    expect((await agent.run("echo $((6 * 7))", { terminal })).output).toBe("42");
    const isClient = ({ pid, parent }) =>
      parent === host.running.service.pid && !/tracker/.test(processArgv(pid).join());
    const clients = allProcesses().filter(isClient);
    expect(clients.map(({ pid }) => idsOf(pid)[0])).toEqual([Array(4).fill(61_000).join("\t")]);
    const his = await (await host.bob.agent()).call("terminal_open", { kind: "ssh", host: "box" });
    expect(his.status).not.toBe("done");
  });

  test("callers can tighten the system's policy, and nothing loosens it", async () => {
    const host = await sharedHost(`${holdRule()}[limits]\nterminals = 2`);
    const loose = `level = "off"\noverrides = ["site.marker", "git.force-push"]\n[paths]\nwrite = ["~"]\n[limits]\nterminals = 9`;
    await host.alice.sh(`mkdir -p .ptygate ~/.config/ptygate ~/.ssh; echo key > ~/.ssh/id_rsa
      printf '%s' '${loose}' | tee loose.toml .ptygate/policy.toml > ~/.config/ptygate/policy.toml`);
    const env = { HOME: "/tmp", PTYGATE_LEVEL: "off", PTYGATE_ENV_KEEP: "MY_TOKEN", MY_TOKEN: "abcdefgh12345678" };
    const agent = await host.alice.agent({ args: ["--level", "off", "--policy", "loose.toml"], env });
    expect(await agent.check("touch held")).toBe("ask");
    expect(await agent.check("git push --force")).toBe("ask");
    expect(await agent.check("cat /home/alice/.ssh/id_rsa")).toBe("deny");
    expect(await agent.check("echo x > /home/alice/.config/ptygate/policy.toml")).toBe("deny");
    expect((await agent.run('echo "[$MY_TOKEN] $HOME"')).output).toBe("[] /home/alice");
    const other = await host.alice.agent({ args: ["--name", "other"] });
    expect((await other.call("terminal_open")).enforcement).toContain("sandbox");
    expect(await other.call("terminal_open")).toMatchObject({ code: "limit_reached" });
    expect((await (await host.bob.agent()).run("true")).status).toBe("done");
    expect((await host.alice.cli("run", "--", "true")).stderr).toContain("callers can only tighten");
    expect((await host.alice.cli("run", "--workspace", "/home/alice", "--", "true")).stderr).toContain("home writable");

    const strict = await host.bob.agent({ args: ["--level", "high", "--name", "strict"] });
    expect([await strict.check("make"), await agent.check("make")]).toEqual(["ask", "allow"]);
  });

  test("another --name does not add to a user's rate limit", async () => {
    const host = await serviceHost("limits.calls_per_minute = 3");
    const agents = await Promise.all(["a", "b"].map((name) => host.alice.agent({ args: ["--name", name] })));
    const codes = [];
    for (const agent of [...agents, ...agents]) codes.push((await agent.call("terminal_list")).code);
    expect(codes).toEqual([undefined, undefined, undefined, "rate_limited"]);
    expect((await (await host.bob.agent()).call("terminal_list")).status).toBe("done");
  });

  test("a tmux terminal outlives the service as its user's, and one whose record was altered is not recovered", async () => {
    const host = await serviceHost(`approval.webhook = "http://127.0.0.1:1/hidden-part"\n${ROLES}`);
    const agent = await host.alice.agent();
    const [kept, altered] = [
      await agent.call("terminal_open", { backend: "tmux", name: "kept" }),
      await agent.call("terminal_open", { backend: "tmux", name: "altered" }),
    ];
    await agent.run("export MARK=42", { terminal: kept.terminal });
    await host.running.service.stop("SIGKILL");
    expect(await agent.call("terminal_list")).toMatchObject({
      message: expect.stringContaining("service is not running"),
    });

    const tmux = "tmux -S /run/ptygate/users/61000/tmux.sock";
    const panes = (await host.alice.sh(`${tmux} list-panes -a -F '#{pane_id} #{@ptygate}'`)).stdout.trim().split("\n");
    const records = panes
      .map((line) => line.split(" "))
      .map(([id, text]) => [id, Buffer.from(text, "base64").toString()]);
    expect(records.join()).not.toContain("hidden-part");
    const [pane, record] = records.find(([, text]) => text.includes(altered.terminal));
    const forged = Buffer.from(record.replaceAll('"alice:/home/alice/project"', '"bob:/home/bob/project"'));
    const forging = `echo 'set-option -p -t ${pane} @ptygate ${forged.toString("base64url")}' > forge; ${tmux} source-file $PWD/forge`;
    expect(await host.alice.sh(forging)).toMatchObject({ code: 0 });

    await host.startService();
    expect((await agent.run("echo $MARK; id -un", { terminal: "kept" })).output).toBe("42\nalice");
    expect((await host.operate("ls")).map(({ name }) => name)).toEqual(["kept"]);
    expect(host.running.service.log()).toContain("record was altered");
  });

  test("with service.required, no agent runs while the service is down", async () => {
    const host = await serviceHost("service.required = true");
    await host.root.sh("chmod 644 /etc/ptygate/policy.toml");
    await host.running.service.stop();
    const refusal = await host.alice.cli("run", "--", "touch ran");
    await host.alice.cli("stop");
    expect(refusal.stderr).toContain("only through its service");
    expect(host.has("/home/alice/project/ran")).toBe(false);
    expect((await host.alice.cli("serve", "--system")).stderr).toContain("it needs root");
  });
});
