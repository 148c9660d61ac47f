// Each pass is a process of its own, as a third party would run it, so its time includes the start and its peak is its own.
import assert from "node:assert";
import { spawnSync } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { locationsOf } from "../lib/common/locations.js";
import { writeSampleLog } from "./audit-log-sample.js";
import { interleaved, median, ms, row } from "./figures.js";

const MAIN = join(import.meta.dirname, "../dist/cli/main.js");
const RECORDS = 1_000_000;
const FEWER_RECORDS = 200_000;
const GOAL_PER_SECOND = 100_000;

const REPORT_PEAK = 'data:text/javascript,process.on("exit", () => console.error(process.resourceUsage().maxRSS))';

/** The least that any verifier does: it reads each line, parses it and hashes it. */
const FLOOR = `
  const { hash } = require("node:crypto");
  let [prev, records] = ["0".repeat(64), 0];
  for (const file of process.argv.slice(1)) {
    const bytes = require("node:fs").readFileSync(file);
    for (let start = 0, end; (end = bytes.indexOf(10, start)) >= 0; start = end + 1, records++) {
      const line = bytes.subarray(start, end);
      if (JSON.parse(line.toString()).prev !== prev) process.exit(1);
      prev = hash("sha256", line);
    }
  }
  console.log(JSON.stringify({ records }));`;

function pass(args, env, records) {
  const { status, stdout, stderr } = spawnSync(process.execPath, ["--import", REPORT_PEAK, ...args], { env });
  assert(status === 0, `${stdout}${stderr}`);
  const result = JSON.parse(stdout);
  assert.equal(result.records, records);
  return { ...result, peakMegabytes: Number(stderr) / 1024 };
}

export async function audit() {
  const root = mkdtempSync(join(tmpdir(), "ptygate-bench-"));
  try {
    const env = { PTYGATE_HOME: join(root, "auditor") };
    const logOf = (records) => {
      const locations = locationsOf({ PTYGATE_HOME: join(root, String(records)) });
      const args = [MAIN, "audit", "verify", locations.audit, "--key", join(locations.keys, "audit.pub"), "--json"];
      return { ...writeSampleLog(locations, { records }), verify: () => pass(args, env, records) };
    };
    const [large, small] = [logOf(RECORDS), logOf(FEWER_RECORDS)];
    const results = [];
    const contenders = [() => results.push(large.verify()), () => pass(["-e", FLOOR, ...large.files], env, RECORDS)];
    const [verifyMs, floorMs] = (await interleaved(contenders, { rounds: 3, warmUp: 0 })).map(median);

    const rate = Math.round(RECORDS / verifyMs) * 1000;
    const size = `${(large.bytes / 1024 ** 2).toFixed(0)} MB with ${results[0].checkpoints} checkpoints`;
    row("verify a million records", verifyMs / 1000, RECORDS / GOAL_PER_SECOND, " s", `${rate} a second; ${size}`);
    row("  against parsing and hashing each line", verifyMs / floorMs, 2, "x", `floor ${ms(floorMs)}`);
    const [peak, smallPeak] = [median(results.map((result) => result.peakMegabytes)), small.verify().peakMegabytes];
    const peaks = `${peak.toFixed(0)} MB, and ${smallPeak.toFixed(0)} MB for ${FEWER_RECORDS}`;
    row("  peak memory, against a fifth of the log", peak / smallPeak, 1.25, "x", peaks);
  } finally {
    rmSync(root, { recursive: true, force: true });
  }
}
