import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, rmSync, symlinkSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { ScratchFolders } from "../../src/sandbox/scratch-folders.js";
import { onCleanup } from "../support/cleanup.js";
import { scratchOf } from "../support/daemon/scratch-records.js";
import { describeOnService, serviceHost } from "../support/daemon/service-host.js";
import { IS_ROOT, lacksSandbox } from "../support/daemon/setups.js";
import { MAIN, site, transcript } from "../support/daemon/site.js";
import { lacks } from "../support/programs.js";
import { scratchFolder, writeFiles } from "../support/scratch.js";

const SOON = { timeout: 30_000, interval: 50 };

function age(folder, days) {
  const then = new Date(Date.now() - days * 86_400_000);
  utimesSync(folder, then, then);
}

/** A daemon whose log can be waited on. */
async function serve(where) {
  const log = transcript();
  const child = where.start(["serve"]);
  child.stderr.on("data", log.add);
  await log.next(/"listening"/);
  const end = (signal) => Promise.all([once(child, "close"), child.kill(signal)]);
  return { log, end };
}

/** Leaves a scratch folder as an earlier daemon would, without the cost of running one. Returns its path. */
function leftBehind({ gate, workspace }, principal, command) {
  const folder = new ScratchFolders(gate).folderFor({ principal, workspace });
  execFileSync("sh", ["-c", command], { cwd: join(folder, "tmp") });
  return folder;
}

const folderOf = (gate, name) => scratchOf(gate).find(({ principal }) => principal.endsWith(name)).folder;

test("at shutdown, only empty scratch that no terminal uses is removed", () => {
  const state = scratchFolder();
  const folders = new ScratchFolders(state);
  const made = ["empty", "used", "persistent"].map((principal) => folders.folderFor({ principal, workspace: "/w" }));
  onCleanup(() => made.forEach((folder) => void rmSync(folder, { recursive: true, force: true })));
  writeFileSync(join(made[1], "tmp/x"), "");
  folders.close([made[2]]);
  expect(made.map(existsSync)).toEqual([false, true, true]);
  expect(scratchOf(state)).toHaveLength(2);
});

test("a folder that a terminal's record merely claims as scratch is not removed at shutdown", () => {
  const [state, project] = [scratchFolder(), scratchFolder()];
  writeFiles(project, { "work.txt": "work" });
  const folders = new ScratchFolders(state);
  folders.adopt({ principal: "p", workspace: "/w" }, project);
  folders.close([]);
  expect(existsSync(join(project, "work.txt"))).toBe(true);
});

describe.skipIf(lacksSandbox())("scratch", () => {
  test("outlives its daemon, for the same principal alone, and is reported to both the agent and a human", async () => {
    const where = site({ files: { "draft.md": "work\n" } });
    const first = await where.connect({ args: ["--name", "writer"] });
    expect(await first.run("cp draft.md /tmp/")).toMatchObject({ exit_code: 0 });
    await first.client.close();
    await where.cli(["stop"]);
    const folder = folderOf(where.gate, "writer");
    expect((await where.cli(["doctor"])).stdout).toContain(join(folder, "tmp"));

    const writer = await where.connect({ args: ["--name", "writer"] });
    expect(await writer.run("cat /tmp/draft.md")).toMatchObject({ output: "work" });
    expect(writer.client.getInstructions()).toMatch(/\/tmp is private/);
    const other = await where.connect({ args: ["--name", "other"] });
    expect(await other.run(`cat /tmp/draft.md || cat ${folder}/tmp/draft.md`)).toMatchObject({ exit_code: 1 });
    const unconfined = await where.connect({ args: ["--level", "low"] });
    expect(unconfined.client.getInstructions()).not.toContain("/tmp");
  });

  test("is removed when it is old, including its closed folders and excluding its symlinks' targets", async () => {
    const where = site({ files: { "keep/a.txt": "a" } });
    const old = leftBehind(where, "old", `mkdir -p d/e && ln -s ${where.workspace}/keep d/link && chmod 0 d/e d`);
    const recent = leftBehind(where, "recent", "touch x");
    age(old, 7.1);
    age(recent, 6.9);
    await (await serve(where)).log.next(`${old}.*removed a scratch folder`);
    expect([existsSync(old), existsSync(recent), where.has("keep/a.txt")]).toEqual([false, true, true]);
  });

  test("over the size limit the largest is removed first, and a fresh one is neither removed nor counted", async () => {
    const where = site({ policy: "[scratch]\nretain_bytes = 2_500_000\n" });
    const cases = [
      ["draft", 100, 3],
      ["middling", 1e6, 2],
      ["large", 2e6, 1.1],
      ["fresh", 3e6, 0.5],
    ];
    const folders = cases.map(([name, bytes]) => leftBehind(where, name, `head -c ${bytes} /dev/urandom > x`));
    for (const [index, [, , days]] of cases.entries()) age(folders[index], days);
    await (await serve(where)).log.next(`${folders[2]}.*removed a scratch folder`);
    expect(folders.map(existsSync)).toEqual([true, true, false, true]);
  });

  test.skipIf(!IS_ROOT)("stays while something is mounted in it", async () => {
    const where = site({ files: { "work.txt": "work" } });
    const folder = leftBehind(where, "mounted", "mkdir 'a b'");
    age(folder, 8);
    const script = 'mount --bind "$PWD" "$0" && exec "$@" serve';
    const args = ["--mount", "sh", "-c", script, join(folder, "tmp/a b"), process.execPath, MAIN];
    const daemon = spawn("unshare", args, { cwd: where.workspace, env: where.env });
    const log = transcript();
    daemon.stderr.on("data", log.add);
    await log.next(/a scratch folder/);
    expect([where.has("work.txt"), log.all()]).toEqual([true, expect.stringContaining("is a mount point")]);
  });

  test("the clean-up removes nothing that is not ptygate's, whatever its name or a record says", async () => {
    const where = site({ files: { "keep/a.txt": "a" } });
    leftBehind(where, "old", "touch x");
    const [record] = scratchOf(where.gate);
    const link = join(where.root, "ptygate-scratch-link");
    symlinkSync(join(where.workspace, "keep"), link);
    const foreign = ["config.json.20240101.tmp", "shells/mine.sh", "old.json.ptygate-99999999.tmp/a.txt"];
    writeFiles(where.gate, Object.fromEntries(foreign.map((name) => [name, "mine"])));
    writeFiles(where.gate, { "scratch/planted.json": JSON.stringify({ ...record, folder: `${link}/` }) });
    for (const path of [link, join(where.gate, "shells/mine.sh")]) age(path, 40);
    age(record.folder, 8);
    await (await serve(where)).log.next(`${record.folder}.*removed a scratch folder`);
    expect(foreign.filter((name) => existsSync(join(where.gate, name)))).toEqual(foreign);
    expect(where.has("keep/a.txt")).toBe(true);
  });

  test.skipIf(lacks("tmux"))("after kill -9 the next daemon cleans up, except what a tmux terminal uses", async () => {
    const where = site();
    const killed = await serve(where);
    const agent = await where.connect({ args: ["--name", "persistent"] });
    const { terminal } = await agent.call("terminal_open", { backend: "tmux" });
    await agent.run("echo kept > /tmp/x", { terminal });
    const runFolders = () => readdirSync(join(where.gate, "run")).filter((name) => /^\w+-/.test(name));
    const persistent = runFolders();
    await (await where.connect({ args: ["--name", "plain"] })).run("touch /tmp/x");
    expect(runFolders()).not.toEqual(persistent);
    const draft = join(where.gate, `grants.json.ptygate-${(await where.json("status")).pid}.tmp`);
    writeFileSync(draft, "{");
    await killed.end("SIGKILL");
    age(folderOf(where.gate, "persistent"), 31);
    const plain = folderOf(where.gate, "plain");
    age(plain, 30);

    await (await serve(where)).log.next(/removed a scratch folder/);
    expect([existsSync(plain), existsSync(draft), runFolders()]).toEqual([false, false, persistent]);
    expect(await agent.run("cat /tmp/x", { terminal })).toMatchObject({ output: "kept" });
  });
});

describeOnService("scratch on a service", () => {
  test("is each user's own, and is removed with that user's rights alone", async () => {
    const host = await serviceHost();
    for (const user of ["alice", "bob"]) await (await host[user].agent()).run(`echo ${user} > /tmp/x`);
    await host.running.service.stop();
    const all = scratchOf(host.path("/var/lib/ptygate"));
    const [alices, bobs] = ["alice", "bob"].map((user) => all.find((one) => one.principal.startsWith(user)).folder);
    expect(await host.bob.sh(`cat ${alices}/tmp/x`)).toMatchObject({ code: 1 });
    await host.bob.sh(`rm -r ${bobs}/var-tmp; ln -s ${alices}/tmp ${bobs}/var-tmp`);
    age(host.path(bobs), 8);
    await host.startService();
    await expect.poll(() => host.has(bobs), SOON).toBe(false);
    expect(readFileSync(host.path(`${alices}/tmp/x`), "utf8")).toBe("alice\n");
    expect(await (await host.alice.agent()).run("cat /tmp/x")).toMatchObject({ output: "alice" });
  });
});
