import { existsSync, readdirSync } from "node:fs";
import type { Collector } from "../audit/export/collector.js";
import { forwardedSeq } from "../audit/export/forward-position.js";
import { Forwarder } from "../audit/export/forwarder.js";
import { sealOrphanedRecordings } from "../audit/recording/recording-files.js";
import { Retention, type RetentionLimits } from "../audit/write/retention.js";
import { DAY_MS } from "../common/timers.js";
import type { Settings } from "../policy/policy.js";
import type { DaemonContext } from "./context.js";

/** How soon a settings change or a log rotation is noticed. */
const CHECK_INTERVAL_MS = 1000;
/** Recordings grow and files expire even when neither happens. */
const RUN_INTERVAL_MS = 60_000;
/** The minimum of `audit.rotate_bytes`. */
const MIN_FILE_BYTES = 4096;

/** The current file is never removed, so it may use only a part of `retain_bytes`. */
const fileBytesFor = ({ rotate_bytes, retain_bytes = Number.POSITIVE_INFINITY }: Settings["audit"]): number =>
  Math.min(rotate_bytes, Math.max(MIN_FILE_BYTES, retain_bytes / 4));

/** Rotates the log, applies retention, and seals the last daemon's recordings. Call it before any terminal opens. */
export function startAuditMaintenance({ locations, audit, settings, logger, signal }: DaemonContext): void {
  // Nothing is removed once the daemon is stopping.
  const limits = (): RetentionLimits => (signal.aborted ? {} : settings().audit);
  // A newly configured collector has no position yet, and has received nothing.
  const forwarded = (): number | undefined => forwardedSeq(locations) ?? (settings().audit.forward_url ? 0 : undefined);
  const retention = new Retention({ locations, log: audit, limits, forwardedSeq: forwarded });
  const report = (error: unknown): void => logger.error({ err: error }, "the upkeep of the audit log failed");
  let orphans: string[] = [];
  try {
    if (existsSync(locations.recordings)) orphans = readdirSync(locations.recordings);
  } catch (error) {
    report(error);
  }

  async function run(): Promise<void> {
    await sealOrphanedRecordings(locations.recordings, orphans, audit, signal).then(() => {
      orphans = [];
    }, report);
    // A quiet log would never fill its file, so its records would never expire.
    if (limits().retain_days !== undefined && Date.now() - audit.currentFile().startedMs > DAY_MS) audit.rotate();
    await retention.run();
  }

  let last: { settings: Settings; rotations: number; atMs: number } | undefined;
  let isRunning = false;
  function check(): void {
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

  check();
  const timer = setInterval(check, CHECK_INTERVAL_MS).unref();
  signal.addEventListener("abort", () => clearInterval(timer));
}

/** Forwards the audit log whenever the settings name a collector. */
export function startForwarding({ locations, settings, logger }: DaemonContext): Forwarder {
  function collector(): Collector | undefined {
    const { forward_url: url, forward_token_file: tokenFile } = settings().audit;
    return url === undefined ? undefined : { url, tokenFile };
  }
  return new Forwarder(locations, collector, (level, message) => logger[level](message));
}
