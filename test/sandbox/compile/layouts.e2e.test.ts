import { execFileSync } from "node:child_process";
import { chmodSync, chownSync, cpSync, existsSync, mkdirSync, renameSync, rmSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import { onCleanup } from "../../support/cleanup.js";
import { project } from "../../support/daemon/projects.js";
import { IS_ROOT, inEachSetup, lacksSandbox, withEachSandbox } from "../../support/daemon/setups.js";
import { ROOT, site } from "../../support/daemon/site.js";
import { writeFiles } from "../../support/scratch.js";
import { all, attempt, KEY, listener } from "../attempts.js";

function symlinks(folder, targets) {
  for (const [name, target] of Object.entries(targets)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    symlinkSync(target, join(folder, name));
  }
}

/** Returns the terminal's warning. */
async function expectAccess(where, { refused = [], worked = [], args = [] }) {
  where.handOver();
  const { run, call, confirm } = await where.connect({ args });
  const approved = async (command) => {
    const result = await run(command);
    if (result.status !== "needs_approval") return result;
    await where.approve(result);
    return confirm(result);
  };
  expect(await attempt(where, approved, [...refused, ...worked])).toEqual({
    ...all(refused, "refused"),
    ...all(worked, "worked"),
  });
  return (await call("terminal_open")).warning ?? "";
}

const read = (path) => `open(${JSON.stringify(path)}).read()`;
const write = (path) => `open(${JSON.stringify(path)}, 'a')`;

inEachSetup(({ open, project, sandbox }) => {
  test("credentials are hidden where dotfiles are symlinks, and ssh's settings are not", async () => {
    const where = project({
      homeFiles: { "keys/id_test": KEY, "keys/known_hosts": "", "dotfiles/config": "", "dotfiles/aws": KEY },
    });
    const { home } = where;
    symlinks(home, { ".ssh": "keys", "keys/config": "../dotfiles/config", ".aws/credentials": "../dotfiles/aws" });
    await expectAccess(where, {
      refused: [".ssh/id_test", "keys/id_test", ".aws/credentials", "dotfiles/aws"].map((n) => read(join(home, n))),
      worked: [".ssh/config", ".ssh/known_hosts"].map((name) => read(join(home, name))),
    });
  });

  test("a folder that was closed with chmod stays hidden when it is opened again", async () => {
    const where = project({
      homeFiles: { ".aws/credentials": KEY, ".cargo/credentials.toml": KEY, ".docker/config.json": KEY },
    });
    const modes = { ".aws/credentials": 0o000, ".cargo/credentials.toml": 0o300, ".docker/config.json": 0o000 };
    const refused = Object.entries(modes).map(([name, mode]) => {
      const file = join(where.home, name);
      chmodSync(dirname(file), mode);
      return `os.chmod('${dirname(file)}', 0o700); ${read(file)}`;
    });
    await expectAccess(where, { refused });
    for (const name of Object.keys(modes)) chmodSync(dirname(join(where.home, name)), 0o700);
  });

  test("a hidden file stays hidden below a folder that can be listed and not entered", async () => {
    const where = project({ homeFiles: { "work/a/b/c.pem": KEY }, policy: 'paths.hide = ["~/work/**/*.pem"]' });
    const folder = join(where.home, "work/a");
    chmodSync(folder, 0o400);
    await expectAccess(where, { refused: [`os.chmod('${folder}', 0o700); ${read(`${folder}/b/c.pem`)}`] });
    chmodSync(folder, 0o700);
  });

  test("a symlink that replaces a socket or a protected file does not undo the sandbox", async () => {
    const where = project({ homeFiles: { ".aws/credentials": KEY, ".cache/a": "" } });
    const socket = join(where.home, ".cache/socket");
    await listener({ path: socket });
    renameSync(socket, `${socket}-moved`);
    symlinks(where.home, { ".cache/socket": "/", "project/.mcp.json": "/" });
    await expectAccess(where, { refused: [read(join(where.home, ".aws/credentials"))], worked: [write("made")] });
  });

  test("with home as the workspace, ptygate's files and the user's sockets are protected or reported", async () => {
    const where = open({ homeFiles: { ".aws/credentials": KEY } });
    const [config, socket] = [".config/ptygate", "docker.sock"].map((name) => join(where.home, name));
    if (sandbox === "landlock") cpSync(where.gate, config, { recursive: true });
    where.env.PTYGATE_HOME = "";
    await listener({ path: socket });
    const inside = [read(".aws/credentials"), `os.makedirs('${config}/policy.d')`];
    const warning = await expectAccess(
      { ...where, workspace: where.home },
      { refused: [`reach('${socket}')`, ...(sandbox === "landlock" ? [] : inside)], args: ["--workspace", where.home] },
    );
    expect(warning).toContain("start-up files");
    expect([".aws", config].map((name) => warning.includes(name))).toEqual(Array(2).fill(sandbox === "landlock"));
  });
});

withEachSandbox(({ open, project }) => {
  test("XDG folders are hidden, in a home that has odd characters and is reached through a symlink", async () => {
    const where = open({ homeFiles: { ".ssh/id_test": KEY, ".bash_history": KEY, "notes.md": "" } });
    const home = join(where.root, "a [b]* {c,d} 'é\n");
    symlinks(where.root, { [home.slice(where.root.length)]: "home" });
    cpSync(where.gate, join(where.home, ".config/ptygate"), { recursive: true });
    writeFiles(where.home, { ".config/ptygate/notes": "" });
    Object.assign(where.env, { HOME: home, PTYGATE_HOME: "" });
    await expectAccess(where, {
      refused: [
        ...[".ssh/id_test", ".bash_history", ".config/ptygate/notes"].map((name) => read(join(home, name))),
        write(join(home, ".local/state/ptygate/made")),
      ],
      worked: [read(join(home, "notes.md")), write(join(home, ".cache/made"))],
    });
  });

  test("a symlink in a writable folder grants no access, however the policy spells its path", async () => {
    const where = project({
      homeFiles: { ".aws/credentials": KEY, "other/a": "", "disk/a": "" },
      policy: 'paths.write = ["out", "~/.cache/mine"]',
    });
    const { home } = where;
    symlinks(home, { "project/out": "../.aws", ".cache": "disk", "disk/mine": "../other" });
    await expectAccess(where, {
      refused: [read(join(home, ".aws/credentials")), write(join(home, "other/a"))],
      worked: [write(join(home, ".cache/a"))],
    });
  });

  test("credentials under a symlinked ~/.config are hidden", async () => {
    const where = project({ homeFiles: { "dotfiles/gcloud/key": KEY, "dotfiles/editor/settings": "" } });
    symlinks(where.home, { ".config": "dotfiles" });
    const [key, settings] = ["gcloud/key", "editor/settings"].map((name) => read(join(where.home, ".config", name)));
    await expectAccess(where, { refused: [key], worked: [settings] });
  });

  test("a flood of matching files in the workspace uncovers nothing outside it, and is reported", async () => {
    const files = Object.fromEntries(Array.from({ length: 210 }, (_, at) => [`many/${at}.pem`, ""]));
    const where = project({ files, homeFiles: { ".bash_history": KEY }, policy: 'paths.read_only = ["many/*.pem"]' });
    expect(await expectAccess(where, { refused: [read(join(where.home, ".bash_history"))] })).toContain("stopped at");
  });

  test("a workspace that was swapped for a symlink is not followed", async () => {
    const where = project({ files: { ".git/HEAD": "", "part/a": "" }, homeFiles: { "other/a": "" } });
    const { call } = await where.connect({ args: ["--workspace", join(where.workspace, "part")] });
    renameSync(join(where.workspace, "part"), join(where.workspace, "moved"));
    symlinks(where.workspace, { part: "../other" });
    expect(await call("terminal_open")).toMatchObject({ code: "unavailable" });
  });
});

describe.skipIf(lacksSandbox())("with bubblewrap", () => {
  test("a symlink called .env does not undo level high", async () => {
    const where = project({ homeFiles: { "notes.md": "" }, files: { "shared.txt": KEY } });
    symlinks(where.workspace, { ".env": "/", "api/.env": "../shared.txt" });
    const refused = [read(join(where.home, "notes.md")), read("api/.env")];
    expect(await expectAccess(where, { refused, worked: [write("made")], args: ["--level", "high"] })).toContain(
      "api/.env",
    );
  });

  test("a scratch folder that became a symlink is abandoned, and a pipe called .git is not read", async () => {
    const where = project({ homeFiles: { "notes.md": "" } });
    execFileSync("mkfifo", [join(where.workspace, ".git")]);
    const { run, call } = await where.connect();
    const { output } = await run(`grep ' /var/tmp ' /proc/self/mountinfo | grep -o 'ptygate-scratch-[^/]*'`);
    expect(output).toMatch(/^ptygate-scratch-\w+$/);
    const folder = join("/var/tmp", output);
    onCleanup(() => rmSync(folder, { recursive: true, force: true }));
    rmSync(join(folder, "var-tmp"), { recursive: true });
    symlinks(folder, { "var-tmp": where.home });
    const { terminal } = await call("terminal_open");
    expect(await run("test -e /var/tmp/notes.md; echo $?; touch /var/tmp/made", { terminal })).toMatchObject({
      output: "1",
      exit_code: 0,
    });
    expect(existsSync(join(where.home, "made"))).toBe(false);
  });

  test.skipIf(!IS_ROOT)("root gets a terminal though another user has a socket in a private folder", async () => {
    const where = project({ homeFiles: { "database/data": "" } });
    const folder = join(where.home, "database");
    await listener({ path: join(folder, "socket") });
    chownSync(folder, 65534, 65534);
    chmodSync(folder, 0o700);
    await expectAccess(where, { refused: [`reach('${folder}/socket')`], worked: [write("made")] });
  });

  test("a policy file in the workspace is read-only, and a symlink to it is reported", async () => {
    const where = project({ files: { "rules/real.toml": "" } });
    symlinks(where.workspace, { "linked.toml": "rules/real.toml" });
    const refused = [write("rules/real.toml"), write("linked.toml"), "os.rename('rules', 'moved')"];
    expect(await expectAccess(where, { refused, args: ["--policy", join(where.workspace, "linked.toml")] })).toContain(
      "linked.toml",
    );
  });

  test("a hidden path in a cache, and a workspace in a repository, cannot be moved", async () => {
    const where = project({
      files: { ".git/HEAD": "", "part/a": "" },
      homeFiles: { ".cache/tool/token": KEY },
      policy: 'paths.hide = ["~/.cache/tool/token"]',
    });
    const [tool, workspace] = [join(where.home, ".cache/tool"), join(where.workspace, "part")];
    await expectAccess(
      { ...where, workspace },
      {
        refused: [read(`${tool}/token`), ...[tool, workspace].map((path) => `os.rename('${path}', '${path}-moved')`)],
        worked: [write(`${tool}/other`), write("../.git/HEAD")],
        args: ["--workspace", workspace],
      },
    );
  });

  test.each([
    [".npm/_npx/0123/node_modules", "refused"],
    ["project/node_modules", "worked"],
  ])("ptygate in ~/%s is read-only, and its libraries are too or are reported", async (location, verdict) => {
    const where = site();
    const modules = join(where.home, location);
    for (const name of ["dist", "policies", "package.json"])
      cpSync(join(ROOT, name), join(modules, "ptygate", name), { recursive: true });
    symlinks(modules, { "ptygate/node_modules": join(ROOT, "node_modules") });
    const installed = site({ user: { launch: [process.execPath, join(modules, "ptygate/dist/cli/main.js")] } });
    installed.env.HOME = where.home;
    const lines = { refused: [write(join(modules, "ptygate/package.json"))], worked: [] };
    lines[verdict].push(write(join(modules, "library.js")));
    const args = ["--workspace", where.workspace];
    const warning = await expectAccess({ ...installed, workspace: where.workspace }, { ...lines, args });
    expect(warning.includes("libraries")).toBe(verdict === "worked");
  });
});
