import { execFileSync } from "node:child_process";
import { linkSync, mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { expect, test } from "vitest";
import { site } from "../../support/daemon/site.js";
import { lacks } from "../../support/programs.js";
import { writeFiles } from "../../support/scratch.js";
import { soakSize } from "../../support/soak.js";

const [FOLDERS, FILES] = soakSize([20, 100], [400, 500]);

/** With hard links and one blob, since `git add` would take a minute. */
function commitLargeTree({ workspace, env, git }) {
  git("init", "-q");
  const blob = execFileSync("git", ["hash-object", "-w", "--stdin"], { cwd: workspace, env, input: "x" });
  const entries = [];
  for (let folder = 0; folder < FOLDERS; folder++) {
    const nameOf = (file) => `packages/${folder + 100}/${file + 100}`;
    mkdirSync(join(workspace, nameOf(0), ".."), { recursive: true });
    writeFileSync(join(workspace, nameOf(0)), "x");
    for (let file = 0; file < FILES; file++) {
      if (file > 0) linkSync(join(workspace, nameOf(0)), join(workspace, nameOf(file)));
      entries.push(`100644 ${`${blob}`.trim()}\t${nameOf(file)}\n`);
    }
  }
  execFileSync("git", ["update-index", "--index-info"], { cwd: workspace, env, input: entries.join("") });
  git("commit", "-qm", "Start");
}

test.skipIf(lacks("git"))(
  "in a large tree the first count is a valid bound, and a later one is exact",
  async () => {
    const where = site();
    commitLargeTree(where);
    writeFiles(where.workspace, { "packages/new": "y", "packages/other": "y" });
    where.git("add", "packages/new");
    const { run } = await where.connect();
    for (const [command, exact] of [
      ["rm -rf packages", { files: FOLDERS * FILES + 2, unrestorable: 2 }],
      ["git reset --hard", { files: 1, unrestorable: 1 }],
    ]) {
      const { approval_id } = await run(command);
      const watcher = where.start(["approvals", "--watch", "--json"]);
      for await (const line of createInterface({ input: watcher.stdout })) {
        const [loss] = JSON.parse(line).loss;
        if (loss.complete) {
          expect(loss).toMatchObject(exact);
          break;
        }
        expect(loss.bound).toBe(loss.files > 0 ? "lower" : "unknown");
        expect(loss.files).toBeLessThanOrEqual(exact.files);
        expect(loss.unrestorable).toBeLessThanOrEqual(exact.unrestorable);
      }
      watcher.kill();
      await where.cli(["deny", approval_id]);
    }
  },
  300_000,
);
