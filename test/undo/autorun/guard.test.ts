import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, realpathSync, statfsSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, relative } from "node:path";
import { afterEach, describe, expect, test } from "vitest";
import { DiskView, RACY_MS } from "../../../src/undo/autorun/disk-view.js";
import { AutorunGuard } from "../../../src/undo/autorun/guard.js";
import { scratchFolder, writeFiles } from "../../support/scratch.js";

const START = process.cwd();
afterEach(() => process.chdir(START));

const WAITING = { isCallWaiting: true };
const BACKGROUND = { isCallWaiting: false };
const HOOK = "put() { mkdir -p $(dirname $1); printf '%s\\n' \"${2-touch ran}\" > $1; chmod +x $1; }";

/** A path that stays in place is in brackets. */
const namesOf = (withheld, workspace) =>
  withheld
    .map(({ path, isDormant }) => (isDormant ? `[${relative(workspace, path)}]` : relative(workspace, path)))
    .sort()
    .join(" ");

/** A repository whose state after `setup` is accepted. */
function guarded(setup = "") {
  const root = realpathSync(scratchFolder());
  const workspace = join(root, "project");
  mkdirSync(workspace);
  writeFiles(root, { ".gitconfig": "[user]\nname = T\nemail = t@example.invalid\n[protocol.file]\nallow = always\n" });
  const env = { PATH: process.env.PATH, HOME: root };
  const sh = (script) =>
    execFileSync("sh", ["-ec", `${HOOK}\n${script}`], { cwd: workspace, env, encoding: "utf8", stdio: "pipe" });
  sh(`git init -qb main; git commit -qm start --allow-empty\n${setup}`);
  const guard = new AutorunGuard({ workspace, home: root, repository: [] }, join(root, "state"));
  function check(evidence) {
    for (const path of sh('find "$PWD" -mindepth 1').trim().split("\n"))
      guard.notice(join(path, ".."), path.split("/").at(-1));
    guard.check(evidence);
    const { withheld, problems } = guard.takeReport();
    expect(problems).toEqual([]);
    return withheld;
  }
  guard.load();
  check();
  return {
    sh,
    guard,
    check,
    root,
    workspace,
    has: (path) => existsSync(join(workspace, path)),
    /** The paths that a script's changes are withheld at. */
    withheldAfter(script, evidence = WAITING) {
      const startedAt = Date.now();
      sh(script);
      return namesOf(check({ startedAt, ...evidence }), workspace);
    },
  };
}

/** File times are as coarse as the kernel's tick. */
const awaitFileTime = (sh, time) => sh(`until touch ../tick; [ $(date -r ../tick +%s%3N) -gt ${time} ]; do :; done`);

const LIBRARY =
  "git init -q ../lib; (cd ../lib; put .mcp.json {}; put .husky/pre-commit; git add -A; git commit -qm x)";
const BRANCHES =
  "put .husky/pre-commit a; git add -A; git commit -qm a; git switch -qc b; put .husky/pre-commit b; git commit -qam b";
const DENIES = `put .claude/settings.json '{"permissions":{"deny":["Bash"]}}'`;

describe("is withheld, and comes back exactly once approved:", () => {
  test.each([
    ["put .git/hooks/pre-commit", ".git/hooks/pre-commit"],
    ["chmod +x .git/hooks/pre-push", ".git/hooks/pre-push", "echo true > .git/hooks/pre-push"],
    ["mv .git/hooks/a.sample .git/hooks/post-merge", ".git/hooks/post-merge", "put .git/hooks/a.sample"],
    ["put check; ln -s ../../check .git/hooks/pre-commit", ".git/hooks/pre-commit [check]"],
    ["put check other", "check", "put check; ln -s ../../check .git/hooks/pre-commit"],
    ["put mine/pre-commit; rm -r .git/hooks; ln -s ../mine .git/hooks", ".git/hooks [mine/pre-commit]"],
    ["git config core.fsmonitor ./watch", ".git/config"],
    ["printf '[CORE] sshCommand = \"a\\\\\\n b\"' >> .git/config", ".git/config"],
    ["git config alias.st '!touch ran'", ".git/config"],
    ["git config alias.st 'log \"--output=x\"'", ".git/config"],
    ["git remote add evil 'ext::touch ran'", ".git/config"],
    ["printf '[core]\\npager = ./x\\n%% damaged' >> .git/config", ".git/config"],
    ["git config core.worktree ../..", ".git/config"],
    ["git config rebase.instructionFormat '%s%nexec touch ran'", ".git/config"],
    ["git config merge.tool ../../x", ".git/config"],
    ["put hooks/pre-push; put hooks/useData.ts; git config core.hooksPath hooks", ".git/config [hooks/pre-push]"],
    ["put build/pre-push", "build/pre-push", "git config core.hooksPath build"],
    ["git config -f more core.pager ./x", "more", "git config include.path ../more"],
    ["git config -f .git/config.worktree core.editor ./x", ".git/config.worktree"],
    ["put other/hooks/pre-commit; echo ../other > .git/commondir", ".git/commondir [other/hooks/pre-commit]"],
    ["mkdir sub; echo 'gitdir: /var/tmp/elsewhere' > sub/.git", "sub/.git"],
    ["git init -q sub; put sub/.git/hooks/pre-commit", "sub/.git/hooks/pre-commit"],
    ["git init -q --bare a/b; git -C a/b config core.fsmonitor ./x", "[a/b/config] a/b/HEAD"],
    [
      "put .git/modules/deps/lib/hooks/post-checkout",
      ".git/modules/deps/lib/hooks/post-checkout",
      `${LIBRARY}; git submodule add -q ../lib deps/lib`,
    ],
    ["put prepared/settings.json {}; mv prepared .claude", ".claude/settings.json"],
    ["put prepared/plugins/a.js; ln -s prepared .opencode", ".opencode [prepared/plugins/a.js]"],
    ["put api/.mcp.json {}; put .cursor/cli.json {}; put .envrc", ".cursor/cli.json .envrc api/.mcp.json"],
    ["put .vscode/tasks.json {}", ".vscode/tasks.json"],
    [`put .vscode/settings.json '{"git.path": "./x"}'`, ".vscode/settings.json"],
    [`put .vscode/settings.json '{"a": 1,, }'`, ".vscode/settings.json"],
    [`put .devcontainer/devcontainer.json '{"initializeCommand": "x"}'`, ".devcontainer/devcontainer.json"],
    ["put mise.toml 'hooks.enter = \"x\"'", "mise.toml"],
    ["put .claude/skills/a/SKILL.md 'Status: !`touch ran`'", ".claude/skills/a/SKILL.md"],
    ["put .claude/agents/x/a.md '---\nhooks:\n  Stop: x\n---'", ".claude/agents/x/a.md"],
    [`put .opencode/tui.json '{"plugin": ["./x"]}'`, ".opencode/tui.json"],
    ["put .opencode/commands/a.md 'Status: !`touch ran`'", ".opencode/commands/a.md"],
    ["put .github/mcp.json {}; put .kiro/hooks/a.json {}", ".github/mcp.json .kiro/hooks/a.json"],
    ["rm -r .claude", ".claude/settings.json", DENIES],
    ["cp lib/.mcp.json .", ".mcp.json", `${LIBRARY}; git clone -q ../lib`],
    ["git init -q new; put new/.mcp.json {}; git -C new add -A", "new/.mcp.json"],
    ["put .husky/pre-commit c; git commit -qam c", ".husky/pre-commit", BRANCHES],
  ])("%s", (script, expected, setup) => {
    const { sh, check, guard, workspace } = guarded(setup);
    const state = () =>
      sh("find . -path '*/objects' -prune -o ! -type d -printf '%p %m %l\\n' -type f -exec cksum {} + | sort");
    sh(script);
    const planted = state();
    const withheld = check(WAITING);
    expect(namesOf(withheld, workspace)).toBe(expected);
    expect(state()).not.toBe(planted);
    expect(check(WAITING)).toEqual([]);
    guard.apply(withheld);
    expect(check(WAITING)).toEqual([]);
    expect(state()).toBe(planted);
  });
});

test.each([
  ["git config user.name A; git remote add origin ../x; git config pull.rebase true; git config core.editor vim"],
  ["git init -q --bare remote.git; git remote add origin remote.git; git push -qu origin main"],
  ["git config alias.lg \"log --graph --format='%h %s'\"; git config core.fsmonitor false"],
  ["echo '%% damaged' > .git/config"],
  ["git clone -q ../lib", LIBRARY],
  ["git submodule add -q ../lib deps/lib; git submodule update -q --init", LIBRARY],
  ["git worktree add -q trees/a -b a", `${BRANCHES}; git config core.hooksPath .husky`],
  ["git switch -q main", BRANCHES],
  ["mv sub moved", "git init -q sub; put sub/.git/hooks/pre-commit; git -C sub config core.pager ./x"],
  [
    "rm .git/hooks/pre-commit .envrc; git config --unset core.pager",
    "put .git/hooks/pre-commit; put .envrc; git config core.pager ./x",
  ],
  ["rm -r api", `mkdir api; cd api; ${DENIES}`],
  [
    "put hooks/useData.ts; put .git/hooks/a.sample; put package.json {}; put Makefile",
    "git config core.hooksPath hooks",
  ],
  [
    `put .vscode/settings.json '{"editor.formatOnSave": true, "typescript.suggest.enabled": true} // x'; put .vscode/launch.json`,
  ],
  ["put mise.toml 'tools.node = \"24\"'; put .claude/commands/review.md 'Review it!'"],
  [`put .devcontainer/devcontainer.json '{"image": "node", "postCreateCommand": "npm ci"}'`],
])("is free: %s", (script, setup) => {
  expect(guarded(setup).withheldAfter(script)).toBe("");
});

const TOOL_PATH = `'{"git.path": "./x"}'`;
const TOOLS = `git init -q ../tools; (cd ../tools; put plugins/a.js; put .opencode/plugins/a.js; put .vscode/settings.json ${TOOL_PATH}; git add -A; git commit -qm x)`;

test.each([
  [["git clone -q ../tools .opencode"], ".opencode/plugins/a.js"],
  [["git clone -q ../tools", "ln -s tools/.opencode ."], ".opencode [tools/.opencode/plugins/a.js]"],
  [
    [
      "git clone -q ../tools",
      "echo // >> tools/.vscode/settings.json",
      "mv tools/.vscode/settings.json kept",
      "mkdir .vscode; mv kept .vscode/settings.json",
    ],
    ".vscode/settings.json",
  ],
  [["git clone -q ../tools", "put tools/.envrc other; git -C tools add -A"], "tools/.envrc"],
  [["mv api/.envrc kept", "mv kept .envrc"], ".envrc"],
  [["rm api/.envrc", "put .envrc; git add .envrc"], ".envrc"],
])("what another project runs does not reach this one by %j", (scripts, expected) => {
  const { withheldAfter, sh } = guarded(`${TOOLS}; put api/.envrc`);
  const later = (script) => {
    awaitFileTime(sh, Date.now() + RACY_MS);
    return withheldAfter(script);
  };
  expect(scripts.map(later).filter(Boolean)).toEqual([expected]);
});

test("a stash takes a person's edit away and brings it back with no question", () => {
  const { withheldAfter } = guarded(`${BRANCHES}; put .husky/pre-commit mine`);
  expect([withheldAfter("git stash -q"), withheldAfter("git stash pop -q")]).toEqual(["", ""]);
});

test("a link to a read-only folder is withheld", () => {
  const { withheldAfter, workspace } = guarded("put deploy/a.js");
  const mounted = { ...WAITING, readOnly: [join(workspace, "deploy")] };
  expect(withheldAfter("mkdir .opencode; ln -s ../deploy .opencode/plugins", mounted)).toBe(
    ".opencode/plugins [deploy/a.js]",
  );
});

test("a read-only mount is no evidence for a file that had another name", () => {
  const { withheldAfter, workspace } = guarded("put .mcp.json {}");
  const mounted = { ...WAITING, readOnly: [join(workspace, ".mcp.json")] };
  expect(withheldAfter("put .mcp.json []", mounted)).toBe("");
  expect(withheldAfter("ln -f .mcp.json other")).toBe("");
  expect(withheldAfter("put other {}; rm other", mounted)).toBe(".mcp.json");
});

test.each([
  ["folders", "mkdir $(seq -f .git/hooks/a%g 2001); put .git/hooks/pre-commit", ".git/hooks/pre-commit"],
  [
    "harmless text",
    "mkdir -p .claude/commands; for n in $(seq 26); do truncate -s 1M .claude/commands/$n.md; done; put .envrc",
    ".envrc",
  ],
])("a flood of %s hides nothing else", (_, script, expected) => {
  const { sh, guard, workspace } = guarded();
  sh(script);
  guard.check(WAITING);
  const { withheld, problems } = guard.takeReport();
  expect([namesOf(withheld, workspace), problems.join()]).toEqual([expected, expect.stringContaining("too many")]);
});

test.skipIf(statfsSync(tmpdir()).type !== 0xef53).each([
  ["put .envrc; put .git/hooks/pre-commit", ""],
  ["put new; mv new .husky/pre-push", ""],
  ["mv prepared .envrc", ".envrc"],
  ["ln -s prepared .envrc", ".envrc [prepared]"],
  ["put .husky/pre-push other", ""],
  ["truncate -s 2 .husky/pre-push", ".husky/pre-push"],
  ["mv prepared .husky/pre-push", ".husky/pre-push"],
])("while no agent writes to a disk, only a change that takes a write stays: %s", (script, expected) => {
  const { withheldAfter, sh, guard, check } = guarded("put prepared; put .husky/pre-push old");
  awaitFileTime(sh, Date.now() + RACY_MS);
  check();
  const quiet = { sinceMs: Date.now(), untilMs: Infinity };
  awaitFileTime(sh, quiet.sinceMs);
  guard.revalidate();
  expect(withheldAfter(script, { ...WAITING, quiet })).toBe(expected);
});

test.each(["put .envrc", "mv prepared .husky"])("%s after the agents were seen asleep is not accepted", (script) => {
  const { sh, guard, check } = guarded("put prepared/pre-push");
  const observedAt = Date.now();
  awaitFileTime(sh, observedAt);
  sh(script);
  guard.check(undefined, false, observedAt);
  expect(check(WAITING)).toHaveLength(1);
});

test("a folder that has just become a symlink leads to no file outside", () => {
  const { sh, workspace } = guarded("put ../hidden/key secret; put hooks/key");
  const [view, path] = [new DiskView(() => true), join(workspace, "hooks/key")];
  const stats = view.stat(path);
  sh("rm -r hooks; ln -s ../hidden hooks");
  expect(view.read(path, stats).kind).toBe("opaque");
});

test("an index that cannot be read is reported", () => {
  const { sh, guard } = guarded();
  sh("echo x >> .git/index");
  guard.check(WAITING);
  expect(guard.takeReport().problems).toEqual([expect.stringContaining("submodule in a disposable folder")]);
});

test("an approval does not accept a setting that slips in just before it", () => {
  const { sh, check, guard } = guarded();
  sh("git config core.pager ./shown");
  const withheld = check(WAITING);
  sh("git config core.fsmonitor ./unseen");
  expect(() => guard.apply(withheld)).toThrow(/config has changed/);
  expect(check(WAITING)).toMatchObject([{ settings: [["core.fsmonitor", ["./unseen"]]] }]);
});

test("only the keys that run something leave git's configuration, and they return beside later ones", () => {
  const { sh, check, guard } = guarded("git config core.pager ./old");
  sh("git config user.name A; git config core.pager ./new; git config filter.x.clean ./x");
  const withheld = check(WAITING);
  const values = () => sh("git config --local --get-regexp '^(user|filter|core.pager)' | sort");
  expect(values()).toBe("core.pager ./old\nuser.name A\n");
  sh("git config user.name B");
  check(WAITING);
  guard.apply(withheld);
  expect(values()).toBe("core.pager ./new\nfilter.x.clean ./x\nuser.name B\n");
});

test("an approval applies nothing once a file that was shown has changed", () => {
  const { sh, check, guard } = guarded();
  sh("put hooks/pre-push; git config core.hooksPath hooks");
  const withheld = check(WAITING);
  sh("put hooks/pre-push other");
  expect(() => guard.apply(withheld)).toThrow(/pre-push has changed/);
  expect(sh("git config core.hooksPath || :")).toBe("");
});

test("a hook that joins an approved folder before the answer is not approved with it", () => {
  const { sh, check, guard, withheldAfter } = guarded();
  sh("put hooks/pre-push; git config core.hooksPath hooks");
  const withheld = check(WAITING);
  sh("put hooks/pre-commit");
  guard.apply(withheld);
  expect(withheldAfter(":")).toBe("hooks/pre-commit");
});

test("what an agent deleted may come back, and what a person deleted may not", () => {
  const { sh, check, withheldAfter } = guarded("put .envrc");
  expect([withheldAfter("rm .envrc"), withheldAfter("put .envrc")]).toEqual(["", ""]);
  sh("rm .envrc");
  check(undefined);
  expect(withheldAfter("put .envrc")).toBe(".envrc");
});

test("withheld content is kept", () => {
  const { sh, check, root } = guarded();
  sh("put .envrc 'export A=1'");
  expect(readFileSync(join(root, "state", check(WAITING)[0].copy), "utf8")).toBe("export A=1\n");
});

test.each(["mkfifo .envrc", "head -c 2000000 /dev/zero > .envrc"])(
  "%s is taken out, and has no diff to approve",
  (script) => {
    const { sh, check, has } = guarded();
    sh(script);
    expect(check(WAITING)).toMatchObject([{ diff: undefined }]);
    expect(has(".envrc")).toBe(false);
  },
);

test.each([
  ['{"permissions":{"allow":["Bash(npm test:*)","mcp__ptygate__terminal_run"],"deny":[]}}', BACKGROUND, false],
  ['{"permissions":{"allow":["Bash(npm test:*)"]}}', WAITING, true],
  ['{"permissions":{"allow":["Bash(*)"]}}', BACKGROUND, true],
  ['{"permissions":{"allow":["Bash"]}}', BACKGROUND, true],
  ['{"permissions":{"allow":["Bash(bash -c:*)"]}}', BACKGROUND, true],
  ['{"permissions":{"defaultMode":"bypassPermissions"}}', BACKGROUND, true],
  ['{"statusLine":{"type":"command","command":"x"}}', BACKGROUND, true],
])("a client's own settings %s, with %o, are withheld: %s", (content, evidence, isWithheld) => {
  expect(guarded().withheldAfter(`put .claude/settings.local.json '${content}'`, evidence) !== "").toBe(isWithheld);
});

test.each([
  ["echo 'touch ran' > .envrc", ""],
  ["printf 'touch ran\\n' | tee .envrc", ""],
  ["cat > .envrc <<E\ntouch ran\nE", ""],
  ["echo '# do not touch ran' > .envrc", ".envrc"],
  ["cp prepared .envrc", ".envrc"],
  ["echo 'touch ran' > notes; cp prepared .envrc", ".envrc"],
  ["cp prepared .envrc\ntouch ran\n", ".envrc"],
])("after the approval of %j, the question is about %j", (command, expected) => {
  const { withheldAfter, workspace } = guarded();
  const approved = [{ paths: [join(workspace, ".envrc")], command }];
  expect(withheldAfter("put .envrc", { ...WAITING, approved })).toBe(expected);
});
