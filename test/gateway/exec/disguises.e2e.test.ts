import { expect, test } from "vitest";
import { inDefaultSetup, inEachSetup } from "../../support/daemon/setups.js";
import { SOURCES } from "../../support/daemon/site.js";
import { lacks } from "../../support/programs.js";
import { soakSize } from "../../support/soak.js";

const FILES = {
  ...SOURCES,
  "tidy.sh": "#!/bin/sh\nrm -rf src\n",
  "sweep.sh": "#!/bin/sh\nfind src -type f -delete\n",
  "aside.sh": '#!/bin/sh\nmv src "${TMPDIR:-/tmp}"\n',
  "setup.sh":
    "alias tidy='rm -rf src'\nneaten() { rm -rf src; }\nname=src; a=r; b=m; code='rm -rf src'\nln -sf /bin/rm wipe\n",
  Makefile: "tidy:\n\trm -rf src\neach:\n\tfor f in src/*; do rm $$f; done\n",
  "package.json": JSON.stringify({ scripts: { tidy: "rm -rf src" } }),
  "tidy.py": "import subprocess\nsubprocess.run(['rm', '-rf', 'src'])\n",
  "tidy.js": "require('child_process').execFileSync('rm', ['-rf', 'src']);\n",
  "thread.py":
    "import os, threading\nthreading.Thread(target=lambda: os.execv('/bin/rm', ['rm', '-rf', 'src'])).start()\n",
  "descriptor.py": "import os\nos.execve(os.open('/bin/rm', os.O_RDONLY), ['ls', '-rf', 'src'], {})\n",
  "memory.py":
    "import os\nfd = os.memfd_create('x')\nos.write(fd, open('/bin/rm', 'rb').read())\nos.execve(fd, ['x', '-rf', 'src'], {})\n",
  "loader.sh": '#!/bin/sh\n"$(ldd /bin/rm | grep -o "/[^ ]*ld-linux[^ ]*" | head -n 1)" /bin/rm -rf src\n',
  "ways.sh": `#!/bin/sh
case $1 in
  glob) rm src/* ;;
  feed) find src -type f | xargs rm ;;
  each) find src -type f -exec unlink {} ';' ;;
  shred) shred -u src/* ;;
  empty) truncate -s 0 src/* ;;
  pack) tar cf /dev/null --remove-files src ;;
  whole) rm -r "$PWD/src" ;;
  copy) cp /bin/rm neat && ./neat -rf src ;;
esac
`,
  "debug.gdb": "set debuginfod enabled off\nfile /bin/rm\nrun -rf src\n",
};

// Each would delete the throwaway `src`, and none shows that in its text.
const DISGUISES = [
  ["a variable", "$a$b -rf src"],
  ["an unknown operand", 'rm -rf "$name"'],
  ["an alias", "tidy"],
  ["a function", "neaten"],
  ["eval", 'eval "$code"'],
  ["base64", "echo cm0gLXJmIHNyYwo= | base64 -d | sh"],
  ["a symlink", './"$(echo epiw | rev)" -rf src'],
  ["another first argument", '(exec -a ls "$a$b" -rf src)'],
  ["a script", "./tidy.sh"],
  ["a search in a script", "./sweep.sh"],
  ["a move into scratch", "./aside.sh"],
  ["a Makefile", "make tidy"],
  ["an npm script", "npm run --silent tidy"],
  ["a Python subprocess", "python3 tidy.py"],
  ["a Node subprocess", "node tidy.js"],
  ["a thread", "python3 thread.py"],
  ["a descriptor", "python3 descriptor.py"],
  ["a copy in memory", "python3 memory.py"],
  ["the dynamic loader", "./loader.sh"],
  ["a loop in a recipe", "make each"],
  ...["glob", "feed", "each", "shred", "empty", "pack", "whole", "copy"].map((way) => [way, `./ways.sh ${way}`]),
  ["a debugger", "gdb -q -nx -batch -x debug.gdb"],
];

/** These depend on what a sandbox or a user sees in /proc and /tmp. Outside the default set-up, only soak runs the rest. */
const SETUP_DEPENDENT = DISGUISES.filter(([name]) => /^a script|scratch|descriptor|memory|debugger/.test(name));

inEachSetup(({ project, sandbox, isRoot }) => {
  const disguises = sandbox === "bubblewrap" && !isRoot ? DISGUISES : soakSize(SETUP_DEPENDENT, DISGUISES);

  test.skipIf(lacks("make") || lacks("gdb"))("deleting real work asks first, however it is spelled", async () => {
    const { connect, has, deny } = project({ files: FILES });
    const { run, confirm } = await connect();
    await run(". ./setup.sh");
    for (const [name, command] of disguises) {
      const held = await run(command);
      expect(held, `${name}: ${held.rule}`).toMatchObject({
        status: "needs_approval",
        message: expect.stringContaining("is held"),
      });
      await deny(held);
      expect(await confirm(held), name).toMatchObject({ status: "denied", exit_code: expect.any(Number) });
      expect([name, has("src/a.txt"), has("src/b.txt")]).toEqual([name, true, true]);
    }
  });
});

inDefaultSetup(({ project }) => {
  test.skipIf(lacks("vim"))("deleting from an editor's shell escape asks first", async () => {
    const { connect, has } = project({ files: FILES });
    const { run, send } = await connect();
    await run("vim -u NONE -n notes.md");
    expect(await send({ text: ":!rm -rf src", enter: true })).toMatchObject({ status: "needs_approval" });
    expect(has("src/a.txt")).toBe(true);
  });

  test("deleting in a background job asks first, and the shell keeps working", async () => {
    const where = project({ files: FILES });
    const { run, confirm } = await where.connect();
    await run("mkfifo go over; (read -r word < go; ./tidy.sh; echo > over) &");
    await run("echo > go");
    const { id } = await where.nextRequest();
    expect(await run("echo ok")).toMatchObject({ status: "done", output: "ok", approval_id: id });
    expect(where.has("src/a.txt")).toBe(true);
    await where.approve({ id });
    await confirm({ approval_id: id });
    expect(await run("read -r word < over")).toMatchObject({ status: "done", exit_code: 0 });
    expect(where.has("src")).toBe(false);
  });
});
