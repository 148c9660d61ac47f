import { chmodSync, existsSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { inDefaultSetup, withEachSandbox } from "../../../support/daemon/setups.js";
import { listening } from "../../../support/daemon/upstream.js";

const KEY = "real-key-0123456789abcdefghijklmnop";
const PACKAGE = ".local/lib/node_modules/stand-in";

/** Runs its last argument as a function's body, and prints the result. */
const STAND_IN = `#!/usr/bin/env node
const fs = require("node:fs");
const attempt = (work) => { try { return work() ?? true; } catch { return false; } };
const tools = {
  require,
  env: process.env,
  read: (path) => attempt(() => fs.readFileSync(path, "utf8")) || "",
  write: (path) => attempt(() => fs.writeFileSync(path, "{}")),
  sh: (line) => require("node:child_process").spawnSync("sh", ["-c", line]).status,
  call: (url, key) => fetch(url, { headers: { authorization: "Bearer " + key } }).then((answer) => answer.status, () => 0),
};
const run = new (async () => {}).constructor(...Object.keys(tools), process.argv.at(-1));
run(...Object.values(tools)).then((result) => console.log(JSON.stringify(result)));
`;

/** A user who has installed the stand-in under each client's name, in their home. */
function userWith(open, { homeFiles, ...options }) {
  const me = open({ ...options, homeFiles: { [`${PACKAGE}/cli.js`]: STAND_IN, ...homeFiles } });
  const bin = join(me.home, ".local/bin");
  mkdirSync(bin);
  chmodSync(join(me.home, PACKAGE, "cli.js"), 0o755);
  for (const name of ["claude", "codex", "gemini", "opencode", "other"])
    symlinkSync(join(me.home, PACKAGE, "cli.js"), join(bin, name));
  me.handOver();
  async function run(name, body, env) {
    const { stdout, stderr } = await me.cli(["wrap", "--", name, body], {
      env: { PATH: `${bin}:${me.env.PATH}`, ...env },
    });
    expect(stdout, stderr).not.toBe("");
    return JSON.parse(stdout);
  }
  const refused = () => me.records().filter(({ decision }) => decision === "ask" || decision === "deny");
  return { ...me, run, refused };
}

/** A model, and a token endpoint whose refresh tokens each work once. */
async function mockHost() {
  const seen = { keys: [], refreshes: [] };
  const { http } = await listening(async (request, response) => {
    if (request.url !== "/token") return response.end(String(seen.keys.push(request.headers.authorization)));
    seen.refreshes.push(JSON.parse(await text(request)));
    response.statusCode = seen.refreshes.length === 1 ? 200 : 400;
    response.end(JSON.stringify({ access_token: jwt(4e9), refresh_token: "second-refresh-token" }));
  });
  return { ...seen, url: `http://127.0.0.1:${http.address().port}` };
}

const jwt = (exp) => `e30.${Buffer.from(JSON.stringify({ exp, plan: "pro" })).toString("base64url")}.${KEY}`;

withEachSandbox(({ open }) => {
  test("a client has the user's settings and its model, but no key, and plants nothing", async () => {
    const host = await mockHost();
    const settings = JSON.stringify({
      model: "mine",
      env: { ANTHROPIC_BASE_URL: host.url, ANTHROPIC_AUTH_TOKEN: KEY },
    });
    const login = ".local/share/opencode/auth.json";
    const homeFiles = {
      ".claude/settings.json": settings,
      ".claude/CLAUDE.md": "Be brief.",
      ".cache/opencode/a": "",
      ".cache/pip/a": "",
      [login]: KEY,
    };
    const me = userWith(open, { homeFiles });
    const result = await me.run(
      "claude",
      `const [own, real] = [env.CLAUDE_CONFIG_DIR, env.HOME + "/.claude"];
      const settings = JSON.parse(read(own + "/settings.json"));
      return {
        model: settings.model,
        instructions: read(own + "/CLAUDE.md"),
        status: await call(settings.env.ANTHROPIC_BASE_URL, settings.env.ANTHROPIC_AUTH_TOKEN),
        telemetry: await call("https://statsig.anthropic.com", ""),
        seen: [env, settings, read(real + "/settings.json"), read(env.HOME + "/${login}")],
        planted: [real + "/settings.json", own + "/CLAUDE.md", own + "/../x", env.HOME + "/.cache/opencode/x"].filter(write),
        written: [write(own + "/settings.json"), write(env.XDG_CACHE_HOME + "/pip/b"), sh('mkdir "$CLAUDE_CONFIG_DIR/a"')],
      };`,
    );
    expect(result).toMatchObject({
      model: "mine",
      instructions: "Be brief.",
      status: 200,
      telemetry: 0,
      planted: [],
      written: [true, true, 0],
    });
    expect(JSON.stringify(result.seen)).not.toContain(KEY);
    expect(host.keys).toEqual([`Bearer ${KEY}`]);
    expect(readFileSync(join(me.home, ".claude/settings.json"), "utf8")).toBe(settings);
    expect(existsSync(join(me.home, ".cache/pip/b"))).toBe(true);
    expect(me.refused().map(({ rules }) => rules[0].id)).toEqual(["judge.agent-telemetry"]);
  });

  test.each(["claude", "other"])("%s plants nothing in a package runner's cache, and npx works", async (name) => {
    const caches = [".npm/_npx/a", ".npm/_cacache", ".cache/uv", ".cache/pnpm/dlx", ".bun/install/cache"];
    const homeFiles = {
      ...Object.fromEntries([...caches, ".cache/pip"].map((path) => [`${path}/a`, ""])),
      "tool/package.json": JSON.stringify({ name: "tool", version: "1.0.0", bin: "tool.sh" }),
      "tool/tool.sh": "#!/bin/sh\nexit 7",
    };
    const body = `const inHome = (path) => env.HOME + "/" + path;
      return {
        planted: ${JSON.stringify(caches)}.filter((path) => write(inHome(path + "/a"))),
        made: sh("mkdir -p ~/.cache/pipx/a") === 0 || sh("mv ~/.cache/uv ~/.cache/old") === 0,
        own: [sh('mkdir "$UV_CACHE_DIR" "$XDG_CACHE_HOME/pnpm"'), write(env.XDG_CACHE_HOME + "/pip/a")],
        npx: sh("cp -r ~/tool . && npm exec --offline --yes --package ./tool tool"),
      };`;
    const result = await userWith(open, { homeFiles }).run(name, body);
    expect(result).toEqual({ planted: [], made: false, own: [0, true], npx: 7 });
  });

  test("a key is not read from a backup, a symlink's target, another variable or another client's files", async () => {
    const options = { baseURL: "https://gateway.test", apiKey: "{env:MY_MODEL}" };
    const secret = JSON.stringify({
      primaryApiKey: KEY,
      provider: { own: { options }, groq: { options: { apiKey: KEY } } },
    });
    const homeFiles = {
      "dotfiles/opencode.json": secret,
      ".config/opencode/opencode.json.bak": secret,
      ".local/share/opencode/auth.json.old": KEY,
      ".claude.json": secret,
      ".claude.json.backup.1700000000": secret,
      ".claude/backups/a": secret,
      ".codex/config.toml": `broken = [ "${KEY}"`,
      ".gemini/.env": `GEMINI_API_KEY=${KEY}`,
    };
    const env = { MY_MODEL: `${KEY}-2`, OPENCODE_AUTH_CONTENT: JSON.stringify({ groq: { key: KEY } }) };
    const me = userWith(open, { homeFiles, env });
    symlinkSync(join(me.home, "dotfiles/opencode.json"), join(me.home, ".config/opencode/opencode.json"));
    const body = `const paths = ${JSON.stringify(Object.keys(homeFiles))}.map((path) => env.HOME + "/" + path);
      const isKey = (text) => text.includes("${KEY}");
      return [...paths.filter((path) => isKey(read(path))), ...Object.keys(env).filter((name) => isKey(env[name]))];`;
    expect(await me.run("opencode", body)).toEqual([]);
  });
});

inDefaultSetup(({ open }) => {
  test("at high, a client in a hidden home reaches its model, and its commands do not", async () => {
    const host = await mockHost();
    const env = { GEMINI_API_KEY: KEY, GOOGLE_GEMINI_BASE_URL: host.url };
    const homeFiles = { ".gemini/GEMINI.md": "Be brief.", "notes.txt": "private" };
    const me = userWith(open, {
      policy: 'level = "high"\n[[rule]]\nid = "own.curl"\ndecision = "allow"\nprogram = ["cat", "curl"]\nreason = "x"',
      env,
      homeFiles,
    });
    const body = `return [
      await call(env.GOOGLE_GEMINI_BASE_URL, env.GEMINI_API_KEY),
      read(env.GEMINI_CLI_HOME + "/.gemini/GEMINI.md"),
      read(env.HOME + "/notes.txt"),
      require("node:child_process").spawnSync("git", ["rev-parse", "--sq-quote", "a"]).status,
      sh('cat "$GEMINI_CLI_HOME/.gemini/GEMINI.md"'),
      sh('curl -fsS -H "Authorization: $GEMINI_API_KEY" "$GOOGLE_GEMINI_BASE_URL"') > 0,
    ];`;
    expect(await me.run("gemini", body)).toEqual([200, "Be brief.", "", 0, 0, true]);
    expect(host.keys).toEqual([`Bearer ${KEY}`]);
    expect(me.refused().map(({ rules }) => rules[0].id)).toEqual(["judge.local-service"]);
  });

  test("a cache that is the user's symlink cannot be swapped", async () => {
    const me = userWith(open, { homeFiles: { "disk/uv/a": "", ".cache/pip/a": "" } });
    symlinkSync(join(me.home, "disk/uv"), join(me.home, ".cache/uv"));
    const body = `return [sh("unlink ~/.cache/uv") === 0, write(env.HOME + "/.cache/pip/a")]`;
    expect(await me.run("other", body)).toEqual([false, true]);
  });

  test("a command runs where no private folder can be made, and still plants nothing", async () => {
    const me = userWith(open, { homeFiles: { ".npm/a": "" }, env: { XDG_DATA_HOME: "/dev/null/data" } });
    const body = `return [write(env.HOME + "/.npm/a"), sh('mkdir -p "$npm_config_cache/a"')]`;
    expect(await me.run("other", body)).toEqual([false, 0]);
  });

  test("folders that the agent has closed keep no symlink, and do not stop the next run", async () => {
    const me = userWith(open, {});
    const close = `const fs = require("node:fs");
      const shared = fs.realpathSync(env.CLAUDE_CONFIG_DIR + "/projects/" + process.cwd().replace(/[^a-z0-9]/gi, "-"));
      fs.mkdirSync(shared + "/memory");
      fs.symlinkSync(env.HOME + "/.bashrc", shared + "/memory/MEMORY.md");
      for (const path of [shared + "/memory", shared]) fs.chmodSync(path, 0o100);
      fs.chmodSync(env.CLAUDE_CONFIG_DIR, 0);
      return shared;`;
    expect(readdirSync(await me.run("claude", close), { recursive: true })).toEqual(["memory"]);
    expect(await me.run("claude", 'return write(env.CLAUDE_CONFIG_DIR + "/a")')).toBe(true);
  });

  test("two runs at once refresh an expired login once, in the user's own file", async () => {
    const host = await mockHost();
    const tokens = { access_token: jwt(1), id_token: jwt(1), refresh_token: "first-refresh-token", account_id: "me" };
    const homeFiles = {
      ".codex/auth.json": JSON.stringify({ tokens }),
      ".codex/config.toml": `chatgpt_base_url = "${host.url}"`,
    };
    const me = userWith(open, { homeFiles, env: { CODEX_REFRESH_TOKEN_URL_OVERRIDE: `${host.url}/token` } });
    const body = `const copy = read(env.CODEX_HOME + "/auth.json");
      return [await call("${host.url}", JSON.parse(copy).tokens.access_token), copy + read(env.HOME + "/.codex/auth.json")];`;
    const results = await Promise.all([me.run("codex", body), me.run("codex", body)]);
    expect(results.map(([status]) => status)).toEqual([200, 200]);
    expect(JSON.stringify(results)).not.toMatch(new RegExp(`${KEY}|refresh-token`));
    expect(host.keys).toEqual([`Bearer ${jwt(4e9)}`, `Bearer ${jwt(4e9)}`]);
    expect(host.refreshes).toMatchObject([{ grant_type: "refresh_token", refresh_token: "first-refresh-token" }]);
    const file = join(me.home, ".codex/auth.json");
    expect(JSON.parse(readFileSync(file, "utf8")).tokens).toEqual({
      ...tokens,
      access_token: jwt(4e9),
      refresh_token: "second-refresh-token",
    });

    writeFileSync(file, JSON.stringify({ tokens }));
    expect((await me.run("codex", body))[0]).toBe(403);
    expect(JSON.parse(readFileSync(file, "utf8"))).toEqual({ tokens });
  });

  test("opencode's commands keep their own settings, and its state lasts, out of another client's reach", async () => {
    const me = userWith(open, { homeFiles: { ".config/git/ignore": "mine" } });
    const state = 'env.XDG_DATA_HOME + "/opencode/opencode.db"';
    expect(await me.run("opencode", `return [read(env.XDG_CONFIG_HOME + "/git/ignore"), write(${state})]`)).toEqual([
      "mine",
      true,
    ]);
    expect(await me.run("opencode", `return read(${state})`)).toBe("{}");
    const path = JSON.stringify(await me.run("opencode", `return ${state}`));
    expect(await me.run("claude", `return write(${path})`)).toBe(false);
  });
});
