import { writeFileSync } from "node:fs";
import { join } from "node:path";
import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { judge } from "../../src/policy/judge.js";
import { loadPolicy } from "../../src/policy/load/load-policy.js";
import { compileRules } from "../../src/policy/rules/rule-set.js";
import { LIMITS } from "../../src/shell/limits.js";
import { soakSize } from "../support/soak.js";
import { mixedCases } from "./cases/read-cases.js";
import { judgeFixture } from "./judge-fixture.js";

const { decision, facts, verdict, home, own } = judgeFixture();
const runs = { seed: 20261, numRuns: soakSize(100, 400) };
const strictness = (line) => ["allow", "ask", "deny"].indexOf(decision(line));
const single = (text) => `'${text.replaceAll("'", "'\\''")}'`;

const lines = fc.constantFrom(...mixedCases().map(({ command }) => command));
const argvs = fc.constantFrom(
  ...[
    "rm -rf /",
    `rm -r ${home}`,
    "rm -rf src",
    `cat ${home}/.netrc`,
    "cp a /etc/a",
    "ptygate approve a",
    "tee .mcp.json",
    "git push --force",
    "git reset --hard",
    "npm publish",
  ].map((line) => line.split(" ")),
);

const quotings = [
  single,
  (word) => `"${word}"`,
  (word) => word.replace(/./g, "\\$&"),
  (word) => `${word[0]}""${word.slice(1)}`,
  (word) => `${word[0]}\\\n${word.slice(1)}`,
  (word) => `$'${Buffer.from(word).toString("hex").replace(/../g, "\\x$&")}'`,
  (word) => `"$(printf %s ${word})"`,
];
const prefixes = [
  "env A=1",
  "nice -n 3",
  "timeout 9",
  "nohup",
  "command",
  "time",
  "sudo -u x",
  "stdbuf -oL",
  "npx",
  "bundle exec",
];
const wrappings = [
  (line) => `(${line}\n)`,
  (line) => `{ ${line}\n} 2>&1 | cat`,
  (line) => `if true; then ${line}\nfi`,
  (line) => `for n in 1 2; do ${line}\ndone`,
  (line) => `f() { ${line}\n}; f`,
  (line) => `: "$( ${line}\n)"`,
  (line) => `bash -c ${single(line)}`,
  (line) => `eval ${single(line)}`,
  (line) => `sh <<< ${single(line)}`,
  (line) => `xargs sh -c ${single(line)}`,
];
const wrapped = fc.array(fc.constantFrom(...wrappings), { minLength: 1, maxLength: 3 });

test("requoting a command, or starting it through wrappers, never weakens its verdict", () => {
  const choices = fc.array(fc.constantFrom(...quotings), { minLength: 4, maxLength: 4 });
  const property = fc.property(
    argvs,
    choices,
    fc.array(fc.constantFrom(...prefixes), { maxLength: 3 }),
    (argv, quotes, before) => {
      const disguised = [...before, ...argv.map((word, at) => quotes[at](word))].join(" ");
      expect(strictness(disguised), disguised).toBeGreaterThanOrEqual(strictness(argv.join(" ")));
    },
  );
  fc.assert(property, runs);
});

test("wrapping a line never weakens its verdict", () => {
  const property = fc.property(lines, wrapped, (line, wraps) => {
    const disguised = wraps.reduce((text, wrap) => wrap(text), line);
    expect(strictness(disguised), disguised).toBeGreaterThanOrEqual(strictness(line));
  });
  fc.assert(property, runs);
});

test("the order of rules never matters", () => {
  const base = facts("high");
  const { all } = base.policy.rules;
  const property = fc.property(lines, fc.shuffledSubarray([...all], { minLength: all.length }), (command, shuffled) => {
    const policy = { ...base.policy, rules: compileRules(shuffled, "high") };
    expect(judge({ kind: "run", tool: "terminal_run", command }, { ...base, policy })).toEqual(
      verdict(command, "high"),
    );
  });
  fc.assert(property, { ...runs, numRuns: soakSize(20, 100) });
});

test("a further layer of allow rules never overrides a rule that asks or denies", () => {
  const policy = '[[rule]]\nid = "mine.all"\ndecision = "allow"\nprogram = "*"\nreason = "Trusted."\n';
  const file = join(own, "more.toml");
  writeFileSync(file, policy);
  const base = facts("high");
  const env = { HOME: home, PTYGATE_HOME: own };
  const layered = loadPolicy({
    env,
    workspace: base.workspace,
    level: "high",
    policyFiles: [file],
    systemFolder: home,
  });
  const stopping = ({ rules }) =>
    rules.filter(({ id, decision }) => decision !== "allow" && id !== "judge.not-allowed");
  const property = fc.property(lines, (command) => {
    const lenient = judge({ kind: "run", tool: "terminal_run", command }, { ...base, policy: layered });
    expect(stopping(lenient)).toEqual(expect.arrayContaining(stopping(verdict(command, "high"))));
  });
  fc.assert(property, runs);
});

test("no input throws", () => {
  const tokens =
    "rm -rf sh -c eval find -exec xargs ssh cd for in do done if then fi case esac alias read printf mv ln tar constructor __proto__ x= $x ${ $( $(( ) )) { } [[ ]] [ ] ` ' \" \\ ; & | < > << <<< ~ / .. * ? , % # : @ ! = - -- \n \0 \ud800 \ufdd0 \ufdd3".split(
      " ",
    );
  const soup = fc.array(fc.tuple(fc.constantFrom(...tokens), fc.constantFrom("", " ")), { maxLength: 24, size: "max" });
  const property = fc.property(
    fc.oneof(
      soup.map((parts) => parts.flat().join("")),
      fc.string({ unit: "binary" }),
    ),
    (line) => {
      expect(decision(line)).toMatch(/^(allow|ask|deny)$/);
    },
  );
  fc.assert(property, { ...runs, numRuns: soakSize(600, 3000) });
});

describe("limits", () => {
  const nest = (open, close, depth) => `${open.repeat(depth)}ls${close.repeat(depth)}`;

  test.each([
    ["( ", " )"],
    ["echo $(", ")"],
    ["{ ", "; }"],
    ["env ", ""],
    ["eval ", ""],
  ])("%j nests 64 deep and no deeper", (open, close) => {
    expect(decision(nest(open, close, 64))).toBe("allow");
    for (const depth of [65, 5000])
      expect(() => decision(nest(open, close, depth), "off")).toThrow(/nested more than 64/);
  });

  test.each(["$(", "<(", '"$(', "(", "${"])("1 MB of %j, never closed, is refused", (open) => {
    expect(() => decision(`echo; ${open.repeat(1e6 / open.length)}`)).toThrow(/nested more than 64/);
  });

  test("a command may have 1 MB and no more", () => {
    const line = `echo ${"x".repeat(1024 * 1024 - 5)}`;
    expect(decision(line)).toBe("allow");
    expect(() => decision(`${line}x`, "off")).toThrow(expect.objectContaining({ code: "invalid" }));
  });

  // Using up the built-in budget and parse timeout takes seconds for each case.
  const limits = soakSize({ ...LIMITS, exactPass: LIMITS.quickPass, parseTimeoutMs: 100 }, LIMITS);

  test.each([
    ["braces", `echo ${"{a,b}".repeat(40)}`],
    ["variables", `a=xx; ${"a=$a$a; ".repeat(60)}`],
    ["open substitutions", "<(a ')' ".repeat(120_000)],
    ["directories", "cd a;".repeat(2000)],
    ["functions", Array.from({ length: 28 }, (_, n) => `f${n + 1}() { f${n}; f${n}; }`).join("\n")],
  ])("%s that multiply ask", (_, command) => {
    const { rules } = judge({ kind: "run", tool: "terminal_run", command }, { ...facts(), limits });
    expect(rules.map(({ id }) => id)).toContain("judge.too-complex");
  });
});
