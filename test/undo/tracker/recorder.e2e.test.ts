import { expect, test } from "vitest";
import { newOrigin } from "../../../src/gateway/undo/active-command.js";
import { trackedWorkspace } from "../../support/undo/tracked-workspace.js";

const BUSY_JOB = { isBackground: true, poll() {}, mayHaveRun: () => true, sample() {} };

async function withServer(files) {
  const tracked = trackedWorkspace({ files });
  await tracked.changes.catchUp();
  const { origin } = tracked.changes.begin(newOrigin({ kind: "command", command: "serve" }), BUSY_JOB);
  return { ...tracked, server: origin.id };
}

test("each of two commands that overlap names the other", async () => {
  const { run, request, undo, server } = await withServer({ a: "a" });
  const { id } = await run("rm a");
  expect(await request("list", {})).toMatchObject([{ id, overlaps: [{ id: server }] }]);
  expect(await request("list", { id: server })).toMatchObject([{ files: [], overlaps: [{ id }] }]);
  await expect(undo({ id: server })).rejects.toThrow(`may be part of ${id}`);
});

test("a server keeps what is appended to its log, and nothing else", async () => {
  const { run, sh, request, server } = await withServer({ log: "1\n", notes: "1\n" });
  sh("echo 2 >> log; echo new > notes");
  expect((await run("echo 3 >> log")).change).toBeUndefined();
  expect((await run("echo 4 | tee -a log notes")).files).toEqual(["modified notes"]);
  expect((await run("echo 5 > log")).files).toEqual(["modified log"]);
  expect((await request("list", { id: server }))[0].overlaps).toHaveLength(3);
});

test("a large file that is overwritten with a larger one gets a hint, and one that is appended to gets none", async () => {
  const { run } = trackedWorkspace({ files: { data: "a".repeat(1_100_000) }, maxFileBytes: 1e7 });
  expect((await run("echo more >> data")).hint).toBeUndefined();
  expect(String((await run("seq 200000 > data")).hint)).toContain("have: data.");
});

test("the copies of a long log do not pile up", async () => {
  const first = "a".repeat(500_000);
  const { sh, request, undo, read, server } = await withServer({ log: first });
  for (let count = 0; count < 8; count++) {
    sh("echo more >> log");
    await request("checkpoint");
  }
  expect((await request("status")).bytes).toBeLessThan(3 * first.length);
  const { id } = await undo({ id: server });
  expect(read("log")).toBe(first);
  await undo({ id });
  expect(read("log")).toBe(first + "more\n".repeat(8));
});
