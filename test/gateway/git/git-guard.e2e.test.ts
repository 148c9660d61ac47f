import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { readdirSync, renameSync, rmSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { processStatus } from "../../../src/common/process/procfs.js";
import { liftProtection } from "../../../src/gateway/git/lift-protection.js";
import { operatorOf } from "../../support/daemon/operator.js";
import { asEachUser, IS_ROOT, lacksSandbox } from "../../support/daemon/setups.js";
import { site } from "../../support/daemon/site.js";
import { MOCK, proxiedProject, stdio } from "../../support/daemon/upstream.js";
import { killWhole } from "../../support/processes.js";
import { lacks } from "../../support/programs.js";
import { scratchFolder } from "../../support/scratch.js";

const FILES = {
  ".mcp.json": "main\n",
  ".claude/settings.json": "main\n",
  ".claude/notes.md": "notes\n",
  "lib/a.txt": "a\n",
  "vendor/v.txt": "v\n",
  "probe.sh":
    'for file in .mcp.json .claude/settings.json vendor/v.txt; do test -w "$file" && echo "$file"; done; true\n',
  "move.py": 'import os\nos.rename(".claude", "moved")\n',
  "switch.sh": "echo before; git switch -q other; echo after\n",
};

const HISTORY = `git init -q; git config alias.sw switch; git add -A; git commit -qm first; git tag first
  git switch -qc other; echo other > .mcp.json; echo other > lib/a.txt; git commit -qam other
  git switch -qc plain main; echo plain > lib/a.txt; git commit -qam plain
  git switch -qc without main; git rm -qr .claude vendor; git commit -qm without
  git switch -q main; git format-patch -1 other --stdout > .git/other.patch`;

/** One write of a million bytes, whose result it ignores. A handler makes the supervisor trace it. */
const EMIT = `import os, signal, subprocess, sys, threading
write = lambda: os.write(1, bytes(1000000))
if "traced" in sys.argv: signal.signal(signal.SIGUSR1, print)
if "parent" in sys.argv: subprocess.Popen(["sh", "-c", "until test -e end; do sleep .02; done"], stdout=2)
threading.Thread(target=write).start() if "thread" in sys.argv else write()
`;

const SPOIL_PINS = `import os, re
pin = re.search(r" (/\\S+/\\d+-\\d+) ", open("/proc/self/mountinfo").read())[1]
pins = os.path.dirname(pin)
for spoil in (lambda: os.rename(pins, pins + "2"), lambda: os.rename(pin, pin + "2"), lambda: os.symlink("/", pin + "3")):
    try: spoil()
    except OSError: print("refused")
`;

const RESET = "git checkout -qf -B main first; git clean -fdq; git stash clear";
const DIRTY = "echo mine > .mcp.json";
const CONFLICT = "echo x > lib/a.txt; git commit -qam x";
const STATE = "cat .mcp.json; git --no-optional-locks status --short";

/** What the user has done, what the agent runs, the file that the request names, and `STATE` afterwards. */
const CHANGING_PROTECTED = [
  ["", "git switch other", ".mcp.json", "other\n"],
  ["", "cd lib && git sw other | cat; cd ..", ".mcp.json", "other\n"],
  ["", "sh switch.sh", ".mcp.json", "other\n"],
  ["", "git -C lib checkout without", ".claude/settings.json", "main\n"],
  ["", "git pull -q . other", ".mcp.json", "other\n"],
  ["git commit -q --allow-empty -m x", "git merge --no-edit other", ".mcp.json", "other\n"],
  ["git commit -q --allow-empty -m x", "git rebase other", ".mcp.json", "other\n"],
  ["", "git cherry-pick other", ".mcp.json", "other\n"],
  ["git merge -q other", "git revert --no-edit HEAD", ".mcp.json", "main\n"],
  ["", "git reset --keep other", ".mcp.json", "other\n"],
  ["", "git am .git/other.patch", ".mcp.json", "other\n"],
  ["", "git diff main other | git apply", ".mcp.json", "other\n M .mcp.json\n M lib/a.txt\n"],
  ["echo git read-tree -mu other > .git/do", "sh .git/do", ".mcp.json", "other\nM  .mcp.json\nM  lib/a.txt\n"],
  ["touch -d 2020-01-01 .mcp.json; echo git restore . > .git/do", "sh .git/do", ".mcp.json", "main\n"],
  [DIRTY, "git stash", ".mcp.json", "main\n"],
  [`${DIRTY}; git stash -q`, "git stash pop", ".mcp.json", "mine\n M .mcp.json\n"],
  ["git rm -q --cached .mcp.json; git commit -qm x", "git stash -u", ".mcp.json", ""],
  [`${CONFLICT}; git merge other`, "git merge --abort", ".mcp.json", "main\n"],
];

const HARMLESS = [
  ["", "git switch plain && git switch - && git switch -c new && git switch main && git merge plain"],
  [CONFLICT, "git rebase -X ours plain && git cherry-pick --allow-empty --keep-redundant-commits plain"],
  [DIRTY, "git switch plain && echo b > lib/a.txt && git stash push lib && git stash pop && git commit -qam x"],
  ["echo b > lib/a.txt", "git stash -u && git stash pop && git diff | git apply --check -R && git add -A"],
  ["", "git mv .claude/notes.md lib && git mv lib/a.txt .claude && ln .claude/a.txt lib/linked"],
  ["", "git diff main other -- lib | git apply && git mv lib/a.txt lib/b.txt"],
];

test.skipIf(process.platform !== "linux")("a sandbox that cannot be protected again is ended", async () => {
  const init = spawn("sleep", ["60"]);
  const restore = () => {
    throw new Error("no mount");
  };
  const end = await liftProtection({ init: processStatus(init.pid), lift() {}, restore }, [], 0, () => undefined);
  end();
  expect(await once(init, "exit")).toEqual([null, "SIGKILL"]);
});

function repository(open, options) {
  const gate = open({ files: FILES, policy: 'paths.read_only = ["vendor"]', ...options });
  const { uid } = statSync(gate.workspace);
  const user = (script) =>
    execFileSync("sh", ["-c", `exec 2>/dev/null; ${script}\ntrue`], {
      cwd: gate.workspace,
      env: gate.env,
      uid,
      encoding: "utf8",
    });
  user(HISTORY);
  const approve = async (agent, held) => {
    await operatorOf(gate).approve(held);
    return agent.confirm(held);
  };
  return { ...gate, user, approve };
}

test.skipIf(lacksSandbox())("git switches a file that Landlock cannot protect, unasked", async () => {
  const policy = 'sandbox.backend = "landlock"\npaths.read_only = ["vendor"]';
  const { run } = await repository(site, { policy }).connect();
  expect((await run(`git switch -q other; ${STATE}`)).output.trim()).toBe("other");
});

asEachUser(({ open, project, isRoot }) => {
  // The user matters only to the mounts, so a second user gets a few cases.
  const runsAll = isRoot === IS_ROOT;

  test("git asks before it changes a protected file, then completes, and the file is protected again", async () => {
    const { connect, user, approve } = repository(project);
    const agent = await connect();
    for (const [before, command, file, after] of runsAll ? CHANGING_PROTECTED : CHANGING_PROTECTED.slice(0, 4)) {
      user(`${RESET}; ${before || ":"}`);
      const state = user(`${STATE}; git rev-parse HEAD; git stash list`);
      const held = await agent.run(command);
      expect(held, command).toMatchObject({ status: "needs_approval", reason: expect.stringContaining(file) });
      expect(user(`${STATE}; git rev-parse HEAD; git stash list`), command).toBe(state);
      expect(await approve(agent, held), command).toMatchObject({ status: "done", exit_code: 0 });
      expect(user(STATE), command).toBe(after);
      expect((await agent.run("sh probe.sh")).output, command).toBe("");
    }
  });

  if (!runsAll) return;

  test("git that leaves protected files alone runs unasked", async () => {
    const { connect, user } = repository(project);
    const { run } = await connect();
    for (const [before, command] of HARMLESS) {
      user(`${RESET}; ${before || ":"}`);
      expect(await run(command), command).toMatchObject({ status: "done", exit_code: 0 });
    }
  });

  test("an approval of git lets no other program, and no other commit, change the file", async () => {
    const { connect, user, approve, workspace } = repository(project);
    const agent = await connect();
    writeFileSync(join(workspace, ".git/writer.sh"), "while :; do echo writer >> .mcp.json; done 2>/dev/null\n");
    await agent.call("terminal_open", { command: "sh .git/writer.sh", wait_ms: 0 });
    await agent.run("sh .git/writer.sh &");
    const first = await agent.run("git switch other");
    user("git branch -f other $(git commit-tree -p other -m moved other^{tree})");
    const second = await approve(agent, first);
    expect(second.status).toBe("needs_approval");
    expect(await approve(agent, second)).toMatchObject({ exit_code: 0 });
    expect((await agent.run(STATE)).output.trim()).toBe("other");
  });

  test("a script that shares git's pipe cannot write the file after it, and a full pipe is still read", async () => {
    const files = { ...FILES, "then.sh": 'said=$(git switch "$1"); echo mine > .mcp.json\n' };
    const { connect, user, approve } = repository(project, { files });
    const agent = await connect();
    await approve(agent, await agent.run("sh then.sh other 2>&1 | cat"));
    expect(user(STATE)).toBe("other\n");
    user("cd .git/hooks; printf '#!/bin/sh\\nseq 100000' > post-checkout; chmod +x post-checkout");
    const { output } = await approve(agent, await agent.run("git switch -q main 2>&1 | wc -l"));
    expect(output).toBe("100000");
  });

  test.runIf(process.arch === "x64")(
    "a write that is paused for an approved git, or a freeze, is completed",
    async () => {
      const { connect, user, approve, gate, has } = repository(open, { files: { ...FILES, "emit.py": EMIT } });
      const { call } = operatorOf({ gate });
      const agent = await connect();
      const pauses = [
        async () => approve(agent, await agent.run("git switch other")),
        () => call({ op: "freeze" }).then(() => call({ op: "thaw" })),
      ];
      const { terminal } = await agent.call("terminal_open", {});
      for (const pause of pauses) {
        for (const way of ["plain", "thread", "thread traced", "parent"]) {
          user(`${RESET}; rm -f go`);
          const reader = "head -c 1 >/dev/null; : > began; until test -e go; do sleep .02; done; wc -c";
          await agent.run(`python3 emit.py ${way} | { ${reader}; }`, { terminal, wait_ms: 0 });
          await expect.poll(() => has("began"), { timeout: 30_000, interval: 10 }).toBe(true);
          await pause();
          // The end of a child interrupts the rest of the write too.
          user(": > end");
          await expect
            .poll(() => user("pgrep -f '^sh -c until test -e end'"), { timeout: 30_000, interval: 10 })
            .toBe("");
          user(": > go");
          const { output } = await agent.call("terminal_read", { terminal, wait_ms: 30_000 });
          expect(output, way).toBe("999999");
        }
      }
    },
  );

  test("no program can keep a file from being protected again", async () => {
    const files = { ...FILES, "spoil.py": SPOIL_PINS };
    const { connect, approve } = repository(project, { files });
    const agent = await connect();
    const { output } = await agent.run("python3 spoil.py");
    expect(output).toMatch(/^(refused\s*){3}$/);
    await approve(agent, await agent.run("git switch -q without"));
    await approve(agent, await agent.run("git switch -q other"));
    expect((await agent.run("python3 move.py")).output).toContain("busy");
    expect((await agent.run("sh probe.sh")).output).toBe("");
  });

  test.each(["/proc/fs", "/proc"])("a folder is pinned also where %s is hidden", async (hidden) => {
    const { run } = await repository(project, { policy: `paths.hide = ["${hidden}"]` }).connect();
    expect((await run("python3 move.py")).output).toContain("busy");
  });

  test("hundreds of hidden files and their pins are restored in each terminal", async () => {
    const tokens = Array.from({ length: 190 }, (_, at) => [`p/m${at}/a/b/c/token`, "token\n"]);
    const files = { ...FILES, ...Object.fromEntries(tokens) };
    const { connect, user, approve } = repository(project, { files, policy: 'paths.hide = ["**/token"]' });
    user("git switch -qc changed; sed -i s/t/T/ p/*/a/b/c/token; git commit -qam changed; git switch -q main");
    const agent = await connect();
    const { terminal } = await agent.call("terminal_open", {});
    await agent.run("true", { terminal });
    expect(await approve(agent, await agent.run("git switch -q changed"))).toMatchObject({ exit_code: 0 });
    expect(await agent.run("find p -type f -size +0c | wc -l", { terminal })).toMatchObject({ output: "0" });
  });

  test("a hidden file that git moves in one terminal is known in the others", async () => {
    const files = { ...FILES, "app/token": "token\n" };
    const { connect, user, approve } = repository(project, { files, policy: 'paths.hide = ["**/token"]' });
    const agent = await connect();
    const { terminal } = await agent.call("terminal_open", {});
    await agent.run("true", { terminal });
    await approve(agent, await agent.run("git switch -qc moved && git mv app web"));
    user("git commit -qm moved");
    const held = await agent.run("git switch -q main", { terminal });
    expect(await approve(agent, held)).toMatchObject({ exit_code: 0 });
    expect(user("git status --short; ls app")).toBe("token\n");
  });

  test("a file that the user replaces, or that git brings, is protected in the open shell", async () => {
    const { connect, user, workspace } = repository(project);
    user("git switch -q without");
    const { run } = await connect();
    expect(await run("git switch main")).toMatchObject({ exit_code: 0 });
    writeFileSync(join(workspace, "saved"), "saved\n");
    renameSync(join(workspace, "saved"), join(workspace, ".mcp.json"));
    expect((await run("sh probe.sh")).output).toBe("");
  });

  test("a folder that git brings or moves is protected at once, also for a shell that is in it", async () => {
    const files = { ...FILES, "app/token": "token\n", "app/main": "main\n" };
    const { connect, user, approve } = repository(project, { files, policy: 'paths.hide = ["**/token"]' });
    user("git switch -q without");
    const agent = await connect();
    expect(await agent.run("git switch -q main && cd .claude")).toMatchObject({ exit_code: 0 });
    expect(await agent.run("test -w settings.json")).toMatchObject({ exit_code: 1 });
    expect((await agent.run("cd .. && python3 move.py")).output).toContain("busy");
    const moved = await approve(agent, await agent.run("git mv app web && cd web && find . -type f -size +0c"));
    expect(moved).toMatchObject({ exit_code: 0, output: "./main" });
  });

  test("a request names the new files of a hidden folder, and the editor that gets them too", async () => {
    const { connect, user, cli } = repository(project, { files: { "keys/k": "" }, policy: 'paths.hide = ["keys"]' });
    user("echo new > keys/new");
    const { run } = await connect();
    await run("export VISUAL=./mine");
    expect((await run("git add -A")).reason).toContain("keys/k, keys/new");
    expect((await cli(["approvals"])).stdout).toContain("VISUAL=./mine");
  });

  test.skipIf(lacks("tmux"))(
    "a tmux shell continues, protected, when the daemon has died under an approved git",
    async () => {
      const { connect, user, cli, json, has } = repository(open);
      user(
        "cd .git; mkfifo go; printf '#!/bin/sh\\n: > began; read go < .git/go' > hooks/post-checkout; chmod +x hooks/*",
      );
      const agent = await connect();
      const { terminal } = await agent.call("terminal_open", { backend: "tmux" });
      const held = await agent.run("git switch -q other; sh probe.sh; echo end", { terminal });
      await cli(["approve", held.approval_id]);
      await expect.poll(() => has("began"), { timeout: 30_000, interval: 10 }).toBe(true);
      await killWhole((await json("status")).pid);
      user("echo > .git/go");
      expect(await agent.call("terminal_read", { terminal, wait_ms: 20_000 })).toMatchObject({ output: "end" });
    },
  );

  test("an idle upstream server keeps its protection when a terminal's git, or the user, replaces the file", async () => {
    const gate = proxiedProject({ upstream: { mock: stdio(MOCK) } }, { files: FILES });
    const user = (script) => execFileSync("sh", ["-c", script], { cwd: gate.workspace, env: gate.env });
    user(HISTORY);
    const agent = await gate.connect();
    const probe = async () => JSON.stringify(await agent.json("mock__start", { argv: ["sh", "probe.sh"] }));
    await agent.client.listTools();
    const held = await agent.run("git switch other");
    await gate.approve(held);
    expect(await agent.confirm(held)).toMatchObject({ exit_code: 0 });
    expect(await probe()).not.toContain("mcp");
    user("git switch -q main");
    expect(await probe()).not.toContain("mcp");
  });

  test("git does not record a hidden folder or file as deleted", async () => {
    const files = {
      ...FILES,
      "keys/k": "key\n",
      "token.txt": "token\n",
      "peek.sh": "cat keys/k token.txt 2>/dev/null; true\n",
    };
    const { connect, user, approve } = repository(project, { files, policy: 'paths.hide = ["keys", "token.txt"]' });
    const agent = await connect();
    for (const command of ["git add -A && git commit -qm x", "git commit -qam x", "git stash -q"]) {
      const held = await agent.run(`echo more >> lib/a.txt; ${command}`);
      expect(held.reason, command).toContain("keys/k, token.txt");
      expect(await approve(agent, held), command).toMatchObject({ exit_code: 0 });
    }
    expect(user("git diff --name-only first stash")).toBe("lib/a.txt\n");
    const unasked = await agent.run("echo more >> lib/a.txt; git add lib && git commit -qm x && sh peek.sh");
    expect(unasked).toMatchObject({ exit_code: 0, output: "" });
  });

  test("git under an upstream server asks too, and then completes", async () => {
    const gate = proxiedProject({ upstream: { mock: stdio(MOCK) } }, { files: FILES });
    execFileSync("sh", ["-c", HISTORY], { cwd: gate.workspace, env: gate.env });
    const agent = await gate.connect();
    const held = await agent.json("mock__start", { argv: ["git", "switch", "other"] });
    expect(held).toMatchObject({ status: "needs_approval", rule: "git.protected-files" });
    await gate.approve(held);
    await agent.collect(held);
    expect(gate.git("status", "--short", "--branch", "-uno")).toBe("## other\n");
    expect(JSON.stringify(await agent.json("mock__start", { argv: ["sh", "probe.sh"] }))).not.toContain("mcp");
  });

  test("a worktree that the sandbox hides is not pruned, and a deleted one is", async () => {
    const { connect, user, workspace } = repository(project);
    const { run } = await connect();
    await run("true");
    const [kept, deleted] = ["kept", "deleted"].map((name) => join(scratchFolder(), name));
    user(`git worktree add -q ${kept} other; git worktree add -q ${deleted} plain`);
    rmSync(deleted, { recursive: true });
    expect(await run("git worktree prune && git -c gc.worktreePruneExpire=1.second.ago gc -q")).toMatchObject({
      exit_code: 0,
    });
    expect((await run("git worktree remove kept")).output).toContain("outside ptygate's sandbox");
    expect(readdirSync(join(workspace, ".git/worktrees"))).toEqual(["kept"]);
    expect(user("git worktree list")).not.toContain("locked");
  });
});
