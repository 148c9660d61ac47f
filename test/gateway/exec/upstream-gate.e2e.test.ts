import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { shared } from "../../support/cleanup.js";
import { lacksSandbox } from "../../support/daemon/setups.js";
import { SOURCES } from "../../support/daemon/site.js";
import { MOCK, proxiedSite, stdio } from "../../support/daemon/upstream.js";
import { writeFiles } from "../../support/scratch.js";

const deny = (id, conditions) => ({ id, decision: "deny", reason: "Because.", ...conditions });

const POLICY = {
  // `judged` is the same server, with its argument declared as a command line.
  upstream: { mock: stdio(MOCK), judged: stdio(MOCK), hasty: { ...stdio(MOCK), call_seconds: 1 } },
  argument: [{ tool: "judged__start", name: "argv", is: "shell" }],
  rule: [
    deny("test.no-date", { program: "date" }),
    deny("test.arguments", { tool: "mock__start", args: "-u" }),
    deny("test.program", { tool: "mock__start", program: "uname" }),
  ],
};

async function gateWith(policyFor) {
  const gate = proxiedSite(undefined);
  const policy = policyFor(gate);
  gate.configure(policy);
  const agent = await gate.connect();
  // All of them, since `count("start")` includes each server's own start.
  await Promise.all(Object.keys(policy.upstream).map(agent.started));
  let count = 0;
  /** A new repository in the workspace, in which `src` is committed. Its `script` runs as `sh NAME/job.sh`. */
  function repository(script, uncommitted = {}) {
    const name = `repo${count++}`;
    const cwd = join(gate.workspace, name);
    writeFiles(cwd, { ...SOURCES, "job.sh": `cd ${cwd}\n${script}\n` });
    execFileSync("sh", ["-ec", "git init -q; git add -A; git commit -qm first"], { cwd, env: gate.env });
    writeFiles(cwd, uncommitted);
    const has = (file) => gate.has(join(name, file));
    return { name, cwd, has, argv: ["sh", `${cwd}/job.sh`], read: (file) => readFileSync(join(cwd, file), "utf8") };
  }
  async function approve(held) {
    await gate.approve(held);
    return JSON.parse((await agent.collect(held)).content[0].text);
  }
  async function refuse(held) {
    await gate.deny(held);
    return agent.confirm(held);
  }
  const start = (argv, server = "mock") => agent.json(`${server}__start`, { argv });
  return { gate, agent, repository, approve, refuse, start };
}

const setup = shared(() => gateWith(() => POLICY));
const NOTES = { "docs/a.md": "a\n", "docs/b.md": "b\n" };
const SOON = { timeout: 30_000, interval: 10 };
const EDITED = { "src/a.txt": "edited\n" };

describe.skipIf(lacksSandbox())("a program that an upstream server starts", () => {
  test("is killed if the policy denies it, and the result says so", async () => {
    const { content } = await (await setup()).agent.raw("mock__start", { argv: ["date"] });
    expect(content[1].text).toMatch(/ptygate blocked `date`.*test\.no-date/);
  });

  test("is held for a human, and its call then continues", async () => {
    const { gate, repository, start, approve, refuse } = await setup();
    const { name, has } = repository("");
    const removal = ["rm", "-rf", `${name}/src`];
    const callsBefore = gate.count("start");
    const denied = await start(removal);
    expect(denied).toMatchObject({ status: "needs_approval", rule: "files.delete-many" });
    expect(await refuse(denied)).toMatchObject({ status: "denied" });
    expect(has("src/a.txt")).toBe(true);

    expect(await approve(await start(removal))).toMatchObject({ code: 0 });
    expect(has("src")).toBe(false);
    expect(gate.count("start") - callsBefore).toBe(2);
    const execs = gate.records().filter(({ type, argv }) => type === "exec" && argv.includes(removal[2]));
    expect(execs.map(({ decision }) => decision)).toEqual(["ask", "deny", "ask", "allow"]);
  });

  test("keeps its call from timing out while it is held", async () => {
    const { repository, start, approve } = await setup();
    const held = await start(["rm", "-rf", `${repository("").name}/src`], "hasty");
    await start(["sleep", "1.1"]);
    expect(await approve(held)).toMatchObject({ code: 0 });
  });

  test("matches a rule on its tool only if that rule names a program", async () => {
    const { agent, start } = await setup();
    expect(await start(["id", "-u"])).toMatchObject({ rule: "test.arguments" });
    expect(await start(["sh", "-c", "id -u"])).toMatchObject({ code: 0 });
    expect((await agent.raw("mock__start", { argv: ["uname"] })).content[1].text).toContain("test.program");
  });

  test("is not asked about again if its call's argument was approved", async () => {
    const { gate, repository, start, approve } = await setup();
    const { name, has } = repository("");
    const callsBefore = gate.count("start");
    const held = await start(["rm", "-rf", `${name}/src`], "judged");
    expect(gate.count("start")).toBe(callsBefore);
    expect(await approve(held)).toMatchObject({ code: 0 });
    expect(has("src")).toBe(false);
  });

  test("is not released by the approval of another that is held for the same rule", async () => {
    const { gate, repository, start, refuse } = await setup();
    const { argv, has } = repository("rm -rf src & rm -rf docs & wait", NOTES);
    await start(argv);
    await expect.poll(gate.approvals, SOON).toHaveLength(2);
    const requests = await gate.approvals();
    const requestFor = (name) => ({ approval_id: requests.find((request) => request.argv.includes(name)).id });
    await gate.approve(requestFor("docs"));
    await expect.poll(() => has("docs"), SOON).toBe(false);
    expect(await refuse(requestFor("src"))).toMatchObject({ status: "denied" });
    expect(has("src/a.txt")).toBe(true);
  });

  test("cannot delete tracked files one by one from a background job, however many calls come between", async () => {
    const { gate, repository, start } = await setup();
    const names = ["one", "two", "three"];
    const job = `{ for name in ${names.join(" ")}; do read -r word < $name.go; rm $name.txt; : > $name.tried; done; }`;
    const tracked = Object.fromEntries(names.map((name) => [`${name}.txt`, name]));
    const { argv, cwd, has } = repository(`mkfifo one.go two.go three.go; ${job} >/dev/null 2>&1 &`, tracked);
    execFileSync("sh", ["-ec", "git add -A; git commit -qm more"], { cwd, env: gate.env });
    await start(argv);
    for (const name of names) {
      await writeFile(join(cwd, `${name}.go`), "\n");
      await expect.poll(() => has(`${name}.tried`), SOON).toBe(true);
      await start(["true"]);
    }
    expect(Object.keys(tracked).map(has)).toEqual([false, false, true]);
  });
});

describe.skipIf(lacksSandbox())("the loss check under an upstream server", () => {
  test.each([
    ["git reset --hard", {}, undefined],
    ["git reset --hard", EDITED, "git.reset-hard"],
    ["git clean -fdq", EDITED, undefined],
    ["git clean -fdq", NOTES, "git.clean"],
    ["work=$PWD; cd /tmp; GIT_DIR=$work/.git GIT_WORK_TREE=$work git reset --hard", EDITED, "git.reset-hard"],
  ])("treats `%s` with the changes %j as a terminal's does", async (script, uncommitted, rule) => {
    const { agent, repository, start, refuse } = await setup();
    const { argv, read } = repository(script, uncommitted);
    for (const run of [() => start(argv), () => agent.run(argv.join(" "))]) {
      const result = await run();
      expect(result.rule).toBe(rule);
      if (rule) expect(await refuse(result)).toMatchObject({ status: "denied" });
      else expect(result.code ?? result.exit_code).toBe(0);
      for (const [file, content] of Object.entries(uncommitted)) expect(read(file)).toBe(content);
    }
  });

  test("asks again when a later program would lose more than the human saw", async () => {
    const { repository, start, approve } = await setup();
    const { argv, has } = repository("rm -rf src; rm -rf docs", NOTES);
    const second = await approve(await start(argv));
    expect(second).toMatchObject({ status: "needs_approval", rule: "files.delete-many" });
    expect([has("src"), has("docs")]).toEqual([false, true]);
    expect(await approve(second)).toMatchObject({ code: 0 });
    expect(has("docs")).toBe(false);
  });

  test("asks again when a program would lose more than the approved argument showed", async () => {
    const { repository, start, approve, refuse } = await setup();
    const { name, has } = repository("rm -rf docs", NOTES);
    const second = await approve(await start(["sh", "-c", `rm -rf ${name}/src; sh ${name}/job.sh`], "judged"));
    expect(second).toMatchObject({ status: "needs_approval", rule: "files.delete-many" });
    await refuse(second);
    expect([has("src"), has("docs")]).toEqual([false, true]);
  });

  test("protects work created since the server started from a job that outlives its call", async () => {
    const { repository, start } = await setup();
    const job = "mkfifo go; { read -r word < go; git reset --hard; rm -rf src; : > over; } >/dev/null 2>&1 &";
    const { argv, cwd, has, read } = repository(job, EDITED);
    expect(await start(argv)).toMatchObject({ code: 0 });
    await writeFile(join(cwd, "go"), "\n");
    await expect.poll(() => has("over"), SOON).toBe(true);
    expect(read("src/a.txt")).toBe("edited\n");
  });

  test("waives nothing for a path through the server's own scratch, which is judged under another name", async () => {
    const { repository, start } = await gateWith(({ workspace }) => ({
      sandbox: { backend: "landlock" },
      upstream: { mock: { ...stdio(MOCK), env: { API_TOKEN: "opaque-7f3a9c1e", SETUP: `${workspace}/mock.json` } } },
    }));
    const { argv, read } = repository('ln -s "$PWD" "$TMPDIR/work"; git -C "$TMPDIR/work" reset --hard', EDITED);
    expect(await start(argv)).toMatchObject({ status: "needs_approval", rule: "git.reset-hard" });
    expect(read("src/a.txt")).toBe("edited\n");
  });
});
