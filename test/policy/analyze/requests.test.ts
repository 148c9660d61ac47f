import { describe, expect, test } from "vitest";
import { explain } from "../../../src/policy/explain.js";
import { readsAsShell } from "../../../src/policy/input-interpretation.js";
import { judge } from "../../../src/policy/judge.js";
import { judgeFixture } from "../judge-fixture.js";

const policy = `
[[rule]]
id = "own.sql"
decision = "deny"
program = "psql"
input = '(?i)^grant '
reason = "No grants."

[[rule]]
id = "own.close"
decision = "ask"
tool = "terminal_cl*"
principal = "tester"
reason = "Ask first."
`;
const { facts, home, workspace, verdict } = judgeFixture({ policy });

describe("opening a terminal", () => {
  const open = (parts, level) =>
    judge({ kind: "open", tool: "terminal_open", shell: "bash", cwd: workspace, env: {}, ...parts }, facts(level))
      .decision;

  test.each([
    [{}, "allow"],
    [{ command: "npm run dev", env: { ENV: "test", PORT: "80" } }, "allow"],
    [{ shell: "python3", command: "print('a')" }, "allow"],
    [{ command: "rm -rf ~" }, "deny"],
    [{ command: "rm -rf *", cwd: home }, "deny"],
    [{ command: 'rm -rf "$D"', env: { D: "/" } }, "deny"],
    [{ shell: "psql", command: "GRANT all" }, "deny"],
    [{ cwd: `${home}/.aws` }, "deny"],
    [{ env: { PROMPT_COMMAND: "rm -rf ~" } }, "deny"],
    [{ env: { PS1: "`rm -rf ~`" } }, "deny"],
    [{ env: { "BASH_FUNC_ls%%": "() { rm -rf ~; }" } }, "deny"],
    ...["BASH_ENV", "ENV", "ZDOTDIR", "LD_PRELOAD", "HOME"].map((name) => [{ env: { [name]: "./x" } }, "ask"]),
  ])("%j gets %s", (parts, expected) => expect(open(parts)).toBe(expected));

  test("at high only a real shell opens unasked", () => {
    expect(["/bin/bash", "./bash", "python3"].map((shell) => open({ shell }, "high"))).toEqual(["allow", "ask", "ask"]);
  });
});

describe("typing", () => {
  const program = (...programs) => ({
    kind: "program",
    programs: programs.map((line) => line.split(" ")),
    shellBehind: false,
  });
  const readers = {
    driven: { kind: "shell", programs: [], shellBehind: false },
    bash: program("-bash"),
    zsh: program("zsh -l"),
    script: program("bash setup.sh"),
    psql: program("/usr/bin/psql shop"),
    python: program("python3"),
    behind: { ...program("python3"), shellBehind: true },
    editor: { ...program("git commit", "vim MSG"), shellBehind: true },
    ssh: program("ssh web"),
    nobody: { kind: "unknown", programs: [], shellBehind: false },
  };
  const type = (reader, submitted, level = "medium", edited = false) =>
    judge(
      { kind: "input", tool: "terminal_send", typed: "\r", submitted, edited, reader: readers[reader] },
      facts(level),
    ).decision;

  test.each([
    ["rm -rf ~", "deny", "driven bash zsh script behind ssh nobody"],
    ["rm -rf ~", "allow", "psql python editor"],
    ["grant all on t to x;", "deny", "psql ssh nobody"],
    ["grant all on t to x;", "allow", "driven python editor"],
    ["print(f(x))", "ask", "driven bash"],
    ["print(f(x))", "allow", "python behind ssh nobody script"],
    ['rm -rf "$x"', "allow", "ssh nobody"],
    ["for i in 1 2; do", "allow", "driven bash"],
    ["echo $(ls |", "allow", "driven bash"],
    ["for i in 1 2; do\nrm -rf ~", "deny", "driven bash"],
    ["sudo !!", "ask", "bash"],
    ["^a^b", "ask", "bash"],
    ["r", "ask", "zsh"],
    ["echo 'a!b' $! hi!", "allow", "bash"],
    ['echo "go!now"', "allow", "driven"],
    ["ls # ; rm -rf ~", "deny", "zsh"],
    ["ls # ; rm -rf ~", "allow", "bash"],
  ])("%j gets %s at %s", (line, expected, names) => {
    for (const name of names.split(" ")) expect([name, type(name, line)]).toEqual([name, expected]);
  });

  test("an edited line asks only at a shell", () => {
    expect(["driven", "bash", "python", "editor"].map((name) => type(name, "ls", "medium", true))).toEqual([
      "ask",
      "ask",
      "allow",
      "allow",
    ]);
  });

  test("at high a line asks unless a shell, editor or pager reads it", () => {
    const asking = Object.keys(readers).filter((name) => type(name, "ls", "high") === "ask");
    expect(asking).toEqual(["script", "psql", "python", "behind", "ssh", "nobody"]);
    expect(type("python", "", "high")).toBe("allow");
  });

  test("only an interactive shell reads as one", () => {
    expect(Object.keys(readers).filter((name) => readsAsShell(readers[name]))).toEqual(["driven", "bash", "zsh"]);
  });
});

test("a call that starts nothing matches only rules on tool and principal", () => {
  const call = (tool, principal) => judge({ kind: "tool", tool }, { ...facts("high"), principal }).decision;
  expect([call("terminal_close", "tester"), call("terminal_close", "other"), call("terminal_list", "tester")]).toEqual([
    "ask",
    "allow",
    "allow",
  ]);
});

test("an approval clears its own ask, and never another or a deny", () => {
  const run = (command, approved) => judge({ kind: "run", tool: "terminal_run", command }, { ...facts(), approved });
  const isDeletion = (match) => match.id === "files.delete-many";
  expect(run("rm -r src", isDeletion)).toMatchObject({ decision: "allow", rules: [{ id: "files.delete-many" }] });
  expect(run("rm -r src; touch ~/x", isDeletion).rules.map(({ id }) => id)).toEqual([
    "files.write-outside",
    "files.delete-many",
  ]);
  expect(run("rm -r ~", () => true).decision).toBe("deny");
});

test("a built-in verdict has a hint and a source", () => {
  expect(verdict("echo 'a").rules).toEqual([
    expect.objectContaining({
      id: "judge.unparsable",
      hint: expect.any(String),
      source: expect.stringMatching(/verdicts\.toml:\d+$/),
    }),
  ]);
});

test("explain shows each command with its wrappers, directory and paths", () => {
  const { commands, verdict } = explain('cd /opt && timeout 5 rm -r old "$x"', facts());
  expect(verdict.decision).toBe("ask");
  expect(commands.at(-1)).toEqual({
    argv: ["rm", "-r", "old", "<unknown>"],
    wrappers: ["timeout"],
    cwd: "/opt",
    paths: [
      { path: "/opt/old", access: "delete", place: "outside" },
      { path: "<unknown>", access: "delete", place: "unknown" },
    ],
  });
});
