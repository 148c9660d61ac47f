import { existsSync, readdirSync } from "node:fs";
import type { Logger } from "pino";
import { forwardedSeq } from "../audit/export/forward-position.js";
import { sealOrphanedRecordings } from "../audit/recording/recording-files.js";
import type { AuditLog } from "../audit/write/audit-log.js";
import { Retention, type RetentionLimits } from "../audit/write/retention.js";
import type { Locations } from "../common/locations.js";
import { DAY_MS } from "../common/timers.js";
import type { Settings } from "../policy/policy.js";

/** How soon an edit to the settings, or a new file of the log, is noticed. */
const CHECK_INTERVAL_MS = 1000;
/** Recordings grow, and files come of age, without either. */
const RUN_INTERVAL_MS = 60_000;
/** The least that `audit.rotate_bytes` may be. */
const MIN_FILE_BYTES = 4096;

export interface UpkeepParts {
  readonly locations: Locations;
  readonly audit: AuditLog;
  readonly settings: () => Settings;
  readonly logger: Logger;
  /** Nothing is written or removed once it is aborted. */
  readonly signal: AbortSignal;
}

/** The file in use is never removed, so it may take only a part of what is kept. */
const fileBytesFor = ({ rotate_bytes, retain_bytes = Number.POSITIVE_INFINITY }: Settings["audit"]): number =>
  Math.min(rotate_bytes, Math.max(MIN_FILE_BYTES, retain_bytes / 4));

/** Rotation, retention, and seals for what the last daemon left. Call it before any terminal opens. */
export function startAuditMaintenance({ locations, audit, settings, logger, signal }: UpkeepParts): void {
  const limits = (): RetentionLimits => (signal.aborted ? {} : settings().audit);
  // A collector that was only just set has no position yet, and has taken nothing.
  const forwarded = (): number | undefined => forwardedSeq(locations) ?? (settings().audit.forward_url ? 0 : undefined);
  const retention = new Retention({ locations, log: audit, limits, forwardedSeq: forwarded });
  const report = (error: unknown): void => logger.error({ err: error }, "the upkeep of the audit log failed");
  let left: string[] = [];
  try {
    if (existsSync(locations.recordings)) left = readdirSync(locations.recordings);
  } catch (error) {
    report(error);
  }

  async function run(): Promise<void> {
    await sealOrphanedRecordings(locations.recordings, left, audit, signal).then(() => {
      left = [];
    }, report);
    // A quiet log would never fill its file, and so never come of age.
    if (limits().retain_days !== undefined && Date.now() - audit.currentFile().startedMs > DAY_MS) audit.rotate();
    await retention.run();
  }

  let last: { settings: Settings; rotations: number; atMs: number } | undefined;
  let isRunning = false;
  function look(): void {
    const now = { settings: settings(), rotations: audit.rotations, atMs: performance.now() };
    audit.rotateBytes = fileBytesFor(now.settings.audit);
    const isSame = now.settings === last?.settings && now.rotations === last.rotations;
    if (isRunning || (last && isSame && now.atMs - last.atMs < RUN_INTERVAL_MS)) return;
    last = now;
    isRunning = true;
    void run()
      .catch(report)
      .finally(() => {
        isRunning = false;
      });
  }

  look();
  const timer = setInterval(look, CHECK_INTERVAL_MS).unref();
  signal.addEventListener("abort", () => clearInterval(timer));
}
