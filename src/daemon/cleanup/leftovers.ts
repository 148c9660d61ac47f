// What a daemon removes in the ordinary course, and leaves behind when it is killed.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { systemCodeOf } from "../../common/errors.js";
import type { Locations } from "../../common/locations.js";
import { DAY_MS } from "../../common/timers.js";
import { entriesIn, namesIn, statsOf } from "../../sandbox/disk.js";

/** Of a terminal, of a supervisor's socket, of the machine's trial, and of the file clock. */
const RUN_DIRECTORY = /^(terminal|link|trial|clock)-\w{6}$/;
/** As `replacePrivateFile` and `ClientFile` name them. PTYGATE_HOME may be a folder that holds other files too. */
const TEMP_FILE = /\.ptygate-(\d+)\.tmp$/;
const CLIENT_FILE = /^[0-9a-f]{64}\.[\w-]+\.json$/;
const LOCATION_RETENTION_MS = 30 * DAY_MS;

export const runDirectoriesIn = (folder: string): string[] =>
  namesIn(folder).filter((name) => RUN_DIRECTORY.test(name));

const filesIn = (folder: string, name: RegExp): string[] =>
  (entriesIn(folder) ?? []).filter((entry) => entry.isFile() && name.test(entry.name)).map((entry) => entry.name);

function hasEnded(pid: number): boolean {
  try {
    return !process.kill(pid, 0);
  } catch (error) {
    return systemCodeOf(error) === "ESRCH";
  }
}

/** Where a client's shell last was. A relay that comes back after longer has its first command refused. */
export function removeOldShellLocations({ state }: Locations): void {
  const files = filesIn(join(state, "shells"), CLIENT_FILE).map((name) => join(state, "shells", name));
  const isOld = (file: string): boolean => Date.now() - (statsOf(file)?.mtimeMs ?? Date.now()) > LOCATION_RETENTION_MS;
  for (const file of files.filter(isOld)) rmSync(file, { force: true });
}

/** The CLI writes some of these files too, so only the drafts of a process that has ended go. */
export function removeStaleTempFiles({ state, keys }: Locations): void {
  for (const folder of [state, keys, ...["masks", "scratch", "trust", "upstreams"].map((name) => join(state, name))]) {
    for (const name of filesIn(folder, TEMP_FILE)) {
      if (hasEnded(Number(TEMP_FILE.exec(name)?.[1]))) rmSync(join(folder, name), { force: true });
    }
  }
}
