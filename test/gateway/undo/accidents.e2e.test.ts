import { readdirSync, readFileSync, statSync } from "node:fs";
import { expect, test } from "vitest";
import { describeOnService, serviceHost } from "../../support/daemon/service-host.js";
import { asEachUser, inDefaultSetup } from "../../support/daemon/setups.js";
import { lacks } from "../../support/programs.js";
import { writeFiles } from "../../support/scratch.js";
import { ACCIDENTS, ADD_WORK, PROJECT } from "../../support/undo/accidents.js";
import { LARGE_REPOSITORY, ROOM_FOR_A_FEW } from "../../support/undo/large-repository.js";
import { trackerOf } from "../../support/undo/tracked-workspace.js";
import { differingPaths, snapshotOf } from "../../support/undo/tree-snapshot.js";
import { withUndo } from "../../support/undo/user-changes.js";

asEachUser(({ project }) => {
  test.skipIf(lacks("python3"))("each accident is undone byte for byte", async () => {
    const { connect, sh, snapshot, undo } = withUndo(project({ files: PROJECT }));
    sh(ADD_WORK);
    const before = snapshot();
    const agents = { medium: await connect(), low: await connect({ args: ["--level", "low"] }) };
    for (const { command, lost, level = "medium" } of ACCIDENTS) {
      const result = await agents[level].run(command);
      expect(result, command).toMatchObject({ exit_code: 0, hint: expect.stringContaining("workspace_undo") });
      expect(differingPaths(snapshot(), before)).toContain(lost);
      if (level === "low") {
        expect(() => sh("git fsck")).toThrow();
        expect(await undo(), command).toMatchObject({ code: 0 });
      } else expect(await agents[level].call("workspace_undo")).toMatchObject({ undone: result.change });
      expect(snapshot(), command).toEqual(before);
      sh("git fsck --strict");
    }
  });
});

inDefaultSetup(({ project }) => {
  test("read-only and unreadable paths are restored with their modes, or reported", async () => {
    const files = { "frozen/deep/a": "a", "open/b": "b", "shut/c": "c", private: "d", secret: "e" };
    const { connect, sh, snapshot, undo, listed, home } = withUndo(project({ files }));
    sh("chmod 444 frozen/deep/a; chmod 555 frozen/deep frozen; chmod 0 shut secret");
    const before = snapshot();
    const agent = await connect({ args: ["--level", "low"] });
    function script(text) {
      writeFiles(home, { "script.py": `import os, shutil; ${text}` });
      return agent.run("python3 ~/script.py");
    }
    for (const text of [
      "os.system('chmod -R u+w frozen'); shutil.rmtree('frozen')",
      "os.chmod('frozen/deep', 0o755); os.rename('frozen/deep/a', 'a'); os.chmod('frozen/deep', 0o555)",
      "os.chmod('open', 0); os.chmod('private', 0)",
      "os.chmod('private', 0); os.remove('private')",
      "os.mkdir('new'); open('new/a', 'w'); os.chmod('new', 0o555); os.chmod('.', 0o555)",
    ]) {
      const result = await script(text);
      expect([result.exit_code, result.warning], text).toEqual([0, undefined]);
      expect(await undo(result.change), text).toMatchObject({ code: 0 });
      expect(snapshot(), text).toEqual(before);
    }

    await script("os.chmod('shut', 0o755)");
    expect((await listed())[0].slice(1)).toEqual(["modified shut"]);
    expect((await script("os.remove('secret')")).warning).toContain("Undo cannot bring back secret (unreadable)");
  });

  test("a workspace that cannot be listed at first is tracked as soon as it can", async () => {
    const { connect, sh, read } = withUndo(project({ files: { a: "a" } }));
    sh("chmod 300 .");
    const agent = await connect({ args: ["--level", "low"] });
    await agent.run("true");
    sh("chmod 700 .");
    await agent.run("echo x > a");
    await agent.call("workspace_undo");
    expect(read("a")).toBe("a");
  });
});

describeOnService("on a service,", () => {
  test("the tracker has only its user's rights, and accidents are undone, also in a large repository", async () => {
    const host = await serviceHost(`undo.retain_bytes = ${ROOM_FOR_A_FEW}`);
    const { alice, bob } = host;
    const [small, large] = ["alice", "bob"].map((user) => host.path(`/home/${user}/project`));
    await alice.sh(`for name in ${Object.keys(PROJECT).join(" ")}; do mkdir -p $(dirname $name); touch $name; done`);
    writeFiles(small, PROJECT);
    expect(await alice.sh(ADD_WORK)).toMatchObject({ code: 0 });
    await host.root.sh("cd /home/alice/project; umask 77; echo 'only for root' > root.txt");
    const before = snapshotOf(small);
    const agent = await alice.agent();
    for (const { command } of ACCIDENTS.filter(({ level }) => !level)) {
      const { change } = await agent.run(command);
      expect(await agent.call("workspace_undo"), command).toMatchObject({ undone: change });
      expect(snapshotOf(small), command).toEqual(before);
    }
    expect(await alice.sh("git fsck --strict")).toMatchObject({ code: 0 });

    const { uid, gid } = statSync(small);
    const status = readFileSync(`/proc/${trackerOf(host.running.service.pid)}/status`, "utf8");
    expect(status).toContain(`Uid:${`\t${uid}`.repeat(4)}\nGid:${`\t${gid}`.repeat(4)}\n`);
    expect(status).toMatch(/^CapPrm:\t0+\nCapEff:\t0+$/m);
    const stores = host.path("/var/lib/ptygate/undo");
    expect(Object.values(snapshotOf(stores)).join()).not.toContain("only for root");
    expect(await alice.sh(`ls /var/lib/ptygate/undo/${readdirSync(stores)[0]}/data`)).toMatchObject({ code: 2 });

    expect(await bob.sh(LARGE_REPOSITORY)).toMatchObject({ code: 0 });
    const original = snapshotOf(large);
    const bobsAgent = await bob.agent();
    const { warning, change } = await bobsAgent.run("echo x | tee src/z.clean src/z.bat src/999");
    expect([warning, change]).toEqual([undefined, expect.any(String)]);
    expect(await bob.cli("undo", "--yes")).toMatchObject({ code: 0 });
    expect(differingPaths(snapshotOf(large), original)).toEqual([]);
  });
});
