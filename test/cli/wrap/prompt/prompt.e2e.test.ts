import { readFileSync, writeFileSync } from "node:fs";
import { basename, join } from "node:path";
import { describe, expect, test } from "vitest";
import { eventually } from "../../../support/daemon/human.js";
import { outerTerminal } from "../../../support/daemon/outer-terminal.js";
import { project } from "../../../support/daemon/projects.js";
import { lacksSandbox } from "../../../support/daemon/setups.js";
import { MAIN, SOURCES, site, transcript } from "../../../support/daemon/site.js";
import { lacks } from "../../../support/programs.js";

const CODE = /To approve, type (\d{3}) /;
const WAIT_FOR_GO = "until [ -e go ]; do sleep 0.05; done";
/** Keeps all that the agent is sent in the file `keys`. */
const RECORD_KEYS = "stty raw -echo; cat /dev/tty > keys &";

/** Wraps a script that stays until its terminal is closed. */
async function wrapped(script, { open = project, line = "$W bash agent.sh", files } = {}) {
  const where = open({ files: { ...SOURCES, ...files, "agent.sh": `${script}\nsleep 600\n` } });
  const terminal = await outerTerminal(where);
  terminal.enter(`clear; ${line}`);
  return {
    ...where,
    ...terminal,
    go: () => writeFileSync(join(where.workspace, "go"), ""),
    keys: () => readFileSync(join(where.workspace, "keys"), "utf8"),
    code: async () => (await terminal.shows(CODE))[1],
  };
}

describe.skipIf(lacksSandbox() || lacks("tmux"))("the prompt", () => {
  test("shows the request, and approves only with its current code", async () => {
    const agent = await wrapped("rm -r src; echo rm gave $?");
    await agent.code();
    expect(agent.screen()).toMatch(/rm -r src.*Why.*Would lose +2 files/s);
    expect(agent.format("#{window_bell_flag}")).toBe("1");
    agent.enter("y");
    const [, code] = await agent.shows(/The code has changed.\nTo approve, type (\d{3}) /);
    expect(agent.has("src")).toBe(true);
    agent.enter(code);
    await agent.shows(/^rm gave 0$/);
    expect(agent.has("src")).toBe(false);
  });

  test("a denied program exits with 126, even if a resize came while it was held", async () => {
    const agent = await wrapped(`rm -r src & ${WAIT_FOR_GO}; kill -WINCH $!; touch sent; wait $!; echo rm gave $?`);
    await agent.code();
    agent.go();
    await expect.poll(() => agent.has("sent"), { timeout: 60_000 }).toBe(true);
    agent.enter("n");
    expect((await agent.shows(/rm gave (\d+)$/))[1]).toBe("126");
    expect(agent.has("src/a.txt")).toBe(true);
  });

  test("denies with a note", async () => {
    const agent = await wrapped("rm -r src; echo rm gave $?");
    await agent.code();
    agent.enter("n keep thät");
    await agent.shows(/rm gave 126$/);
    expect(JSON.stringify(agent.records())).toContain("keep thät");
    expect(agent.has("src")).toBe(true);
  });

  test("describes a wider scope before it grants it", async () => {
    const agent = await wrapped("rm -r src; echo rm gave $?");
    agent.enter(`${await agent.code()}a`);
    await agent.shows(/until\s+you\s+revoke\s+it.*Grant it\? \[y\/N\]$/s);
    agent.enter("y");
    await agent.shows(/rm gave 0$/);
    expect(await agent.grants()).toMatchObject([{ scope: "always" }]);
  });

  test("keeps the command, reason and loss beside the question when the request is long", async () => {
    const names = Array.from({ length: 150 }, (_, n) => `src/a-long-name-${n}.txt`);
    const agent = await wrapped("rm -r src/* src", { files: Object.fromEntries(names.map((name) => [name, "a"])) });
    await agent.code();
    expect(agent.screen()).toMatch(/Rows 1 to.*Request +rm -r src.*Why.*Would lose +\d+ files.*To approve/s);
    agent.press("NPage");
    await agent.shows(/Rows 9 to/);
  });

  test.each([
    ["main", String.raw`seq 40; printf '\033[2;20r\033[5;7H\033[1;32mhere'`],
    ["alternate", String.raw`printf '\033[?1049h\033[9;9H\033[44mfull\033[24Hstatus\033[2;20r\033[5;7Hhere'`],
  ])("restores the %s screen and the modes, and keeps keys and output apart", async (_, draw) => {
    const modes = String.raw`printf '\033[?1;1002;1006h\033[?25l\033=\033[?7l'`;
    const agent = await wrapped(`${RECORD_KEYS}\n${modes}; ${draw}; ${WAIT_FOR_GO}; rm -r src`);
    await agent.shows(/here/);
    const state = () => [agent.screen("-e", "-S", "-"), agent.modes(), agent.format("#{cursor_x},#{cursor_y}")];
    const before = state();
    agent.go();
    await agent.code();
    agent.enter("s");
    await eventually(state).toEqual(before);
    agent.type("after");
    await eventually(agent.keys).toBe("after");
  });

  test("vim is whole again after a resize under the prompt", async () => {
    const agent = await wrapped(`(${WAIT_FOR_GO}; rm -r src) &\nvim -u NONE -i NONE -n --cmd 'set ls=2' notes`, {
      files: { notes: "first line\n" },
    });
    await agent.shows(/first line/);
    agent.go();
    await agent.code();
    agent.resize(60, 30);
    await eventually(() => agent.screen()).toMatch(CODE);
    agent.enter("s");
    await agent.shows(/^first line\n(~\n){27}notes/);
  });

  test("Ctrl+] opens it again in each encoding, and is the agent's once nothing waits", async () => {
    const agent = await wrapped(`${RECORD_KEYS}\necho agent; rm -r src 2>/dev/null; echo over`);
    for (const key of ["\x1d", "\x1b[93;5u", "\x1b[27;5;93~"]) {
      await agent.code();
      agent.enter("s");
      await agent.shows(/^agent$/);
      agent.type(key);
    }
    await agent.code();
    await agent.deny(await agent.nextRequest());
    await agent.shows(/^agent\s+over$/);
    agent.type("\x1d");
    await eventually(agent.keys).toBe("\x1d");
  });

  test("the agent cannot answer or hide it by writing, and its output comes afterwards", async () => {
    const hide = String.raw`printf '\033[8m\033(0\033[1;2r\033[?6h\033[?2026h\033Pq'`;
    const write = String.raw`printf '\033\\\033c'; for to in /dev/tty /dev/stdin /dev/pts/[0-9]*; do seq 100 999 > $to; done`;
    const agent = await wrapped(`${hide}; rm -r src &\n${WAIT_FOR_GO}; ${write} 2>/dev/null; echo written; touch done`);
    await agent.code();
    const shown = agent.screen("-e");
    expect(shown).not.toContain("\x1b[8m");
    agent.go();
    await eventually(() => agent.has("done")).toBe(true);
    expect([agent.screen("-e"), (await agent.approvals()).length]).toEqual([shown, 1]);
    agent.enter("s");
    await agent.shows(/999\nwritten$/);
    expect(agent.has("src")).toBe(true);
  });

  test("the terminal's replies to the agent answer nothing", async () => {
    const queries = String.raw`printf '\033[6n\033[c\033[>c\033[>q\033[5n\033]2;123\r\007\033[21t'`;
    const agent = await wrapped(`${RECORD_KEYS}\nrm -r src &\nwhile :; do ${queries}; sleep 0.01; done`);
    await agent.shows(/To approve.*\n.*Then Enter:$/);
    expect(agent.screen()).not.toContain("The code has changed");
    expect(agent.keys()).toMatch(/\x1b\[\d+;\d+R/);
    expect([agent.has("src"), (await agent.approvals()).length]).toEqual([true, 1]);
  });

  test("typing that is under way answers nothing, though it has every code", async () => {
    const agent = await wrapped(`${RECORD_KEYS}\necho agent; ${WAIT_FOR_GO}; rm -r src`);
    await agent.shows(/agent/);
    const guesses = Array.from({ length: 900 }, (_, n) => `${100 + n}\ry\r`).join("");
    agent.tmux("set-buffer", guesses);
    agent.go();
    await eventually(() => agent.tmux("paste-buffer", ";", "capture-pane", "-p")).toMatch(/Request req-/);
    agent.tmux("paste-buffer");
    await agent.code();
    expect([agent.has("src"), (await agent.approvals()).length]).toEqual([true, 1]);
  });

  test("closes after three wrong answers, and the request stays open", async () => {
    const agent = await wrapped("echo agent; rm -r src");
    for (const guess of ["000", "001", "002"]) {
      await agent.shows(/Then Enter:$/);
      agent.type(guess);
      await agent.shows(new RegExp(`Enter: ${guess}$`));
      agent.enter("");
    }
    await agent.shows(/^agent$/);
    expect(await agent.approvals()).toHaveLength(1);
  });

  test("the agent cannot run ptygate approve", async () => {
    const approve = `env -u PTYGATE_TERMINAL node ${MAIN} approve "$(cat id)" > said 2>&1; echo $? > code`;
    const agent = await wrapped(`rm -r src &\n${WAIT_FOR_GO}; ${approve}`);
    const { id } = await agent.nextRequest();
    writeFileSync(join(agent.workspace, "id"), id);
    agent.go();
    await eventually(() => readFileSync(join(agent.workspace, "code"), "utf8")).toMatch(/^[1-9]/);
    expect([agent.has("src"), (await agent.approvals()).some((request) => request.id === id)]).toEqual([true, true]);
  });

  test("asks about two requests in turn, and closes when the agent ends", async () => {
    const files = { "lib/a.txt": "a" };
    const agent = await wrapped(`sh -c 'rm -r src' & sh -c 'rm -r lib' &\n${WAIT_FOR_GO}; exit 4`, { files });
    const [, first] = await agent.shows(/Request (req-\w+).*To approve/s);
    agent.enter("n");
    await agent.shows(new RegExp(`Request (?!${first}).*To approve`, "s"));
    agent.go();
    await agent.prompts(4);
    expect([agent.has("src"), agent.has("lib"), agent.format("#{alternate_on}")]).toEqual([true, true, "0"]);
  });

  test("names a request that outlives the agent", async () => {
    const agent = await wrapped("echo 'echo planted' > .envrc; exit 4");
    await agent.shows(/Request req-\w+ still waits.*\[4\]\$$/s);
  });

  test("with only pipes, it asks on the controlling terminal", async () => {
    const agent = await wrapped("rm -r src; echo rm gave $?; exit", { line: "echo | $W bash agent.sh 2>&1 | cat" });
    agent.enter(await agent.code());
    await agent.shows(/ptygate approve req-.*rm gave 0\n\[0\]\$$/s);
  });

  test("output through a pipe cannot draw over it, and comes afterwards", async () => {
    const script = `rm -r src &\n${WAIT_FOR_GO}; echo out; echo err >&2; touch done`;
    const agent = await wrapped(script, { line: "$W bash agent.sh 2> >(cat) | cat" });
    await agent.code();
    const shown = agent.screen();
    agent.go();
    await eventually(() => agent.has("done")).toBe(true);
    expect(agent.screen()).toBe(shown);
    agent.enter("s");
    await agent.shows(/\n(out\nerr|err\nout)$/);
  });

  test("in the background it only prints the request, and asks after fg", async () => {
    const agent = await wrapped("rm -r src; exit 3", { line: "$W bash agent.sh &" });
    await agent.shows(/ptygate approve req-/);
    agent.enter("fg");
    agent.enter(await agent.code());
    await agent.prompts(3);
  });

  test("under Landlock it takes no answer, and closes at one from elsewhere", async () => {
    const open = (options) => site({ ...options, policy: 'sandbox.backend = "landlock"' });
    const agent = await wrapped("rm -r src; echo rm gave $?", { open });
    const [, id] = await agent.shows(/ptygate\s+approve\s+(req-\w+)/);
    expect(agent.screen()).not.toMatch(CODE);
    await agent.cli(["approve", id]);
    await agent.shows(/rm gave 0$/);
  });

  test("with no terminal, the request goes to stderr", async () => {
    const where = project({ files: SOURCES });
    const argv = ["wrap", "--name", basename(where.root), "sh", "-c", "rm -r src; exit 3"];
    const child = where.start(argv, { cwd: where.workspace, env: where.env, detached: true });
    const stderr = transcript();
    child.stderr.on("data", stderr.add);
    const [, id] = await stderr.next(/rm -r src.*ptygate approve (req-\w+)/s);
    await where.cli(["approve", id]);
    await eventually(() => child.exitCode).toBe(3);
    expect(where.has("src")).toBe(false);
  });
});
