import { describe, expect, test } from "vitest";
import { soakSize } from "../../support/soak.js";
import { done, numbers, SHELLS, start, withSharedTerminal } from "../../support/terminal-harness.js";

const long = "x".repeat(6000);
const HUGE = soakSize(10_000, 100_000);

/** A command, its output, its exit code, and the shells to run it in (by default, all). */
const COMMANDS = [
  ["echo hi", "hi"],
  ["true", ""],
  ["", ""],
  ["test -e absent", "", 1],
  ["# only a comment", ""],
  ["echo a # and a comment", "a"],
  ["(exit 255)", "", 255],
  ["sh -c 'kill -KILL $$' 2>/dev/null", expect.any(String), 137],
  ["printf 'no newline'", "no newline"],
  ["printf 'a\\n\\n\\nb\\n\\n'", "a\n\n\nb\n"],
  ["printf '  a  \\tb \\n'", "  a  \tb "],
  ["echo out; echo err >&2", "out\nerr"],
  ["cat > h <<'H'\na $b\nH\ncat h; (exit 4)", "a $b", 4],
  ["cat <<-H\n\tone\n\tH", "one"],
  ["cat <<H\nexit\n__pg\nH", "exit\n__pg"],
  ["for i in 1 2\ndo\n\techo $i\ndone\n\n", "1\n2"],
  ["echo a \\\n  b", "a b"],
  ["echo 'a\tb'", "a\tb"],
  ["printf %s '\x01\x03\x04\x15\x1b[201~\r\x7f' | od -An -tx1", " 01 03 04 15 1b 5b 32 30 31 7e 0d 7f"],
  [`v=${long}; echo \${#v}`, "6000"],
  [`v='${"é ".repeat(HUGE)}'; printf %s "$v" | wc -c`, `${3 * HUGE}`],
  [`echo "go!now" 'a!b' !! "it's!"`, "go!now a!b !! it's!"],
  ["^a^b 2>/dev/null", expect.any(String), 127],
  ["-x 2>/dev/null", expect.any(String), 127],
  ["echo ñ 日本語 🙂 e\u0301", "ñ 日本語 🙂 e\u0301"],
  ["printf '\\303'; sleep .3; printf '\\261\\n'", "ñ"],
  ["printf '\\033[3'; sleep .1; printf '1mred\\033[0m\\n'", "red"],
  ["printf 'a\\377b\\n'", "a\uFFFDb"],
  ["for i in $(seq 500); do printf '\\rstep %d' $i; done; echo", "step 500"],
  ["seq 60000 | while read i; do printf '\\rstep %d' $i; done; echo", "step 60000", 0, ["bash"]],
  ["printf 'a 1\\nb 1\\n\\033[2Aa 2\\n\\033[Kb 2\\n'", "a 2\nb 2"],
  ["printf '%0200d\\n' 7", `${"0".repeat(199)}7`],
  ["seq 1500", numbers(1, 1500)],
  ["echo gone; clear; echo kept", "kept"],
  ["printf 'a\\n\\033[?1049hscreen\\033[?1049lb\\n'", "a\nb"],
  ["printf '\\033[?1049hleft up'", ""],
  ["read -rsd R -t 30 -p $'\\e[6n' p; echo rc=$?", "rc=0", 0, ["bash"]],
  [
    "seq 100000 >/dev/tty | :; clear; read -rsd R -t 30 -p $'\\e[3;5H\\e[6n' p; echo ${p#*[} >pos; cat pos",
    expect.stringContaining("3;5"),
    0,
    ["bash"],
  ],
  ["read -rsd c -t 30 $'p?\\e[c'; echo rc=$?", "rc=0", 0, ["zsh"]],
  ["printf '\\033[6n\\033[c'; sleep .2", expect.any(String)],
  ["printf '\\033]133;D;0\\007\\033]7717;0;D1;0;/0\\007'; sleep .05; echo after; false", "after", 1],
  ["set -e; false && true", "", 1, ["bash"]],
  ["echo $PTYGATE_TERMINAL $TERM; test -t 0 && test -t 1", "t1 xterm-256color"],
  ...["echo 'open", 'echo "open', "echo $(", "if true; then", "echo )", "fi"].map((text) => [
    text,
    expect.stringMatching(/error|unexpected|unmatched/i),
    expect.toSatisfy((code) => code > 0),
  ]),
  ["echo a\\", expect.stringMatching(/^a/)],
];

/**
 * What a command can do to its shell, after which the next must still be exact. A local shell gets each alone. To save
 * logins a remote shell gets a row's in turn, so those of one row must not undo each other.
 */
const DISRUPTIONS = [
  ["PS1='(env) > '; PROMPT_COMMAND=:", "unalias -a", "set -u", "stty -echo"],
  ['PS1="(venv) $PS1"', "set -e", "trap 'echo caught' INT", "stty raw"],
  ["unset PS0 PS1 PS2 PROMPT_COMMAND precmd_functions preexec_functions", "set -a", "stty raw; stty -raw"],
  ["export PS1", "set -o vi", "clear", "exec 3>&1 9>&1", "stty -icanon min 0 time 0"],
  ["reset", "printf() { :; }; read() { :; }", "mkdir gone; cd gone; rmdir ../gone", "stty -icrnl -opost", "umask 777"],
  ["set -f; set -C; IFS=:", "stty cols 10", "PATH=/nowhere"],
  ["alias eval=false read=false printf=false set=false builtin=false command=false", "exec 2>errors"],
];

withSharedTerminal(SHELLS, (terminalOf, { shell }) => {
  const rows = COMMANDS.filter(([, , , only]) => only?.includes(shell) ?? true);

  test.each(rows.map(([command, ...rest]) => [JSON.stringify(command.slice(0, 60)), command, ...rest]))(
    "runs %s",
    async (_, command, output, exitCode) => {
      const { run, type } = await terminalOf();
      expect(await run(command)).toMatchObject(done(output, exitCode));
      expect(await type("{ echo typed; }\r")).toMatchObject(done("typed"));
      expect(await run("echo ok")).toMatchObject(done("ok"));
    },
  );
});

describe.concurrent.each(SHELLS)("$shell on $backend", (target) => {
  const rows = target.isLocal ? DISRUPTIONS.flat().map((command) => [command]) : DISRUPTIONS;

  test.for(rows)("is still exact after %s", async (commands) => {
    const { run, type } = await start(target);
    for (const command of commands) {
      expect(await run(command), command).toMatchObject({ status: "done" });
      expect(await run("echo hi; false"), command).toMatchObject(done("hi", 1));
      expect(await type("echo typed; (exit 3)\r"), command).toMatchObject(done("typed", 3));
      expect(await run("echo ok"), command).toMatchObject(done("ok"));
    }
  });
});
