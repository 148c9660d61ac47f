import { spawnSync } from "node:child_process";
import { describe, expect, test } from "vitest";
import { shared } from "../../support/cleanup.js";
import { outerTerminal } from "../../support/daemon/outer-terminal.js";
import { lacksSandbox } from "../../support/daemon/setups.js";
import { MAIN, site } from "../../support/daemon/site.js";
import { lacks } from "../../support/programs.js";

const where = shared(() => site());

/** The script reaches bash through a pipe, as in many CI runners. */
function outputOf(script) {
  const { workspace: cwd, env } = where();
  const input = `w() { "${process.execPath}" "${MAIN}" wrap "$@"; }\n${script}\n`;
  return spawnSync("sh", ["-c", "cat | bash"], { cwd, env, input, encoding: "utf8", timeout: 60_000 }).stdout;
}

describe.skipIf(lacksSandbox())("the caller's stdin", () => {
  test.each([
    ["a file", "echo kept > ../file; w sh -c 'echo changed > /dev/stdin' < ../file; cat ../file"],
    ["a folder", "mkdir ../folder; w touch /dev/stdin/new < ../folder; ls ../folder; echo kept"],
    ["the shell's own script", "w sh -c 'exec 3<&0; echo echo injected | dd of=/dev/fd/3 oflag=nonblock'\necho kept"],
  ])("cannot be written to, as %s", (_kind, script) => {
    expect(outputOf(script)).toBe("kept\n");
  });

  test.each([
    ["a pipe", "seq 200000 | reader"],
    ["a file", "seq 200000 > ../numbers; reader < ../numbers"],
  ])("is consumed only as far as the program reads, as %s", (_kind, line) => {
    const reader = "reader() { w true; w head -c 100001; w sh -c 'read -r a; echo $a'; w head -c 5; w cat; }";
    expect(outputOf(`${reader}; ${line} | cmp - <(seq 200000) && echo same`)).toBe("same\n");
  });

  test.skipIf(lacks("tmux"))("keeps none of the terminal's answers to the program", async () => {
    const terminal = await outerTerminal(where());
    const asker = String.raw`sh -c 'stty -echo; yes "$(printf "\033[c")" | head -n 3000'`;
    terminal.enter(`$W ${asker}; clear; echo type; read -r line; echo "got <$line>"`);
    await terminal.shows(/^type/);
    terminal.enter("mine");
    expect((await terminal.shows(/got <(.*)>/s))[1]).toBe("mine");
  });

  test("need not end before the program does", () => {
    expect(outputOf("mkfifo ../idle; w echo done 0<> ../idle")).toBe("done\n");
  });
});
