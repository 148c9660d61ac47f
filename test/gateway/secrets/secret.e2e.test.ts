import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { askedAt, eventually, filesContaining, killDaemon, newSecret, stopDaemon } from "../../support/daemon/human.js";
import { operatorOf } from "../../support/daemon/operator.js";
import { project } from "../../support/daemon/projects.js";
import { lacksSandbox } from "../../support/daemon/setups.js";
import { SOURCES, site, transcript } from "../../support/daemon/site.js";
import { lacks } from "../../support/programs.js";
import { writeFiles } from "../../support/scratch.js";

const READ = 'read -rs -p "Password: " pw; echo; echo "length ${#pw}"';
const SECRET_LENGTH = newSecret().length;
const LENGTH = `length ${SECRET_LENGTH}`;

const onOwnDaemon = () => ({ ...site(), secret: newSecret() });
const onSharedDaemon = (options) => ({ ...project(options), secret: newSecret() });

/** For a case that is not about the CLI. */
const supplyBySocket = (place, { approval_id: id }) =>
  operatorOf(place).call({ op: "secret", id, value: place.secret });

async function supply({ cli, secret }, { approval_id }, input = `${secret}\n`) {
  const answer = await cli(["secret", approval_id], { input });
  expect(answer.stdout + answer.stderr).not.toContain(secret);
  return answer;
}

async function outputAfter(agent, asked) {
  const first = await agent.confirm(asked);
  expect(first.secret_typed).toBe(true);
  if (first.status === "done") return first.output;
  return first.output + (await agent.call("terminal_read", { terminal: first.terminal, wait_ms: 20_000 })).output;
}

test.concurrent.skipIf(lacks("python3")).for([
  ["the shell's read", READ, /is a shell/],
  ["python's getpass", `python3 -c 'import getpass; print("length", len(getpass.getpass()))'`, /agent can write/],
])("a human answers %s, and is told who receives it", async ([, command, warning]) => {
  const place = onOwnDaemon();
  const agent = await place.connect();
  const asked = await askedAt(agent, command);
  const { code, stderr } = await supply(place, asked);
  expect(code).toBe(0);
  expect(stderr).toMatch(/Goes to/);
  expect(stderr).toMatch(warning);
  expect(await outputAfter(agent, asked)).toContain(LENGTH);
  await stopDaemon(place);
  expect(place.records().filter(({ type }) => type === "secret")).toMatchObject([{ via: "cli", verified: true }]);
  expect(filesContaining(place.secret, place.root)).toEqual([]);
});

test.concurrent.skipIf(lacks("ssh"))("ssh-keygen gets the passphrase at both of its prompts", async () => {
  const place = onSharedDaemon();
  const agent = await place.connect();
  const first = await askedAt(agent, "ssh-keygen -q -t ed25519 -f made");
  const { stderr } = await supply(place, first);
  // Without a sandbox, root's agent can write any program.
  if (!lacksSandbox()) expect(stderr).not.toContain("Warning");
  await agent.confirm(first);
  const second = await agent.call("terminal_secret", { wait_ms: 0 });
  expect(second.approval_id).not.toBe(first.approval_id);
  await supplyBySocket(place, second);
  await outputAfter(agent, second);
  expect(String(execFileSync("ssh-keygen", ["-y", "-P", place.secret, "-f", join(place.workspace, "made")]))).toMatch(
    /^ssh-/,
  );
  expect(filesContaining(place.secret, place.root, place.gate)).toEqual([]);
});

test.concurrent.skipIf(lacks("ssh") || lacksSandbox())(
  "the human is warned of a library of the agent's in a system program",
  async () => {
    const place = onSharedDaemon({ files: { "empty.c": "int nothing(void) { return 0; }\n" } });
    execFileSync("cc", ["-shared", "-o", "mine.so", "empty.c"], { cwd: place.workspace });
    await askedAt(await place.connect(), "LD_PRELOAD=./mine.so ssh-keygen -q -t ed25519 -f made");
    const [{ secret }] = await place.approvals();
    expect(secret.warnings).toEqual([expect.stringContaining("mine.so, which ssh-keygen has loaded")]);
  },
);

const KEYGEN = "ssh-keygen -q -t ed25519 -f made";

describe.concurrent.skipIf(lacks("ssh") || lacksSandbox())("beside a system program", () => {
  test.for([
    ["a background job", "sleep 771 &"],
    ["a program that has left the session", "(setsid sleep 771 &)"],
  ])("the human is warned of %s, which could read the terminal", async ([, command]) => {
    const place = onSharedDaemon();
    const agent = await place.connect();
    await agent.run(command);
    const { code, stderr } = await supply(place, await askedAt(agent, KEYGEN));
    expect([code, stderr]).toEqual([0, expect.stringContaining("can read it too: sleep 771.")]);
  });

  test("nothing is typed once the program has loaded the agent's code", async () => {
    const late = `#include <dlfcn.h>
#include <stdio.h>
#include <signal.h>
#include <unistd.h>
static void load(int signal) { dlopen("./mine.so", RTLD_NOW); }
int main(void) { signal(SIGUSR1, load); getpass("Password: "); }
`;
    const place = onSharedDaemon({ homeFiles: { "late.c": late, "empty.c": "int nothing(void) { return 0; }\n" } });
    execFileSync("sh", ["-c", "cc -o late late.c -ldl && cc -shared -o project/mine.so empty.c"], { cwd: place.home });
    const asked = await askedAt(await place.connect(), "~/late");
    const [{ secret }] = await place.approvals();
    expect(secret.warnings).toEqual([]);
    const pid = Number(execFileSync("pgrep", ["-xf", join(place.home, "late")]));
    process.kill(pid, "SIGUSR1");
    await eventually(() => readFileSync(`/proc/${pid}/maps`, "utf8")).toContain("mine.so");
    await eventually(() => readFileSync(`/proc/${pid}/stat`, "utf8")).toContain(") S ");
    expect((await supply(place, asked)).stderr).toContain("no longer what you were shown");
    expect(place.records().filter(({ type }) => type === "secret")).toEqual([]);
  });

  test.skipIf(lacks("python3"))("a variable that makes an interpreter load code is named", async () => {
    const place = onSharedDaemon({ homeFiles: { "ask.py": "import getpass; getpass.getpass()\n" } });
    await askedAt(await place.connect(), "PYTHONPATH=. python3 ~/ask.py");
    const [{ secret }] = await place.approvals();
    expect(secret.warnings).toEqual([expect.stringContaining("started with PYTHONPATH")]);
  });
});

test.concurrent("someone who watches, or attaches later, sees stars for a secret that is printed back", async () => {
  const place = onOwnDaemon();
  const agent = await place.connect();
  const asked = await askedAt(agent, READ);
  async function watch() {
    const seen = transcript();
    place.start(["attach", "--watch", asked.terminal]).stdout.on("data", seen.add);
    await seen.next(/Password/);
    return seen;
  }
  const early = await watch();
  await supplyBySocket(place, asked);
  await outputAfter(agent, asked);
  await agent.run('echo "$pw"; printf %s "${pw:0:8}"; sleep 0.01; echo "${pw:8}"; printf "ti%s" g; sleep 100', {
    wait_ms: 0,
  });
  await early.next(/^tig$/m);
  const late = await watch();
  await eventually(late.all).toMatch(/^tig/m);
  for (const seen of [early, late]) {
    expect(seen.all().split("*".repeat(SECRET_LENGTH))).toHaveLength(3);
    expect(seen.all()).not.toContain("tiger");
  }
});

const PRINTING_BACK = [
  'echo "$pw"',
  'for ((i = 0; i < ${#pw}; i++)); do printf %s "${pw:i:1}"; sleep 0.02; done; echo',
  '/bin/echo "as an argument: $pw"',
  'printf %s "$pw" | base64',
];

describe.concurrent.each(["pty", "tmux"])("in a %s terminal", (backend) => {
  test.skipIf(backend === "tmux" && lacks("tmux"))("a secret that is printed back is masked everywhere", async () => {
    const place = onOwnDaemon();
    const agent = await place.connect();
    const { terminal } = await agent.call("terminal_open", { backend });
    const asked = await askedAt(agent, READ, terminal);
    await supplyBySocket(place, asked);
    expect(await outputAfter(agent, asked)).toContain(LENGTH);
    const results = [];
    for (const command of PRINTING_BACK) results.push(await agent.run(command, { terminal }));
    for (const view of ["screen", "history", "tail"])
      results.push(await agent.call("terminal_read", { terminal, view }));
    if (backend === "tmux") {
      await killDaemon(place);
      const later = await place.connect();
      results.push(await later.run('echo "$pw"', { terminal }));
      for (const view of ["screen", "history"]) results.push(await later.call("terminal_read", { terminal, view }));
    }
    for (const result of results) {
      expect(result.output).toContain("[REDACTED:secret]");
      expect(JSON.stringify(result)).not.toContain(place.secret);
    }
    await operatorOf(place).call({ op: "kill", id: terminal });
    await stopDaemon(place);
    expect(filesContaining("as an argument", place.gate)).not.toEqual([]);
    expect(filesContaining(place.secret, place.root)).toEqual([]);
  });
});

test.concurrent("a secret is masked where the screen wraps it, and between two reads", async () => {
  const place = onOwnDaemon();
  const agent = await place.connect();
  const { terminal } = await agent.call("terminal_open", { cols: 40 });
  const asked = await askedAt(agent, READ, terminal);
  await supplyBySocket(place, asked);
  await outputAfter(agent, asked);
  await agent.run(`clear; printf '%035d%s\\n' 0 "$pw"`, { terminal });
  expect((await agent.call("terminal_read", { terminal, view: "screen" })).output).toContain("0[REDACTED:secret]");
  const pausing = 'printf %s "${pw:0:6}"; until [ -e go ]; do sleep 0.05; done; echo "${pw:6}"';
  await agent.send({ terminal, text: pausing, enter: true, wait_for: ["tiger-"], wait_ms: 5000 });
  writeFiles(place.workspace, { go: "" });
  const { output } = await agent.call("terminal_read", { terminal, wait_ms: 20_000 });
  expect(output).toBe("[REDACTED:secret]");
});

test.concurrent.skipIf(lacks("python3") || lacks("vim")).for([
  ["an idle prompt", "true"],
  ["python's REPL", "python3 -q"],
  ["vim", "vim -u NONE -n notes"],
  ["a question with echo on", 'read -p "Password: " pw'],
  ["a nested shell that poses as a prompt", "PS1='Password: ' bash --norc"],
])("terminal_secret is refused at %s", async ([, command]) => {
  const place = onSharedDaemon();
  const agent = await place.connect();
  expect((await agent.run(command, { wait_ms: 20_000 })).status).toMatch(/done|waiting_input/);
  expect(await agent.call("terminal_secret", { wait_ms: 0 })).toMatchObject({ status: "error", code: "invalid" });
  expect(await place.approvals()).toEqual([]);
});

test.concurrent.skipIf(lacks("python3"))(
  "a prompt that was swapped after the human was asked gets nothing",
  async () => {
    const place = onSharedDaemon();
    const agent = await place.connect();
    const asked = await askedAt(agent, "python3 -c 'import getpass; getpass.getpass()'");
    const person = place.atKeyboard(["secret", asked.approval_id]);
    await person.next(/not shown/);
    await agent.send({ keys: ["ctrl+c"], wait_ms: 20_000 });
    await agent.run(READ);
    person.type(`${place.secret}\r`);
    expect(await person.exited).not.toBe(0);
    expect((await agent.send({ enter: true, wait_ms: 20_000 })).output).toContain("length 0");
  },
);

test.concurrent("piped input is one line, as editors and password managers write it", async () => {
  const place = onSharedDaemon();
  const agent = await place.connect();
  for (const input of [place.secret, `${place.secret}\r\n`, `\ufeff${place.secret}\n`, `${place.secret}\nuser: me\n`]) {
    const asked = await askedAt(agent, READ);
    expect((await supply(place, asked, input)).code).toBe(0);
    expect(await outputAfter(agent, asked)).toContain(LENGTH);
  }
});

test.concurrent("a mistake names its cause, quotes no value, and leaves the request open", async () => {
  const place = onSharedDaemon({ files: SOURCES });
  const agent = await place.connect();
  const held = await agent.run("rm -rf src");
  const { approval_id: id } = await askedAt(agent, READ);
  for (const [args, input, cause] of [
    [["secret", id], "", "empty"],
    [["secret", id], Buffer.from(`\ufeff${place.secret}`, "utf16le"), "UTF-16"],
    [["secret", id], `${place.secret}\x03`, "control"],
    [["secret", id], place.secret.repeat(100_000), "1000 bytes"],
    [["secret", id, place.secret], "", "argument"],
    [["secret", id, `--value=${place.secret}`], "", "argument"],
    [["secret", place.secret], "", "argument"],
    [["secret", held.approval_id], place.secret, "ptygate approve"],
    [["approve", id], "", `ptygate secret ${id}`],
  ]) {
    const { code, stderr } = await place.cli(args, { input });
    expect([code, stderr], cause).toEqual([2, expect.stringContaining(cause)]);
    expect(stderr).not.toContain(place.secret);
  }
  expect((await place.cli(["approvals"])).stdout).toContain(`ptygate secret ${id}`);
});

test.concurrent('a password such as "secret" leaves the next request answerable', async () => {
  const place = onOwnDaemon();
  const agent = await place.connect();
  for (let round = 0; round < 2; round++) {
    const asked = await askedAt(agent, READ);
    expect((await supply(place, asked, "secret\n")).code).toBe(0);
    expect(await outputAfter(agent, asked)).toContain("length 6");
  }
});

test.concurrent("at a keyboard the secret is not shown, and Ctrl+C leaves the request open", async () => {
  const place = onSharedDaemon();
  const agent = await place.connect();
  const asked = await askedAt(agent, READ);
  for (const [keys, code] of [
    [`${place.secret}\x03`, 1],
    [`${place.secret}x\x7f\r`, 0],
  ]) {
    const person = place.atKeyboard(["secret", asked.approval_id]);
    await person.next(/not shown/);
    person.type(keys);
    expect(await person.exited).toBe(code);
    expect(person.all()).not.toContain("Lily");
  }
  expect(await outputAfter(agent, asked)).toContain(LENGTH);
});

test.concurrent("approvals --watch takes a secret or a refusal, and never offers to approve", async () => {
  const place = onOwnDaemon();
  const agent = await place.connect();
  const person = place.atKeyboard(["approvals", "--watch"]);
  const asked = await askedAt(agent, READ);
  for (const [question, keys] of [
    [/Type the secret\?/, place.secret],
    [/Type the secret\?/, "y"],
    [/not shown/, place.secret],
  ]) {
    await person.next(question);
    person.type(`${keys}\r`);
  }
  expect(await outputAfter(agent, asked)).toContain(LENGTH);

  const again = await askedAt(agent, READ);
  await person.next(/Type the secret\?/);
  person.type("n\r");
  await person.next(/Note for/);
  person.type("No.\r");
  expect(await agent.confirm(again)).toMatchObject({ status: "denied", note: "No." });

  await agent.call("terminal_secret", { wait_ms: 0 });
  await person.next(/Type the secret\?/);
  person.type("y\r");
  await person.next(/not shown/);
  person.type("\x03");
  expect(await person.exited).toBe(0);
  expect(person.all()).not.toMatch(/Lily|Approve\?/);
});

test.concurrent("run takes a password without showing it", async () => {
  const place = onOwnDaemon();
  const person = place.atKeyboard(["run", "--", `${READ}; echo "$pw"`]);
  await person.next(/not shown/);
  person.type(`${place.secret}\r`);
  expect(await person.exited).toBe(0);
  await eventually(person.all).toContain(LENGTH);
  expect(person.all()).not.toContain("Lily");
});
