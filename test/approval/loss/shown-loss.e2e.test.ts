import { execFileSync } from "node:child_process";
import { lstatSync, readdirSync, readFileSync, rmSync, symlinkSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { describeApproval } from "../../../src/approval/display/describe.js";
import { project } from "../../support/daemon/projects.js";
import { lacks } from "../../support/programs.js";
import { writeFiles } from "../../support/scratch.js";

const numbered = (count, nameOf) =>
  Object.fromEntries(Array.from({ length: count }, (_, at) => [nameOf(`${at}`.padStart(3, "0")), `${nameOf(at)}`]));

/** Every file's content differs, so that one which is gone afterwards was lost. */
function makeTemplate({ root, env }) {
  const folder = join(root, "template");
  const git = (...args) => execFileSync("git", args, { cwd: folder, env, stdio: "pipe" });
  const write = (version, ...names) =>
    writeFiles(folder, Object.fromEntries(names.map((name) => [name, name + version])));
  write(1, "lib/a.ts", "lib/b.ts", "lib/deep/c.ts", "lib/readme.md", "src/kept", "src/edited", "src/staged");
  writeFiles(folder, { ".gitignore": ".env\n" });
  git("init", "-q");
  git("add", "-A");
  git("commit", "-qm", "Start");
  git("switch", "-qc", "other");
  write(1, "notes.md");
  git("add", "-A");
  git("commit", "-qm", "Notes");
  git("switch", "-q", "main");
  write(2, "lib/new.ts", "lib/Upper.TS", "src/edited", "src/staged", "notes.md", ".env", "draft/one", 'draft/t"w\no');
  git("add", "src/staged");
  return folder;
}

const contentsIn = (folder) =>
  readdirSync(folder, { recursive: true })
    .filter((name) => !/^(\.git|link)(\/|$)/.test(name) && lstatSync(join(folder, name)).isFile())
    .map((name) => readFileSync(join(folder, name), "utf8"));

async function open(options) {
  const where = project(options);
  const agent = await where.connect();
  const template = makeTemplate(where);
  let copies = 0;
  return {
    ...where,
    agent,
    /** Asks for `command` in a fresh copy of the repository. */
    async ask(command, prepare) {
      const folder = join(where.workspace, `copy${++copies}`);
      execFileSync("cp", ["-a", template, folder]);
      prepare?.(folder, (...args) => execFileSync("git", args, { cwd: folder, env: where.env, stdio: "pipe" }));
      await agent.run(`cd ${folder}`);
      const held = await agent.run(command);
      expect(held.status, command).toBe("needs_approval");
      const view = await where.call({ op: "view", id: held.approval_id, isListing: true });
      return { folder, held, view, loss: view.loss };
    },
  };
}

const ageOf = (name) => (folder) => utimesSync(join(folder, name), 1, 1);

function manyDocs(folder, git) {
  writeFiles(
    folder,
    numbered(500, (number) => `docs/a${number}.md`),
  );
  git("add", "docs");
  git("commit", "-qm", "Docs", "docs");
  writeFiles(
    folder,
    numbered(100, (number) => `docs/z${number}.md`),
  );
}

function fileForFolder(folder) {
  rmSync(join(folder, "lib"), { recursive: true });
  writeFiles(folder, { lib: "lib2" });
}

const editedFolder = (name) => (folder, git) => {
  writeFiles(folder, { [`${name}/a`]: "a1" });
  git("add", name);
  git("commit", "-qm", "Folder", name);
  writeFiles(folder, { [`${name}/a`]: "a2" });
};

const linkToDeep = (folder) => symlinkSync("lib/deep", join(folder, "link"));

function onlyOnRemote(_folder, git) {
  git("remote", "add", "fork", "/nowhere");
  git("update-ref", "refs/remotes/fork/other", "other");
  git("branch", "-D", "other");
}

describe.skipIf(lacks("git"))("the loss that a human is shown", () => {
  test.each([
    [
      "searches",
      [
        ['find lib -name "*.ts" -delete', 4, 1],
        ['find lib -iname "*.ts" ! -path "*/deep/*" -exec rm {} +', 4, 2],
        ['find lib -name "*.ts" -mtime +7 -delete', 1, 0, ageOf("lib/a.ts")],
        ["find lib -maxdepth 1 -type f -delete", 5, 2],
        ["find . -name deep -prune -exec rm -rf {} \\;", 1, 0],
      ],
    ],
    [
      "globs and lines",
      [
        ["rm docs/*.md", 600, 100, manyDocs],
        ["rm -rf *", 12, 7],
        ["rm lib/*", 5, 2],
        ["env -C link/.. rm -rf deep", 1, 0, linkToDeep],
        ['find lib -name "*.ts" -execdir rm {} +', 4, 1],
        ["rm lib/?.ts", 3, 1, (folder) => writeFiles(folder, { "lib/😀.ts": "smile2" })],
        ["echo building >/tmp/log\nls\nrm -rf src; rm notes.md", 4, 3],
      ],
    ],
    [
      "git",
      [
        ["git reset --hard", 2, 2],
        ["git reset --hard other", 3, 3],
        ["git reset --hard", 2, 2, (_folder, git) => git("rm", "-q", "--cached", "src/edited", "src/kept")],
        ["git checkout -f other", 3, 3],
        ["git checkout other -- notes.md", 1, 1],
        ["git switch -f other", 3, 3, onlyOnRemote],
        ["git checkout src lib", 1, 1, (_folder, git) => git("update-ref", "refs/remotes/origin/src", "HEAD")],
        ["git checkout -- lib", 1, 1, fileForFolder],
        ["git restore -sother notes.md", 1, 1],
        ["cd link && git -C .. clean -f", 2, 2, linkToDeep],
        ["git restore src", 1, 1],
        ["git checkout --conflict merge -- src", 1, 1],
        ["git checkout --theirs src", 1, 1],
        ["git restore --ours Chart.js", 1, 1, editedFolder("Chart.js")],
        ["git restore lib/a.ts", 0, 0],
        ["git clean -f", 3, 3],
        ["git clean -fdx", 6, 6],
        ["git clean -fd -e '*.ts' lib", 1, 1],
      ],
    ],
  ])("is what is then destroyed, for %s", async (_name, rows) => {
    const { ask, agent, approve } = await open();
    for (const [command, files, unrestorable, prepare] of rows) {
      const { folder, held, loss } = await ask(command, prepare);
      expect.soft(loss, command).toMatchObject([{ files, unrestorable, complete: true }]);
      const before = contentsIn(folder);
      await approve(held);
      expect(await agent.confirm(held), command).toMatchObject({ status: "done" });
      const after = new Set(contentsIn(folder));
      const isUncommitted = (content) => /2$|^docs\/z/.test(content) && !content.startsWith("docs/a");
      const gone = before.filter((content) => !after.has(content));
      expect.soft(gone.filter(isUncommitted), command).toHaveLength(unrestorable);
      if (loss[0].kind === "files") expect.soft(gone, command).toHaveLength(files);
    }
  });

  test("`checkout --ours` of a named file does not ask, and a hidden file does not deny it for its folder", async () => {
    const { agent } = await open({ files: { gradlew: "", "my notes": "", key: "" }, policy: 'paths.hide = ["key"]' });
    expect(await agent.check("git checkout --ours .")).toBe("ask");
    expect(await agent.check("git checkout --ours key")).toBe("deny");
    for (const name of ["gradlew", "'my notes'"])
      expect(await agent.check(`git checkout --ours ${name}`)).toBe("allow");
  });

  test("says what kind of number it is, where it cannot be exact", async () => {
    const { ask, deny } = await open({ policy: 'level = "low"' });
    const ignoreDrafts = (folder) => writeFiles(folder, { ".gitignore": ".env\ndraft\n" });
    for (const [command, bound, words, prepare] of [
      ['find lib -name "*.ts" | xargs rm', "upper", "up to 5 files; up to 2 uncommitted"],
      ['find lib -name "*.ts" -exec grep -q x {} \\; -delete', "upper", "up to 5 files"],
      ["git diff --no-index /dev/null notes.md | git apply -R", "upper", "up to 8 files with uncommitted changes"],
      ["rsync -a --delete src/ lib/", "upper", "up to 6 files"],
      ['rm -rf src "$(cat list)"', "lower", "at least 3 files; at least 2 uncommitted"],
      ['rm -rf "$(cat list)"', "unknown", "could not count the files"],
      ["mv notes.md lib/deep && rm -rf lib/deep", "provisional", "for now, 1 file"],
      ["echo x > lib/deep/log; rm -rf lib/deep", "provisional", "for now, 1 file"],
      ["mv src old && rm -rf old", "unknown", "could not count the files"],
      ["git add -A && git reset --hard", "provisional", "for now, 2 files with uncommitted changes"],
      ["git --work-tree=../other reset --hard", "unknown", "could not count the uncommitted changes"],
      ["bash -O dotglob -c 'rm src/*'", "upper", "up to 4 files", (folder) => writeFiles(folder, { "src/.x": "" })],
      ["git checkout .gitignore && git clean -fd", "lower", "at least 3 untracked files", ignoreDrafts],
      ["git switch -f --detach other...", "lower", "at least 2 files"],
      ["GIT_INDEX_FILE=none git clean -fd", "unknown", "could not count the untracked files"],
      ["HOME=/nowhere git clean -fd", "upper", "up to 5 untracked files"],
      ["find . -name a.ts -execdir rm -r deep \\;", "unknown", "could not count the files"],
      ["find . -name .git -execdir git reset --hard \\;", "unknown", "could not count the uncommitted changes"],
      ["ssh build.invalid rm -rf /var/www", "unknown", "could not count the files"],
    ]) {
      const { held, view, loss } = await ask(command, prepare);
      expect.soft(loss.at(-1), command).toMatchObject({ complete: false, bound });
      expect.soft(describeApproval(view), command).toContain(`Would lose  ${words}`);
      expect.soft(view.undo.complete, command).toBe(bound === "upper");
      expect.soft("remote" in view.undo.unsaved, command).toBe(command.startsWith("ssh"));
      await deny(held);
    }
  });

  test("includes a repository's history, a submodule's work, and what no rule asks about", async () => {
    const { ask, root } = await open();
    const [history] = (await ask("rm -rf .git src")).loss;
    expect(history).toMatchObject({ repository: true, unrestorable: history.files });

    const withSubmodule = (folder, git) => {
      git("-c", "protocol.file.allow=always", "submodule", "add", "-q", join(root, "template"), "part");
      git("commit", "-qam", "Part");
      writeFiles(folder, { "part/src/kept": "3", "part/new": "3" });
    };
    for (const [command, files] of [
      ["git reset --hard", 0],
      ["git reset --hard --recurse-submodules", 1],
      ["git submodule deinit -f part", 3],
      ["git submodule update -f --depth 1 lib", 0],
    ]) {
      expect.soft((await ask(command, withSubmodule)).loss, command).toMatchObject([{ files, complete: true }]);
    }

    expect((await ask("git submodule update -f --depth 1", withSubmodule)).loss).toMatchObject([{ files: 1 }]);

    expect((await ask("git restore lib; rm notes.md")).loss).toMatchObject([
      { kind: "changes", files: 0 },
      { kind: "files", files: 1, unrestorable: 1 },
    ]);
  });

  test("a search is never repeated with a part that writes or starts something", async () => {
    const { ask } = await open();
    const { folder } = await ask('find lib -fprint wrote -exec touch started \\; -name "*.ts" -delete');
    expect(readdirSync(folder).filter((name) => /wrote|started/.test(name))).toEqual([]);
  });
});
