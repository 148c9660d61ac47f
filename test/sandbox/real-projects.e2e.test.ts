import { join } from "node:path";
import { expect, test } from "vitest";
import { inEachSetup, withEachSandbox } from "../support/daemon/setups.js";
import { lacks } from "../support/programs.js";
import { soakSize } from "../support/soak.js";

const HELLO = '#include <stdio.h>\nint main(void) {\n  puts("hello");\n  return 0;\n}\n';

const FILES = {
  "web/package.json": JSON.stringify({
    name: "web",
    scripts: { pretest: "rm -rf dist && mkdir dist && cp index.js dist/", test: "node --test index.test.js" },
  }),
  "web/index.js": "module.exports = require('double')(21);\n",
  "web/index.test.js": "require('node:test')('it', () => require('node:assert').equal(require('./dist'), 42));\n",
  "double/package.json": JSON.stringify({
    name: "double",
    version: "1.0.0",
    scripts: { postinstall: "node index.js" },
  }),
  "double/index.js": "module.exports = (n) => 2 * n;\n",
  "auto/hello.c": HELLO,
  "auto/Makefile.am": "bin_PROGRAMS = hello\nhello_SOURCES = hello.c\n",
  "auto/configure.ac":
    "AC_INIT([hello], [1])\nAM_INIT_AUTOMAKE([foreign])\nAC_PROG_CC\nAC_CHECK_FUNCS([fork])\nAC_CONFIG_HEADERS([config.h])\nAC_CONFIG_FILES([Makefile])\nAC_OUTPUT\n",
  "native/hello.c": HELLO,
  "native/CMakeLists.txt": "cmake_minimum_required(VERSION 3.10)\nproject(hello C)\nadd_executable(hello hello.c)\n",
  "hooks/pre-commit":
    "#!/bin/sh\nlist=$(mktemp -d)\ngit diff --cached --name-only > $list/names\nrm -rf $list\necho checked\n",
  "notes.md": "one\n",
  "plain/.gitignore": "/bin\n/lib\n",
  "plain/Makefile": "all:\n\tmkdir bin lib && touch bin/a lib/a lib/b\nclean:\n\trm -rf bin lib\n",
  "trial.sh": '#!/bin/sh -e\nt=$(mktemp -d)\ngit clone -q . "$t"\ncd "$t"\ngit branch x\ngit branch -D x\n',
};

const STEPS: [command: string, shows: string][] = [
  ["git init -q && git add -A && git commit -qm first", "checked"],
  ["(cd web && npm pack -s ../double && npm install --offline --no-audit ./double-1.0.0.tgz)", "added 1 package"],
  ["(cd web && npm ci --offline --no-audit && npm test)", "pass 1"],
  ["(cd web && npm ci --offline --no-audit && npm test)", "pass 1"],
  ["(cd auto && autoreconf -i && ./configure && make && ./hello)", "hello"],
  ["(cd auto && ./configure -q && make && make clean && make distclean)", "rm -f"],
  ["cmake -S native -B native/out -DCMAKE_BUILD_TYPE=Debug && cmake --build native/out", "Built target hello"],
  ["gdb -q -nx -batch -ex 'break main' -ex run -ex continue native/out/hello", "Breakpoint 1, main"],
  ["cmake --build native/out --clean-first", "Built target hello"],
  ["make -C plain", "mkdir"],
  ["make -C plain clean", "rm -rf"],
  ["./trial.sh", "Deleted branch"],
  ["python3 -m venv .venv && . .venv/bin/activate && pip --version && deactivate", ".venv"],
  ["echo two >> notes.md && git stash -u && git stash pop", "Dropped"],
  ["git switch -c topic && git commit -am topic && git switch main", "checked"],
  ["echo x > other.md && git add other.md && git commit -qm other && git rebase main topic", "Successfully rebased"],
  [
    "git worktree add -b side tmp/side && (cd tmp/side && git commit --allow-empty -m side) && git worktree remove tmp/side",
    "side",
  ],
];

const NEEDED = ["autoreconf", "automake", "cmake", "gdb", "make", "venv"];

/** Outside the default set-up, only soak runs more than these: a git hook, npm's cache and the temporary directory. */
const SHORT_STEPS = STEPS.filter(([command]) => /^git init|npm pack|trial\.sh/.test(command));

inEachSetup(({ project, sandbox, isRoot }) => {
  const steps = sandbox === "bubblewrap" && !isRoot ? STEPS : soakSize(SHORT_STEPS, STEPS);

  test.skipIf(NEEDED.some(lacks))(
    "real projects build without a question or failure",
    { timeout: 600_000 },
    async () => {
      const { git, connect } = project({ files: FILES });
      // From an agent, this setting would be a question.
      for (const args of ["init -q", "config core.hooksPath hooks"]) git(...args.split(" "));
      const { call } = await connect();
      for (const [command, shows] of steps) {
        const result = await call(
          "terminal_run",
          { command, wait_ms: 300_000, max_bytes: 100_000 },
          { timeout: 600_000 },
        );
        expect(result, command).toMatchObject({ status: "done", exit_code: 0, output: expect.stringContaining(shows) });
        expect(Object.keys(result), command).not.toContain("rule");
      }
    },
  );
});

withEachSandbox(({ project }) => {
  test("git works from a worktree, and from a folder inside a repository", async () => {
    const { connect, git, commitAll, home, workspace } = project({ files: { "api/a": "a", b: "b" } });
    const tree = join(home, "tree");
    commitAll();
    git("worktree", "add", "-q", tree);
    for (const folder of [tree, join(workspace, "api")]) {
      const { run } = await connect({ args: ["--workspace", folder] });
      const result = await run("echo x > new && git add new && git commit -qm second && git checkout -q HEAD~1");
      expect(result).toMatchObject({ status: "done", exit_code: 0 });
    }
  });

  test("a server in one terminal is used from another, and stopped", async () => {
    const { call, run } = await project({ files: { "page.txt": "served" } }).connect();
    const { terminal } = await call("terminal_open", { command: "python3 -u -m http.server -b 127.0.0.1 0" });
    const { matched } = await call("terminal_read", { terminal, wait_for: ["http://[\\d.]+:\\d+/"] });
    expect(await run(`node -e 'fetch("${matched}page.txt").then((r) => r.text()).then(console.log)'`)).toMatchObject({
      output: "served",
    });
    expect(await call("terminal_control", { terminal, action: "signal", signal: "INT" })).toMatchObject({
      status: "exited",
    });
  });
});
