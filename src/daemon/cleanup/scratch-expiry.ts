import type { Logger } from "pino";
import type { Account } from "../../common/impersonation.js";
import { DAY_MS } from "../../common/timers.js";
import type { Settings } from "../../policy/policy.js";
import { statsOf } from "../../sandbox/disk.js";
import { isScratchPresent, type ScratchFolders, type ScratchRecord } from "../../sandbox/scratch-folders.js";
import { diskUsage, removeTree } from "./directory-tree.js";

const DEFAULT_LIMITS = { retain_days: 7, retain_bytes: 10 * 1024 ** 3 };

/** What was used this recently stays, whatever its size. */
const FRESH_MS = DAY_MS;

export const scratchLimitsOf = ({ scratch }: Settings): typeof DEFAULT_LIMITS => ({ ...DEFAULT_LIMITS, ...scratch });

export interface ExpiryContext {
  readonly folders: ScratchFolders;
  readonly account: Account | undefined;
  readonly settings: () => Settings;
  readonly logger: Logger;
  isInUse(scratch: ScratchRecord): boolean;
}

const idleMsOf = ({ folder }: ScratchRecord): number => Date.now() - (statsOf(folder)?.mtimeMs ?? Date.now());

/**
 * `own` are one user's folders, so that on a service nobody's files push out another's. The size limit counts only those
 * that may go, and takes the largest first, so that one project's build output does not cost another its small draft.
 */
export async function expireScratch(own: readonly ScratchRecord[], parts: ExpiryContext): Promise<void> {
  const { folders, account, settings, logger, isInUse } = parts;
  for (const gone of own.filter((scratch) => !isScratchPresent(scratch)))
    await folders.retire(gone, async () => undefined);
  const mayGo = (scratch: ScratchRecord): boolean =>
    isScratchPresent(scratch) && idleMsOf(scratch) >= FRESH_MS && !isInUse(scratch);
  const isExpired = (scratch: ScratchRecord): boolean =>
    idleMsOf(scratch) >= scratchLimitsOf(settings()).retain_days * DAY_MS;
  const unused: { scratch: ScratchRecord; bytes: number }[] = [];
  for (const scratch of own.filter(mayGo)) unused.push({ scratch, bytes: await diskUsage(account, scratch.folder) });
  unused.sort((one, other) => +isExpired(other.scratch) - +isExpired(one.scratch) || other.bytes - one.bytes);
  let total = unused.reduce((sum, { bytes }) => sum + bytes, 0);
  for (const { scratch, bytes } of unused) {
    const isOld = isExpired(scratch);
    if (!isOld && total <= scratchLimitsOf(settings()).retain_bytes) return;
    total -= bytes;
    if (!mayGo(scratch)) continue;
    const { folder, principal, workspace } = scratch;
    const about = {
      folder,
      principal,
      workspace,
      bytes,
      limit: isOld ? "scratch.retain_days" : "scratch.retain_bytes",
    };
    await folders
      .retire(scratch, () => removeTree(account, folder))
      .then(
        () => logger.info(about, "removed a scratch folder"),
        (error) => logger.warn({ ...about, err: error }, "a scratch folder could not be removed"),
      );
  }
}
