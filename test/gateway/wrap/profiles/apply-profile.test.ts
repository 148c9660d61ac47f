import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  readlinkSync,
  rmSync,
  statSync,
  symlinkSync,
  truncateSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { parse } from "smol-toml";
import { expect, test } from "vitest";
import { applyProfile } from "../../../../src/gateway/wrap/profiles/apply-profile.js";
import {
  commandTextOf,
  isHelper,
  isOwnProgram,
  isPreamble,
} from "../../../../src/gateway/wrap/profiles/own-processes.js";
import { profileSchema } from "../../../../src/gateway/wrap/profiles/profile-schema.js";
import { agentProfiles, profileFor } from "../../../../src/gateway/wrap/profiles/profile-table.js";
import { PathZones } from "../../../../src/sandbox/zones.js";
import { settingsOwner } from "../../../support/settings-owner.js";

const KEY = "real-key-0123456789abcdefghijklmnop";
const json = JSON.stringify;

function user(name, files = {}, env = {}) {
  const { root, owner, write } = settingsOwner({ files: { "work/a": "", ...files }, env });
  const cwd = join(root, "work");
  const policy = { settings: { env: { keep: [], drop: ["MCP_MINE"] } } };
  const site = { owner: { ...owner, policy, workspace: cwd }, cwd, zones: new PathZones() };
  const start = (...args) => applyProfile(site, profileFor(name), join(root, "bin", name), args);
  return { root, home: owner.home, cwd, zones: site.zones, write, start };
}

const read = (...parts) => readFileSync(join(...parts), "utf8");
const textUnder = (folder) =>
  readdirSync(folder, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map((entry) => read(entry.parentPath, entry.name))
    .join("\n");
const hostsOf = ({ scope }) => [...scope.hosts, ...(scope.plainHosts ?? [])];

test.each(agentProfiles())(
  "the profile $name fits the schema, and names only its own files",
  ({ name, ...profile }) => {
    expect(profileSchema.parse(profile)).toEqual(profile);
    const named = [...json(profile).matchAll(/"(\w+):(?!\/\/)[\w<?*]/g)].map(([, id]) => id);
    expect(Object.keys(profile.file)).toEqual(expect.arrayContaining(named));
    expect(Object.keys(profile.folder)).toEqual(
      expect.arrayContaining(Object.values(profile.file).map((one) => one.folder)),
    );
    expect(profileFor(`/opt/bin/${name}`).name).toBe(name);
  },
);

test.each([
  ["claude", `source a && eval 'echo '"'"'a b'"'"'' < /dev/null && pwd -P >| /tmp/cwd`, "echo 'a b'"],
  ["gemini", `a; _bgpids_file=b\n(\n  trap 'jobs -p > "$_bgpids_file"' EXIT\nls\n)\n__code=$?\nexit $__code`, "ls"],
  ["codex", "ls", "ls"],
  ["codex", `__CODEX_SNAPSHOT_A="$A"\nfi\n\nexec '/bin/bash' -c 'echo '"'"'a b'"'"''`, "echo 'a b'"],
])("the model's command is found in the script of %s", (name, script, command) => {
  expect(commandTextOf(profileFor(name), script)).toBe(command);
});

test.each([
  ["/opt/client/bin", ["claude", "-p"], true],
  ["/opt/client/bin", ["rg", "--files"], false],
  ["/work/claude", ["claude"], false],
  ["/usr/bin/node", ["node", "/work/claude"], false],
])("%s, started as %j, is the client itself: %s", (file, argv, isOwn) => {
  expect(isOwnProgram(profileFor("claude"), ["/opt/client"], { file, argv }, new PathZones())).toBe(isOwn);
});

test("a profile can be chosen, or left out", () => {
  expect([profileFor("node", "codex").name, profileFor("claude", "none"), profileFor("ls")]).toEqual([
    "codex",
    undefined,
    undefined,
  ]);
  expect(() => profileFor("claude", "other")).toThrow("claude, codex, gemini, opencode or none");
});

const GATEWAY = "https://gateway.test/v1";
const PROVIDER = `[model_providers.own]\r\nbase_url = "${GATEWAY}" # mine\r\n`;
test.each([
  ["claude", {}, { ANTHROPIC_API_KEY: KEY }, "api.anthropic.com:443"],
  ["claude", {}, { ANTHROPIC_AUTH_TOKEN: KEY, ANTHROPIC_BASE_URL: "http://127.0.0.1:8080" }, "localhost:8080"],
  [
    "claude",
    { "home/.claude/settings.json": json({ env: { ANTHROPIC_API_KEY: KEY, ANTHROPIC_BASE_URL: GATEWAY } }) },
    {},
    "gateway.test:443",
  ],
  ["claude", { "home/.claude.json": json({ primaryApiKey: KEY }) }, {}, "api.anthropic.com:443"],
  [
    "claude",
    { "work/own/settings.json": json({ env: { ANTHROPIC_BASE_URL: GATEWAY } }) },
    { CLAUDE_CONFIG_DIR: "ROOT/work/own", ANTHROPIC_API_KEY: KEY },
    "api.anthropic.com:443",
  ],
  [
    "claude",
    { "home/.claude.json": json({ mcpServers: { a: { url: GATEWAY, headers: { Authorization: "Bearer ${A}" } } } }) },
    { A: KEY },
    "gateway.test:443",
  ],
  ["codex", { "home/.codex/auth.json": json({ OPENAI_API_KEY: KEY }) }, {}, "api.openai.com:443"],
  ["codex", { "home/.codex/config.toml": `\uFEFF${PROVIDER}env_key = "OWN"` }, { OWN: KEY }, "gateway.test:443"],
  ["codex", { "home/.codex/config.toml": `${PROVIDER}experimental_bearer_token = "${KEY}"` }, {}, "gateway.test:443"],
  [
    "gemini",
    { "home/.gemini/.env": `# mine\r\nGEMINI_API_KEY="${KEY}"\r\nGOOGLE_GEMINI_BASE_URL=${GATEWAY}` },
    {},
    "gateway.test:443",
  ],
  [
    "opencode",
    { "home/.local/share/opencode/auth.json": json({ groq: { type: "api", key: KEY } }) },
    {},
    "api.groq.com:443",
  ],
  [
    "opencode",
    {
      "home/key": `${KEY}\n`,
      "home/.config/opencode/opencode.jsonc": `// mine\n{"provider":{"own":{"options":{"baseURL":"${GATEWAY}","apiKey":"{file:~/key}",}}}}`,
    },
    {},
    "gateway.test:443",
  ],
])("%s, with %j and %j, sends its key only to %s", async (name, files, env, host) => {
  const me = user(name, files, env);
  const { tokens, hosts, root, hide, env: shown } = me.start();
  expect(tokens.map(hostsOf)).toEqual([[host]]);
  expect(hosts).toContain(host);
  expect(await tokens[0].login()).toEqual({ value: KEY });
  const seen = json(shown) + textUnder(root);
  expect(seen).not.toContain(KEY);
  expect(seen).toContain(tokens[0].placeholder);
  for (const path of Object.keys(files).filter((one) => files[one].includes(KEY)))
    expect(hide).toContain(join(me.root, path));
});

test("a login file's copy has no secret, also of a kind that is not known", () => {
  const claudeAiOauth = {
    accessToken: KEY,
    refreshToken: KEY,
    expiresAt: 1,
    scopes: ["user:inference"],
    subscriptionType: "max",
  };
  const { env, tokens } = user("claude", {
    "home/.claude/.credentials.json": json({ claudeAiOauth, new: [{ proof: KEY }] }),
  }).start();
  const copy = read(env.CLAUDE_CONFIG_DIR, ".credentials.json");
  expect(copy).not.toContain(KEY);
  expect(JSON.parse(copy).claudeAiOauth).toMatchObject({
    accessToken: tokens[0].placeholder,
    scopes: ["user:inference"],
    subscriptionType: "max",
  });
  expect(JSON.parse(copy).claudeAiOauth.expiresAt).toBeGreaterThan(Date.now());
});

test.each(["approved", "rejected"])(
  "a key that Claude Code has %s stays so, and other projects are left out",
  (list) => {
    const state = {
      customApiKeyResponses: { [list]: [KEY.slice(-20), "other"] },
      projects: { "ROOT/work": {}, "/else": {} },
    };
    const me = user("claude", { "home/.claude.json": json(state) }, { ANTHROPIC_API_KEY: KEY });
    const { env } = me.start();
    expect(JSON.parse(read(env.CLAUDE_CONFIG_DIR, ".claude.json"))).toEqual({
      customApiKeyResponses: { [list]: [env.ANTHROPIC_API_KEY.slice(-20)] },
      projects: { [me.cwd]: {} },
    });
  },
);

test("an answer given inside lasts, the user's own change wins, and the profile's settings come back", () => {
  const me = user("codex", { "home/.codex/config.toml": 'model = "a"\nlimit = 5\nspeed = 1.0' });
  const copy = join(me.start().env.CODEX_HOME, "config.toml");
  writeFileSync(
    copy,
    'model = "b"\nlimit = 5\nspeed = 1.0\nsandbox_mode = "read-only"\n[projects.x]\ntrust_level = "trusted"',
  );
  me.write({ "home/.codex/config.toml": 'model = "c"\nlimit = 5\nspeed = 1.0' });
  me.start();
  expect(parse(read(copy))).toMatchObject({
    model: "c",
    sandbox_mode: "danger-full-access",
    projects: { x: { trust_level: "trusted" } },
  });
  expect(read(copy)).toMatch(/limit = 5\nspeed = 1\.0\n/);
});

test("no symlink that the agent has left is followed", () => {
  const me = user("claude", {
    "home/.claude/settings.json": "{}",
    "home/.claude/skills/a/SKILL.md": "",
    "home/secret/x.json": json({ KEY }),
  });
  const folder = me.start().env.CLAUDE_CONFIG_DIR;
  for (const [name, target] of [
    ["settings.json", "secret/x.json"],
    ["skills", "secret"],
    ["projects", "secret"],
  ]) {
    rmSync(join(folder, name), { recursive: true });
    symlinkSync(join(me.home, target), join(folder, name));
  }
  me.start();
  expect(readdirSync(join(me.home, "secret"))).toEqual(["x.json"]);
  expect([read(me.home, "secret/x.json"), read(folder, "settings.json")]).toEqual([json({ KEY }), "{}\n"]);
  expect(readlinkSync(join(folder, "skills/a"))).toBe(join(me.home, ".claude/skills/a"));
});

test("a settings file that the agent could have pointed at a hidden one is not copied", () => {
  const me = user("claude", { "home/secret.json": json({ KEY }) }, { CLAUDE_CONFIG_DIR: "ROOT/work" });
  me.zones.hide(join(me.home, "secret.json"), false);
  symlinkSync(join(me.home, "secret.json"), join(me.cwd, "settings.json"));
  expect(textUnder(me.start().root)).not.toContain(KEY);
});

test("symlinks among the shared transcripts go when the run ends", () => {
  const me = user("claude");
  const { write, finish } = me.start();
  const shared = write.find((path) => path.startsWith(join(me.home, ".claude/projects/")));
  mkdirSync(join(shared, "memory"));
  writeFileSync(join(shared, "a.jsonl"), "{}");
  symlinkSync(join(me.cwd, "a"), join(shared, "memory/MEMORY.md"));
  finish();
  expect(readdirSync(shared, { recursive: true })).toEqual(["a.jsonl", "memory"]);
  expect(existsSync(join(me.cwd, "a"))).toBe(true);
});

test("what setup wrote is taken out of a copy, and refused in a project", () => {
  const { env, args } = user("codex", { "home/.codex/config.toml": '[mcp_servers.ptygate]\ncommand = "x"' }).start(
    "exec",
  );
  expect(read(env.CODEX_HOME, "config.toml")).not.toContain("ptygate");
  expect(args.join(" ")).toContain("--enable shell_tool --enable unified_exec exec");
  const settings = json({ permissions: { allow: ["mcp__ptygate__terminal_run"], deny: ["Bash"] } });
  expect(user("claude", { "work/.claude/settings.local.json": settings }).start).toThrow(
    "ptygate setup claude-code --remove",
  );
});

test("what cannot work inside is said at the start", () => {
  expect(() => user("codex").start("exec", "-s", "read-only", "go")).toThrow("`-s read-only` turns on the sandbox");
  expect(() => user("codex").start("login")).toThrow("without `ptygate wrap`");
  expect(user("codex").start("login", "status").notices).toEqual([
    expect.stringContaining("run `codex login` outside"),
  ]);
  expect(user("claude", {}, { CLAUDE_CODE_USE_BEDROCK: "1" }).start().notices).toEqual([
    expect.stringContaining("cloud"),
  ]);
  expect(user("gemini", { "home/.gemini/settings.json": "{" }).start).toThrow("not valid JSON");
});

test("a variable that looks secret is not passed on, whatever its prefix", () => {
  const names = ["MCP_GITHUB_PAT", "MCP_DATABASE_URL", "mcp_api_key", "CLAUDE_COOKIE", "MCP_TRACKER_AUTH", "MCP_MINE"];
  const env = { ...Object.fromEntries(names.map((name) => [name, KEY])), MAX_THINKING_TOKENS: "9", MCP_TIMEOUT: "5" };
  const shown = user("claude", {}, env).start().env;
  expect(json(shown)).not.toContain(KEY);
  expect(shown).toMatchObject({ MAX_THINKING_TOKENS: "9", MCP_TIMEOUT: "5" });
});

test("a settings file that is too large to be read is refused", () => {
  const me = user("claude", { "home/.claude.json": json({ primaryApiKey: KEY }) });
  truncateSync(join(me.home, ".claude.json"), 33_000_000);
  expect(me.start).toThrow("cannot be read");
});

test.each(
  [
    ["claude", "CLAUDE_CONFIG_DIR", "settings.json", `{"a":${"[".repeat(20_000)}${"]".repeat(20_000)}}`],
    ["claude", "CLAUDE_CONFIG_DIR", "settings.json", `{"a":${"[".repeat(500)}${"0,".repeat(1e5)}0${"]".repeat(500)}}`],
    [
      "codex",
      "CODEX_HOME",
      "config.toml",
      `[${"k".repeat(1e5)}]\n${[...Array(1000).keys()].map((at) => `a${at}={b=1}\n`).join("")}`,
    ],
  ].map(([name, variable, file, text]) => ({ name, variable, file, text })),
)("a copy of $file that would swell when written is made anew", ({ name, variable, file, text }) => {
  const me = user(name, { "home/.claude/settings.json": "{}" });
  const copy = join(me.start().env[variable], file);
  writeFileSync(copy, text);
  me.start();
  expect(statSync(copy).size).toBeLessThan(1000);
});

test.each([
  [["sh", "/tmp/a/rm-guard/b/rm", "-r", "src"], true],
  [["sh", "/work/deploy.sh", "/rm-guard/b/rm"], false],
  [["sh", "/work/rm-guard/b/rm /deploy.sh"], false],
  [["env"], true],
  [["env", "a"], false],
])("%j is a part of Claude Code's preamble: %s", (argv, expected) => {
  expect(isPreamble(profileFor("claude"), new PathZones(), { file: `/usr/bin/${argv[0]}`, argv })).toBe(expected);
});

test.each([
  ["/usr/bin/git", ["git"], true],
  ["/opt/client/2.1.0", ["rg"], true],
  ["/usr/bin/dash", ["sh", "/usr/bin/which"], true],
  ["/usr/bin/python3", ["git", "-c", "pass"], false],
  ["/usr/bin/dash", ["git", "-c", "true"], false],
])("%s, started as %j, is a helper: %s", (file, argv, expected) => {
  expect(isHelper(profileFor("claude"), new PathZones(), { file, argv }, ["/opt/client/2.1.0"])).toBe(expected);
});

test("a program that an agent has named node is not the client", () => {
  const me = user("gemini", { "lib/gemini.js": "" });
  me.zones.allowWrite(me.cwd);
  const argv = ["node", join(me.root, "lib/gemini.js")];
  const isOwn = (file) => isOwnProgram(profileFor("gemini"), [join(me.root, "lib")], { file, argv }, me.zones);
  expect(["/usr/bin/node", join(me.cwd, "node")].map(isOwn)).toEqual([true, false]);
});

test.each(["", " \r\n", "\uFEFF", '\uFEFF// mine\r\n{"model": "a", /* b */}\r\n'])(
  "settings of %j are read",
  (text) => {
    const { env } = user("gemini", { "home/.gemini/settings.json": text }).start();
    const { model, privacy } = JSON.parse(read(env.GEMINI_CLI_HOME, ".gemini/settings.json"));
    expect([model, privacy]).toEqual([text.includes("model") ? "a" : undefined, { usageStatisticsEnabled: false }]);
  },
);
