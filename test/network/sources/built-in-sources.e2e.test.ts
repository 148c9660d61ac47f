import { execFileSync } from "node:child_process";
import { existsSync, linkSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { packageSourcesOf } from "../../../src/network/sources/package-sources.js";
import { settingsOwner } from "../../support/settings-owner.js";

/** A package manager that notes each start. */
const program = (name, output, first = "") =>
  `#!/bin/sh\necho ${name} >> ROOT/started\n${first}\nprintf '${output}\\n'\n`;
const NPM = program("npm", "https://npm.test/");
const CONDA_OUTPUT = "channel_alias: https://alias.test\\ndefault_channels:\\n  - https://defaults.test/main";
const CONDA = program("conda", CONDA_OUTPUT);

function machine(setup) {
  const { root, owner, write } = settingsOwner(setup);
  const log = join(root, "started");
  return {
    root,
    write,
    started: () => (existsSync(log) ? readFileSync(log, "utf8").trim().split("\n") : []),
    async hosts(host, ...argv) {
      const sources = await packageSourcesOf(owner, host && { host, port: 443, argv }, root);
      return sources.map((source) => source.host).sort();
    },
  };
}

test("the installed npm tells its default, whatever the workspace says", async () => {
  const { root, hosts } = machine({ files: { "home/.npmrc": "registry=https://no.test" }, workspace: "home" });
  const npm = execFileSync("sh", ["-c", "command -v npm"], { encoding: "utf8" }).trim();
  mkdirSync(join(root, "bin"));
  symlinkSync(npm, join(root, "bin/npm"));
  const env = { PATH: dirname(process.execPath), HOME: root, NPM_CONFIG_GLOBALCONFIG: join(root, "none") };
  const own = execFileSync(npm, ["config", "get", "registry", "--no-update-notifier"], { cwd: root, env });
  expect(await hosts()).toEqual([new URL(own.toString()).hostname]);
});

test("a program runs in / with an empty home and none of the client's variables", async () => {
  const report = 'echo "$PWD [$(ls -A "$HOME")] $NODE_OPTIONS$XDG_CACHE_HOME $HOME $TMPDIR" > ROOT/seen';
  const { root, hosts } = machine({
    files: { "bin/npm": program("npm", "https://npm.test", report), "home/.bashrc": "" },
    env: { NODE_OPTIONS: "--require ROOT/work/hook.js", XDG_CACHE_HOME: "ROOT/home/.cache" },
  });
  expect(await hosts()).toEqual(["npm.test"]);
  expect(readFileSync(join(root, "seen"), "utf8")).toMatch(new RegExp(`^/ \\[\\]  (${root}/run/\\S+) \\1\n`));
  expect(readdirSync(join(root, "run"))).toEqual([]);
});

test("a configured source starts no program, and replaces the default", async () => {
  const { hosts, started } = machine({
    files: {
      "bin/npm": NPM,
      "bin/conda": CONDA,
      "home/.npmrc": "registry=https://mirror.test",
      "home/.condarc": "channel_alias: https://mirror.test",
    },
  });
  expect(await hosts("mirror.test", "npm ci")).toEqual(["mirror.test"]);
  expect(started()).toEqual([]);
  expect(await hosts()).toEqual(["defaults.test", "mirror.test"]);
  expect(started()).toEqual(["conda"]);
});

test("a scoped registry leaves the default in force", async () => {
  const { hosts } = machine({ files: { "bin/npm": NPM, "home/.npmrc": "@corp:registry=https://mirror.test" } });
  expect(await hosts()).toEqual(["mirror.test", "npm.test"]);
});

test.each([[["npm ci"]], [["npm exec @scope/tool"]], [["node", "/usr/bin/npx", "tool"]], [["node", "/x/npm-cli.js"]]])(
  "connections of %j start npm once, and nothing else",
  async (argv) => {
    const { hosts, started } = machine({ files: { "bin/npm": NPM, "bin/conda": CONDA } });
    const answers = await Promise.all(Array.from({ length: 20 }, () => hosts("npm.test", ...argv)));
    expect(answers).toEqual(Array(20).fill(["npm.test"]));
    expect(started()).toEqual(["npm"]);
  },
);

test("only its own connections wait for a slow program", async () => {
  const { root, hosts, started } = machine({ files: { "bin/conda": program("conda", CONDA_OUTPUT, "cat ROOT/go") } });
  execFileSync("mkfifo", [join(root, "go")]);
  const own = hosts("alias.test", "/opt/bin/python3", "/opt/bin/conda", "install");
  expect(await hosts("unlisted.test", "curl")).toEqual([]);
  execFileSync("sh", ["-c", ": > go"], { cwd: root });
  expect(await own).toContain("alias.test");
  expect(started()).toEqual(["conda"]);
});

test("an edited file and an upgraded program are noticed", async () => {
  const { hosts, write } = machine({ files: { "bin/npm": NPM } });
  expect(await hosts("npm.test", "npm")).toEqual(["npm.test"]);
  write({ "bin/npm": program("npm", "https://newer.test"), "etc/pip.conf": "[global]\nindex-url=https://pip.test" });
  await expect.poll(() => hosts("newer.test", "npm")).toEqual(["newer.test", "pip.test"]);
});

test("what a failing program prints is no source", async () => {
  const { hosts } = machine({ files: { "bin/yarn": "#!/bin/sh\necho see https://help.test\nexit 1" } });
  expect(await hosts()).toEqual([]);
});

test("yarn's default stays beside a mirror, since lock files name it", async () => {
  const { hosts } = machine({
    files: { "bin/yarn": program("yarn", "https://yarn.test"), "home/.yarnrc": 'registry "https://mirror.test"' },
  });
  expect(await hosts()).toEqual(["mirror.test", "yarn.test"]);
});

test.each([
  ["home/.asdf/shims", "home/.asdf/installs/nodejs/20.1.0/bin"],
  ["home/.local/share/mise/shims", "home/.local/share/mise/installs/node/20/bin"],
  ["home/.volta/bin", "home/.volta/tools/image/node/20.1.0/bin"],
  ["home/.local/share/pnpm", "home/.nvm/versions/node/v20.1.0/bin"],
])("the shim in %s is passed over for the real program", async (shims, installed) => {
  const { hosts, started } = machine({
    files: { [`${shims}/npm`]: program("shim", "https://no.test"), [`${installed}/npm`]: NPM },
    env: { PATH: `ROOT/${shims}` },
  });
  expect(await hosts()).toEqual(["npm.test"]);
  expect(started()).toEqual(["npm"]);
});

test("a program that the agent can write is never started, also through a hard link", async () => {
  const { root, hosts, started } = machine({
    files: { "work/bin/npm": NPM, "work/nvm/versions/node/v1/bin/npm": NPM, "home/.cache/store/1": NPM },
    env: { PATH: "ROOT/work/bin:ROOT/lib/.pnpm/npm", NVM_DIR: "ROOT/work/nvm" },
  });
  mkdirSync(join(root, "lib/.pnpm/npm"), { recursive: true });
  linkSync(join(root, "home/.cache/store/1"), join(root, "lib/.pnpm/npm/npm"));
  expect(await hosts()).toEqual([]);
  expect(started()).toEqual([]);
});

test("a program is not asked if the agent can write the system's settings for it", async () => {
  const { owner, root } = settingsOwner({ files: { "bin/conda": CONDA } });
  const inEtc = { ...owner, agentCanChange: (path) => path.startsWith("/etc/") };
  expect(await packageSourcesOf(inEtc, undefined, root)).toEqual([]);
});

test("corepack and bun are read, not started", async () => {
  const { root, hosts, started } = machine({
    files: {
      "lib/corepack/dist/yarn.js": program("corepack", "https://no.test"),
      "lib/corepack/dist/lib/corepack.cjs": 'url: "https://yarn.test/yarn/-/yarn-{}.tgz", url: "https://no.test/home"',
      // The URL lies across two of the pieces in which it is read.
      "bin/bun": `${"https://no.test/".padEnd(512 * 1024 - 12, "\0")}https://registry.bun.test/\0`,
    },
  });
  symlinkSync("../lib/corepack/dist/yarn.js", join(root, "bin/yarn"));
  expect(await hosts()).toEqual(["registry.bun.test", "yarn.test"]);
  expect(started()).toEqual([]);
});
