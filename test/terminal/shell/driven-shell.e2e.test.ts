import { mkdirSync, readdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { interpretationOf } from "../../../src/policy/input-interpretation.js";
import { soakSize } from "../../support/soak.js";
import {
  BACKENDS,
  done,
  EACH_ONCE,
  LOCAL_SHELLS,
  RC,
  SHELL_NAMES,
  SHELLS,
  start,
  withSharedTerminal,
} from "../../support/terminal-harness.js";

const failure = (code, message) => ({ code, message: expect.stringMatching(message) });

async function expectNoEndMark({ run, type }, show) {
  const command = `${show}; sleep .05; echo last; (exit 3)`;
  expect(await run(command)).toMatchObject(done(expect.stringMatching(/last$/m), 3));
  expect(await type(`${command}\r`)).toMatchObject(done(expect.stringMatching(/last$/m), 3));
}

withSharedTerminal(SHELLS, (terminalOf) => {
  test("keeps variables, functions, aliases, the last status and the directory", async () => {
    const { run, terminal, home } = await terminalOf({ "sub/a": "" });
    const ends = [];
    const first = run("v=1; f() { echo f$v; }; alias a='echo alias'; cd sub; (exit 9)", {}, (end) => ends.push(end));
    expect(terminal).toMatchObject({ state: "running", command: expect.stringContaining("v=1") });
    expect(await first).toMatchObject({ ...done("", 9), cwd: join(home, "sub") });
    expect(terminal).toMatchObject({ state: "ready", command: undefined, cwd: join(home, "sub") });
    expect(await run("echo $?; f; a")).toMatchObject(done("9\nf1\nalias"));
    expect(ends).toEqual([{ exitCode: 9 }]);
  });

  test("Ctrl+C at any moment of a command leaves a shell that works", async () => {
    const { run, interrupt } = await terminalOf();
    const rounds = soakSize(12, 24);
    for (let round = 0; round < rounds; round++) {
      const running = run(["true", "env true", "sleep 600", "sleep .03"][round % 4]);
      for (let turn = 0; turn < (round * 192) / rounds; turn++) await new Promise(setImmediate);
      expect(await interrupt()).toMatchObject({ status: "done" });
      await running;
      expect(await run("echo ok")).toMatchObject(done("ok"));
    }
  });

  test.each([
    "set",
    "env",
    "alias",
    "typeset -f; typeset -p",
    'echo "$PS0$PS1$PS2"; printf %b "$PS0$PS1$PS2"',
    'cat "${HISTFILE%/*}"/* "$__ptygate_scripts"/*',
  ])("the output of %s is not mistaken for an end mark", async (show) => {
    await expectNoEndMark(await terminalOf(), show);
  });

  test.each(["read v", "v=$(read v; echo $v)", "(read v; echo $v >v); v=$(cat v)"])(
    "in %s the shell reads an answer, not a command",
    async (line) => {
      const { run, type, terminal } = await terminalOf();
      await run(`printf '> '; ${line}; echo "$v"`);
      expect(interpretationOf(terminal.reader())).toEqual({ shells: [], clients: [], unknown: true });
      expect(await type("a)b\r")).toMatchObject(done("a)b"));
    },
  );

  test("typing the trigger does not run the last command again", async () => {
    const { run, type, file } = await terminalOf();
    await run("echo once >> count");
    expect(await type("__pg\r")).toMatchObject({ status: "done" });
    expect(await run("echo ok")).toMatchObject(done("ok"));
    expect(file("count")).toBe("once\n");
  });

  test("a NUL in a command is refused", async () => {
    const { run } = await terminalOf();
    await expect(run("echo a\0b")).rejects.toMatchObject(failure("invalid", /NUL/));
    expect(await run("echo ok")).toMatchObject(done("ok"));
  });
});

describe.concurrent.each(SHELLS)("$shell on $backend", (target) => {
  // On a remote host, each shell is replaced and each replaces another, but not in every pair.
  const replacements = target.isLocal || target.shell === "bash" ? SHELL_NAMES : ["bash"];

  test.each(replacements)("is still driven after exec %s", async (other) => {
    const { run } = await start(target, { files: { ".zshrc": "" } });
    for (const round of [1, 2]) {
      expect(await run(`export v=${round}; exec ${other}`)).toMatchObject({ status: "done", exit_code: 0 });
      expect(await run("echo $v; false")).toMatchObject(done(`${round}`, 1));
    }
  });

  test("exec >file sends output there, and commands still end", async () => {
    const { run, file } = await start(target);
    await run("exec >log");
    expect(await run("echo hi; false")).toMatchObject(done("", 1));
    expect(file("log")).toContain("hi\n");
  });

  test("set -x traces the command and nothing of ptygate, and set -xv prints no end mark", async () => {
    const { run, type } = await start(target);
    await run("set -x");
    expect(await run("echo hi; false")).toMatchObject(done(expect.stringMatching(/^\+.*echo hi\nhi\n\+.*false$/), 1));
    expect(await type("echo hi\r")).toMatchObject(done(expect.stringMatching(/^\+.*echo hi\nhi$/)));
    await expectNoEndMark({ run, type }, "set -xv; true");
  });

  test("a program that knows the prompt, the environment and the terminal's files cannot forge an end", async () => {
    const forge = `
      const { readdirSync, readFileSync } = require("fs");
      const folder = require("path").dirname(process.env.HISTFILE);
      const files = readdirSync(folder).map((name) => readFileSync(folder + "/" + name));
      const words = new Set([process.argv, Object.values(process.env), files].join().match(/[0-9A-F]{16}/g));
      for (const nonce of words) for (const key of ["", ...words]) for (const mark of ["B" + key, "D" + key + "99999999999;0;/"])
        process.stdout.write("\\x1b]7717;" + nonce + ";" + mark + nonce + "\\x07");`;
    const { run } = await start(target, { files: { "forge.cjs": forge, [RC[target.shell]]: "set -a" } });
    const command = 'echo first; node forge.cjs "$__ptygate_nonce"; sleep .05; echo last; (exit 3)';
    expect(await run(command)).toMatchObject(done("first\nlast", 3));
  });
});

describe.concurrent.each(EACH_ONCE)("$shell on $backend", (target) => {
  test("a background job neither blocks the call nor dies, and its output can be awaited", async () => {
    const { run, read } = await start(target);
    const job = "(for i in $(seq 300); do sleep .2; echo tick; done) & echo up";
    expect(await run(job)).toMatchObject(done(expect.stringContaining("up")));
    expect(await read({}, { waitFor: ["^tick$"] })).toMatchObject({ status: "done", matched: "tick" });
    expect(await run("echo ok")).toMatchObject(done(expect.stringContaining("ok")));
  });

  test.each([
    ["set -eu; false", 1],
    ["exit 7", 7],
    ["sleep 60 & exit 7", 7],
    ["exec true", 0],
    ["kill -KILL $$", 137],
  ])("%s ends the shell with %d", async (command, exitCode) => {
    const { run, terminal, type } = await start(target);
    const ends = [];
    expect(await run(command, {}, (end) => ends.push(end))).toMatchObject({ status: "exited", exit_code: exitCode });
    expect([...ends, await terminal.ended]).toEqual([{ exitCode }, { exitCode }]);
    await expect(run("echo ok")).rejects.toMatchObject(failure("invalid", /has ended.*terminal_open/));
    await expect(type("x")).rejects.toMatchObject(failure("invalid", /has ended/));
  });

  test("a nested shell is a shell, also with the same arguments as the driven one", async () => {
    const { run, terminal } = await start(target);
    await run("exec bash");
    await run("bash");
    expect(interpretationOf(terminal.reader()).shells).toEqual(["bash"]);
  });
});

// These need a view of the processes, modes or files on this machine. docs/backends.md lists those limits.
describe.concurrent.each(LOCAL_SHELLS)("$shell on $backend", (target) => {
  test("reports a directory with odd characters, a symlink, a deleted one and not a false PWD", async () => {
    const { run, terminal, home } = await start(target);
    const odd = join(home, "a;b %d\n\x07\x1b]é'$(x)");
    mkdirSync(odd);
    expect(await run("cd a*")).toMatchObject({ ...done(""), cwd: odd });
    expect(await run("echo ok")).toMatchObject(done("ok"));
    expect(await run('rmdir "$PWD"')).toMatchObject({ ...done(""), cwd: odd });
    expect(terminal.cwd).toBe(odd);
    symlinkSync(home, join(home, "link"));
    expect(await run("cd ~/link")).toMatchObject({ cwd: join(home, "link") });
    await run("PWD=/tmp");
    expect(terminal.cwd).toBe(home);
  });

  test("a second command is refused while the first runs, and the first is read later", async () => {
    const { run, read, type, touch } = await start(target);
    const ends = [];
    // Until `go`, so that the output cannot be part of the result of typing.
    await run("head -1 >/dev/null; until test -e go; do sleep .02; done; echo one; (exit 2)", { waitMs: 0 }, (end) =>
      ends.push(end),
    );
    await expect(run("echo two")).rejects.toMatchObject(failure("busy", /"test".*head -1/));
    expect(await read()).toMatchObject({ status: "waiting_input" });
    await type("\r", { waitMs: 0 });
    touch("go");
    expect(await read()).toMatchObject(done("one", 2));
    expect(await read({}, { waitMs: 0 })).toMatchObject(done("", 2));
    expect(ends).toEqual([{ exitCode: 2 }]);
  });

  test("Ctrl+C ends a command with 130, and Ctrl+Z stops one that fg resumes", async () => {
    const { run, press, type } = await start(target);
    const sleeper = "sh -c 'echo up; exec sleep 60'";
    await run(sleeper, { waitFor: ["up"] });
    expect(await press(["ctrl+c"])).toMatchObject(done("", 130));
    await run("cat");
    expect(await press(["ctrl+z"])).toMatchObject({ status: "done", exit_code: 148 });
    expect(await run("fg")).toMatchObject({ status: "waiting_input" });
    expect(await type("again\r")).toMatchObject({ output: "again" });
    expect(await press(["ctrl+d"])).toMatchObject(done(""));
  });

  test("is still driven after exec, when plain lines were typed before it", async () => {
    const { run, type } = await start(target);
    await run("read v; exec bash");
    expect(await type("two words\r")).toMatchObject({ status: "done" });
    expect(await run("echo ok")).toMatchObject(done("ok"));
  });

  test("a nested shell is one long command, and is reported in the background of its programs", async () => {
    const { run, type, press, terminal } = await start(target);
    expect(await run("PS1='in$ ' bash --norc")).toMatchObject({ status: "waiting_input", prompt: "in$ " });
    expect(terminal.reader()).toEqual({ kind: "program", programs: [["bash", "--norc"]], shellBehind: false });
    expect(await type("echo nested\r")).toMatchObject({ status: "waiting_input", output: "nested" });
    await type("cat\r");
    expect(terminal.reader()).toEqual({ kind: "program", programs: [["cat"]], shellBehind: true });
    await press(["ctrl+d"]);
    expect(await type("exit 5\r")).toMatchObject({ status: "done", exit_code: 5 });
  });

  test("Ctrl+C recovers a shell whose hooks a typed line removed", async () => {
    const { run, type, interrupt } = await start(target);
    await type("unset PROMPT_COMMAND precmd_functions; PS1='bare> '\r");
    expect(await interrupt()).toMatchObject({ status: "done" });
    expect(await run("echo ok")).toMatchObject(done("ok"));
  });

  test("nothing of a command stays in the terminal's files", async () => {
    const { run, folder } = await start(target);
    const [own] = readdirSync(folder);
    const stored = () => readFileSync(join(folder, own, "command"), "utf8");
    for (const command of [`: ${"sesame ".repeat(9)}`, `: ${"sesame ".repeat(9000)}`, "exit # sesame sesame"]) {
      await run(command);
      expect(stored()).not.toContain("sesame");
    }
  });

  test("a command whose file is gone fails, and the last does not run in its place", async () => {
    const { run, folder, file } = await start(target);
    await run("echo once >> count");
    rmSync(join(folder, readdirSync(folder)[0], "command"));
    expect(await run("echo hi")).toMatchObject(done(expect.stringMatching(/nothing ran/), 126));
    expect(file("count")).toBe("once\n");
  });

  test("a subshell in the background is not a shell that could run unread input", async () => {
    const { run, terminal } = await start(target);
    await run("(sleep 60; true) & cat");
    expect(terminal.reader()).toEqual({ kind: "program", programs: [["cat"]], shellBehind: false });
  });
});

describe.concurrent.each(BACKENDS)("on $backend", (target) => {
  test.each([
    ["echo theme", "echo news"],
    ["echo theme", "printf news"],
    ["true", "printf news"],
  ])("a prompt hook that runs %s does not hide a background job's %s", async (theme, job) => {
    const rc = `PROMPT_COMMAND='${theme}; if test -e slow; then touch drawing; until test -e said; do sleep .02; done; fi'`;
    const { run, read } = await start(target, { files: { ".bashrc": rc } });
    await run(`touch slow; ( (until test -e drawing; do sleep .02; done; ${job}; touch said) & )`);
    await read({ view: "tail" }, { waitFor: ["news"] });
    await read({ view: "tail" }, { quietMs: 100 });
    expect(await read()).toMatchObject({ output: expect.stringContaining("news") });
  });

  test("a shell that ignores Ctrl+C refuses a command rather than join it to a half-typed line", async () => {
    const { run, type, has } = await start(target);
    await run("trap '' INT");
    await type("touch half");
    await expect(run("echo ok")).rejects.toMatchObject(failure("unavailable", /ignores Ctrl\+C/));
    expect(has("half")).toBe(false);
  });

  test("a command terminal takes no run", async () => {
    const { run, terminal } = await start(target, { request: { command: "cat" } });
    expect(terminal).toMatchObject({ isShell: false, state: "running", command: "cat" });
    await expect(run("echo hi")).rejects.toMatchObject(failure("invalid", /"cat" in place of a shell.*terminal_send/));
  });
});
