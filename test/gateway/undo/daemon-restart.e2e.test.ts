import { writeFile } from "node:fs/promises";
import { describe, expect, test, vi } from "vitest";
import { locationsOf } from "../../../src/common/locations.js";
import { recordedPid } from "../../../src/daemon/daemon-process.js";
import { StoreDirectory } from "../../../src/undo/store-directory.js";
import { lacksSandbox } from "../../support/daemon/setups.js";
import { site } from "../../support/daemon/site.js";
import { killWhole } from "../../support/processes.js";
import { lacks } from "../../support/programs.js";
import { manyFiles, whenCreatedIn } from "../../support/undo/interruptions.js";
import { trackerOf } from "../../support/undo/tracked-workspace.js";
import { withUndo } from "../../support/undo/user-changes.js";

const PATIENT = { timeout: 30_000, interval: 5 };

function crashableSite(files) {
  const where = withUndo(site({ files }));
  const locations = locationsOf(where.env);
  return {
    ...where,
    store: new StoreDirectory(locations.state, where.workspace, undefined),
    /** Gives a function that sends SIGKILL at once. */
    killerOf(victims) {
      const daemon = recordedPid(locations);
      const pids = victims === "the daemon" ? [daemon] : [trackerOf(daemon), daemon];
      return () => Promise.all(pids.map(killWhole));
    },
  };
}

describe.skipIf(lacksSandbox())("across a restart,", () => {
  test.each(["the daemon", "the daemon and its tracker"])(
    "nothing is lost if %s get SIGKILL during a save, and then during a restore",
    async (victims) => {
      const where = crashableSite({ ...manyFiles("src"), notes: "notes" });
      const { connect, snapshot, listed, undo, killerOf, workspace, store } = where;
      const before = snapshot();
      const agent = await connect();
      await agent.run("true");
      // A large file is copied through that directory.
      const saving = whenCreatedIn(store.data, /^tmp$/).then(killerOf(victims));
      const command = "sed -i s/file/FILE/ src/*; seq 300000 > notes";
      void agent.run(command).catch(() => {});
      await saving;
      await agent.client.close();
      const [[name, ...files], ...others] = await listed();
      expect([name, files.length, others]).toEqual([command, 601, []]);

      const [{ id }] = await where.json("changes");
      await Promise.all([whenCreatedIn(`${workspace}/src`, /^\d/).then(killerOf(victims)), undo(id)]);
      expect(await undo(id)).toMatchObject({ code: 0 });
      expect(snapshot()).toEqual(before);
    },
  );

  test("what is edited after a command died with the daemon is not taken for its work", async () => {
    const { connect, sh, listed, killerOf, read, undo } = crashableSite({ a: "a", b: "b", c: "c" });
    const agent = await connect();
    const command = "echo 1 > a; echo written; read";
    await agent.run(command);
    await killerOf("the daemon")();
    await agent.client.close();
    const diedAt = Date.now();
    await vi.waitUntil(() => Date.now() - diedAt > 600, PATIENT);
    sh("echo own > b; echo own > new");
    expect(await listed()).toEqual([[command, "modified a"]]);
    await undo();
    expect(["a", "b", "new"].map(read)).toEqual(["a", "own\n", "own\n"]);
  });

  test.skipIf(lacks("tmux"))("a command in tmux keeps what it changes while no daemon runs", async () => {
    const { connect, sh, listed, cli, workspace, read, undo } = crashableSite({ a: "a", b: "b", c: "c" });
    sh("mkfifo one two");
    const agent = await connect();
    const { terminal } = await agent.call("terminal_open", { backend: "tmux" });
    expect((await agent.run("echo 1 > a", { terminal })).change).toBeDefined();
    const command = "read < one; echo 2 > b; read < two; echo 3 > c";
    await agent.run(command, { terminal, wait_ms: 50 });
    await agent.client.close();
    await cli(["stop"]);
    await writeFile(`${workspace}/one`, "\n");
    await vi.waitUntil(() => read("b") === "2\n", PATIENT);

    const next = await connect();
    expect((await listed())[0]).toEqual([command, "modified b"]);
    await writeFile(`${workspace}/two`, "\n");
    await next.call("terminal_read", { terminal, wait_ms: 30_000 });
    await vi.waitUntil(() => read("c") === "3\n", PATIENT);
    expect(await listed()).toEqual([
      [command, "modified b", "modified c"],
      ["echo 1 > a", "modified a"],
    ]);
    await undo("--since", "1h");
    expect(["a", "b", "c"].map(read)).toEqual(["a", "b", "c"]);
  });
});
