import { describe, expect, test } from "vitest";
import { project } from "../../support/daemon/projects.js";
import { SOURCES } from "../../support/daemon/site.js";

const REASON = "This deletes a folder or many files that may contain work.";
const LOSS = "Would lose: 2 files; 2 uncommitted";
const PADDING = "node_modules/".repeat(12);

const columnsOf = (line) => line.length + (line.match(/\p{Script=Han}/gu)?.length ?? 0);

test("a dialog begins with the risky part, the reason and the loss, and says when it leaves text out", async () => {
  let lines;
  const onDialog = ({ message }) => {
    lines = message.split("\n").slice(0, 3);
    return { action: "accept", content: { decision: "deny" } };
  };
  const { run, confirm } = await project({ files: SOURCES }).connect({ onDialog });
  for (const [command, first, more] of [
    ["rm -rf src", "Run: rm -rf src"],
    ["echo building\nls\nrm -rf src", "Run: rm -rf src [more below]"],
    ["sh <<END\nls\nrm -rf src\nEND", "Run: rm -rf src [more below]"],
    ["rm -rf src; git push -f nowhere", /^Run.*: rm -rf src; git push -f nowhere \[more below\]$/],
    [`echo ${PADDING} && rm -rf src`, "Run: rm -rf src [more below]"],
    [`bash -c 'echo ${PADDING}; rm -rf src; echo ${PADDING}'`, "Run: rm -rf src [more below]"],
    [`A=${PADDING} rm${" ".repeat(90)}-rf src`, "Run: rm -rf src [more below]"],
    [`rm -rf ${PADDING} src ${PADDING}`, "Run: rm -rf … src [more below]"],
    [`echo ${"漢".repeat(30)}; rm -rf src`, "Run: rm -rf src [more below]"],
    ["git push --force nowhere\nrm -rf src", /^Run.*: rm -rf src (… git push|\[1 more risk below)/],
    ["rm -rf src", /^Run( outside the sandbox)?: rm -rf src$/, { unconfined: true }],
  ]) {
    expect(await confirm(await run(command, more)), command).toMatchObject({ status: "denied" });
    expect.soft(lines, command).toEqual([first.test ? expect.stringMatching(first) : first, REASON, LOSS]);
    expect.soft(Math.max(...lines.map(columnsOf)), command).toBeLessThanOrEqual(76);
  }
});

test("in a long script for another program, the summary shows the statement that is risky", async () => {
  const shown = [];
  const onDialog = ({ message }) => shown.push(message) && { action: "cancel" };
  const { run, confirm } = await project().connect({ onDialog });
  const queries = "SELECT count(*) FROM orders;\n".repeat(20);
  await confirm(await run(`sqlite3 shop.db <<SQL\n${queries}DROP TABLE orders;\n${queries}SQL`));
  expect(shown[0].split("\n")[0]).toMatch(/^Run: sqlite3 … DROP TABLE orders.* \[more below\]$/);
});

test("in a long command, the summary keeps the arguments that make it risky", async () => {
  const shown = [];
  const onDialog = ({ message }) => shown.push(message.split("\n")[0]) && { action: "cancel" };
  const { run, confirm } = await project().connect({ onDialog });
  for (const risky of ["--force", "+main"]) {
    await confirm(await run(`git push nowhere ${"a".repeat(60)} ${risky} ${"b".repeat(60)}`));
    expect(shown.at(-1)).toContain(`: git … push ${risky} … [more below]`);
  }
});

describe("after an approval elsewhere, in a dialog that is still open,", () => {
  test.each([
    ["deny stops it, and revokes its grant", { action: "accept", content: { decision: "deny" } }, "denied"],
    ["so does Decline", { action: "decline" }, "denied"],
    ["Esc lets it run, as the CLI says", { action: "cancel" }, "done"],
  ])("%s", async (_name, reply, status) => {
    const { connect, cli, has, grants } = project({ files: SOURCES });
    let printed;
    const onDialog = async () => {
      printed = (await cli(["approve", held.approval_id, "--for", "always"])).stdout;
      return reply;
    };
    const { run, confirm } = await connect({ sdk: "2.x at 2026-07-28", onDialog });
    const held = await run("rm -rf src");
    expect(await confirm(held)).toMatchObject({ status });
    expect(printed).toContain(
      "A dialog for it is still open in the agent's client. It runs when you close that with Esc",
    );
    expect(has("src")).toBe(status === "denied");
    expect(await grants()).toHaveLength(status === "denied" ? 0 : 1);
  });
});

test("a denial counts in the earlier of two dialogs", async () => {
  const { connect, has } = project({ files: SOURCES });
  let second;
  const onDialog = async () => {
    if (second) return { action: "cancel" };
    second = confirm(held);
    await second;
    return { action: "accept", content: { decision: "deny" } };
  };
  const { run, confirm } = await connect({ sdk: "2.x at 2026-07-28", onDialog });
  const held = await run("rm -rf src");
  expect(await confirm(held)).toMatchObject({ status: "denied" });
  expect(has("src")).toBe(true);
});

test("`ptygate deny` overrules an approval until it is used", async () => {
  const { connect, cli, has, records, approve } = project({ files: SOURCES });
  const { run, confirm } = await connect();
  const first = await run("rm -rf src");
  expect((await cli(["approve", first.approval_id])).stdout).not.toContain("dialog");
  expect((await cli(["deny", first.approval_id, "--note", "On second thought."])).code).toBe(0);
  expect(await confirm(first)).toMatchObject({ status: "denied", note: "On second thought." });
  expect(has("src")).toBe(true);
  expect(records().flatMap(({ type, state }) => (type === "approval" ? state : []))).toEqual(["approved", "denied"]);

  const second = await run("rm -rf src");
  await approve(second);
  await confirm(second);
  expect((await cli(["deny", second.approval_id])).stderr).toContain("already used");
});
