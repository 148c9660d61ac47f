import { lchownSync, readdirSync, readFileSync, statSync, symlinkSync, utimesSync } from "node:fs";
import { expect, test } from "vitest";
import { describeOnService, ROLES, serviceHost } from "../../support/daemon/service-host.js";

const PROJECT = "/home/alice/project";

describeOnService("on a service", () => {
  test("a workspace's changes and problems are its owner's, and its store is removed with the owner's rights", async () => {
    const host = await serviceHost(`${ROLES}[undo]\nretain_bytes = 200000\n`);
    const { alice, bob, olga } = host;
    const notes = host.path(`${PROJECT}/notes.md`);
    await alice.sh("echo mine > notes.md; head -c 300000 /dev/zero > large");
    const agent = await alice.agent();
    const { change } = await agent.run("echo x > notes.md");

    const isUndo = ({ name }) => name === "undo";
    const full = { status: "warning", detail: expect.stringMatching(/alice\/project: .*its store is full/) };
    expect((await alice.json("status")).problems.filter(isUndo)).toMatchObject([full]);
    expect((await bob.json("status")).problems.filter(isUndo)).toEqual([]);
    expect(JSON.stringify((await alice.json("doctor")).checks)).toContain("You have 1 undo store");
    expect(JSON.stringify((await bob.json("doctor")).checks)).not.toContain("alice");

    expect((await host.root.cli("changes", "--workspace", PROJECT, "--user", "alice")).stdout).toContain(change);
    expect(await alice.json("changes")).toMatchObject([{ id: change }]);
    expect(await bob.json("changes", "--workspace", PROJECT)).toEqual([]);
    const forAlice = ["undo", "--yes", "--workspace", PROJECT, "--user", "alice"];
    expect((await bob.cli(...forAlice)).stderr).toContain("takes the role admin");
    expect(await olga.cli(...forAlice)).toMatchObject({ code: 0 });
    const { uid } = statSync(host.path(PROJECT));
    expect([readFileSync(notes, "utf8"), statSync(notes).uid]).toEqual(["mine\n", uid]);
    expect(host.records().find(({ type }) => type === "undo")).toMatchObject({ by: "olga", undoes: [change] });

    await agent.client.close();
    await host.running.service.stop();
    const stores = host.path("/var/lib/ptygate/undo");
    const store = `${stores}/${readdirSync(stores)[0]}`;
    symlinkSync(PROJECT, `${store}/data/link`);
    lchownSync(`${store}/data/link`, uid, uid);
    for (const file of ["summary.json", "unfinished"]) utimesSync(`${store}/${file}`, 0, 0);
    await host.startService();
    await expect.poll(() => readdirSync(stores), { timeout: 20_000 }).toEqual([]);
    expect(readFileSync(notes, "utf8")).toBe("mine\n");
  });
});
