import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { readdirSync, readFileSync, symlinkSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { allProcesses, processArgv } from "../../../../src/common/process/procfs.js";
import { done, PATIENT } from "../../../support/daemon/backends.js";
import { inEachSetup, lacksSandbox } from "../../../support/daemon/setups.js";
import { SOURCES, site } from "../../../support/daemon/site.js";
import { killWhole, lives } from "../../../support/processes.js";
import { lacks } from "../../../support/programs.js";
import { scratchFolder } from "../../../support/scratch.js";
import { soakSize } from "../../../support/soak.js";
import { SHELL_NAMES } from "../../../support/terminal-harness.js";

/** Only builtins, so it waits the same with and without a daemon. */
const UNTIL_GO = "read go < go";

async function agentAt(where, options) {
  const agent = await where.connect(options);
  if (!where.has("go")) execFileSync("mkfifo", ["-m", "666", join(where.workspace, "go")]);
  const socket = join(where.gate, "run/tmux.sock");
  return {
    ...where,
    ...agent,
    open: (name, more) => agent.call("terminal_open", { backend: "tmux", name, project: "shop", ...more }),
    run: (command, more) => agent.run(command, { terminal: "t", ...more }),
    read: (more) => agent.call("terminal_read", { terminal: "t", wait_ms: 30_000, ...more }),
    list: async (more) => (await agent.call("terminal_list", more)).terminals,
    tmux: (...words) => execFileSync("tmux", ["-S", socket, ...words], { encoding: "utf8", stdio: "pipe" }).trim(),
    go: () => writeFile(join(where.workspace, "go"), "\n"),
    crash: async () => killWhole((await where.json("status")).pid),
  };
}

describe.skipIf(lacks("tmux")).concurrent("in tmux", () => {
  test("three tasks run as panes of one project, one is killed, then the project", async () => {
    const { open, call, list, tmux, read } = await agentAt(site());
    const tasks = ["api", "web", "worker"];
    const opened = await Promise.all(tasks.map((name) => open(name, { command: `echo ${name} up; sleep 600` })));
    await open("other", { project: "blog", cols: 50, rows: 9 });
    const panes = () => tmux("list-panes", "-s", "-t", "=shop", "-F", "#W #T").split("\n").sort();
    expect(panes()).toEqual(["api api", "web web", "worker worker"]);
    expect(new Set(opened.map(({ attach_command }) => attach_command)).size).toBe(1);
    for (const terminal of tasks)
      expect(await read({ terminal, wait_for: ["up"] })).toMatchObject({ output: `${terminal} up` });
    expect(await call("terminal_run", { terminal: "other", command: "stty size" })).toMatchObject(done("9 50"));

    const pids = Object.fromEntries((await list({ project: "shop" })).map(({ name, pid }) => [name, pid]));
    await call("terminal_close", { terminal: "web" });
    expect(panes()).toEqual(["api api", "worker worker"]);
    expect(tasks.filter((name) => lives(pids[name]))).toEqual(["api", "worker"]);
    expect((await call("terminal_close", { project: "shop" })).closed).toHaveLength(2);
    expect(tmux("list-sessions", "-F", "#S")).toBe("blog");
    expect(Object.values(pids).filter(lives)).toEqual([]);
  });

  test("closing a project whose tasks end at the same moment leaves the server, and other projects, alone", async () => {
    const { open, call, run } = await agentAt(site({ env: { PTYGATE_LEVEL: "low" } }));
    await open("t", { project: "blog" });
    for (let round = 0; round < soakSize(3, 10); round++) {
      await Promise.all(["a", "b", "c"].map((name) => open(name)));
      await call("terminal_close", { project: "shop" });
    }
    expect(await run("echo ok")).toMatchObject(done("ok"));
  });

  test("names stay names, and two agents' projects of one name are two sessions", async () => {
    const where = site();
    const [one, other] = await Promise.all(["a", "b"].map((name) => agentAt(where, { args: ["--name", name] })));
    const odd = `#(touch ${where.workspace}/ran)`.slice(-64);
    const names = { name: "#(touch ran);kill-server", project: "a.b:#{pid}" };
    const sessions = [await one.open(odd, names), await other.open(odd, names)].map(({ session }) => session);
    expect(sessions).toEqual(["a-b-pid-", "a-b-pid--2"]);
    expect(one.tmux("list-windows", "-a", "-F", "#W")).toBe("touch-ran-kill-server\ntouch-ran-kill-server");
    expect(await other.list()).toHaveLength(1);
  });

  test.for([
    ["a short path", "gate"],
    ["a path too long for a socket", "g".repeat(110)],
  ])(
    "the attach command works with %s, shows the agent's command, and what a human runs there is recorded",
    async ([_, gateName], { expect }) => {
      const { open, run, read, atKeyboard, records } = await agentAt(site({ gateName, env: { TERM: "xterm" } }));
      const { attach_command } = await open("t");
      await run("echo $((40 + 2))");
      const human = atKeyboard([attach_command], { command: "sh", prefix: ["-c"] });
      await human.next(/agent\$ echo \$\(\(40 \+ 2\)\)/);
      const states = () => records().flatMap(({ type, state }) => (type === "holding" ? [state] : []));
      await expect.poll(states, PATIENT).toEqual(["tmux_attached"]);
      human.type("/bin/echo by $((1 + 1)) hands\r");
      expect(await read({ wait_for: ["by 2 hands"] })).toMatchObject({ matched: "by 2 hands" });
      await expect.poll(read, PATIENT).toMatchObject({ status: "done" });
      human.type("echo half");
      await human.next(/half/);
      await read({ view: "screen", wait_for: ["echo half"] });
      expect(await run("echo whole", { wait_ms: 0 })).toMatchObject({ code: "busy" });
      human.type("\x02d");
      expect(await human.exited).toBe(0);
      await expect.poll(states, PATIENT).toEqual(["tmux_attached", "tmux_detached"]);
      expect(await run("echo whole")).toMatchObject(done("whole"));
      if (!lacksSandbox())
        expect(records()).toContainEqual(expect.objectContaining({ argv: ["/bin/echo", "by", "2", "hands"] }));
    },
  );

  test.for([...SHELL_NAMES.map((shell) => [shell, "medium"]), ["bash", "off"]])(
    "%s at level %s is recovered as it was: running, ended meanwhile, or at its prompt",
    async ([shell, level], { expect }) => {
      const where = site({ homeFiles: { ".zshrc": "" }, env: { PTYGATE_LEVEL: level } });
      const { open, run, read, crash, go, tmux, send, call } = await agentAt(where);
      const { terminal, pane } = await open("t", { shell });
      await run(`v=kept; echo before; ${UNTIL_GO}; echo meanwhile; (exit 4)`, { wait_ms: 0 });
      await read({ view: "since_input", wait_for: ["before"] });
      await crash();
      expect(await read({ wait_ms: 0 })).toMatchObject({ terminal, status: "running", output: "before" });
      await crash();
      await go();
      // The hooks of sh start a program before they report, and that waits for a daemon.
      const [evidence, ...query] =
        shell === "sh" ? [/^meanwhile/m, "capture-pane", "-p"] : [/;D/, "display", "-pF", "#{pane_path}"];
      await expect.poll(() => tmux(...query, "-t", pane), PATIENT).toMatch(evidence);
      expect(await read()).toMatchObject(done("before\nmeanwhile", 4));
      await send({ terminal, text: "echo half-typed " });
      await crash();
      expect(await run("echo $v")).toMatchObject(done("kept"));
      await call("terminal_close", { terminal });
    },
  );

  test("a command that ended with no daemon gives its output and code", async ({ expect }) => {
    const { open, read, crash, go, tmux } = await agentAt(site());
    const { pane } = await open("t", { command: `${UNTIL_GO}; echo last words; exit 3` });
    await crash();
    await go();
    await expect.poll(() => tmux("display", "-p", "-t", pane, "#{pane_path}"), PATIENT).toMatch(/;X/);
    expect(await read()).toMatchObject({ status: "exited", exit_code: 3, output: "last words" });
  });

  test("it outlives its client and a stop, keeps its owner and its /tmp, and a stricter client cannot use it", async () => {
    const where = site();
    const first = await agentAt(where, { args: ["--name", "ada"] });
    await first.open("t");
    await first.run("f=$(mktemp); echo note > $f");
    await first.client.close();
    expect((await where.cli(["stop"])).stdout).toMatch(/left 1 terminal running in tmux/);

    const stranger = await agentAt(where, { args: ["--name", "bob"] });
    expect(await stranger.run("true")).toMatchObject({ code: "not_found" });
    const strict = await agentAt(where, { args: ["--name", "ada", "--level", "high"] });
    expect(await strict.run("true")).toMatchObject({
      code: "invalid",
      message: expect.stringMatching(/weaker policy/),
    });
    const again = await agentAt(where, { args: ["--name", "ada"] });
    expect(await again.run("cat $f; rm $f")).toMatchObject(done("note"));
    const states = where.records().flatMap(({ type, state }) => (type === "terminal" ? [state] : []));
    expect(states).toEqual(["opened", "left", "rejoined"]);
    await again.call("terminal_close", { terminal: "t" });
  });

  test("a client's variables are in no file and no argument, and stay masked for the next daemon", async () => {
    const token = "s3cret-of-the-client-0123";
    const where = site({ env: { MY_TOKEN: token }, homeFiles: { copy: token } });
    const { open, run, crash } = await agentAt(where);
    await open("t");
    await crash();
    expect((await run("cat ~/copy")).output).toMatch(/^\[REDACTED/);
    // Listed again if a temporary file is renamed meanwhile.
    const stored = await vi.waitFor(() =>
      readdirSync(where.gate, { recursive: true, withFileTypes: true })
        .filter((entry) => entry.isFile())
        .map(({ parentPath, name }) => readFileSync(join(parentPath, name), "utf8")),
    );
    expect(
      [...stored, ...allProcesses().flatMap(({ pid }) => processArgv(pid))].filter((text) => text.includes(token)),
    ).toEqual([]);
  });

  test("a human who detaches every client loses the agent nothing, and one who kills the pane ends it", async ({
    expect,
  }) => {
    const { open, run, read, tmux, go, list } = await agentAt(site());
    const [{ pane }] = [await open("t"), await open("u")];
    await run(`echo before; ${UNTIL_GO}; echo after`, { wait_ms: 0 });
    expect(await read({ view: "since_input", wait_for: ["before"] })).toMatchObject({ matched: "before" });
    tmux("detach-client", "-s", "shop");
    await go();
    await expect.poll(() => read({ view: "since_input" }), PATIENT).toMatchObject(done("before\nafter"));
    const pids = (await list()).map(({ pid }) => pid);
    tmux("kill-pane", "-t", pane);
    await expect
      .poll(read, PATIENT)
      .toMatchObject({ status: "exited", hint: expect.stringMatching(/pane was killed/) });
    tmux("kill-server");
    await expect.poll(() => read({ terminal: "u" }), PATIENT).toMatchObject({ status: "exited" });
    await expect.poll(() => pids.filter(lives), PATIENT).toEqual([]);
  });

  test("without tmux, or with one that the agent could have written, the error says what to install", async () => {
    const bin = scratchFolder();
    symlinkSync(process.execPath, join(bin, "node"));
    const where = site({ files: { "bin/tmux": "#!/bin/sh\ntouch ran\n" } });
    const { open } = await agentAt(where, { env: { PATH: `${where.workspace}/bin:${bin}` } });
    expect(await open("t")).toMatchObject({
      code: "unavailable",
      fault: "missing_program",
      message: expect.stringMatching(/install tmux/),
    });
    expect(await open("t", { separate_streams: true })).toMatchObject({ code: "invalid" });
  });
});

describe.concurrent("without a daemon,", () =>
  inEachSetup(({ open: newSite, sandbox }) => {
    test.skipIf(lacks("tmux"))("no program of a tmux terminal starts unjudged", async ({ expect }) => {
      const marker = randomUUID();
      const script = `${UNTIL_GO}; : > asked; touch first ${marker}; rm -r src; echo code $?`;
      const where = newSite({ files: { ...SOURCES, "job.sh": script } });
      const { open, run, read, crash, go, has, cli, confirm, gate, records } = await agentAt(where);
      expect(await open("t")).toMatchObject({
        enforcement: ["text", "exec", "sandbox", sandbox === "landlock" ? "tcp" : "network"],
      });
      const reach = `tmux -S "$(echo ${Buffer.from(gate).toString("base64")} | base64 -d)/run/tmux.sock" ls`;
      expect(await run(reach)).not.toMatchObject({ exit_code: 0 });
      await run("echo up; . ./job.sh", { wait_ms: 0 });
      await read({ view: "since_input", wait_for: ["^up"] });
      await crash();
      await go();
      const isHeld = ({ pid, state }) => state === "t" && processArgv(pid).join(" ") === `touch first ${marker}`;
      await expect.poll(() => allProcesses().some(isHeld), PATIENT).toBe(true);
      expect([has("asked"), has("first")]).toEqual([true, false]);

      const held = await read();
      expect(held).toMatchObject({ status: "needs_approval", message: expect.stringContaining("rm -r src") });
      expect([has("first"), has("src/a.txt")]).toEqual([true, true]);
      expect(records()).toContainEqual(expect.objectContaining({ type: "exec", argv: ["touch", "first", marker] }));
      await cli(["stop"]);
      const heldAgain = await read();
      expect(heldAgain).toMatchObject({ status: "needs_approval" });
      await cli(["approve", heldAgain.approval_id]);
      expect(await confirm(heldAgain)).toMatchObject({ status: "done", output: expect.stringContaining("code 0") });
      expect(has("src")).toBe(false);
    });
  }));
