import { chmodSync, readFileSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { lacks } from "../../support/programs.js";
import { scratchFolder } from "../../support/scratch.js";
import { limitWatches, trackedWorkspace } from "../../support/undo/tracked-workspace.js";

const isLinux = process.platform === "linux";
const queueLength = () => Number(readFileSync("/proc/sys/fs/inotify/max_queued_events", "utf8"));

test.runIf(isLinux)("what inotify drops when its queue overflows is still found", async () => {
  const { workspace, run, undo, sh, snapshot } = trackedWorkspace({
    files: { 0: "", 1: "", "src/kept": "old", "src/mode": "old", "src/gone": "old" },
  });
  const before = snapshot();
  // The kernel merges an event only with the one before it, and nobody reads the queue meanwhile.
  const flood = () => {
    for (let count = queueLength(); count >= 0; count--) chmodSync(`${workspace}/${count % 2}`, 0o644);
  };
  const { files } = await run(() => {
    chmodSync(`${workspace}/src/mode`, 0o600);
    flood();
    sh("printf new > src/kept; printf new > src/mode; rm src/gone; mkdir late; echo 1 > late/file");
    // The tracker reads a file that has only just been written in any case.
    for (const start = Date.now(); Date.now() - start < 60; ) flood();
  });
  expect(files).toEqual(["created late/file", "deleted src/gone", "modified src/kept", "modified src/mode"]);
  expect((await run("echo 2 > late/file")).files).toEqual(["modified late/file"]);
  await undo({ since: 0 });
  expect(snapshot()).toEqual(before);
});

test.skipIf(lacks("python3"))("a write through mmap is recorded, also if the descriptor is closed first", async () => {
  const { run, undo, read } = trackedWorkspace({ files: { data: "before" } });
  const script = "f = open('data', 'r+b'); m = mmap.mmap(f.fileno(), 0); f.close(); m[:] = b'after!'";
  expect((await run(`python3 -c "import mmap; ${script}"`)).files).toEqual(["modified data"]);
  await undo();
  expect(read("data")).toBe("before");
});

test.each([
  { how: "watched", maxWatches: 100 },
  { how: "past the limit on watches", maxWatches: 4 },
])("a file with hard links, $how, is seen to change through any of them", async ({ maxWatches }) => {
  limitWatches(maxWatches);
  const { run, sh, undo, read } = trackedWorkspace({ files: { "x/a": "1", "y/c": "1" } });
  const outside = scratchFolder();
  sh(`ln x/a x/b; ln x/a y/b; ln x/a ${outside}/a`);
  expect((await run("chmod 600 x/a")).files).toEqual(["modified x/a", "modified x/b", "modified y/b"]);
  expect((await run("printf 2 > y/b; rm y/b")).files).toEqual(["modified x/a", "modified x/b", "deleted y/b"]);
  expect((await run("printf 3 > x/a; rm x/a")).files).toEqual(["deleted x/a", "modified x/b"]);
  expect((await run(`printf 4 > ${outside}/a`)).files).toEqual(["modified x/b"]);
  expect((await run("chmod 600 y/c; ln y/c d; printf 5 > d")).files).toEqual(["created d", "modified y/c"]);
  await undo({ since: 0 });
  expect(["x/a", "x/b", "y/b", "y/c"].map(read)).toEqual(["1", "1", "1", "1"]);
});

test("an edit that had no event is not overwritten", async () => {
  const { workspace, run, sh, undo, read } = trackedWorkspace({ files: { a: "old" } });
  await run("printf new > a");
  const link = `${scratchFolder()}/link`;
  sh(`ln ${workspace}/a ${link}`);
  writeFileSync(link, "own");
  expect((await undo()).skipped).toEqual(["a (edited)"]);
  expect(read("a")).toBe("own");
});
