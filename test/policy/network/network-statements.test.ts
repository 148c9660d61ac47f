import { expect, test } from "vitest";
import { filterEnvironment, neededVariables } from "../../../src/policy/environment-filter.js";
import { LEVELS } from "../../../src/policy/levels.js";
import { checkLayers } from "../../../src/policy/load/check-policy.js";
import { LivePolicy } from "../../../src/policy/load/live-policy.js";
import { isNetworkOpen, judgesAddresses } from "../../../src/policy/network/network-policy.js";
import { isAtLeastAsStrict } from "../../../src/policy/strictness.js";
import { decisionOf, loadErrorOf, machine, PROJECT, SYSTEM, trust, USER } from "../../support/policy-machine.js";
import { connection, outcomeOf, rules } from "./access-fixture.js";

const OPEN = 'network.allow = ["*"]\n';
const load = (policy, level) => machine({ [USER]: policy }, { level }).load();
const credentialTable = (name, env = name.toUpperCase()) =>
  `[credential.${name}]\nenv = "${env}"\nhosts = ["api.${name}.test"]\n`;
const layer = (name) => `[network]\nallow = ["${name}.test"]\ndeny = ["no.${name}.test"]\n${credentialTable(name)}`;
const LAYERS = { [SYSTEM]: layer("s"), [USER]: layer("u"), [PROJECT]: layer("p") };

const custom = (entries) => entries.filter(({ preset }) => !preset).map(({ pattern }) => pattern);
const summary = ({ network, credentials, settings }) => ({
  allow: custom(network.allow),
  deny: custom(network.deny),
  credentials: credentials.map(({ name }) => name),
  dropped: settings.env.drop,
});
const ALL_DENIED = ["no.s.test", "no.u.test", "no.p.test"];

test("the lists add up, and a project's allow entries and credentials need trust", () => {
  const site = machine(LAYERS);
  expect(summary(site.load())).toEqual({
    allow: ["s.test", "u.test"],
    deny: ALL_DENIED,
    credentials: ["s", "u"],
    dropped: ["S", "U"],
  });
  expect(site.load().warnings).toEqual([
    expect.stringMatching(/:2: network.allow "p.test" is left out.*policy trust/),
    expect.stringMatching(/:4: credential p: \$P to api.p.test is left out/),
  ]);
  trust(site);
  expect(summary(site.load())).toEqual({
    allow: ["s.test", "u.test", "p.test"],
    deny: ALL_DENIED,
    credentials: ["p", "s", "u"],
    dropped: ["P", "S", "U"],
  });
  expect(site.load().warnings).toEqual([]);
});

test.each([
  ["a lock", { [SYSTEM]: `locked = true\n${layer("s")}` }, {}],
  ["a service", {}, { tightensOnly: true }],
])("under %s only the system loosens, even with trust, and the shipped hosts stay", (_, files, flags) => {
  const site = machine({ ...LAYERS, ...files }, flags);
  trust(site);
  expect(summary(site.load())).toMatchObject({ allow: ["s.test"], deny: ALL_DENIED, credentials: ["s"] });
  expect(outcomeOf(site, connection("github.com:443"))).toBe("allow");
});

test.each([
  ["the user", { [USER]: "RULE" }, {}, true],
  ["a locked system", { [SYSTEM]: "locked = true\nRULE" }, {}, true],
  ["a user under a lock", { [SYSTEM]: "locked = true", [USER]: "RULE" }, {}, false],
  ["a service's caller", { [USER]: "RULE" }, { tightensOnly: true }, false],
  ["an untrusted project", { [PROJECT]: "RULE" }, {}, false],
])("an allow rule of %s lists a destination or not", (_, files, flags, isListed) => {
  for (const conditions of ['host = "a.test"', "port = 1"]) {
    const texts = Object.entries(files).map(([file, text]) => [
      file,
      text.replace("RULE", rules(["allow", conditions])),
    ]);
    expect(outcomeOf(machine(Object.fromEntries(texts), flags), connection("a.test:1")) === "allow").toBe(isListed);
  }
});

test("under a lock, a user's allow rule still allows commands on its host", () => {
  const decision = (policy) =>
    decisionOf(machine({ [SYSTEM]: "locked = true", [USER]: policy }, { level: "high" }), "ssh a.test make");
  const ssh = '{ id = "ssh", decision = "allow", program = "ssh", reason = "r" }';
  const onHost = rules(["allow", 'host = "a.test"']).replace("[", `[${ssh}, `);
  expect([`rule = [${ssh}]`, onHost].map(decision)).toEqual(["ask", "allow"]);
});

test("an edit to a trusted project ends what it allowed, but frees neither a denied host nor a variable", () => {
  const site = machine({ [PROJECT]: layer("p") });
  trust(site);
  const live = new LivePolicy(site.inputs, () => {});
  site.write({ [PROJECT]: "" });
  expect(summary(live.current())).toEqual({ allow: [], deny: ["no.p.test"], credentials: [], dropped: ["P"] });
  trust(site);
  expect(summary(site.load())).toEqual({ allow: [], deny: [], credentials: [], dropped: [] });
});

test("a later credential replaces one of its name, and an untrusted one does not", () => {
  const files = { [SYSTEM]: credentialTable("a", "S"), [USER]: credentialTable("a", "U") };
  const site = machine({ ...files, [PROJECT]: credentialTable("a", "P") });
  expect(site.load().credentials).toEqual([
    { name: "a", env: "U", hosts: ["api.a.test"], source: site.path(`${USER}:1`) },
  ]);
});

test.each(LEVELS)("at %s neither keep nor needs gives a terminal a credential's variable", (level) => {
  const policy = load(`env.keep = ["*", "ACME"]\n${credentialTable("acme")}`, level);
  expect(filterEnvironment({ ACME: "a", ACME_URL: "b" }, policy.settings).dropped).toEqual({ ACME: "a" });
  expect(neededVariables(["ACME", "ACME_KEY", "OTHER"], ["ACME*"], policy)).toEqual(["ACME_KEY"]);
});

test("a variable's list is split at commas alone", () => {
  const env = { PTYGATE_NETWORK_ALLOW: "[::1]:80, A.test:22,fd00::/8" };
  expect(custom(machine({}, { env }).load().network.allow)).toEqual(["localhost:80", "a.test:22", "fd00::/8"]);
});

test("the hash follows the effect, and not the spelling", () => {
  const allow = 'network.allow = ["a.test", "localhost"]';
  const policies = ["", allow, allow.replace("allow", "deny"), credentialTable("a"), credentialTable("a", "B")];
  const hashes = [...policies, credentialTable("a").replace("api", "www")].map((policy) => load(policy).hash);
  expect(new Set(hashes).size).toBe(hashes.length);
  expect(load('network.allow = ["::1", "A.test.", "a.test"]').hash).toBe(load(allow).hash);
});

test.each([
  ['[network]\nallow = [\n  "a.test",\n  "https://b.test",\n]', 4, /"https:\/\/b.test" is not a host pattern.*URL/],
  ['[network]\ndeny = ["a.test:0"]', 2, /port from 1 to 65535/],
  ['[network]\nallow = "a.test"', 2, /must be a list/],
  ['[network]\nallowed = ["a.test"]', 2, /Did you mean "allow"/],
  ['[credential.a]\nenv = "A"\nhosts = ["*"]', 3, /any server/],
  ['[credential.a]\nenv = "A"\nhosts = ["0.0.0.0/0"]', 3, /any server/],
  ['[credential.a]\nenv = "A"\nhosts = ["a.*"]', 3, /not a host pattern/],
  ['[credential.a]\nenv = "A"\nhosts = []', 3, /cannot be empty/],
  ['[credential.a]\nenv = "A"', 1, /credential.a.hosts is missing/],
  [credentialTable("a", "$A"), 2, /name of one variable/],
  [credentialTable("a", "PATH"), 2, /Every program needs PATH/],
  [credentialTable("ssh"), 1, /Choose another name/],
  ['[credential."a b"]\nenv = "A"\nhosts = ["a.test"]', 1, /cannot name a credential/],
])("%j is an error at line %i", (text, line, message) => {
  const error = loadErrorOf(machine({ [USER]: text }));
  expect(error).toMatch(message);
  expect(error).toContain(`${USER}:${line}: `);
});

test.each([
  credentialTable("a", "sk-hunter2"),
  'credential.a = "hunter2"',
  'network.allow = ["https://me:hunter2@a.test"]',
])("the error for %j does not repeat the secret", (text) => {
  expect(loadErrorOf(machine({ [USER]: text }))).not.toContain("hunter2");
});

test("a check says that the levels below medium enforce none of it", () => {
  const warningsAt = (level) => checkLayers(machine({ [USER]: layer("u") }, { level }).inputs).warnings;
  expect(warningsAt("medium")).toEqual([]);
  expect(warningsAt("low")).toEqual([
    expect.stringMatching(/:3: Level low has no sandbox, so no connection/),
    expect.stringMatching(/:4: .*neither U nor a placeholder/),
  ]);
});

test.each([
  ["", false, false],
  [OPEN, true, false],
  [`${OPEN}network.deny = ["a.test"]`, false, false],
  [`${OPEN}network.deny = ["10.0.0.0/8"]`, false, true],
  ['network.allow = ["10.0.0.0/8"]', false, false],
  [OPEN + rules(["ask", "port = 22"]), false, false],
  [OPEN + rules(["deny", 'host = "*prod*"']), false, false],
  [OPEN + rules(["deny", 'host = "10.*"']), false, true],
  [OPEN + rules(["ask", 'host = "192.0.2.1"']), false, true],
  [OPEN + rules(["deny", 'port = 22, levels = ["high"]']), true, false],
  [OPEN + rules(["deny", 'host = "10.*", remote = true']), true, false],
  [OPEN + rules(["deny", 'host = "10.*", credential = "ssh"']), true, false],
  [OPEN + rules(["allow", 'host = "10.*"']), true, false],
])("with %j the network is open: %s, and addresses are judged: %s", (text, isOpen, areJudged) => {
  const policy = load(text);
  expect([isNetworkOpen(policy), judgesAddresses(policy)]).toEqual([isOpen, areJudged]);
});

test.each([
  [OPEN, "", false],
  [OPEN, `${OPEN}network.deny = ["a.test"]`, false],
  ["", OPEN, true],
  ['network.allow = ["a.test"]', 'network.deny = ["a.test"]', true],
  [OPEN, `${OPEN}limits.terminals = 1`, true],
  ["", credentialTable("acme"), false],
])("a terminal opened under %j serves a client under %j: %s", (opened, client, expected) => {
  expect(isAtLeastAsStrict(load(opened), load(client))).toBe(expected);
});

test.each([
  ["medium", "", false],
  ["medium", OPEN, true],
  ["high", "", true],
])("a terminal from before the network gate, at %s, serves a client under %j: %s", (level, client, expected) => {
  const { network: _network, ...released } = { ...load("", level), hash: "released" };
  expect(isAtLeastAsStrict(released, load(client, level))).toBe(expected);
});
