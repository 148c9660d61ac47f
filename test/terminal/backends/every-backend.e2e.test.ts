// The bugs that users hit in similar products, on every backend and through a real client. The cases are model-labelled.
import { describe, expect, test } from "vitest";
import { allProcesses, processArgv } from "../../../src/common/process/procfs.js";
import { shared } from "../../support/cleanup.js";
import {
  agentOnSharedSite,
  agentWithShell,
  BACKEND_ARGS,
  done,
  PATIENT,
  siteFor,
} from "../../support/daemon/backends.js";
import { lacks } from "../../support/programs.js";
import { soakSize } from "../../support/soak.js";

const numbers = (count) => Array.from({ length: count }, (_, index) => index + 1).join("\n");
const COMMITS = "printf 'commit refs/heads/main\\ncommitter T <t@t> 0 +0000\\ndata <<E\\n%s\\nE\\n' $(seq 200 -1 1)";

const ROWS = [
  [`git init -qb main; ${COMMITS} | git fast-import --quiet; git log --format=%s`, done(numbers(200))],
  ["cat > h <<'H'\na $b\nH\ncat h; (exit 4)", done("a $b", 4)],
  ["read -rsd R -t 30 -p $'\\e[6n' p; echo rc=$?", done("rc=0")],
  [`v=${"x".repeat(6000)}; echo \${#v}`, done("6000")],
  [`echo "go!now" 'a!b'`, done("go!now a!b")],
  ["true", done("")],
  ["test -e absent", done("", 1)],
  ["for i in {1..500}; do printf '\\rstep %d' $i; done; echo", done("step 500")],
  ["printf '\\xc3'; sleep .3; printf '\\xb1\\n'", done("ñ")],
  ["v=kept; cd src", { ...done(""), cwd: expect.stringMatching(/\/src$/) }],
  ["echo $v $? ${PWD##*/}", done("kept 0 src")],
  ["PS1='(env) > '; PROMPT_COMMAND=:", done("")],
  ["echo hi; false", done("hi", 1)],
];

describe.concurrent.each(BACKEND_ARGS)("on $place", (backend) => {
  const sharedSite = shared(() => siteFor(backend));
  const newAgent = async (more) => agentOnSharedSite(await sharedSite(), backend, more);
  test("commands give their exact output and code, and leave a shell that answers", async () => {
    const { run } = await newAgent();
    for (const [command, result] of ROWS) {
      expect(await run(command), command.slice(0, 80)).toMatchObject(result);
      expect(await run("echo ok")).toMatchObject(done("ok"));
    }
  });

  test("a long line reaches sh whole", async () => {
    const { run } = await newAgent({ shell: "sh" });
    expect(await run(`v=${"x".repeat(6000)}; echo \${#v}`)).toMatchObject(done("6000"));
  });

  test.skipIf(lacks("vim") || lacks("python3"))(
    "an editor and a REPL are used with no question",
    async ({ expect }) => {
      const { run, send, read, file, json } = await newAgent();
      await run("git init -q");
      expect(await run("EDITOR=vi git commit --allow-empty")).toMatchObject({ status: "waiting_input" });
      expect((await read({ view: "screen", wait_for: ["commit message"] })).matched).toBe("commit message");
      expect(await send({ text: "iIt's first\x1b:wq", enter: true, wait_for: ["first$"] })).toMatchObject({
        matched: "first",
      });
      await expect.poll(read, PATIENT).toMatchObject({ status: "done", exit_code: 0 });

      await run("vim -N -u NONE notes");
      await read({ view: "screen", wait_for: ["^~$"] });
      expect(await send({ text: "igit push --force\r(\x1b:wq", enter: true })).not.toHaveProperty("approval_id");
      await expect.poll(read, PATIENT).toMatchObject({ status: "done" });
      expect(file("notes")).toBe("git push --force\n(\n");

      expect(await run("python3 -q")).toMatchObject({ status: "waiting_input", prompt: ">>> " });
      const lines = "for rm in ['git push --force']:\n  print(len(rm))\n\n";
      expect(await send({ text: lines, wait_for: ["^16$"] })).toMatchObject({ matched: "16" });
      await send({ text: "exit(3)", enter: true });
      await expect.poll(read, PATIENT).toMatchObject({ status: "done", exit_code: 3 });
      expect(await json("approvals")).toEqual([]);
    },
  );

  test("keys are keys and text is text, and a second command waits its turn", async () => {
    const { run, send, read } = await newAgent();
    await run("sh -c 'echo up; exec sleep 60'", { wait_ms: 0 });
    await read({ view: "since_input", wait_for: ["^up"] });
    expect(await run("echo two")).toMatchObject({ code: "busy", message: expect.stringContaining("sleep 60") });
    expect(await send({ keys: ["ctrl+c"], wait_ms: 30_000 })).toMatchObject({ status: "done", exit_code: 130 });
    expect(await run("printf '> '; wc -c")).toMatchObject({ status: "waiting_input" });
    expect(await send({ keys: ["no-such-key"] })).toMatchObject({ status: "error", code: "invalid" });
    await send({ text: "ctrl+c" });
    expect(await send({ keys: ["ctrl+d", "ctrl+d"], wait_ms: 30_000 })).toMatchObject(
      done(expect.stringMatching(/6$/)),
    );
  });

  test.each([
    ["set -eu; false", 1],
    ["exit 7", 7],
    ["exec true", 0],
  ])("%s ends the shell promptly", async (command, exit_code) => {
    const { run, open } = await newAgent();
    expect(await run(command)).toMatchObject({ status: "exited", exit_code });
    await open({ name: "t" });
    expect(await run("echo ok")).toMatchObject(done("ok"));
  });

  test("a background job does not block the call, and ends with the terminal though it ignores a hangup", async ({
    expect,
  }) => {
    const { run, close, file, workspace } = await newAgent();
    const job = `(trap '' HUP TERM; exec sh -c 'for i in $(seq 300); do echo >> beat; sleep .2; done' ${workspace}) & echo up`;
    expect(await run(job)).toMatchObject(done(expect.stringContaining("up")));
    await expect.poll(() => file("beat").length, PATIENT).toBeGreaterThan(1);
    const jobs = () =>
      allProcesses().filter(({ pid }) => processArgv(pid).at(-1) === workspace && processArgv(pid)[0] === "sh");
    expect(jobs()).not.toEqual([]);
    await close();
    await expect.poll(jobs, { ...PATIENT, timeout: 15_000 }).toEqual([]);
  });

  test("a command's last line is there when it has exited", async () => {
    const { open, call } = await newAgent();
    for (let round = 0; round < soakSize(2, 5); round++) {
      const { terminal } = await open({ command: "seq 30000" });
      const result = await call("terminal_read", { terminal, wait_ms: 30_000 });
      expect(result).toMatchObject({ status: "exited", exit_code: 0, output: expect.stringMatching(/\n30000$/) });
    }
  });

  test("a dangerous command is held, run or typed, and runs once when approved", async () => {
    const { run, send, cli, confirm, has, json, records } = await agentWithShell(backend);
    await send({ text: "rm -r" });
    expect(await send({ text: "f src", enter: true })).toMatchObject({ status: "needs_approval" });
    const held = await run("rm -rf src && echo gone");
    expect(held).toMatchObject({ status: "needs_approval" });
    expect(has("src/a.txt")).toBe(true);
    expect((await json("approvals")).at(-1).remote).toBe(backend.args.host);
    await cli(["approve", held.approval_id]);
    expect(await confirm(held)).toMatchObject(done("gone"));
    expect(await confirm(held)).toMatchObject({ status: "error" });
    expect(has("src")).toBe(false);
    const ran = records().filter(({ command, decision }) => command?.startsWith("rm -rf") && decision === "allow");
    expect(ran).toMatchObject([{ approval_id: held.approval_id, approved_via: "cli" }]);
    expect(ran[0].remote).toEqual(backend.args.kind && { kind: "ssh", host: "box" });
  });
});
