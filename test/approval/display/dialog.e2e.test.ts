import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parse } from "smol-toml";
import { describe, expect, test } from "vitest";
import { approvalSummary } from "../../../src/approval/display/summary.js";
import { ROOT, SOURCES, site } from "../../support/site.js";

const REASON = "This deletes a folder or many files that may hold work.";
const LOSS = "Would lose: 2 files; 2 uncommitted";
const PADDING = "node_modules/".repeat(12);

const columnsOf = (line) => line.length + (line.match(/\p{Script=Han}/gu)?.length ?? 0);

test("a dialog begins with the risky part, the reason and the loss, and says when it leaves text out", async () => {
  let lines;
  const onDialog = ({ message }) => {
    lines = message.split("\n").slice(0, 3);
    return { action: "accept", content: { decision: "deny" } };
  };
  const { run, confirm } = await site({ files: SOURCES }).connect({ onDialog });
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
  const { run, confirm } = await site().connect({ onDialog });
  const queries = "SELECT count(*) FROM orders;\n".repeat(20);
  await confirm(await run(`sqlite3 shop.db <<SQL\n${queries}DROP TABLE orders;\n${queries}SQL`));
  expect(shown[0].split("\n")[0]).toMatch(/^Run: sqlite3 … DROP TABLE orders.* \[more below\]$/);
});

test("in a long command, the summary keeps the arguments that make it risky", async () => {
  const shown = [];
  const onDialog = ({ message }) => shown.push(message.split("\n")[0]) && { action: "cancel" };
  const { run, confirm } = await site().connect({ onDialog });
  for (const risky of ["--force", "+main"]) {
    await confirm(await run(`git push nowhere ${"a".repeat(60)} ${risky} ${"b".repeat(60)}`));
    expect(shown.at(-1)).toContain(`: git … push ${risky} … [more below]`);
  }
});

test("every shipped reason fits there whole", () => {
  const files = readdirSync(join(ROOT, "policies"), { recursive: true }).filter((name) => name.endsWith(".toml"));
  const rules = files
    .map((name) => parse(readFileSync(join(ROOT, "policies", name), "utf8")))
    .flatMap(({ rule = [], verdict = [] }) => [...rule.filter(({ decision }) => decision === "ask"), ...verdict]);
  expect(rules.length).toBeGreaterThan(200);
  const fits = ({ reason, loses }) => {
    const loss = loses ? [{ kind: loses, files: 1, unrestorable: 1, complete: true }] : [];
    const view = { kind: "run", command: "x", runs: { kind: "in_place" }, rules: [{ reason }], loss };
    return approvalSummary(view).join(" ").includes(reason);
  };
  expect(rules.filter((rule) => !fits(rule)).map(({ id }) => id)).toEqual([]);
});

describe("after an approval elsewhere, in a dialog that is still open,", () => {
  test.each([
    ["deny stops it, and takes its grant back", { action: "accept", content: { decision: "deny" } }, "denied"],
    ["so does Decline", { action: "decline" }, "denied"],
    ["Esc lets it run, as the CLI said", { action: "cancel" }, "done"],
  ])("%s", async (_name, reply, status) => {
    const { connect, cli, json, has } = site({ files: SOURCES });
    let said;
    const onDialog = async () => {
      said = (await cli(["approve", held.approval_id, "--for", "always"])).stdout;
      return reply;
    };
    const { run, confirm } = await connect({ sdk: "2.x at 2026-07-28", onDialog });
    const held = await run("rm -rf src");
    expect(await confirm(held)).toMatchObject({ status });
    expect(said).toContain("A dialog for it is still open in the agent's client. It runs when you close that with Esc");
    expect(has("src")).toBe(status === "denied");
    expect(await json("grants")).toHaveLength(status === "denied" ? 0 : 1);
  });
});

test("a denial counts in the earlier of two dialogs", async () => {
  const { connect, has } = site({ files: SOURCES });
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
  const { connect, cli, has, records } = site({ files: SOURCES });
  const { run, confirm } = await connect();
  const first = await run("rm -rf src");
  expect((await cli(["approve", first.approval_id])).stdout).not.toContain("dialog");
  expect((await cli(["deny", first.approval_id, "--note", "On second thought."])).code).toBe(0);
  expect(await confirm(first)).toMatchObject({ status: "denied", note: "On second thought." });
  expect(has("src")).toBe(true);
  expect(records().flatMap(({ type, state }) => (type === "approval" ? state : []))).toEqual(["approved", "denied"]);

  const second = await run("rm -rf src");
  await cli(["approve", second.approval_id]);
  await confirm(second);
  expect((await cli(["deny", second.approval_id])).stderr).toContain("already used");
});
