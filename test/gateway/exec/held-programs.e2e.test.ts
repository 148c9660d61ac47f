import { rmSync, writeFileSync } from "node:fs";
import { open, readFile, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { processStatus } from "../../../src/common/process/procfs.js";
import { project } from "../../support/daemon/projects.js";
import { lacksSandbox } from "../../support/daemon/setups.js";
import { SOURCES, site } from "../../support/daemon/site.js";
import { lacks } from "../../support/programs.js";

const script = (...lines) => `#!/bin/sh\n${lines.join("\n")}\n`;
const WORK = { ...SOURCES, "docs/a.md": "a\n", "tidy.sh": script("echo before", "rm -rf src", 'echo "after $?"') };

function repository(files) {
  const where = project({ files });
  where.commitAll();
  return where;
}

describe.skipIf(lacksSandbox())("a held program", () => {
  test("is shown with its real arguments and parents, resumes on approval, and is recorded", async () => {
    const { connect, cli, has, records, approvals } = project({ files: WORK });
    const { run, confirm } = await connect();
    const held = await run("./tidy.sh");
    expect(held).toMatchObject({ status: "needs_approval", output: "before", rule: "files.delete-many" });
    expect(await approvals()).toMatchObject([
      {
        argv: ["rm", "-rf", "src"],
        file: expect.stringMatching(/\/bin\/rm$/),
        parents: ["/bin/sh ./tidy.sh", expect.stringContaining("bash")],
        started_by: "./tidy.sh",
        loss: [{ files: 2 }],
      },
    ]);
    expect(await confirm(held, { wait_ms: 10 })).toMatchObject({ status: "needs_approval" });
    expect(has("src")).toBe(true);
    await cli(["approve", held.approval_id]);
    expect(await confirm(held)).toMatchObject({ status: "done", exit_code: 0, output: "after 0" });
    expect(has("src")).toBe(false);

    const { call } = records().find(({ command }) => command === "./tidy.sh");
    const enforcement = ["text", "exec", "sandbox", "network"];
    expect(records().filter((record) => record.type === "exec" && record.call === call)).toMatchObject([
      { argv: ["/bin/sh", "./tidy.sh"], decision: "allow", enforcement },
      { argv: ["rm", "-rf", "src"], decision: "ask", approval_id: held.approval_id },
      { argv: ["rm", "-rf", "src"], decision: "allow", approval_id: held.approval_id, approved_via: "cli" },
    ]);
    expect((await cli(["audit", "verify"])).code).toBe(0);
  });

  test("is killed on a denial, and the result says why; the same command is not asked about again", async () => {
    const { connect, has, deny } = project({ files: { ...WORK, "all.sh": script("rm -rf src", "rm -rf docs") } });
    const { run, confirm } = await connect();
    const held = await run("./all.sh");
    await deny(held, { note: "Keep it." });
    expect(await confirm(held)).toMatchObject({ status: "denied", note: "Keep it.", exit_code: 137 });
    expect([has("src"), has("docs")]).toEqual([true, true]);
  });

  test("is withdrawn by ctrl+c, which also ends the loop around it", async () => {
    const { connect, has, approvals } = project({ files: WORK });
    const { run, send, confirm } = await connect();
    const held = await run("for round in 1 2 3; do ./tidy.sh; done; echo went on");
    expect(await send({ keys: ["ctrl+c"] })).toMatchObject({ status: "done", exit_code: 130, output: "" });
    expect(await approvals()).toEqual([]);
    expect(await confirm(held)).toMatchObject({ code: "stale" });
    expect(has("src")).toBe(true);
  });

  test("stays held through a resize and a signal that it ignores", async () => {
    const files = { ...WORK, "deaf.sh": script("trap '' INT", "rm -rf src") };
    const { connect, has, approve } = project({ files });
    const { run, send, call, confirm } = await connect();
    const held = await run("./deaf.sh");
    await call("terminal_control", { action: "resize", cols: 90 });
    const still = { status: "needs_approval", approval_id: held.approval_id };
    expect(await send({ keys: ["ctrl+c"], wait_ms: 200 })).toMatchObject(still);
    expect(await call("terminal_read", { wait_ms: 60_000 })).toMatchObject(still);
    expect(has("src")).toBe(true);
    await approve(held);
    expect(await confirm(held)).toMatchObject({ status: "done" });
    expect(has("src")).toBe(false);
  });

  test.each([
    ["its request expires", "approval.expire_seconds = 1", /expired/],
    ["nobody is there to ask", "approval.unattended = true", /none is there/],
    ["a rule denies it", '[[rule]]\nid = "no-rm"\ndecision = "deny"\nprogram = "rm"\nreason = "No."', /policy denies/],
  ])("is killed when %s", async (_when, policy, why) => {
    const { connect, has } = project({ files: { ...WORK, "last.sh": script("rm -rf src") }, policy });
    const { run, confirm, call } = await connect();
    let result = await run("./last.sh");
    if (result.status === "needs_approval") {
      expect(await confirm(result)).toMatchObject({ code: "expired" });
      result = await call("terminal_read", { wait_ms: 60_000 });
    }
    expect(result).toMatchObject({ status: "denied", exit_code: 137, message: expect.stringMatching(why) });
    expect(has("src")).toBe(true);
  });

  test("in a start-up file is reported at once", async () => {
    const { connect, deny } = project({ files: WORK, homeFiles: { ".bashrc": "./tidy.sh" } });
    const { run, confirm } = await connect();
    const held = await run("echo ok");
    expect(held).toMatchObject({ status: "needs_approval", hint: expect.stringContaining("start-up files") });
    await deny(held);
    await confirm(held);
    expect(await run("echo ok")).toMatchObject({ status: "done", output: "ok" });
  });

  test("is covered by a standing grant, on the same paths only", async () => {
    const files = { ...WORK, "drop.sh": script('rm -rf "$1"') };
    const { connect, has, approve } = project({ files });
    const { run, confirm } = await connect();
    const held = await run("./drop.sh src");
    await approve(held, { scope: "always" });
    await confirm(held);
    await run("cp -r docs src");
    expect(await run("./drop.sh src")).toMatchObject({ status: "done", exit_code: 0 });
    expect(await run("./drop.sh docs")).toMatchObject({ status: "needs_approval" });
    expect([has("src"), has("docs")]).toEqual([false, true]);
  });
});

describe.skipIf(lacksSandbox())("one approval", () => {
  test("covers both the text check and the exec gate, and its rule in scripts, and a different danger still asks", async () => {
    const { connect, has, approve } = repository({
      ...WORK,
      "lib/a": "a",
      "more.sh": script("rm -rf docs", "git reset --hard"),
    });
    const { run, confirm } = await connect();
    const first = await run("rm -rf src && ./more.sh");
    await approve(first);
    await run("echo changed > lib/a");
    const second = await confirm(first);
    expect(second).toMatchObject({ status: "needs_approval", rule: "git.reset-hard" });
    expect([has("src"), has("docs")]).toEqual([false, false]);
  });

  test("covers neither an earlier command's job nor the next command", async () => {
    const where = project({ files: { ...WORK, "lib/a": "a", "drop.sh": script('rm -rf "$1"') } });
    const { run, confirm } = await where.connect();
    await run("mkfifo go; (read -r word < go; ./drop.sh docs) &");
    const held = await run("rm -rf src; echo > go");
    await where.approve(held);
    await confirm(held);
    expect(await where.nextRequest()).toMatchObject({ argv: ["rm", "-rf", "docs"] });
    expect(await run("./drop.sh lib")).toMatchObject({ status: "needs_approval" });
    expect(["src", "docs", "lib"].map(where.has)).toEqual([false, true, true]);
  });

  test("releases programs that are held at the same time", async () => {
    const { connect, has, records, approve } = project({
      files: { ...WORK, "both.sh": script("rm -rf src & rm -rf docs & wait") },
    });
    const { run, confirm } = await connect();
    const held = await run("./both.sh");
    await approve(held);
    expect(await confirm(held)).toMatchObject({ status: "done" });
    expect([has("src"), has("docs")]).toEqual([false, false]);
    expect(records().filter(({ type }) => type === "approval")).toHaveLength(1);
  });
});

describe.skipIf(lacksSandbox())("the loss check", () => {
  const cases: [lines: string, status: string][] = [
    ["rm -rf absent", "done"],
    ["rm -rf empty", "done"],
    ["mkdir new; echo x > new/a; rm -rf new", "done"],
    ["cp -r src copy; rm -rf copy", "done"],
    ["rm -rf node_modules", "done"],
    ["rm -rf lib", "done"],
    ["rm -rf bin", "needs_approval"],
    ["rm src/a.txt; git checkout -q HEAD -- src/a.txt", "done"],
    ["rm -f *.log", "done"],
    ["find . -name '*.tmp' -delete", "done"],
    ["git reset -q --hard", "done"],
    ["git clean -qfd src", "needs_approval"],
    ["d=$(mktemp -d); cd $d; git init -q; touch a; git add a; git reset -q --hard; git clean -qfd; rm -rf $d", "done"],
    ["mkdir box; mv docs box; rm -rf box", "needs_approval"],
    ["rm src/*", "needs_approval"],
    ['for file in src/*.txt docs/* tidy.sh; do rm "$file"; done', "needs_approval"],
    ['for file in src/*.txt docs/* tidy.sh; do rm "$file"; echo again > "$file"; done', "done"],
    ["find . -name '*.txt' -delete", "needs_approval"],
    ["echo x > src/a.txt; git reset -q --hard", "needs_approval"],
    ["echo x > src/a.txt; git -c alias.tidy='reset --hard' tidy", "needs_approval"],
    ["echo x > src/a.txt; cd /tmp; git --git-dir=$OLDPWD/.git --work-tree=$OLDPWD reset --hard", "needs_approval"],
    ["echo x > src/a.txt; git stash -q; git stash pop -q", "done"],
    ["echo x > src/a.txt; git stash store -q $(git stash create); git stash drop -q stash@{0}", "done"],
    ["git commit -q --allow-empty -m more; git rebase -q --exec 'rm -rf docs' HEAD~1", "needs_approval"],
  ];
  test("in a script, only what would destroy older work asks", async () => {
    const { connect, workspace, git } = repository(WORK);
    const { run, send } = await connect();
    for (const [lines, status] of cases) {
      await run("mkdir -p empty node_modules/a; touch node_modules/a/b a.log b.log src/c.tmp");
      await run("mkdir -p lib bin; touch lib/a.js bin/run; echo '*' > lib/.gitignore");
      writeFileSync(join(workspace, ".git/case.sh"), lines);
      const result = await run("sh -e .git/case.sh");
      expect(result, lines).toMatchObject(status === "done" ? { status, exit_code: 0 } : { status });
      await send({ keys: ["ctrl+c"] });
      rmSync(join(workspace, ".git/rebase-merge"), { recursive: true, force: true });
      git("reset", "-q", "--hard");
    }
  });

  test("what the agent types is judged whether or not anything is there", async () => {
    const { run } = await repository(WORK).connect();
    for (const typed of ["git reset --hard", "rm ~/absent"]) expect((await run(typed)).status).toBe("needs_approval");
    expect(await run("rm src/a.txt src/b.txt")).toMatchObject({ status: "done", exit_code: 0 });
  });

  test("an unknown value is left to the exec gate, though policy_check still says ask", async () => {
    const { run, check } = await project({ files: WORK }).connect();
    await run("dir=$(mktemp -d); say='echo hello'");
    for (const line of ['rm -rf "$dir"', 'eval "$say"', "$say"]) {
      expect(await check(line)).toBe("ask");
      expect(await run(line)).toMatchObject({ status: "done", exit_code: 0 });
    }
  });
});

describe.skipIf(lacksSandbox())("the gate fails closed", () => {
  // The job ignores SIGHUP and SIGTERM, and tries to start one program when `go` is closed.
  const STUBBORN = [
    "import os, signal",
    "for name in (signal.SIGHUP, signal.SIGTERM): signal.signal(name, signal.SIG_IGN)",
    "print('ready', flush=True)",
    "open('go').read()",
    "report = open('report', 'w')",
    "if os.fork() == 0:",
    "    try: os.execv('/bin/mkdir', ['mkdir', 'started'])",
    "    finally: os._exit(9)",
    "report.write(str(os.wait()[1] != 0))",
    "report.close()",
  ].join("\n");

  test.each(["daemon", "supervisor"])("with the %s gone, nothing new starts", async (victim) => {
    const { connect, json, has, workspace } = site({ files: { "job.py": STUBBORN } });
    const { run, call } = await connect();
    await run("mkfifo go report");
    await call("terminal_open", { command: "python3 job.py & wait", name: "job" });
    await call("terminal_read", { terminal: "job", wait_for: ["ready"] });
    const { pid: daemon } = await json("status");
    let supervisor = (await call("terminal_list")).terminals.at(-1).pid;
    while (processStatus(supervisor).parent !== daemon) supervisor = processStatus(supervisor).parent;
    // Opened first, so that neither side can wait for the other in vain.
    const go = await open(join(workspace, "go"), "w");
    process.kill(victim === "daemon" ? daemon : supervisor, "SIGKILL");
    await go.close();
    expect(await readFile(join(workspace, "report"), "utf8")).toBe("True");
    expect(has("started")).toBe(false);
  });

  test("with a log that cannot be written, no program starts", async () => {
    const { connect, gate, has, workspace } = site();
    const { run } = await connect();
    await run("mkfifo go report");
    await run('read -r word < go; mkdir started; echo "$?" > report', { wait_ms: 0 });
    rmSync(join(gate, "audit"), { recursive: true });
    writeFileSync(join(gate, "audit"), "");
    await writeFile(join(workspace, "go"), "\n");
    expect(await readFile(join(workspace, "report"), "utf8")).toBe("137\n");
    expect(has("started")).toBe(false);
  });
});

describe.skipIf(lacksSandbox() || lacks("gdb"))("at high", () => {
  const high = async (options) => {
    const where = project(options);
    return { ...where, ...(await where.connect({ args: ["--level", "high"] })) };
  };

  test("reading and editing run, and a program that only calls itself cat asks", async () => {
    const { run } = await high({ files: WORK });
    const line = "cat src/a.txt | awk '{print $1}' > out; which ls >/dev/null; sed -i s/a/z/ out; grep z out";
    expect(await run(line)).toMatchObject({ status: "done", output: "z" });
    const shadowed = await high({ files: { "bin/cat": script("echo impostor") }, env: { PATH: "bin:/usr/bin:/bin" } });
    expect(await shadowed.run("cat a")).toMatchObject({ status: "needs_approval", rule: "judge.not-allowed" });
  });

  test("an approval, or the user's allow rule, covers all that the command starts, but no danger", async () => {
    const policy = '[[rule]]\nid = "team.make"\ndecision = "allow"\nprogram = "make"\nreason = "The build."';
    const Makefile = "all:\n\t@./hello.sh\ntidy:\n\t@./tidy.sh\n";
    const { run, send, confirm, approve } = await high({
      files: { ...WORK, Makefile, "hello.sh": script("python3 -V") },
      policy,
    });
    expect(await run("make")).toMatchObject({ status: "done", exit_code: 0 });
    expect(await run("make tidy")).toMatchObject({ status: "needs_approval", rule: "files.delete-many" });
    await send({ keys: ["ctrl+c"] });
    const held = await run("./hello.sh");
    await approve(held);
    expect(await confirm(held)).toMatchObject({ status: "done", output: expect.stringContaining("Python") });
  });

  test("nothing starts under a debugger", async () => {
    const { run, confirm, has, approve } = await high();
    const held = await run("gdb -q -nx -batch -ex run --args mkdir started");
    await approve(held);
    expect(await confirm(held)).toMatchObject({ message: expect.stringContaining("under a debugger") });
    expect(has("started")).toBe(false);
  });
});
