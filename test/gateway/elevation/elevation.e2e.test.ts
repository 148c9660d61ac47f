import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, existsSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { userInfo } from "node:os";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { onCleanup } from "../../support/cleanup.js";
import { lacks } from "../../support/programs.js";
import { scratchFolder, writeFiles } from "../../support/scratch.js";
import { IS_ROOT, inEachSetup, lacksSandbox } from "../../support/setups.js";
import { SOURCES, site } from "../../support/site.js";

const HOOK = ".git/hooks/pre-push";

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

async function agentAt(where) {
  const agent = await where.connect();
  async function approved(command, more) {
    const held = await agent.run(command, more);
    expect(held).toMatchObject({ status: "needs_approval" });
    const { stdout: shown } = await where.cli(["approve", held.approval_id]);
    return { shown, result: await agent.confirm(held) };
  }
  return { ...agent, approved };
}

inEachSetup(({ open }) => {
  test.skipIf(lacks("sshd") || lacks("ssh"))("an approved push gets its hidden key, with one question", async () => {
    const where = open({ files: SOURCES, homeFiles: { ".aws/credentials": "not for git" } });
    const remote = await remoteFor(where);
    const { run, approved } = await agentAt(where);
    expect(await run("git push origin main")).toMatchObject({
      exit_code: 128,
      hint: expect.stringContaining("unconfined"),
    });
    const hook = `#!/bin/sh\\ncat ${where.home}/.a""ws/credentials 2>/dev/null || echo still hidden\\n`;
    await run(
      `printf '${hook}' > hook; chmod +x hook; mv hook .git/hooks/pre-push; git config push.default current; export MARK=1`,
    );

    const { shown, result } = await approved("git push --force origin main");
    expect(result).toMatchObject({ status: "done", exit_code: 0, output: expect.stringContaining("still hidden") });
    expect(shown).toMatch(/MARK=1[\s\S]*push\.default=current[\s\S]*hooks\/pre-push[\s\S]*in a fresh sandbox.*\.ssh/);
    expect(remote.branches()).toBe("main\n");
    expect((await approved("git push origin main:other", { unconfined: true })).result).toMatchObject({ exit_code: 0 });
    expect(remote.branches()).toBe("main\nother\n");
    expect(where.records().filter(({ type }) => type === "approval")).toHaveLength(2);
    expect((await run("git push origin main:third")).exit_code).toBe(128);
  });

  test("an approved push reaches a repository on this machine, by name or by path", async () => {
    const where = open({ files: SOURCES });
    const [named, apart] = [join(where.root, "named.git"), join(scratchFolder(), "apart.git")];
    for (const remote of [named, apart]) execFileSync("git", ["init", "-q", "--bare", remote]);
    execFileSync("chown", ["-R", `--reference=${where.root}`, named, join(apart, "..")]);
    for (const args of [
      ["init", "-q"],
      ["add", "-A"],
      ["commit", "-qm", "first"],
      ["remote", "add", "origin", named],
    ])
      where.git(...args);
    const { approved } = await agentAt(where);
    for (const [target, remote] of [
      ["origin", named],
      [apart, apart],
    ]) {
      expect((await approved(`git push --force ${target} main`)).result).toMatchObject({ exit_code: 0 });
      expect(existsSync(join(remote, "refs/heads/main"))).toBe(true);
    }
  });

  test("an approved change outside works, and unconfined keeps the gate", async () => {
    const where = open({
      files: { ...SOURCES, "tidy.sh": "#!/bin/sh\nrm -rf src\n" },
      homeFiles: { "old/a": "a", "notes.md": "a\n" },
    });
    const { approved, run, send } = await agentAt(where);
    for (const command of ["echo b >> ~/notes.md", "sed -i s/a/c/ ~/notes.md", "rm -r ~/old"]) {
      expect((await approved(command)).result).toMatchObject({
        status: "done",
        exit_code: 0,
        enforcement: ["text", "exec", "sandbox"],
      });
    }
    expect([readFileSync(join(where.home, "notes.md"), "utf8"), existsSync(join(where.home, "old"))]).toEqual([
      "c\nb\n",
      false,
    ]);

    await run(`cd src; export PLACE=${where.root}`);
    const { shown, result } = await approved('read -p "Name? " name; touch "$PLACE/$name"; ls; exit 3', {
      unconfined: true,
    });
    expect(shown).toMatch(/outside the sandbox.*exec gate stays/);
    expect(result).toMatchObject({ status: "waiting_input", prompt: "Name? ", enforcement: ["text", "exec"] });
    expect(await send({ text: "made", enter: true })).toMatchObject({
      status: "done",
      exit_code: 3,
      output: "a.txt  b.txt",
    });
    expect(existsSync(join(where.root, "made"))).toBe(true);
    expect(await run('echo $?; cd ..; touch "$PLACE/again" 2>/dev/null')).toMatchObject({ output: "3", exit_code: 1 });

    expect((await approved("./tidy.sh", { unconfined: true })).result).toMatchObject({
      status: "needs_approval",
      rule: "files.delete-many",
    });
    expect(await send({ keys: ["ctrl+c"] })).toMatchObject({ status: "done", exit_code: 130 });
    expect(where.has("src")).toBe(true);
  });
});

describe.skipIf(lacksSandbox())("an approval", () => {
  test("gives what a person's rule says that the command needs, and nothing more", async () => {
    const needs = 'needs = { read = "~/.pgpass", env = "DEPLOY_*" }';
    const policy = `[[rule]]\nid = "team.deploy"\ndecision = "ask"\nprogram = "deploy"\nreason = "It deploys."\n${needs}`;
    const files = {
      deploy: '#!/bin/sh\ncat ~/.pgpass ~/.netrc 2>/dev/null; echo "${#DEPLOY_TOKEN} ${#OTHER_TOKEN}"\n',
    };
    const where = site({
      files,
      policy,
      homeFiles: { ".pgpass": "pg\n", ".netrc": "net\n" },
      env: { DEPLOY_TOKEN: "abc", OTHER_TOKEN: "d" },
    });
    const { approved, call, confirm } = await agentAt(where);
    expect((await approved("./deploy")).result).toMatchObject({ output: "pg\n3 0" });
    const held = await call("terminal_open", { command: "./deploy", name: "apart" });
    await where.cli(["approve", held.approval_id]);
    await confirm(held);
    expect(await call("terminal_read", { terminal: "apart", wait_ms: 60_000 })).toMatchObject({ output: "pg\n3 0" });
  });

  test("ends with its call, though the shell puts it in the background", async () => {
    const where = site();
    const { run, approved } = await agentAt(where);
    await run("mkfifo started");
    await run('command() { if [ -e armed ]; then "$@" & read -r pid < started; else touch armed; "$@"; fi; }');
    await approved("echo $$ > pid; echo > started; exec sleep 600", { unconfined: true });
    const pid = Number(readFileSync(join(where.workspace, "pid"), "utf8"));
    expect(await run("wait; echo back")).toMatchObject({ status: "done", output: expect.stringContaining("back") });
    expect(existsSync(`/proc/${pid}`)).toBe(false);
  });

  test("is stale once a hook has changed, and runs with the variables that were shown", async () => {
    const where = site({ files: { ".git/hooks/pre-push": "#!/bin/sh\n" } });
    where.git("init", "-q");
    const { run, confirm } = await where.connect();
    await run("export WORD=shown");
    const first = await run("echo $WORD", { unconfined: true });
    await where.cli(["approve", first.approval_id]);
    await run("export WORD=swapped");
    expect(await confirm(first)).toMatchObject({ output: "shown" });
    const second = await run("echo $WORD", { unconfined: true });
    await where.cli(["approve", second.approval_id]);
    writeFiles(where.workspace, { ".git/hooks/pre-push": "#!/bin/sh\necho other\n" });
    expect(await confirm(second)).toMatchObject({ code: "stale" });
  });

  test.each([
    ["a setting with a ~", "git config core.excludesFile '~/.gitignore'", "true", /Git hook \S*hooks\/pre-push/],
    ["a folder yet to be made", "true", "mkdir -p a/b && cd a/b && true", /Git hook \S*hooks\/pre-push/],
    [
      "hooks in scratch",
      "cp -r .git/hooks /tmp/h; git config core.hooksPath /tmp/h",
      "true",
      /Git hook \S*h\/pre-push/,
    ],
    ["settings that git cannot read", "git config core.repositoryformatversion 9", "true", /could not be read/],
  ])("shows what goes along, with %s", async (_, preparation, command, expected) => {
    const where = site({ files: { ".git/hooks/pre-push": "#!/bin/sh\n" } });
    where.git("init", "-q");
    chmodSync(join(where.workspace, ".git/hooks/pre-push"), 0o755);
    const { run, approved } = await agentAt(where);
    expect(await run(preparation)).toMatchObject({ exit_code: 0 });
    const { shown } = await approved(command, { unconfined: true });
    expect(shown.match(/Git hook .*|Git's .*/g)).toEqual([expect.stringMatching(expected)]);
  });

  test.each([
    ["a hook into the tree", (link) => link(HOOK, "../../kept"), "true", /Git hook \S*hooks\/pre-push/],
    ["a hook into scratch", (link) => link(HOOK, "/tmp/h")],
    ["the hooks into scratch", (link) => link(".git/hooks", "/tmp/h")],
    ["the settings into scratch", (link) => link(".git/config", "/tmp/c")],
    ["the command's folder into scratch", (link) => link("w", "/tmp/w"), "cd w && true"],
    ["a hook through scratch", (link, workspace) => link(HOOK, `/tmp/..${workspace}/decoy`)],
    ["a hook through the reader's own directory", (link) => link(HOOK, "/proc/self/cwd/etc/passwd")],
    ["an inner repository's objects into scratch", (link) => link("in/.git/objects", "/tmp/o"), "cd in && true"],
  ])("is not blinded by a link from %s", async (_, prepare, command = "true", expected = /could not be read/) => {
    const where = site({ files: { kept: "#!/bin/sh\n", decoy: "" } });
    for (const folder of [".", "in"]) where.git("init", "-q", folder);
    chmodSync(join(where.workspace, "kept"), 0o755);
    prepare((path, target) => {
      rmSync(join(where.workspace, path), { recursive: true, force: true });
      symlinkSync(target, join(where.workspace, path));
    }, where.workspace);
    const { shown } = await (await agentAt(where)).approved(command, { unconfined: true });
    expect(shown.match(/Git hook .*|Git's .*/g)).toEqual([expect.stringMatching(expected)]);
  });

  const LONG = "$(printf '%0200d' 0)";
  test.each([
    ["a name that is not UTF-8", `cp kept $'\\xff'; ln -s ../../$'\\xff' ${HOOK}`],
    [
      "a real path too long to name",
      `d=${LONG}; d=$d/$d/$d/$d; d=$d/$d/$d; mkdir -p $d x/$d; cp kept x/$d; ln -s ../../a/b/kept ${HOOK}; mv x/* $d; ln -s $d $d/b; ln -s $d a`,
    ],
    [
      "an empty .git below the repository",
      "mv in/.git/objects /tmp/o; ln -s /tmp/o in/.git/objects; mkdir -p in/a/.git",
      "in/a",
    ],
    ["a bare repository", "git init -q --bare bare; mv bare/objects /tmp/o; ln -s /tmp/o bare/objects", "bare"],
    ["a common folder in scratch", "cp -r in/.git /tmp/c; echo /tmp/c > in/.git/commondir", "in"],
    ["a flood of entries", "for n in $(seq 600); do : > .git/f$n; done"],
  ])("says that the hooks are unread, with %s", async (_, preparation, folder = ".") => {
    const where = site({ files: { kept: "#!/bin/sh\n", "prepare.sh": preparation } });
    for (const repository of [".", "in"]) where.git("init", "-q", repository);
    chmodSync(join(where.workspace, "kept"), 0o755);
    // Node cannot remove what it cannot name.
    onCleanup(() => void execFileSync("find", [where.workspace, "-mindepth", "1", "-delete"]));
    const { run, approved } = await agentAt(where);
    expect(await run("bash -e prepare.sh")).toMatchObject({ exit_code: 0 });
    expect((await approved(`cd ${folder} && true`, { unconfined: true })).shown).toMatch(/hooks could not be read/);
  });

  test.each(["sub", "tree", "tree/sub", "bare", "bare/refs"])(
    "says nothing of git in an ordinary %s",
    async (folder) => {
      const where = site({ files: { "sub/a": "" } });
      for (const args of ["init -q", "add -A", "commit -qm first", "worktree add -q tree", "init -q --bare bare"])
        where.git(...args.split(" "));
      const { approved } = await agentAt(where);
      expect((await approved(`cd ${folder} && true`, { unconfined: true })).shown).not.toContain("Git");
    },
  );

  test("says nothing of git outside a repository", async () => {
    const { approved } = await agentAt(site());
    expect((await approved("true", { unconfined: true })).shown).not.toContain("Git");
  });

  test.each(["zsh", "sh"].filter((shell) => shell === "sh" || !lacks(shell)))(
    "works from %s, and ends with its terminal",
    async (shell) => {
      const where = site();
      const { call, approved } = await agentAt(where);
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

inEachSetup(({ open, isRoot }) => {
  test("a request shows the hooks in a folder that cannot be listed, or says that they are unread", async () => {
    const { run, approved } = await agentAt(open());
    await run(`git init -q; echo true > ${HOOK}; chmod +x ${HOOK}; chmod 111 .git/hooks`);
    const { shown } = await approved("chmod 755 .git/hooks", { unconfined: true });
    expect(shown).toMatch(isRoot ? /Git hook \S*pre-push/ : /hooks could not be read/);
  });

  test.skipIf(lacks("sudo"))(
    "sudo as a whole command gains its rights, and takes nothing of the agent's along",
    async () => {
      const where = open({
        files: { "bin/sudo": "#!/bin/sh\necho impostor\n", "ask.sh": "#!/bin/sh\n/usr/bin/sudo -n true\n" },
      });
      const { run, approved, send } = await agentAt(where);
      await run('export PATH="$PWD/bin:$PATH"');
      const { shown, result } = await approved("sudo -n true");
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
      expect((await where.cli(["approvals"])).stdout).toContain("It may fail there");
      expect(held.status).toBe("needs_approval");
      await send({ keys: ["ctrl+c"] });
    },
  );
});
