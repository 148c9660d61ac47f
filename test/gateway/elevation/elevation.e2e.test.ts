import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { userInfo } from "node:os";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { onCleanup } from "../../support/cleanup.js";
import { project } from "../../support/daemon/projects.js";
import { asEachUser, IS_ROOT, lacksSandbox, withEachSandbox } from "../../support/daemon/setups.js";
import { SOURCES } from "../../support/daemon/site.js";
import { lacks } from "../../support/programs.js";
import { scratchFolder, writeFiles } from "../../support/scratch.js";

const newKey = (file) => execFileSync("ssh-keygen", ["-q", "-t", "ed25519", "-N", "", "-f", file]);

/** A bare repository behind a real sshd on loopback, which lets in one throwaway key for one command. */
async function remoteFor({ home, handOver, git }) {
  const folder = scratchFolder();
  const [repository, key] = [join(folder, "remote.git"), join(home, ".ssh/id_test")];
  execFileSync("git", ["init", "-q", "--bare", repository]);
  mkdirSync(join(home, ".ssh"), { mode: 0o700 });
  for (const file of [key, join(folder, "host")]) newKey(file);
  writeFileSync(
    join(folder, "keys"),
    `restrict,command="git receive-pack ${repository}" ${readFileSync(`${key}.pub`)}`,
  );
  if (IS_ROOT) mkdirSync("/run/sshd", { recursive: true });
  const settings = [
    `HostKey=${folder}/host`,
    `AuthorizedKeysFile=${folder}/keys`,
    "StrictModes=no",
    "PasswordAuthentication=no",
    "UsePAM=yes",
  ];
  const serve = (socket) =>
    spawn("/usr/sbin/sshd", ["-i", "-f", "/dev/null", ...settings.flatMap((one) => ["-o", one])], {
      stdio: [socket, socket, "ignore"],
    }).once("close", () => socket.destroy());
  const server = createServer({ pauseOnConnect: true }, serve);
  await once(server.listen(0, "127.0.0.1"), "listening");
  onCleanup(() => server.close());
  const { port } = server.address();
  writeFileSync(join(home, ".ssh/known_hosts"), `[127.0.0.1]:${port} ${readFileSync(join(folder, "host.pub"))}`);
  handOver();
  // ssh takes its home from the password file, so the throwaway one is spelled out.
  const ssh = `ssh -F /dev/null -o BatchMode=yes -o IdentitiesOnly=yes -i ${key} -o UserKnownHostsFile=${home}/.ssh/known_hosts`;
  git("config", "--global", "core.sshCommand", ssh);
  for (const args of [
    ["init", "-q"],
    ["add", "-A"],
    ["commit", "-qm", "first"],
  ])
    git(...args);
  git("remote", "add", "origin", `ssh://${userInfo().username}@127.0.0.1:${port}/remote.git`);
  return {
    branches: () =>
      execFileSync("git", ["-C", repository, "branch", "--format=%(refname:short)"], { encoding: "utf8" }),
  };
}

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
  test.skipIf(lacks("sshd") || lacks("ssh"))("an approved push gets its hidden key, with one question", async () => {
    const gate = project({ files: SOURCES, homeFiles: { ".aws/credentials": "not for git" } });
    const remote = await remoteFor(gate);
    const { run, approved } = await agentAt(gate);
    expect(await run("git push origin main")).toMatchObject({
      exit_code: 128,
      hint: expect.stringContaining("unconfined"),
    });
    const hook = `#!/bin/sh\ncat ${gate.home}/.a""ws/credentials 2>/dev/null || echo still hidden\n`;
    writeFiles(gate.workspace, { ".git/hooks/pre-push": hook });
    await run("git config push.default current; export MARK=1");

    const { shown, result } = await approved("git push --force origin main", { isShown: true });
    expect(result).toMatchObject({ status: "done", exit_code: 0, output: expect.stringContaining("still hidden") });
    expect(shown).toMatch(/MARK=1[\s\S]*push\.default=current[\s\S]*hooks\/pre-push[\s\S]*in a fresh sandbox.*\.ssh/);
    expect(remote.branches()).toBe("main\n");
    expect((await approved("git push origin main:other", { unconfined: true })).result).toMatchObject({ exit_code: 0 });
    expect(remote.branches()).toBe("main\nother\n");
    expect(gate.records().filter(({ type }) => type === "approval")).toHaveLength(2);
    expect((await run("git push origin main:third")).exit_code).toBe(128);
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
