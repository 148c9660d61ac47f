import { appendFileSync, renameSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { project } from "../../support/daemon/projects.js";
import { lacksSandbox } from "../../support/daemon/setups.js";
import { SDKS, SOURCES, transcript } from "../../support/daemon/site.js";
import { writeFiles } from "../../support/scratch.js";

const MORE = { "src/c.txt": "c", "src/d.txt": "d" };
const APPROVE = { action: "accept", content: { decision: "approve" } };

async function held({ command = "rm -rf src", files = SOURCES, ...options } = {}) {
  const where = project({ files });
  const agent = await where.connect(options);
  const request = await agent.run(command);
  expect(request.status).toBe("needs_approval");
  const approve = () => where.approve(request);
  return { ...where, ...agent, request, approve, add: () => writeFiles(where.workspace, MORE) };
}

/** File timestamps lag the clock by up to a kernel tick. After this, a change is dated later than the request. */
async function nextFileTimestamp(folder) {
  const [file, now] = [join(folder, "clock"), Date.now()];
  const timestamp = () => {
    writeFileSync(file, "");
    return Math.floor(statSync(file).ctimeMs);
  };
  await expect.poll(timestamp, { timeout: 30_000, interval: 5 }).toBeGreaterThan(now);
}

describe("an approval covers no work that the approver was not shown:", () => {
  test("files that were added after the listing", async () => {
    const { cli, add, approve, confirm, request, has, approvals } = await held();
    expect(await approvals()).toMatchObject([{ loss: [{ files: 2 }] }]);
    add();
    const refused = await cli(["approve", request.approval_id]);
    expect(refused.code).not.toBe(0);
    expect(refused.stderr).toMatch(/more work is at stake.*src\/[cd]\.txt and 1 more.*4 files; 4 uncommitted/);
    expect(await confirm(request, { wait_ms: 0 })).toMatchObject({ status: "needs_approval" });
    await approve();
    expect(await confirm(request)).toMatchObject({ status: "done" });
    expect(has("src")).toBe(false);
  });

  test("files that were added after a request which was never listed", async () => {
    const { root, add, approve } = await held();
    await nextFileTimestamp(root);
    add();
    await expect(approve()).rejects.toThrow("more work is at stake");
  });

  test("an older folder that was moved there after a request which was never listed", async () => {
    const { root, workspace, approve } = await held({ files: { ...SOURCES, "old/deep/work": "" } });
    await nextFileTimestamp(root);
    renameSync(join(workspace, "old"), join(workspace, "src/old"));
    await expect(approve()).rejects.toThrow(/more work is at stake.*src\/old\/deep\/work/);
  });

  test.each([
    ["new files", ({ add }) => add()],
    ["an edit", ({ workspace }) => appendFileSync(join(workspace, "src/a.txt"), "more")],
    [
      "a folder that was moved there",
      ({ workspace }) => renameSync(join(workspace, "old"), join(workspace, "src/old")),
    ],
  ])("%s, after the approval", async (_name, change) => {
    const where = await held({ files: { ...SOURCES, "old/work": "" } });
    await where.approve();
    change(where);
    expect(await where.confirm(where.request)).toMatchObject({
      code: "stale",
      message: expect.stringContaining("More uncommitted work is at stake"),
    });
    expect(where.has("src/a.txt")).toBe(true);
  });

  test("a change to a file that was clean, before a reset", async () => {
    const { connect, workspace, approve, commitAll } = project({ files: SOURCES });
    commitAll();
    const { run, confirm } = await connect();
    const request = await run("git reset --hard");
    await approve(request);
    writeFiles(workspace, { "src/a.txt": "work" });
    expect(await confirm(request)).toMatchObject({ code: "stale" });
  });

  test.skipIf(lacksSandbox())("files that were added while a program was held", async () => {
    const { add, approve, has, approvals } = await held({
      command: "./tidy",
      files: { ...SOURCES, tidy: "#!/bin/sh\nrm -rf src" },
    });
    await approvals();
    add();
    await expect(approve()).rejects.toThrow("more work is at stake");
    expect(has("src/c.txt")).toBe(true);
  });

  test.each(SDKS)("files that were added while the dialog was up, with SDK %s", async (sdk) => {
    const shown = [];
    const onDialog = ({ message }) => {
      if (shown.push(message.split("\n")[2]) === 1) where.add();
      return APPROVE;
    };
    const where = await held({ sdk, onDialog });
    expect(await where.confirm(where.request, { wait_ms: 60_000 })).toMatchObject({
      status: "needs_approval",
      message: expect.stringContaining("more work is at stake"),
    });
    expect(await where.confirm(where.request)).toMatchObject({ status: "done" });
    expect(shown).toEqual(["Would lose: 2 files; 2 uncommitted", "Would lose: 4 files; 4 uncommitted"]);
  });

  test("files that were added before a toolset's token was used", async () => {
    const { connect, workspace, has, approve, approvals } = project({ files: SOURCES });
    const { client } = await connect({ args: ["--toolset", "pty"] });
    const call = (name, args) => client.callTool({ name, arguments: { command: "rm -rf src", ...args } });
    const ask = () => call("confirm_dangerous_command", { justification: "Tidy.", wait_ms: 0 });
    await ask();
    await approve((await approvals())[0]);
    const { confirm_token } = JSON.parse((await ask()).content[0].text);
    writeFiles(workspace, MORE);
    const { content } = await call("pty_spawn", { dangerous_confirm_token: confirm_token });
    expect(content[0].text).toContain("More uncommitted work is at stake");
    expect(has("src")).toBe(true);
  });
});

test("less work at stake, or a log that keeps being written, leaves an approval valid", async () => {
  const { workspace, approve, confirm, request, approvals } = await held({ files: { ...SOURCES, "src/dev.log": "" } });
  const log = () => appendFileSync(join(workspace, "src/dev.log"), "line\n");
  await approvals();
  log();
  await approve();
  log();
  renameSync(join(workspace, "src/a.txt"), join(workspace, "saved.txt"));
  expect(await confirm(request)).toMatchObject({ status: "done" });
});

test("the watcher shows a request again when its loss changes, and approves what it showed last", async () => {
  const { atKeyboard, start, add, confirm, request } = await held();
  const [watcher, listing] = [atKeyboard(["approvals", "--watch"]), transcript()];
  start(["approvals", "--watch", "--json"]).stdout.on("data", listing.add);
  await Promise.all([watcher.next(/2 files; 2 uncommitted.*Approve\?/s), listing.next(/"files":2/)]);
  add();
  await Promise.all([watcher.next(/has changed.*4 files; 4 uncommitted.*Approve\?/s), listing.next(/"files":4/)]);
  watcher.type("y\r");
  expect(await confirm(request, { wait_ms: 60_000 })).toMatchObject({ status: "done" });
});

describe.skipIf(lacksSandbox())("under the exec gate, a program of an approved command", () => {
  const tidy = (...lines) => ({ tidy: ["#!/bin/sh", ...lines].join("\n") });

  async function approved(command, files) {
    const where = project({ files: { ...SOURCES, "docs/guide": "", ...files } });
    where.commitAll();
    writeFiles(where.workspace, { "drafts/plan": "work", "notes/today": "work" });
    const agent = await where.connect();
    const approve = async (request, wait_ms = 60_000) => {
      await where.approve(request);
      return agent.confirm(request, { wait_ms });
    };
    return { ...where, ...agent, approve, first: await approve(await agent.run(command)) };
  }

  test.each([
    ["in a script", "./tidy", tidy("rm -rf src", "rm -rf docs", "rm -rf drafts", "rm -rf notes"), "drafts/plan"],
    ["moved there by the line", "mv drafts src/ && rm -rf src", {}, "src/drafts/plan"],
  ])("asks again for uncommitted work %s, where none was shown", async (_name, command, files, work) => {
    const { first, has, approve, approvals } = await approved(command, files);
    expect(first).toMatchObject({ status: "needs_approval" });
    expect(has(work)).toBe(true);
    expect(await approvals()).toMatchObject([{ loss: [{ unrestorable: 1 }] }]);
    expect(await approve(first)).toMatchObject({ status: "done", exit_code: 0 });
  });

  test("asks again where an option of the shell makes a glob match more than was counted", async () => {
    const { connect, has, approve } = project({ files: { ...SOURCES, "src/.draft.txt": "work" } });
    const { run, confirm } = await connect();
    await run("shopt -s dotglob");
    const request = await run("rm -r src/*.txt");
    await approve(request);
    expect(await confirm(request, { wait_ms: 60_000 })).toMatchObject({ status: "needs_approval" });
    expect(has("src/.draft.txt")).toBe(true);
  });

  test("does not ask again for what the command made itself", async () => {
    const { first, has } = await approved("./tidy", tidy("rm -rf src", "echo built > docs/out", "rm -rf docs"));
    expect(first).toMatchObject({ status: "done", exit_code: 0 });
    expect(has("docs")).toBe(false);
  });

  test("asks again for work that was added while an earlier part of the line ran", async () => {
    const { first, workspace, send, has } = await approved("head -n 1; sleep 0.3; rm -rf src");
    expect(first).toMatchObject({ status: "waiting_input" });
    writeFiles(workspace, MORE);
    expect(
      await send({ terminal: first.terminal, text: "go", enter: true, wait_ms: 60_000, wait_for: ["never"] }),
    ).toMatchObject({
      status: "needs_approval",
    });
    expect(has("src/c.txt")).toBe(true);
  });
});
