import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { project } from "../../support/daemon/projects.js";
import { lacksSandbox } from "../../support/daemon/setups.js";
import { SDKS, SOURCES } from "../../support/daemon/site.js";
import { writeFiles } from "../../support/scratch.js";

const script = (...lines) => `#!/bin/sh\n${lines.join("\n")}\n`;
const WORK = { ...SOURCES, "docs/a.md": "a\n", "tidy.sh": script("rm -rf src") };
const rule = (decision, program) =>
  `[[rule]]\nid = "team.${program}"\ndecision = "${decision}"\nprogram = "${program}"\nreason = "Ours."\n`;

describe.skipIf(lacksSandbox())("the exec gate", () => {
  test.each(SDKS)("asks through the dialog of SDK %s, once for each danger", async (sdk) => {
    const files = { ...WORK, "both.sh": script("rm -rf src", "rm -rf docs", "uname", "echo end") };
    const { connect, has } = project({ files, policy: rule("ask", "uname") });
    const answers = [{ decision: "approve" }, { decision: "deny", note: "Not that." }];
    const { run, confirm } = await connect({ sdk, onDialog: () => ({ action: "accept", content: answers.shift() }) });
    const second = await confirm(await run("./both.sh"));
    expect(second).toMatchObject({ status: "needs_approval", rule: "team.uname" });
    expect(await confirm(second)).toMatchObject({ status: "denied", note: "Not that.", output: "Killed\nend" });
    expect([has("src"), has("docs")]).toEqual([false, false]);
  });

  test("does not judge by the weaker policy of a client that only read", async () => {
    const gate = project({ files: { ...WORK, "late.sh": script("read -r word < go", "rm -rf src", "echo end") } });
    const [owner, other] = await Promise.all([gate.connect(), gate.connect({ args: ["--level", "off"] })]);
    await owner.run("mkfifo go");
    const { terminal } = await owner.run("./late.sh", { wait_ms: 0 });
    const waiting = other.call("terminal_read", { terminal, wait_ms: 60_000 });
    await other.call("terminal_read", { terminal, wait_ms: 0 });
    await writeFile(join(gate.workspace, "go"), "\n");
    expect(await waiting).toMatchObject({ status: "needs_approval" });
    expect(gate.has("src")).toBe(true);
  });

  test("does not extend a held program's approval to an earlier command's job", async () => {
    const gate = project({ files: { ...WORK, "drop.sh": script('rm -rf "$1"') } });
    const { run, confirm } = await gate.connect();
    await run("mkfifo go; (read -r word < go; ./drop.sh docs) & sleep 0.05");
    const held = await run("./tidy.sh");
    await gate.approve(held);
    await confirm(held);
    await writeFile(join(gate.workspace, "go"), "\n");
    expect(await gate.nextRequest()).toMatchObject({ argv: ["rm", "-rf", "docs"] });
  });

  test("does not extend a program's standing grant to its siblings", async () => {
    const gate = project({ files: { "job.sh": script("uname -s") }, policy: rule("ask", "uname") });
    const { run, confirm } = await gate.connect();
    const held = await run("./job.sh");
    await gate.approve(held, { scope: "always" });
    await confirm(held);
    writeFiles(gate.workspace, { "job.sh": script("uname -s", "uname -r") });
    expect(await run("./job.sh")).toMatchObject({ status: "needs_approval", output: "Linux" });
  });

  test("judges git when a program of the agent's that calls itself git starts it", async () => {
    const gate = project({ files: { ...WORK, stash: "/usr/bin/git reset --hard; echo end" } });
    for (const args of ["init -q", "add -A", "commit -qm first"]) gate.git(...args.split(" "));
    const { run } = await gate.connect();
    await run("cp /bin/sh git; echo changed > src/a.txt");
    expect(await run("./git stash")).toMatchObject({ status: "needs_approval", rule: "git.reset-hard" });
  });

  test("does not report a command as denied for what an earlier command's job tried", async () => {
    const files = { "job.sh": script("echo > began", "read -r word < go", "uname", "echo > over") };
    const gate = project({ files, policy: rule("deny", "uname") });
    const { run } = await gate.connect();
    await run("mkfifo began go over; ./job.sh 2>/dev/null & read -r word < began");
    expect(await run("echo > go; read -r word < over; false")).toMatchObject({
      status: "done",
      exit_code: 1,
      message: expect.stringContaining("`uname`"),
    });
  });

  test("records a program that it kills because too many requests wait", async () => {
    const gate = project({ files: WORK, policy: "limits.pending_approvals = 1" });
    const { run } = await gate.connect();
    await run("rm -rf docs");
    expect(await run("./tidy.sh")).toMatchObject({ status: "denied", message: expect.stringContaining("pending") });
    expect(gate.records().findLast(({ type }) => type === "exec")).toMatchObject({ decision: "deny" });
  });

  test("masks a secret in arguments, also one that is quoted or known only by the argument before", async () => {
    const [value, bearer] = ["p4$s'W0rd\"x9Qz!7", "Zk3pQ9vLx2Rt7Ym4Nw8Bc5Hd1Js6"];
    const files = { "job.sh": script("v=$(cat value)", `uname "$v" Authorization: Bearer ${bearer}`), value };
    const gate = project({ files, policy: rule("ask", "uname"), env: { SHOP_PASSWORD: value } });
    const { run, confirm } = await gate.connect();
    const held = await run("./job.sh");
    await gate.approve(held, { scope: "always" });
    await confirm(held);
    const shown = JSON.stringify([held, gate.records(), await gate.grants()]);
    expect(shown).toContain("Authorization:");
    expect(shown).not.toMatch(/W0rd|Zk3p/);
  });
});

describe.skipIf(lacksSandbox())("a held program", () => {
  test("is answered in approvals --watch, which drops one that was interrupted", async () => {
    const { atKeyboard, connect, has } = project({ files: WORK });
    const person = atKeyboard(["approvals", "--watch"]);
    const { run, send, confirm } = await connect();
    await run("./tidy.sh");
    await person.next(/Approve\?/);
    await send({ keys: ["ctrl+c"] });
    await person.next(/needs no answer here/);
    const held = await run("./tidy.sh");
    await person.next(/\| rm -rf src[\s\S]*Approve\?/);
    person.type("y\r");
    expect(await confirm(held)).toMatchObject({ status: "done", exit_code: 0 });
    expect(has("src")).toBe(false);
  });

  test("of a start-up file is not mistaken, once answered, for the command that was given", async () => {
    const { connect, approve } = project({ files: WORK, homeFiles: { ".bashrc": "./tidy.sh" } });
    const { run, confirm } = await connect();
    const held = await run("echo ok");
    await approve(held);
    expect((await confirm(held)).warning).toContain("make your call again");
  });

  test("that is denied reports that the rest still runs", async () => {
    const { connect, deny } = project({ files: WORK });
    const { run, confirm } = await connect();
    const held = await run("./tidy.sh; read -r word");
    await deny(held);
    expect(await confirm(held)).toMatchObject({ status: "denied", message: expect.stringContaining("still running") });
  });
});
