import { generateKeyPairSync } from "node:crypto";
import { existsSync, readdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { project } from "../../support/daemon/projects.js";
import { MAIN, site } from "../../support/daemon/site.js";
import { writeFiles } from "../../support/scratch.js";

const FILES = { "notes.md": "mine\n", "src/a.txt": "a\n" };

function inWorkspace(where) {
  const cli = (args, folder = ".") => where.cli(args, { cwd: join(where.workspace, folder), env: where.env });
  const json = async (...args) => JSON.parse((await cli([...args, "--json"])).stdout);
  return { ...where, cli, json, read: (path) => readFileSync(join(where.workspace, path), "utf8") };
}

async function after(command, options) {
  const where = inWorkspace(project({ files: FILES, ...options }));
  const agent = await where.connect();
  return { ...where, agent, change: (await agent.run(command)).change };
}

describe.concurrent("ptygate changes", () => {
  test("lists commands from a subfolder, and outside edits on request", async () => {
    const command = "echo x > notes.md; rm src/a.txt; touch \"$(printf 'e\\033[2J')\"";
    const { cli, json, change, workspace } = await after(command);
    writeFiles(workspace, { "edited.md": "" });
    const files = [
      { path: "e\x1b[2J", change: "created" },
      { path: "notes.md", change: "modified" },
      { path: "src/a.txt", change: "deleted" },
    ];
    expect(await json("changes")).toMatchObject([{ id: change, command, files }]);
    expect((await json("changes", "--all")).map(({ kind }) => kind)).toEqual(["outside", "command"]);
    const { stdout } = await cli(["changes"], "src");
    expect(stdout).toContain("  created   e<ESC>[2J\n  modified  notes.md\n  deleted   src/a.txt\n");
    expect(stdout).toContain("--all lists 1 such change");
  });

  test("masks a diff as output is masked, also in the middle of a key", async () => {
    const pem = { type: "pkcs8", format: "pem" };
    const key = generateKeyPairSync("rsa", { modulusLength: 1024 }).privateKey.export(pem);
    const value = "vq81Lzp0Xw7kTT3m";
    const files = { "key.txt": key, "settings.txt": `plain ${value}\n` };
    const where = await after("sed -i 8d key.txt; echo more >> settings.txt", { files, env: { SHOP_TOKEN: value } });
    const { SHOP_TOKEN: _value, ...env } = where.env;
    const { stdout } = await project().cli(["changes", where.change], { cwd: where.workspace, env });
    expect(stdout).toMatch(/^ plain \[REDACTED.*\n\+more$/m);
    expect([value, ...key.split("\n").slice(1, -2)].filter((secret) => stdout.includes(secret))).toEqual([]);
    expect(JSON.stringify(where.records())).not.toContain("plain");
  });

  test("masks the values of .env files in a diff, also those that the daemon has not seen", async () => {
    const [old, current] = ["q7Zk2Vx9LmT4bR8s", "h4Nw8Pd2Gy6Jc1Xe"];
    const where = inWorkspace(site({ files: { ".env": `API_TOKEN=${old}\n`, next: `API_TOKEN=${current}\n` } }));
    const { run, client } = await where.connect();
    const { change } = await run("cat next > .env; echo PORT=1 | tee -a .env next");
    await client.close();
    await where.cli(["stop"]);
    const { stdout } = await where.cli(["changes", change]);
    expect(stdout.match(/API_TOKEN=.*/g)).toEqual(Array(2).fill("API_TOKEN=[REDACTED:env-file]"));
  });
});

describe.concurrent("ptygate undo", () => {
  test("a file's name is masked in the listing, the plan and the audit log", async () => {
    const value = "vq81Lzp0Xw7kTT3m";
    const { cli, has, records } = await after("touch $(cat name)", {
      files: { name: value },
      env: { SHOP_TOKEN: value },
    });
    for (const args of [
      ["changes", "--json"],
      ["undo", "--yes"],
    ]) {
      const { stdout } = await cli(args);
      expect([stdout.includes("[REDACTED"), stdout.includes(value)]).toEqual([true, false]);
    }
    expect([has(value), JSON.stringify(records()).includes(value)]).toEqual([false, false]);
  });

  test("changes nothing without a yes, keeps a later edit unless forced, and can be undone", async () => {
    const { cli, read, change, workspace, records } = await after("echo x | tee notes.md src/a.txt");
    expect(await cli(["undo"])).toMatchObject({
      code: 1,
      stdout: expect.stringMatching(/restore {3}notes.md.*--yes/s),
    });
    expect(read("notes.md")).toBe("x\n");

    writeFiles(workspace, { "notes.md": "later\n" });
    const partial = await cli(["undo", "--yes"]);
    expect(partial).toMatchObject({ code: 1, stdout: expect.stringContaining("leave     notes.md  (edited later)") });
    expect([read("notes.md"), read("src/a.txt")]).toEqual(["later\n", "a\n"]);

    const forced = await cli(["undo", change, "--force", "--yes"]);
    expect([forced.code, read("notes.md")]).toEqual([0, "mine\n"]);
    const [, id] = /back: ptygate undo (\S+)/.exec(forced.stdout);
    expect(records().filter((record) => record.change === id)).toMatchObject([
      { type: "undo", undoes: [change], forced: 1, planned: 1, via: "cli" },
      { type: "change", files: [{ path: "notes.md", change: "modified" }] },
    ]);
    expect([(await cli(["undo", id, "--yes"])).code, read("notes.md")]).toEqual([0, "later\n"]);
  });

  test("takes paths from the current folder or through a symlink, and all since a time", async () => {
    const { cli, read, has, agent, workspace, root } = await after("echo x | tee notes.md src/a.txt; mkdir new");
    await agent.run("echo y > notes.md; touch new/b");
    writeFiles(workspace, { "new/mine": "" });
    symlinkSync(workspace, join(root, "alias"));
    await cli(["undo", "--yes", "--path", "a.txt", "--path", join(root, "alias/unchanged")], "src");
    expect([read("notes.md"), read("src/a.txt")]).toEqual(["y\n", "a\n"]);
    const all = await cli(["undo", "--yes", "--since", "1h", "--path", "notes.md", "--path", "new"]);
    expect([all.code, read("notes.md"), has("new/b"), has("new/mine")]).toEqual([0, "mine\n", false, true]);
  });

  test("refuses bad usage, and a program in an agent's terminal", async () => {
    const { cli, agent, change, read, gate } = await after("echo x > notes.md", { policy: 'level = "low"' });
    const bad = [["chg-none"], [change, "--since", "1h"], ["--path", ".."], ["--path", ""], ["--user", "nobody-else"]];
    for (const args of bad) expect((await cli(["undo", "--yes", ...args])).code, args.join(" ")).toBe(2);
    const { terminal } = await agent.run("true");
    const inside = await project().cli(["undo", "--yes"], { env: { PTYGATE_HOME: gate, PTYGATE_TERMINAL: terminal } });
    expect([inside.stderr, read("notes.md")]).toEqual([expect.stringContaining("inside an agent's terminal"), "x\n"]);
  });
});

describe.concurrent("with a daemon of its own", () => {
  test("a folder where no agent has worked is not copied, and undo that is off is named", async () => {
    const { cli, json, gate, connect } = inWorkspace(site({ files: FILES }));
    expect(await json("changes")).toEqual([]);
    expect(await cli(["undo", "--yes"])).toMatchObject({ code: 2, stderr: expect.stringContaining("No agent has") });
    writeFiles(gate, { "policy.toml": "undo.enabled = false" });
    const agent = await connect();
    expect((await agent.run("echo x > notes.md")).change).toBeUndefined();
    expect(await agent.call("workspace_undo")).toMatchObject({ message: expect.stringContaining("Undo is off") });
    for (const name of ["changes", "status", "doctor"]) expect((await cli([name])).stdout).toContain("Undo is off");
    expect(existsSync(join(gate, "undo"))).toBe(false);
  });

  test("after the daemon has stopped, the store keeps its clients' settings, and brings back a deleted workspace", async () => {
    const where = site({ files: { ...FILES, "large.bin": "x".repeat(3000) }, policy: "undo.max_file_bytes = 2000" });
    const { cli, json, read, workspace, gate } = inWorkspace(where);
    const { stderr } = await cli(["run", "echo x > notes.md; read -p 'More? ' answer"]);
    expect(stderr).toMatch(/notes\.md\. If that was a mistake, run ptygate undo chg-\w+\./);
    await cli(["stop"]);
    const narrow = '[undo]\nretain_bytes = 4096\nretain_days = 1\n[paths]\ndisposable = ["**/notes.md"]';
    writeFiles(gate, { "policy.toml": narrow });
    expect((await json("doctor")).checks.filter(({ name }) => name === "undo")).toMatchObject([
      { status: "ok", detail: expect.stringMatching(/5 paths and 1 change, in .* of 4.3 GB, kept for 14 days/) },
      { status: "warning", detail: "It could not bring back 1 path (larger than undo.max_file_bytes)." },
      { status: "ok", detail: expect.stringContaining("You have 1 undo store") },
    ]);
    expect([(await cli(["undo", "--yes"])).code, read("notes.md")]).toEqual([0, "mine\n"]);

    writeFiles(gate, { "policy.toml": "broken [" });
    const shell = where.atKeyboard(["-c", `rm -r "$PWD"; "${process.execPath}" "${MAIN}" changes --all`], {
      command: "sh",
      prefix: [],
    });
    const [, id] = await shell.next(/(chg-\w+).*edits outside/);
    const { code } = await where.cli(["undo", id, "--yes", "--workspace", workspace], { cwd: "/" });
    expect([code, readdirSync(workspace).sort(), read("src/a.txt")]).toEqual([1, ["notes.md", "src"], "a\n"]);
  });

  test("doctor says that the repository around a workspace is not covered", async () => {
    const { cli, commitAll, workspace } = inWorkspace(project({ files: FILES }));
    commitAll();
    await cli(["run", "true"], "src");
    expect((await cli(["doctor"], "src")).stdout).toContain(`which agents can write too: ${workspace}\n`);
  });

  test("at a keyboard it asks, and acts only on the plan that it showed and has recorded", async () => {
    const { connect, atKeyboard, read, workspace, gate, cli } = inWorkspace(site({ files: FILES }));
    const agent = await connect();
    const { change } = await agent.run("echo x | tee notes.md src/a.txt");
    async function answer(keys, meanwhile) {
      const screen = atKeyboard(["undo", "--path", "notes.md"]);
      await screen.next(/Undo it\? \[y\/N\]/);
      await meanwhile?.();
      screen.type(keys);
      return [await screen.exited, read("notes.md")];
    }
    expect(await answer("\r")).toEqual([1, "x\n"]);
    expect(await answer("y\r", () => writeFiles(workspace, { "notes.md": "later\n" }))).toEqual([1, "later\n"]);
    writeFiles(workspace, { "notes.md": "x\n" });
    expect(await answer("y\r")).toEqual([0, "mine\n"]);

    rmSync(join(gate, "audit"), { recursive: true });
    writeFiles(gate, { audit: "" });
    expect([(await cli(["undo", change, "--yes"])).code, read("src/a.txt")]).toEqual([1, "x\n"]);
  });
});
