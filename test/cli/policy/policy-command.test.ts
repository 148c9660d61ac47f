import { readFileSync, rmSync } from "node:fs";
import { expect, test, vi } from "vitest";
import { AuditLog } from "../../../src/audit/write/audit-log.js";
import { policyCommand } from "../../../src/cli/policy/policy-command.js";
import { historyCommands } from "../../../src/cli/policy/shell-history.js";
import { locationsOf } from "../../../src/common/locations.js";
import { onCleanup } from "../../support/cleanup.js";
import { customRules, machine, PROJECT, rule, USER } from "../../support/policy-machine.js";

/** Runs `ptygate policy` in this process, with no keyboard. */
async function policy(here, ...words) {
  let output = "";
  const keep = (text) => {
    output += text;
    return true;
  };
  for (const [name, value] of Object.entries({ PTYGATE_TERMINAL: "", ...here.inputs.env })) vi.stubEnv(name, value);
  onCleanup(() => vi.unstubAllEnvs());
  const spies = [process.stdout, process.stderr].map((stream) => vi.spyOn(stream, "write").mockImplementation(keep));
  try {
    await policyCommand().parseAsync(["--workspace", here.path("work"), ...words], { from: "user" });
    return { code: process.exitCode ?? 0, output, json: words.includes("--json") ? JSON.parse(output) : undefined };
  } finally {
    process.exitCode = undefined;
    for (const spy of spies) spy.mockRestore();
  }
}

test("check passes good layers, and fails a bad one with its file and line", async () => {
  const here = machine({ [USER]: rule("a"), [PROJECT]: 'level = "off"' });
  expect(await policy(here, "check")).toMatchObject({
    code: 0,
    output: expect.stringMatching(/left out.*\nThe policy is valid: level medium/),
  });
  here.write({ [USER]: "\nlevle = 1" });
  expect(await policy(here, "check")).toMatchObject({ code: 1, output: expect.stringContaining(`${USER}:2: Unknown`) });
  expect(await policy(here, "check", "--json")).toMatchObject({
    code: 1,
    json: { ok: false, faults: [{ at: here.path(`${USER}:2`) }] },
  });
}, 60_000);

test.each([
  ["a draft, though the user's file is broken", { [USER]: "[[", "draft.toml": rule("a") }, "draft.toml", 0],
  ["a draft of the system's file", { "draft.toml": "locked = true" }, "draft.toml", 0],
  ["a draft with an unknown override", { "draft.toml": 'overrides = ["a"]' }, "draft.toml", 1],
  ["a file in use, among its layers", { [USER]: rule("a"), [PROJECT]: 'overrides = ["a"]' }, PROJECT, 0],
  ["a project's file that locks", { [PROJECT]: "locked = true" }, PROJECT, 1],
  ["a missing file", {}, "gone.toml", 1],
])("check FILE judges %s", async (_, files, file, code) => {
  const here = machine(files);
  expect((await policy(here, "check", here.path(file))).code).toBe(code);
});

test("check warns of a lock that leaves the level free", async () => {
  const here = machine({ "draft.toml": "locked = true" });
  const { json } = await policy(here, "check", "--json", here.path("draft.toml"));
  expect(json.warnings).toEqual([expect.stringMatching(/draft\.toml:1: .*Set min_level too/)]);
});

test("explain shows the commands, the rule with its line, and the verdict", async () => {
  const here = machine({ [USER]: `\n${rule("a")}` });
  const { code, output } = await policy(here, "explain", "--", "ls | date -u '\x1b[2J'");
  expect(code).toBe(0);
  expect(output).toContain(`  deny a (${here.path(USER)}:2)\n      for: date -u '<ESC>[2J'\n      Because.`);
  expect(output).toMatch(/^Commands\n {2}ls\n.*Verdict at level medium: deny\n$/s);
});

test("explain takes several words as an argv, and a caller's name", async () => {
  const here = machine({ [USER]: `${rule("a")}principal = "*:ci"` });
  const decision = async (...words) => (await policy(here, "explain", "--json", ...words)).json.decision;
  expect(await decision("--name", "ci", "--", "echo", "; date")).toBe("allow");
  expect(await decision("--name", "ci", "--", "echo ; date")).toBe("deny");
  expect(await decision("--", "date")).toBe("allow");
});

test("show names the source of each part", async () => {
  const here = machine({ [USER]: `limits.terminals = 3\n${rule("a")}` });
  const { json } = await policy(here, "show", "--json", "--level", "low");
  expect(json).toMatchObject({
    level: "low",
    settings: { limits: { terminals: 3 } },
    sources: { level: "--level", "limits.terminals": here.path(`${USER}:1`) },
  });
  expect(json.rules.at(-1)).toMatchObject({ id: "a", program: "date", source: here.path(`${USER}:2`) });
  expect((await policy(here, "show")).output).toMatch(/limits\.terminals = 3 +\S+policy\.toml:1\n/);
});

test.each([
  [USER, []],
  [PROJECT, ["--project"]],
])("init writes %s, which changes nothing, and never overwrites it", async (file, flags) => {
  const here = machine();
  const { hash } = here.load();
  await policy(here, "init", ...flags);
  expect(here.load()).toMatchObject({ hash, files: ["policies/medium.toml", here.path(file)] });
  here.write({ [file]: "mine" });
  await expect(policy(here, "init", ...flags)).rejects.toMatchObject({ code: "invalid" });
  expect(readFileSync(here.path(file), "utf8")).toBe("mine");
});

test("init keeps --level, its hints are valid, and it writes nothing beside a policy.json", async () => {
  const here = machine({ "work/.ptygate/policy.json": "{}" });
  await policy(here, "init", "--level", "low");
  here.write({ [USER]: readFileSync(here.path(USER), "utf8").replace(/^# /gm, "") });
  expect([here.load().level, customRules(here.load())]).toEqual(["low", ["deny mine.no-prod-kubectl"]]);
  await expect(policy(here, "init", "--project")).rejects.toThrow("policy.json is there already");
});

test("trust shows what it accepts and what it releases", async () => {
  const here = machine({ [PROJECT]: `level = "low"\n${rule("a")}${rule("b", "allow", "*")}` });
  const { output } = await policy(here, "trust", "--yes");
  expect(output).toMatch(/Trust accepts\n {2}allow rule b .*\n {2}level = "low" .*\nRule b allows {"program":"\*"}/);
  expect(here.load().level).toBe("low");
  rmSync(here.path(PROJECT));
  expect((await policy(here, "trust", "--json")).json.released).toMatchObject([
    { definition: { id: "a" } },
    { key: "level" },
  ]);
  expect(customRules(here.load())).toEqual([]);
  await expect(policy(here, "trust")).rejects.toThrow("There is no project layer");
});

test.each([
  ["a broken layer", "[[", {}, "not valid TOML"],
  ["a caller in an agent's terminal", 'level = "off"', { PTYGATE_TERMINAL: "t1" }, "only a human"],
])("trust refuses %s", async (_, text, env, message) => {
  const here = machine({ [PROJECT]: text }, { env });
  await expect(policy(here, "trust", "--yes")).rejects.toThrow(message);
  here.write({ [PROJECT]: 'level = "off"' });
  expect(here.load().level).toBe("medium");
});

test.each([
  [".bash_history", "ls\r\n\ndate\n", ["ls", "date"]],
  [".bash_history", "ls\rdate\r", ["ls", "date"]],
  [".bash_history", `ls\n${"\0".repeat(99)}date\n`, ["ls", "date"]],
  [".bash_history", "old\n#1700000000\nif a\nthen b; fi\n#1700000001\nls\n", ["old", "if a\nthen b; fi", "ls"]],
  ["copy", ": 1700000000:0;a\\\nb\n: 1700000001:12;ls; pwd\n", ["a\nb", "ls; pwd"]],
  [".zsh_history", Buffer.from("6563686f20c583a10a", "hex"), ["echo Ł"]],
  ["fish_history", "- cmd: a\\nb \\\\n\n  when: 1\n  paths:\n    - x\n- cmd: ls\n", ["a\nb \\n", "ls"]],
])("a history named %s is read (%#)", (name, content, commands) => {
  expect(historyCommands(name, Buffer.from(content))).toEqual(commands);
});

test.each([
  [Buffer.from("\ufeffrm -rf src\n", "utf16le"), "binary, or UTF-16"],
  [Buffer.from('{"v":1,"seq":1}\n'), "is an audit log"],
])("a file that is not a history is refused (%#)", (bytes, message) => {
  expect(() => historyCommands("copy", bytes)).toThrow(message);
});

test("simulate lists what a proposal changes in a history, or with none what would be stopped", async () => {
  const token = `ghp_${"a1B2".repeat(9)}`;
  const here = machine({
    [USER]: rule("a", "deny", "cal"),
    "new.toml": rule("b", "ask"),
    history: `ls\ndate\ncal\ndate\ncal ${token}\n`,
  });
  const simulate = (...flags) => policy(here, "simulate", here.path("history"), ...flags);
  expect((await simulate("--policy", here.path("new.toml"), "--json")).json).toMatchObject({
    total: 5,
    changed: 2,
    changes: [{ command: "date", before: "allow", after: "ask", rules: ["b"], count: 2 }],
  });
  const { output } = await simulate();
  expect(output).toMatch(/^allow -> deny +1x {2}cal {2}\(a\)\n.*\n2 of 5 verdicts would change\.\n$/);
  expect(output).not.toContain(token);
  await expect(policy(here, "simulate", "/dev/zero")).rejects.toThrow("nothing to replay");
});

test("simulate compares with the verdicts in the audit log, and counts an approved command once", async () => {
  const here = machine({ [USER]: rule("b") });
  const log = new AuditLog(locationsOf(here.inputs.env), expect.unreachable);
  const call = { type: "decision", call: "c", principal: "p", tool: "terminal_run", workspace: here.path("work") };
  const record = (fields) =>
    log.append({
      ...call,
      level: "medium",
      policy: "h",
      enforcement: ["text"],
      rules: [],
      decision: "allow",
      ...fields,
    });
  const held = { command: "cal", approval_id: "x", rules: [{ id: "a", decision: "ask", source: "s" }] };
  record({ command: "ls" });
  record({ ...held, decision: "ask" });
  record(held);
  record({ tool: "terminal_send", input: "te\r", submitted: "date", reader: "shell" });
  record({ tool: "terminal_open", command: "date -u" });
  record({ tool: "terminal_list" });
  log.close();
  expect((await policy(here, "simulate", "--json")).json).toMatchObject({
    total: 5,
    changes: [
      { command: "cal", before: "ask", after: "allow", rules: ["a"], count: 1 },
      { command: "date", before: "allow", after: "deny", rules: ["b"] },
      { command: "date -u", after: "deny" },
    ],
  });
});

test("explain judges on a host or a device, and says whether it would open", async () => {
  const here = machine({ [USER]: 'ssh.hosts = ["me@web:22"]' });
  const explain = (...words) => policy(here, "explain", ...words);
  expect((await explain("--json", "--host", "me@web:22", "--", "rm -rf ~/old")).json).toMatchObject({
    decision: "ask",
    opening: { decision: "allow" },
    commands: [{ host: "web", paths: [{ path: "~/old" }] }],
  });
  const { output } = await explain("--device", "/dev/ttyUSB9", "--", "nand erase.chip");
  expect(output).toMatch(/Opening the terminal: ask.*serial\.devices.*network-devices\.erase/s);
  await expect(explain("--host", "a", "--device", "/dev/b", "--", "ls")).rejects.toThrow("one host or one device");
});

test("simulate judges what a remote terminal ran as remote", async () => {
  const here = machine({ [USER]: 'rule = [{ id = "b", decision = "deny", host = "prod", reason = "r" }]' });
  const log = new AuditLog(locationsOf(here.inputs.env), expect.unreachable);
  const call = { type: "decision", call: "c", principal: "p", tool: "terminal_run", workspace: here.path("work") };
  const ran = { ...call, level: "medium", policy: "h", enforcement: ["text"], rules: [], decision: "allow" };
  log.append({ ...ran, command: "rm /srv/one", remote: { kind: "ssh", host: "web" } });
  log.append({ ...ran, command: "ls", remote: { kind: "ssh", host: "prod" } });
  log.close();
  expect((await policy(here, "simulate", "--json")).json).toMatchObject({
    total: 2,
    changes: [{ command: "ls", after: "deny", rules: ["b"] }],
  });
});

const NETWORK = `rule = [{ id = "no-upload", decision = "deny", port = 443, program = "curl", flags = "-T", reason = "r" }]
network = { allow = ["DB.test:5432"], deny = ["bad.test"] }
credential.acme = { env = "ACME", hosts = ["api.acme.test"] }`;

test.each([
  ["--connect db.test:5432", "allow", "network.allow"],
  ["--connect db.test:22", "ask", "judge.unlisted-name"],
  ["--connect [::1]:22", "ask", "judge.local-service"],
  ["--connect github.com:443 --program curl", "allow", "network.allow"],
  ["--connect github.com:443 --program curl -- -T file", "deny", "no-upload"],
  ["--connect bad.test:443 --level low", "allow", undefined],
  ["--connect api.acme.test:443 --credential acme", "allow", "judge.listed-credential"],
  ["--connect github.com:22 --credential ssh", "ask", "judge.ssh-login"],
  ["--credential sign --level high", "deny", "judge.signing"],
])("explain %s gives %s", async (words, decision, id) => {
  const { json } = await policy(machine({ [USER]: NETWORK }), "explain", "--json", ...words.split(" "));
  expect([json.decision, json.rules[0]?.id]).toEqual([decision, id]);
});

test("explain says how to list a destination, and when nothing is judged", async () => {
  const explain = async (text) => (await policy(machine({ [USER]: text }), "explain", "--connect", "a.test:1")).output;
  expect(await explain("")).toMatch(/^Connection to a.test:1\n.*network\.allow.*Verdict at level medium: ask\n/s);
  expect(await explain('network.allow = ["*"]')).toContain("is not judged, since the network is open");
});

test.each([
  ["--connect a.test", "one host and its port"],
  ["--connect *.a.test:1", "one host and its port"],
  ["--connect https://a.test", "in place of a URL"],
  ["--connect a.test:1 -- curl", "Name it with --program"],
  ["--connect a.test:1 --host b", "Leave out --host"],
  ["--program curl", "Add --connect"],
  ["--credential ssh", "Add --connect"],
])("explain refuses %s", async (words, message) => {
  await expect(policy(machine(), "explain", ...words.split(" "))).rejects.toThrow(message);
});

test("show lists hosts and credentials with their lines, and no value", async () => {
  const here = machine({ [USER]: NETWORK }, { env: { ACME: "hunter2-hunter2" } });
  const { output } = await policy(here, "show");
  expect(output).toMatch(/credential acme: \$ACME to api.acme.test +\S+:3\n.*network.allow "db.test:5432" +\S+:2\n/s);
  expect(output).not.toContain("hunter2");
  expect((await policy(here, "show", "--json")).json).toMatchObject({
    network: { deny: [{ pattern: "bad.test", source: here.path(`${USER}:2`), preset: false }] },
    credentials: [{ name: "acme", env: "ACME", hosts: ["api.acme.test"] }],
  });
});

test("simulate judges connections and credentials again, with their repeats", async () => {
  const here = machine({ [USER]: NETWORK });
  const log = new AuditLog(locationsOf(here.inputs.env), expect.unreachable);
  const common = { call: "c", principal: "p", policy: "h", enforcement: ["text"], rules: [], decision: "allow" };
  log.append({ ...common, type: "decision", tool: "terminal_run", workspace: here.path("work"), level: "medium" });
  const record = (id, decision, fields) => {
    const program = { pid: 2, file: "/usr/bin/curl", argv: ["curl"] };
    const rules = [{ id, decision, source: "s" }];
    log.append({ ...common, ...program, type: "connection", port: 443, rules, decision, ...fields });
  };
  const held = { host: "db.test", port: 5432, approval_id: "x" };
  record("judge.unlisted-name", "ask", held);
  record("judge.unlisted-name", "ask", { ...held, decision: "allow" });
  record("network.allow", "allow", { host: "bad.test" });
  record("network.allow", "allow", { host: "bad.test", repeats: 4 });
  record("network.allow", "allow", { host: "github.com", decision: "deny", message: "Another site." });
  record("judge.package-source", "allow", { host: "mirror.test" });
  record("judge.own-server", "allow", { host: "localhost" });
  record("judge.local-name", "deny", { host: "github.com", address: "192.168.1.5" });
  const token = { type: "credential", use: "token" };
  record("judge.download-token", "allow", { ...token, credential: "npm", host: "mirror.test" });
  record("judge.token", "ask", { ...token, credential: "acme", host: "api.acme.test" });
  log.close();
  expect((await policy(here, "simulate", "--json")).json).toMatchObject({
    total: 12,
    changes: [
      { command: "connect to bad.test:443", before: "allow", after: "deny", rules: ["network.deny"], count: 5 },
      { command: "connect to db.test:5432", before: "ask", after: "allow", count: 1 },
      { command: "use the acme token at api.acme.test:443", before: "ask", after: "allow" },
    ],
  });
});

test.each([
  ["", "allow"],
  ['paths.write = ["~/.npmrc"]', "ask"],
])("with %j, explain gives the user's own package source %s", async (text, decision) => {
  const here = machine({ [USER]: text, "home/.npmrc": "registry=https://mirror.test/\n" });
  expect((await policy(here, "explain", "--json", "--connect", "mirror.test:443")).json.decision).toBe(decision);
});
