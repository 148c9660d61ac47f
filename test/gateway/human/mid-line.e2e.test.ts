import { once } from "node:events";
import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { BACKEND_ARGS, done } from "../../support/daemon/backends.js";
import { eventually, sshPolicy } from "../../support/daemon/human.js";
import { project } from "../../support/daemon/projects.js";
import { SOURCES } from "../../support/daemon/site.js";
import { sshHost } from "../../support/peers/sshd.js";
import { lacks } from "../../support/programs.js";

const BUSY = { status: "error", code: "busy", message: expect.stringContaining("A human is typing") };
const AT_ONCE = { wait_ms: 0 };

/** An agent on the shared daemon with one shell, which `run`, `send` and `read` address. */
async function agentInProject({ args }, more) {
  const where = project({ files: SOURCES, policy: args.kind && sshPolicy(await sshHost()) });
  const agent = await where.connect();
  const { terminal, ...opened } = await agent.call("terminal_open", { ...args, cwd: where.workspace, ...more });
  expect(opened).toMatchObject({ status: "done", cwd: where.workspace });
  return {
    ...where,
    ...agent,
    terminal,
    run: (command, given) => agent.run(command, { terminal, ...given }),
    send: (given) => agent.send({ terminal, ...given }),
    read: (given) => agent.call("terminal_read", { terminal, ...given }),
  };
}

/** A human at that shell, through `ptygate attach` or with tmux itself. */
async function humanAt(site, via) {
  const [{ attach_command }] = (await site.call("terminal_list")).terminals;
  const state = via === "tmux" ? "tmux_attached" : "watched";
  const count = (name) => site.records().filter((record) => record.state === name).length;
  const [arrivals, departures] = [count(state), count("tmux_detached") + count("unwatched")];
  const window =
    via === "tmux"
      ? site.atKeyboard([`TERM=xterm ${attach_command}`], { command: "sh", prefix: ["-c"] })
      : site.atKeyboard(["attach", site.terminal]);
  await eventually(() => count(state)).toBe(arrivals + 1);
  if (via !== "tmux") await window.next(/beside the agent/);
  return {
    /** Resolves once the screen ends in `end`. */
    async type(keys, end) {
      window.type(keys);
      const screen = async () => (await site.read({ view: "screen", wait_ms: 0 })).output.trimEnd();
      if (end) await eventually(screen).toMatch(end);
    },
    async leave() {
      window.type(via === "tmux" ? "\x02d" : "\x1dq");
      await eventually(() => count("tmux_detached") + count("unwatched")).toBe(departures + 1);
    },
  };
}

const PROMPT = /[$#%]$/;
const [PTY, TMUX] = ["pty", "tmux"].map((name) => BACKEND_ARGS.find(({ place }) => place === name));
const CASES = [
  ...BACKEND_ARGS.map((place) => ({ ...place, via: "attach", shell: "bash" })),
  ...["zsh", "sh"].map((shell) => ({ ...PTY, via: "attach", shell })),
  ...(TMUX ? ["bash", "zsh", "sh"] : []).map((shell) => ({ ...TMUX, via: "tmux", shell })),
].filter(({ shell }) => shell !== "zsh" || !lacks(shell));

test.concurrent.each(CASES)(
  "an agent leaves a human's line alone: $shell on $place, by $via",
  async ({ args, via, shell }) => {
    const site = await agentInProject({ args }, { shell: shell === "zsh" ? "bash" : shell });
    const { run, send, call, has } = site;
    if (shell === "zsh") await run("touch ~/.zshrc; exec zsh");
    await run("mkdir build; touch a.log build/b.log; unset RPROMPT");
    const human = await humanAt(site, via);
    const acceptsCommands = () => eventually(() => run("echo ok")).toMatchObject(done("ok"));
    await acceptsCommands();
    expect(await run("echo again", AT_ONCE)).not.toHaveProperty("code");
    await acceptsCommands();

    await human.type("cd build && ", /&&$/);
    expect(await run("touch ran", AT_ONCE)).toMatchObject(BUSY);
    expect(await send({ text: "touch ran", enter: true, ...AT_ONCE })).toMatchObject(BUSY);
    expect(await send({ keys: ["ctrl+c"] })).toMatchObject(BUSY);
    await human.type("\r", />$/);
    expect(await run("touch ran", AT_ONCE)).toMatchObject(BUSY);
    await human.type("rm *.log\r");
    await eventually(() => has("build/b.log")).toBe(false);
    expect([has("a.log"), has("ran"), has("build/ran")]).toEqual([true, false, false]);
    await acceptsCommands();

    for (const eraser of ["\x7f\x7f", "\x15", "\x03"]) {
      await human.type("xy", /xy$/);
      expect(await run("touch ran", AT_ONCE)).toMatchObject(BUSY);
      await human.type(eraser, PROMPT);
      await acceptsCommands();
    }
    if (shell !== "sh") {
      await human.type("echo re''called\r", /recalled\n.*[$#%]$/);
      await human.type("\x1b[A", /re''called$/);
      expect(await run("touch ran", AT_ONCE)).toMatchObject(BUSY);
      await human.type("\x15", PROMPT);
      await acceptsCommands();
    }

    await human.type("echo left ", /left$/);
    await human.leave();
    expect(await send({ text: "echo own", enter: true })).toMatchObject(done(expect.stringMatching(/(^|\n)own$/)));
    await call("terminal_close", { terminal: site.terminal });
  },
);

test.concurrent.skipIf(lacks("python3") || !TMUX)(
  "a tmux client that comes and goes at another terminal is not taken for typing at this one",
  async () => {
    const [site, other] = [await agentInProject(TMUX), await agentInProject(TMUX)];
    await site.run("python3 -q");
    await humanAt(site, "tmux");
    expect(await site.send({ text: "(6 *", enter: true })).toMatchObject({ status: "waiting_input" });
    await (await humanAt(other, "tmux")).leave();
    expect((await site.send({ text: "7)", enter: true })).output).toMatch(/42$/);
  },
);

test.concurrent.skipIf(lacks("python3") || !TMUX).each(["attach", "tmux"])(
  "a line in a REPL is left alone, by %s",
  async (via) => {
    const site = await agentInProject(TMUX);
    const say = (text, more) => site.send({ text, enter: true, ...more });
    await site.run("python3 -q");
    const human = await humanAt(site, via);
    for (const line of ["def f():\r  return 7", ""]) expect(await say(line)).toMatchObject({ status: "waiting_input" });
    await human.type("print(1 + ", /\+$/);
    expect(await say("9", AT_ONCE)).toMatchObject(BUSY);
    await human.type("\r", /\.\.\.$/);
    expect(await say("9", AT_ONCE)).toMatchObject(BUSY);
    await human.type("f())\r", /8\n>>>$/);
    await eventually(async () => (await say("6 * 7")).output).toMatch(/42$/);
    await human.type("1000 + ", /\+$/);
    await human.leave();
    expect((await say("2 * 3")).output).toMatch(/(^|\n)6$/);
  },
);

test.concurrent("keys that a program takes one at a time are not an unfinished line, but a line that output has scrolled away is", async () => {
  const site = await agentInProject(PTY);
  const human = await humanAt(site, "attach");
  await site.run(`echo Watching; while IFS= read -rsn1 key && test "$key" != q; do echo "Took '$key'."; done`);
  await human.type("r", /Took 'r'.$/);
  expect(await site.send({ text: "a" })).toMatchObject({ status: "waiting_input" });
  await human.type(" ", /Took ' '.$/);
  expect(await site.send({ text: "q" })).toMatchObject({ status: "done" });

  await site.run("(until test -e go; do sleep .02; done; echo Tick) & cat");
  await human.type("half", /half$/);
  writeFileSync(join(site.workspace, "go"), "");
  await human.type("", /Tick$/);
  expect(await site.send({ text: "x", enter: true })).toMatchObject(BUSY);
});

test.concurrent("a secret is not appended to half a password that a human has typed", async () => {
  const site = await agentInProject(PTY);
  const human = await humanAt(site, "attach");
  const ask = () => site.call("terminal_secret", { terminal: site.terminal, ...AT_ONCE });
  await site.run('read -sp Password: word; echo "$word" > got');
  await human.type("hun");
  await eventually(async () => (await site.read(AT_ONCE)).hint).toContain("A human has typed");
  expect(await ask()).toMatchObject(BUSY);
  await human.leave();
  await site.cli(["secret", (await ask()).approval_id], { input: "hunter2\n" });
  await eventually(() => readFileSync(join(site.workspace, "got"), "utf8")).toBe("hunter2\n");
});

test.concurrent("a call waits for a line that is about to end, unless that line changes the directory", async () => {
  const site = await agentInProject(PTY);
  const human = await humanAt(site, "attach");
  /** A later call's answer shows that this one has reached the daemon. */
  const runBefore = async (keys, command) => {
    const running = site.run(command);
    await site.call("terminal_list");
    await human.type(keys);
    return running;
  };
  await human.type("xy", /xy$/);
  expect(await runBefore("\x15", "echo ok")).toMatchObject(done("ok"));
  await human.type("cd src", /src$/);
  expect(await runBefore("\r", "touch ran")).toMatchObject({ code: "busy", message: expect.stringContaining("/src") });
  expect([site.has("ran"), site.has("src/ran")]).toEqual([false, false]);
});

test.concurrent("an approved command waits for the human's line, and interrupting and closing do not", async () => {
  const site = await agentInProject(PTY);
  const { run, send, call, confirm, approve, has, workspace } = site;
  const human = await humanAt(site, "attach");
  const held = await run("touch ran; until test -e go; do sleep .02; done", { unconfined: true });
  await approve(held);
  await human.type("touch mi", /mi$/);
  expect(await confirm(held)).toMatchObject(BUSY);
  expect(await run("touch other", { unconfined: true, ...AT_ONCE })).toMatchObject(BUSY);
  await human.type("ne\r", PROMPT);
  await eventually(() => confirm(held, AT_ONCE)).not.toHaveProperty("code");
  await eventually(() => [has("mine"), has("ran")]).toEqual([true, true]);

  await human.type("touch one\rtouch tw", /touch tw$/);
  writeFileSync(join(workspace, "go"), "");
  await human.type("", /[$#] touch tw$/);
  expect(await run("touch other", AT_ONCE)).toMatchObject(BUSY);
  await human.type("o; sleep 60\r");
  await eventually(() => [has("one"), has("two")]).toEqual([true, true]);
  await human.type("touch thr", /thr$/);
  expect(await send({ keys: ["ctrl+c"] })).not.toHaveProperty("code");
  await human.type("", /[$#] touch thr$/);
  expect(await call("terminal_close", { terminal: site.terminal })).toMatchObject({ status: "done" });
});

test.concurrent.skipIf(!TMUX)("an agent's Ctrl+C keeps what a tmux client has typed ahead", async () => {
  const site = await agentInProject(TMUX);
  const human = await humanAt(site, "tmux");
  await site.run("touch up; sleep 60", AT_ONCE);
  await eventually(() => site.has("up")).toBe(true);
  await human.type("touch one\rtouch tw", /touch tw$/);
  await site.send({ keys: ["ctrl+c"] });
  await human.type("", /[$#] touch tw$/);
  expect(await site.run("touch ran", AT_ONCE)).toMatchObject(BUSY);
  expect(site.has("one")).toBe(true);
});

test.concurrent("a compatible toolset's write is refused too", async () => {
  const place = project();
  const core = await place.connect();
  const { terminal } = await core.call("terminal_open");
  const { client } = await place.connect({ args: ["--toolset", "control"] });
  const attached = place.start(["attach", terminal]);
  attached.stdin.write("echo half");
  await core.call("terminal_read", { terminal, view: "screen", wait_for: ["echo half"] });
  const write = { name: "send_input", arguments: { session_id: terminal, input_text: "touch ran\n" } };
  expect(JSON.stringify(await client.callTool(write))).toContain("A human is typing");
  attached.stdin.end();
  await once(attached, "close");
  await client.callTool(write);
  await eventually(() => place.has("ran")).toBe(true);
});
