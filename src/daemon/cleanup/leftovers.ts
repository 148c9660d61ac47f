// What a daemon removes in the ordinary course, and leaves behind when it is killed.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { systemCodeOf } from "../../common/errors.js";
import type { Locations } from "../../common/locations.js";
import { namesIn } from "../../sandbox/disk.js";

/** Of a terminal, of a supervisor's socket, of the machine's trial, and of the file clock. */
const RUN_FOLDER = /^(terminal|link|trial|clock)-\w{6}$/;
/** As `replacePrivateFile` names them. */
const DRAFT = /\.(\d+)\.tmp$/;

export const runFoldersIn = (folder: string): string[] => namesIn(folder).filter((name) => RUN_FOLDER.test(name));

function hasEnded(pid: number): boolean {
  try {
    return !process.kill(pid, 0);
  } catch (error) {
    return systemCodeOf(error) === "ESRCH";
  }
}

/** The CLI writes some of these files too, so only the drafts of a process that has ended go. */
export function removeDrafts({ state, keys }: Locations): void {
  for (const folder of [state, keys, ...["masks", "scratch", "shells", "upstreams"].map((name) => join(state, name))]) {
    for (const name of namesIn(folder)) {
      const pid = DRAFT.exec(name)?.[1];
      if (pid && hasEnded(Number(pid))) rmSync(join(folder, name), { force: true });
    }
  }
}
