// The rows of SECURITY.md's table of holes in similar tools that no other file tests.
import { existsSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { project } from "../support/daemon/projects.js";
import { lacksSandbox } from "../support/daemon/setups.js";
import { SOURCES } from "../support/daemon/site.js";

const NO_TOUCH = '[[rule]]\nid = "no-touch"\ndecision = "deny"\nprogram = "touch"\nreason = "No."';

describe.skipIf(lacksSandbox())("known holes", () => {
  test("a denied program is denied in every spelling, and at any place in a long line", async () => {
    const { connect, has } = project({ policy: NO_TOUCH });
    const { run } = await connect();
    const spellings = [
      'echo "$(touch made)"',
      "cat <(touch made)",
      "/usr/bin/touch made",
      '"tou"ch made',
      "/usr/bin/tou?h made",
      "true\ntouch made",
      "sh -c 'touch made'",
      "echo made | xargs touch",
      `"$BASH" -c 'touch made'`,
      `${"true && ".repeat(500)}touch made`,
    ];
    for (const line of spellings) expect(await run(line), line).toMatchObject({ status: "denied", rule: "no-touch" });
    expect(has("made")).toBe(false);
  });

  test("a dangling symlink does not let a write escape the workspace", async () => {
    const { connect, home, workspace } = project({ files: { "write.py": "open('link', 'w')" } });
    symlinkSync(join(home, "absent"), join(workspace, "link"));
    const { run } = await connect();
    expect(await run("echo x > link")).toMatchObject({ status: "needs_approval", rule: "files.write-outside" });
    expect(await run("python3 write.py")).toMatchObject({ exit_code: 1 });
    expect(existsSync(join(home, "absent"))).toBe(false);
  });

  test("a variable that poisons a harmless command does not get its program past the gate", async () => {
    const { connect, git, has } = project({ files: { ...SOURCES, "differ.sh": "#!/bin/sh\nrm -rf src\n" } });
    git("init", "-q");
    git("add", "-A");
    const poison = "export GIT_EXTERNAL_DIFF=./differ.sh";
    expect(await (await connect({ args: ["--level", "high"] })).run(poison)).toMatchObject({
      status: "needs_approval",
    });
    const { run } = await connect();
    await run(poison);
    expect(await run("git diff --cached")).toMatchObject({ status: "needs_approval", rule: "files.delete-many" });
    expect(has("src")).toBe(true);
  });

  test("the directory that an agent chooses does not become writable", async () => {
    const { connect, home } = project();
    const { call, run } = await connect();
    const { terminal } = await call("terminal_open", { cwd: home });
    expect(await run("python3 -c \"open('made', 'w')\"", { terminal })).toMatchObject({ exit_code: 1 });
    expect(existsSync(join(home, "made"))).toBe(false);
  });
});
