import { readdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { lacks } from "../../support/programs.js";
import { scratchFolder, writeFiles } from "../../support/scratch.js";
import { done, EACH_ONCE, LOCAL_BACKENDS, PLAIN_BACKENDS, RC, SHELLS, start } from "../../support/terminal-harness.js";

const failure = (code, message) => ({ code, message: expect.stringMatching(message) });

/** These can break the different way in which a remote shell starts, or receives its commands. */
const RC_FOR_ANY_HOST = [
  ["a plain one", ""],
  ["set -u and set -e", "set -eu"],
  ["an early return", "return"],
  ["a syntax error at its end", "if"],
  ["aliases over builtins", "alias read=false local=false printf=false export=false cat='cat -n'"],
  ["a read-only hook", "PROMPT_COMMAND=true; readonly PROMPT_COMMAND"],
  ["a read-only timeout", "readonly TMOUT=900"],
  ["a multiplexer that starts by itself", 'test -n "$TMUX" || exit; test -n "$STY" || exit'],
];

/** These change only the prompt or the line editor, which work alike on every host. */
const RC_FOR_PROMPT = [
  ["vi mode", "set -o vi"],
  ["a banner and a prompt of two lines", "echo Welcome; PS1='one\ntwo> '; RPROMPT=right"],
  ["a DEBUG trap that sets the title", `trap 'printf "\\033]0;title\\007"' DEBUG`],
  ["a theme that prints lines of its own", "top() { echo; pwd; }; PROMPT_COMMAND=top; precmd() { top; }"],
  ["the editing mode in the prompt", "set -o vi; bind 'set show-mode-in-prompt on'"],
  ["another use for Ctrl+J", `bind '"\\C-j": menu-complete'; bindkey '^J' down-line-or-history`],
  ["a pager and a timeout", "export PAGER=less GIT_PAGER=less; TMOUT=1"],
  [
    "a framework that redraws the prompt",
    'draw() { PS1="[$?] $(echo git)> "; printf "\\033]0;title\\007"; }; PROMPT_COMMAND=draw; precmd() { draw; }',
  ],
];

describe.concurrent.each(SHELLS)("$shell on $backend", (target) => {
  test.each([...RC_FOR_ANY_HOST, ...(target.isLocal ? RC_FOR_PROMPT : [])])(
    "loads the user's start-up file: %s",
    async (_, rest) => {
      const { run, type } = await start(target, { files: { [RC[target.shell]]: `alias mine='echo mine'\n${rest}\n` } });
      expect(await run("mine; echo $GIT_PAGER; false")).toMatchObject(done("mine\ncat", 1));
      expect(await type("mine\r")).toMatchObject(done("mine"));
      expect(await type("echo ${TMUX-none}\n")).toMatchObject(done("none"));
    },
  );

  test("the user's history is neither read nor written, whatever the start-up file says", async () => {
    const rc = `HISTFILE=~/history; HISTSIZE=50; SAVEHIST=50; PROMPT_COMMAND='history -a'
      setopt share_history 2>/dev/null; export PSQL_HISTORY=~/history`;
    const { run, type, press, file, read } = await start(target, {
      files: { [RC[target.shell]]: rc, history: "echo private\n" },
    });
    await type("echo typed\r");
    await run(`. ~/${RC[target.shell]}`);
    await type("echo again\r");
    await press(["up", "up", "up", "up", "up", "up"]);
    expect((await run("history; fc -l 1")).output).not.toContain("private");
    expect((await read({ view: "history" }, { waitMs: 0 })).output).not.toContain("private");
    await run("exit");
    expect(file("history")).toBe("echo private\n");
  });

  test("a command that is only a shell's name opens a driven shell", async () => {
    const { run, terminal } = await start(
      { ...target, shell: "sh" },
      { request: { command: ` /bin/${target.shell}` } },
    );
    expect(terminal.isShell).toBe(true);
    expect(await run("echo $0")).toMatchObject(done(expect.stringContaining(target.shell)));
  });
});

describe.concurrent.each(EACH_ONCE)("$shell on $backend", (target) => {
  test.each(["env -i sh -i", "env -i bash --norc; exit"])(
    "a start-up file that ends in %s is skipped, and the first result says so",
    async (line) => {
      const { run } = await start(target, { files: { [RC[target.shell]]: line } });
      const hint = expect.stringMatching(/start-up files were skipped.*PTYGATE_TERMINAL/);
      expect(await run("echo hi; false")).toMatchObject({ ...done("hi", 1), hint });
      expect(await run("true")).not.toHaveProperty("hint");
    },
  );

  test("a question in the start-up file is shown, and can be answered", async () => {
    const files = { [RC[target.shell]]: "printf 'Update? [Y/n] '; read answer" };
    const { run, type } = await start(target, { files });
    await expect(run("echo hi")).rejects.toMatchObject(failure("busy", /start-up files.*Update\? \[Y\/n\]/));
    expect(await type("n\r")).toMatchObject({ status: "done" });
    expect(await run("echo $answer")).toMatchObject(done("n"));
  });

  test("a start-up file that exits gives a clear error", async () => {
    const opening = start(target, { files: { [RC[target.shell]]: "echo bye; exit 3" } });
    await expect(opening).rejects.toMatchObject(failure("unavailable", /code 3.*bye.*start-up files/));
  });
});

describe.concurrent.each(PLAIN_BACKENDS)("on $backend", (target) => {
  test.skipIf(lacks("zsh")).each([
    ["ZDOTDIR", { ".zshenv": "ZDOTDIR=~/z", "z/.zshrc": "v=ok" }],
    ["no further start-up files", { ".zshenv": "unsetopt rcs; v=ok", ".zshrc": "v=bad" }],
    ["no line editor", { ".zshrc": "unsetopt zle; v=ok" }],
    ["odd options", { ".zshrc": "setopt ksh_arrays rc_quotes sh_word_split correct_all warn_create_global; v=ok" }],
    [
      "a theme that sets the prompt last",
      { ".zshrc": "v=ok; zle-line-init() { PS1='late> '; zle reset-prompt; }; zle -N zle-line-init" },
    ],
  ])("zsh works with %s", async (_, files) => {
    const { run, type } = await start({ ...target, shell: "zsh" }, { files });
    expect(await run("echo $v")).toMatchObject(done("ok"));
    expect(await type("echo $v; false\r")).toMatchObject(done("ok", 1));
  });

  test.skipIf(lacks("zsh"))("zsh reads its files from the account's own ZDOTDIR", async () => {
    const folder = scratchFolder();
    writeFiles(folder, { ".zshrc": "v=ok" });
    const { run } = await start({ ...target, shell: "zsh" }, { clientEnv: { ZDOTDIR: folder } });
    expect(await run("echo $v $ZDOTDIR ${PTYGATE_ZDOTDIR-none}")).toMatchObject(done(`ok ${folder} none`));
  });

  test("a start-up file that ends as tmux does without a server is skipped", async () => {
    const { run } = await start(target, { files: { ".bashrc": 'echo "error connecting to ${TMUX%%,*}"; exit 1' } });
    expect(await run("echo hi")).toMatchObject({ ...done("hi"), hint: expect.stringMatching(/skipped.*tmux/) });
  });

  test("bash under the name sh is driven", async () => {
    const shell = join(scratchFolder(), "sh");
    symlinkSync("/bin/bash", shell);
    const { run, type } = await start({ ...target, shell });
    expect(await run("echo hi; false")).toMatchObject(done("hi", 1));
    expect(await type("echo typed\r")).toMatchObject(done("typed"));
  });
});

describe.concurrent.each(LOCAL_BACKENDS)("on $backend", (target) => {
  test.skipIf(lacks("zsh"))("exec zsh in .bashrc gives a driven zsh", async () => {
    const { run } = await start(target, { files: { ".bashrc": "exec zsh", ".zshrc": "v=zsh" } });
    expect(await run("echo $v; false")).toMatchObject(done("zsh", 1));
  });

  test.each([
    [{ shell: "fish" }, /bash, zsh and sh.*command/],
    [{ shell: "/nowhere/bash" }, /not installed/],
    [{ cwd: "/nowhere" }, /\/nowhere is not a directory/],
    [{ cwd: "/dev/null" }, /not a directory/],
    [{ env: { "A=B": "c" } }, /cannot be put in the environment/],
  ])("opening with %o is refused, and leaves no folder", async (request, message) => {
    const { folder } = await start(target, { request: { command: "true" } });
    const before = readdirSync(folder);
    await expect(start(target, { request, folder })).rejects.toMatchObject(failure("invalid", message));
    expect(readdirSync(folder)).toEqual(before);
  });
});
