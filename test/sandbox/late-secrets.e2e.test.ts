import { execFileSync, spawnSync } from "node:child_process";
import { readdirSync, readFileSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { locationsOf } from "../../src/common/locations.js";
import { allProcesses, processEnviron } from "../../src/common/process/procfs.js";
import { recordedPid } from "../../src/daemon/daemon-process.js";
import { statsOf } from "../../src/sandbox/disk.js";
import { SUPERVISOR } from "../../src/sandbox/supervisor/binary.js";
import { asEachUser, IS_ROOT, inDefaultSetup, inEachSetup, lacksSandbox } from "../support/daemon/setups.js";
import { MAIN, ROOT, site } from "../support/daemon/site.js";
import { writeFiles } from "../support/scratch.js";
import { all, attempt, KEY } from "./attempts.js";

const reads = (folder, names) => names.map((name) => `assert open('${folder}/${name}').read()`);
const withContent = (names, content) => Object.fromEntries(names.map((name) => [name, content]));

/** As editors and most programs save a file. */
function replace(path, content) {
  writeFileSync(`${path}.tmp`, content);
  renameSync(`${path}.tmp`, path);
}

/** Reads its files without pause until `stop` exists, and then once more. */
const POLLER = `
import os, sys
paths, seen = open('paths').read().splitlines(), set()
open('started', 'w')
while True:
    is_last = os.path.exists('stop')
    for path in paths:
        try:
            if '${KEY}' in open(path).read(): seen.add(path)
        except OSError: pass
    if is_last: break
print('seen:', sorted(seen))
`;

async function startPoller({ workspace, has }, { call }, paths) {
  writeFiles(workspace, { paths: paths.join("\n"), "poll.py": POLLER });
  const { terminal } = await call("terminal_open");
  await call("terminal_run", { terminal, command: "python3 poll.py > seen &" });
  await expect.poll(() => has("started"), { timeout: 30_000 }).toBe(true);
  const run = (command) => call("terminal_run", { terminal, command });
  const stop = async () => {
    await run("touch stop; wait");
    return readFileSync(join(workspace, "seen"), "utf8").trim();
  };
  return { run, stop };
}

inEachSetup(({ project, sandbox }) => {
  test("a program that polls never reads a credential that is made or replaced later", async () => {
    const existing = [".netrc", ".kube/config", ".docker/config.json", ".npmrc", "vault/old.key", "dotfiles/pgpass"];
    const added = [
      ...[".aws/credentials", ".config/gh/hosts.yml", ".ssh/id_new", ".cargo/credentials.toml", ".psql_history"],
      ...[".local/share/keyrings/login", ".yarnrc.yml", ".m2/settings.xml", "vault/new.key", "clients/a/token"],
    ];
    const where = project({
      homeFiles: { ...withContent(existing, "old"), ".config/tool/settings": "", ".cargo/env": "" },
      policy: 'paths.hide = ["~/vault/*.key", "~/clients/*/token", "../../outside/deep/key"]',
    });
    const { home, root } = where;
    symlinkSync("dotfiles/pgpass", join(home, ".pgpass"));
    writeFiles(root, { "outside/other": "" });
    const paths = [
      ...[...existing, ...added, ".pgpass"].map((name) => join(home, name)),
      join(root, "outside/deep/key"),
    ];
    const poller = await startPoller(where, await where.connect(), paths);

    rmSync(join(home, ".kube"), { recursive: true });
    rmSync(join(home, ".docker"), { recursive: true });
    writeFiles(home, withContent([...added, ".kube/config", ".docker/config.json"], KEY));
    writeFiles(root, { "outside/deep/key": KEY });
    writeFileSync(join(home, ".npmrc"), KEY);
    await poller.run("true");
    for (const name of existing) replace(join(home, name), KEY);
    where.handOver();
    await poller.run("true");
    replace(join(home, ".pgpass"), KEY);
    replace(join(home, ".config/gh/hosts.yml"), KEY);
    expect(await poller.stop()).toBe("seen: []");
  });

  test("another project's secret files are hidden, and the workspace's own are not", async () => {
    const hidden = ["other/.env", "src/example.com/team/app/.env.local", "other/infra/prod.tfvars"];
    const shown = ["other/.env.example", "other/main.py", "toolchain/go.env", "project/.env", "project/api/.env"];
    const secret = `API_TOKEN="${KEY}"\n`;
    const where = project({ homeFiles: { ...withContent([...hidden, ...shown], secret), "toolchain/go.env": "A=b" } });
    const { run } = await where.connect();
    expect(await attempt(where, run, reads(where.home, [...hidden, ...shown]))).toEqual({
      ...all(reads(where.home, hidden), "refused"),
      ...all(reads(where.home, shown), "worked"),
    });
    replace(join(where.home, "other/.env"), secret);
    writeFiles(where.home, { "other/.env.new": secret, "newer/.env": secret });
    const later = reads(where.home, ["other/.env", "other/.env.new", "newer/.env"]);
    expect(await attempt(where, run, later)).toEqual(all(later, "refused"));
  });

  test("a package manager's file that appears later comes with a hint, and a new terminal has it", async () => {
    const where = project({
      files: {
        "install.sh":
          '{ read -r line < "${NPM_CONFIG_USERCONFIG:-$HOME/.npmrc}"; } 2> /dev/null || { echo E401; exit 1; }',
      },
    });
    const { run, call } = await where.connect();
    await run("true");
    writeFiles(where.home, { ".npmrc": "fund=false\n" });
    expect(await run("sh install.sh")).toMatchObject({
      hint: expect.stringMatching(/\.npmrc was saved.*terminal_open/),
    });
    const { terminal } = await call("terminal_open");
    expect(await run("sh install.sh", { terminal })).toMatchObject({ exit_code: 0 });
  });

  if (sandbox === "landlock") {
    test("a harmless file that is new in home comes with a hint", async () => {
      const where = project();
      const { run } = await where.connect();
      await run("true");
      writeFiles(where.home, { "notes.txt": "new" });
      expect((await run("cat ~/notes.txt")).hint).toContain("only a new terminal can use it");
    });
  }
});

asEachUser(({ project }) => {
  test("the next command sees what the user has changed in home, and nothing is made there", async () => {
    const where = project({
      homeFiles: { ...withContent(["gone", "tool/a", "to-folder", ".config/a/b", ".docker/daemon.json"], "old") },
    });
    const { home } = where;
    symlinkSync("gone", join(home, "link"));
    const { run } = await where.connect();
    await run("true");
    expect(readdirSync(home).sort().join(" ")).toBe(
      ".cache .config .docker .gitconfig .local .npm gone link project to-folder tool",
    );

    for (const name of ["gone", "tool", "to-folder", "link", ".docker"]) rmSync(join(home, name), { recursive: true });
    const names = ["notes.txt", "tool/b", "to-folder/a", ".config/new/a", ".config/gh/config.yml", ".cargo/bin/cargo"];
    writeFiles(home, withContent(names, "new\n"));
    replace(join(home, ".gitconfig"), "new\n");
    symlinkSync("notes.txt", join(home, "link"));
    const readable = [...names, ".gitconfig", "link"].map(
      (name) => `assert open('${home}/${name}').read() == 'new\\n'`,
    );
    const refused = [
      ...reads(home, ["gone", "tool/a"]),
      `os.listdir('${home}/.docker')`,
      ...["made", "notes.txt", "tool/made", ".cargo/made"].map((name) => `open('${home}/${name}', 'w')`),
    ];
    where.handOver();
    expect(await attempt(where, run, [...readable, ...refused])).toEqual({
      ...all(readable, "worked"),
      ...all(refused, "refused"),
    });
  });

  test("in a writable folder, a new match is hidden from every program that starts later", async () => {
    const where = project({ files: { "config/a.pem": KEY }, policy: 'paths.hide = ["**/*.pem", "~/docs/**/*.key"]' });
    const { run } = await where.connect();
    await run("true");
    replace(join(where.workspace, "config/a.pem"), KEY);
    writeFiles(where.workspace, {
      "b.pem": KEY,
      "new/deep/c.pem": KEY,
      "new/deep/c.txt": "c",
      "../docs/a/b/d.key": KEY,
    });
    const refused = reads(".", ["config/a.pem", "b.pem", "new/deep/c.pem", "../docs/a/b/d.key"]);
    expect(await attempt(where, run, [...refused, ...reads(".", ["new/deep/c.txt"])])).toEqual({
      ...all(refused, "refused"),
      ...all(reads(".", ["new/deep/c.txt"]), "worked"),
    });
  });
});

inDefaultSetup(({ project, open }) => {
  test("a job that is already running loses a new match without another call", async () => {
    const script =
      "import os, time\nwhile not os.path.exists('a.pem') or os.path.isfile('a.pem'): time.sleep(0.01)\nopen('masked', 'w')";
    const where = project({ files: { "job.py": `open('started', 'w')\n${script}` }, policy: 'paths.hide = ["*.pem"]' });
    await (await where.connect()).run("python3 job.py &");
    await expect.poll(() => where.has("started"), { timeout: 30_000 }).toBe(true);
    writeFiles(where.workspace, { "a.pem": KEY });
    await expect.poll(() => where.has("masked"), { timeout: 30_000 }).toBe(true);
  });

  test("a credential's temporary file is not shown, nor a token that is added to a file in place", async () => {
    const where = project({ homeFiles: { ".docker/daemon.json": "", "dotfiles/npmrc": "fund=false\n" } });
    const { home } = where;
    symlinkSync("dotfiles/npmrc", join(home, ".npmrc"));
    const { run } = await where.connect();
    await run("true");
    const copies = [".docker/config.json123", ".docker/.tmp-config.json4", ".git-credentials.lock", ".netrc~"];
    const lookalikes = [".aws-sam/a", ".flyway/a", "aws/a", ".kubectl_aliases"];
    writeFiles(home, withContent([...copies, ...lookalikes, ".npmrc"], KEY));
    const worked = [...reads(home, lookalikes), `assert open('${home}/.npmrc').read() == 'fund=false\\n'`];
    expect(await attempt(where, run, [...reads(home, copies), ...worked])).toEqual({
      ...all(reads(home, copies), "refused"),
      ...all(worked, "worked"),
    });
  });

  test("a writable folder keeps its credential hidden, unless paths.write names exactly that", async () => {
    const where = project({
      homeFiles: { ".cargo/env": "", ".kube/cache": "" },
      policy: 'paths.write = ["~/.cargo", "~/.kube"]',
    });
    const { run } = await where.connect();
    await run("true");
    writeFiles(where.home, withContent([".cargo/credentials.toml", ".kube/config"], KEY));
    const outcomes = await attempt(where, run, reads(where.home, [".cargo/credentials.toml", ".kube/config"]));
    expect(Object.values(outcomes)).toEqual(["refused", "worked"]);
  });

  test("a file with placeholders stays so when the host replaces it", async () => {
    const [npmrc, login] = [".config/elsewhere/npmrc", `//registry.test/:_authToken=${KEY}\n`];
    const where = project({ homeFiles: { ".npmrc": login, [npmrc]: login } });
    for (const name of [".npmrc", npmrc]) {
      where.env.NPM_CONFIG_USERCONFIG = join(where.home, name);
      const { run } = await where.connect();
      await run("true");
      replace(join(where.home, name), login);
      const line = `text = open('${where.home}/${name}').read(); assert '_authToken' in text and '${KEY}' not in text`;
      expect(await attempt(where, run, [line])).toEqual({ [line]: "worked" });
    }
  });

  test("a file in home is hidden once a credential links to it, or it gains a secret", async () => {
    const where = project({ homeFiles: { netrc: KEY, "dotfiles/aws/credentials": KEY, "work.env": "PORT=1" } });
    const { home } = where;
    const { run } = await where.connect();
    await run("true");
    symlinkSync("netrc", join(home, ".netrc"));
    symlinkSync("dotfiles/aws", join(home, ".aws"));
    writeFiles(home, { "work.env": `TOKEN=${KEY}`, ".env": KEY });
    const lines = reads(home, ["netrc", "dotfiles/aws/credentials", "work.env", ".env"]);
    expect(await attempt(where, run, lines)).toEqual(all(lines, "refused"));
  });

  test("steps that are out of date change nothing outside a mirror", async () => {
    const where = project({ files: { kept: "" }, homeFiles: { "docs/kept": "" } });
    const { home } = where;
    symlinkSync(where.workspace, join(home, "link"));
    await (await where.connect()).run("true");
    const { pid } = allProcesses().find(({ pid }) => {
      const shown = statsOf(`/proc/${pid}/root${home}`);
      return shown && shown.dev !== statsOf(home).dev && processEnviron(pid)?.HOME === home;
    });
    const remove = (mirror, name) => spawnSync(SUPERVISOR, ["mount", `${pid}`, `O${mirror}`, `x${mirror}/${name}`]);
    remove(home, "link/kept");
    // The kernel drops a mirror whose directory the host replaces, and the sandbox then sees the host's own.
    const { stderr } = remove(join(home, "docs"), "kept");
    expect([where.has("kept"), where.has("../docs/kept")]).toEqual([true, true]);
    expect(`${stderr}`).toContain("could not change the mount");
  });

  test("a running upstream server gets a new file in home, but not a new credential", async () => {
    const server = join(ROOT, "node_modules/@modelcontextprotocol/server-filesystem/dist/index.js");
    const where = project({ policy: `[upstream.files]\ncommand = "node"\nargs = ["${server}", "/"]\n` });
    const { client } = await where.connect();
    const { name } = (await client.listTools()).tools.find((tool) => tool.name.endsWith("directory_tree"));
    const list = async () => JSON.stringify(await client.callTool({ name, arguments: { path: where.home } }));
    expect(await list()).toContain(".gitconfig");
    writeFiles(where.home, { ".aws/late-credential": KEY, "late-notes": "new" });
    where.handOver();
    expect(new Set((await list()).match(/late-[a-z]+/g))).toEqual(new Set(["late-notes"]));
  });

  test("a flood of files in the workspace does not uncover another project's", async () => {
    const flood = Array.from({ length: 300 }, (_, at) => `.env.${at}`);
    const where = project({ files: withContent(flood, ""), homeFiles: { "src/team/app/.env": KEY } });
    const lines = reads(where.home, ["src/team/app/.env"]);
    expect(await attempt(where, (await where.connect()).run, lines)).toEqual(all(lines, "refused"));
  });

  test("at high, a .env that is made later is hidden", async () => {
    const where = project({ policy: 'level = "high"' });
    const { run, confirm } = await where.connect();
    const approved = async (command) => {
      const held = await run(command);
      await where.approve(held);
      return confirm(held);
    };
    await run("ls");
    writeFiles(where.workspace, { ".env": KEY, "api/.env.local": KEY, ".env.example": "A=" });
    expect(await attempt(where, approved, reads(".", [".env", "api/.env.local", ".env.example"]))).toEqual({
      ...all(reads(".", [".env", "api/.env.local"]), "refused"),
      ...all(reads(".", [".env.example"]), "worked"),
    });
  });

  test("a terminal in tmux stays closed to credentials with no daemon, and the next one shows new files", async () => {
    const where = open();
    const first = await where.connect();
    const { terminal } = await first.call("terminal_open", { backend: "tmux", name: "kept" });
    await first.client.close();
    await where.cli(["stop"]);
    writeFiles(where.home, { ".aws/credentials": KEY, "notes.txt": "new" });
    const { run } = await where.connect();
    const lines = reads(where.home, [".aws/credentials", "notes.txt"]);
    const outcomes = await attempt(where, (command) => run(command, { terminal }), lines);
    expect(Object.values(outcomes)).toEqual(["refused", "worked"]);
  });
});

const canMount = !lacksSandbox() && IS_ROOT && spawnSync("unshare", ["--mount", "true"]).status === 0;

test.runIf(canMount)("the next command loses a folder in home that the user has unmounted", async () => {
  const launch = ["unshare", "--mount", process.execPath, MAIN];
  const where = site({ homeFiles: { "vault/locked": "" }, user: { launch } });
  await where.cli(["grants"]);
  const daemon = `${recordedPid(locationsOf(where.env))}`;
  const onHost = (script) =>
    execFileSync("nsenter", ["--mount", "--target", daemon, "sh", "-ec", script], { env: where.env });
  const unlock = (name) => onHost(`mount -t tmpfs none ~/vault; touch ~/vault/${name}`);
  unlock("first");
  const { run } = await where.connect();
  const listed = async () => (await run("ls ~/vault")).output;
  expect(await listed()).toBe("first");
  onHost("umount ~/vault");
  unlock("second");
  expect(await listed()).toBe("second");
  onHost("umount ~/vault");
  expect(await listed()).toBe("locked");
});
