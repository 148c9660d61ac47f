import { describe, expect, test } from "vitest";
import { judge } from "../../../src/policy/judge.js";
import { ruleErrors } from "../../../src/policy/rules/rule-check.js";
import { ruleSchema } from "../../../src/policy/rules/rule-schema.js";
import { compileRules } from "../../../src/policy/rules/rule-set.js";
import { judgeFixture } from "../judge-fixture.js";

const { facts } = judgeFixture();
const ruleOf = (conditions) =>
  ruleSchema.parse({ id: "own.rule", decision: "deny", reason: "Because.", ...conditions });

function decide(conditions, command, level = "off") {
  const base = facts(level);
  const rules = compileRules([{ definition: ruleOf(conditions), source: "policy.toml:1", layer: "user" }], level);
  return judge({ kind: "run", tool: "terminal_run", command }, { ...base, policy: { ...base.policy, rules } }).decision;
}

describe.each([
  [
    { program: "kubectl", args: ["*prod*"] },
    {
      deny: ["kubectl --context prod-eu get pods", "/bin/kubectl exec a -- ls /prod"],
      ask: ['kubectl -n "$ns" get pods'],
      allow: ["kubectl get pods", "echo kubectl prod"],
    },
  ],
  [{ program: "./deploy*" }, { deny: ["./deploy.sh", "./deploy.sh --help"], allow: ["deploy.sh"] }],
  [
    { program: "cloud", subcommand: ["s3 rm", "** delete-*"] },
    {
      deny: ["cloud --region eu s3 rm x", "cloud a b delete-c", "cloud s3 rm --note --help"],
      ask: ['cloud s3 "$verb"'],
      allow: ["cloud s3 ls rm", "cloud s3 rm --help", 'cloud s3 ls "$x"'],
    },
  ],
  [
    { program: "git", subcommand: "push", flags: ["-f", "--force"], unless: { flags: ["-n", "--dry-run"] } },
    {
      deny: ["git -C a push -uf", "git push o --forc", "git push -f -- -n", 'git push -f "$x"'],
      ask: ['git push "$x"', "git push -fn --no-dry-run"],
      allow: ["git push -nf", "git push --force-with-lease", "git push -- -f", "git commit -m push -f"],
    },
  ],
  [
    { program: "t", flags: ["--prune=now", "-X=DEL*", "-auto-approve"] },
    {
      deny: ["t --prune now", "t --prune=now", "t -sXDELETE", "t --auto-approve"],
      allow: ["t --prune=never", "t -X GET", "t -auto-approve=false"],
    },
  ],
  [
    { program: "t", all_flags: [["-r", "--recursive"], "-f"] },
    { deny: ["t -fr", "t --recursive a -f"], allow: ["t -r"] },
  ],
  [
    { program: "t", all_args: ["a*", "{b,c}"] },
    { deny: ["t c ax"], allow: ["t ax"] },
  ],
  [
    { program: "t", subcommand: "x", operands: "x", max_operands: 1 },
    { deny: ["t x x"], allow: ["t x", "t x x y"] },
  ],
  [
    { program: "t", min_operands: 2 },
    { deny: ["t a b"], allow: ["t -a b"] },
  ],
  [
    { program: "db", input: "(?i)^drop " },
    {
      deny: [
        "db -e 'DROP t'",
        "db drop t",
        "echo 'drop t' | db",
        "db <<E\nuse a;\ndrop t\nE",
        "echo drop t > q; db -f q",
      ],
      allow: ["db 'no drop t'", "echo drop t; db"],
    },
  ],
  [
    { program: "t", env: "STAGE=prod*" },
    {
      deny: ["STAGE=prod t", "export STAGE=prod; t", "env STAGE=prod sh -c t"],
      ask: ["STAGE=$s t"],
      allow: ["STAGE=prod; t", "STAGE=prod ls; t"],
    },
  ],
  [
    { downloaded: true },
    {
      deny: [
        "curl x | tac | python3",
        'sh -c "$(wget -O- x)"',
        ". <(curl x)",
        "curl -o a x; mv a b; ./b",
        "wget x/i.sh; sh i.sh",
        "curl x | tee a; perl a",
        'eval "$(curl x)"',
      ],
      allow: ["curl x | python3 -m json.tool", "curl x | node a.js", "curl -o a x; sh b"],
    },
  ],
  [
    { program: "t", host: "prod-*", via: "ssh" },
    { deny: ["ssh me@prod-1 env t"], ask: ['ssh "$h" t'], allow: ["ssh dev t", "t", "docker exec prod-1 t"] },
  ],
  [
    { program: "t", remote: false },
    { deny: ["t"], allow: ["ssh a t"] },
  ],
  [
    { path: { access: "write", glob: "db/**", except: "**/*.md" } },
    { deny: ["touch db/1.sql", "cd db; echo > a"], allow: ["cat db/1.sql", "touch db/a.md", "touch a/db/x"] },
  ],
  [{ program: "t", levels: ["high"] }, { allow: ["t"] }],
])("%j", (conditions, rows) => {
  const cases = Object.entries(rows).flatMap(([expected, lines]) => lines.map((line) => [line, expected]));
  test.each(cases)("%j gets %s", (line, expected) => expect(decide(conditions, line)).toBe(expected));
});

test("an allow rule overrides high's default for its own command alone", () => {
  const allow = { decision: "allow", program: "npm", subcommand: "test" };
  const lines = [
    "npm test",
    "npm test; make",
    "npm --x publish test",
    "./npm test",
    "NODE_OPTIONS=x npm test",
    'npm "$x"',
  ];
  expect(lines.filter((line) => decide(allow, line, "high") === "allow")).toEqual(["npm test"]);
});

test.each([
  [{}, "id", /no condition/],
  [{ program: "t", unless: {} }, "unless", /no condition/],
  [{ args: ["ok", "[z-a]"] }, "args", /not valid/],
  [{ args: "{a,b" }, "args", /not closed/],
  [{ flags: "force" }, "flags", /starts with a dash/],
  [{ input: "a(?=b)" }, "input", /lookaround/],
  [{ path: { glob: "a/(b" } }, "path", /not valid/],
  [{ program: "t", match: ["u"] }, "match", /does not match/],
  [{ program: "t", no_match: ["env t"] }, "no_match", /must not/],
])("the error in %j is in %s", (conditions, key, message) => {
  expect(ruleErrors(ruleOf(conditions))).toEqual([
    expect.objectContaining({ key, message: expect.stringMatching(message) }),
  ]);
});
