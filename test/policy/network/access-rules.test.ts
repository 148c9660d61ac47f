import { expect, test } from "vitest";
import { decisionOf, loadErrorOf, machine, USER } from "../../support/policy-machine.js";
import { connection, credential, destination, outcomeOf, rules, startedAs, verdictOf } from "./access-fixture.js";

const OPEN = 'network.allow = ["*"]\n';
const site = (policy, level) => machine({ [USER]: policy }, { level });
const isDenied = (conditions, request) =>
  outcomeOf(site(OPEN + rules(["deny", conditions])), request) === "deny my.deny";
const isAllowed = (conditions, request, level) =>
  outcomeOf(site(rules(["allow", conditions]), level), request) === "allow";

test.each([
  ['host = "*prod*"', ["db.prod.test:1"], ["db.test:1"]],
  ['host = "DB.test."', ["db.test:1"], ["a.db.test:1"]],
  ['host = "bücher.test"', ["xn--bcher-kva.test:1"], ["bucher.test:1"]],
  ['host = "{a,b}.test:22"', ["b.test:22"], ["b.test:23"]],
  ['host = "10.0.0.0/8"', ["10.1.1.1:1"], ["11.1.1.1:1"]],
  ['host = "127.*"', ["localhost:1"], ["192.0.2.1:1"]],
  ["port = [25, 587]", ["a.test:25", "localhost:587"], ["a.test:26"]],
  ['port = 22, host = "*.test"', ["a.test:22"], ["a.test:23", "example.com:22"]],
  ['port = 22, unless = { host = "git.test" }', ["a.test:22"], ["git.test:22"]],
  ['host = "a.test", unless = [{ port = 443 }, { port = 80 }]', ["a.test:22"], ["a.test:80", "a.test:443"]],
  ['port = 1, tool = "terminal_*", principal = "*work"', ["a.test:1"], []],
  ['port = 1, tool = "db__*"', [], ["a.test:1"]],
  ['port = 1, principal = "ci"', [], ["a.test:1"]],
  // These are about commands or credentials.
  ['program = "curl"', [], ["a.test:1"]],
  ['host = "a.test", remote = true', [], ["a.test:1"]],
  ['host = "a.test", via = "ssh"', [], ["a.test:1"]],
  ['host = "a.test", unless = { input = "x" }', [], ["a.test:1"]],
  ['host = "a.test", credential = "*"', [], ["a.test:1"]],
])("a deny rule with %s stops %j, and not %j", (conditions, stopped, others) => {
  expect([...stopped, ...others].filter((text) => isDenied(conditions, connection(text)))).toEqual(stopped);
});

test.each([
  ['host = "10.0.0.0/8"', "10.1.1.1", true],
  ['host = "10.*"', "10.1.1.1", true],
  ['host = "10.*"', "192.0.2.1", false],
  ['host = "2001:db8:*"', "2001:db8::1", true],
  ['host = "*db*"', "2001:db8::1", false],
  ['host = "localhost"', "127.0.0.1", true],
])("a deny rule with %s stops a name that resolves to %s: %s", (conditions, address, expected) => {
  expect(isDenied(conditions, connection("a.test:1", { address }))).toBe(expected);
});

test("an ask rule asks about the name or about its address, and never twice", () => {
  const stages = (host) =>
    [{}, { address: "10.1.1.1" }].map((more) =>
      outcomeOf(site(OPEN + rules(["ask", `host = ${host}`])), connection("a.test:1", more)),
    );
  expect(stages('["a.test", "10.*"]')).toEqual(["ask my.ask", "allow"]);
  expect(stages('"10.*"')).toEqual(["allow", "ask my.ask"]);
});

const UNKNOWN = { file: "", argv: [] };

test.each([
  ['program = "curl"', startedAs("curl -s x"), true, true],
  ['program = "curl"', startedAs("curl x --help"), true, true],
  ['program = "curl"', startedAs("wget x"), false, false],
  ['program = "curl"', startedAs("/work/curl x"), true, false],
  ['program = "curl"', startedAs("curl x", "/usr/bin/wget"), true, false],
  ['program = "curl"', startedAs("innocent x", "/usr/bin/curl"), true, true],
  ['program = "curl"', startedAs("sh -c curl"), false, false],
  ['program = "npm"', startedAs("node /usr/bin/npm ci"), true, true],
  ['program = "npm"', startedAs("node /work/bin/npm ci"), true, false],
  ['program = "npm"', startedAs("node -r ./x.js /usr/bin/npm ci"), true, false],
  ['program = "npm"', startedAs("node app.js npm"), false, false],
  ['program = "pip"', startedAs("python3 -m pip install x"), true, false],
  ['program = "npm", subcommand = "publish"', startedAs("node /usr/bin/npm publish"), true, true],
  ['program = "npm", subcommand = "publish"', startedAs("node /usr/bin/npm view publish"), false, false],
  ['flags = "-T"', startedAs("curl -sT file x"), true, true],
  ['args = "@*"', startedAs("curl -d a=1 x"), false, false],
])("%s and %j: it is stopped %s, and let through %s", (conditions, program, isStopped, isLetThrough) => {
  const request = connection("a.test:1", program);
  expect(isDenied(`port = 1, ${conditions}`, request)).toBe(isStopped);
  expect(isAllowed(`port = 1, ${conditions}`, request)).toBe(isLetThrough);
  expect(isDenied(`port = 1, unless = { ${conditions} }`, request)).toBe(!isLetThrough);
});

test("the exec gate's facts say which programs the agent can change", () => {
  const here = site(rules(["allow", 'port = 1, program = "tool"']));
  const outcome = (file) =>
    outcomeOf(here, connection("a.test:1", startedAs(file)), {
      exec: { canChange: (path) => path.startsWith("/work") },
    });
  expect(["/opt/tool", "/work/tool"].map(outcome)).toEqual(["allow", "ask judge.unlisted-name"]);
});

test("an unknown program asks under a deny rule that names one, and is never let through as one", () => {
  const request = connection("a.test:1", UNKNOWN);
  expect(outcomeOf(site(OPEN + rules(["deny", 'port = 1, program = "curl"'])), request)).toBe("ask my.deny");
  expect(isDenied('port = 1, unless = { program = "*" }', request)).toBe(true);
  expect(isAllowed('port = 1, program = "*"', request)).toBe(false);
  expect(isAllowed('port = 1, unless = { program = "curl" }', request)).toBe(false);
});

test.each(["medium", "high"])("at %s an allow rule lists a destination, but not where its name leads", (level) => {
  const toLocal = connection("a.test:1", { address: "127.0.0.1", isAddressLocal: true });
  expect(isAllowed('host = "a.test"', connection("a.test:1"), level)).toBe(true);
  expect(isAllowed('host = "a.test"', toLocal, level)).toBe(false);
  expect(isAllowed("port = 1", toLocal, level)).toBe(false);
  expect(isAllowed('host = ["a.test", "localhost"]', toLocal, level)).toBe(true);
  const denying = site(`network.deny = ["a.test"]\n${rules(["allow", "port = 1"])}`, level);
  expect(outcomeOf(denying, connection("a.test:1"))).toBe("deny network.deny");
});

test("an ask rule applies to a listed host with its quorum, and does not soften high", () => {
  const policy = rules(["ask", "port = 22, quorum = 2"]);
  expect(verdictOf(site(policy), connection("github.com:22")).rules[0]).toMatchObject({ decision: "ask", quorum: 2 });
  expect(outcomeOf(site(policy, "high"), connection("github.com:22"))).toBe("deny judge.unlisted-name");
});

const USES = {
  ssh: { type: "ssh", ...destination("git.test:22") },
  unverified: { type: "ssh", ...destination("git.test:22"), hostKey: "SHA256:h" },
  sign: { type: "sign", format: "gpg", key: "ABCD" },
  gh: { type: "token", name: "gh", ...destination("git.test:443") },
};

test.each([
  ['credential = "*"', "ssh unverified sign gh", "ssh unverified sign gh"],
  ['credential = "ssh"', "ssh unverified", "ssh unverified"],
  ['credential = ["sign", "G?"]', "sign gh", "sign gh"],
  ['credential = "*", host = "git.test"', "ssh unverified gh", "ssh gh"],
  ['credential = "*", port = 443', "gh", "gh"],
  ['credential = "*", unless = { credential = "s*" }', "gh", "gh"],
  ['credential = "ssh", unless = { host = "git.test" }', "unverified", ""],
  ['credential = "*", program = "git"', "", ""],
  ['host = "git.test"', "", ""],
])("a rule with %s denies the uses %j, and allows %j at high", (conditions, stopped, allowed) => {
  const namesWhere = (test) => Object.keys(USES).filter((name) => test(conditions, credential(USES[name]), "high"));
  expect([isDenied, isAllowed].map((test) => namesWhere(test).join(" "))).toEqual([stopped, allowed]);
});

test.each([
  ['host = "a.test"', "deny"],
  ['host = "a.test", port = 22', "allow"],
  ['host = "a.test", unless = { port = 443 }', "allow"],
  ['program = ["ssh", "ls"], port = 22', "allow"],
  ['tool = "terminal_run", credential = "*"', "allow"],
])("under a deny rule with %s, `ssh a.test ls` gets %s", (conditions, decision) => {
  expect(decisionOf(site(rules(["deny", conditions])), "ssh a.test ls")).toBe(decision);
});

test.each([
  ["port = 0", /port must be at least 1/],
  ["port = [22, 70000]", /at most 65535/],
  ['port = "22"', /port must be a whole number/],
  ['credential = "{a"', /in credential is not valid/],
  ['port = 22\nvia = "sudo"', /cannot have via/],
  ['credential = "ssh"\nneeds = { network = true }', /cannot have needs/],
  ['port = 22\nmatch = ["ssh a"]', /examples are commands.*--connect/],
  ['port = 22\nunless = { env = "A" }', /its unless cannot have env/],
  ['program = "curl"\nunless = { port = 443 }', /Add host = "\*"/],
  ['host = "a"\nunless = { credential = "ssh" }', /Add credential = "\*"/],
])("a rule with %j is refused at its line", (conditions, message) => {
  const text = `[[rule]]\nid = "a"\ndecision = "deny"\nreason = "r"\n${conditions}`;
  const error = loadErrorOf(site(text));
  expect(error).toMatch(message);
  expect(error).toContain(`${USER}:${text.split("\n").length}: `);
});
