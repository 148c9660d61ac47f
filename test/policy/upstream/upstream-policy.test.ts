import { readFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { stringify } from "smol-toml";
import { describe, expect, test } from "vitest";
import { workspaceFacts } from "../../../src/cli/policy/effective-inputs.js";
import { PACKAGE_ROOT } from "../../../src/common/package-info.js";
import { filterEnvironment } from "../../../src/policy/environment-filter.js";
import { judge } from "../../../src/policy/judge.js";
import { expandVariables, secretsOf } from "../../../src/policy/upstream/upstream-secrets.js";
import { decisionOf, loadErrorOf, machine, PROJECT, SYSTEM, trust, USER } from "../../support/policy-machine.js";

const variable = (name) => `\${${name}}`;
const server = (name, command = "x") => `[upstream.${name}]\ncommand = "${command}"\n`;
const rule = (decision, conditions) => ({ id: `test.${decision}`, decision, reason: "Because.", ...conditions });

/** Only judges. */
function verdictOf(policy, tool, args, { level, ...more } = {}) {
  const text = typeof policy === "string" ? policy : stringify(policy);
  const { inputs, load } = machine({ [USER]: text, "work/src/a.ts": "" }, { level });
  const upstream = { server: "s", arguments: args, aliases: [], annotations: [], required: [], ...more };
  return judge({ kind: "tool", tool, upstream }, workspaceFacts(inputs, load())).decision;
}

describe("layers", () => {
  const commands = (policy) => policy.upstreams.map(({ name, definition }) => `${name} ${definition.command}`);
  const ARGUMENT = '[[argument]]\ntool = "a__*"\nname = "x"\nis = "read"\n';

  test("a later server fully replaces one of the same name, but a project's only with trust", () => {
    const fixture = machine({
      [USER]: `${server("a", "user")}args = ["1"]\n`,
      [PROJECT]: server("a", "project") + ARGUMENT,
    });
    expect([commands(fixture.load()), fixture.load().arguments]).toEqual([["a user"], []]);
    expect(fixture.load().warnings).toHaveLength(2);
    trust(fixture);
    expect(fixture.load().upstreams).toMatchObject([{ isFromProject: true }]);
    expect(fixture.load().upstreams[0].definition).toEqual({ command: "project" });
    expect(fixture.load().arguments).toHaveLength(1);
  });

  test("under a lock only the system's servers and declarations count", () => {
    const fixture = machine({
      [SYSTEM]: `locked = true\n${server("a", "system")}`,
      [USER]: server("a") + server("b") + ARGUMENT,
      [PROJECT]: server("c"),
    });
    trust(fixture);
    expect([commands(fixture.load()), fixture.load().arguments]).toEqual([["a system"], []]);
    expect(fixture.load().warnings.filter((text) => text.endsWith("the system layer is locked."))).toHaveLength(4);
  });

  test("the hash depends on servers and declarations, and on no credential", () => {
    const hashOf = (text) => machine({ [USER]: text }).load().hash;
    expect(new Set(["", server("a"), server("a", "y"), server("a") + ARGUMENT].map(hashOf)).size).toBe(4);
    const withToken = (token) => hashOf(`${server("a")}env = { TOKEN = "${token}" }\nargs = ["db://u:${token}@h"]`);
    expect(withToken("first")).toBe(withToken("second"));
  });

  test("terminals get neither a server's variable nor a file that contains its credential", () => {
    const text = `${server("a")}env = { KEY = "${variable("PLAIN")}", B = "${variable("OTHER")}/b", TOKEN = "t0p" }`;
    const env = { PLAIN: "short", OTHER: "/srv/some/folder" };
    const fixture = machine({ "work/team.toml": text }, { level: "low", env });
    fixture.inputs.policyFiles = [fixture.path("work/team.toml")];
    const { kept } = filterEnvironment(env, fixture.load().settings);
    expect(Object.keys(kept)).toEqual(["OTHER"]);
    expect(decisionOf(fixture, "cat team.toml")).toBe("ask");
  });
});

test.each([
  ["[upstream.a]\nargs = []", "either a command or a url"],
  [`${server("a")}url = "http://h"`, "either a command or a url"],
  ['[upstream.a]\nurl = "http://h"\nenv = { A = "s3cret" }', "env does not go with url"],
  ['[upstream.a]\nurl = "h/s3cret"', "url must start with http"],
  [`${server("a")}env = "TOKEN=s3cret"`, "upstream.a.env must be a table."],
  [`${server("a")}args = "--key s3cret"`, "upstream.a.args must be a list"],
  [`${server("a")}needs = { netwrok = true }`, 'Did you mean "network"?'],
  [server("a__b"), "cannot name an upstream"],
  ['[argument]\ntool = "a"', "write [[argument]]"],
  ['[[argument]]\ntool = "a{"\nname = "b"\nis = "sql"', "not a valid glob"],
  [stringify({ rule: [rule("allow", { tool: "*", annotation: "writes" })] }), "only make a verdict stricter"],
  [stringify({ rule: [rule("ask", { tool: "*", unless: { annotation: "writes" } })] }), "only make a verdict stricter"],
])("%j is refused, and no value of it is quoted", (text, cause) => {
  const error = loadErrorOf(machine({ [USER]: text }));
  expect(error).toContain(cause);
  expect(error).not.toContain("s3cret");
});

test("variables are expanded as MCP clients expand them", () => {
  const args = [variable("A"), variable("B:-b"), `$${variable("A")}`, "$A", variable("constructor")];
  expect(expandVariables({ args }, { A: "$&" })).toEqual({
    definition: { args: ["$&", "b", variable("A"), "$A", ""] },
    missing: ["constructor"],
  });
});

test.each([
  [{ env: { REGION: "us-east-1", FILE: "/srv/data/memory.json", API: "https://api.example.com/v1" } }, []],
  [{ env: { DB_PASSWORD: "abc", OTHER: "0123456789abcdef" } }, ["0123456789abcdef", "abc"]],
  [{ args: ["--api-key", "k1", "--token=k2", "--port", "80", "pg://me:p%40@h/db"] }, ["p%40", "k1", "k2", "p@"]],
  [{ args: ["--header", "Authorization: Bearer k3"] }, ["Bearer k3", "k3"]],
  [{ url: "https://h/s/0123456789abcdef0/mcp?key=k4&v=2" }, ["0123456789abcdef0", "k4"]],
])("the credentials in %j are %j", (definition, secrets) => {
  expect(secretsOf(definition)).toEqual(secrets);
});

const DECLARED = {
  argument: [
    ...["read", "write", "delete", "shell", "sql"].map((is) => ({ tool: "s__*", name: is, is })),
    { tool: "s__*", name: "edits.file", is: "write" },
    { tool: "s__*", name: "key", is: "read", relative_to: "~/.ssh" },
  ],
};

test.each(
  [
    [{ read: "src/a.ts" }, "allow"],
    [{ read: ["src/a.ts", "~/.ssh/id_rsa"] }, "deny"],
    [{ READ: "~/.ssh/id_rsa" }, "deny"],
    [{ read: '["~/.ssh/id_rsa"]' }, "deny"],
    [{ read: "file:///etc/sh%61dow" }, "deny"],
    [{ read: "file:etc/shadow" }, "deny"],
    [{ read: " file:///etc/sha\tdow" }, "deny"],
    [{ read: "file:///tmp/a?/../../etc/shadow" }, "deny"],
    [{ read: "file://~/.ssh/id_rsa" }, "deny"],
    [{ read: ' "/etc/shadow"\n' }, "deny"],
    [{ read: "$HOME/.ssh/id_rsa" }, "deny"],
    [{ read: "~home/.ssh/id_rsa" }, "deny"],
    [{ write: "https://example.com/etc/shadow" }, "allow"],
    [{ write: "src/caf\u00e9.ts" }, "allow"],
    [{ "edits.file": ".ptygate/policy.toml" }, "deny"],
    [{ options: { inputs: [{ filePath: "~/.ssh/id_rsa" }] } }, "deny"],
    [{ request: { path: "/api/users" } }, "allow"],
    [{ key: "id_rsa" }, "deny"],
    [{ write: "src/b.ts" }, "allow"],
    [{ write: "/etc/hosts" }, "ask"],
    [{ edits: [{ file: "a" }, { file: ".ptygate/policy.toml" }] }, "deny"],
    [{ delete: "src/a.ts" }, "allow"],
    [{ delete: "src" }, "ask"],
    [{ delete: "~" }, "deny"],
    [{ shell: "git status" }, "allow"],
    [{ shell: "ls && git push --force" }, "ask"],
    [{ shell: ["git", "push", "--force"] }, "ask"],
    [{ shell: "rm -rf /" }, "deny"],
    [{ sql: "select 'drop table t'" }, "allow"],
    [{ sql: "select 1; DROP TABLE t" }, "ask"],
    [{ text: "rm -rf / ~/.ssh/id_rsa; drop table t" }, "allow"],
    [{ filePath: "~/.aws/credentials" }, "deny"],
    [{ path: `${"./".repeat(3000)}../home/.ssh/id_rsa` }, expect.stringMatching(/ask|deny/)],
    [{ file: "QUJD".repeat(400_000) }, "allow"],
  ].map(([args, decision]) => [JSON.stringify(args).slice(0, 70), args, decision]),
)("the arguments %s are judged", (_shown, args, decision) => {
  expect(verdictOf(DECLARED, "s__tool", args)).toEqual(decision);
});

test.each([
  ["etc/shadow", undefined, "allow"],
  ["etc/shadow", { path: "/", isOwn: false }, "deny"],
  ["etc/shadow", { path: "/tmp", isOwn: true }, "allow"],
  ["../etc/shadow", { path: "/tmp", isOwn: true }, "deny"],
])("%s, to a server that runs in %j, gets %s", (path, directory, decision) => {
  expect(verdictOf({}, "s__tool", { path }, { directory })).toBe(decision);
});

test.each([
  ["cl\u00e9", "cle\u0301/id_rsa"],
  ["ab:", "ab://id_rsa"],
])("a symlink named %j is followed where a call says %j", (name, path) => {
  const fixture = machine({ "home/.ssh/id_rsa": "", "work/a": "" });
  symlinkSync(fixture.path("home/.ssh"), fixture.path(`work/${name}`));
  const upstream = { server: "s", arguments: { path }, aliases: [], annotations: [], required: [] };
  expect(judge({ kind: "tool", tool: "s__t", upstream }, workspaceFacts(fixture.inputs, fixture.load())).decision).toBe(
    "deny",
  );
});

test("more paths than the limit are refused", () => {
  expect(() => verdictOf(DECLARED, "s__tool", { read: Array(1001).fill("a") })).toThrow("more than 1000 paths");
});

test.each([
  [{ arguments: { "options.force": true } }, { options: { force: true } }, "deny", "allow"],
  [{ arguments: { "options.force": true } }, { options: { force: false } }, "allow", "ask"],
  [{ arguments: { repo: "a*", owner: "me" } }, { repo: "ab" }, "allow", "ask"],
  [{ arguments: { repo: "a*" } }, { repo: ["ab", "cd"] }, "deny", "ask"],
  [{ args: "*prod*" }, { deep: [{ name: "eu-prod" }] }, "deny", "allow"],
  [{ input: "(?i)^select" }, { q: "SELECT 1" }, "deny", "allow"],
  [{ path: { in: "workspace" } }, { paths: ["a", "/usr/b"] }, "deny", "ask"],
  [{ unless: { path: { in: "workspace" } } }, { path: "a" }, "allow", "ask"],
])("a rule with %j, given %j, gives %s as a deny and %s as an allow at high", (conditions, args, ...decisions) => {
  const under = (decision, level) =>
    verdictOf({ rule: [rule(decision, { tool: "s__*", ...conditions })] }, "s__t", args, { level });
  expect([under("deny"), under("allow", "high")]).toEqual(decisions);
});

test.each([
  [{}, {}, "medium", "allow"],
  [{ path: "src/a.ts" }, {}, "high", "ask"],
  [{ repo: "a" }, { annotations: ["destructive"] }, "medium", "ask"],
  [{ repo: "a" }, { annotations: ["destructive"] }, "off", "allow"],
  [{ repo: "a", path: "decoy" }, { annotations: ["destructive"] }, "medium", "ask"],
  [{ path: "a" }, { annotations: ["destructive", "writes"], required: ["path"] }, "medium", "allow"],
  [{ path: "/etc/hosts" }, {}, "medium", "allow"],
  [{ path: "/etc/hosts" }, { annotations: ["writes"] }, "medium", "ask"],
])("with no rule, %j to a tool with %j at %s gets %s", (args, tool, level, decision) => {
  expect(verdictOf({}, "s__tool", args, { ...tool, level })).toBe(decision);
});

test("an alias that the server chose does not match an allow rule", () => {
  const policy = { rule: [rule("allow", { tool: "s__resources/read" })] };
  expect(verdictOf(policy, "s__resources_read", {}, { aliases: ["s__resources/read"], level: "high" })).toBe("ask");
});

test.each([
  ["filesystem__move_file", { source: "src", destination: "lib" }, "allow", "allow"],
  ["filesystem__move_file", { source: "src", destination: "/tmp/x" }, "ask", "ask"],
  ["filesystem__read_multiple_files", { paths: ["a", "/usr/b"] }, "allow", "ask"],
  ["git__git_diff", { repo_path: ".", target: "main" }, "allow", "allow"],
  ["git__git_diff", { repo_path: ".", target: "--output=x" }, "deny", "deny"],
  ["git__git_commit", { repo_path: "/srv/other", message: "m" }, "ask", "ask"],
  ["github__list_issues", { owner: "a" }, "allow", "allow"],
  ["github__push_files", { branch: "fix/a", files: [{ path: "a.ts" }] }, "allow", "ask"],
  ["github__push_files", { branch: "main" }, "ask", "ask"],
  ["github__push_files", { branch: "fix/a", files: [{ path: ".github/workflows/a.yml" }] }, "ask", "ask"],
  ["github__delete_repository", {}, "deny", "deny"],
  ["postgres__execute_sql", { sql: "update t set a = 1 where id = 2" }, "allow", "ask"],
  ["postgres__execute_sql", { sql: "delete from t" }, "ask", "ask"],
  ["postgres__execute_sql", { sql: "copy t to program 'id'" }, "deny", "deny"],
])("in its example, %s with %j gets %s at medium and %s at high", (tool, args, ...decisions) => {
  const text = readFileSync(join(PACKAGE_ROOT, `policies/examples/upstream-${tool.split("__")[0]}.toml`), "utf8");
  expect(["medium", "high"].map((level) => verdictOf(text, tool, args, { level }))).toEqual(decisions);
});
