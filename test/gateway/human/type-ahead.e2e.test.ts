import { once } from "node:events";
import { existsSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { eventually } from "../../support/daemon/human.js";
import { project } from "../../support/daemon/projects.js";
import { transcript } from "../../support/daemon/site.js";
import { lacks } from "../../support/programs.js";
import { EACH_ONCE, LOCAL_SHELLS, SHELLS, start, waiting } from "../../support/terminal-harness.js";

/** It reads nothing, and ends only once the test has typed. */
const WAIT = "until test -e go; do sleep .02; done; mv go gone";
const UNTIL_GO = `echo up; ${WAIT}`;
const contentOf = (folder) => () => (existsSync(join(folder, "log")) ? readFileSync(join(folder, "log"), "utf8") : "");

const REMOTE_SHELLS = SHELLS.filter(({ isLocal }) => !isLocal);

test.concurrent.for(SHELLS)(
  "$shell on $backend: what a human types ahead runs once and in order, and an agent's unread input never does",
  async (target) => {
    const { terminal, run, type, read, touch, has, home } = await start(target);
    const log = contentOf(home);
    const atPrompt = () => eventually(async () => (await read()).status).toBe("done");
    await run(UNTIL_GO, { waitFor: ["up"] });
    terminal.human.type("echo one x~ é >>log\r");
    await type("touch ran\r", { waitMs: 0 });
    terminal.human.type("oops\x15echo twx\x7fo >>log\recho thr");
    touch("go");
    await eventually(log).toBe("one x~ é\ntwo\n");
    terminal.human.type("ee >>log\r");
    await eventually(log).toBe("one x~ é\ntwo\nthree\n");
    await atPrompt();

    rmSync(join(home, "log"));
    const lines = Array.from({ length: 12 }, (_, at) => `${at}-${"漢".repeat(150)}`);
    const paste = lines.map((line) => `echo ${line} >>log\r`).join("");
    await run(`${UNTIL_GO}; read answer; echo "got $answer" >>log`, { waitFor: ["up"] });
    terminal.human.type(`yes\r${paste}`);
    touch("go");
    await eventually(log).toBe(`got yes\n${lines.join("\n")}\n`);
    await atPrompt();
    expect(has("ran")).toBe(false);
  },
);

test.concurrent.runIf(process.platform === "linux").for(EACH_ONCE)(
  "$shell on $backend: a line is typed again as it was edited, or none is",
  async (target) => {
    const { terminal, run, read, touch, has, home } = await start(target);
    await run(UNTIL_GO, { waitFor: ["up"] });
    terminal.human.type("echo one >>log\recho a/é_x.\x17b >>log\r");
    await read({}, { waitFor: ["b >>log"] });
    touch("go");
    await eventually(contentOf(home)).toBe("one\na/b\n");
    await eventually(async () => (await read()).status).toBe("done");

    await run(UNTIL_GO, { waitFor: ["up"] });
    terminal.human.type(`cd ${"x".repeat(5000)}y\rtouch ran\r`);
    await read({}, { waitFor: ["cd x"] });
    touch("go");
    await eventually(async () => (await read({ view: "screen" })).output).toContain("none of it runs");
    await eventually(() => terminal.isHumanTyping).toBe(false);
    await run("true");
    expect(has("ran")).toBe(false);
  },
);

test.concurrent.for(LOCAL_SHELLS)(
  "$shell on $backend: an agent's other interrupt keys keep a human's type-ahead",
  async (target) => {
    const { terminal, run, read, type, home } = await start(target);
    let expected = "";
    for (const keys of ["\x03\x03", "\x1a", "\x1c"]) {
      await run("sh -c 'ulimit -c 0; echo up; exec sleep 60'", { waitFor: ["up"] });
      terminal.human.type("echo kept >>log\r");
      await read({}, { waitFor: ["kept"] });
      await type(keys);
      expected += "kept\n";
      await eventually(contentOf(home)).toBe(expected);
      await eventually(async () => (await read()).status).toBe("done");
    }
  },
);

test.concurrent.for(LOCAL_SHELLS)(
  "$shell on $backend: an agent's signal neither repeats nor reorders a human's type-ahead",
  async (target) => {
    const { terminal, run, read, home } = await start(target);
    let expected = "";
    for (const signal of ["SIGINT", "SIGTSTP", "SIGQUIT"]) {
      await run("sh -c 'ulimit -c 0; echo up; exec sleep 60'", { waitFor: ["up"] });
      terminal.human.type("echo one >>log\recho two");
      await read({}, { waitFor: ["two"] });
      await terminal.signal(signal, waiting({ waitMs: 0 }));
      expected += "one\n";
      await eventually(contentOf(home)).toBe(expected);
      terminal.human.type(" >>log\r");
      expected += "two\n";
      await eventually(contentOf(home)).toBe(expected);
      await eventually(async () => (await read()).status).toBe("done");
    }
  },
);

test.concurrent.for(REMOTE_SHELLS)(
  "$shell on $backend: on another host, an agent's Ctrl+C says what it drops",
  async (target) => {
    const { terminal, run, read, interrupt, home } = await start(target);
    await run("echo up; sleep 60", { waitFor: ["up"] });
    terminal.human.type("echo one >>log\recho tw");
    await read({}, { waitFor: ["echo tw"] });
    expect((await interrupt()).output).toContain("drops any whole lines");
    terminal.human.type("o >>log\r");
    await eventually(contentOf(home)).toBe("two\n");
  },
);

test.concurrent.for(LOCAL_SHELLS)(
  "$shell on $backend: an agent's Ctrl+C keeps a human's type-ahead, and the human's own drops it",
  async (target) => {
    const { terminal, run, read, interrupt, home } = await start(target);
    await run("echo up; sleep 60", { waitFor: ["up"] });
    terminal.human.type("echo one >>log\recho tw");
    await read({}, { waitFor: ["echo tw"] });
    await interrupt();
    terminal.human.type("o >>log; echo up$((1+1)); sleep 60\r");
    await read({}, { waitFor: ["up2"] });
    terminal.human.type("echo dropped >>log\r");
    await read({}, { waitFor: ["dropped"] });
    terminal.human.type("\x03");
    terminal.human.type("echo three >>log\r");
    await eventually(contentOf(home)).toBe("one\ntwo\nthree\n");
  },
);

test.concurrent("piped lines all run, as the human's, and an unread password never reaches the prompt", async () => {
  const place = project();
  const agent = await place.connect();
  const { terminal } = await agent.call("terminal_open", { name: "work" });
  const attached = place.start(["attach", "work"]);
  const seen = transcript();
  attached.stdout.on("data", seen.add);
  await seen.next(/[$#] /);
  await agent.run(`stty -echo; printf 'Password: '; ${WAIT}; stty echo`, { terminal, wait_ms: 0 });
  await seen.next(/[\r\n]Password: /);
  attached.stdin.write("hunter2\n/bin/echo one >>log\n");
  await eventually(() => place.records().some(({ type }) => type === "input")).toBe(true);
  writeFileSync(join(place.workspace, "go"), "");
  await eventually(contentOf(place.workspace)).toBe("one\n");
  attached.stdin.end("sleep .3\necho two >>log\necho three >>log\n");
  await once(attached, "close");
  await eventually(contentOf(place.workspace)).toBe("one\ntwo\nthree\n");
  expect(seen.all()).not.toMatch(/hunter2|\*{7}|not found/);
  const changes = () => place.records().flatMap(({ type, command }) => (type === "change" ? command : []));
  await eventually(changes).toContain("echo three >>log");
  expect(changes()).not.toContain("/bin/echo one >>log");
  const records = place.records();
  const exec = records.find(({ argv }) => argv?.[1] === "one");
  if (process.platform === "linux") expect(records.find(({ call }) => call === exec.call).type).toBe("input");
});

test.concurrent("half a password is not typed again, also where its prompt ends in a line break", async () => {
  const place = project();
  const agent = await place.connect();
  const { terminal } = await agent.run("echo Password:; stty -echo; head -1; stty echo");
  const attached = place.start(["attach", terminal]);
  attached.stdin.write("hunter");
  const read = (more) => agent.call("terminal_read", { terminal, view: "screen", wait_ms: 0, ...more });
  await eventually(async () => (await read()).hint).toContain("A human has typed");
  await agent.call("terminal_control", { terminal, action: "signal", signal: "SIGTERM" });
  expect(await agent.run("echo ok")).toMatchObject({ output: "ok" });
  expect((await read()).output).not.toContain("hunter");
});

test.concurrent.skipIf(lacks("tmux")).each(["bash", "sh"])("a tmux client's type-ahead runs in %s", async (shell) => {
  const place = project();
  const agent = await place.connect();
  const { terminal, attach_command } = await agent.call("terminal_open", { backend: "tmux", shell });
  const human = place.atKeyboard([`TERM=xterm ${attach_command}`], { command: "sh", prefix: ["-c"] });
  await eventually(() => place.records().some(({ state }) => state === "tmux_attached")).toBe(true);
  // A read also returns between two commands, so `wait_for` alone does not wait for the text.
  const screen = async () => (await agent.call("terminal_read", { terminal, view: "screen", wait_ms: 0 })).output;
  const shown = (pattern) => eventually(screen).toMatch(pattern);
  const go = () => writeFileSync(join(place.workspace, "go"), "");
  const begin = async () => {
    await eventually(async () => (await agent.run(UNTIL_GO, { terminal, wait_ms: 0 })).status).toBe("running");
    await agent.call("terminal_read", { terminal, view: "since_input", wait_for: ["^up"] });
  };
  await begin();
  human.type("echo one >>log\recho two >>log\recho thr");
  await shown(/echo thr/);
  go();
  await eventually(contentOf(place.workspace)).toBe("one\ntwo\n");
  await shown(/[$#] echo thr\s*$/);
  human.type(`ee >>log\r`);
  await eventually(contentOf(place.workspace)).toBe("one\ntwo\nthree\n");

  await begin();
  await agent.send({ terminal, text: "touch ran", enter: true, wait_ms: 0 });
  go();
  expect((await agent.call("terminal_read", { terminal })).hint).toContain("thrown away");
  expect((await agent.run("echo ok", { terminal })).output).toBe("ok");
  expect(place.has("ran")).toBe(false);
});
