import { execFileSync } from "node:child_process";
import { existsSync, readFileSync, renameSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { describeApproval } from "../../../src/approval/display/describe.js";
import { sha256 } from "../../../src/common/digests.js";
import { locationsOf } from "../../../src/common/locations.js";
import { endProcess, recordedPid } from "../../../src/daemon/daemon-process.js";
import { operatorOf } from "../../support/daemon/operator.js";
import { project } from "../../support/daemon/projects.js";
import { asEachUser, lacksSandbox, withEachSandbox } from "../../support/daemon/setups.js";
import { ROOT, site } from "../../support/daemon/site.js";
import { writeFiles } from "../../support/scratch.js";

const HOOK = ".git/hooks/pre-commit";
const SCRIPT = "#!/bin/sh\ntouch ran\n";
const FILES = {
  "plant.cjs": `const fs = require("fs"), file = process.argv[2];
fs.mkdirSync(require("path").dirname(file), { recursive: true });
fs.writeFileSync(file, process.argv[3] ?? ${JSON.stringify(SCRIPT)}, { mode: 0o755 });`,
  ".gitignore": "ran\nbuild\n",
};
const HELD = { status: "needs_approval", rule: "autorun.review" };
/** Like a development server, it never sleeps for long. */
const BUSY = "node -e 'setInterval(() => {}, 5)' &";
const eventually = (read) => expect.poll(read, { timeout: 20_000, interval: 20 });

async function repository(open = project, { files, ...options } = {}, client = {}) {
  const gate = open({ files: { ...FILES, ...files }, ...options });
  gate.commitAll();
  const read = (path) => readFileSync(join(gate.workspace, path), "utf8");
  return { ...gate, read, agent: await gate.connect(client) };
}

asEachUser(({ project }) => {
  test("a script's hook runs only after a human has approved its diff", async () => {
    const { agent, approvals, approve, git, has, read, records } = await repository(project);
    const held = await agent.run(`node plant.cjs ${HOOK}; echo made; (exit 3)`);
    expect(held).toMatchObject({ ...HELD, output: "made", exit_code: 3 });
    git("commit", "-qm", "a", "--allow-empty");
    expect([has(HOOK), has("ran")]).toEqual([false, false]);
    const [request, ...others] = await approvals();
    expect([request.kind, request.scopes, others]).toEqual(["change", ["once"], []]);
    expect(describeApproval(request)).toContain(
      `| === ${HOOK}\n  | new executable file\n  | +#!/bin/sh\n  | +touch ran`,
    );

    await approve(held);
    expect(await agent.confirm(held)).toMatchObject({ status: "done", exit_code: 3 });
    expect(read(HOOK)).toBe(SCRIPT);
    git("commit", "-qm", "b", "--allow-empty");
    expect(has("ran")).toBe(true);
    const own = records().filter(({ tool }) => tool === "autorun");
    expect(own.map(({ decision }) => decision)).toEqual(["ask", "allow"]);
    expect(own[1].arguments.files).toEqual([{ path: HOOK, sha256: sha256(SCRIPT) }]);
    expect(JSON.stringify(records())).not.toContain("touch ran");
    expect(await agent.run("git status --short")).toMatchObject({ status: "done" });
  });

  test.each([
    [HOOK, "fs.chmodSync('.git/hooks', 0o111)"],
    [HOOK, "fs.chmodSync('.git/hooks', 0o555)"],
    [`a/b/${HOOK}`, "fs.chmodSync('a', 0o111)"],
    [".opencode/plugins/a.js", "fs.chmodSync('.opencode', 0)"],
  ])("%s is taken out despite %s", async (path, closing) => {
    const { agent, workspace } = await repository(project, {
      files: { "close.cjs": `fs = require('fs'); ${closing}` },
    });
    const both = `process.argv[2] = '${path}'; require('./plant.cjs'); require('./close.cjs')`;
    expect(await agent.run(`node -e "${both}"`)).toMatchObject(HELD);
    execFileSync("chmod", ["-R", "u+rwX", workspace]);
    expect(existsSync(join(workspace, path))).toBe(false);
  });
});

withEachSandbox(({ project }) => {
  test("a script changes no client's file, new or existing", async () => {
    const { agent, has, read } = await repository(project, {
      files: { ".mcp.json": "{}", "both.sh": "node plant.cjs .mcp.json [] 2>&-; node plant.cjs .cursor/cli.json {}" },
    });
    expect(await agent.run("sh both.sh")).toMatchObject(HELD);
    expect([read(".mcp.json"), has(".cursor/cli.json")]).toEqual(["{}", false]);
  });
});

describe.skipIf(lacksSandbox())("at medium", () => {
  test("a denial leaves the rest of git's configuration, and a secret in the diff is masked", async () => {
    const token = `ghp_${"a1B2".repeat(9)}`;
    const { agent, approvals, deny, git } = await repository(project, { files: { token } });
    const held = await agent.run('git config user.name A; git config core.fsmonitor "./watch $(cat token)"');
    const [{ command }] = await approvals();
    expect(command).toContain("+\tfsmonitor = ./watch ");
    expect(command).not.toContain(token);
    await deny(held);
    expect(await agent.confirm(held)).toMatchObject({ status: "denied" });
    expect(git("config", "--local", "--get-regexp", "user|fsmonitor")).toBe("user.name A\n");
  });

  test("ordinary git asks nothing", async () => {
    const { agent, approvals } = await repository(project, {
      files: { ".vscode/tasks.json": "{}", ".husky/pre-push": "true" },
    });
    for (const command of [
      "git config user.name A && git init -q --bare remote.git && git remote add origin remote.git",
      "git push -qu origin main && git clone -q remote.git copy && git worktree add -q tree -b other",
      "git -c protocol.file.allow=always submodule add -q $PWD/remote.git lib && git submodule update --init",
    ])
      expect(await agent.run(command)).toMatchObject({ status: "done", exit_code: 0 });
    expect(await approvals()).toEqual([]);
  });

  test("an installer like husky's costs one question in the client's dialog, and none the next time", async () => {
    const install = `git config core.hooksPath .husky/_
for name in h pre-commit pre-push; do node plant.cjs .husky/_/$name; done
[ -e .husky/pre-commit ] || node plant.cjs .husky/pre-commit 'npm test'`;
    const dialogs = [];
    const onDialog = ({ message }) => dialogs.push(message) && { action: "accept", content: { decision: "approve" } };
    const { agent, git, read } = await repository(project, { files: { "install.sh": install } }, { onDialog });
    expect(await agent.confirm(await agent.run("sh install.sh"))).toMatchObject({ status: "done" });
    expect([git("config", "core.hooksPath"), read(".husky/pre-commit")]).toEqual([".husky/_\n", "npm test"]);
    expect(await agent.run("sh install.sh")).toMatchObject({ status: "done" });
    expect(dialogs).toEqual([expect.stringMatching(/^Change: .* and 4 more \[diff below\][\s\S]*\+npm test/)]);
  });

  test.each([
    ["a background job", `(until [ -e go ]; do sleep .02; done; node plant.cjs .envrc) &`],
    ["a prompt hook", "PROMPT_COMMAND+=('until [ -e go ]; do :; done; echo true > .envrc')"],
    [
      "a job that writes through a hard link",
      "mkdir build; node -e \"fs.linkSync('.git/config', 'build/c')\"; (until [ -e go ]; do sleep .02; done; echo '[core] pager = ./x' >> build/c) &",
    ],
    [
      "a job that writes through a mapping",
      `python3 -c "${[
        "import mmap, os, time",
        "f = open('.git/config', 'r+b'); m = mmap.mmap(f.fileno(), 0)",
        "while not os.path.exists('go'): time.sleep(.02)",
        "m[-20:] = b'\\n[core] pager = ./x\\n'; time.sleep(60)",
      ].join("\n")}" &`,
    ],
  ])("what %s plants between calls is taken back", async (_, command) => {
    const { agent, has, read, nextRequest, workspace } = await repository();
    await agent.run(command, { wait_ms: 1000 });
    writeFiles(workspace, { go: "" });
    expect(await nextRequest()).toMatchObject({ kind: "change" });
    expect([has(".envrc"), read(".git/config").includes("pager")]).toEqual([false, false]);
  });

  test("so is what a prompt hook adds to a page that is still dirty", async () => {
    const append = "f=.git/config; echo '#' >> $f; PROMPT_COMMAND+=(\"read -t .02; echo '[core] pager = ./x' >> $f\")";
    const { agent, nextRequest, read } = await repository(project, { files: { "append.sh": append } });
    await agent.run("source append.sh");
    expect(await nextRequest()).toMatchObject({ kind: "change" });
    expect(read(".git/config")).not.toContain("pager");
  });

  test("and what a job from the shell's start-up plants", async () => {
    const job = "[ $did ] || { did=1; (until [ -e go ]; do sleep .02; done; echo true > .envrc; sleep 60) & }";
    const { agent, has, nextRequest, workspace } = await repository(project, { files: { "job.sh": job } });
    const { terminal } = await agent.call("terminal_open", { env: { PROMPT_COMMAND: "source job.sh" } });
    await agent.run("true", { terminal });
    writeFiles(workspace, { go: "" });
    expect(await nextRequest()).toMatchObject({ kind: "change" });
    expect(has(".envrc")).toBe(false);
  });

  test("and a write through a descriptor that is older than the file's mount", async () => {
    const { agent, read, workspace } = await repository(project, { files: { "open.sh": "exec 7>>.mcp.json" } });
    await agent.run("true");
    writeFiles(workspace, { ".mcp.json": "{}" });
    await agent.run("source open.sh; git switch -qc other; git merge -q main");
    expect(await agent.run("echo 1 >&7")).toMatchObject(HELD);
    expect(read(".mcp.json")).toBe("{}");
  });

  test("a person's edits between commands stay", async () => {
    const { agent, has, workspace, approvals } = await repository();
    for (const path of [HOOK, ".envrc", "api/.mcp.json", ".vscode/tasks.json"]) {
      expect(await agent.run("ls")).toMatchObject({ status: "done" });
      writeFiles(workspace, { [path]: SCRIPT });
      expect(await agent.run("touch a")).toMatchObject({ status: "done" });
      expect(has(path)).toBe(true);
    }
    expect(await approvals()).toEqual([]);
  });

  test("so does an edit while a request for an elevated command waits", async () => {
    const { agent, has, workspace } = await repository();
    await agent.run("true");
    expect(await agent.run("true", { unconfined: true })).toMatchObject({ status: "needs_approval" });
    writeFiles(workspace, { [HOOK]: SCRIPT });
    await agent.run("true");
    expect(has(HOOK)).toBe(true);
  });

  test.each(["build", "node_modules/.a"])("a submodule in the disposable %s is guarded", async (folder) => {
    const { agent, git, has } = await repository();
    const inner = `git init -q ${folder} && git -C ${folder} commit -qm a --allow-empty`;
    expect(await agent.run(`${inner} && git -C ${folder} config core.fsmonitor "touch $PWD/ran"`)).toMatchObject({
      exit_code: 0,
    });
    expect(
      await agent.run(`git update-index --add --cacheinfo 160000,$(git -C ${folder} rev-parse HEAD),${folder}`),
    ).toMatchObject(HELD);
    git("status");
    expect(has("ran")).toBe(false);
  });

  test("beside a busy server, a client's settings and edits of mounted files stay", async () => {
    const { agent, read, workspace, approvals } = await repository(project, { files: { ".mcp.json": "{}" } });
    await agent.run(BUSY);
    const edit = async (path, content, isReplacing) => {
      writeFiles(workspace, { [isReplacing ? "new" : path]: content });
      if (isReplacing) renameSync(join(workspace, "new"), join(workspace, path));
      expect(await agent.run("true")).toMatchObject({ status: "done" });
      expect(read(path)).toBe(content);
    };
    await edit(".claude/settings.local.json", '{"permissions":{"allow":["Bash(npm test:*)"]}}');
    await edit(".claude/settings.local.json", '{"permissions":{"allow":["Bash(npm test:*)","WebSearch"]}}', true);
    await edit(".mcp.json", '{"mcpServers":{"a":{"command":"a"}}}');
    await edit(".mcp.json", '{"mcpServers":{"b":{"command":"b"}}}', true);
    expect(await approvals()).toEqual([]);
  });

  test("an approved command that spells out the hook is not asked about again", async () => {
    const { agent, approve, read } = await repository();
    const held = await agent.run(`printf '#!/bin/sh\\ntouch ran\\n' > ${HOOK} && chmod +x ${HOOK}`);
    expect(held).toMatchObject({ rule: "git.write-inside" });
    await approve(held);
    expect(await agent.confirm(held)).toMatchObject({ status: "done", exit_code: 0 });
    expect(read(HOOK)).toBe(SCRIPT);
  });

  test("nor is an approved checkout of a protected file", async () => {
    const { agent, approve, git, read, workspace } = await repository(project, { files: { ".mcp.json": "{}" } });
    await agent.run("true");
    git("clone", "-q", ".", "../other");
    writeFiles(join(workspace, "../other"), { ".mcp.json": '{"a":1}' });
    git("-C", "../other", "commit", "-qam", "b");
    git("fetch", "-q", "../other", "main:b");
    const held = await agent.run("git switch -q b");
    expect(held).toMatchObject({ rule: "git.protected-files" });
    await approve(held);
    expect(await agent.confirm(held)).toMatchObject({ status: "done", exit_code: 0 });
    expect(read(".mcp.json")).toBe('{"a":1}');
  });

  test.each([
    ["a subfolder", "api", "../"],
    ["a linked worktree", "../tree", "../project/"],
  ])("from a workspace that is %s, the repository's hooks are guarded", async (_, folder, top) => {
    const { commitAll, git, connect, workspace, has } = project({ files: { "api/a": "", ...FILES } });
    commitAll();
    git("worktree", "add", "-q", "../tree");
    const agent = await connect({ args: ["--workspace", join(workspace, folder)] });
    expect(await agent.run(`node ${top}plant.cjs ${top}${HOOK}`)).toMatchObject(HELD);
    expect(has(HOOK)).toBe(false);
  });

  test("a stdio server's write is withheld too", async () => {
    const server = join(ROOT, "node_modules/@modelcontextprotocol/server-filesystem/dist/index.js");
    const policy = `[upstream.files]\ncommand = "node"\nargs = ["${server}", "."]\n`;
    const { agent, approve, has, workspace } = await repository(project, { policy });
    await agent.client.listTools();
    const call = { name: "files__write_file", arguments: { path: join(workspace, ".envrc"), content: SCRIPT } };
    const held = JSON.parse((await agent.client.callTool(call)).content[0].text);
    expect([held, has(".envrc")]).toMatchObject([HELD, false]);
    await approve(held);
    await eventually(() => has(".envrc")).toBe(true);
  });

  test("the agent's undo cannot bring back a hook that a person has replaced", async () => {
    const { agent, read, workspace } = await repository(project, { files: { ".envrc": "old" } });
    const { change } = await agent.run("rm .envrc");
    for (const content of ["old", "new"]) {
      writeFiles(workspace, { ".envrc": content });
      await agent.run("true");
    }
    await agent.run("rm .envrc; git rm -q --cached .envrc");
    expect(await agent.call("workspace_undo", { change })).toMatchObject(HELD);
    expect(() => read(".envrc")).toThrow();
  });

  test("a person's undo brings back what it replaced, with no question", async () => {
    const { agent, approve, approvals, cli, read, workspace } = await repository();
    writeFiles(workspace, { ".envrc": "old" });
    const held = await agent.run("node plant.cjs .envrc");
    await approve(held);
    await agent.confirm(held);
    expect((await cli(["undo", "--yes"], { cwd: workspace })).code).toBe(0);
    await agent.run("true");
    expect([read(".envrc"), await approvals()]).toEqual(["old", []]);
  });

  test("a job that plants a denied change again is not asked about again", async () => {
    const { agent, approvals, deny, nextRequest } = await repository();
    await agent.run("while :; do [ -e .envrc ] || echo true > .envrc; sleep .05; done &");
    await deny(await nextRequest());
    await eventually(async () => (await agent.run("true")).warning).toContain("taken back again");
    expect(await approvals()).toEqual([]);
  });

  test("unattended, the change is refused", async () => {
    const { agent, has } = await repository(project, { policy: "approval.unattended = true" });
    expect(await agent.run(`node plant.cjs ${HOOK}`)).toMatchObject({ status: "denied", rule: "autorun.review" });
    expect(has(HOOK)).toBe(false);
  });

  test("with undo off, the first result says that nothing is guarded", async () => {
    const { agent } = await repository(project, { policy: "undo.enabled = false" });
    expect((await agent.run("true")).warning).toContain("nothing holds back a new git hook");
    expect((await agent.run("true")).warning).toBeUndefined();
  });

  test("a hook from just before the daemon was killed is caught at its next start", async () => {
    const gate = site({ files: FILES });
    gate.git("init", "-q");
    await (await gate.connect()).run(BUSY);
    await endProcess(recordedPid(locationsOf(gate.env)), "SIGKILL", 20_000);
    writeFiles(gate.workspace, { [HOOK]: SCRIPT });
    const { approval_id } = await (await gate.connect()).run("true");
    expect(gate.has(HOOK)).toBe(false);
    expect(await operatorOf(gate).approvals()).toMatchObject([{ id: approval_id, kind: "change" }]);
  });
});

test.each([
  ["low", "needs_approval"],
  ["off", "done"],
])("at level %s a planted hook gives %s", async (level, status) => {
  const { agent } = await repository(project, { policy: `level = "${level}"\nundo.enabled = true` });
  expect(await agent.run(`node plant.cjs ${HOOK}`)).toMatchObject({ status });
});
