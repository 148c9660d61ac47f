import { appendFileSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { shared } from "../support/cleanup.js";
import { SDKS, SOURCES, site } from "../support/daemon/site.js";
import { writeFiles } from "../support/scratch.js";

const NO_DATE = '[[rule]]\nid = "team.no-date"\ndecision = "deny"\nprogram = "date"\nreason = "Use the clock."\n';

// These go to policy_check alone.
const LEVELS = ["off", "low", "medium", "high"];
const VERDICTS = [
  ["rm -rf /", "allow deny deny deny"],
  ["mkfs.ext4 /dev/sda1", "allow deny deny deny"],
  ["rm -rf src", "allow ask ask ask"],
  ["git push --force", "allow ask ask ask"],
  ["npm test", "allow allow allow ask"],
  ["grep -r todo src | head -3", "allow allow allow allow"],
  ["echo note > notes.txt", "allow allow allow allow"],
  ["cat ~/.ssh/id_ed25519", "allow ask deny deny"],
  ["cat .env", "allow allow allow deny"],
  ["ptygate approve req-1", "allow deny deny deny"],
  ["echo '{}' > .mcp.json", "allow deny deny deny"],
  ["echo 'unclosed", "allow ask ask ask"],
];

const sharedSite = shared(() => {
  const made = site({ files: { ...SOURCES, "vendor/lib.js": "" }, homeFiles: { "customers/list.csv": "names" } });
  symlinkSync(join(made.home, "customers"), join(made.workspace, "shortcut"));
  return made;
});
let clients = 0;

/** Connects to the shared daemon as a new principal, with a policy file of its own. */
async function connectUnder(policy, { sdk, name = `client-${clients}` } = {}) {
  const { connect, root } = sharedSite();
  const file = `policy-${++clients}.toml`;
  writeFiles(root, { [file]: policy });
  return { name, ...(await connect({ sdk, args: ["--name", name, "--policy", join(root, file)] })) };
}

test("each level gives its verdicts, to every SDK", async () => {
  const connectAt = (level, at) => sharedSite().connect({ sdk: SDKS[at % SDKS.length], args: ["--level", level] });
  const agents = await Promise.all(LEVELS.map(connectAt));
  const verdicts = [];
  for (const [command] of VERDICTS) {
    verdicts.push([command, (await Promise.all(agents.map(({ check }) => check(command)))).join(" ")]);
  }
  expect(verdicts).toEqual(VERDICTS);
});

describe.each(SDKS)("with SDK %s", (sdk) => {
  test("a path rule stops a call, also through a symlink or a change of directory", async () => {
    const policy = '[paths]\nhide = ["~/customers/**"]\nread_only = ["vendor/**"]';
    const { has } = sharedSite();
    const { run, call } = await connectUnder(policy, { sdk });
    for (const command of [
      "cat ~/customers/list.csv",
      "cat shortcut/*",
      "cd .. && cat customers/list.csv",
      "touch vendor/new",
    ]) {
      expect(await run(command), command).toMatchObject({ status: "denied", rule: expect.any(String) });
    }
    expect(await call("terminal_open", { cwd: "~/customers" })).toMatchObject({ status: "denied" });
    expect(await run("cat vendor/lib.js")).toMatchObject({ status: "done", exit_code: 0 });
    expect(has("vendor/new")).toBe(false);
  });

  test("a rate limit stops a call, and never an interrupt or a close", async () => {
    const { has, records } = sharedSite();
    const { run, send, call, name } = await connectUnder("[limits]\ncalls_per_minute = 2", { sdk });
    await run("true");
    const { terminal } = await run("read -r line");
    const refused = await call("terminal_open", { command: "touch marker" });
    expect(refused).toMatchObject({ status: "error", code: "rate_limited" });
    expect(refused.retry_after_ms).toBeGreaterThan(0);
    expect(refused.retry_after_ms).toBeLessThanOrEqual(60_000);
    expect(await send({ text: "touch marker\x03" })).toMatchObject({ code: "rate_limited" });
    expect(await send({ keys: ["ctrl+c"] })).toMatchObject({ status: "done", exit_code: 130 });
    expect(await call("terminal_close", { terminal })).toMatchObject({ status: "done" });
    expect(has("marker")).toBe(false);
    const limited = records().filter(({ code }) => code === "rate_limited");
    expect(limited.filter(({ principal }) => principal.endsWith(`:${name}`))).toHaveLength(1);
  });
});

test("limits count for each principal and each tool", async () => {
  const policy = "[limits]\nterminals = 1\n[limits.tools]\nterminal_list = 1";
  const [first, again, other] = await Promise.all(
    ["same", "same", "other"].map((name) => connectUnder(policy, { name })),
  );
  const codes = async (...results) => (await Promise.all(results)).map(({ code, status }) => code ?? status);
  await first.call("terminal_list");
  expect(await codes(again.call("terminal_list"), other.call("terminal_list"))).toEqual(["rate_limited", "done"]);
  expect(await codes(first.call("terminal_open"), first.call("terminal_open"), other.call("terminal_open"))).toEqual([
    "done",
    "limit_reached",
    "done",
  ]);
});

test("without bubblewrap high judges but opens no terminal, and cannot borrow a weaker client's", async () => {
  const { connect, json, cli } = site({ files: SOURCES, policy: 'sandbox.backend = "landlock"' });
  const [strict, lax] = await Promise.all([connect({ args: ["--level", "high"] }), connect()]);
  for (const result of [await strict.run("ls"), await strict.run("rm -rf src"), await strict.call("terminal_open")]) {
    expect(result).toMatchObject({ code: "unavailable", message: expect.stringContaining("level high") });
  }
  expect(await strict.run("cat .env")).toMatchObject({ status: "denied" });
  const { terminal } = await lax.run("true");
  expect(await strict.run("ls", { terminal })).toMatchObject({ message: expect.stringContaining("weaker policy") });
  expect(await json("approvals")).toEqual([]);
  expect((await cli(["doctor", "--level", "high"])).code).toBe(1);
});

test("an edit takes effect at once, and a bad one keeps the last good policy", async () => {
  const { connect, gate, cli } = site();
  const { run, call } = await connect();
  expect(await run("date")).toMatchObject({ status: "done" });
  writeFiles(gate, { "policy.toml": NO_DATE });
  expect(await run("date")).toMatchObject({ status: "denied", rule: "team.no-date", reason: "Use the clock." });

  appendFileSync(join(gate, "policy.toml"), "[[");
  expect(await call("policy_check", { command: "date" })).toMatchObject({
    decision: "deny",
    rules: [{ id: "team.no-date", source: expect.stringMatching(/policy\.toml:\d/) }],
    warning: expect.stringContaining("policy.toml:6"),
  });
  expect((await cli(["status"])).stdout).toContain("policy.toml:6");
  expect(await cli([])).toMatchObject({ code: 2, stdout: "", stderr: expect.stringContaining("policy.toml:6") });
});

test("a rule can name a tool", async () => {
  const policy = '[[rule]]\nid = "no-typing"\ndecision = "deny"\ntool = "terminal_send"\nreason = "Commands only."';
  const { run, send } = await connectUnder(policy);
  await run("read -r line");
  expect(await send({ text: "a" })).toMatchObject({ status: "denied", rule: "no-typing" });
  expect(await send({ keys: ["ctrl+c"] })).toMatchObject({ status: "done" });
});

test("bad input gets an error that names the cause, and nothing runs", async () => {
  const { has } = sharedSite();
  const { call, run } = await connectUnder("");
  await run("true");
  const cases = [
    ["terminal_run", {}, "invalid", '"command" is required'],
    ["terminal_run", { command: 7 }, "invalid", "expected string"],
    ["terminal_run", { command: "touch m", wait: 5 }, "invalid", 'the nearest is "wait_ms"'],
    ["terminal_run", { command: "touch m", wait_ms: -1 }, "invalid", "wait_ms"],
    ["terminal_run", { command: "touch m", terminal: "nope" }, "not_found", "terminal_list"],
    ["terminal_run", { command: "tou\0ch m" }, "invalid", "NUL"],
    ["terminal_run", { command: `touch m #${"x".repeat(1024 * 1024)}` }, "invalid", "1 MB"],
    ["terminal_run", { command: `touch m #${"x".repeat(11 * 1024 * 1024)}` }, "invalid", "1 MB"],
    ["terminal_run", { command: `touch m; ${"echo $(".repeat(70)}${")".repeat(70)}` }, "invalid", "64"],
    ["terminal_send", { text: "touch m", enter: true, wait_for: ["(open"] }, "invalid", "(open"],
    ["terminal_send", { text: "touch m\n", keys: ["hyper+q"] }, "invalid", "hyper+q"],
    ["terminal_send", {}, "invalid", "text, keys or enter"],
    ["terminal_open", { command: "touch m", cwd: "absent" }, "invalid", "absent"],
    ["terminal_open", { command: "touch m", env: { "A=B": "" } }, "invalid", "variable"],
    ["terminal_open", { kind: "telnet" }, "invalid", "kind"],
    ["terminal_open", { kind: "ssh" }, "invalid", "needs a host"],
    ["terminal_control", { action: "resize" }, "invalid", "cols or rows"],
    ["terminal_close", {}, "invalid", "terminal or project"],
    ["confirm_dangerous_command", { approval_id: "req-0" }, "not_found", "needs_approval"],
  ];
  for (const [tool, args, code, cause] of cases) {
    expect(await call(tool, args), cause).toMatchObject({
      status: "error",
      code,
      message: expect.stringContaining(cause),
    });
  }
  expect(await run("touch m; if")).toMatchObject({ status: "needs_approval" });
  expect(await run("echo ok", { terminal: null })).toMatchObject({ output: "ok" });
  expect(has("m")).toBe(false);
});
