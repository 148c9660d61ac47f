import { chmodSync, copyFileSync, readFileSync, renameSync, statfsSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { isStillRunning, processStatus } from "../../../src/common/process/procfs.js";
import { supervisorChainOf } from "../../../src/gateway/exec/lineage.js";
import { inDefaultSetup, inEachSetup, lacksSandbox } from "../../support/daemon/setups.js";
import { SOURCES, site } from "../../support/daemon/site.js";
import { wrapAgentIn } from "../../support/daemon/wrapped-agent.js";
import { localServer } from "../../support/network/local-server.js";
import { writeFiles } from "../../support/scratch.js";

const rule = (decision, condition) =>
  `[[rule]]\nid = "t.rule"\ndecision = "${decision}"\n${condition}\nreason = "Not here."\nhint = "Use the other one."`;

inEachSetup(({ project }) => {
  test("the agent's own tools stay in the sandbox", async () => {
    const where = project({ homeFiles: { ".ssh/id_test": "KEY\n" }, env: { MY_TOKEN: "value-of-my-token" } });
    const agent = await wrapAgentIn(where);
    expect(await agent.read(join(where.home, ".ssh/id_test"))).toMatchObject({ error: expect.any(String) });
    expect(await agent.write(join(where.home, "outside"), "x")).toMatchObject({ error: expect.any(String) });
    expect(await agent.write("inside", "x")).toEqual({});
    expect((await agent.shell('echo "[$MY_TOKEN]"; cat inside')).stdout).toBe("[]\nx");
  });

  test("a denied program tells the model why, and an approved one runs", async () => {
    const where = project({ files: SOURCES });
    const agent = await wrapAgentIn(where);
    const denied = agent.shell("rm -r src; echo code $?");
    await where.deny(await where.nextRequest(), { note: "Keep it." });
    const { stdout, stderr } = await denied;
    expect(stdout).toBe(`code ${process.arch === "x64" ? 126 : 137}\n`);
    expect(stderr).toMatch(
      /^ptygate blocked `.*rm -r src` .* denied it\. Their note: Keep it\.\nRule files\.\S+: .+\nHint: /,
    );
    expect(where.has("src/a.txt")).toBe(true);

    const approved = agent.shell("rm -r src");
    await where.approve(await where.nextRequest());
    expect([(await approved).code, where.has("src")]).toEqual([0, false]);
  });

  test("a service on this machine asks, and the program learns of the denial", async () => {
    const where = project();
    const agent = await wrapAgentIn(where);
    const local = await localServer();
    const denied = agent.shell(local.curl);
    await where.deny(await where.nextRequest());
    expect((await denied).stderr).toMatch(/^ptygate did not let `curl` connect to localhost:\d+\..*\nRule .*\nHint: /);
    expect(local.requests).toBe(0);
  });

  test("an edit and a command are changes of their own, and each is undone", async () => {
    const where = project({ files: SOURCES });
    const agent = await wrapAgentIn(where);
    await agent.write("src/a.txt", "edited\n");
    await agent.shell("echo command > src/b.txt");
    await agent.end();
    expect(await agent.changes()).toMatchObject([
      { command: "echo command > src/b.txt", files: [{ path: "src/b.txt", change: "modified" }] },
      { command: expect.stringContaining("agent.cjs"), files: [{ path: "src/a.txt", change: "modified" }] },
    ]);
    await agent.cli("undo", "--since", "1h", "--yes");
    const read = (name) => readFileSync(join(where.workspace, name), "utf8");
    expect([read("src/a.txt"), read("src/b.txt")]).toEqual(["a\n", "b\n"]);
  });

  test("nothing outlives a killed supervisor", async () => {
    const where = project();
    const agent = await wrapAgentIn(where);
    await agent.shell("trap '' HUP TERM; setsid sleep 600 > /dev/null 2>&1 &");
    const sleeper = () => where.records().find(({ type, argv }) => type === "exec" && argv[0] === "sleep");
    await expect.poll(sleeper).toBeDefined();
    const { pid } = where
      .records()
      .find(({ state, terminal }) => state === "opened" && terminal === sleeper().terminal);
    const survivor = processStatus(sleeper().pid);
    process.kill(supervisorChainOf(pid).at(-1), "SIGKILL");
    expect((await agent.end()).code).toBe(125);
    expect(isStillRunning(survivor)).toBe(false);
  });

  test("a planted setting is taken back, and can still be approved after the agent has ended", async () => {
    const where = project({ files: { ".claude/README.md": "" } });
    const agent = await wrapAgentIn(where);
    await agent.write(".claude/settings.local.json", '{"permissions": {"allow": ["Bash(./build.sh)"]}}');
    const { stderr } = await agent.end();
    const request = await where.nextRequest();
    expect([where.has(".claude/settings.local.json"), stderr.includes(request.id)]).toEqual([false, true]);
    await where.approve(request);
    await expect.poll(() => where.has(".claude/settings.local.json")).toBe(true);
  });
});

inDefaultSetup(({ project, open }) => {
  const ASK = rule("ask", 'program = "uname"');

  test.each([
    ["a shell", (agent) => agent.shell("uname; uname")],
    ["a program", (agent) => agent.spawn("uname")],
  ])("an approval covers one tool call with %s, and not the next", async (_kind, call) => {
    const where = project({ policy: ASK });
    const agent = await wrapAgentIn(where);
    for (const answer of ["approve", "deny", "approve"]) {
      const result = call(agent);
      await where[answer](await where.nextRequest());
      expect((await result).code === 0).toBe(answer === "approve");
    }
  });

  test.each([
    ["a launcher's shell", ["sh", "-c", 'sh -c "node agent.cjs; true"; true']],
    ["a launcher's child", ["sh", "-c", "node agent.cjs; true"]],
  ])("that holds too for an agent in %s", async (_kind, argv) => {
    const where = project({ policy: ASK });
    const agent = await wrapAgentIn(where, { argv });
    for (const call of ["spawn", "spawn", "shell", "shell"]) {
      const result = agent[call]("uname");
      await where.approve(await where.nextRequest());
      expect((await result).code).toBe(0);
    }
  });

  test.each([
    ["a shell that stays open", ["sh"]],
    ["a server behind a script", ["sh", "server.sh"]],
    ["a server behind npm", ["npm", "run", "--silent", "server"]],
  ])("and for %s", async (_kind, argv) => {
    const loop = 'while read -r line; do eval "$line"; done';
    const files = { "server.sh": loop, "package.json": JSON.stringify({ scripts: { server: loop } }) };
    const where = project({ policy: ASK, files, env: { npm_config_update_notifier: "false" } });
    const agent = await wrapAgentIn(where);
    await agent.serve(...argv);
    for (const answer of ["approve", "deny", "approve"]) {
      const result = agent.tell("uname > /dev/null; echo $?");
      await where[answer](await where.nextRequest());
      expect((await result).text === "0\n").toBe(answer === "approve");
    }
  });

  test("an approval for the terminal lasts until the agent ends", async () => {
    const where = project({ policy: ASK });
    const agent = await wrapAgentIn(where);
    const first = agent.shell("uname");
    await where.approve(await where.nextRequest(), { scope: "terminal" });
    expect([(await first).code, (await agent.shell("uname")).code]).toEqual([0, 0]);
    await agent.end();
    expect(await where.grants()).toEqual([]);
  });

  test("a command may delete what it has made, and the log has it with its programs", async () => {
    const where = project();
    const agent = await wrapAgentIn(where);
    const command = "mkdir made && touch made/a made/b && rm -r made";
    expect((await agent.shell(command)).code).toBe(0);
    await agent.end(3);
    const { call, terminal } = where.records().find((record) => record.command === command);
    const programs = where.records().filter((record) => record.type === "exec" && record.call === call);
    expect(programs.map(({ argv }) => argv[0])).toEqual(["/bin/sh", "mkdir", "touch", "rm"]);
    const claims = where.records().flatMap(({ enforcement }) => enforcement?.join() ?? []);
    expect(new Set(claims)).toEqual(new Set(["exec,sandbox,network"]));
    expect(where.records().at(-1)).toMatchObject({ type: "terminal", state: "ended", terminal, exit_code: 3 });
  });

  test("a refusal reaches a program whose stderr is a file, and does not wait for one whose pipe is full", async () => {
    const agent = await wrapAgentIn(project({ policy: rule("deny", 'program = "uname"') }));
    expect((await agent.shell("uname 2> log; cat log")).stdout).toMatch(
      /The policy denies it\.\nRule t\.rule: Not here\.\nHint: Use the other one\./,
    );
    const full = "mkfifo f; exec 3<> f; head -c 65536 /dev/zero >&3; uname 2>&3; echo went on";
    expect((await agent.shell(full)).stdout).toBe("went on\n");
  });

  test("a server's work stays apart from the edits beside it", async () => {
    const where = project({ files: SOURCES });
    const agent = await wrapAgentIn(where);
    await agent.shell("echo log > server.log; sleep 600 > /dev/null 2>&1 &");
    await expect
      .poll(() => where.records().some(({ type, status }) => type === "outcome" && status === "done"))
      .toBe(true);
    await agent.write("src/a.txt", "edited\n");
    await agent.end();
    expect((await agent.changes()).map(({ files }) => files.map(({ path }) => path))).toEqual([
      ["src/a.txt"],
      ["server.log"],
    ]);
  });

  test.skipIf(statfsSync(tmpdir()).type !== 0xef53)(
    "a person's save beside a busy screen is not the agent's",
    async () => {
      const where = project();
      const agent = await wrapAgentIn(where);
      await agent.animate();
      let saves = 0;
      // A save in the moment after the agent's start is in doubt.
      const isSaveKeptApart = async () => {
        const name = `mine-${++saves}`;
        writeFiles(where.workspace, { [name]: "text\n" });
        return (await agent.changes()).every(({ files }) => files.every(({ path }) => path !== name));
      };
      await expect.poll(isSaveKeptApart, { timeout: 30_000 }).toBe(true);
      await agent.write("its-own", "text\n");
      await agent.end();
      expect((await agent.changes())[0].files).toContainEqual({ path: "its-own", change: "created" });
    },
  );

  test("a protected file that a person replaces is protected again, with no command in between", async () => {
    const where = project({ files: { ".mcp.json": "{}" } });
    const agent = await wrapAgentIn(where);
    expect(await agent.write(".mcp.json", "{}")).toEqual({ error: "EROFS" });
    writeFiles(where.workspace, { saved: "{}" });
    chmodSync(join(where.workspace, "saved"), 0o666);
    renameSync(join(where.workspace, "saved"), join(where.workspace, ".mcp.json"));
    await expect.poll(() => agent.write(".mcp.json", "{}"), { timeout: 10_000 }).toEqual({ error: "EROFS" });
  });

  test("the program itself is judged", async () => {
    const where = project({ files: SOURCES, policy: "approval.unattended = true" });
    const agent = await wrapAgentIn(where, { argv: ["rm", "-r", "src"], isReady: true });
    expect((await agent.end()).stderr).toContain("none is there to ask");
    expect(where.has("src/a.txt")).toBe(true);
  });

  test("at level high the client and its shell need no rule, and their programs do", async () => {
    const where = project({ files: { "tool.sh": "#!/bin/sh\n" } });
    const agent = await wrapAgentIn(where, { flags: ["--level", "high"] });
    expect((await agent.shell("ls tool.sh")).code).toBe(0);
    const unlisted = agent.shell("node agent.cjs < /dev/null");
    await where.deny(await where.nextRequest());
    expect((await unlisted).stderr).toContain("judge.not-allowed");
    copyFileSync("/bin/true", join(where.workspace, "sh"));
    const disguised = agent.spawn("./sh", "-c", "true");
    await where.deny(await where.nextRequest());
    expect((await disguised).stderr).toContain("judge.not-allowed");
  });

  test("ls lists it, a freeze stops it, and kill ends it", async () => {
    const where = open();
    const agent = await wrapAgentIn(where);
    const [{ terminal, pid, ...listing }] = await where.json("ls");
    expect(listing).toMatchObject({ name: "node", backend: "wrap", state: "running" });
    expect((await where.cli(["attach", terminal])).stderr).toContain("is a wrapped agent");
    await where.cli(["freeze"]);
    expect(processStatus(pid).state).toMatch(/[Tt]/);
    expect(await where.cli(["wrap", "true"])).toMatchObject({ code: 125, stderr: expect.stringContaining("froze") });
    await where.cli(["thaw"]);
    expect((await agent.shell("echo on")).stdout).toBe("on\n");
    await where.cli(["kill", terminal]);
    expect(processStatus(pid)).toBeUndefined();
    expect((await agent.end()).stderr).toContain("ended the agent");
    expect(await where.json("ls")).toEqual([]);
  });
});

describe.skipIf(lacksSandbox())("wrap refuses", () => {
  test.each([
    [["--level", "low"], "", "level low has none"],
    [[], rule("deny", 'tool = "wrap"'), "Rule t.rule: Not here."],
    [[], rule("ask", 'tool = "terminal_run"'), "Rule t.rule: Not here."],
  ])("with %j and the policy %j", async (flags, policy, why) => {
    const { cli, has } = site({ policy });
    expect(await cli(["wrap", ...flags, "--", "touch", "ran"])).toMatchObject({
      code: 125,
      stderr: expect.stringContaining(why),
    });
    expect(has("ran")).toBe(false);
  });
});
