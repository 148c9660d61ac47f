import { expect, test } from "vitest";
import { machine, USER } from "../../support/policy-machine.js";
import { connection, credential, destination, outcomeOf, rules, verdictOf } from "./access-fixture.js";

const POLICY = `
[network]
allow = ["*.corp.test", "db.test:5432", "localhost:6379", "10.20.0.0/16", "169.254.7.7", "localhost:80"]
deny = ["vault.corp.test", "gitlab.com", "10.20.9.0/24", "localhost:2375"]
[credential.acme]
env = "ACME"
hosts = ["api.acme.test:443"]
`;
const packageSources = [
  { host: "mirror.test", port: 80, source: "~/.pip/pip.conf" },
  { host: "localhost", port: 4873, source: "~/.npmrc" },
];
const site = (level, policy = POLICY) => machine({ [USER]: policy }, { level });
const atBothLevels = (request) =>
  ["medium", "high"].map((level) => outcomeOf(site(level), request, { packageSources }));
const local = (address) => ({ address, isAddressLocal: true });

const ALLOWED = ["allow", "allow"];
const denied = (id) => [`deny ${id}`, `deny ${id}`];
const unlisted = (id) => [`ask ${id}`, `deny ${id}`];
const mediumOnly = (id) => ["allow", `deny ${id}`];

test.each([
  ["wiki.corp.test:443", {}, ALLOWED],
  ["corp.test:443", {}, unlisted("judge.unlisted-name")],
  ["vault.corp.test:443", {}, denied("network.deny")],
  ["Vault.corp.test.:443", {}, denied("network.deny")],
  ["db.test:5432", {}, ALLOWED],
  ["db.test:22", {}, unlisted("judge.unlisted-name")],
  ["api.acme.test:443", {}, ALLOWED],
  ["api.acme.test:80", {}, unlisted("judge.unlisted-name")],
  ["github.com:22", {}, mediumOnly("judge.unlisted-name")],
  ["files.pythonhosted.org:443", {}, mediumOnly("judge.unlisted-name")],
  ["github.com.evil.test:443", {}, unlisted("judge.unlisted-name")],
  ["someone.github.io:443", {}, unlisted("judge.unlisted-name")],
  ["storage.googleapis.com:443", {}, unlisted("judge.unlisted-name")],
  ["gitlab.com:443", {}, denied("network.deny")],
  ["mirror.test:80", {}, mediumOnly("judge.unlisted-name")],
  ["mirror.test:443", {}, mediumOnly("judge.unlisted-name")],
  ["mirror.test:22", {}, unlisted("judge.unlisted-name")],
  ["10.20.1.1:22", {}, ALLOWED],
  ["[::ffff:10.20.9.1]:22", {}, denied("network.deny")],
  ["10.21.1.1:22", {}, unlisted("judge.bare-address")],
  ["[2001:db8::1]:443", {}, unlisted("judge.bare-address")],
  ["169.254.7.7:80", {}, ALLOWED],
  ["169.254.7.8:80", {}, unlisted("judge.link-local-address")],
  ["[fe80::1]:80", {}, unlisted("judge.link-local-address")],
  ["169.254.169.254:80", {}, unlisted("judge.cloud-metadata")],
  ["[fd00:ec2::254]:80", {}, unlisted("judge.cloud-metadata")],
  ["localhost:6379", {}, ALLOWED],
  ["localhost:4873", {}, mediumOnly("judge.local-service")],
  ["localhost:5432", {}, unlisted("judge.local-service")],
  ["0.0.0.0:5432", {}, unlisted("judge.local-service")],
  ["localhost:5432", { isOwnServer: true }, ALLOWED],
  ["localhost:2375", { isOwnServer: true }, denied("network.deny")],
  // The name has been allowed or approved, and resolved.
  ["wiki.corp.test:443", { address: "192.0.2.1" }, ALLOWED],
  ["wiki.corp.test:443", { address: "10.20.9.1" }, denied("network.deny")],
  ["approved.test:443", { address: "192.0.2.1" }, mediumOnly("judge.unlisted-name")],
  ["wiki.corp.test:443", local("127.0.0.1"), denied("judge.local-name")],
  ["wiki.corp.test:443", local("192.168.1.5"), denied("judge.local-name")],
  ["wiki.corp.test:443", { address: "::ffff:127.0.0.1" }, denied("judge.local-name")],
  ["wiki.corp.test:443", { address: "100.100.100.200" }, denied("judge.local-name")],
  ["wiki.corp.test:6379", local("127.0.0.1"), ALLOWED],
  ["wiki.corp.test:6379", local("192.168.1.5"), ALLOWED],
  ["wiki.corp.test:443", local("10.20.1.1"), ALLOWED],
  ["wiki.corp.test:2375", local("10.20.1.1"), denied("network.deny")],
  ["wiki.corp.test:80", local("169.254.7.7"), ALLOWED],
  ["wiki.corp.test:80", local("169.254.169.254"), denied("judge.local-name")],
  ["wiki.corp.test:4873", local("127.0.0.1"), denied("judge.local-name")],
  ["wiki.corp.test:3000", { ...local("127.0.0.1"), isOwnServer: true }, ALLOWED],
  // An address is never resolved, so nothing has been asked about it yet.
  ["192.0.2.1:443", { address: "192.0.2.1" }, unlisted("judge.bare-address")],
  ["localhost:5432", local("127.0.0.1"), unlisted("judge.local-service")],
])("a connection to %s with %j gets %j at medium and high", (text, more, expected) => {
  expect(atBothLevels(connection(text, more))).toEqual(expected);
});

test("with * allowed, only what is denied stops", () => {
  const open = site("high", 'network = { allow = ["*"], deny = ["bad.test"] }');
  const requests = [["a.test:1"], ["localhost:1"], ["a.test:1", local("127.0.0.1")], ["bad.test:1"]];
  expect(requests.map((one) => outcomeOf(open, connection(...one)))).toEqual([
    ...ALLOWED,
    "allow",
    "deny network.deny",
  ]);
});

test("a match names the line that allowed or denied it", () => {
  const here = site("medium");
  const sourceOf = (text) => verdictOf(here, connection(text), { packageSources }).rules[0].source;
  expect(
    ["db.test:5432", "gitlab.com:22", "api.acme.test:443", "mirror.test:80", "pypi.org:443"].map(sourceOf),
  ).toEqual([
    ...[3, 4, 5].map((line) => here.path(`${USER}:${line}`)),
    "~/.pip/pip.conf",
    expect.stringMatching(/^policies\/packs\/hosts\.toml:\d+$/),
  ]);
});

test("an approval lifts a question, and never a denial", () => {
  const outcome = (text) => outcomeOf(site("medium"), connection(text), { approved: () => true });
  expect(["new.test:443", "gitlab.com:443"].map(outcome)).toEqual(["allow", "deny network.deny"]);
});

const ssh = (text, hostKey) => ({ type: "ssh", ...destination(text), hostKey });
const token = (name, text, basis) => ({ type: "token", name, ...destination(text), basis });
const sign = (format, key) => ({ type: "sign", format, key, label: "Someone" });

test.each([
  [ssh("github.com:22"), unlisted("judge.ssh-login")],
  [ssh("git.corp.test:22", "SHA256:h"), unlisted("judge.unknown-host-key")],
  [ssh("gitlab.com:22"), denied("network.deny")],
  [sign("gpg", "ABCD"), unlisted("judge.signing")],
  [token("gh", "api.github.com:443"), unlisted("judge.token")],
  [token("npm", "mirror.test:443", "download"), mediumOnly("judge.token")],
  [token("npm", "mirror.test:443"), unlisted("judge.token")],
  [token("acme", "api.acme.test:443", "policy"), ALLOWED],
  [token("acme", "removed-host.test:443", "policy"), unlisted("judge.token")],
  [token("removed", "api.acme.test:443", "policy"), unlisted("judge.token")],
])("the use %j gets %j at medium and high", (use, expected) => {
  expect(atBothLevels(credential(use))).toEqual(expected);
});

// Stored grants contain these texts.
test.each([
  [connection("example.com:5432"), "example.com:5432"],
  [connection("example.com:80"), "example.com (ports 80 and 443)"],
  [connection("Example.com:443"), "example.com (ports 80 and 443)"],
  [connection("[::1]:3000"), "localhost:3000"],
  [connection("localhost:443"), "localhost:443"],
  [connection("[2001:db8:0::1]:443"), "[2001:db8::1]:443"],
  [credential(ssh("git.example.com:22")), "SSH login at git.example.com:22"],
  [credential(ssh("git.example.com:22", "SHA256:h")), "SSH login at git.example.com:22 with host key SHA256:h"],
  [credential(sign("ssh", "SHA256:k")), "signing with SSH key SHA256:k"],
  [credential(sign("gpg", "ABCD")), "signing with GPG key ABCD"],
  [credential(token("gh", "github.com:443")), "token gh at github.com"],
  [credential(token("gh", "api.github.com:443")), "token gh at github.com"],
  [credential(token("gh", "uploads.github.com:443")), "token gh at github.com"],
  [credential(token("gh", "api.test:443")), "token gh at api.test"],
  [credential(token("git", "api.example.com:443")), "token git at api.example.com"],
  [credential(token("git", "example.com:80")), "token git at example.com:80"],
])("the subject of every question (%#) is stable", (request, subject) => {
  const here = site("medium", rules(["ask", request.kind === "connect" ? 'host = "*"' : 'credential = "*"']));
  expect(verdictOf(here, request).rules.map((match) => match.subject)).toEqual([subject, subject]);
});

test("the shipped hosts are exact names, and count only at medium", () => {
  const patternsAt = (level) =>
    site(level, "")
      .load()
      .network.allow.map(({ pattern }) => pattern);
  expect(["off", "low", "high"].flatMap(patternsAt)).toEqual([]);
  expect(patternsAt("medium")).toContain("crates.io");
  expect(patternsAt("medium").filter((pattern) => /\*|amazonaws|googleapis|windows\.net/.test(pattern))).toEqual([]);
});
