import { execFileSync, spawnSync } from "node:child_process";
import { readdirSync, readFileSync, rmSync, statSync, truncateSync, utimesSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { scratchFolder } from "../../support/scratch.js";
import { manyFiles, whenCreatedIn } from "../../support/undo/interruptions.js";
import { smallDisk } from "../../support/undo/small-disk.js";
import { trackedWorkspace } from "../../support/undo/tracked-workspace.js";
import { snapshotOf } from "../../support/undo/tree-snapshot.js";

const blobId = (input) => execFileSync("git", ["hash-object", "--stdin"], { input, encoding: "utf8" }).trim();
const objectOf = ({ directory }, content) => `${directory.data}/objects/${blobId(content).replace(/../, "$&/")}`;
const DAMAGED = "The undo store was damaged";

test("only its user can read the store, and the audit log gets paths but no contents", async () => {
  const state = scratchFolder();
  const { run, audited } = trackedWorkspace({ state, files: { ".env": "KEY=hunter2" } });
  await run("rm .env");
  const { ".": _, ...store } = snapshotOf(state);
  expect(Object.values(store)).toContain("file 600 KEY=hunter2");
  expect(Object.values(store).filter((entry) => !/^(file 600|directory 700) /.test(entry))).toEqual([]);
  expect(audited).toMatchObject([{ command: "rm .env", files: [{ path: ".env", change: "deleted" }] }]);
  expect(JSON.stringify(audited)).not.toContain("hunter2");
});

test("a tracker that is killed during a save loses nothing, and the command keeps its change", async () => {
  const tracked = trackedWorkspace({ files: { "src/a": "a", notes: "notes" } });
  const before = tracked.snapshot();
  let killed;
  const { files } = await tracked.run(() => {
    tracked.sh("rm notes; for name in $(seq 600); do echo $name > src/$name; done");
    killed = whenCreatedIn(`${tracked.directory.data}/objects`).then(tracked.kill);
  });
  await killed;
  expect(files).toHaveLength(601);
  expect(tracked.changes.problem).toBeUndefined();
  await tracked.undo();
  expect(tracked.snapshot()).toEqual(before);
});

test("a damaged or missing object is reported, and never restored or relied on", async () => {
  const tracked = trackedWorkspace({
    files: { flipped: "one", cut: "two", gone: "three", fine: "four", last: "five" },
  });
  const { run, undo, read } = tracked;
  const { id } = await run("for name in *; do printf new-$name > $name; done");
  writeFileSync(objectOf(tracked, "one"), "eno");
  truncateSync(objectOf(tracked, "two"), 1);
  rmSync(objectOf(tracked, "three"));
  rmSync(objectOf(tracked, "new-last"));
  const undone = await undo({ id });
  expect(undone.skipped).toEqual(["cut (lost)", "gone (lost)"]);
  expect(undone.failed).toEqual([{ path: "flipped", message: "its content in the undo store is damaged" }]);
  expect(["flipped", "cut", "gone", "fine"].map(read)).toEqual(["new-flipped", "new-cut", "new-gone", "four"]);
  expect(tracked.changes.problem).toContain(DAMAGED);
  await undo({ id: undone.id });
  expect(read("last")).toBe("new-last");
});

test.each(["objects", "changes", ".."])(
  "if %s is deleted from a store in use, the next command is covered",
  async (name) => {
    const tracked = trackedWorkspace({ files: { a: "a", b: "b" } });
    await tracked.run("rm a");
    rmSync(name === ".." ? tracked.directory.path : `${tracked.directory.data}/${name}`, { recursive: true });
    expect((await tracked.run("rm b")).files).toEqual(["deleted b"]);
    expect(tracked.changes.problem).toMatch(/store was (deleted|damaged)/);
    await tracked.undo();
    expect(tracked.read("b")).toBe("b");
  },
);

test("a damaged index is rebuilt, and the files that it lacks are not taken for a command's work", async () => {
  const tracked = trackedWorkspace({ files: { "a/a": "1", "b/b": "2", "c/c": "3" } });
  const { run, undo, snapshot, directory } = tracked;
  const before = snapshot();
  const index = `${directory.data}/index`;
  const rewrite = (change) => () => writeFileSync(index, change(readFileSync(index, "utf8")));
  await run("true");
  for (const damage of [
    rewrite((text) => text.split("\n").slice(0, 4).join("\n")),
    rewrite((text) => text.slice(0, text.length / 2)),
    rewrite((text) => text.replace("[", "?")),
    rewrite(() => ""),
  ]) {
    const command = await run(() => tracked.kill().then(damage));
    expect(command.files).toEqual([]);
    expect(tracked.changes.problem).toContain(DAMAGED);
  }
  await run("rm -r a b c");
  await undo();
  expect(snapshot()).toEqual(before);
});

test("a damaged record is reported, cannot name a path outside, and spoils no other", async () => {
  const root = scratchFolder();
  const tracked = trackedWorkspace({ workspace: `${root}/project`, files: { a: "a", b: "b", c: "c" } });
  for (const name of ["a", "b", "c"]) await tracked.run(`rm ${name}`);
  const records = `${tracked.directory.data}/changes`;
  const [cut, escaping] = readdirSync(records)
    .sort()
    .map((name) => `${records}/${name}`);
  truncateSync(cut, statSync(cut).size - 10);
  writeFileSync(escaping, readFileSync(escaping, "utf8").replace('"path":"b"', '"path":"../b"'));
  await tracked.undo({ since: 0 });
  expect(Object.keys(snapshotOf(root))).toEqual([".", "project", "project/c"]);
  expect(tracked.changes.problem).toContain(DAMAGED);
});

test("equal contents are stored once, and a change goes with its contents after `retain_days`", async () => {
  const big = "x".repeat(100_000);
  const tracked = trackedWorkspace({ files: { a: big, b: big, c: big, old: "old" }, retainDays: 2 });
  const { run, request, undo, directory } = tracked;
  const ids = [(await run("rm a old")).id, (await run("cp b d; rm b c")).id];
  expect((await request("status")).bytes).toBeLessThan(1.3 * big.length);
  for (const [at, name] of readdirSync(`${directory.data}/changes`).sort().entries()) {
    const time = Date.now() / 1000 - [2.1, 1.9][at] * 86_400;
    utimesSync(`${directory.data}/changes/${name}`, time, time);
  }
  expect(await request("status")).toMatchObject({ changes: 1 });
  expect(Object.values(snapshotOf(directory.data))).not.toContain("file 600 old");
  await expect(undo({ id: ids[0] })).rejects.toMatchObject({ code: "not_found" });
  await undo({ id: ids[1] });
  expect(tracked.read("c")).toBe(big);
});

test("past `retain_bytes`, old large contents go first, and what has no room is reported", async () => {
  const retainBytes = 1_000_000;
  const tracked = trackedWorkspace({ files: { notes: "notes" }, retainBytes });
  const { run, undo, request, read } = tracked;
  const small = await run("rm notes");
  const large = [];
  for (let count = 0; count < 8; count++) large.push(await run(`yes ${count} | head -c 200000 > data`));
  expect((await request("status")).bytes).toBeLessThanOrEqual(retainBytes);
  expect((await undo({ id: large[1].id, force: true })).skipped).toEqual(["data (lost)"]);
  await undo({ id: large[7].id });
  await undo({ id: small.id });
  expect([read("data").slice(0, 2), read("notes")]).toEqual(["6\n", "notes"]);
  expect(tracked.changes.problem).toBeUndefined();

  await run("yes | head -c 500000 > more");
  expect(tracked.changes.problem).toContain("Undo has not saved 1 file, since its store is full");
  await run("rm data");
  expect((await run("rm more")).files).toEqual(["deleted more"]);
  expect(tracked.changes.problem).toBeUndefined();
});

const canMount = spawnSync("unshare", ["--mount", "true"]).status === 0;

test.runIf(canMount)("a full disk is reported, and undo covers everything again once there is room", async () => {
  const state = await smallDisk("1m");
  const tracked = trackedWorkspace({ state, files: { ...manyFiles("src", 20), a: "a" } });
  const { run, undo, read } = tracked;
  await run("true");
  expect(() => writeFileSync(`${state}/filler`, Buffer.alloc(2e6))).toThrow("ENOSPC");
  const unrecorded = await run("printf b > a");
  expect(unrecorded).toMatchObject({ change: undefined, warning: expect.stringContaining("cannot bring back a") });
  expect(tracked.changes.problem).toContain("the disk of its store is full");

  rmSync(`${state}/filler`);
  await expect.poll(() => tracked.request("checkpoint").then(() => tracked.changes.problem)).toBeUndefined();
  expect((await run("printf c > a")).files).toEqual(["modified a"]);

  // An undo that could not be recorded could not be taken back.
  expect(() => writeFileSync(`${state}/filler`, Buffer.alloc(2e6))).toThrow("ENOSPC");
  await expect(undo()).rejects.toThrow("could not be taken back");
  expect(read("a")).toBe("c");
  await undo({ force: true });
  expect(read("a")).toBe("b");
});

test.runIf(canMount)("a file that is written again as it was stays covered on a full disk", async () => {
  const state = await smallDisk("4m");
  const files = { small: "kept", large: "x".repeat(1_500_000) };
  const { run, undo, read, workspace } = trackedWorkspace({
    state,
    maxFileBytes: 2e6,
    files: { ...files, other: "a" },
  });
  await run("true");
  expect(() => writeFileSync(`${state}/filler`, Buffer.alloc(4e6))).toThrow("ENOSPC");
  expect((await run("printf b > other")).warning).toContain("cannot bring back other");
  const rewritten = await run("for name in small large; do cp $name ../copy; cat ../copy > $name; done");
  expect(rewritten.warning ?? "").not.toMatch(/small|large/);

  await run(() => {
    for (const name of Object.keys(files)) rmSync(`${workspace}/${name}`);
    rmSync(`${state}/filler`);
  });
  await undo();
  expect({ small: read("small"), large: read("large") }).toEqual(files);
});
