import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { project } from "../../support/daemon/projects.js";
import { IS_ROOT, lacksSandbox } from "../../support/daemon/setups.js";
import { SOURCES } from "../../support/daemon/site.js";
import { lacks } from "../../support/programs.js";

const line = (text) => ({ text, enter: true });
const UNCONFINED = { unconfined: true };

async function agentAt(options) {
  const gate = project(options);
  const agent = await gate.connect();
  async function approve(held) {
    expect(held.status).toBe("needs_approval");
    const { stdout: shown } = await gate.cli(["approve", held.approval_id]);
    return { shown, result: await agent.confirm(held) };
  }
  return { ...gate, ...agent, approve };
}

describe.skipIf(lacksSandbox())("while an elevated command runs", () => {
  test("typed text is shown and recorded with that command's rights, and asked about once", async () => {
    const files = { ...SOURCES, "docs/a.md": "", "tidy.sh": "#!/bin/sh\nrm -rf docs\n" };
    const { run, send, call, approve, records, has } = await agentAt({ files });
    expect((await approve(await run("bash --norc", UNCONFINED))).shown).toContain("can type to it");
    expect((await call("terminal_list")).terminals[0].enforcement).toEqual(["text", "exec"]);

    const typed = await approve(await send(line("rm -rf src")));
    expect(typed.shown).toContain("outside the sandbox");
    expect([typed.result.status, has("src")]).toEqual(["waiting_input", false]);
    expect(records().findLast(({ input }) => input).enforcement).toEqual(["text", "exec"]);
    expect((await approve(await send(line("./tidy.sh")))).shown).toContain("outside the sandbox");

    expect(await send(line("exit"))).toMatchObject({ status: "done" });
    expect((await call("terminal_list")).terminals[0].enforcement).toEqual(["text", "exec", "sandbox", "network"]);
  });

  test("an unknown value in typed text asks, since there is no sandbox to rely on", async () => {
    const { run, send, approve } = await agentAt();
    await approve(await run("bash --norc", UNCONFINED));
    await send(line("read -r place <<< ~/made"));
    expect(await send(line('echo x > "$place"'))).toMatchObject({ status: "needs_approval" });
  });

  test.skipIf(lacks("sudo") || !IS_ROOT)(
    "under sudo, typed text is shown and recorded as checked only by its text",
    async () => {
      const { run, send, approve, records } = await agentAt({ files: SOURCES });
      await approve(await run("sudo -n bash --norc"));
      expect((await approve(await send(line("rm -rf src")))).shown).toContain("outside the sandbox and the exec gate");
      expect(records().findLast(({ input }) => input).enforcement).toEqual(["text"]);
    },
  );
});

describe.skipIf(lacksSandbox())("an elevated command", () => {
  test("inherits no variable that was not shown in full", async () => {
    const { run, approve } = await agentAt();
    await run(`export OLDPWD=/usr LONG=${"x".repeat(3000)}tail`);
    const { shown, result } = await approve(await run('echo "[$OLDPWD]"', UNCONFINED));
    expect(shown).toContain("xtail");
    expect(result.output).toBe("[]");
  });

  test("is shown the settings of each repository that it works in", async () => {
    const { run, approvals, git } = await agentAt();
    git("init", "-q", "inner");
    git("-C", "inner", "config", "core.sshCommand", "./mine");
    const cases = [
      ["git -C inner push --force", "sshcommand=./mine"],
      ["cd inner && git push --force", "sshcommand=./mine"],
      ["git --git-dir=inner/.git push --force", "could not be read"],
      [`${"true;".repeat(10_001)} cd inner && git push --force`, "could not be read"],
      ['cd "$(echo in)$rest"; git push --force', "could not be read"],
    ];
    for (const [command, expected] of cases) {
      await run(command, UNCONFINED);
      expect((await approvals()).at(-1).runs.prepared, command.slice(-60)).toEqual([expect.stringContaining(expected)]);
    }
  });

  test("is shown git's settings however many pad them, or that they are unknown", async () => {
    const { run, cli, git, workspace } = await agentAt();
    git("init", "-q");
    git("config", "core.sshCommand", "./mine");
    appendFileSync(join(workspace, ".git/config"), `[user]\nname = ${"x".repeat(2_000_000)}\n`);
    await run("true", UNCONFINED);
    expect((await cli(["approvals"])).stdout).toContain("Git's settings and hooks could not be read");
  });
});

test.each(["low", "medium"])("at %s a program in a terminal cannot connect as an agent", async (level) => {
  const gate = project({ files: SOURCES, policy: `level = "${level}"` });
  const { run, confirm } = await gate.connect();
  const hello = { protocol: 1, workspace: gate.workspace, level: "off", policyFiles: [], env: {} };
  const program = `const socket = require("net").connect(${JSON.stringify(join(gate.gate, "run/agent.sock"))});
    socket.on("data", (reply) => { console.log(String(reply)); process.exit(); }).write('${JSON.stringify(hello)}\\n');`;
  appendFileSync(join(gate.workspace, "join.cjs"), program);
  let result = await run("node join.cjs", level === "medium" ? UNCONFINED : {});
  if (result.approval_id) {
    await gate.approve(result);
    result = await confirm(result);
  }
  expect(result.output).toContain("inside an agent's terminal");
});
