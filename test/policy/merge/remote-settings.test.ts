import { symlinkSync } from "node:fs";
import { expect, test } from "vitest";
import { maskedSettings } from "../../../src/policy/load/address-settings.js";
import { decisionOf, loadErrorOf, machine, PROJECT, SYSTEM, trust, USER } from "../../support/policy-machine.js";

const lists = (name) => `[ssh]\nhosts = ["${name}"]\n[serial]\ndevices = ["/dev/${name}"]\n`;

test("hosts and devices add up, a project's with trust", () => {
  const env = { PTYGATE_SSH_HOSTS: "[::1]:22, me@c:2222", PTYGATE_SERIAL_DEVICES: "/dev/c:1" };
  const site = machine({ [SYSTEM]: lists("a"), [USER]: lists("b"), [PROJECT]: lists("p") }, { env });
  expect(site.load().settings).toMatchObject({
    ssh: { hosts: ["[::1]:22", "a", "b", "me@c:2222"] },
    serial: { devices: ["/dev/a", "/dev/b", "/dev/c:1"] },
  });
  trust(site);
  expect(site.load().settings.ssh.hosts).toContain("p");
  expect(site.load().settings.serial.devices).toContain("/dev/p");
});

test("under a lock only the system's hosts and devices count", () => {
  const { settings } = machine({ [SYSTEM]: `locked = true\n${lists("a")}`, [USER]: lists("b") }).load();
  expect([settings.ssh.hosts, settings.serial.devices]).toEqual([["a"], ["/dev/a"]]);
});

test.each([
  ["", 'ssh.config = "/a"', "ssh.config", undefined],
  ['ssh.config = "/s"', 'ssh.config = "/a"', "ssh.config", "/s"],
  ["", "audit.retain_days = 5", "audit.retain_days", undefined],
  ["audit.retain_days = 30", "audit.retain_days = 5", "audit.retain_days", 30],
  ["audit.retain_days = 30", "audit.retain_days = 90", "audit.retain_days", 90],
  ['audit.forward_url = "https://s"', 'audit.forward_url = "https://a"', "audit.forward_url", "https://s"],
  ["", 'approval.webhook = "https://a"', "approval.webhook", "https://a"],
])("under a lock with %j, a user's %j gives %s = %s", (system, user, key, value) => {
  const [table, name] = key.split(".");
  expect(machine({ [SYSTEM]: `locked = true\n${system}`, [USER]: user }).load().settings[table][name]).toBe(value);
});

test.each([
  ["~/ssh/config", "home/ssh/config"],
  ["../work/ssh_config", "work/ssh_config"],
])("ssh.config %s is %s", (given, path) => {
  const site = machine({ [USER]: `ssh.config = "${given}"` });
  expect(site.load().settings.ssh.config).toBe(site.path(path));
});

test("the ssh_config is read-only under both its names, and the token is hidden", () => {
  const site = machine({
    [USER]: 'ssh.config = "../work/link"\naudit.forward_token_file = "../work/token"',
    "work/real": "",
  });
  symlinkSync("real", site.path("work/link"));
  const commands = ["echo x > real", "rm link", "cat token", "cat link", "echo x > other"];
  expect(commands.map((command) => decisionOf(site, command))).toEqual(["deny", "deny", "deny", "allow", "allow"]);
});

test("a project's ssh.config needs trust, and its file stays read-only when the trust is ended", () => {
  const site = machine({ [PROJECT]: 'ssh.config = "../ssh_config"' });
  expect(site.load().settings.ssh.config).toBeUndefined();
  trust(site);
  expect(site.load().settings.ssh.config).toBe(site.path("work/ssh_config"));
  site.write({ [PROJECT]: "" });
  expect(decisionOf(site, "echo x > ssh_config")).toBe("deny");
});

test.each([
  "audit.rotate_bytes = 5000",
  "audit.retain_days = 1",
  "audit.retain_bytes = 5000",
  'audit.forward_url = "https://a"',
  'audit.forward_token_file = "/a"',
  'console.listen = "[::1]:0"',
  'console.url = "https://a/"',
  'approval.webhook = "http://a/b"',
  "approval.desktop = false",
])("%s is for the system and user layers alone", (line) => {
  for (const file of [SYSTEM, USER]) expect(machine({ [file]: line }).load().hash).not.toBe(machine().load().hash);
  expect(loadErrorOf(machine({ [PROJECT]: line }))).toMatch(/policy.toml:1: .* only in the system and user layers/);
  expect(loadErrorOf(machine({ "work/a.toml": line }, { policyFiles: ["a.toml"] }))).toContain("whole daemon");
});

test.each([
  ['console.listen = "0.0.0.0:80"', "Write 127.0.0.1:PORT"],
  ['console.listen = "localhost:70000"', "at most 65535"],
  ['console.url = "https://a/gate"', "must be an origin"],
  ['approval.webhook = "ftp://a/hunter2"', "http://"],
  ["audit.rotate_bytes = 100", "at least 4096"],
  ['ssh.hosts = ["ssh://a"]', "Write HOST or USER@HOST"],
  ['serial.devices = ["ttyUSB0"]', "absolute path"],
  ['ssh.config = "$HOME/config"', "no variables"],
])("%s is refused", (line, fix) => {
  const error = loadErrorOf(machine({ [USER]: line }));
  expect(error).toContain(fix);
  expect(error).not.toContain("hunter2");
});

test("a variable cannot name a relative file", () => {
  expect(loadErrorOf(machine({}, { env: { PTYGATE_SSH_CONFIG: "config" } }))).toContain("is relative");
});

test("neither shown settings nor warnings contain a URL's credential", () => {
  const urls = (host) =>
    `approval.webhook = "https://${host}/hunter2"\naudit.forward_url = "https://me:hunter2@${host}/in?key=hunter2"`;
  const { settings, warnings } = machine({ [SYSTEM]: `locked = true\n${urls("a")}`, [USER]: urls("b") }).load();
  expect(maskedSettings(settings)).toMatchObject({
    approval: { webhook: "https://a/***" },
    audit: { forward_url: "https://***@a/in?***" },
  });
  expect(warnings).toHaveLength(2);
  expect(warnings.join()).not.toContain("hunter2");
});
