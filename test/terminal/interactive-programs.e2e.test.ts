import { describe, expect, test } from "vitest";
import { lacks } from "../support/programs.js";
import {
  BACKENDS,
  done,
  LOCAL_BACKENDS,
  numbers,
  PLAIN_BACKENDS,
  REMOTE_BACKENDS,
  start,
  waiting,
  withSharedTerminal,
} from "../support/terminal-harness.js";

const asks = (prompt, output = "") => ({ status: "waiting_input", prompt, output });
const showing = (text) => ({ status: "waiting_input", output: expect.stringMatching(text) });
const GIT = { ".gitconfig": "[user]\nname = Test\nemail = test@example.invalid\n[core]\npager = less\n" };
const NODE = JSON.stringify(process.execPath);

describe.concurrent.each(BACKENDS)("on $backend", (target) => {
  test.skipIf(lacks("git") || lacks("vim"))("an editor that git starts is shown, and can be used", async () => {
    const { run, read, type } = await start(target, { files: GIT });
    await run("git init -q");
    expect(await run("EDITOR=vi git commit --allow-empty")).toMatchObject(showing(/commit message/));
    expect(await read({ view: "screen" })).toMatchObject(showing(/commit message/));
    expect(await type("iFirst\x1b:wq\r")).toMatchObject(done(expect.stringMatching(/^\[.*\] First$/)));
  });

  test.skipIf(lacks("vim"))("vim edits and saves a file", async () => {
    const { run, read, type, press, file, terminal } = await start(target, { files: { a: "one\ntwo\n" } });
    expect(await run("echo before; vim -N -u NONE a")).toMatchObject({
      ...showing(/^one\ntwo\n~/),
      hint: expect.toSatisfy((hint) => String(hint).includes("full-screen")),
    });
    expect(terminal.applicationCursor).toBe(true);
    expect(await press(["down", "A"])).toMatchObject({ ...showing(/INSERT/), prompt: "two" });
    expect(await type(" 日本", { waitFor: ["two 日本"] })).toMatchObject({ matched: "two 日本" });
    terminal.resize(40, 10);
    expect((await read({ view: "screen" })).output.split("\n")).toHaveLength(10);
    expect(await type("\x1b:wq\r")).toMatchObject(done("before"));
    expect(file("a")).toBe("one\ntwo 日本\n");
    expect(terminal.applicationCursor).toBe(false);
  });

  test.skipIf(lacks("less"))("less pages and searches", async () => {
    const { run, type, press, has } = await start(target, { files: { a: numbers(1, 500) } });
    expect(await run("less a")).toMatchObject(showing(/^1\n2\n[\s\S]*23\na$/));
    expect(await press(["pagedown"])).toMatchObject(showing(/^24\n/));
    expect(await type("/400\r")).toMatchObject(showing(/^400\n/));
    expect(await type("q")).toMatchObject(done(""));
    expect(has(".lesshst")).toBe(false);
  });

  test.skipIf(lacks("top"))("top shows one frame", async () => {
    const { run, type } = await start(target);
    const { output } = await run("top -d 0.2", { waitFor: ["PID +USER"] });
    expect(output.match(/load average/g)).toHaveLength(1);
    // A remote program that never goes quiet is not seen to wait.
    const redrawn = await type(" ", target.isLocal ? {} : { waitFor: ["PID +USER"] });
    expect(redrawn.output.match(/load average/g)).toHaveLength(1);
    expect(await type("q")).toMatchObject({ status: "done", exit_code: 0 });
  });

  test.skipIf(lacks("python3"))(
    "the Python REPL gives answers alone, and leaves the user's history alone",
    async () => {
      const files = { ".python_history": "'private'\n", "start.py": "own = 5" };
      const { run, type, press, file, terminal } = await start(target, {
        files,
        clientEnv: { PYTHONSTARTUP: "start.py" },
      });
      expect(await run("python3 -q")).toMatchObject(asks(">>> "));
      expect(terminal.reader()).toMatchObject({
        kind: "program",
        programs: [[expect.stringContaining("python"), "-q"]],
      });
      expect(await press(["up"])).toMatchObject(asks(">>> "));
      expect(await type("own\r")).toMatchObject(asks(">>> ", "5"));
      expect(await type("1\r")).toMatchObject(asks(">>> ", "1"));
      expect(await type("def f():\r")).toMatchObject(asks("... "));
      expect(await type("  return 'x'\r\rf()\r")).toMatchObject(asks(">>> ", "'x'"));
      expect(await type(`len('${"long ".repeat(60)}')\r`)).toMatchObject(asks(">>> ", "300"));
      expect(await type("import time; time.sleep(.3); 2\r")).toMatchObject(asks(">>> ", "2"));
      expect(await type("3 +")).toMatchObject(asks(">>> 3 +"));
      expect(await type(" 4\r")).toMatchObject(asks(">>> ", "7"));
      expect(await press(["up", "enter"])).toMatchObject(asks(">>> ", "7"));
      expect(await type("exit(3)\r")).toMatchObject(done("", 3));
      expect(file(".python_history")).toBe("'private'\n");
    },
  );

  test.skipIf(lacks("python3"))("text typed ahead of a REPL is not matched as its output", async () => {
    const { type } = await start(target, { request: { command: "sleep .3; python3 -q" } });
    const outcome = await type("print('mark' + 'ed')\r", { waitFor: ["mark.*"] });
    expect(outcome).toMatchObject({ matched: "marked", output: expect.stringMatching(/^marked/) });
  });

  test("the Node REPL gives answers alone", async () => {
    const { read, type, has } = await start(target, { request: { command: NODE } });
    expect(await read()).toMatchObject(asks("> ", expect.stringContaining("Welcome")));
    expect(await type("6 * 7\r")).toMatchObject(asks("> ", "42"));
    expect(await type("const a = [1]\ra.length\r")).toMatchObject(asks("> ", "undefined\n1"));
    expect(await type(".exit\r")).toMatchObject({ status: "exited", exit_code: 0, output: "" });
    expect(has(".node_repl_history")).toBe(false);
  });
});

describe.concurrent.each(PLAIN_BACKENDS)("on $backend", (target) => {
  test.skipIf(lacks("git"))("git log needs no key", async () => {
    const { run } = await start(target, { files: GIT });
    const commit = "printf 'commit refs/heads/main\\ncommitter T <t@t> 0 +0000\\ndata <<E\\n%s\\nE\\n' $(seq 200 -1 1)";
    await run(`git init -qb main; ${commit} | git fast-import --quiet`);
    expect(await run("git log --format=%s")).toMatchObject(done(numbers(1, 200)));
  });

  test.skipIf(lacks("python3"))("pdb stops at a breakpoint", async () => {
    const { run, type } = await start(target, { files: { "a.py": "x = 41\nx += 1\nprint(x)\n" } });
    expect(await run("python3 -m pdb a.py")).toMatchObject({ prompt: "(Pdb) " });
    await type("break 3\r");
    expect(await type("continue\r")).toMatchObject(asks("(Pdb) ", expect.stringContaining("-> print(x)")));
    expect(await type("p x\r")).toMatchObject(asks("(Pdb) ", "42"));
  });

  test.skipIf(lacks("gdb"))("gdb stops at a breakpoint", async () => {
    const { run, type } = await start(target);
    expect(await run("gdb -q -nx -ex 'set breakpoint pending on' --args sleep .3")).toMatchObject({ prompt: "(gdb) " });
    await type("break exit\r");
    expect(await type("run\r")).toMatchObject(asks("(gdb) ", expect.stringContaining("Breakpoint 1,")));
    expect(await type("print 6 * 7\r")).toMatchObject(asks("(gdb) ", "$1 = 42"));
  });
});

describe.concurrent.each(LOCAL_BACKENDS)("on $backend", (target) => {
  test.skipIf(lacks("sqlite3"))("sqlite3 keeps its history in the terminal's folder", async () => {
    const { run, type, folder } = await start(target);
    await run("sqlite3");
    expect(await type("select 6 * 7;\r")).toMatchObject(asks("sqlite> ", "42"));
    await type(".quit\r");
    expect(await run(`cat ${folder}/*/histories/sqlite_history`)).toMatchObject(done("select 6 * 7;\n.quit"));
  });

  test("a server is running, not waiting, and can be interrupted or signalled", async () => {
    const serve = "require('net').createServer().listen(0, '127.0.0.1', () => process.stdout.write('ready: '))";
    const { run, read, interrupt, terminal } = await start(target, { files: { "a.js": serve } });
    expect(await run(`${NODE} a.js`, { waitFor: ["nothing", "rea+dy"] })).toMatchObject({ matched: "ready" });
    expect(await read({}, { waitMs: 600 })).toMatchObject({ status: "running" });
    expect(await interrupt()).toMatchObject(done("", 130));
    await run(`${NODE} a.js`, { waitFor: ["ready"] });
    expect(await terminal.signal("SIGTERM", waiting())).toMatchObject({ status: "done", exit_code: 143 });
  });

  test("a prompt that nothing reads is merely quiet", async () => {
    const { run } = await start(target);
    expect(await run("printf 'Password: '; sleep .4")).toMatchObject({ status: "done", exit_code: 0 });
  });
});

describe.concurrent.each(REMOTE_BACKENDS)("on $backend", (target) => {
  test("where no reader can be seen, an unchanged prompt counts as waiting for input", async () => {
    const { run, interrupt } = await start(target);
    expect(await run("printf 'Password: '; sleep 60")).toMatchObject({ status: "waiting_input" });
    expect(await interrupt()).toMatchObject({ exit_code: 130 });
  });
});

withSharedTerminal(BACKENDS, (terminalOf) => {
  test.each([
    "sleep .4 | cat",
    "cat < <(sleep .4)",
    "i=0; while ((i++ < 50000)); do :; done",
    `${NODE} -e 'setTimeout(() => {}, 400)'`,
  ])("%s is merely quiet", async (command) => {
    const { run } = await terminalOf();
    expect(await run(command)).toMatchObject({ status: "done", exit_code: 0 });
  });
});

describe.concurrent.each(BACKENDS)("on $backend", (target) => {
  test.each(
    [
      ["cat | sort", ""],
      ["echo first; read -n1 -p 'Go? '", "Go? "],
      ["read -t 60 -p 'Soon: '", "Soon: "],
      ["sleep .3; select v in a; do :; done", "#? "],
      ["echo | (printf 'tty> '; head -1 /dev/tty)", "tty> "],
      [`${NODE} -e 'require("fs").createReadStream("/dev/tty").resume()'`, ""],
    ].filter(([, prompt]) => prompt || target.isLocal),
  )("%s waits for input", async (command, prompt) => {
    const { run, read } = await start(target);
    expect(await run(command)).toMatchObject({ status: "waiting_input", prompt });
    expect(await read()).toMatchObject(asks(prompt));
  });
});
