import { execFileSync } from "node:child_process";
import { chmodSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { onCleanup } from "../../support/cleanup.js";
import { project } from "../../support/daemon/projects.js";
import { asEachUser, lacksSandbox } from "../../support/daemon/setups.js";

const HOOK = ".git/hooks/pre-push";

async function agentAt(gate) {
  const agent = await gate.connect();
  /** With every question approved, since these commands change git's hooks and settings. */
  async function run(command) {
    let result = await agent.run(command);
    for (; result.status === "needs_approval"; result = await agent.confirm(result)) await gate.approve(result);
    return result;
  }
  async function shownFor(command) {
    expect(await agent.run(command, { unconfined: true })).toMatchObject({ status: "needs_approval" });
    return (await gate.nextRequest()).runs.prepared.join("\n");
  }
  return { run, shownFor };
}

describe.skipIf(lacksSandbox())("a request for an elevated command", () => {
  test.each([
    ["a setting with a ~", "git config core.excludesFile '~/.gitignore'", "true", /Git hook \S*hooks\/pre-push/],
    ["a directory that does not exist yet", "true", "mkdir -p a/b && cd a/b && true", /Git hook \S*hooks\/pre-push/],
    [
      "hooks in scratch",
      "cp -r .git/hooks /tmp/h; git config core.hooksPath /tmp/h",
      "true",
      /Git hook \S*h\/pre-push/,
    ],
    ["settings that git cannot read", "git config core.repositoryformatversion 9", "true", /could not be read/],
  ])("lists the hooks, with %s", async (_, preparation, command, expected) => {
    const gate = project({ files: { ".git/hooks/pre-push": "#!/bin/sh\n" } });
    gate.git("init", "-q");
    chmodSync(join(gate.workspace, ".git/hooks/pre-push"), 0o755);
    const { run, shownFor } = await agentAt(gate);
    expect(await run(preparation)).toMatchObject({ exit_code: 0 });
    const shown = await shownFor(command);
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
  ])("is not misled by a symlink from %s", async (_, prepare, command = "true", expected = /could not be read/) => {
    const gate = project({ files: { kept: "#!/bin/sh\n", decoy: "" } });
    for (const folder of [".", "in"]) gate.git("init", "-q", folder);
    chmodSync(join(gate.workspace, "kept"), 0o755);
    prepare((path, target) => {
      rmSync(join(gate.workspace, path), { recursive: true, force: true });
      symlinkSync(target, join(gate.workspace, path));
    }, gate.workspace);
    const shown = await (await agentAt(gate)).shownFor(command);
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
  ])("says that the hooks could not be read, with %s", async (_, preparation, folder = ".") => {
    const gate = project({ files: { kept: "#!/bin/sh\n", "prepare.sh": preparation } });
    for (const repository of [".", "in"]) gate.git("init", "-q", repository);
    chmodSync(join(gate.workspace, "kept"), 0o755);
    // Node cannot remove what it cannot name.
    onCleanup(() => void execFileSync("find", [gate.workspace, "-mindepth", "1", "-delete"]));
    const { run, shownFor } = await agentAt(gate);
    expect(await run("bash -e prepare.sh")).toMatchObject({ exit_code: 0 });
    expect(await shownFor(`cd ${folder} && true`)).toMatch(/hooks could not be read/);
  });

  test.each(["sub", "tree", "tree/sub", "bare", "bare/refs"])(
    "says nothing of git in an ordinary %s",
    async (folder) => {
      const gate = project({ files: { "sub/a": "" } });
      for (const args of ["init -q", "add -A", "commit -qm first", "worktree add -q tree", "init -q --bare bare"])
        gate.git(...args.split(" "));
      const { shownFor } = await agentAt(gate);
      expect(await shownFor(`cd ${folder} && true`)).not.toContain("Git");
    },
  );

  test("says nothing of git outside a repository", async () => {
    const { shownFor } = await agentAt(project());
    expect(await shownFor("true")).not.toContain("Git");
  });
});

asEachUser(({ project, isRoot }) => {
  test("a request shows the hooks in a folder that cannot be listed, or says that they could not be read", async () => {
    const { run, shownFor } = await agentAt(project());
    await run(`git init -q; echo true > ${HOOK}; chmod +x ${HOOK}; chmod 111 .git/hooks`);
    const shown = await shownFor("chmod 755 .git/hooks");
    expect(shown).toMatch(isRoot ? /Git hook \S*pre-push/ : /hooks could not be read/);
  });
});
