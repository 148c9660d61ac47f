import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout } from "node:timers/promises";
import { expect, test } from "vitest";
import { readRecords } from "../../../src/audit/query/read-records.js";
import { site } from "../../support/daemon/site.js";
import { soakSize } from "../../support/soak.js";

const KILLS = soakSize(4, 100);
const SHELLS = 3;
/** Small files, so that kills also fall on rotations. */
const POLICY = "audit.rotate_bytes = 16384\naudit.recordings = true\nlimits.calls_per_minute = 100000";

test(`after ${KILLS} kill -9s under load, every command that ran has its record and the log verifies`, async () => {
  const { connect, cli, json, gate, root, workspace } = site({ policy: POLICY });
  const newestPid = () => {
    const lines = readFileSync(join(gate, "daemon.log"), "utf8").split("\n");
    return JSON.parse(lines.findLast((line) => line.includes('"listening"'))).pid;
  };
  let [sent, answered, cutOff] = [0, 0, 0];
  // One client throughout, whose relay starts each next daemon.
  const { client, call, run } = await connect();
  async function open() {
    const opened = await call("terminal_open", {});
    // The relay may not have noticed the kill yet.
    return opened.code === "unavailable" ? call("terminal_open", {}) : opened;
  }

  for (let kill = 0; kill < KILLS; kill++) {
    const terminals = await Promise.all(Array.from({ length: SHELLS }, open));
    const pid = newestPid();
    if (kill === 0) writeFileSync(join(root, "first.pub"), (await cli(["audit", "key"])).stdout);
    // The shell makes the mark itself, so nothing comes between a command's start and the proof that it ran.
    const mark = ({ terminal }) => run(`: > ran-${sent++}`, { terminal });
    expect(await Promise.all(terminals.map(mark))).toMatchObject(terminals.map(() => ({ status: "done" })));
    let isKilled = false;
    const load = terminals.map(async (terminal) => {
      while (!isKilled) {
        const { status, code } = await mark(terminal);
        if (status === "done") answered++;
        if (code === "unavailable") cutOff++;
      }
    });
    // Not a wait for anything: it moves the kill across the work, and now and then onto a checkpoint.
    await setTimeout(kill % 10 === 3 ? 750 + kill * 2 : (kill * 7) % 40);
    isKilled = true;
    process.kill(pid, "SIGKILL");
    await Promise.all(load);
  }
  await client.close();
  expect((await cli(["audit", "verify"])).code).toBe(0);
  await connect();
  await cli(["stop"]);

  const [recorded, states] = [new Set(), []];
  for await (const record of readRecords(join(gate, "audit"))) {
    if (record.type === "decision" && record.decision === "allow") recorded.add(record.command);
    if (record.type === "daemon") states.push(record.state);
  }
  const ran = readdirSync(workspace).filter((name) => name.startsWith("ran-"));
  expect(ran.filter((name) => !recorded.has(`: > ${name}`))).toEqual([]);
  expect(ran.length).toBeGreaterThanOrEqual(KILLS * SHELLS + answered);
  // The kills were real, and fell on calls in flight.
  expect(states.filter((state) => state === "started").length).toBeGreaterThan(KILLS);
  expect(states.filter((state) => state === "stopped")).toHaveLength(1);
  expect(cutOff).toBeGreaterThan(KILLS / 2);

  const intact = { ok: true, first_seq: 1, unsigned: 0, reported: [] };
  expect(await json("audit", "verify")).toMatchObject({ ...intact, end_checked: true });
  const elsewhere = { env: { PTYGATE_HOME: join(root, "none") } };
  const flags = ["--key", join(root, "first.pub"), "--recordings", join(gate, "recordings"), "--json"];
  expect(JSON.parse((await cli(["audit", "verify", join(gate, "audit"), ...flags], elsewhere)).stdout)).toMatchObject(
    intact,
  );
}, 900_000);
