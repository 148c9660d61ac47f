import { spawn } from "node:child_process";
import { once } from "node:events";
import { statfsSync } from "node:fs";
import { tmpdir } from "node:os";
import { describe, expect, test } from "vitest";
import { DiskWrites } from "../../../src/gateway/autorun/disk-writes.js";
import { onCleanup } from "../../support/cleanup.js";
import { lacks } from "../../support/programs.js";
import { scratchFolder } from "../../support/scratch.js";

/** Runs each line that it reads, and answers. Its children are reaped unseen, so its counters do not have theirs. */
const SERVER = `import os, signal, sys
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
def write(): open("file", "w").write("x")
for line in sys.stdin: exec(line); print(flush=True)`;

async function watchedServer() {
  const root = spawn("sh", ["-c", 'python3 -c "$0"; :', SERVER], { cwd: scratchFolder() });
  onCleanup(() => root.stdin.end());
  const run = (line) => Promise.all([once(root.stdout, "data"), root.stdin.write(`${line}\n`)]);
  await run("pass");
  const writes = new DiskWrites(() => [root.pid]);
  return async (line) => {
    writes.reset();
    writes.sample();
    await run(line);
    return writes.quietPeriod() !== undefined;
  };
}

describe.skipIf(process.platform !== "linux" || statfsSync(tmpdir()).type !== 0xef53 || lacks("python3"))(
  "a server",
  () => {
    test("that only computes and prints is quiet", async () => {
      const isQuietDuring = await watchedServer();
      // Any process on the machine that comes and goes in that moment ends the period.
      await expect.poll(() => isQuietDuring("sum(range(1000))"), { timeout: 20_000, interval: 10 }).toBe(true);
    });

    test.each(["write()", "os.system('echo x > file')"])("that runs %s is not", async (line) => {
      expect(await (await watchedServer())(line)).toBe(false);
    });
  },
);
