import { readFileSync } from "node:fs";
import { join } from "node:path";
import Ajv from "ajv/dist/2020.js";
import { expect, test } from "vitest";
import { toHistoryEntry } from "../../src/console/history/entries.js";
import { lacksSandbox } from "../support/daemon/setups.js";
import { ROOT, site } from "../support/daemon/site.js";

test.skipIf(lacksSandbox())("each line that ptygate itself runs in a shell has a record, ahead of it", async () => {
  const { connect, cli, json, records } = site();
  const { run, confirm } = await connect();
  const held = await run("/bin/echo outside", { unconfined: true });
  await cli(["approve", held.approval_id]);
  expect(await confirm(held)).toMatchObject({ output: "outside" });
  expect(await run("exec bash")).toMatchObject({ status: "done" });

  const all = records();
  const internal = all.filter(({ type }) => type === "internal");
  const { terminal, principal, call } = all.find(({ approved_by }) => approved_by);
  const common = { terminal, principal, tool: "terminal_run", line: expect.stringContaining("/stand-in") };
  expect(internal).toMatchObject([
    { ...common, purpose: "read_variables", shown_as: "# ptygate reads the exported variables" },
    { ...common, purpose: "placeholder", call },
    { terminal, principal, purpose: "restore_hooks", line: expect.stringMatching(/^\. /) },
  ]);
  expect(internal[0].seq).toBeLessThan(all.find(({ decision }) => decision === "ask").seq);
  expect(internal[1].seq).toBeLessThan(all.find(({ argv }) => argv?.[1] === "outside").seq);

  const isValid = new Ajv().compile(JSON.parse(readFileSync(join(ROOT, "audit/record.schema.json"), "utf8")));
  expect(internal.filter((record) => !isValid(record))).toEqual([]);
  expect((await cli(["audit", "log"])).stdout).toMatch(
    /ptygate .* reads the shell's exported variables[\s\S]*ptygate .*keeps the shell waiting[\s\S]*installs its hooks/,
  );
  expect(toHistoryEntry({ records: [internal[0]] })).toMatchObject({
    is_command: false,
    records: [{ summary: expect.stringContaining("exported variables") }],
  });
  const exported = (await cli(["audit", "export", "--format", "ocsf"])).stdout.trim().split("\n").map(JSON.parse);
  expect(exported.filter(({ api }) => api?.operation === "internal").map(({ api }) => api.request.data.line)).toEqual(
    internal.map(({ line }) => line),
  );
  const { changes } = await json("policy", "simulate", "--level", "high");
  expect(changes.length).toBeGreaterThan(0);
  expect(JSON.stringify(changes)).not.toContain("stand-in");
});
