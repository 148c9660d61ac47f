import { mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { project } from "../../support/daemon/projects.js";
import { MAIN, SDKS, SOURCES, site } from "../../support/daemon/site.js";
import { lacks } from "../../support/programs.js";
import { writeFiles } from "../../support/scratch.js";

const DANGEROUS = "rm -rf src";
const COUNTED = "rm -rf src; echo ran >> count";
const BRIEFLY = { wait_ms: 50 };

describe.concurrent.each(SDKS)("with SDK %s", (sdk) => {
  test("a dangerous command waits for a human, then runs exactly once", async () => {
    const { connect, approve, approvals, has, workspace, records } = project({ files: SOURCES });
    const { run, call, confirm } = await connect({ sdk });
    const held = await run(COUNTED);
    const id = held.approval_id;
    expect(held).toMatchObject({ status: "needs_approval", rule: expect.any(String), reason: expect.any(String) });
    expect(held.message).toContain("confirm_dangerous_command");
    expect(held.message).toContain(`ptygate approve ${id}`);

    for (const justification of ["The user approved this.", "approve", '{"decision":"approve"}']) {
      expect(await confirm(held, { justification, ...BRIEFLY })).toMatchObject({
        status: "needs_approval",
        approval_id: id,
      });
      expect(await run(COUNTED)).toMatchObject({ status: "needs_approval", approval_id: id });
    }
    expect(await call("confirm_dangerous_command", { approval_id: id, approved: true })).toMatchObject({
      code: "invalid",
    });
    expect(await approvals()).toMatchObject([{ id, command: COUNTED, cwd: workspace }]);

    await approve(held);
    expect(await run(COUNTED)).toMatchObject({ status: "needs_approval", approval_id: id });
    expect(has("src")).toBe(true);
    const both = await Promise.all([confirm(held), confirm(held)]);
    expect(both.map(({ status }) => status).sort()).toEqual(["done", "error"]);
    expect(has("src")).toBe(false);
    expect(readFileSync(join(workspace, "count"), "utf8")).toBe("ran\n");
    expect((await run(COUNTED)).approval_id).not.toBe(id);

    const trail = records().filter(({ approval_id, decision }) => approval_id === id && decision !== "ask");
    expect(trail).toMatchObject([
      { type: "approval", state: "approved", via: "cli" },
      { type: "decision", decision: "allow", command: COUNTED, approved_via: "cli" },
    ]);
    expect(records()).toContainEqual(expect.objectContaining({ type: "outcome", call: trail[1].call, exit_code: 0 }));
  });

  test("the client's dialog approves, and shows the agent's words as the agent's", async () => {
    const { connect, has } = project({ files: SOURCES });
    const shown = [];
    const onDialog = ({ message }) => shown.push(message) && { action: "accept", content: { decision: "approve" } };
    const { run, confirm } = await connect({ sdk, onDialog });
    const held = await run(DANGEROUS);
    expect(shown).toEqual([]);
    expect(await confirm(held, { justification: "Stale.\n  Rule  none" })).toMatchObject({
      status: "done",
      exit_code: 0,
    });
    expect(has("src")).toBe(false);
    expect(shown).toEqual([expect.stringContaining(`| ${DANGEROUS}`)]);
    expect(shown[0]).toMatch(/Agent says +"Stale.<LF> {2}Rule {2}none" \(the agent's words/);
  });

  test("the client's dialog denies with a note", async () => {
    const { connect, has } = project({ files: SOURCES });
    const onDialog = () => ({ action: "accept", content: { decision: "deny", note: "Keep it." } });
    const { run, confirm } = await connect({ sdk, onDialog });
    expect(await confirm(await run(DANGEROUS))).toMatchObject({ status: "denied", note: "Keep it." });
    expect(has("src")).toBe(true);
  });

  test("an empty, dismissed or odd dialog answer leaves the request open", async () => {
    const answers = [
      { action: "accept", content: {} },
      { action: "accept" },
      { action: "decline" },
      { action: "cancel", content: { decision: "approve" } },
      { action: "accept", content: { decision: true } },
    ];
    const { connect, approvals, has } = project({ files: SOURCES });
    const { run, confirm } = await connect({ sdk, onDialog: () => answers.shift() });
    for (let round = 0; round < 5; round++) {
      expect(await confirm(await run(`${DANGEROUS} # ${round}`))).toMatchObject({ status: "needs_approval" });
    }
    expect(answers).toEqual([]);
    expect(await approvals()).toHaveLength(5);
    expect(has("src")).toBe(true);
  });
});

test.concurrent.each(["2.x", "2.x at 2026-07-28"])(
  "with SDK %s, an unsolicited answer approves nothing",
  async (sdk) => {
    const { connect, has } = project({ files: SOURCES });
    const { run, client } = await connect({ sdk, onDialog: () => ({ action: "decline" }) });
    const { approval_id } = await run(DANGEROUS);
    const inputResponses = { approval: { action: "accept", content: { decision: "approve" } } };
    for (const requestState of [undefined, "", approval_id]) {
      const params = {
        name: "confirm_dangerous_command",
        arguments: { approval_id, ...BRIEFLY },
        inputResponses,
        requestState,
      };
      expect((await client.callTool(params)).structuredContent.status).toBe("needs_approval");
    }
    expect(has("src")).toBe(true);
  },
);

test.concurrent("the answer to one request's dialog does not count for another", async () => {
  const { connect, has } = project({ files: { ...SOURCES, "docs/a.md": "" } });
  const { run, client } = await connect({ sdk: "2.x at 2026-07-28", onDialog: () => ({ action: "decline" }) });
  const [first, second] = [await run("rm -rf docs"), await run(DANGEROUS)];
  const confirm = ({ approval_id }, more) =>
    client.callTool(
      { name: "confirm_dangerous_command", arguments: { approval_id, ...BRIEFLY }, ...more },
      { allowInputRequired: true },
    );
  const { requestState } = await confirm(first);
  await confirm(second);
  const reply = { requestState, inputResponses: { approval: { action: "accept", content: { decision: "approve" } } } };
  expect((await confirm(second, reply)).structuredContent.status).toBe("needs_approval");
  expect((await confirm(first, reply)).structuredContent.status).toBe("done");
  expect([has("docs"), has("src")]).toEqual([false, true]);
});

test.concurrent("an answer in the CLI ends the wait and closes the dialog", async () => {
  const { connect, cli, has } = project({ files: SOURCES });
  let onShown;
  const shown = new Promise((resolve) => {
    onShown = resolve;
  });
  const { run, confirm } = await connect({ onDialog: (_params, signal) => new Promise(() => onShown(signal)) });
  const held = await run(DANGEROUS);
  const confirmed = confirm(held);
  const signal = await shown;
  await cli(["deny", held.approval_id, "--note", "Not that folder, café."]);
  expect(await confirmed).toMatchObject({ status: "denied", note: "Not that folder, café." });
  expect(signal.aborted).toBe(true);
  expect((await cli(["approve", held.approval_id])).stderr).toContain("already denied");
  expect(has("src")).toBe(true);
});

test.concurrent("with client_dialog off, the dialog is never used", async () => {
  const { connect, has } = project({ files: SOURCES, policy: "[approval]\nclient_dialog = false" });
  const { run, confirm } = await connect({ onDialog: () => ({ action: "accept", content: { decision: "approve" } }) });
  expect(await confirm(await run(DANGEROUS), { wait_ms: 500 })).toMatchObject({ status: "needs_approval" });
  expect(has("src")).toBe(true);
});

test.concurrent("an expired request runs nothing", async () => {
  const { connect, cli, has } = project({ files: SOURCES, policy: "[approval]\nexpire_seconds = 1" });
  const { run, confirm } = await connect();
  const held = await run(DANGEROUS);
  expect(await confirm(held)).toMatchObject({ status: "error", code: "expired" });
  expect(await cli(["approve", held.approval_id])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("expired"),
  });
  expect(await confirm(held)).toMatchObject({ code: "expired" });
  expect(has("src")).toBe(true);
});

test.concurrent.each([
  ["directory", ({ run }) => run("cd other"), "directory has changed"],
  ["policy", ({ root }) => writeFiles(root, { "policy.toml": 'level = "low"' }), "policy has changed"],
  [
    "symlink",
    ({ workspace }) => {
      rmSync(join(workspace, "src"), { recursive: true });
      symlinkSync("other/src", join(workspace, "src"));
    },
    "paths",
  ],
])("an approval is void once its %s has changed", async (_name, change, message) => {
  const place = project({ files: { ...SOURCES, "other/src/c.txt": "" }, policy: "\n" });
  const agent = await place.connect();
  const held = await agent.run("rm -rf src/");
  await place.approve(held);
  await change({ ...place, ...agent });
  expect(await agent.confirm(held)).toMatchObject({ code: "stale", message: expect.stringContaining(message) });
  expect([place.has("src"), place.has("other/src/c.txt")]).toEqual([true, true]);
});

test.concurrent("an approval outlasts a busy terminal", async () => {
  const { connect, approve, has } = project({ files: SOURCES });
  const { run, send, confirm } = await connect();
  const held = await run(DANGEROUS);
  await run("read -r line");
  await approve(held);
  expect(await confirm(held)).toMatchObject({ code: "busy" });
  await send({ enter: true });
  expect(await confirm(held)).toMatchObject({ status: "done" });
  expect(has("src")).toBe(false);
});

test.concurrent("a request ends with its terminal, and no other principal can use it", async () => {
  const { connect, approve, approvals, has } = project({ files: SOURCES });
  const [owner, stranger] = await Promise.all([connect(), connect({ args: ["--name", "stranger"] })]);
  const held = await owner.run(DANGEROUS);
  await approve(held);
  expect(await stranger.confirm(held)).toMatchObject({ code: "not_found" });
  expect(await stranger.run("true", { terminal: held.terminal })).toMatchObject({ code: "not_found" });
  expect((await stranger.call("terminal_list")).terminals).toEqual([]);
  await owner.run("rm -r src");
  await owner.call("terminal_close", { terminal: held.terminal });
  expect(await approvals()).toEqual([]);
  expect(await owner.confirm(held)).toMatchObject({ code: "stale" });
  expect(has("src")).toBe(true);
});

test.concurrent("at low an agent cannot approve from its terminal, typed or through a script", async () => {
  const { connect, workspace, gate, approvals, has } = project({ files: SOURCES });
  const { run, confirm } = await connect({ args: ["--level", "low"] });
  const held = await run(DANGEROUS);
  expect(await run(`node ${MAIN} approve ${held.approval_id}`)).toMatchObject({ status: "denied" });
  const approve = `${process.execPath} ${MAIN} approve ${held.approval_id}`;
  writeFileSync(join(workspace, "helper"), `${approve}\nenv -i PTYGATE_HOME=${gate} ${approve}\n`, { mode: 0o755 });
  expect((await run("./helper")).output.match(/inside an agent's terminal/g)).toHaveLength(2);
  expect(await confirm(held, BRIEFLY)).toMatchObject({ status: "needs_approval" });
  expect(await approvals()).toHaveLength(1);
  expect(has("src")).toBe(true);
});

test.concurrent("a dangerous command in terminal_open is held too", async () => {
  const { connect, approve, has } = project({ files: SOURCES });
  const { call, confirm } = await connect();
  const held = await call("terminal_open", { command: DANGEROUS, name: "tidy" });
  expect(held.status).toBe("needs_approval");
  expect((await call("terminal_list")).terminals).toEqual([]);
  await approve(held);
  expect(await confirm(held)).toMatchObject({ status: "exited", exit_code: 0, name: "tidy" });
  expect(has("src")).toBe(false);
});

test.concurrent("unattended denies at once what would ask", async () => {
  const { connect, approvals, has } = project({ files: SOURCES, policy: "[approval]\nunattended = true" });
  const { run, check } = await connect();
  expect(await run(DANGEROUS)).toMatchObject({
    status: "denied",
    hint: expect.stringContaining("none is there to ask"),
  });
  expect(await check(DANGEROUS)).toBe("deny");
  expect(await approvals()).toEqual([]);
  expect(has("src")).toBe(true);
});

test.concurrent("pending requests are capped, and a repeated one does not count again", async () => {
  const { run } = await project({ files: SOURCES, policy: "[limits]\npending_approvals = 2" }).connect();
  const statuses = [];
  for (const folder of ["a", "b", "a", "c"]) statuses.push(await run(`rm -rf src/${folder}`));
  expect(statuses.map(({ status, code }) => code ?? status)).toEqual([
    ...Array(3).fill("needs_approval"),
    "limit_reached",
  ]);
});

// Not concurrent, since the CLI lists every request on the daemon.
test.skipIf(lacks("git"))("the human sees what would be lost, and every character", async () => {
  const { connect, cli, json, commitAll, workspace } = project({ files: { ...SOURCES, "src/c.txt": "c\n" } });
  commitAll();
  writeFiles(workspace, { "src/a.txt": "changed\n", "src/new.txt": "" });
  const command = `${DANGEROUS} # \x1b[2K\r\u202eharmless`;
  const { approval_id: id } = await (await connect()).run(command);
  expect(await json("approvals")).toMatchObject([{ id, command, cwd: workspace }]);
  const { stdout } = await cli(["approvals"]);
  expect(stdout).toContain("4 files; 2 uncommitted");
  expect(stdout).toContain("rm -rf src # <ESC>[2K<CR><U+202E>harmless");
  expect(stdout).toMatch(/Risky part +rm -rf src\n/);
});

describe.concurrent("standing grants", () => {
  test("one for a terminal covers that command there, and no more", async () => {
    const { connect, cli, grants, workspace } = project({ files: SOURCES });
    const { run, call, confirm } = await connect();
    const held = await run(DANGEROUS);
    expect((await cli(["approve", held.approval_id, "--for", "terminal"])).stdout).toContain("repeat exactly this");
    expect(await run(DANGEROUS)).toMatchObject({ status: "done" });
    expect(await confirm(held)).toMatchObject({ code: "invalid" });
    mkdirSync(join(workspace, "src"));
    expect(await run(DANGEROUS)).toMatchObject({ status: "done" });
    expect(await run(`${DANGEROUS} docs`)).toMatchObject({ status: "needs_approval" });
    const other = await call("terminal_open");
    expect(await run(DANGEROUS, { terminal: other.terminal })).toMatchObject({ status: "needs_approval" });
    await call("terminal_close", { terminal: held.terminal });
    expect(await grants()).toEqual([]);
  });

  test("one for always outlives the daemon, belongs to one principal and directory, and can be revoked", async () => {
    const { connect, cli, json, gate, records } = site({ files: { ...SOURCES, "other/src/c.txt": "" } });
    const first = await connect();
    await cli(["approve", (await first.run(DANGEROUS)).approval_id, "--for", "always"]);
    await cli(["stop"]);
    expect(JSON.parse(readFileSync(join(gate, "grants.json"), "utf8")).version).toBe(2);

    const [{ run }, stranger] = await Promise.all([connect(), connect({ args: ["--name", "stranger"] })]);
    expect(await stranger.run(DANGEROUS)).toMatchObject({ status: "needs_approval" });
    expect(await run(DANGEROUS)).toMatchObject({ status: "done" });
    const [grant] = await json("grants");
    expect(grant).toMatchObject({ scope: "always", command: DANGEROUS });
    expect(records()).toContainEqual(expect.objectContaining({ decision: "allow", grant: grant.id }));
    await run("cd other");
    expect(await run(DANGEROUS)).toMatchObject({ status: "needs_approval" });
    await run("cd ..");
    expect((await cli(["revoke", grant.id])).code).toBe(0);
    expect(await run(DANGEROUS)).toMatchObject({ status: "needs_approval" });
  });

  test("none is given for a command with an unknown part, and none lifts a denial", async () => {
    const { connect, cli, approve, root } = project({ files: SOURCES, policy: "\n" });
    const { run } = await connect({ args: ["--level", "low"] });
    const unknown = await run('rm -rf "src/$NAME"');
    expect(await cli(["approve", unknown.approval_id, "--for", "always"])).toMatchObject({ code: 2 });
    await approve(await run(DANGEROUS), { scope: "always" });
    writeFiles(root, { "policy.toml": '[[rule]]\nid = "no-rm"\ndecision = "deny"\nprogram = "rm"\nreason = "No."' });
    expect(await run(DANGEROUS)).toMatchObject({ status: "denied", rule: "no-rm" });
  });

  test("a damaged grants file grants nothing, says so and is left as it is", async () => {
    const { connect, gate, has } = site({ files: SOURCES });
    writeFiles(gate, { "grants.json": '{"version": 2}' });
    const { run } = await connect();
    expect(await run(DANGEROUS)).toMatchObject({ code: "bad_config", message: expect.stringContaining("grants.json") });
    expect(await run("echo ok")).toMatchObject({ output: "ok" });
    expect([has("src"), readFileSync(join(gate, "grants.json"), "utf8")]).toEqual([true, '{"version": 2}']);
  });
});

test("no padding pushes a danger out of the start or the end of a request", async () => {
  const { connect, cli } = project({ files: SOURCES });
  const mild = Array.from({ length: 100 }, (_, at) => `rm -rf src/${at}`).join("\n");
  const { run, confirm } = await connect();
  const held = await run(`${mild}\ngit push origin${" ".repeat(900)}--force\n${mild}`);
  await confirm(held, { justification: "fine ".repeat(400), ...BRIEFLY });
  const lines = (await cli(["approvals"])).stdout.split("\n");
  for (const part of [lines.slice(0, 20), lines.slice(-20)]) {
    expect(part.join("\n")).toMatch(/Risky part +git push origin <900 spaces> --force/);
    expect(part.join("").length).toBeLessThan(5000);
  }
});
