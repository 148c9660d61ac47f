// The supervisor traces a process that has a handler without SA_RESTART, so that no signal fails its exec.
import { copyFileSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { processStatus } from "../../../src/common/process/procfs.js";
import { shared } from "../../support/cleanup.js";
import { compiled } from "../../support/compiled.js";
import { inEachSetup, lacksSandbox, withEachSandbox } from "../../support/daemon/setups.js";
import { site } from "../../support/daemon/site.js";
import { lives } from "../../support/processes.js";
import { lacks } from "../../support/programs.js";
import { soakSize } from "../../support/soak.js";

const SCENARIOS = ["with_timer", "after_fork", "in_thread", "real_execs", "in_flood", "on_time"];
if (process.arch === "x64") SCENARIOS.push("whole_writes");
const LONG_WAIT = { wait_ms: 120_000 };
const EVENTUALLY = { timeout: 60_000, interval: 10 };

const SCRIPTS = {
  "shells.sh": `for round in $(seq ${soakSize(50, 300)}); do dash -c ': & exec /bin/true' || echo failed; done`,
  "timer.py": `import os, signal
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 1e-4, 1e-4)
for _ in range(${soakSize(100, 500)}):
    try: os.execvp("absent", ["absent"])
    except FileNotFoundError: pass
signal.setitimer(signal.ITIMER_REAL, 0)`,
};

/** With an argument it leaks. Without, it lets anyone attach, and waits. */
const WITH_HANDLER = `
  void ignore(int signal) {}
  void *wait_for_ever(void *_) { for (;;) pause(); }
  int main(int count) {
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = ignore}, NULL);
    pthread_create(&(pthread_t){0}, NULL, wait_for_ever, NULL);
    if (count > 1) return !malloc(7);
    syscall(SYS_prctl, 0x59616d61 /* PR_SET_PTRACER */, -1L, 0, 0, 0);
    dprintf(1, "%d\\n", getpid());
    wait_for_ever(NULL);
  }`;

const source = () => readFileSync(join(import.meta.dirname, "signals.c"), "utf8");
const PROGRAMS = {
  signals: shared(() => compiled(source(), { flags: [`-DROUNDS=${soakSize(24, 200)}`] })),
  waits: shared(() => compiled(WITH_HANDLER)),
  leaks: shared(() => compiled(WITH_HANDLER, { flags: ["-fsanitize=address"] })),
};
const install = (name, workspace) => copyFileSync(PROGRAMS[name](), join(workspace, name));

inEachSetup(({ project }) => {
  test("a signal fails no exec, and an ignored one cuts no write short", async () => {
    const { connect, workspace } = project({ files: SCRIPTS });
    install("signals", workspace);
    const { run } = await connect();
    expect((await run("./signals", LONG_WAIT)).output).toBe(SCENARIOS.map((name) => `${name} 0`).join("\n"));
    expect(await run("python3 timer.py && sh shells.sh", LONG_WAIT)).toMatchObject({ exit_code: 0, output: "" });
  });
});

withEachSandbox(({ project }) => {
  test.skipIf(lacks("gdb") || lacks("strace"))("debuggers and LeakSanitizer take over a traced process", async () => {
    const { connect, workspace } = project();
    install("waits", workspace);
    install("leaks", workspace);
    const { run } = await connect();
    const outputOf = async (command) => (await run(command, LONG_WAIT)).output;
    expect(await outputOf("./leaks now")).toContain("7 byte(s) leaked");
    expect(await outputOf("gdb -q -nx -batch -ex run --args dash -c 'exit 3'")).toContain("exited with code 03");
    expect(await outputOf("strace -f -e trace=execve dash -c '/bin/true; :'")).toMatch(/"\/bin\/true".* = 0/);
    await run("read -r pid < <(./waits)");
    expect(await outputOf('gdb -q -nx -batch -p "$pid" -ex "info threads"')).toMatch(/^\s+2\s+Thread/m);
  });
});

describe.skipIf(lacksSandbox())("a traced script", () => {
  /** Under Landlock, a process has the same id inside and outside. */
  async function started() {
    // In a subshell, since dash would vfork a plain command, and cannot stop while its stopped child has yet to exec.
    const loop = 'echo "pid $$."; until test -e go; do (sleep 0.02); done; echo finished';
    const where = site({ files: { "loop.sh": loop }, policy: 'sandbox.backend = "landlock"' });
    const agent = await where.connect();
    await agent.run("true");
    const { output } = await agent.send({ text: "dash loop.sh", enter: true, wait_for: ["pid \\d+\\."] });
    const pid = Number(/pid (\d+)/.exec(output)[1]);
    const status = () => readFileSync(`/proc/${pid}/status`, "utf8");
    const tracer = Number(/TracerPid:\s(\d+)/.exec(status())[1]);
    expect(tracer).toBe(processStatus(processStatus(pid).parent).parent);
    return { ...where, ...agent, pid, tracer };
  }

  test("is stopped by Ctrl+Z, stays stopped through a freeze and a thaw, and continues with fg", async () => {
    const { send, call, cli, workspace, pid } = await started();
    expect(await send({ keys: ["ctrl+z"], wait_for: ["Stopped"] })).toMatchObject({ matched: "Stopped" });
    await cli(["freeze"]);
    // A refused call makes the freeze check the processes again.
    await call("terminal_list");
    writeFileSync(join(workspace, "go"), "");
    await cli(["thaw"]);
    expect(await send({ text: "jobs", enter: true, wait_for: ["Stopped|Running|Done"] })).toMatchObject({
      matched: "Stopped",
    });
    expect(processStatus(pid).state).toBe("t");
    expect(await send({ text: "fg", enter: true, wait_for: ["finished"] })).toMatchObject({ matched: "finished" });
  });

  test("is killed with its supervisor", async () => {
    const { pid, tracer } = await started();
    process.kill(tracer, "SIGKILL");
    await expect.poll(() => lives(pid), EVENTUALLY).toBe(false);
  });
});
