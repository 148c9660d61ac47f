import { execFile } from "node:child_process";
import { createReadStream } from "node:fs";
import { join } from "node:path";
import { monitorEventLoopDelay } from "node:perf_hooks";
import { finished } from "node:stream/promises";
import { promisify } from "node:util";
import { queryLog } from "../lib/audit/query/query-log.js";
import { locationsOf } from "../lib/common/locations.js";
import { writeSampleLog } from "./audit-log-sample.js";
import { interleaved, median, ms, row } from "./figures.js";
import { inThrowawayHome } from "./servers.js";

const MAIN = join(import.meta.dirname, "../dist/cli/main.js");
const HOUR_MS = 3600 * 1000;
const GOAL_MS = 1000;

/** A million records in a week, so that an hour holds about six thousand. */
export const query = () =>
  inThrowawayHome(async ({ env }) => {
    const locations = locationsOf(env);
    const endMs = Date.now();
    const { files, bytes, records } = writeSampleLog(locations, { endMs, spanMs: 7 * 24 * HOUR_MS });
    const since = endMs - HOUR_MS;
    const middle = since - 80 * HOUR_MS;
    const command = (...args) => promisify(execFile)(process.execPath, [MAIN, ...args], { env, maxBuffer: 2 ** 28 });

    async function entriesOf(filter) {
      let [count, cursor] = [0, undefined];
      do {
        const page = await queryLog(locations.audit, { ...filter, cursor, limit: 1000 });
        count += page.entries.length;
        cursor = page.cursor;
      } while (cursor);
      return `${count} entries`;
    }
    const cases = {
      "the last hour of a million records": () => entriesOf({ since }),
      "  with `audit log --since`, start and all": async () => {
        const { stdout } = await command("audit", "log", "--since", new Date(since).toISOString());
        return `${stdout.match(/^\S/gm).length} entries`;
      },
      "  an hour in the middle": () => entriesOf({ since: middle, until: middle + HOUR_MS }),
      "  the newest 50": async () => `${(await queryLog(locations.audit)).entries.length} entries`,
      "  a page of a search that finds nothing": async () => {
        const delay = monitorEventLoopDelay({ resolution: 1 });
        delay.enable();
        await queryLog(locations.audit, { text: "in no record" });
        delay.disable();
        return `the event loop waited at most ${ms(delay.max / 1e6)}`;
      },
    };
    async function readAll() {
      for (const file of files) await finished(createReadStream(file).resume());
    }

    const found = [];
    const contenders = Object.values(cases).map((work, index) => async () => {
      found[index] = await work();
    });
    const [floor, ...times] = (await interleaved([readAll, ...contenders], { rounds: 5, warmUp: 1 })).map(median);
    for (const [index, name] of Object.keys(cases).entries()) {
      const ratio = `${(times[index] / floor).toFixed(2)}x`;
      const against =
        index === 0 ? ` the ${ms(floor)} that only reading ${records} lines, ${bytes >> 20} MiB, takes` : "";
      row(name, Math.round(times[index]), GOAL_MS, " ms", `${found[index]}; ${ratio}${against}`);
    }
  });
