import { once } from "node:events";
import { readFileSync, statSync } from "node:fs";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { processStatus } from "../../../src/common/process/procfs.js";
import { describeOnService, sharedServiceHost } from "../../support/daemon/service-host.js";

const PROJECT = "/home/alice/project";
const WAIT = { timeout: 30_000 };

describeOnService("wrap on a service", () => {
  const serviceHost = sharedServiceHost();

  test("runs as its user in the sandbox, and its changes are that user's to undo", async () => {
    const { alice, bob, path, records } = await serviceHost();
    await alice.sh("echo mine > notes.md; mkdir ../.ssh; echo private > ../.ssh/id_test");
    const script = "id -un; echo edited > notes.md; cat ../.ssh/id_test || echo hidden; exit 3";
    const run = await alice.cli("wrap", "sh", "-c", script);
    expect(run).toMatchObject({ code: 3, stdout: "alice\nhidden\n" });
    expect(records().findLast(({ type }) => type === "terminal")).toMatchObject({ state: "ended", exit_code: 3 });
    expect(await bob.json("changes", "--workspace", PROJECT)).toEqual([]);
    await alice.cli("undo", "--yes");
    const notes = path(`${PROJECT}/notes.md`);
    expect([readFileSync(notes, "utf8"), statSync(notes).uid]).toEqual(["mine\n", statSync(path(PROJECT)).uid]);
    expect(await bob.cli("wrap", "--workspace", PROJECT, "true")).toMatchObject({ code: 125 });
  });

  test("only an approver answers, no other user sees or ends it, and a freeze stops it", async () => {
    const { alice, bob, carol, operate, has } = await serviceHost();
    const child = alice.start("wrap", "sh", "-c", 'touch held-1; echo "gave $?"; touch held-2; read -r _');
    const ended = Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
    const nextRequest = async () => {
      await expect.poll(() => operate("approvals"), WAIT).toHaveLength(1);
      return (await operate("approvals"))[0].id;
    };
    const id = await nextRequest();
    const [{ terminal, pid }] = await alice.json("ls");
    expect([await bob.json("ls"), await bob.json("approvals")]).toEqual([[], []]);
    const refused = await Promise.all([bob.cli("kill", terminal), bob.cli("deny", id), alice.cli("approve", id)]);
    for (const { code } of refused) expect(code).not.toBe(0);
    expect(await bob.cli("wrap", "id", "-un")).toMatchObject({ code: 0, stdout: "bob\n" });
    expect(await carol.cli("deny", id)).toMatchObject({ code: 0 });
    await operate("answer", { id: await nextRequest(), decision: "approve" });
    await expect.poll(() => has(`${PROJECT}/held-2`), WAIT).toBe(true);

    await operate("freeze");
    const { state } = processStatus(pid);
    await operate("thaw");
    expect(state).toMatch(/[Tt]/);
    expect(await alice.cli("kill", terminal)).toMatchObject({ code: 0 });
    const [stdout, stderr] = await ended;
    expect(stdout).toBe(`gave ${process.arch === "x64" ? 126 : 137}\n`);
    expect(stderr).toContain("Rule site.marker");
    expect([has(`${PROJECT}/held-1`), processStatus(pid)]).toEqual([false, undefined]);
  });
});
