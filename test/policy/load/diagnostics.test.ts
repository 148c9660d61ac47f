import { execFileSync } from "node:child_process";
import { linkSync, mkdirSync, symlinkSync, truncateSync } from "node:fs";
import { Ajv } from "ajv";
import { parse } from "smol-toml";
import { expect, test } from "vitest";
import schema from "../../../policies/policy.schema.json" with { type: "json" };
import { loadErrorOf, machine, PROJECT, rule, USER } from "../../support/policy-machine.js";

const JSON_FILE = "user/policy.json";

test.each([
  ['levle = "low"', 1, 'Unknown key "levle". Did you mean "level"?'],
  ['\nlevel = "Low"', 2, 'level must be one of "off", "low", "medium", "high", not "Low". Did you mean "low"?'],
  ["level = low", 1, 'Put text in "quotes"'],
  ["level = “low”", 1, "straight quotes"],
  ['level\u00a0= "low"', 1, "no-break space"],
  ['level: "low"', 1, "TOML has `key = value`"],
  ['paths.hide = ["C:\\Users"]', 1, "single quotes"],
  ['level = "low"\n[[', 2, "not valid TOML"],
  ['level = "low"\nlevel = "off"', 2, "already defined"],
  ["[limits]\n\ncalls_per_min = 5", 3, 'Did you mean "calls_per_minute"?'],
  ['[limits]\nlevel = "low"', 2, "Move it to the top of the file"],
  ["unattended = true", 1, "It belongs under [approval]."],
  ["[limits]\nbananas = 1", 2, "The keys here are calls_per_minute, execs_per_minute"],
  ['[limits]\nterminals = "5"', 2, 'limits.terminals must be a whole number, not "5".'],
  ["[limits]\nterminals = 0", 2, "must be at least 1, not 0."],
  ["[limits]\nterminals = 1.5", 2, "must be a whole number, not 1.5."],
  ["approval.expire_seconds = 99999999", 1, "must be at most"],
  ["limits = 2026-01-01", 1, "No setting is a date."],
  ['[paths]\nhide = "x"', 2, "must be a list in [brackets]"],
  ['[paths]\nhide = [\n"x",\n5]', 4, "Each entry of paths.hide must be text in quotes, not 5."],
  ['paths.hide = [""]', 1, "cannot be empty"],
  ['[paths]\nhide = ["ok",\n"a[b"]', 3, "Missing closing"],
  ['paths.hide = ["$HOME/x"]', 1, "Variables are not expanded"],
  ['paths.hide = ["~bob/x"]', 1, "an absolute path for another"],
  ['paths.hide = ["!x"]', 1, "cannot be negated"],
  ['env.drop = ["A B"]', 1, "Write one variable's name"],
  ["version = 2", 1, "Upgrade ptygate."],
  ["locked = true", 1, "only in the system layer"],
  ["[upstream]\nservers = []", 2, "upstream.servers must be a table."],
  ['\n[upstream.github]\ncomand = "x"', 3, 'Did you mean "command"?'],
  ["[service]\nallow_root = true", 1, "counts only in the system layer"],
  ["[__proto__]\nlevel = 1", 1, "unsafe"],
  ["toString = 1", 1, 'Unknown key "toString"'],
  [`a = ${"[".repeat(50_000)}`, 1, "not valid TOML"],
  [`${"a.".repeat(50_000)}a = 1`, 1, "too deep"],
  ['[rule]\nid = "a"', 1, "write [[rule]] with two brackets"],
  ['\n[[rule]]\nid = "a"\nprogram = "x"\nreason = "r"', 2, "rule.decision is missing."],
  [`${rule("a")}flag = "-f"`, 6, 'Did you mean "flags"?'],
  [`${rule("a")}[rule.unless]\nflag = "-n"`, 7, 'Unknown key "flag" in rule.unless. Did you mean "flags"?'],
  [`${rule("a")}path = { in = ["workspase"] }`, 6, 'Did you mean "workspace"?'],
  [`${rule("a")}args = 5`, 6, "rule.args must be text in quotes, not 5."],
  [`${rule("a")}input = [\n"ok",\n"(?=x)"]`, 8, "RE2"],
  [`${rule("a")}match = ["date",\n"ls"]`, 7, 'does not match its example "ls"'],
  [`${rule("a")}no_match = ["date"]`, 6, "which it must not"],
  [rule("a") + rule("a"), 6, 'The id "a" is taken by user/policy.toml:1.'],
  [rule("gate.mine"), 2, "ptygate's own"],
  ['overrides = [\n"nothing.like-it"]', 2, 'No earlier file has a rule "nothing.like-it"'],
  ['overrides = ["gate.anything"]', 1, "cannot be overridden"],
  ['overrides = ["paths.hide"]', 1, "cannot be overridden"],
])("case %# names its line and fix", (text, line, message) => {
  const error = loadErrorOf(machine({ [USER]: text }));
  expect(error).toContain(`${USER}:${line}: `);
  expect(error).toContain(message);
});

test.each([
  ['{\n"level": "low",\n"level": "off"}', 3, 'The key "level" is given twice.'],
  ['{\n"level": "low"\n"version": 1}', 3, "comma expected"],
  ['{"limits": {\n"tools": {"__proto__": 1}}}', 2, '"__proto__" cannot be a key.'],
  ['{"paths": {"hide": [\n"x",\nnull]}}', 3, "must be text in quotes, not null."],
  ["null", 1, "The file must be a table"],
  ["[".repeat(100_000), 1, "too deep"],
])("JSON case %# names its line and fix", (text, line, message) => {
  const error = loadErrorOf(machine({ [JSON_FILE]: text }));
  expect(error).toContain(`${JSON_FILE}:${line}: `);
  expect(error).toContain(message);
});

test("all errors of all files are reported at once, in order, up to a limit", () => {
  const files = { [USER]: `${"\n".repeat(8)}a = 1\nlevel = 3`, [PROJECT]: "b = 1" };
  expect(loadErrorOf(machine(files)).match(/^\S+/gm)).toEqual([`${USER}:9:`, `${USER}:10:`, `${PROJECT}:1:`]);
  const flood = Array.from({ length: 100 }, (_, index) => `key${index} = 1`).join("\n");
  expect(loadErrorOf(machine({ [USER]: flood }))).toMatch(/^(.*\n){25}75 more errors are not shown\.$/);
});

test("an error message cannot contain control characters", () => {
  expect(loadErrorOf(machine({ "user/policy.d/\x1b[2J.toml": '"\\u009b\\u202e" = 1' }))).toMatch(/^[ -~]+$/);
});

const CLEAN = `level = "low"\n[[rule]]\nid = "équipe"\ndecision = "deny"\nprogram = "date"\nreason = """Trop\ntôt."""\n`;
const AS_JSON = JSON.stringify(parse(CLEAN), null, 2);

test.each([
  ["a BOM", USER, `\ufeff${CLEAN}`],
  ["CRLF", USER, CLEAN.replaceAll("\n", "\r\n")],
  ["a version", USER, `version = 1\n${CLEAN}`],
  ["JSON", JSON_FILE, AS_JSON],
  ["JSON with a BOM and CRLF", JSON_FILE, `\ufeff${AS_JSON.replaceAll("\n", "\r\n")}`],
  [
    "JSON with comments, $schema and a last comma",
    JSON_FILE,
    `// Hi\n{"$schema": "x", /* ho */${AS_JSON.slice(1, -1)},}`,
  ],
])("a file with %s loads the same", (_, file, text) => {
  const policy = machine({ [file]: text }).load();
  expect(policy.hash).toBe(machine({ [USER]: CLEAN }).load().hash);
  expect(policy.rules.all.at(-1).definition).toMatchObject({ id: "équipe", reason: "Trop\ntôt." });
});

test.each([
  ["UTF-16", Buffer.from(`\ufeff${CLEAN}`, "utf16le")],
  ["UTF-16 with no BOM", Buffer.from('level = "low"', "utf16le")],
  ["Latin-1", Buffer.from(CLEAN, "latin1")],
])("%s is refused by name", (_, bytes) => {
  expect(loadErrorOf(machine({ [USER]: bytes }))).toContain("it may be UTF-16 or Latin-1. Save it as UTF-8.");
});

test("the JSON Schema takes a good file and refuses a bad one", () => {
  const isValid = new Ajv({ allowUnionTypes: true }).compile(schema);
  expect([JSON.parse(AS_JSON), { levle: "low" }, { rule: [{ id: "a" }] }].map((file) => isValid(file))).toEqual([
    true,
    false,
    false,
  ]);
});

test("two main files, a missing --policy file and a folder with too many files are refused", () => {
  expect(loadErrorOf(machine({ [USER]: "", [JSON_FILE]: "{}" }))).toContain("both policy.toml and policy.json");
  expect(loadErrorOf(machine({}, { policyFiles: ["gone.toml"] }))).toContain("work/gone.toml: There is no such file");
  const crowd = Array.from({ length: 300 }, (_, index) => [`user/policy.d/${index}.toml`, ""]);
  expect(loadErrorOf(machine(Object.fromEntries(crowd)))).toContain("more than 256 files");
});

function withProjectFile(make) {
  const here = machine({ secret: "[default]\nsecret_name = 'secret_value'\n", huge: "" });
  mkdirSync(here.path("work/.ptygate"));
  make(here.path(PROJECT), here.path);
  return loadErrorOf(here);
}

test.each([
  ["a pipe", (file) => execFileSync("mkfifo", [file]), "Put a regular file in its place."],
  ["a device", (file) => symlinkSync("/dev/zero", file), "Put a regular file in its place."],
  ["a folder", (file) => mkdirSync(file), "Put a regular file in its place."],
  ["a dangling symlink", (file) => symlinkSync("gone", file), "a dangling symlink"],
  ["a symlink to itself", (file) => symlinkSync(file, file), "Symlink loop"],
  [
    "a gigabyte",
    (file, path) => {
      truncateSync(path("huge"), 1e9);
      linkSync(path("huge"), file);
    },
    "Shorten it.",
  ],
])("a project file that is %s is refused at once", (_, make, message) => {
  expect(withProjectFile(make)).toContain(message);
});

test.each([symlinkSync, linkSync])("an error reveals nothing about a file that a project links to (%#)", (link) => {
  const error = withProjectFile((file, path) => link(path("secret"), file));
  expect(error).toContain("It links to a file that is not a valid policy.");
  expect(error).not.toMatch(/default|secret|:\d/);
});

test.each([
  'paths.hide = ["*a*a*a*a*b"]',
  'paths.hide = ["+(a|aa)b"]',
  `${rule("a")}path.glob = "${"{a,a}".repeat(9)}"`,
])("a project cannot stall the judge with %s", (text) =>
  expect(loadErrorOf(machine({ [PROJECT]: text }))).toContain("too many wildcards"),
);
