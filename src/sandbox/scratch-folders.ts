import { chmodSync, lutimesSync, mkdirSync, mkdtempSync, realpathSync, rmdirSync, rmSync } from "node:fs";
import { basename, join } from "node:path";
import { z } from "zod";
import { tryOrUndefined } from "../common/errors.js";
import { StoredJson } from "../common/fs/stored-json.js";
import { type Account, impersonatedAccount, runAsRoot, runAsUser } from "../common/impersonation.js";
import { isDirectory, isOwnedByUser, namesIn, realPathOf, statsOf } from "./disk.js";
import { SCRATCH_ROOTS, scratchFor } from "./scratch-roots.js";

/** Unlike /tmp, it survives a reboot. */
const PARENT = "/var/tmp";
const PREFIX = "ptygate-scratch-";

const recordSchema = z.object({
  principal: z.string(),
  workspace: z.string(),
  /** Set if an upstream server uses it, rather than the terminals. */
  server: z.string().optional(),
  uid: z.number().optional(),
  /** Its mtime is the time of its last use. */
  folder: z.string(),
});
const scratchJson = new StoredJson({ version: 1, schema: recordSchema, maxBytes: 1024 * 1024 });

export type ScratchRecord = z.infer<typeof recordSchema>;
type ScratchOwner = Pick<ScratchRecord, "principal" | "workspace" | "server">;

/**
 * Checked before a directory is used or removed. A record may name any path, and once the system's tmp cleaner has
 * removed a directory, anyone can create another, or a symlink, with its name.
 */
export const isScratchPresent = ({ folder, uid }: ScratchRecord): boolean =>
  basename(folder).startsWith(PREFIX) &&
  realPathOf(folder) === folder &&
  isDirectory(folder) &&
  statsOf(folder)?.uid === uid;

const isIntact = (scratch: ScratchRecord): boolean =>
  isScratchPresent(scratch) &&
  SCRATCH_ROOTS.every((root) => statsOf(scratchFor(root, scratch.folder))?.isDirectory() ?? true);

export function markScratchUsed({ folder }: ScratchRecord): void {
  const now = new Date();
  tryOrUndefined(() => lutimesSync(folder, now, now));
}

/** The name is random, so that no other user can create it first. */
const newFolder = (): string =>
  realpathSync(tryOrUndefined(() => mkdtempSync(join(PARENT, PREFIX))) ?? mkdtempSync(`/tmp/${PREFIX}`));

/** This user's scratch directories, from any daemon. */
export const ownScratchFolders = (): string[] =>
  namesIn(PARENT)
    .map((name) => join(PARENT, name))
    .filter((folder) => basename(folder).startsWith(PREFIX) && isOwnedByUser(folder));

/**
 * One scratch directory for all of a principal's terminals in a workspace. Each is recorded in the state directory, so
 * a later daemon finds it again, and no daemon touches those of another state directory.
 */
export class ScratchFolders {
  readonly #records: string;
  readonly #known: Set<ScratchRecord>;
  /** The directories that this daemon has handed out, and the account that owns each. */
  readonly #used = new Map<ScratchRecord, Account | undefined>();

  constructor(state: string) {
    this.#records = join(state, "scratch");
    const names = namesIn(this.#records).filter((name) => name.endsWith(".json"));
    this.#known = new Set(names.flatMap((name) => scratchJson.tryRead(join(this.#records, name)) ?? []));
  }

  all(): ScratchRecord[] {
    return [...this.#known];
  }

  folderFor(owner: ScratchOwner): string {
    const hasSameOwner = ({ principal, workspace, server, uid }: ScratchRecord): boolean =>
      principal === owner.principal &&
      workspace === owner.workspace &&
      server === owner.server &&
      uid === process.geteuid?.();
    const scratch = this.all().filter(hasSameOwner).find(isIntact) ?? this.#add(owner, newFolder());
    this.#used.set(scratch, impersonatedAccount());
    // On each use, since the system's tmp cleaner removes idle directories, and a program can change their mode.
    for (const root of SCRATCH_ROOTS) {
      mkdirSync(scratchFor(root, scratch.folder), { recursive: true });
      chmodSync(scratchFor(root, scratch.folder), 0o700);
    }
    markScratchUsed(scratch);
    return scratch.folder;
  }

  /** Registers the directory of a persistent terminal from an earlier daemon. */
  adopt(owner: ScratchOwner, folder: string): void {
    const scratch = this.all().find((known) => known.folder === folder) ?? this.#add(owner, folder);
    this.#used.set(scratch, impersonatedAccount());
  }

  /** Stops handing it out. Its record stays until `remove` succeeds, so that a later daemon can retry. */
  async retire(scratch: ScratchRecord, remove: () => Promise<void>): Promise<void> {
    this.#known.delete(scratch);
    this.#used.delete(scratch);
    await remove();
    this.#forget(scratch);
  }

  /** Removes the empty directories at shutdown, except those that persistent terminals have `inUse`. */
  close(inUse: readonly (string | undefined)[]): void {
    for (const [scratch, account] of this.#used) {
      const { folder } = scratch;
      const roots = SCRATCH_ROOTS.map((root) => scratchFor(root, folder));
      const removeEmpty = (): void => {
        if (!isIntact(scratch) || inUse.includes(folder) || roots.some((root) => namesIn(root).length > 0)) return;
        for (const root of roots.filter(isDirectory)) rmdirSync(root);
        rmSync(folder, { recursive: true });
        this.#forget(scratch);
      };
      tryOrUndefined(() => runAsUser(account, removeEmpty));
    }
  }

  #fileOf({ folder }: ScratchRecord): string {
    return join(this.#records, `${basename(folder)}.json`);
  }

  #add({ principal, workspace, server }: ScratchOwner, folder: string): ScratchRecord {
    const scratch: ScratchRecord = { principal, workspace, server, uid: process.geteuid?.(), folder };
    scratchJson.write(this.#fileOf(scratch), scratch);
    this.#known.add(scratch);
    return scratch;
  }

  #forget(scratch: ScratchRecord): void {
    runAsRoot(() => rmSync(this.#fileOf(scratch), { force: true }));
  }
}
