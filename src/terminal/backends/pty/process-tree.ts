import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { tryOrUndefined } from "../../../common/errors.js";
import {
  allProcesses,
  HAS_PROC,
  type ProcessStatus,
  processesOfSession,
  processStatus,
  sendSignal,
} from "../../../common/process/procfs.js";

const TERM_GRACE_MS = 1500;
/** A process that outlasts this is stuck in the kernel, or belongs to another user. */
const KILL_WAIT_MS = 3000;

const identityOf = ({ pid, startTicks }: ProcessStatus): string => `${pid}@${startTicks}`;

export const newTreeTag = (): string => `PTYGATE_TREE=${randomUUID()}`;

/** Every process that a terminal started: its session, their descendants, and whatever inherited its tag. */
export class ProcessTree {
  private root = 0;
  private rootLives = false;
  private startTicks = 0;
  private readonly known = new Set<string>();

  /** `tag` is an environment variable. Unlike a terminal's id it is unique among all daemons. */
  constructor(readonly tag: string = newTreeTag()) {}

  rootStarted(pid: number): void {
    this.root = pid;
    this.rootLives = true;
    this.startTicks = processStatus(pid)?.startTicks ?? 0;
  }

  /** From here on the root's pid can be reused, so only the session's current members identify it. */
  rootExited(session: number): void {
    this.root = session;
    this.rootLives = false;
    for (const member of processesOfSession(this.root)) this.known.add(identityOf(member));
  }

  async end(spared?: number): Promise<void> {
    const started = performance.now();
    const signalled = new Set<number>();
    for (let pauseMs = 1; ; pauseMs = Math.min(pauseMs * 2, 100)) {
      const pids = this.members().filter((pid) => Math.abs(pid) !== spared);
      const elapsedMs = performance.now() - started;
      if (pids.length === 0 || elapsedMs > TERM_GRACE_MS + KILL_WAIT_MS) return;
      for (const pid of pids) {
        const graceful = signalled.has(pid) ? [] : ["SIGHUP", "SIGTERM", "SIGCONT"];
        for (const signal of elapsedMs > TERM_GRACE_MS ? ["SIGKILL"] : graceful) sendSignal(pid, signal);
        signalled.add(pid);
      }
      await sleep(pauseMs);
    }
  }

  private members(): number[] {
    if (!HAS_PROC) return this.rootLives ? [-this.root] : [];
    const candidates = allProcesses().filter(({ startTicks }) => startTicks >= this.startTicks);
    const members = new Set(candidates.filter((status) => this.isKnown(status) || this.isTagged(status)));
    // The set grows while it is walked.
    for (const member of members) {
      this.known.add(identityOf(member));
      for (const other of candidates) {
        if (other.parent === member.pid || (other.session === this.root && member.session === this.root)) {
          members.add(other);
        }
      }
    }
    return [...members].map(({ pid }) => pid);
  }

  private isKnown(status: ProcessStatus): boolean {
    return (this.rootLives && status.pid === this.root) || this.known.has(identityOf(status));
  }

  private isTagged({ pid }: ProcessStatus): boolean {
    return tryOrUndefined(() => readFileSync(`/proc/${pid}/environ`).includes(this.tag)) ?? false;
  }
}
