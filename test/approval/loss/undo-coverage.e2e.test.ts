import { chmodSync, realpathSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { describe, expect, test } from "vitest";
import { countLoss, countLossAndCoverage } from "../../../src/approval/loss/count-loss.js";
import { describeCoverage } from "../../../src/approval/loss/undo-coverage.js";
import { TrackerIndex } from "../../../src/gateway/undo/tracker-index.js";
import { BATCH_FILES } from "../../../src/undo/survey/survey-batch.js";
import { onCleanup } from "../../support/cleanup.js";
import { project } from "../../support/daemon/projects.js";
import { inDefaultSetup } from "../../support/daemon/setups.js";
import { official, overHttp, proxiedProject, rule, stdio } from "../../support/daemon/upstream.js";
import { lacks } from "../../support/programs.js";
import { scratchFolder, writeFiles } from "../../support/scratch.js";
import { trackedWorkspace } from "../../support/undo/tracked-workspace.js";

const COMMIT = "git add -A; git commit -qm Start";
const numbered = (folder, count) =>
  Object.fromEntries(Array.from({ length: count }, (_, at) => [`${folder}/${at}`, "same"]));

function tracked(options, user = {}) {
  const place = trackedWorkspace(options);
  const index = new TrackerIndex({ of: () => place.changes }, user);
  /** Each count is also made with no tracker, and must be the same. */
  async function count(targets, catchesUp = true) {
    if (catchesUp) await place.request("checkpoint");
    const counted = await countLossAndCoverage([{ targets }], AbortSignal.timeout(60_000), index);
    const alone = await countLoss([{ targets }], AbortSignal.timeout(60_000));
    expect(counted.loss).toEqual(alone.loss);
    expect([...counted.unrestorable.keys()].sort()).toEqual([...alone.unrestorable.keys()].sort());
    return { ...counted, row: counted.undo && describeCoverage(counted.undo) };
  }
  const pathsOf = (names) =>
    names.map((name) => ({ loses: "files", kind: "path", path: resolve(place.workspace, name), deep: true }));
  const git = (loses, ...args) => count([{ loses, kind: "repository", cwd: place.workspace, args }]);
  return { place, index, count, pathsOf, git, remove: (...names) => count(pathsOf(names)) };
}

describe.skipIf(lacks("git"))("what undo could bring back", () => {
  test("is told by reason, and is what an undo then restores", async () => {
    const outside = scratchFolder();
    writeFiles(outside, { far: "1" });
    const files = { "src/a": "1", "src/b": "2", "src/big": "x".repeat(200), "src/node_modules/p/i": "", "src/c.o": "" };
    const { place, remove } = tracked({ files, maxFileBytes: 100 });
    place.sh(`mkfifo src/pipe; ln -s ${outside} out; ln -s ${place.workspace}/src ${outside}/in`);
    for (const [names, row] of [
      [["src/a"], "can bring back the file"],
      [["src/a", "src/b", "out"], "can bring back all 3 files"],
      [[`${outside}/in/a`], "can bring back the file"],
      [["out/far"], "cannot bring back 1 file (outside the workspace)"],
      [["src/a", "src/big"], "cannot bring back 1 of 2 files (too large)"],
      [["src/big", "src/node_modules", "src/c.o"], "cannot bring back 3 files (2 disposable, 1 too large)"],
      [["absent"], undefined],
    ])
      expect.soft((await remove(...names)).row, `${names}`).toBe(row);

    const { undo } = await remove("src");
    expect(undo).toEqual({ restorable: 2, unsaved: { too_large: 1, disposable: 2, special: 1 }, complete: true });
    await place.run("rm -r src");
    await place.undo();
    expect(place.sh("find src ! -type d | sort")).toBe("src/a\nsrc/b\n");
  });

  test.each([
    ["SHA-1", "sha1", {}],
    ["SHA-256", "sha256", {}],
    ["a service's user", "sha1", { account: { uid: 0 } }],
  ])("counts a folder of several batches, for %s", async (_, format, user) => {
    const { place, remove, git } = tracked({ files: numbered("src", BATCH_FILES + 10) }, user);
    place.sh(
      `git init -q --object-format=${format}; ${COMMIT}; touch -d 2001-01-01 src/*; echo > src/7; echo > src/new`,
    );
    const { loss, undo } = await remove("src");
    expect(loss).toMatchObject([{ files: BATCH_FILES + 11, unrestorable: 2, complete: true }]);
    expect(undo).toEqual({ restorable: BATCH_FILES + 11, unsaved: {}, complete: true });
    expect((await git("changes", "reset", "--hard")).row).toBe("can bring back the file");
    expect((await git("untracked", "clean", "-f")).row).toBe("can bring back the file");
  });

  test("has the tracker's id for a file that was only touched", async () => {
    const { place, index } = tracked({ files: { a: "1" } });
    await place.run("touch -d 2001-01-01 a");
    const { files } = await index.survey({ id: "count", paths: [`${place.workspace}/a`] });
    expect(files[0].slice(-2)).toEqual([place.sh("git hash-object a").trim(), "saved"]);
  });

  test("leaves out a write that the tracker had no event for", async () => {
    const { place, remove } = tracked({ files: { a: "1" } });
    place.sh(`git init -q; ${COMMIT}`);
    await remove("a");
    place.sh(`link=${scratchFolder()}/link; ln a $link; echo 2 > $link`);
    const { loss, row } = await remove("a");
    expect(loss).toMatchObject([{ unrestorable: 1 }]);
    expect(row).toBe("cannot bring back 1 file (not saved yet)");
  });

  test("leaves out what a full or damaged store lacks, and everything if the store is deleted too", async () => {
    const { place, remove } = tracked({ files: { small: "1", large: "x".repeat(90_000) }, retainBytes: 100_000 });
    expect((await remove(".")).undo.unsaved).toEqual({ no_space: 1 });
    await place.request("status");
    const store = realpathSync(place.directory.data);
    expect((await remove("small", dirname(store))).row).toBe("can bring back nothing, since its store is deleted too");
    place.sh(`rm ${store}/objects/*/*`);
    expect((await remove("small")).undo.unsaved).toEqual({ lost: 1 });
  });

  test("leaves out what is staged in a git directory outside the workspace", async () => {
    const main = scratchFolder();
    const { place, git } = tracked();
    writeFiles(main, { edited: "1", staged: "1" });
    place.sh(`cd ${main}; git init -q; ${COMMIT}; git worktree add -q ${place.workspace}`);
    place.sh("echo > edited");
    const branch = "git's branch and index, which are outside the workspace";
    expect((await git("changes", "restore", ".")).row).toBe("can bring back the file");
    expect((await git("changes", "reset", "--hard")).row).toBe(`can bring back 1 counted file, but not ${branch}`);
    place.sh("echo > staged; git add staged");
    const { undo } = await git("changes", "reset", "--hard");
    expect(undo).toEqual({ restorable: 1, unsaved: { staged: 1, git_directory: null }, complete: true });
  });

  test("is not known while the tracker hangs, and the loss is counted without it", async () => {
    const { place, count, pathsOf, remove } = tracked({ files: numbered("src", 100) });
    await remove("src");
    const pid = place.pid();
    const resume = () => process.kill(pid, "SIGCONT");
    process.kill(pid, "SIGSTOP");
    onCleanup(resume);
    const { loss, row } = await count(pathsOf(["src"]), false);
    expect(loss).toMatchObject([{ files: 100, complete: true }]);
    expect(row).toBe("is not answering, so it may bring back nothing");
    resume();
    expect((await remove("src")).row).toBe("can bring back all 100 files");
  });

  test("is nothing once the tracker has failed", async () => {
    const state = scratchFolder();
    writeFiles(state, { undo: "not a folder" });
    const { count, pathsOf } = tracked({ files: numbered("src", 100), state });
    expect((await count(pathsOf(["src"]), false)).row).toBe("has failed, so it can bring back nothing");
  });
});

describe("a request", () => {
  async function shownFor(commands, policy) {
    const where = project({ files: { "src/a": "1", "src/b": "2" }, homeFiles: { "notes.txt": "1" }, policy });
    const agent = await where.connect();
    const rows = [];
    for (const command of commands) {
      const held = await agent.run(command);
      expect(held.status, command).toBe("needs_approval");
      const { stdout } = await where.cli(["approvals"]);
      rows.push(/^ {2}Undo +(.*)/m.exec(stdout.slice(stdout.indexOf(held.approval_id)))?.[1]);
      await where.deny(held);
    }
    return rows;
  }

  test("says what undo could not bring back", async () => {
    const expected = {
      "rm -rf src": "can bring back all 2 files",
      "rm -rf src ~/notes.txt": "cannot bring back 1 of 3 files (outside the workspace)",
      'rm -rf src "$(cat list)"': "can bring back 2 counted files, but there may be others",
      'rm -rf "$(cat list)"': "may not cover it: the files could not be counted",
    };
    expect(await shownFor(Object.keys(expected), 'level = "low"')).toEqual(Object.values(expected));
  });

  test("says when undo is off", async () => {
    expect(await shownFor(["rm -rf src"], "[undo]\nenabled = false")).toEqual(["is off, so it can bring back nothing"]);
  });
});

test.each([
  ["stdio", (server) => server, { restorable: 1, unsaved: { server: null }, complete: false }],
  ["HTTP", overHttp, { restorable: 0, unsaved: { remote: null }, complete: false }],
])("a call to a server over %s is covered only as far as it runs here", async (_, overTransport, undo) => {
  const proxy = proxiedProject(undefined, { files: { "notes.txt": "1" } });
  const fs = await overTransport(stdio(official("filesystem"), proxy.workspace));
  const ask = rule("ask", "fs__write_file", { loses: "files", path: { access: "write", in: "workspace" } });
  proxy.configure({ upstream: { fs }, rule: [ask] });
  const agent = await proxy.connect();
  await agent.started("fs");
  await agent.raw("fs__write_file", { path: resolve(proxy.workspace, "notes.txt"), content: "" });
  expect((await proxy.approvals()).map((view) => view.undo)).toEqual([undo]);
});

inDefaultSetup(({ project }) => {
  test("a request says which files its user cannot read", async () => {
    const { workspace, connect, approvals } = project({ files: { "src/a": "1", "src/closed": "2" } });
    chmodSync(resolve(workspace, "src/closed"), 0);
    await (await connect()).run("rm -rf src");
    expect((await approvals())[0].undo).toEqual({ restorable: 1, unsaved: { unreadable: 1 }, complete: true });
  });
});
