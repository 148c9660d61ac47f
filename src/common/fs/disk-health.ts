// Detects a full or read-only disk under ptygate's files, and says how to fix it.
import { rmSync, type StatsFs, statfsSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { messageOf, systemCodeOf, tryOrUndefined } from "../errors.js";
import { exists } from "../impersonation.js";
import type { Locations } from "../locations.js";
import { type Problem, problem } from "../problem.js";
import { formatBytes } from "../text/format.js";

/** Too little free space to open a terminal. */
const FULL_BELOW = { bytes: 64 * 1024, inodes: 8 };
/** Free space is low when it is below both this share of the disk and the absolute limit. */
const LOW_BELOW = { share: 0.1, bytes: 5e9, inodes: 20_000 };

export const FREE_SPACE_ADVICE =
  "Make room on that disk, but not by deleting files of the audit log: `audit.retain_days` and " +
  "`audit.retain_bytes` remove old records verifiably.";

const nearestExisting = (path: string): string => (exists(path) ? path : nearestExisting(dirname(path)));

interface Capacity {
  readonly free: number;
  readonly total: number;
}

/** Some file systems report no size, or no count of inodes. */
export function freeSpaceOn(path: string): { bytes?: Capacity; inodes?: Capacity } {
  const stats: Partial<StatsFs> = tryOrUndefined(() => statfsSync(nearestExisting(path))) ?? {};
  const { blocks, bavail = 0, bfree = 0, bsize = 0, files, ffree = 0 } = stats;
  // Root may use the reserved blocks.
  const free = process.geteuid?.() === 0 ? bfree : bavail;
  return {
    bytes: blocks ? { free: free * bsize, total: blocks * bsize } : undefined,
    inodes: files ? { free: ffree, total: files } : undefined,
  };
}

const isBelow = (capacity: Capacity | undefined, min: number): boolean => capacity !== undefined && capacity.free < min;

/** Undefined unless `error` means a full or read-only disk. An error from another process has only its message. */
export function explainDiskError(
  error: unknown,
  directory: string,
): { readonly why: string; readonly next: string } | undefined {
  // Node 20 has no name for EDQUOT, and gives its number on Linux or macOS.
  const code = /^(ENOSPC(?=$|: no space)|EDQUOT|EROFS)\b|^Unknown system error -(?:122|69)\b/.exec(
    systemCodeOf(error) === "UNKNOWN" ? `Unknown system error ${Object(error).errno}` : messageOf(error),
  )?.[0];
  if (!code) return undefined;
  if (code === "EROFS") {
    const next = "Remount it read-write, or set PTYGATE_HOME to a folder on another disk.";
    return { why: `the disk that holds ${directory} is read-only.`, next };
  }
  const noSpace = `there is no space left for ${directory}`;
  if (code !== "ENOSPC") return { why: `${noSpace}: the disk quota is exceeded.`, next: FREE_SPACE_ADVICE };
  return isBelow(freeSpaceOn(directory).inodes, FULL_BELOW.inodes)
    ? {
        why: `${noSpace}: the disk is full, as it is out of inodes.`,
        next: `${FREE_SPACE_ADVICE} Many small files use them up.`,
      }
    : { why: `${noSpace}: the disk is full.`, next: FREE_SPACE_ADVICE };
}

/** Writes a real file, because root passes every permission check and statfs does not show quotas. */
export function probeWrite(directory: string): void {
  const { bytes, inodes } = freeSpaceOn(directory);
  const file = join(directory, `probe-${process.pid}.tmp`);
  try {
    writeFileSync(file, "probe", { mode: 0o600 });
  } finally {
    tryOrUndefined(() => rmSync(file));
  }
  if (isBelow(bytes, FULL_BELOW.bytes) || isBelow(inodes, FULL_BELOW.inodes)) throw new Error("ENOSPC");
}

function writeProblem(directory: string): Problem | undefined {
  try {
    probeWrite(nearestExisting(directory));
    return undefined;
  } catch (error) {
    const cause = explainDiskError(error, directory);
    return cause && problem("disk", "failed", `Nothing can be recorded, so nothing new runs: ${cause.why}`, cause.next);
  }
}

function lowSpaceProblem(directory: string): Problem | undefined {
  const { bytes, inodes } = freeSpaceOn(directory);
  const isLow = (capacity: Capacity | undefined, max: number): capacity is Capacity =>
    isBelow(capacity, Math.min((capacity?.total ?? 0) * LOW_BELOW.share, max));
  const left = isLow(bytes, LOW_BELOW.bytes)
    ? `${formatBytes(bytes.free)} of ${formatBytes(bytes.total)}`
    : isLow(inodes, LOW_BELOW.inodes) && `${inodes.free} inodes`;
  if (!left) return undefined;
  const what = `The disk that holds ${directory} is nearly full, with ${left} free. Nothing runs once it is full.`;
  return problem("disk", "warning", what, FREE_SPACE_ADVICE);
}

/** Works without a daemon. Each of these directories may be on a different disk. */
export function diskProblem({ audit, keys, run }: Locations): Problem | undefined {
  return writeProblem(audit) ?? writeProblem(keys) ?? writeProblem(run) ?? lowSpaceProblem(audit);
}
