// Files that a daemon normally removes itself, and leaves behind when it is killed.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { systemCodeOf } from "../../common/errors.js";
import type { Locations } from "../../common/locations.js";
import { DAY_MS } from "../../common/timers.js";
import { entriesIn, namesIn, statsOf } from "../../sandbox/disk.js";

/** The run directories of a terminal, a supervisor's socket, the machine probe and the file clock. */
const RUN_DIRECTORY = /^(terminal|link|trial|clock)-\w{6}$/;
/** The exact names that ptygate gives these files, since PTYGATE_HOME may contain unrelated files too. */
const TEMP_FILE = /\.ptygate-(\d+)\.tmp$/;
const CLIENT_FILE = /^[0-9a-f]{64}\.[\w-]+\.json$/;
const LOCATION_RETENTION_MS = 30 * DAY_MS;

export const runDirectoriesIn = (directory: string): string[] =>
  namesIn(directory).filter((name) => RUN_DIRECTORY.test(name));

const filesIn = (directory: string, name: RegExp): string[] =>
  (entriesIn(directory) ?? []).filter((entry) => entry.isFile() && name.test(entry.name)).map((entry) => entry.name);

function hasExited(pid: number): boolean {
  try {
    return !process.kill(pid, 0);
  } catch (error) {
    return systemCodeOf(error) === "ESRCH";
  }
}

/** These files store a client's last working directory. A relay that returns later has its first command refused. */
export function removeOldShellLocations({ state }: Locations): void {
  const files = filesIn(join(state, "shells"), CLIENT_FILE).map((name) => join(state, "shells", name));
  const isOld = (file: string): boolean => Date.now() - (statsOf(file)?.mtimeMs ?? Date.now()) > LOCATION_RETENTION_MS;
  for (const file of files.filter(isOld)) rmSync(file, { force: true });
}

/** The CLI writes some of these files too, so only those of a process that has exited are removed. */
export function removeStaleTempFiles({ state, keys }: Locations): void {
  const stores = ["masks", "scratch", "trust", "upstreams"].map((name) => join(state, name));
  for (const directory of [state, keys, ...stores]) {
    for (const name of filesIn(directory, TEMP_FILE)) {
      if (hasExited(Number(TEMP_FILE.exec(name)?.[1]))) rmSync(join(directory, name), { force: true });
    }
  }
}
