import { chownSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { describe, expect, test } from "vitest";
import { project } from "../../support/daemon/projects.js";
import { lacksSandbox } from "../../support/daemon/setups.js";
import { agentOf } from "../../support/daemon/toolset-agent.js";
import { official, proxiedProject, stdio } from "../../support/daemon/upstream.js";
import { writeFiles } from "../../support/scratch.js";

const FILES = { "notes.md": "mine\n", "src/a.txt": "a\n" };
const rule = (decision, condition) => `[[rule]]\nid = "t.undo"\ndecision = "${decision}"\n${condition}\nreason = "r"`;

async function start(options, args) {
  const where = project({ files: FILES, ...options });
  const agent = await where.connect({ args });
  const read = (path) => readFileSync(join(where.workspace, path), "utf8");
  return { ...where, agent, read, undo: (given) => agent.call("workspace_undo", given) };
}

describe.concurrent("workspace_undo", () => {
  test("takes back the caller's newest change, keeps a later edit, and can be undone", async () => {
    const { agent, undo, read, workspace, records } = await start();
    const { change, hint } = await agent.run("echo x | tee notes.md src/a.txt new.txt");
    expect(hint).toContain(`call workspace_undo with change ${change}.`);
    writeFiles(workspace, { "src/a.txt": "later\n" });
    const result = await undo();
    expect(result).toMatchObject({
      status: "done",
      undone: change,
      restored: ["notes.md"],
      deleted: ["new.txt"],
      left: ["src/a.txt: edited later"],
      message: expect.stringContaining("only partly undone"),
    });
    expect([read("notes.md"), read("src/a.txt")]).toEqual(["mine\n", "later\n"]);
    const { call } = records().find(({ tool }) => tool === "workspace_undo");
    const own = records().filter((record) => record.call === call);
    expect(own).toMatchObject([{ decision: "allow" }, { type: "change", change: result.change }, { status: "done" }]);
    await undo({ change: result.change, paths: [join(workspace, "new.txt")] });
    expect([read("notes.md"), read("new.txt")]).toEqual(["mine\n", "x\n"]);
  });

  test("refuses another's change, force, and a path outside", async () => {
    const { agent, undo, connect, read } = await start();
    const { change } = await agent.run("echo x > notes.md");
    const other = await connect({ args: ["--name", "other"] });
    for (const args of [{}, { change }]) expect((await other.call("workspace_undo", args)).code).toBe("not_found");
    for (const args of [{ force: true }, { paths: ["../x"] }, { paths: [] }])
      expect((await undo(args)).code).toBe("invalid");
    expect(read("notes.md")).toBe("x\n");
  });

  test("a terminal from another workspace gives its new owner no way into that one", async () => {
    const { agent, read, root } = await start();
    const name = `taker-${basename(root)}`;
    const taker = await project().connect({ args: ["--name", name] });
    const { terminal } = await agent.call("terminal_open");
    await agent.call("terminal_control", { terminal, action: "handoff", to: name });
    await taker.call("terminal_control", { terminal, action: "takeover" });
    const { change, hint } = await taker.run("echo x > notes.md", { terminal });
    expect(hint).toContain(`ask the user to run ptygate undo ${change}.`);
    expect([(await taker.call("workspace_undo", { change })).code, read("notes.md")]).toEqual(["not_found", "x\n"]);
  });

  test.each([
    ['paths.read_only = ["src"]', "src/a.txt", "paths.read_only"],
    ['paths.hide = ["src/*.txt"]', "src/a.txt", "paths.hide"],
    ["", ".ptygate/policy.toml", "gate.policy-files"],
    [rule("deny", 'path = { access = "delete", glob = "**/*.sql" }'), "new.sql", "t.undo"],
    [rule("deny", 'tool = "workspace_undo"'), "notes.md", "t.undo"],
  ])("with %j, a person's edit of %s during a command stays", async (policy, path, id) => {
    const { agent, undo, read, workspace } = await start({ policy, files: { ...FILES, ".ptygate/policy.toml": "" } });
    // It must never sleep: an edit that a command has slept through is not taken for its change.
    await agent.run("echo started; until [ -e go ]; do :; done", { wait_ms: 0 });
    await agent.call("terminal_read", { wait_for: ["started"], cursor: 0 });
    writeFiles(workspace, { [path]: "# mine\n", go: "" });
    await agent.call("terminal_read", { wait_ms: 30_000 });
    expect(await undo()).toMatchObject({ status: "denied", rule: id });
    expect(read(path)).toBe("# mine\n");
  });

  test.skipIf(process.geteuid() !== 0 || lacksSandbox())(
    "gives root's agent no rights over another user's folder",
    async () => {
      const { agent, undo, workspace, read } = await start();
      chownSync(join(workspace, "src"), 4242, 4242);
      await agent.run("mv src moved");
      expect(await undo({ paths: ["moved"] })).toMatchObject({ message: expect.stringContaining("another user's") });
      expect(read("moved/a.txt")).toBe("a\n");
    },
  );

  test("restores and deletes inside .git without a question", async () => {
    const { agent, undo, commitAll, git } = await start();
    commitAll();
    await agent.run("git rm -q notes.md && git commit -qm Remove");
    expect(await undo()).toMatchObject({ status: "done", restored: ["notes.md", expect.stringMatching(/^\.git\/ /)] });
    expect([git("log", "--format=%s"), git("status", "--short"), git("fsck")]).toEqual(["Start\n", "", ""]);
  });

  test("brings back a deleted repository without a question", async () => {
    const { agent, undo, commitAll, git, approvals } = await start({ files: { "tidy.sh": "rm -rf .git" } }, [
      "--level",
      "low",
    ]);
    commitAll();
    expect((await agent.run("sh tidy.sh")).hint).toContain("does not have: .git.");
    expect([(await undo()).status, await approvals(), git("log", "--format=%s")]).toEqual(["done", [], "Start\n"]);
  });

  test("an approval holds only for the plan that was shown", async () => {
    const policy = rule("ask", 'tool = "workspace_undo"');
    const { agent, undo, read, workspace, approve, approvals } = await start({ policy });
    const { change } = await agent.run("echo x | tee notes.md src/a.txt");
    const held = await undo();
    expect(await approvals()).toMatchObject([{ arguments: { change, restore: ["notes.md", "src/a.txt"] } }]);
    writeFiles(workspace, { "src/a.txt": "later\n" });
    await approve(held);
    expect([(await agent.confirm(held)).code, read("notes.md")]).toEqual(["stale", "x\n"]);

    const again = await undo();
    await agent.run("touch newer");
    await approve(again);
    expect([(await agent.confirm(again)).undone, read("notes.md")]).toEqual([change, "mine\n"]);
  });

  test.each([
    ["tmux", "run_in_terminal", { command: "echo x > notes.md" }],
    ["control", "open_terminal", { shell: "bash" }, "send_input", { input_text: "echo x > notes.md\n" }],
    ["sessions", "create_local_session", {}, "send_input", { input: "echo x > notes.md" }],
  ])("the %s toolset names the change, and the human's command", async (toolset, tool, args, next, nextArgs) => {
    const { call } = await agentOf(project({ files: FILES }), toolset);
    const first = await call(tool, args);
    const { change, notice } = next ? await call(next, { session_id: first.session_id, ...nextArgs }) : first;
    expect(notice).toContain(`notes.md. If that was a mistake, ask the user to run ptygate undo ${change}.`);
  });
});

test("a server's reply gets the hint only when it overwrote work", async () => {
  const upstream = { files: stdio(official("filesystem"), ".") };
  const { connect, workspace } = proxiedProject({ upstream }, { files: FILES });
  const agent = await connect();
  async function write(name) {
    const reply = await agent.raw("files__write_file", { path: join(workspace, name), content: "x" });
    return reply.content.slice(1).map(({ text }) => text);
  }
  expect(await write("new.md")).toEqual([]);
  expect(await write("notes.md")).toEqual([expect.stringMatching(/notes\.md.*call workspace_undo with change chg-/)]);
  expect((await agent.call("workspace_undo")).restored).toEqual(["notes.md"]);
});
