import { mkdirSync, mkdtempSync, realpathSync, rmSync } from "node:fs";
import { join } from "node:path";
import { type Account, actingAccount, actingAs } from "../common/acting.js";
import { ifVisible } from "../common/processes.js";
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
  readonly #folders = new Map<string, { folder: string; account: Account | undefined }>();

  of(principal: string, workspace: string): string {
    const key = `${principal}\0${workspace}`;
    const known = this.#folders.get(key)?.folder;
    const folder = known && isIntact(known) ? known : realpathSync(mkdtempSync("/tmp/ptygate-scratch-"));
    this.#folders.set(key, { folder, account: actingAccount() });
    // Each time, since the system's cleaner takes what has lain idle.
    for (const root of SCRATCH_ROOTS) mkdirSync(scratchFor(root, folder), { recursive: true, mode: 0o700 });
    return folder;
  }

  /** Takes over the folder of a terminal that has outlived an earlier daemon. */
  adopt(principal: string, workspace: string, folder: string): void {
    const key = `${principal}\0${workspace}`;
    if (!this.#folders.has(key)) this.#folders.set(key, { folder, account: actingAccount() });
  }

  /** What cannot be removed, such as a folder that was made read-only, is left to that cleaner. */
  removeAll(inUse: readonly (string | undefined)[] = []): void {
    for (const { folder, account } of this.#folders.values()) {
      if (!inUse.includes(folder))
        ifVisible(() => actingAs(account, () => rmSync(folder, { recursive: true, force: true })));
    }
  }
}
