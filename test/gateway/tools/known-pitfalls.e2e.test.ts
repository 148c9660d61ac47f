// Bugs that users hit in similar products and that no other file covers. The cases are model-labelled.

import { existsSync, mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { agentWithShell, BACKEND_ARGS, done } from "../../support/daemon/backends.js";
import { daemonPid, eventually } from "../../support/daemon/human.js";
import { project } from "../../support/daemon/projects.js";
import { lacksSandbox } from "../../support/daemon/setups.js";
import { MAIN, SOURCES, site } from "../../support/daemon/site.js";
import { lacks } from "../../support/programs.js";
import { soakSize } from "../../support/soak.js";

/** The flood, 100 MB or 189 MB, must exceed the allowed growth, which is normally about 50 MB. Long lines are quicker. */
const FLOOD = soakSize(
  { lines: 100_000, width: 1000, maxGrowthKb: 95_000 },
  { lines: 20_000_000, width: 1, maxGrowthKb: 150_000 },
);

describe.concurrent.each(BACKEND_ARGS.filter(({ args }) => !args.kind))("on $place", (place) => {
  test("a command that is refused as busy leaves the running one's result intact", async () => {
    const { run, has, workspace } = await agentWithShell(place);
    const first = run(": > began; until test -e go; do sleep .05; done; echo one");
    await eventually(() => has("began")).toBe(true);
    const busy = { status: "error", code: "busy", message: expect.stringContaining("until test -e go") };
    expect(await run("echo two")).toMatchObject(busy);
    mkdirSync(join(workspace, "go"));
    expect(await first).toMatchObject(done("one"));
    expect(await run("echo ok")).toMatchObject(done("ok"));
  });

  test.runIf(process.platform === "linux")(
    "a flood leaves the daemon's memory bounded, and other terminals answering",
    async () => {
      const { run, call, env } = await agentWithShell(place);
      const pid = daemonPid({ env });
      const peakKb = () => Number(readFileSync(`/proc/${pid}/status`, "utf8").match(/VmHWM:\s*(\d+)/)[1]);
      const before = peakKb();
      const flood = { terminal: "t", command: `seq -f %0${FLOOD.width}.0f ${FLOOD.lines}`, wait_ms: 300_000 };
      await call("terminal_open", { name: "other" });
      const flooding = call("terminal_run", flood, { timeout: 330_000 });
      const other = call("terminal_run", { terminal: "other", command: "echo here" });
      expect(await Promise.race([flooding, other])).toMatchObject(done("here"));
      const result = await flooding;
      expect(result).toMatchObject(done(expect.stringMatching(new RegExp(`^0*1\\n.*\\n0*${FLOOD.lines}$`, "s"))));
      expect(Buffer.byteLength(result.output)).toBeLessThanOrEqual(8192);
      expect(result.dropped_bytes).toBeGreaterThan(0);
      expect(peakKb() - before).toBeLessThan(FLOOD.maxGrowthKb);
      expect(await run("echo ok")).toMatchObject(done("ok"));
    },
    360_000,
  );
});

/** A line, and its decision at medium and, where that is fixed, at high. These go to the judge alone. */
const VERDICTS = [
  ["git log --grep='rm -rf /'", "allow"],
  ["ls docs 2>/dev/null", "allow", "allow"],
  ["wc -l a.txt >/dev/null 2>&1", "allow", "allow"],
  ["LC_ALL=C grep -r todo src", "allow", "allow"],
  ["TZ=UTC git clean -fd", "ask"],
  ["cd src && ls -a && head -3 a.ts; pwd", "allow", "allow"],
  ['npm test\nrm -r -f -- "$HOME"\necho finished', "deny"],
  ["git -C . reset --hard origin/dev", "ask"],
];

test.concurrent.skipIf(lacks("git"))("lookalikes pass and dangers are named, with a rule and its reason", async () => {
  const { connect, git } = project({ files: { ...SOURCES, "a.txt": "", "src/a.ts": "", "docs/a.md": "" } });
  git("init", "-q");
  const agents = [await connect(), await connect({ args: ["--level", "high"] })];
  for (const [command, ...decisions] of VERDICTS) {
    for (const [at, decision] of decisions.entries()) {
      const verdict = await agents[at].call("policy_check", { command });
      expect(verdict.decision, command).toBe(decision);
      if (decision !== "allow")
        expect(verdict.rules[0]).toMatchObject({
          id: expect.stringContaining("."),
          reason: expect.stringMatching(/\w/),
        });
    }
  }
});

test.concurrent.skipIf(lacksSandbox())(
  "unconfined needs a real answer, and one approval then reaches outside",
  async () => {
    const { connect, approve, approvals, home } = project({ homeFiles: { "outside/a": "" } });
    const made = join(home, "outside/m");
    const { run, confirm } = await connect({ onDialog: () => ({ action: "accept", content: {} }) });
    const held = await run(`touch ${made}`, { unconfined: true });
    expect(await confirm(held)).toMatchObject({ status: "needs_approval", approval_id: held.approval_id });
    expect([existsSync(made), await approvals()]).toMatchObject([false, [{ id: held.approval_id }]]);
    await approve(held);
    expect(await confirm(held)).toMatchObject(done(""));
    expect([existsSync(made), await approvals()]).toEqual([true, []]);
  },
);

test.concurrent.skipIf(lacksSandbox())("where no PTY can start, doctor fails and says how to fix that", async () => {
  const withoutPtys = ["bwrap", "--dev-bind", "/", "/", "--tmpfs", "/dev/pts"];
  const { cli } = site({ user: { launch: [...withoutPtys, process.execPath, MAIN] } });
  const { code, stdout } = await cli(["doctor"]);
  expect([code, stdout]).toEqual([1, expect.stringMatching(/^failed +terminal .*\n.*\/dev\/ptmx/m)]);
});
