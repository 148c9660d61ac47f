import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync, renameSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { describe, expect, test } from "vitest";
import { processStatus } from "../../../src/common/process/procfs.js";
import { Supervisor } from "../../../src/sandbox/supervisor/supervisor.js";
import { PathZones } from "../../../src/sandbox/zones.js";
import { onCleanup } from "../../support/cleanup.js";
import { compiled } from "../../support/compiled.js";
import { IS_ROOT, lacksSandbox } from "../../support/daemon/setups.js";
import { site } from "../../support/daemon/site.js";
import { scratchFolder, writeFiles } from "../../support/scratch.js";
import { soakSize } from "../../support/soak.js";

const sandbox = { kind: "bubblewrap", file: "/usr/bin/bwrap" };
const confinedTo = (zones) => ({ sandbox, zones, hasNetwork: true, mayNest: true, env: {}, gaps: [] });

const allow = (exec) => exec.answer(true);

/** `meanwhile` runs after the plan is made and before it is used. */
async function supervised(argv, { decide = allow, confinement, meanwhile, prefix = [] } = {}) {
  const folder = scratchFolder();
  const gate = { decide: (exec) => decide(exec, child), refusedUninspectable() {} };
  const supervisor = await Supervisor.prepare({ argv, cwd: "/", env: {} }, folder, { gate, confinement });
  meanwhile?.();
  const [file, ...args] = [...prefix, ...supervisor.program.argv];
  const child = spawn(file, args, { cwd: supervisor.program.cwd });
  onCleanup(() => void child.kill("SIGKILL"));
  const [output, errors, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
  supervisor.close();
  return { output, errors, code };
}

// Concurrent, since one case waits several seconds for the supervisor to give up.
describe.skipIf(lacksSandbox()).concurrent("the supervisor", () => {
  test("reports one program when many threads exec at once", async () => {
    const rounds = soakSize(40, 200);
    const program = compiled(`
      pthread_barrier_t line;
      void *run(void *_) { pthread_barrier_wait(&line); execl("/bin/true", "true", NULL); _exit(1); }
      int main(void) {
        for (int round = 0, status; round < ${rounds}; round++) {
          if (!fork()) {
            pthread_barrier_init(&line, NULL, 16);
            for (int count = 1; count < 16; count++) pthread_create(&(pthread_t){0}, NULL, run, NULL);
            run(NULL);
          }
          if (wait(&status) < 0 || status) return 1;
        }
      }`);
    let loaded = 0;
    const decide = (exec) => {
      loaded += Number(!exec.isTraced);
      exec.answer(true);
    };
    expect(await supervised([program], { decide })).toMatchObject({ code: 0 });
    expect(loaded).toBe(rounds);
  });

  test("does not detach from a held program whose fatal signal another tracer could suppress", async () => {
    const program = compiled(`
      int main(void) {
        int status, child = fork();
        if (!child) execl("/bin/echo", "echo", "ran", NULL);
        getchar();
        syscall(SYS_tgkill, child, child, SIGSTOP);
        kill(child, SIGTERM);
        waitpid(child, &status, WUNTRACED);
        ptrace(PTRACE_SEIZE, child, 0, 0);
        kill(child, SIGCONT);
        while (WIFSTOPPED(status) && waitpid(child, &status, 0) > 0) ptrace(PTRACE_CONT, child, 0, 0);
        printf("signal %d", WTERMSIG(status));
      }`);
    const decide = (_exec, child) => child.stdin.write("\n");
    expect(await supervised([program], { decide })).toMatchObject({ output: "signal 15" });
  });

  test.skipIf(!IS_ROOT)("judges a process that has the id of a thread whose exec failed midway", async () => {
    // A program that is cut off within its first page fails after the point of no return.
    const broken = join(scratchFolder(), "broken");
    execFileSync("sh", ["-c", 'head -c 4000 /bin/true > "$0"; chmod +x "$0"', broken]);
    const program = compiled(`
      int ids[2];
      void *run(void *file) { write(ids[1], &(int){gettid()}, 4); execl(file, "broken", NULL); }
      int main(int count, char **argv) {
        int id;
        pipe(ids);
        if (!fork()) { pthread_create(&(pthread_t){0}, NULL, run, argv[1]); pause(); }
        read(ids[0], &id, 4);
        wait(NULL);
        dprintf(open("/proc/sys/kernel/ns_last_pid", O_WRONLY), "%d", id - 1);
        if (!fork()) execl("/bin/echo", "echo", "ran", NULL);
        printf("same id: %d", wait(NULL) == id);
      }`);
    const prefix = ["unshare", "--pid", "--fork", "--mount-proc", "--kill-child"];
    const decide = (exec) => exec.answer(false);
    expect(await supervised([program, broken], { decide, prefix })).toMatchObject({ output: "same id: 1" });
  });

  test("shows empty, huge and undecodable arguments, and passes on the exit code", async () => {
    const program = compiled(`
      int main(void) {
        static char large[100001];
        for (int at = 0; at < 100000; at++) large[at] = 'x';
        char *lists[][12] = {{0}, {"", "\\xff", ""}, {large, large, large, large, large, large, large, large}};
        for (int at = 0; at < 3; at++) if (vfork()) wait(NULL); else execv("/bin/true", lists[at]);
        return 7;
      }`);
    const seen = [];
    const decide = (exec) => {
      seen.push(exec.argv.map((word) => (word.length > 9 ? word.length : word)));
      exec.answer(true);
    };
    expect(await supervised([program], { decide })).toMatchObject({ code: 7 });
    expect(seen).toEqual([[""], ["", "\ufffd", ""], Array(8).fill(100_000)]);
  });

  test("leaves no process behind when it cannot list them", async () => {
    const { call, run } = await site({ policy: 'sandbox.backend = "landlock"' }).connect();
    const { terminal, output } = await run("(nohup sleep 60 >/dev/null 2>&1 & echo $!); echo $PPID");
    const [left, supervisor] = output.split("\n").map(Number);
    const lives = () => !["Z", undefined].includes(processStatus(left)?.state);
    expect(lives()).toBe(true);
    execFileSync("prlimit", [`--pid=${supervisor}`, "--nofile=4"]);
    await call("terminal_close", { terminal });
    expect(lives()).toBe(false);
  });

  const CHANGES = {
    vanishes: () => {},
    "becomes a file": (path) => writeFileSync(path, "secret"),
    "becomes a folder": (path) => writeFiles(path, { inner: "secret" }),
  };

  test.each(Object.keys(CHANGES))("starts, and restricts what is there, when a path %s meanwhile", async (change) => {
    const root = scratchFolder();
    const names = [
      "hidden",
      "hidden.d/a",
      "work/hidden",
      "work/hidden.d/a",
      "work/kept",
      "work/pinned/kept",
      "cache/a",
    ];
    writeFiles(root, Object.fromEntries(names.map((name) => [name, ""])));
    const paths = names.map((name) => join(root, name.replace(/\/a$/, "")));
    const zones = new PathZones();
    for (const name of ["work", "cache"]) zones.allowWrite(join(root, name));
    for (const path of paths.filter((one) => one.includes("hidden"))) zones.hide(path, path.endsWith(".d"));
    for (const path of paths.filter((one) => one.endsWith("kept"))) zones.makeReadOnly(path);
    const meanwhile = () => {
      for (const path of paths) {
        rmSync(path, { recursive: true });
        CHANGES[change](path);
      }
    };
    const script = `cd "$0"; echo started; for path in hidden* work/hidden*; do cat $path $path/inner; done
      for path in work/kept work/*/kept; do test -w $path && echo writable; done`;
    const { output } = await supervised(["/bin/sh", "-c", script, root], { confinement: confinedTo(zones), meanwhile });
    expect(output).toBe("started\n");
    expect(paths.filter(existsSync)).toEqual(change === "vanishes" ? [] : paths);
  });

  test.each(["symlink", "folder"])("grants no more access when a %s has replaced a pinned folder", async (kind) => {
    const root = scratchFolder();
    writeFiles(root, { "work/.claude/settings.json": "", "outside/settings.json": "" });
    const [zones, folder] = [new PathZones(), join(root, "work/.claude")];
    zones.allowWrite(join(root, "work"));
    zones.makeReadOnly(join(folder, "settings.json"));
    const script =
      'echo started; for path in outside/made work/.claude/settings.json; do echo > "$0/$path" && echo wrote; done';
    const meanwhile = () => {
      renameSync(folder, `${folder}-moved`);
      if (kind === "symlink") symlinkSync("../outside", folder);
      else writeFiles(folder, { "settings.json": "" });
    };
    const { output } = await supervised(["/bin/sh", "-c", script, root], { confinement: confinedTo(zones), meanwhile });
    expect(output).toBe("started\n");
  });

  test("every terminal opens while sockets under home come and go", async () => {
    const where = site();
    const { call } = await where.connect();
    const servers = [];
    let count = 0;
    const churn = setInterval(() => {
      servers.push(createServer().listen(join(where.home, `${count++}.sock`)));
      if (servers.length > 10) servers.shift().close();
    }, 2);
    onCleanup(() => {
      clearInterval(churn);
      for (const server of servers) server.close();
    });
    for (let round = 0; round < 5; round++) expect(await call("terminal_open")).toMatchObject({ status: "done" });
  });
});
