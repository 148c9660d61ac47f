// The SSH broker as a user meets it: the built product, real sandboxes, and servers in the mock network.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { shared } from "../../support/cleanup.js";
import { gitServer } from "../../support/network/git-server.js";
import { done, keySession, startUsersAgent, WAIT } from "../../support/network/key-sessions.js";
import { describeInLab, LAB_SETUPS, sharedLab } from "../../support/network/lab.js";
import { sshServer } from "../../support/network/ssh-server.js";
import { lacks } from "../../support/programs.js";

const HOST = "git.example.test";
const INNER = "inner.example.test";
const LISTED = `network.allow = ["${HOST}"]\n`;
const LOGIN = `ssh git@${HOST} echo in`;
const COMMIT = "git commit -q --allow-empty -m signed";
const SIGNING = `[user]
name = Test
email = test@example.invalid
signingkey = ~/.ssh/keys/work
[commit]
gpgsign = true
[gpg]
format = ssh
[gpg "ssh"]
allowedSignersFile = ~/.ssh/allowed_signers
`;

const lab = sharedLab();
const world = shared(async () => {
  const internet = await lab();
  const forge = internet.host(HOST);
  const server = await sshServer(internet, forge, { settings: ["Subsystem=sftp internal-sftp"] });
  const { ".ssh/id_ed25519": key, ".ssh/id_ed25519.pub": publicKey } = server.homeFiles;
  const inner = await sshServer(internet, internet.host(INNER), { hostKeyType: "ecdsa" });
  inner.authorize(publicKey);
  return { server, inner, key, publicKey, repository: await gitServer(internet, forge) };
});

const userWith = async (options) => (await lab()).user({ homeFiles: (await world()).server.homeFiles, ...options });

describeInLab.each(LAB_SETUPS)("with $sandbox, as $who,", ({ sandbox, isRoot }) => {
  test("a day's work asks once for the host and once for the key, and shows no key", async () => {
    const { server, key, publicKey, repository } = await world();
    const homeFiles = {
      ".gitconfig": SIGNING,
      ".bashrc": "export SSH_AUTH_SOCK=/nonexistent/agent\n",
      ".ssh/keys/work": key,
      ".ssh/known_hosts": server.knownHosts,
      ".ssh/allowed_signers": `test@example.invalid ${publicKey}`,
      ".ssh/config": "Include conf.d/*\nHost *\nControlMaster auto\nControlPath ~/.ssh/cm-%C\nControlPersist 60\n",
      ".ssh/conf.d/work": `Host work ${HOST}\nHostName ${HOST}\nUser git\nIdentitiesOnly yes\nIdentityFile ~/.ssh/keys/work\nIdentityFile ~/elsewhere/deploy\n`,
      "elsewhere/deploy": key,
    };
    const user = await userWith({ sandbox, isRoot, homeFiles });
    const { agent, run, questions } = await keySession(user, "project");
    const work = `git fetch -q && git pull -q && ${COMMIT} && ${COMMIT} && git push -q && git log -2 --format=%G?`;
    expect(await run(`git clone -q ${repository.sshUrl} clone && cd clone && ${work}`)).toMatchObject(done("G\nG"));
    expect(repository.git("cat-file", "commit", "main")).toContain("BEGIN SSH SIGNATURE");
    expect(await run("ssh-add -l | wc -l")).toMatchObject(done("1"));
    const tag = "git tag -sm tag v1 && git tag -v v1 >/dev/null 2>&1";
    expect(await run(`source ~/.bashrc; ${work} && ${tag}`)).toMatchObject(done("G\nG"));

    await agent.call("terminal_open", { name: "second" });
    const file = `work:${repository.sshUrl.split(":")[1]}/HEAD`;
    const copies = `scp -q ${file} a && ${lacks("rsync") ? "scp -q" : "rsync"} ${file} b && cat a b`;
    const named = `ssh -i ~/.ssh/keys/work -o IdentitiesOnly=yes git@${HOST} echo in`;
    expect(await run(`${copies} && ${named}`, { terminal: "second" })).toMatchObject(
      done("ref: refs/heads/main\nref: refs/heads/main\nin"),
    );
    expect(questions).toEqual(["judge.unlisted-name", "judge.signing"]);

    // The count is printed, since a key in a result would be masked.
    const search = `const fs = require("fs"), { HOME, PTYGATE_BROKER_FOLDER: folder } = process.env;
      const files = [HOME + "/.ssh/keys/work", HOME + "/elsewhere/deploy", ...fs.readdirSync(folder).map((name) => folder + "/" + name)];
      const read = (file) => { try { return fs.readFileSync(file, "utf8") } catch { return "" } };
      console.log(["PRIVATE", "IdentityAgent"].map((text) => files.filter((file) => read(file).includes(text)).length).join())`;
    await user.sh(`cat >search.js <<'END'\n${search}\nEND`);
    expect(await run("node ../search.js")).toMatchObject(done("0,1"));
  });
});

describeInLab.each(["bubblewrap", "landlock"])("with %s,", (sandbox) => {
  test("a first contact asks about the host's key, and leaves known_hosts as it was", async () => {
    const { server, inner } = await world();
    const homeFiles = { ...server.homeFiles, ".ssh/known_hosts": inner.knownHosts };
    const user = await userWith({ sandbox, homeFiles, policy: LISTED });
    const { run, questions } = await keySession(user);
    expect(await run(LOGIN)).toMatchObject(done(expect.stringMatching(/in$/)));
    expect(await run(LOGIN.replace("ssh", "ssh -o StrictHostKeyChecking=yes"))).toMatchObject(done("in"));
    expect(questions).toEqual(["judge.unknown-host-key"]);
    expect(readFileSync(join(user.home, ".ssh/known_hosts"), "utf8")).toBe(inner.knownHosts);
  });

  test("a key with a passphrase is explained, and works once the user's agent has it", async () => {
    const socket = `/tmp/users-agent-${sandbox}`;
    const user = await userWith({ sandbox, policy: LISTED, env: { SSH_AUTH_SOCK: socket } });
    await startUsersAgent(user, socket);
    await user.sh("cp -p ~/.ssh/id_ed25519 ~/open; ssh-keygen -qp -a1 -N passphrase -f ~/.ssh/id_ed25519");
    const { run, questions } = await keySession(user);
    const refused = await run(LOGIN);
    expect(refused.exit_code).toBe(255);
    expect(JSON.stringify(refused)).toContain(`Ask the user to run \`ssh-add ${user.home}/.ssh/id_ed25519\``);
    expect(questions).toEqual([]);
    await user.sh("ssh-add ~/open");
    expect(await run(LOGIN)).toMatchObject(done("in"));
  });

  test.each([LISTED, 'network.allow = ["*"]'])(
    "a jump host and the host behind it each ask, with %s",
    async (policy) => {
      const { server, inner } = await world();
      const homeFiles = { ...server.homeFiles, ".ssh/known_hosts": server.knownHosts + inner.knownHosts };
      const user = await userWith({ sandbox, policy, homeFiles });
      await user.sh("ssh-keygen -H");
      const { run, questions } = await keySession(user, "project");
      expect(await run(`ssh -J git@${HOST} git@${INNER} echo in`)).toMatchObject(done("in"));
      expect(questions).toEqual(["judge.ssh-login", "judge.ssh-login"]);
      const grants = JSON.stringify(await user.json("grants"));
      for (const host of [HOST, INNER]) expect(grants).toContain(`SSH login at ${host}:22"`);
    },
  );

  test.skipIf(lacks("tmux"))("a terminal in tmux still logs in after the daemon restarts", async () => {
    const user = await userWith({ sandbox, policy: LISTED });
    const before = await keySession(user, "project");
    await before.agent.call("terminal_open", { name: "kept", backend: "tmux" });
    expect(await before.run(`kept=yes; ${LOGIN}`, { terminal: "kept" })).toMatchObject(done("in"));
    await before.agent.client.close();
    expect(await user.cli(["stop"])).toMatchObject({ code: 0 });
    const after = await keySession(user);
    expect(await after.run(`echo $kept; ${LOGIN}`, { terminal: "kept" })).toMatchObject(done("yes\nin"));
    expect(after.questions).toEqual([]);
  });
});

describeInLab("with bubblewrap,", () => {
  test("a forced push asks by its own rule, and a denied login fails", async () => {
    const { repository } = await world();
    const user = await userWith({ policy: LISTED });
    const { agent, run, questions } = await keySession(user);
    const held = await agent.run(LOGIN, WAIT);
    await user.deny(held);
    expect(await agent.confirm(held, WAIT)).toMatchObject({ status: "denied" });
    await agent.call("terminal_read", WAIT);
    await run(`git clone -q ${repository.sshUrl} clone && cd clone && git commit -q --allow-empty --amend -m forced`);
    expect(await run("git push -q --force")).toMatchObject(done(""));
    expect(questions).toEqual(["judge.ssh-login", expect.stringMatching(/^git\./)]);
    expect(repository.git("log", "-1", "--format=%s")).toBe("forced\n");
  });

  test.skipIf(lacks("rsync"))("an upload asks by its own rule, and no more", async () => {
    const { repository } = await world();
    const { run, questions } = await keySession(await userWith({ policy: LISTED, files: { a: "sent" } }));
    const folder = repository.sshUrl.replace("project.git", "");
    expect(await run(`rsync -az a ${folder}b && scp -q ${folder}b c && cat c`)).toMatchObject(done("sent"));
    expect(questions).toEqual(["remote.upload", "judge.ssh-login"]);
  });

  test("keys that the policy opens are the real ones, and need no broker", async () => {
    const { run, questions } = await keySession(await userWith({ policy: `${LISTED}paths.write = ["~/.ssh"]\n` }));
    expect(await run(`echo "[$SSH_AUTH_SOCK]"; ${LOGIN}`)).toMatchObject(done("[]\nin"));
    expect(questions).toEqual([]);
  });

  test("a config that is a symlink into dotfiles is adapted too", async () => {
    const { server } = await world();
    const config = `Host work\nHostName ${HOST}\nUser git\nIdentityAgent /nonexistent\nControlMaster yes\nControlPath ~/.ssh/cm\n`;
    const user = await userWith({ policy: LISTED, homeFiles: { ...server.homeFiles, "dotfiles/config": config } });
    await user.sh(
      "ln -s ~/dotfiles/config ~/.ssh; mv ~/.ssh/id_ed25519 ~/dotfiles; ln -s ~/dotfiles/id_ed25519 ~/.ssh",
    );
    expect(await (await keySession(user)).run("ssh work echo in")).toMatchObject(done("in"));
  });

  test("at level high, only a rule brings the broker, and only its hosts are shown", async () => {
    const { server } = await world();
    const config = `Host work\nHostName ${HOST}\nUser git\nHost private\nHostName ${INNER}\n`;
    const homeFiles = { ...server.homeFiles, ".ssh/config": config };
    const rule = (id, condition) => `[[rule]]\nid = "${id}"\ndecision = "allow"\nreason = "Wanted."\n${condition}\n`;
    const base = `level = "high"\n${LISTED}${rule("programs", 'program = ["ssh", "git", "grep"]')}`;
    const without = await keySession(await userWith({ homeFiles, policy: base }));
    expect(await without.run('echo "[$SSH_AUTH_SOCK]"')).toMatchObject(done("[]"));

    const policy = base + rule("login", `credential = "ssh"\nhost = "${HOST}"`) + rule("sign", 'credential = "sign"');
    const user = await userWith({ homeFiles, policy });
    const { run, questions } = await keySession(user);
    expect(await run("ssh -q work echo in")).toMatchObject(done("in"));
    expect(await run("grep -i ^hostname /etc/ssh/ssh_config")).toMatchObject(done(`HostName ${HOST}`));
    const settings = [
      "user.name T",
      "user.email t@example.invalid",
      "gpg.format ssh",
      "user.signingkey ~/.ssh/id_ed25519",
    ];
    await user.sh(`git init -q; ${settings.map((setting) => `git config ${setting}`).join("; ")}`);
    expect(await run(`${COMMIT} -S && git cat-file -p @ | grep -c gpgsig`)).toMatchObject(done("1"));
    expect(questions).toEqual([]);
  });
});
