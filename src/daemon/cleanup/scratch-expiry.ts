import type { Logger } from "pino";
import type { Account } from "../../common/impersonation.js";
import { DAY_MS } from "../../common/timers.js";
import type { Settings } from "../../policy/policy.js";
import { statsOf } from "../../sandbox/disk.js";
import { isScratchPresent, type ScratchFolders, type ScratchRecord } from "../../sandbox/scratch-folders.js";
import { diskUsage, removeTree } from "./directory-tree.js";

const DEFAULT_LIMITS = { retain_days: 7, retain_bytes: 10 * 1024 ** 3 };

/** A directory that was used this recently is never removed, whatever its size. */
const FRESH_MS = DAY_MS;

export const scratchLimitsOf = ({ scratch }: Settings): typeof DEFAULT_LIMITS => ({ ...DEFAULT_LIMITS, ...scratch });

interface ExpiryContext {
  readonly folders: ScratchFolders;
  readonly account: Account | undefined;
  readonly settings: () => Settings;
  readonly logger: Logger;
  isInUse(scratch: ScratchRecord): boolean;
}

const idleMsOf = ({ folder }: ScratchRecord): number => Date.now() - (statsOf(folder)?.mtimeMs ?? Date.now());

/**
 * `own` lists one user's directories, so that on a service one user's files never evict another's. The size limit
 * counts only removable ones and evicts the largest first, so that a project's build output does not evict another's
 * small files.
 */
export async function expireScratch(own: readonly ScratchRecord[], context: ExpiryContext): Promise<void> {
  const { folders, account, settings, logger, isInUse } = context;
  for (const missing of own.filter((scratch) => !isScratchPresent(scratch)))
    await folders.retire(missing, async () => undefined);
  const isRemovable = (scratch: ScratchRecord): boolean =>
    isScratchPresent(scratch) && idleMsOf(scratch) >= FRESH_MS && !isInUse(scratch);
  const isExpired = (scratch: ScratchRecord): boolean =>
    idleMsOf(scratch) >= scratchLimitsOf(settings()).retain_days * DAY_MS;
  const unused: { scratch: ScratchRecord; bytes: number }[] = [];
  for (const scratch of own.filter(isRemovable))
    unused.push({ scratch, bytes: await diskUsage(account, scratch.folder) });
  unused.sort((one, other) => +isExpired(other.scratch) - +isExpired(one.scratch) || other.bytes - one.bytes);
  let total = unused.reduce((sum, { bytes }) => sum + bytes, 0);
  for (const { scratch, bytes } of unused) {
    const isOld = isExpired(scratch);
    if (!isOld && total <= scratchLimitsOf(settings()).retain_bytes) return;
    total -= bytes;
    if (!isRemovable(scratch)) continue;
    const { folder, principal, workspace } = scratch;
    const limit = isOld ? "scratch.retain_days" : "scratch.retain_bytes";
    const details = { folder, principal, workspace, bytes, limit };
    await folders
      .retire(scratch, () => removeTree(account, folder))
      .then(
        () => logger.info(details, "removed a scratch folder"),
        (error) => logger.warn({ ...details, err: error }, "a scratch folder could not be removed"),
      );
  }
}
