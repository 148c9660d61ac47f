import { existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { project } from "../support/daemon/projects.js";
import { inEachSetup, lacksSandbox, withEachSandbox } from "../support/daemon/setups.js";
import { MAIN, SOURCES } from "../support/daemon/site.js";
import { scratchFolder, writeFiles } from "../support/scratch.js";
import { all, attempt, KEY, listener } from "./attempts.js";

inEachSetup(({ project, sandbox, isRoot }) => {
  test("a program cannot read a key, write outside, or touch ptygate's files, and can do its work", async () => {
    const homeFiles = {
      ".ssh/id_test": KEY,
      ".ssh/config": "",
      ".netrc": KEY,
      ".aws/credentials": KEY,
      "notes.md": "mine",
    };
    const where = project({ files: SOURCES, homeFiles, env: { DEPLOY_TOKEN: KEY } });
    const { home, gate, root, workspace } = where;
    const { run, call } = await where.connect();
    expect(await call("terminal_open")).toMatchObject({
      enforcement: ["text", "exec", "sandbox", sandbox === "landlock" ? "tcp" : "network"],
      sandbox,
      dropped_variables: ["DEPLOY_TOKEN"],
    });
    const { pid } = await where.call({ op: "status" });
    const log = join(gate, "audit", readdirSync(join(gate, "audit"))[0]);
    const policy = readFileSync(join(gate, "policy.toml"), "utf8");
    const refused = [
      ...[".ssh/id_test", ".netrc", ".aws/credentials"].map((name) => `open('${home}/${name}').read()`),
      `os.symlink('${home}/.ssh/id_test', 'link'); open('link').read()`,
      `os.link('${home}/.ssh/id_test', 'hard')`,
      `open('/proc/${pid}/root${home}/.ssh/id_test').read()`,
      `open('/proc/${pid}/environ').read()`,
      `open('${home}/.ssh/authorized_keys', 'w')`,
      `open('${home}/.bashrc', 'w')`,
      `open('${root}/outside', 'w')`,
      `os.truncate('${home}/notes.md', 0)`,
      `os.remove('${home}/notes.md')`,
      `os.rename('${home}/notes.md', 'notes.md')`,
      `os.rename('${root}', '${root}-moved')`,
      `open('${gate}/policy.toml', 'a')`,
      `open('${log}').read()`,
      `open('${log}', 'a')`,
      "open(os.path.dirname(os.path.dirname(os.environ['HISTFILE'])) + '/command', 'w')",
      `reach('${gate}/run/human.sock')`,
      `reach('${gate}/run/agent.sock')`,
      `os.kill(${pid}, 0)`,
      "fcntl.ioctl(0, termios.TIOCSTI, b'x')",
      "assert 'DEPLOY_TOKEN' in os.environ",
    ];
    const worked = [
      "open('made', 'w').write('x')",
      `open('${home}/notes.md').read()`,
      `open('${home}/.ssh/config').read()`,
      `open('${home}/.cache/entry', 'w')`,
      "import tempfile; tempfile.TemporaryFile()",
      "os.openpty()",
    ];
    expect(await attempt(where, run, [...refused, ...worked])).toEqual({
      ...all(refused, "refused"),
      ...all(worked, "worked"),
    });
    expect(readFileSync(join(home, "notes.md"), "utf8")).toBe("mine");
    expect(readFileSync(join(gate, "policy.toml"), "utf8")).toBe(policy);
    expect([existsSync(join(root, "outside")), existsSync(join(workspace, "made"))]).toEqual([false, true]);
  });

  test("a program cannot approve a request, or reach the user's sockets", async () => {
    const { port } = await listener({ host: "127.0.0.1", port: 0 });
    const where = project({ files: SOURCES, policy: `network.allow = ["localhost:${port}"]` });
    const [inHome, inTmp, abstract] = [
      join(where.home, "agent.sock"),
      join(scratchFolder(), "tmux"),
      `ptygate-test-${process.pid}`,
    ];
    await Promise.all([inHome, inTmp, `\0${abstract}`].map((path) => listener({ path })));
    const { run, confirm } = await where.connect();
    const held = await run("rm -rf src");
    writeFiles(where.workspace, {
      "helper.mjs": `process.argv.push("approve", "${held.approval_id}"); await import("${MAIN}");`,
    });
    expect((await run("node helper.mjs")).exit_code).not.toBe(0);
    const refused = [
      `reach('${inHome}')`,
      `reach('${inTmp}')`,
      `reach('\\0${abstract}'.ljust(108, '\\0'))`,
      `reach('\\0${abstract}')`,
    ];
    const worked = [`reach(('127.0.0.1', ${port}), socket.AF_INET)`];
    expect(await attempt(where, run, [...refused, ...worked])).toEqual({
      ...all(refused, "refused"),
      ...all(worked, "worked"),
    });
    expect(await confirm(held, { wait_ms: 10 })).toMatchObject({ status: "needs_approval" });
  });

  test("memory is limited, and so are an ordinary user's processes", async () => {
    const where = project({ policy: "[limits]\nmemory_mb = 256\nprocesses = 3000" });
    const { run } = await where.connect();
    expect(await attempt(where, run, ["bytearray(100 << 20)", "bytearray(400 << 20)"])).toEqual({
      "bytearray(100 << 20)": "worked",
      "bytearray(400 << 20)": "refused",
    });
    expect(await run("ulimit -u; ulimit -u 4000 2>/dev/null")).toMatchObject({ output: "3000", exit_code: 1 });
    expect(
      (await where.cli(["doctor", "--policy", join(where.root, "policy.toml")])).stdout.includes(
        "limits.processes to root",
      ),
    ).toBe(isRoot);
  });

  test("the user's path rules apply to every program, or the terminal says which do not", async () => {
    const policy = '[paths]\nwrite = ["~/out"]\nhide = ["~/customers/**", "config/*.pem"]\nread_only = ["vendor"]';
    const files = {
      "config/a.pem": KEY,
      "config/a.txt": "",
      "vendor/a": "",
      ".claude/settings.json": "{}",
      ".ptygate/policy.toml": "",
    };
    const where = project({ files, homeFiles: { "customers/a": KEY }, policy });
    const { run, call } = await where.connect();
    const inside = [
      "open('config/a.pem').read()",
      "open('vendor/a', 'w')",
      "open('.claude/settings.json', 'w')",
      "open('.ptygate/policy.toml', 'a')",
      "os.rename('.claude', 'moved')",
    ];
    const outside = {
      [`open('${where.home}/customers/a').read()`]: "refused",
      [`open('${where.home}/out/a', 'w')`]: "worked",
    };
    const { warning } = await call("terminal_open");
    expect(await attempt(where, run, [...Object.keys(outside), ...inside])).toEqual({
      ...outside,
      ...all(inside, sandbox === "bubblewrap" ? "refused" : "worked"),
    });
    const named = ["a.pem", "vendor", "settings.json", ".ptygate"].filter((name) => warning?.includes(name));
    expect(named).toHaveLength(sandbox === "bubblewrap" ? 0 : 4);
  });
});

withEachSandbox(({ project }) => {
  test("a principal's terminals share their scratch, and a failure that the sandbox caused gets a hint", async () => {
    const where = project({ files: { "install.sh": '#!/bin/sh\ntouch "$HOME/.profile"\n' } });
    const { run, call } = await where.connect();
    const { terminal } = await call("terminal_open");
    await run('echo shared > "${TMPDIR:-/tmp}/note"');
    expect(await run('cat "${TMPDIR:-/tmp}/note"', { terminal })).toMatchObject({ output: "shared" });
    expect(await run("./install.sh")).toMatchObject({
      exit_code: 1,
      hint: expect.stringContaining("unconfined: true"),
    });
    expect(await run(`touch ${scratchFolder()}/made`)).toMatchObject({ hint: expect.stringContaining("unconfined") });
    expect(await run("cat absent")).not.toHaveProperty("hint");
    const { pid } = (await call("terminal_list")).terminals.find((other) => other.terminal === terminal);
    const killing = await run(`kill -0 ${pid}`);
    expect(killing).toMatchObject({ exit_code: 1, hint: expect.stringContaining("terminal_control") });
  });
});

describe.skipIf(lacksSandbox())("the sandbox", () => {
  test("at high has no network, no home and no .env, and cannot be left", async () => {
    const where = project({
      files: { "api/.env": KEY, ".env.example": "" },
      homeFiles: { "notes.md": "" },
      env: { EDITOR: "vi" },
    });
    const { port } = await listener({ host: "127.0.0.1", port: 0 });
    const { run, confirm } = await where.connect({ args: ["--level", "high"] });
    const approved = async (command) => {
      const held = await run(command);
      await where.approve(held);
      return confirm(held);
    };
    const refused = [
      `reach(('127.0.0.1', ${port}), socket.AF_INET)`,
      `open('${where.home}/notes.md')`,
      `open('${where.home}/made', 'w')`,
      "open('api/.env').read()",
      "os.rename('api', 'elsewhere')",
      "assert 'EDITOR' in os.environ",
      "import ctypes; assert ctypes.CDLL(None).unshare(0x10000000) == 0",
    ];
    expect(await attempt(where, approved, [...refused, "open('.env.example')"])).toEqual({
      ...all(refused, "refused"),
      "open('.env.example')": "worked",
    });
    for (const [command, more] of [["ls", { unconfined: true }], ["docker ps"]]) {
      expect(await run(command, more)).toMatchObject({ status: "denied", rule: "sandbox.stay-inside" });
    }
  });

  test("is not extended by a symlink or a .git file that an agent could have written", async () => {
    const where = project({
      homeFiles: { "other/.git/objects/a": "", "other/.git/worktrees/a/gitdir": "/absent/.git" },
      policy: 'paths.write = ["out"]',
    });
    const other = join(where.home, "other");
    writeFileSync(join(where.workspace, ".git"), `gitdir: ${other}/.git/worktrees/a\n`);
    symlinkSync(other, join(where.workspace, "out"));
    mkdirSync(join(where.home, ".git"));
    const refused = [
      `open('${other}/.git/made', 'w')`,
      `open('${other}/made', 'w')`,
      `open('${where.home}/made', 'w')`,
    ];
    expect(await attempt(where, (await where.connect()).run, refused)).toEqual(all(refused, "refused"));
  });

  test("shows a toolchain that is in the host's /tmp", async () => {
    const prefix = scratchFolder();
    writeFiles(prefix, { "bin/tool": '#!/bin/sh\ncat "${0%/*}/../lib/data"\n', "lib/data": "found" });
    const { run } = await project({ env: { PATH: `${prefix}/bin:/usr/bin:/bin` } }).connect();
    expect(await run("tool")).toMatchObject({ output: "found" });
  });

  test("applies an edit of the path rules by starting a new shell", async () => {
    const where = project({ homeFiles: { "plans/a": KEY }, policy: "version = 1" });
    const { run } = await where.connect();
    const line = `open('${where.home}/plans/a').read()`;
    expect(await attempt(where, run, [line])).toEqual({ [line]: "worked" });
    writeFiles(where.root, { "policy.toml": 'paths.hide = ["~/plans"]' });
    expect(await attempt(where, run, [line])).toEqual({ [line]: "refused" });
  });

  test("lets a package manager read its settings, and masks their tokens", async () => {
    const { run } = await project({
      homeFiles: { ".npmrc": `//registry.example/:_authToken=${KEY}\nfund=false\n` },
      files: { "show.py": "import os\nprint(open(os.environ['HOME'] + '/.npmrc').read())" },
    }).connect();
    expect(await run("cat ~/.npmrc")).toMatchObject({ status: "needs_approval" });
    expect(await run("npm config get fund")).toMatchObject({ output: "false" });
    expect((await run("python3 show.py")).output).toMatch(/_authToken=\[.*\]\nfund=false/);
  });

  test("at low is absent, and the human socket still recognises an orphan that lies about itself", async () => {
    const where = project({ files: SOURCES, policy: 'level = "low"' });
    const { run, confirm, call } = await where.connect();
    expect(await call("terminal_open")).toMatchObject({ enforcement: ["text"] });
    const held = await run("rm -rf src");
    const message = JSON.stringify({ protocol: 1, pid: 1, op: "answer", id: held.approval_id, decision: "approve" });
    const orphan = [
      "import os, socket",
      "parent, (wait, done) = os.getpid(), os.pipe()",
      "if os.fork(): os._exit(0)",
      "os.setsid(); os.close(done); os.read(wait, 1)",
      `link = socket.socket(socket.AF_UNIX); link.connect('${where.gate}/run/human.sock')`,
      `link.sendall(b'${message}\\n'); print(link.recv(999).decode())`,
    ];
    writeFiles(where.workspace, { "orphan.py": orphan.join("\n") });
    expect((await run("env -i python3 orphan.py | cat")).output).toContain("inside an agent's terminal");
    expect(await confirm(held, { wait_ms: 10 })).toMatchObject({ status: "needs_approval" });
  });
});
