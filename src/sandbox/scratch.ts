import { mkdirSync, mkdtempSync, realpathSync } from "node:fs";
import { rm } from "node:fs/promises";
import { join } from "node:path";
import { isFolder, isOurs, statsOf } from "./disk.js";

/** The machine's own hold sockets that run commands outside the gate, so each sandbox gets others in their place. */
export const SCRATCH_ROOTS: readonly string[] = ["/tmp", "/var/tmp", "/dev/shm"];

export const scratchFor = (root: string, folder: string): string => join(folder, root.replaceAll("/", "-").slice(1));

/** Once the system's cleaner has taken a folder, anyone can put another, or a link, under its name. */
const isIntact = (folder: string): boolean =>
  isFolder(folder) &&
  isOurs(folder) &&
  SCRATCH_ROOTS.every((root) => statsOf(scratchFor(root, folder))?.isDirectory() ?? true);

/** One scratch folder for all of a principal's terminals in a workspace, for as long as the daemon or one of them runs. */
export class ScratchFolders {
  readonly #folders = new Map<string, string>();

  of(principal: string, workspace: string): string {
    const key = `${principal}\0${workspace}`;
    const known = this.#folders.get(key);
    const folder = known && isIntact(known) ? known : realpathSync(mkdtempSync("/tmp/ptygate-scratch-"));
    this.#folders.set(key, folder);
    // Each time, since the system's cleaner takes what has lain idle.
    for (const root of SCRATCH_ROOTS) mkdirSync(scratchFor(root, folder), { recursive: true, mode: 0o700 });
    return folder;
  }

  /** Takes over the folder of a terminal that has outlived an earlier daemon. */
  adopt(principal: string, workspace: string, folder: string): void {
    if (!this.#folders.has(`${principal}\0${workspace}`)) this.#folders.set(`${principal}\0${workspace}`, folder);
  }

  /** What cannot be removed, such as a folder that was made read-only, is left to that cleaner. */
  async removeAll(inUse: readonly (string | undefined)[] = []): Promise<void> {
    const unused = [...this.#folders.values()].filter((folder) => !inUse.includes(folder));
    await Promise.allSettled(unused.map((folder) => rm(folder, { recursive: true, force: true })));
  }
}
