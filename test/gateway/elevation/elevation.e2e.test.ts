import { execFileSync } from "node:child_process";
import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { project } from "../../support/daemon/projects.js";
import { asEachUser, lacksSandbox, withEachSandbox } from "../../support/daemon/setups.js";
import { SOURCES } from "../../support/daemon/site.js";
import { lacks } from "../../support/programs.js";
import { scratchFolder, writeFiles } from "../../support/scratch.js";

async function agentAt(gate) {
  const agent = await gate.connect();
  /** With `isShown`, the CLI approves, and its output is returned. */
  async function approved(command, { isShown, ...more } = {}) {
    const held = await agent.run(command, more);
    expect(held).toMatchObject({ status: "needs_approval" });
    const answer = await (isShown ? gate.cli(["approve", held.approval_id]) : gate.approve(held));
    return { shown: answer?.stdout, result: await agent.confirm(held) };
  }
  return { ...agent, approved };
}

withEachSandbox(({ project, sandbox }) => {
  test("an approved command gets its own hidden login, and no other, with one question", async () => {
    const homeFiles = { ".kube/config": "the cluster's login", ".netrc": "machine a.test login b password not-for-it" };
    const kubectl = `#!/bin/sh\ncat ~/.ku""be/config; echo; grep -c not-for ~/.ne""trc 2>/dev/null || true\n`;
    const gate = project({ files: { "bin/kubectl": kubectl }, homeFiles });
    gate.git("init", "-q");
    writeFiles(gate.workspace, { ".git/hooks/pre-push": "#!/bin/sh\n" });
    const { run, approved } = await agentAt(gate);
    await run('git config push.default current; export MARK=1 PATH="$PWD/bin:$PATH"');
    const login = expect.stringContaining("the cluster's login");
    expect((await run("kubectl get pods")).output).not.toEqual(login);

    const { shown, result } = await approved("kubectl delete namespace test", { isShown: true });
    expect(result).toMatchObject({ status: "done", output: expect.stringMatching(/^the cluster's login(\n0)?$/) });
    expect(shown).toMatch(/MARK=1[\s\S]*push\.default=current[\s\S]*hooks\/pre-push[\s\S]*in a fresh sandbox.*\.kube/);
    expect(gate.records().filter(({ type }) => type === "approval")).toHaveLength(1);
    expect((await run("kubectl get pods")).output).not.toEqual(login);
  });

  test("an approved push reaches a repository on this machine, by name or by path", async () => {
    const gate = project({ files: SOURCES });
    const [named, other] = [join(gate.root, "named.git"), join(scratchFolder(), "other.git")];
    for (const remote of [named, other]) execFileSync("git", ["init", "-q", "--bare", remote]);
    execFileSync("chown", ["-R", `--reference=${gate.root}`, named, join(other, "..")]);
    for (const args of [
      ["init", "-q"],
      ["add", "-A"],
      ["commit", "-qm", "first"],
      ["remote", "add", "origin", named],
    ])
      gate.git(...args);
    const { approved } = await agentAt(gate);
    for (const [target, remote] of [
      ["origin", named],
      [other, other],
    ]) {
      expect((await approved(`git push --force ${target} main`)).result).toMatchObject({ exit_code: 0 });
      expect(existsSync(join(remote, "refs/heads/main"))).toBe(true);
    }
  });

  test("an approved change outside works, and unconfined keeps the gate", async () => {
    const gate = project({
      files: { ...SOURCES, "tidy.sh": "#!/bin/sh\nrm -rf src\n" },
      homeFiles: { "old/a": "a", "notes.md": "a\n" },
    });
    const { approved, run, send } = await agentAt(gate);
    for (const command of ["echo b >> ~/notes.md", "sed -i s/a/c/ ~/notes.md", "rm -r ~/old"]) {
      expect((await approved(command)).result).toMatchObject({
        status: "done",
        exit_code: 0,
        enforcement: ["text", "exec", "sandbox", sandbox === "landlock" ? "tcp" : "network"],
      });
    }
    expect([readFileSync(join(gate.home, "notes.md"), "utf8"), existsSync(join(gate.home, "old"))]).toEqual([
      "c\nb\n",
      false,
    ]);

    await run(`cd src; export PLACE=${gate.root}`);
    const { shown, result } = await approved('read -p "Name? " name; touch "$PLACE/$name"; ls; exit 3', {
      unconfined: true,
      isShown: true,
    });
    expect(shown).toMatch(/outside the sandbox.*exec gate stays/);
    expect(result).toMatchObject({ status: "waiting_input", prompt: "Name? ", enforcement: ["text", "exec"] });
    expect(await send({ text: "made", enter: true })).toMatchObject({
      status: "done",
      exit_code: 3,
      output: "a.txt  b.txt",
    });
    expect(existsSync(join(gate.root, "made"))).toBe(true);
    expect(await run('echo $?; cd ..; touch "$PLACE/again" 2>/dev/null')).toMatchObject({ output: "3", exit_code: 1 });

    expect((await approved("./tidy.sh", { unconfined: true })).result).toMatchObject({
      status: "needs_approval",
      rule: "files.delete-many",
    });
    expect(await send({ keys: ["ctrl+c"] })).toMatchObject({ status: "done", exit_code: 130 });
    expect(gate.has("src")).toBe(true);
  });
});

describe.skipIf(lacksSandbox())("an approval", () => {
  test("gives what a user's rule says that the command needs, and nothing more", async () => {
    const needs = 'needs = { read = "~/.pgpass", env = "DEPLOY_*" }';
    const policy = `[[rule]]\nid = "team.deploy"\ndecision = "ask"\nprogram = "deploy"\nreason = "It deploys."\n${needs}`;
    const files = {
      deploy: '#!/bin/sh\ncat ~/.pgpass ~/.netrc 2>/dev/null; echo "${#DEPLOY_TOKEN} ${#OTHER_TOKEN}"\n',
    };
    const gate = project({
      files,
      policy,
      homeFiles: { ".pgpass": "pg\n", ".netrc": "net\n" },
      env: { DEPLOY_TOKEN: "abc", OTHER_TOKEN: "d" },
    });
    const { approved, call, confirm } = await agentAt(gate);
    expect((await approved("./deploy")).result).toMatchObject({ output: "pg\n3 0" });
    const held = await call("terminal_open", { command: "./deploy", name: "second" });
    await gate.approve(held);
    await confirm(held);
    expect(await call("terminal_read", { terminal: "second", wait_ms: 60_000 })).toMatchObject({ output: "pg\n3 0" });
  });

  test("ends with its call, though the shell puts it in the background", async () => {
    const gate = project();
    const { run, approved } = await agentAt(gate);
    await run("mkfifo started");
    await run('command() { if [ -e armed ]; then "$@" & read -r pid < started; else touch armed; "$@"; fi; }');
    await approved("echo $$ > pid; echo > started; exec sleep 600", { unconfined: true });
    const pid = Number(readFileSync(join(gate.workspace, "pid"), "utf8"));
    expect(await run("wait; echo back")).toMatchObject({ status: "done", output: expect.stringContaining("back") });
    expect(existsSync(`/proc/${pid}`)).toBe(false);
  });

  test("is stale once a hook has changed, and runs with the variables that were shown", async () => {
    const gate = project({ files: { ".git/hooks/pre-push": "#!/bin/sh\n" } });
    gate.git("init", "-q");
    const { run, confirm } = await gate.connect();
    await run("export WORD=shown");
    const first = await run("echo $WORD", { unconfined: true });
    await gate.approve(first);
    await run("export WORD=swapped");
    expect(await confirm(first)).toMatchObject({ output: "shown" });
    const second = await run("echo $WORD", { unconfined: true });
    await gate.approve(second);
    writeFiles(gate.workspace, { ".git/hooks/pre-push": "#!/bin/sh\necho other\n" });
    expect(await confirm(second)).toMatchObject({ code: "stale" });
  });

  test.each(["zsh", "sh"].filter((shell) => shell === "sh" || !lacks(shell)))(
    "works from %s, and ends with its terminal",
    async (shell) => {
      const gate = project();
      const { call, approved } = await agentAt(gate);
      const { terminal } = await call("terminal_open", { shell });
      expect((await approved("echo out; exit 5", { terminal, unconfined: true })).result).toMatchObject({
        output: "out",
        exit_code: 5,
      });
      const { result } = await approved("echo $$; read line", { terminal, unconfined: true });
      expect(existsSync(`/proc/${result.output}`)).toBe(true);
      await call("terminal_close", { terminal });
      expect(existsSync(`/proc/${result.output}`)).toBe(false);
    },
  );
});

asEachUser(({ project, isRoot }) => {
  test.skipIf(lacks("sudo"))(
    "sudo as a whole command gains its rights, and inherits nothing from the agent",
    async () => {
      const gate = project({
        files: { "bin/sudo": "#!/bin/sh\necho impostor\n", "ask.sh": "#!/bin/sh\n/usr/bin/sudo -n true\n" },
      });
      const { run, approved, send } = await agentAt(gate);
      await run('export PATH="$PWD/bin:$PATH"');
      const { shown, result } = await approved("sudo -n true", { isShown: true });
      expect(shown).toContain("outside the sandbox and the exec gate");
      // An ordinary user's answer depends on the machine's sudoers. Confined, sudo would not get as far as reading that.
      expect(result).toMatchObject({
        status: "done",
        enforcement: ["text"],
        output: expect.stringMatching(/^$|password|sudoers/),
      });
      if (!isRoot)
        expect(await run("sudo -n true | cat")).toMatchObject({
          code: "invalid",
          message: expect.stringContaining("sudo sh -c"),
        });
      const held = await run("./ask.sh");
      expect((await gate.cli(["approvals"])).stdout).toContain("It may fail there");
      expect(held.status).toBe("needs_approval");
      await send({ keys: ["ctrl+c"] });
    },
  );
});
