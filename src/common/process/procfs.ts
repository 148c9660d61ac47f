// A process can exit, or become unreadable, between any two reads of /proc. So most reads here may return undefined.
import { closeSync, openSync, readdirSync, readFileSync, readlinkSync, readSync } from "node:fs";
import { tryOrUndefined } from "../errors.js";
import { exists } from "../impersonation.js";

export const HAS_PROC: boolean = exists("/proc/self/stat");

export interface ProcessStatus {
  readonly pid: number;
  readonly state: string;
  readonly parent: number;
  readonly group: number;
  readonly session: number;
  /** The device number of its controlling terminal, or 0. */
  readonly terminal: number;
  readonly foregroundGroup: number;
  /** With the pid, it identifies a process even after pids are reused. */
  readonly startTicks: number;
  /** Where the program was loaded, which `exec` changes. */
  readonly layout: string;
  /** The page faults of the children that it has waited for. Every process has some. */
  readonly childFaults: number;
}

const scratch = Buffer.allocUnsafe(4096);

/** One read of a file in /proc, valid until the next. */
export function readProcFile(path: string, position: number | bigint = 0, length: number = scratch.length): Buffer {
  const descriptor = openSync(path, "r");
  try {
    return scratch.subarray(0, readSync(descriptor, scratch, 0, Math.min(length, scratch.length), position));
  } finally {
    closeSync(descriptor);
  }
}

export function processStatus(pid: number): ProcessStatus | undefined {
  const text = tryOrUndefined(() => readProcFile(`/proc/${pid}/stat`).toString("latin1"));
  if (!text) return undefined;
  // The name before these fields may contain anything, including parentheses.
  const fields = text.slice(text.lastIndexOf(")") + 2).split(" ");
  return {
    pid,
    state: fields[0] ?? "",
    parent: Number(fields[1]),
    group: Number(fields[2]),
    session: Number(fields[3]),
    terminal: Number(fields[4]),
    foregroundGroup: Number(fields[5]),
    startTicks: Number(fields[19]),
    layout: `${fields[23]}:${fields[25]}`,
    childFaults: Number(fields[8]),
  };
}

const isOwnProcess = (target: number): boolean =>
  target > 0
    ? target === process.pid || exists(`/proc/self/task/${target}`)
    : target >= -1 || -target === processStatus(process.pid)?.group;

/**
 * Signals a process, or a group if `target` is negative, and returns whether it was sent. A user's tmux may name any
 * pid, and the kernel lets the service signal itself under any impersonation, so its own process is excluded.
 */
export const sendSignal = (target: number, name: string): boolean =>
  !isOwnProcess(target) && (tryOrUndefined(() => process.kill(target, name)) ?? false);

export const processArgv = (pid: number): string[] =>
  tryOrUndefined(() => readFileSync(`/proc/${pid}/cmdline`, "utf8").replace(/\0+$/, "").split("\0")) ?? [];

export function processCwd(pid: number): string | undefined {
  const path = tryOrUndefined(() => readlinkSync(`/proc/${pid}/cwd`));
  return path?.endsWith(" (deleted)") && !exists(path) ? path.slice(0, -" (deleted)".length) : path;
}

const allPids = (): number[] => (HAS_PROC ? readdirSync("/proc").map(Number).filter(Boolean) : []);

const isAlive = (status: ProcessStatus | undefined): status is ProcessStatus =>
  status !== undefined && status.state !== "Z" && status.state !== "X";

/** Also false if its pid has been reused. */
export function isStillRunning({ pid, startTicks }: ProcessStatus): boolean {
  const now = processStatus(pid);
  return isAlive(now) && now.startTicks === startTicks;
}

export const allProcesses = (): ProcessStatus[] => allPids().map(processStatus).filter(isAlive);

// A process cannot join another session, so one read rules it out. The cache is short-lived because pids are reused.
const SESSION_CACHE_MS = 5000;
let sessions = new Map<number, number>();
let sessionsSince = 0;

export function processesOfSession(session: number): ProcessStatus[] {
  if (performance.now() - sessionsSince > SESSION_CACHE_MS) {
    sessions.clear();
    sessionsSince = performance.now();
  }
  const known = sessions;
  sessions = new Map();
  const members: ProcessStatus[] = [];
  for (const pid of allPids()) {
    const earlier = known.get(pid);
    const status = earlier === undefined || earlier === session || pid === session ? processStatus(pid) : undefined;
    const current = status?.session ?? earlier;
    if (current !== undefined) sessions.set(pid, current);
    if (isAlive(status) && status.session === session) members.push(status);
  }
  return members;
}

/** The environment that the process started with. */
export function processEnviron(pid: number): Record<string, string> | undefined {
  const entries = tryOrUndefined(() => readFileSync(`/proc/${pid}/environ`, "utf8").split("\0"));
  const pairs = entries?.flatMap((entry) => {
    const equals = entry.indexOf("=");
    return equals > 0 ? [[entry.slice(0, equals), entry.slice(equals + 1)]] : [];
  });
  return pairs && Object.fromEntries(pairs);
}

/** The mount points of a process. Throws if the process has exited. */
export function mountPointsOf(pid: number | "self"): Map<string, { isReadOnly: boolean; device?: string }> {
  const unescaped = (path: string): string =>
    path.replace(/\\([0-7]{3})/g, (_, code) => String.fromCharCode(Number.parseInt(code, 8)));
  const lines = readFileSync(`/proc/${pid}/mountinfo`, "utf8").matchAll(/^\d+ \d+ ([^ ]+) [^ ]+ ([^ ]+) (r[ow])/gm);
  return new Map(
    Array.from(lines, ([, device, path = "", mode]) => [unescaped(path), { isReadOnly: mode === "ro", device }]),
  );
}
