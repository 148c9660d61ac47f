import { appendFileSync, renameSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { writeFiles } from "../../support/scratch.js";
import { lacksSandbox } from "../../support/setups.js";
import { SDKS, SOURCES, site, transcript } from "../../support/site.js";

const MORE = { "src/c.txt": "c", "src/d.txt": "d" };
const APPROVE = { action: "accept", content: { decision: "approve" } };

async function held({ command = "rm -rf src", files = SOURCES, ...options } = {}) {
  const place = site({ files });
  const agent = await place.connect(options);
  const request = await agent.run(command);
  expect(request.status).toBe("needs_approval");
  const approve = () => place.cli(["approve", request.approval_id]);
  return { ...place, ...agent, request, approve, add: () => writeFiles(place.workspace, MORE) };
}

describe("an approval covers no work that its giver was not shown:", () => {
  test("files that came after the listing", async () => {
    const { json, add, approve, confirm, request, has } = await held();
    expect(await json("approvals")).toMatchObject([{ loss: [{ files: 2 }] }]);
    add();
    const refused = await approve();
    expect(refused.code).not.toBe(0);
    expect(refused.stderr).toMatch(/more work is at stake.*src\/[cd]\.txt and 1 more.*4 files; 4 uncommitted/);
    expect(await confirm(request, { wait_ms: 0 })).toMatchObject({ status: "needs_approval" });
    expect((await approve()).code).toBe(0);
    expect(await confirm(request)).toMatchObject({ status: "done" });
    expect(has("src")).toBe(false);
  });

  test("files that came after a request which was never listed", async () => {
    const { cli, add, approve } = await held();
    await cli(["status"]);
    add();
    expect((await approve()).stderr).toContain("more work is at stake");
  });

  test("an older folder that was moved there after a request which was never listed", async () => {
    const { cli, workspace, approve } = await held({ files: { ...SOURCES, "old/deep/work": "" } });
    await cli(["status"]);
    renameSync(join(workspace, "old"), join(workspace, "src/old"));
    expect((await approve()).stderr).toMatch(/more work is at stake.*src\/old\/deep\/work/);
  });

  test.each([
    ["new files", ({ add }) => add()],
    ["an edit", ({ workspace }) => appendFileSync(join(workspace, "src/a.txt"), "more")],
    [
      "a folder that was moved there",
      ({ workspace }) => renameSync(join(workspace, "old"), join(workspace, "src/old")),
    ],
  ])("%s, after the approval", async (_name, change) => {
    const place = await held({ files: { ...SOURCES, "old/work": "" } });
    await place.approve();
    change(place);
    expect(await place.confirm(place.request)).toMatchObject({
      code: "stale",
      message: expect.stringContaining("More uncommitted work is at stake"),
    });
    expect(place.has("src/a.txt")).toBe(true);
  });

  test("a change to a file that was clean, before a reset", async () => {
    const { connect, git, cli, workspace } = site({ files: SOURCES });
    for (const args of [
      ["init", "-q"],
      ["add", "-A"],
      ["commit", "-qm", "Start"],
    ])
      git(...args);
    const { run, confirm } = await connect();
    const request = await run("git reset --hard");
    await cli(["approve", request.approval_id]);
    writeFiles(workspace, { "src/a.txt": "work" });
    expect(await confirm(request)).toMatchObject({ code: "stale" });
  });

  test.skipIf(lacksSandbox())("files that came while a program was held", async () => {
    const { json, add, approve, has } = await held({
      command: "./tidy",
      files: { ...SOURCES, tidy: "#!/bin/sh\nrm -rf src" },
    });
    await json("approvals");
    add();
    expect((await approve()).code).not.toBe(0);
    expect(has("src/c.txt")).toBe(true);
  });

  test.each(SDKS)("files that came while the dialog was up, with SDK %s", async (sdk) => {
    const shown = [];
    const onDialog = ({ message }) => {
      if (shown.push(message.split("\n")[2]) === 1) place.add();
      return APPROVE;
    };
    const place = await held({ sdk, onDialog });
    expect(await place.confirm(place.request, { wait_ms: 60_000 })).toMatchObject({
      status: "needs_approval",
      message: expect.stringContaining("more work is at stake"),
    });
    expect(await place.confirm(place.request)).toMatchObject({ status: "done" });
    expect(shown).toEqual(["Would lose: 2 files; 2 uncommitted", "Would lose: 4 files; 4 uncommitted"]);
  });

  test("files that came before a toolset's token was used", async () => {
    const { connect, cli, json, workspace, has } = site({ files: SOURCES });
    const { client } = await connect({ args: ["--toolset", "pty"] });
    const call = (name, args) => client.callTool({ name, arguments: { command: "rm -rf src", ...args } });
    const ask = () => call("confirm_dangerous_command", { justification: "Tidy.", wait_ms: 0 });
    await ask();
    await cli(["approve", (await json("approvals"))[0].id]);
    const { confirm_token } = JSON.parse((await ask()).content[0].text);
    writeFiles(workspace, MORE);
    const { content } = await call("pty_spawn", { dangerous_confirm_token: confirm_token });
    expect(content[0].text).toContain("More uncommitted work is at stake");
    expect(has("src")).toBe(true);
  });
});

test("less work at stake, or a log that goes on being written, leaves an approval good", async () => {
  const { json, workspace, approve, confirm, request } = await held({ files: { ...SOURCES, "src/dev.log": "" } });
  const log = () => appendFileSync(join(workspace, "src/dev.log"), "line\n");
  await json("approvals");
  log();
  expect((await approve()).code).toBe(0);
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
    const place = site({ files: { ...SOURCES, "docs/guide": "", ...files } });
    for (const args of [
      ["init", "-q"],
      ["add", "-A"],
      ["commit", "-qm", "Start"],
    ])
      place.git(...args);
    writeFiles(place.workspace, { "drafts/plan": "work", "notes/today": "work" });
    const agent = await place.connect();
    const approve = async (request, wait_ms = 60_000) => {
      expect((await place.cli(["approve", request.approval_id])).code).toBe(0);
      return agent.confirm(request, { wait_ms });
    };
    return { ...place, ...agent, approve, first: await approve(await agent.run(command)) };
  }

  test.each([
    ["in a script", "./tidy", tidy("rm -rf src", "rm -rf docs", "rm -rf drafts", "rm -rf notes"), "drafts/plan"],
    ["moved there by the line", "mv drafts src/ && rm -rf src", {}, "src/drafts/plan"],
  ])("asks again for uncommitted work %s, where none was shown", async (_name, command, files, work) => {
    const { first, has, json, approve } = await approved(command, files);
    expect(first).toMatchObject({ status: "needs_approval" });
    expect(has(work)).toBe(true);
    expect(await json("approvals")).toMatchObject([{ loss: [{ unrestorable: 1 }] }]);
    expect(await approve(first)).toMatchObject({ status: "done", exit_code: 0 });
  });

  test("asks again where an option of the shell makes a glob match more than was counted", async () => {
    const { connect, cli, has } = site({ files: { ...SOURCES, "src/.draft.txt": "work" } });
    const { run, confirm } = await connect();
    await run("shopt -s dotglob");
    const request = await run("rm -r src/*.txt");
    await cli(["approve", request.approval_id]);
    expect(await confirm(request, { wait_ms: 60_000 })).toMatchObject({ status: "needs_approval" });
    expect(has("src/.draft.txt")).toBe(true);
  });

  test("does not ask again for what the command made itself", async () => {
    const { first, has } = await approved("./tidy", tidy("rm -rf src", "echo built > docs/out", "rm -rf docs"));
    expect(first).toMatchObject({ status: "done", exit_code: 0 });
    expect(has("docs")).toBe(false);
  });

  test("asks again for work that came while an earlier part of the line ran", async () => {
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
