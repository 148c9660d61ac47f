// Finds and ends a daemon's process without its help, for when it does not answer.
import { readFileSync, readlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { GateError, tryOrUndefined } from "../common/errors.js";
import type { Locations } from "../common/locations.js";
import { HAS_PROC, processStatus, sendSignal } from "../common/process/procfs.js";
import { namesIn, realPathOf } from "../sandbox/disk.js";

const PID_FORMAT = 1;
const POLL_MS = 25;

const pidFile = (locations: Locations): string => join(locations.run, "daemon.pid");

export const lockFile = (locations: Locations): string => join(locations.state, "daemon.lock");

function hasLockOpen(pid: number, locations: Locations): boolean {
  const lock = realPathOf(lockFile(locations));
  const files = namesIn(`/proc/${pid}/fd`).flatMap(
    (fd) => tryOrUndefined(() => readlinkSync(`/proc/${pid}/fd/${fd}`)) ?? [],
  );
  return lock !== undefined && files.includes(lock);
}

/** Call it only while owning the daemon's lock. */
export function writePidFile(locations: Locations): void {
  const { pid } = process;
  const record = { version: PID_FORMAT, pid, startTicks: processStatus(pid)?.startTicks };
  writeFileSync(pidFile(locations), JSON.stringify(record), { mode: locations.isService ? 0o644 : 0o600 });
}

/**
 * The start time rules out a reused pid, or one from another PID namespace. The open lock file rules out a pid file
 * that was forged or copied from another state directory. A service's descriptors are hidden from its users, who never
 * signal it.
 */
export function recordedPid(locations: Locations): number | undefined {
  const record = tryOrUndefined(() => JSON.parse(readFileSync(pidFile(locations), "utf8")));
  if (record?.version !== PID_FORMAT || !isRunning(record.pid)) return undefined;
  if (processStatus(record.pid)?.startTicks !== record.startTicks) return undefined;
  return !HAS_PROC || locations.isService || hasLockOpen(record.pid, locations) ? record.pid : undefined;
}

export const isSuspended = (pid: number | undefined): boolean => pid !== undefined && processStatus(pid)?.state === "T";

const isRunning = (pid: number): boolean =>
  HAS_PROC ? !["Z", "X", undefined].includes(processStatus(pid)?.state) : !!tryOrUndefined(() => process.kill(pid, 0));

/** Resolves to whether the process has ended within `waitMs`. */
export async function endProcess(pid: number, signal: "SIGTERM" | "SIGKILL", waitMs: number): Promise<boolean> {
  sendSignal(pid, signal);
  // A stopped process handles no signal until it continues.
  sendSignal(pid, "SIGCONT");
  for (let waitedMs = 0; waitedMs < waitMs && isRunning(pid); waitedMs += POLL_MS) await sleep(POLL_MS);
  return !isRunning(pid);
}

export const restartAdvice = ({ isService }: Pick<Locations, "isService">): string =>
  isService
    ? "Its operator can restart it with `systemctl restart ptygate`."
    : "`ptygate stop` ends it, with its terminals that are not in tmux, and the next call starts a new one.";

export class DaemonHungError extends GateError {
  constructor(
    readonly locations: Locations,
    readonly pid: number | undefined,
    /** What may have happened to the request. */
    effect?: string,
  ) {
    const who = `The ptygate ${locations.isService ? "service" : "daemon"}${pid ? ` (process ${pid})` : ""}`;
    const why = isSuspended(pid)
      ? `it was stopped by a signal such as SIGSTOP. \`kill -CONT ${pid}\` lets it continue.`
      : "it is hung or badly overloaded.";
    const next = [restartAdvice(locations), effect].filter(Boolean).join(" ");
    super("unavailable", { what: `${who} is not responding, and the wait timed out:`, why, next });
  }
}
