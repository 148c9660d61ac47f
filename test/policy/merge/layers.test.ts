import { symlinkSync } from "node:fs";
import fc from "fast-check";
import { stringify } from "smol-toml";
import { expect, test } from "vitest";
import { LEVELS } from "../../../src/policy/levels.js";
import { loadPolicy } from "../../../src/policy/load/load-policy.js";
import {
  customGlobs,
  customRules,
  decisionOf,
  ids,
  loadErrorOf,
  machine,
  PROJECT,
  rule,
  SYSTEM,
  shippedId,
  trust,
  USER,
} from "../../support/policy-machine.js";
import { soakSize } from "../../support/soak.js";

const level = (name) => `level = "${name}"\n`;
const FLAG = { policyFiles: ["../flag.toml"] };

test("rules and paths add up, each with its file and line", () => {
  const { load, path } = machine(
    {
      [SYSTEM]: rule("a"),
      [USER]: `\n\n${rule("b")}[paths]\nhide = [\n  "x",\n  "y",\n]`,
      "user/policy.d/20-late.toml": rule("d"),
      "user/policy.d/10-early.json": '{\n"rule": [\n{"id": "c", "decision": "ask", "tool": "x", "reason": "r"}]}',
      "flag.toml": rule("e"),
      [PROJECT]: rule("f"),
    },
    FLAG,
  );
  const policy = load();
  expect(policy.rules.all.slice(-6).map(({ definition, layer, source }) => [definition.id, layer, source])).toEqual([
    ["a", "system", path(`${SYSTEM}:1`)],
    ["b", "user", path(`${USER}:3`)],
    ["c", "user", path("user/policy.d/10-early.json:3")],
    ["d", "user", path("user/policy.d/20-late.toml:1")],
    ["e", "flag", path("flag.toml:1")],
    ["f", "project", path(`${PROJECT}:1`)],
  ]);
  expect(policy.paths.hide.at(-1)).toEqual({ glob: "y", source: path(`${USER}:11`), preset: false });
  expect(policy.files).toHaveLength(7);
});

test("without PTYGATE_HOME the user layer is in the XDG folder", () => {
  const files = { "home/.config/ptygate/policy.toml": level("low"), "xdg/ptygate/policy.toml": level("high") };
  const { load, inputs, path } = machine(files, { env: { PTYGATE_HOME: undefined } });
  expect(load().level).toBe("low");
  expect(loadPolicy({ ...inputs, env: { ...inputs.env, XDG_CONFIG_HOME: path("xdg") } }).level).toBe("high");
});

test.each([
  ["the user over the system", { [SYSTEM]: level("high"), [USER]: level("low") }, {}, "low"],
  ["a variable over the user", { [USER]: level("low") }, { env: { PTYGATE_LEVEL: "off" } }, "off"],
  ["--policy over a variable", { "flag.toml": level("low") }, { ...FLAG, env: { PTYGATE_LEVEL: "off" } }, "low"],
  ["--level over --policy", { "flag.toml": level("high") }, { ...FLAG, level: "low" }, "low"],
  ["a stricter project over --level", { [PROJECT]: level("high") }, { level: "low" }, "high"],
  ["the default over a looser project", { [PROJECT]: level("off") }, {}, "medium"],
  ["min_level over --level", { [SYSTEM]: 'min_level = "medium"' }, { level: "off" }, "medium"],
  ["min_level over the default", { [SYSTEM]: 'min_level = "high"' }, {}, "high"],
  ["a stricter choice over min_level", { [SYSTEM]: 'min_level = "low"', [USER]: level("high") }, {}, "high"],
])("the level comes from %s", (_, files, flags, expected) => {
  expect(machine(files, flags).load().level).toBe(expected);
});

test("a trusted project may lower the level, but not below --level or min_level", () => {
  const here = machine({ [PROJECT]: level("off") });
  trust(here);
  expect(here.load().level).toBe("off");
  expect(loadPolicy({ ...here.inputs, level: "medium" }).level).toBe("medium");
  here.write({ [SYSTEM]: 'min_level = "low"' });
  expect(here.load()).toMatchObject({ level: "low", warnings: [expect.stringContaining("min_level")] });
});

test("a level below min_level gets no warning once an untrusted project has raised it", () => {
  const here = machine({ [SYSTEM]: 'min_level = "medium"', [USER]: level("low"), [PROJECT]: level("high") });
  expect(here.load()).toMatchObject({ level: "high", warnings: [] });
});

test("the later setting wins, key by key", () => {
  const { limits } = machine({
    [SYSTEM]: "[limits]\nterminals = 3\npending_approvals = 4\ntools = { terminal_run = 5, terminal_send = 6 }",
    [USER]: 'limits.terminals = 30\nlimits.tools.terminal_run = 50\nlimits.tools."a.b" = 1',
  }).load().settings;
  expect(limits).toEqual({
    calls_per_minute: 6000,
    processes: 16384,
    memory_mb: 1_000_000_000,
    execs_per_minute: 1000,
    exec_burst: 100_000,
    terminals: 30,
    pending_approvals: 4,
    tools: { terminal_run: 50, terminal_send: 6, "a.b": 1 },
  });
});

test("under a lock, later layers only tighten what the system says", () => {
  const id = shippedId();
  const policy = machine(
    {
      [SYSTEM]: `locked = true\npaths.write = ["/srv"]\napproval.client_dialog = false\n[limits]\nterminals = 5\npending_approvals = 5`,
      [USER]: `overrides = ["${id}"]\napproval.client_dialog = true\nenv.keep = ["A"]\nenv.drop = ["B"]\nterminal.cols = 80
[paths]\nwrite = ["/"]\ndisposable = ["src"]\nhide = ["x"]\n[limits]\npending_approvals = 2`,
    },
    { env: { PTYGATE_LIMITS_TERMINALS: "6" } },
  ).load();
  expect(policy.settings).toMatchObject({
    limits: { terminals: 5, pending_approvals: 2 },
    approval: { client_dialog: false },
    env: { keep: [], drop: ["B"] },
    terminal: { cols: 80 },
  });
  const { write, disposable, hide } = policy.paths;
  expect([write, disposable, hide].map(customGlobs)).toEqual([["/srv"], [], ["x"]]);
  expect(ids(policy)).toContain(id);
  expect(policy.warnings).toEqual(Array(6).fill(expect.stringContaining("the system layer is locked")));
});

test("a lock fixes the level's approval and audit settings", () => {
  const user = `approval = { client_dialog = true, expire_seconds = 900 }
audit = { sync = false, recordings = false, recording_max_bytes = 1024 }`;
  const { settings } = machine({ [SYSTEM]: 'locked = true\nmin_level = "high"', [USER]: user }).load();
  expect(settings).toMatchObject({
    approval: { client_dialog: false, expire_seconds: 900 },
    audit: { sync: true, recordings: true, recording_max_bytes: 8_000_000 },
  });
});

test.each(["team.toml", "a [b] (c)+{d,e}!.toml"])("an agent cannot change the --policy file %s", (name) => {
  const at = (level) => machine({ [`work/${name}`]: "" }, { policyFiles: [name], level });
  const commands = [`echo 'level = "off"' > '${name}'`, `rm '${name}'`, `cat '${name}'`, "echo > other.toml"];
  const decisionsAt = (level) => commands.map((command) => decisionOf(at(level), command)).join(" ");
  expect(["low", "medium"].map(decisionsAt)).toEqual(["ask ask allow allow", "deny deny allow allow"]);
  expect(decisionOf(at("off"), commands[0])).toBe("allow");
});

test.each(["NFC", "NFD"])("a hidden name saved as %s is hidden in both encodings", (form) => {
  const here = machine({ [USER]: 'paths.hide = ["données"]'.normalize(form) });
  expect(["NFC", "NFD"].map((typed) => decisionOf(here, "cat données/a".normalize(typed)))).toEqual(["deny", "deny"]);
});

test("an agent cannot change the file that the user's policy is a symlink to", () => {
  const here = machine({ "work/dotfile": "", "user/policy.d/README": "" });
  symlinkSync(here.path("work/dotfile"), here.path(USER));
  expect(decisionOf(here, "echo > dotfile")).toBe("deny");
});

test.each(["user/policy.yaml", "user/policy.toml.txt", "system/config.toml", "work/.ptygate/rules.toml"])(
  "%s gets a warning that it is not read",
  (file) => {
    const here = machine({ [file]: "", "user/grants.json": "", "user/policy.toml.bak": "" });
    expect(here.load().warnings).toEqual([expect.stringContaining(`${file}: It is not read`)]);
  },
);

test.each([USER, SYSTEM])("%s may override a shipped rule, and replace it", (file) => {
  const id = shippedId();
  const overrides = `${file === SYSTEM ? "locked = true\n" : ""}overrides = ["${id}"]\n`;
  expect(ids(machine({ [file]: overrides }).load())).not.toContain(id);
  const replaced = machine({ [file]: overrides + rule(id) }).load();
  expect(replaced.rules.all.filter(({ definition }) => definition.id === id)).toMatchObject([
    { definition: { program: "date" } },
  ]);
});

test("an override of a shipped rule is valid at off, and in two files", () => {
  const overrides = `overrides = ["${shippedId()}"]`;
  const files = { [USER]: overrides, "user/policy.d/more.toml": overrides };
  expect(machine(files, { level: "off" }).load().warnings).toEqual([]);
});

test("a system rule survives an override and a replacement", () => {
  const policy = machine({ [SYSTEM]: rule("a"), [USER]: `overrides = ["a"]\n${rule("a", "allow")}` }).load();
  expect(customRules(policy)).toEqual(["deny a", "allow a~2"]);
  expect(policy.warnings).toEqual([expect.stringContaining("a system rule cannot be overridden")]);
});

test("a file that is named twice is read once", () => {
  const here = machine({ [USER]: rule("a") }, { policyFiles: ["../link.toml", `../${USER}`] });
  symlinkSync(here.path(USER), here.path("link.toml"));
  expect(customRules(here.load())).toEqual(["deny a"]);
});

test("policy.d skips editors' backup files, and warns of a file that only looks like a policy", () => {
  const names = [".#a.toml", "a.toml~", "a.toml.bak", "README.md", "b.yaml"];
  const { warnings } = machine(Object.fromEntries(names.map((name) => [`user/policy.d/${name}`, "[["]))).load();
  expect(warnings).toEqual([expect.stringContaining("b.yaml: It is not read.")]);
});

test("the hash depends on the effect, not on spelling or location", () => {
  const hashOf = (files, flags) => machine(files, flags).load().hash;
  const hash = hashOf({ [USER]: `paths.hide = ["x", "y"]\n${rule("a")}${rule("b")}` });
  expect(hashOf({ [SYSTEM]: `# Hello\n${rule("b")}`, [USER]: `${rule("a")}[paths]\nhide = ["y", "x"]` })).toBe(hash);
  const others = [
    hashOf({}),
    hashOf({}, { level: "low" }),
    ...[rule("a"), rule("a", "ask"), 'paths.hide = ["x"]', 'paths.write = ["x"]', 'env.keep = ["x"]'].map((text) =>
      hashOf({ [USER]: text }),
    ),
    hashOf({ [USER]: "limits.tools.x = 1" }),
  ];
  expect(new Set([hash, ...others]).size).toBe(9);
});

test("variables set every kind of value", () => {
  const env = {
    PTYGATE_LIMITS_CALLS_PER_MINUTE: "7",
    PTYGATE_LIMITS_TOOLS_TERMINAL_RUN: "3",
    PTYGATE_APPROVAL_UNATTENDED: "TRUE",
    PTYGATE_AUDIT_RECORDINGS: "0",
    PTYGATE_TERMINAL_SHELL: "zsh",
    PTYGATE_ENV_DROP: "A, B_*",
    PTYGATE_PATHS_HIDE: "~/a:*.{pem,key}",
    PTYGATE_PATHS_READ_ONLY: '["a:b"]',
    PTYGATE_LOG_LEVEL: "",
    PTYGATE_TERMINAL: "t1",
    PTYGATE_TREE: "someone else's",
  };
  const { settings, paths } = machine({ [USER]: "limits.calls_per_minute = 9" }, { env }).load();
  expect(settings).toMatchObject({
    limits: { calls_per_minute: 7, tools: { terminal_run: 3 } },
    approval: { unattended: true },
    audit: { recordings: false },
    terminal: { shell: "zsh" },
    env: { drop: ["A", "B_*"] },
    log: { level: "info" },
  });
  expect([paths.hide, paths.read_only].map(customGlobs)).toEqual([["~/a", "*.{pem,key}"], ["a:b"]]);
});

test.each([
  ["PTYGATE_LEVLE", "low", "Did you mean PTYGATE_LEVEL?"],
  ["PTYGATE_LEVEL", "hgih", 'Did you mean "high"?'],
  ["PTYGATE_LIMITS_TERMINAL", "1", "Did you mean PTYGATE_LIMITS_TERMINALS?"],
  ["PTYGATE_UNATTENDED", "true", "Did you mean PTYGATE_APPROVAL_UNATTENDED?"],
  ["PTYGATE_LIMITS_TERMINALS", "many", 'must be a whole number, not "many"'],
  ["PTYGATE_APPROVAL_UNATTENDED", "maybe", "must be true or false"],
  ["PTYGATE_PATHS_HIDE", "[oops", "must be a list"],
  ["PTYGATE_LOCKED", "false", "No setting has this variable."],
  ["PTYGATE_HTTP_LISTEN", "8080", "Write HOST:PORT"],
  ["PTYGATE_LIMITS_REDIS", "localhost:6379", "must be a URL that starts with redis://"],
])("%s=%s is refused", (name, value, message) => {
  const error = loadErrorOf(machine({}, { env: { [name]: value } }));
  expect(error).toMatch(new RegExp(`^${name}: `));
  expect(error).toContain(message);
});

const layerOf = (name) =>
  fc.record(
    {
      level: fc.constantFrom(...LEVELS),
      rule: fc
        .array(
          fc.record(
            {
              decision: fc.constantFrom("allow", "ask", "deny"),
              program: fc.constantFrom("a", "b", "git", "*"),
              levels: fc.subarray([...LEVELS], { minLength: 1 }),
            },
            { requiredKeys: ["decision", "program"] },
          ),
          { maxLength: 4 },
        )
        .map((rules) => rules.map((rest, index) => ({ id: `${name}.${index}`, reason: "r", ...rest }))),
      paths: fc.record({ write: fc.constant(["/"]), hide: fc.constant([name]) }, { requiredKeys: [] }),
    },
    { requiredKeys: [] },
  );

test("adding a layer with no overrides never removes an ask or deny rule", () => {
  const files = [SYSTEM, USER, "user/policy.d/more.toml", PROJECT];
  const layers = fc.tuple(...files.map((_, index) => layerOf(`l${index}`)));
  const customStops = (policy) => customRules(policy).filter((name) => !name.startsWith("allow"));
  const property = fc.property(layers, fc.nat(3), fc.boolean(), (contents, added, isTrusted) => {
    const here = machine(
      Object.fromEntries(files.map((file, index) => [file, index === added ? "" : stringify(contents[index])])),
    );
    if (isTrusted) trust(here);
    const before = here.load();
    // A human who chooses another level chooses other rules. An untrusted project gets no such choice.
    const isAgents = files[added] === PROJECT && !isTrusted;
    here.write({
      [files[added]]: stringify({ ...contents[added], level: isAgents ? contents[added].level : undefined }),
    });
    if (isTrusted) trust(here);
    const after = here.load();
    expect(customStops(after)).toEqual(expect.arrayContaining(customStops(before)));
    expect(customGlobs(after.paths.hide)).toEqual(expect.arrayContaining(customGlobs(before.paths.hide)));
    expect(LEVELS.indexOf(after.level)).toBeGreaterThanOrEqual(LEVELS.indexOf(before.level));
    const left = new Set(ids(after));
    if (after.level === before.level) expect(ids(before).filter((id) => !left.has(id))).toEqual([]);
  });
  fc.assert(property, { seed: 20_261_225, numRuns: soakSize(20, 150) });
});
