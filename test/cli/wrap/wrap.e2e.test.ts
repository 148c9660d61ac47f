import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { chmodSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { describe, expect, test } from "vitest";
import { shared } from "../../support/cleanup.js";
import { eventually, stopDaemon } from "../../support/daemon/human.js";
import { outerTerminal } from "../../support/daemon/outer-terminal.js";
import { inEachSetup, lacksSandbox } from "../../support/daemon/setups.js";
import { site, transcript } from "../../support/daemon/site.js";
import { lacks } from "../../support/programs.js";

const FILES = {
  "modes.sh": String.raw`stty raw -echo; printf '\033[?1049h\033[?25l\033[?1;1002;1006h\033=\033[3;9r\033[31mon'; head -c 1; kill -KILL $$`,
  "polls.js": "process.stdin.once('data', (line) => { console.log('got ' + line); process.exit(); });",
  "size.sh": "trap 'stty size' WINCH; stty size; while :; do sleep 0.05; done",
  "traps.sh": "trap 'echo caught; exit 7' $1; echo ready; while :; do sleep 0.05; done",
  "hangs-up.sh": "trap 'echo > hung-up; exit' HUP; echo ready; while :; do sleep 0.05; done",
  "no-interpreter": "#!/no/such/interpreter\n",
  "not-executable": "",
};
const where = shared(() => site({ files: FILES }));

async function started(...argv) {
  const child = where().start(["wrap", ...argv]);
  const output = transcript();
  child.stdout.on("data", output.add);
  await output.next(/ready/);
  return { child, output };
}

describe.skipIf(lacksSandbox())("on pipes", () => {
  test("bytes pass unchanged, and stdout and stderr stay apart", async () => {
    const bytes = randomBytes(1_000_000);
    const child = where().start(["wrap", "--", "sh", "-c", "cat; echo apart >&2; exit 3"]);
    child.stdin.end(bytes);
    const [stdout, stderr, [code]] = await Promise.all([
      buffer(child.stdout),
      buffer(child.stderr),
      once(child, "close"),
    ]);
    expect({ isSame: stdout.equals(bytes), stderr: String(stderr), code }).toEqual({
      isSame: true,
      stderr: "apart\n",
      code: 3,
    });
  });

  test("the program gets blocking pipes, and no other descriptor", async () => {
    const script = "import os; print([os.get_blocking(fd) for fd in (0, 1, 2)], sorted(os.listdir('/proc/self/fd')))";
    // The fourth is the listing's own.
    expect((await where().cli(["wrap", "python3", "-c", script])).stdout).toBe(
      "[True, True, True] ['0', '1', '2', '3']\n",
    );
  });

  test.each([
    [127, "no-such-program"],
    [127, "./no-interpreter"],
    [126, "./not-executable"],
    [125, "--workspace /no/such/folder true"],
    [125, "--profile unknown true"],
    [2, "--no-such-flag true"],
  ])("the exit code is %i for wrap %s", async (code, line) => {
    chmodSync(join(where().workspace, "no-interpreter"), 0o755);
    expect(await where().cli(["wrap", ...line.split(" ")])).toEqual({
      code,
      stdout: "",
      stderr: expect.stringMatching(/\w/),
    });
  });

  test.each([
    ["kill -TERM $$", [null, "SIGTERM"]],
    ["kill -KILL $$", [null, "SIGKILL"]],
    ["kill -PIPE $$", [null, "SIGPIPE"]],
    ["exit 143", [143, null]],
  ])("it ends as the program does after %s", async (script, end) => {
    expect(await once(where().start(["wrap", "sh", "-c", script]), "exit")).toEqual(end);
  });

  test.each(["INT", "TERM", "HUP", "USR1"])("SIG%s reaches the program's handler", async (name) => {
    const { child, output } = await started("sh", "traps.sh", name);
    child.kill(`SIG${name}`);
    expect(await once(child, "close")).toEqual([7, null]);
    expect(output.all()).toContain("caught");
  });

  test("nothing of the agent outlives a killed wrap", async () => {
    const { child } = await started("sh", "-c", "trap '' HUP TERM; setsid sleep 600 & echo ready; wait");
    child.kill("SIGKILL");
    // The pipes close with the last process that has them.
    expect(await once(child, "close")).toEqual([null, "SIGKILL"]);
  });
});

inEachSetup(({ open }) => {
  test("the program runs on a PTY of its own, where Ctrl+Z stops it", async () => {
    const own = open();
    const { spawnfile, spawnargs } = own.start(["--version"]);
    const shell = own.atKeyboard(["--norc"], { command: "bash", prefix: [] });
    shell.type(
      `${spawnfile} ${spawnargs.slice(1, -1).join(" ")} wrap sh -c 'test -t 0 && echo is$((1+1)); read a; exit $a'\r`,
    );
    await shell.next(/is2/);
    shell.type("\x1a");
    await shell.next(/Stopped/);
    shell.type("fg; echo code $?\r");
    await shell.next(/exit \$a/);
    shell.type("9\r");
    expect((await shell.next(/code (\d+)/))[1]).toBe("9");
  });
});

describe.skipIf(lacksSandbox() || lacks("tmux"))("in a terminal", () => {
  const open = () => outerTerminal(where());

  test("the program has the caller's modes and size, and follows a resize", async () => {
    const terminal = await open();
    terminal.enter(`stty erase ^H -ixon; [ "$(stty -g)" = "$($W stty -g)" ] && $W sh size.sh`);
    await terminal.shows(/^24 80$/m);
    terminal.resize(100, 30);
    await terminal.shows(/^30 100$/m);
    terminal.press("C-c");
    await terminal.prompts(130);
  });

  test("output is complete at exit, and a bare LF stays bare", async () => {
    const terminal = await open();
    terminal.enter(String.raw`$W sh -c 'seq 50000; stty -opost; printf "a\nb\r\n"'`);
    await terminal.shows(/49999\n50000\na\n b\n\[0\]\$$/);
  });

  test("a large paste arrives whole", async () => {
    const terminal = await open();
    const text = randomBytes(150_000).toString("hex");
    terminal.enter(`$W sh -c 'stty raw -echo; echo is$((1+1)); head -c ${text.length} > pasted'`);
    await terminal.shows(/is2/);
    writeFileSync(join(where().root, "clipboard"), text);
    terminal.tmux("load-buffer", join(where().root, "clipboard"), ";", "paste-buffer");
    await terminal.prompts(0);
    expect(readFileSync(join(where().workspace, "pasted"), "utf8") === text).toBe(true);
  });

  test("Ctrl+C ends a script's loop too", async () => {
    const terminal = await open();
    terminal.enter(`bash -c "for n in 1 2; do $W sh -c 'echo is\\$((1+1)); exec cat'; done"`);
    await terminal.shows(/is2/);
    terminal.press("C-c");
    await terminal.prompts(130);
  });

  test("Ctrl+Z, bg and fg work, and a read in the background stops the job", async () => {
    const terminal = await open();
    terminal.enter("$W sh -c 'echo is$((1+1)); exec sed s/a/b/'");
    await terminal.shows(/is2/);
    terminal.press("C-z");
    await terminal.prompts(148);
    terminal.enter("clear; bg; wait %1; jobs -l");
    await terminal.shows(/Stopped \(tty input\)/);
    terminal.enter("fg");
    terminal.enter("aaa");
    await terminal.shows(/^baa$/m);
    terminal.press("C-d");
    await terminal.prompts(0);
  });

  test("a program that stops itself with SIGSTOP gives the shell back", async () => {
    const terminal = await open();
    terminal.enter("$W sh -c 'kill -STOP $$; exit 4'");
    await terminal.prompts(148);
    terminal.enter("fg");
    await terminal.prompts(4);
  });

  test("Ctrl+Z does not hang it where no shell could continue it", async () => {
    const terminal = await open();
    terminal.enter("exec $W sh -c 'echo is$((1+1)); exec sed s/a/b/'");
    await terminal.shows(/is2/);
    terminal.press("C-z");
    terminal.enter("aaa");
    await terminal.shows(/^baa$/m);
  });

  test("a wrapped shell has job control of its own", async () => {
    const terminal = await open();
    terminal.enter("$W env PS1='in> ' bash --norc");
    await terminal.shows(/^in>$/m);
    terminal.enter("sh -c 'echo is$((1+1)); exec sed s/a/b/'");
    await terminal.shows(/is2/);
    terminal.press("C-z");
    await terminal.shows(/Stopped.*\nin>$/);
    terminal.enter("fg; exit 8");
    await terminal.shows(/exit 8\nsh -c/);
    terminal.enter("aaa");
    await terminal.shows(/^baa$/m);
    terminal.press("C-d");
    await terminal.prompts(8);
  });

  test("kill ends a stopped job", async () => {
    const terminal = await open();
    terminal.enter("$W sh traps.sh TERM");
    await terminal.shows(/ready/);
    terminal.press("C-z");
    await terminal.prompts(148);
    terminal.enter("kill %1");
    await terminal.shows(/caught.*Exit 7/s);
  });

  test("a file and a second terminal each get their own stream", async () => {
    const [terminal, other] = await Promise.all([open(), open()]);
    const script = "test -t 2 && echo is$((1+1)) >&2; echo filed";
    terminal.enter(`$W sh -c '${script}' > file 2> ${other.format("#{pane_tty}")}; cat file`);
    await Promise.all([terminal.shows(/^filed$/m), other.shows(/is2/)]);
    expect(terminal.screen()).not.toContain("is2");
  });

  test("with &, the shell keeps its keys until fg", async () => {
    const terminal = await open();
    terminal.enter("$W sh -c 'echo is$((1+1)); until [ -e go ]; do sleep 0.05; done; read a; exit $a' &");
    await terminal.shows(/is2/);
    terminal.enter("echo is$((1+2)); touch go; fg");
    await terminal.shows(/is3/);
    terminal.enter("5");
    await terminal.prompts(5);
  });

  test("a slow reader gets every byte of a pipeline, in order", async () => {
    const terminal = await open();
    const script = "sh -c 'cat /bin/bash; for n in $(seq 200); do echo $n; echo $n >&2; done' 2>&1";
    terminal.enter(`$W ${script} | (sleep 0.3; cat) | cmp - <(${script}) && echo is$((1+1))`);
    await terminal.shows(/is2/);
  });

  test("head ends it quietly, and a pager keeps the keyboard", async () => {
    const terminal = await open();
    terminal.enter(`clear; $W yes | head -1; echo "\${PIPESTATUS[0]}"`);
    await terminal.shows(/^y\n141\n\[0\]\$$/);
    terminal.enter("$W sh -c 'seq 100; until [ -e paged ]; do sleep 0.05; done' | less");
    await terminal.shows(/^23\n:$/m);
    terminal.type("j");
    await terminal.shows(/^24\n:$/m);
    writeFileSync(join(where().workspace, "paged"), "");
    terminal.type("G");
    await terminal.shows(/100\n\(END\)/);
    terminal.type("q");
    await terminal.prompts(0);
  });

  test.each([
    ["reads its input", "$W sed 's/^/got /;q' | cat"],
    ["polls its input", "$W node polls.js | cat"],
    ["opens /dev/tty", "echo | $W sed 's/^/got /;q' /dev/tty"],
  ])("in a pipeline, a program that %s gets the keyboard", async (_, line) => {
    const terminal = await open();
    terminal.enter(`echo is$((1+1)); ${line}`);
    await terminal.shows(/is2/);
    terminal.enter("this");
    await terminal.shows(/^got this\n+\[0\]\$$/m);
  });

  test("closing the terminal hangs up on the program", async () => {
    const terminal = await open();
    terminal.enter("$W sh hangs-up.sh");
    await terminal.shows(/ready/);
    terminal.close();
    await eventually(() => where().has("hung-up")).toBe(true);
  });

  test.each([
    ["is killed", 137, (terminal) => terminal.type("k")],
    ["has its daemon stopped", 125, (_, own) => stopDaemon(own)],
    ["loses its daemon", 125, (_, own) => stopDaemon(own, "SIGKILL")],
  ])("the terminal is sane after the agent %s with its modes on", async (_, code, end) => {
    const own = site({ files: FILES });
    const terminal = await outerTerminal(own);
    const modes = terminal.modes();
    // Under sh, since bash puts the modes back by itself after a job that was killed.
    terminal.enter(`W=$W sh -c 'before=$(stty -g); $W sh modes.sh; echo code $?; [ "$before" = "$(stty -g)" ]'`);
    await terminal.shows(/^on$/);
    await end(terminal, own);
    await terminal.shows(new RegExp(String.raw`code ${code}\n\[0\]\$$`));
    expect(terminal.modes()).toBe(modes);
  });

  test("a freeze is not taken for the program's own stop", async () => {
    const own = site();
    const terminal = await outerTerminal(own);
    terminal.enter("$W sh -c 'echo is$((1+1)); read a; exit $a'");
    await terminal.shows(/is2/);
    await own.cli(["freeze"]);
    await own.cli(["status"]);
    await own.cli(["thaw"]);
    terminal.enter("6");
    await terminal.prompts(6);
  });
});
