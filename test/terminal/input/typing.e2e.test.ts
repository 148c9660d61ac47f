import { execFileSync } from "node:child_process";
import { describe, expect, test, vi } from "vitest";
import { lacks } from "../../support/programs.js";
import { soakSize } from "../../support/soak.js";
import {
  BACKENDS,
  done,
  EACH_ONCE,
  LOCAL_BACKENDS,
  LOCAL_SHELLS,
  SHELLS,
  start,
  withSharedTerminal,
} from "../../support/terminal-harness.js";

const asks = (prompt, output = "") => ({ status: "waiting_input", prompt, output });
const UNTIL_GO = "echo up; until test -e go; do sleep .02; done";
const PROGRAM = { kind: "unknown", programs: [], shellBehind: false };

withSharedTerminal(SHELLS, (terminalOf, target) => {
  test.each([
    ["whole lines", "touch ran\rtouch ran\r"],
    ["a line with no end", "touch ran; "],
    ["an end of input first", "\x04\x04touch ran\r"],
    ["a pending literal-next", "touch ran\r\x16"],
    ["the delimiter of the acknowledgement", "~touch ran\r~\rtouch ran\r"],
    ["more than the kernel buffers", "touch ran\r".repeat(20_000)],
  ])("input that is left unread never runs: %s", async (_, text) => {
    const { run, type, read, has, touch } = await terminalOf();
    await run(UNTIL_GO, { waitFor: ["up"] });
    await type(text, { quietMs: 100 });
    touch("go");
    expect(await read()).toMatchObject({ status: "done", exit_code: 0, hint: expect.stringMatching(/thrown away/) });
    expect(await type("echo typed\r")).toMatchObject(done("typed"));
    expect(has("ran")).toBe(false);
  });

  test.each([
    ["a command", () => "touch ran~\rtouch ran\r~\r"],
    [
      "the last request's reply",
      (challenge) => `${challenge}touch ran${challenge}~\r${challenge}\rtouch ran\r~${challenge}\r`,
    ],
  ])("%s that is typed ahead is not what the trigger runs", async (_, textWith) => {
    const { run, type, read, has, touch } = await terminalOf();
    const { output } = await run('(__ptygate_new_challenge; echo "$challenge")');
    await type(`${UNTIL_GO}; __pg\r`, { waitFor: ["^up"] });
    await type(textWith(output), { quietMs: 100 }, PROGRAM);
    touch("go");
    expect(await read()).toMatchObject({ status: "done" });
    expect(await run("echo ok")).toMatchObject(done("ok"));
    expect(has("ran")).toBe(false);
  });

  test("the acknowledgement of a command's end cannot be typed ahead, even from the shell's variables", async () => {
    const { run, type, read, has, touch } = await terminalOf();
    const { output } = await run(
      'echo "$__ptygate_answer$((__ptygate_turn + 2))"; (__ptygate_new_challenge; echo "$challenge")',
    );
    const [answer, challenge] = output.split("\n");
    await run(UNTIL_GO, { waitFor: ["up"] });
    await type(`\r${answer}~\rtouch ran\r${answer}${challenge}~\rtouch ran\r`, { quietMs: 100 });
    touch("go");
    expect(await read()).toMatchObject({ status: "done", hint: expect.stringMatching(/thrown away/) });
    expect(await run("echo ok")).toMatchObject(done("ok"));
    expect(has("ran")).toBe(false);
  });

  test("what a program did not read of a longer text never runs", async () => {
    const { run, type, has } = await terminalOf();
    await run("printf '> '; head -1");
    expect(await type("one\rtouch ran\r")).toMatchObject({ ...done("one"), hint: expect.stringMatching(/thrown/) });
    expect(await run("echo ok")).toEqual({ ...done("ok"), cursor: expect.any(Number), cwd: expect.any(String) });
    expect(has("ran")).toBe(false);
  });

  test("text for a program never reaches the shell, however close to its end it is typed", async () => {
    const { run, type, read, has } = await terminalOf();
    const rounds = soakSize(14, 40);
    for (let round = 0; round < rounds; round++) {
      const running = round % 2 ? run(`sleep .00${round % 10}`) : type(`sleep .00${round % 10}\r`);
      for (let turn = 0; turn < (round * 400) / rounds; turn++) await new Promise(setImmediate);
      await type("touch ran\r", {}, PROGRAM).catch((error) => expect(error.code).toMatch(/stale|busy/));
      await running;
      expect(await read()).toMatchObject({ status: "done" });
    }
    expect(await run("echo ok")).toMatchObject(done("ok"));
    expect(has("ran")).toBe(false);
  });

  test("text for a program does not continue a statement", async () => {
    const { run, type, has } = await terminalOf();
    await type("\x15");
    const first = type("if true; then\r", { waitMs: 0 });
    await type("touch ran; fi\r", {}, PROGRAM);
    await first;
    expect(await run("echo ok")).toMatchObject(done("ok"));
    expect(has("ran")).toBe(false);
  });

  test.each([
    ["cd sub\nls\n", done("inside")],
    ["printf a\nsleep .1; echo b\n(exit 3)\n", done("a\nb", 3)],
    ["for i in 1 2\ndo echo $i\ndone\n", done("1\n2")],
    ["cat <<H\none\nH\n", done("one")],
    ["touch ran\x03ls sub\r", done("inside")],
    ["cat > f; cat f\nhi\n\x04", done("hi")],
    ["sleep 60\n\x03", { status: "done", exit_code: 130 }],
    ["echo )\r", { status: "done", output: expect.stringMatching(/^.*error.*$/) }],
  ])("typing %j at the prompt has its usual effect", async (text, outcome) => {
    const { run, type, has } = await terminalOf({ "sub/inside": "" });
    expect(await type(text)).toMatchObject(outcome);
    expect(await run("echo ok")).toMatchObject(done("ok"));
    expect(has("ran")).toBe(false);
  });

  test("once a program has taken a line, the rest is not what was judged, and stays away from the shell", async () => {
    const { type, has } = await terminalOf();
    expect(await type("read v\necho '\ntouch ran\n'\n")).toMatchObject({ hint: expect.stringMatching(/not sent/) });
    expect(has("ran")).toBe(false);
  });

  test.each([
    "touch ran; ",
    "touch ran; echo 'open\r",
    "touch ran \\\r",
    "touch ran; cat <<H\r",
    "touch ran\x1b",
    "\x12x",
  ])("run clears %j first", async (text) => {
    const { run, type, has } = await terminalOf();
    expect(await type(text)).toMatchObject({ status: "waiting_input", output: "" });
    expect(await run("echo ok")).toMatchObject(done("ok"));
    expect(has("ran")).toBe(false);
  });

  test("a long line at the prompt is run whole, or refused", async () => {
    const { type } = await terminalOf();
    const typing = type(`v=${"x".repeat(6000)}; echo \${#v}\r`);
    if (target.shell === "sh") await expect(typing).rejects.toThrow(/would cut.*terminal_run/);
    else expect(await typing).toMatchObject(done("6000"));
  });
});

describe.concurrent.each(SHELLS)("$shell on $backend", (target) => {
  test.skipIf(lacks("python3"))("lines after one that starts a REPL go to it", async () => {
    const { type } = await start(target);
    expect(await type("python3 -q\nprint(1)\n6 * 7\n")).toMatchObject(asks(">>> ", "1\n42"));
  });

  test("promptCount grows only when no typed text is left", async () => {
    const { type, press, read, terminal, interrupt } = await start(target);
    const first = terminal.promptCount;
    await type("echo 'a");
    await press(["ctrl+l"]);
    terminal.resize(100, 30);
    await read();
    expect(await type("\r")).toMatchObject({ status: "waiting_input", prompt: expect.stringMatching(/> $/) });
    await type("b' /\t\t");
    expect(terminal).toMatchObject({ promptCount: first, state: "ready" });
    expect(terminal.reader().kind).toBe("shell");
    await interrupt();
    expect(terminal.promptCount).toBe(first + 1);
    expect(await type("true\recho pending")).toMatchObject({ prompt: expect.stringMatching(/echo pending$/) });
    expect(terminal.promptCount).toBe(first + 1);
    expect(await type("\r")).toMatchObject(done("pending"));
    expect(terminal.promptCount).toBe(first + 2);
  });
});

describe.concurrent.each(EACH_ONCE)("$shell on $backend", (target) => {
  test("text for the shell is refused once a program reads", async () => {
    const { run, type, terminal } = await start(target);
    const reader = terminal.reader();
    await run("printf '> '; cat");
    await expect(type("echo hi\r", {}, reader)).rejects.toMatchObject({ code: "stale" });
  });
});

describe.concurrent.each(SHELLS.filter(({ isLocal }) => !isLocal))("$shell on $backend", (target) => {
  test("a prompt whose answer is slow to show is not reported again", async () => {
    const { run, type, interrupt } = await start(target);
    expect(await run("stty -echo; printf '> '; read v; sleep .5; echo got $v")).toMatchObject(asks("> "));
    expect(await type("late\r")).toMatchObject(done(expect.stringMatching(/got late$/)));
    await run(`stty -echo; sh -c 'trap "sleep .5; exit 7" INT; printf "> "; sleep 600'`);
    expect(await interrupt()).toMatchObject({ status: "done" });
  });

  test("a line that the remote kernel could cut is refused, and nothing of it is sent", async () => {
    const { run, type } = await start(target);
    await run("printf '> '; head -1 | wc -c");
    await type("x".repeat(3000), { waitMs: 0 });
    await expect(type(`${"y".repeat(3000)}\r`)).rejects.toThrow(/may be cut.*Break the line/);
    expect(await type("\r")).toMatchObject(done(expect.stringMatching(/3001$/)));
    if (target.shell === "sh") return;
    expect(await type(`printf '> '; head -1\r${"y".repeat(6000)}\r`)).toMatchObject({
      hint: expect.stringMatching(/may be cut.*not sent/),
    });
  });
});

describe.concurrent.each(LOCAL_SHELLS)("$shell on $backend", (target) => {
  test("key names are keys, and text is text", async () => {
    const { run, type, press } = await start(target);
    await run("wc -c");
    expect(await type("ctrl+c")).toMatchObject({ status: "waiting_input", output: "" });
    expect(await press(["ctrl+d", "ctrl+d"])).toMatchObject(done("6"));
  });

  test("waiting lines refuse further text, and an interrupt drops them", async () => {
    const { run, type, interrupt, has, terminal } = await start(target);
    const lines = "sh -c 'echo up; exec sleep 600'\ntouch ran\n";
    expect(await type(lines, { waitFor: ["^up"] })).toMatchObject({ status: "running", matched: "up" });
    expect(terminal.state).toBe("running");
    await expect(type("more\r")).rejects.toMatchObject({ code: "busy" });
    // A process has no arguments to show while its exec is under way.
    const named = { code: "busy", message: expect.stringContaining("sleep 600") };
    await vi.waitFor(() => expect(run("true")).rejects.toMatchObject(named), 30_000);
    expect(await interrupt()).toMatchObject(done("", 130));
    expect(await run("echo ok")).toMatchObject(done("ok"));
    expect(has("ran")).toBe(false);
  });

  test("a long line reaches a program whole, also in parts", async () => {
    const { run, type } = await start(target);
    await run("printf '> '; head -1 | wc -c");
    await type("x".repeat(3000));
    await type("é".repeat(3000));
    expect(await type(`${"y".repeat(50_000)}\r`)).toMatchObject(done("59001"));
  });

  test("a password prompt is distinguished from others, and its answer is not mistaken for an echo", async () => {
    const { run, type, terminal } = await start(target);
    expect(await terminal.readsPassword()).toBe(false);
    expect(await run(`bash -c 'read -p "Name: " n; read -sp "Word: " w; echo $w; echo $n'`)).toMatchObject(
      asks("Name: "),
    );
    expect(await terminal.readsPassword()).toBe(false);
    expect(await type("Ada\r")).toMatchObject(asks("Word: "));
    expect(await terminal.readsPassword()).toBe(true);
    expect(await type("sesame\r")).toMatchObject(done("sesame\nAda"));
  });
});

describe.concurrent.each(BACKENDS)("on $backend", (target) => {
  test("text that submits nothing does not wait for a busy program", async () => {
    const { run, type, terminal } = await start(target);
    await run("echo up; sleep 600", { waitFor: ["up"] });
    expect(terminal.reader()).toMatchObject({ kind: "unknown", shellBehind: false });
    expect(await type("abc", { waitMs: 600_000 })).toMatchObject({ status: "running", output: "" });
  });
});

describe.concurrent.each(LOCAL_BACKENDS)("on $backend", (target) => {
  test("input for a program that does not read is bounded, and Ctrl+C still gets through", async () => {
    const { run, type, interrupt } = await start(target);
    await run("sh -c 'echo up; exec sleep 60'", { waitFor: ["up"] });
    const megabyte = `${"x".repeat(99)}\r`.repeat(15_000);
    await type(megabyte, { quietMs: 100 });
    await expect(type(megabyte)).rejects.toMatchObject({ code: "busy" });
    await expect(type(megabyte + megabyte)).rejects.toMatchObject({ code: "invalid" });
    expect(await interrupt()).toMatchObject({ status: "done", exit_code: 130 });
    expect(await run("echo ok")).toMatchObject(done("ok"));
  });

  test("cwd follows the foreground program", async () => {
    const { run, terminal, home } = await start(target, { files: { "sub/a": "" } });
    await run("sh -c 'cd sub; exec cat'");
    expect(terminal.cwd).toBe(`${home}/sub`);
  });
});

test("a line typed to sh keeps its output when its program is seen before its echo is read", async () => {
  const { type, interrupt, home } = await start({ ...BACKENDS[0], shell: "sh" });
  await type("sh -c 'echo up; sleep .02; touch started; exec sleep 600'");
  // Timers run before I/O once an immediate has blocked the event loop, so the poll for the queued line comes first.
  await new Promise(setImmediate);
  const typing = type("\ntrue\n", { waitFor: ["^up"] });
  execFileSync("sh", ["-c", "until test -e started; do sleep .01; done"], { cwd: home, timeout: 60_000 });
  expect(await typing).toMatchObject({ status: "running", matched: "up", output: "up" });
  expect(await interrupt()).toMatchObject(done("", 130));
});
