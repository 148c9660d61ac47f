import { uptime } from "node:os";
import type { DecisionBasis } from "../pipeline/plan.js";
import type { FileClock } from "./file-clock.js";
import { GatedCommand } from "./gated-command.js";
import { Lineage, type ProcessOrigin, type SupervisedPid } from "./lineage.js";

/** USER_HZ, the unit of a process's start time, is the same on every Linux. */
const TICKS_PER_SECOND = 100;

/** Rounded down at each step, so that no process of a command seems older than the command. */
function ticksAt(timeNs: bigint): number {
  const secondsUp = uptime();
  const secondsAgo = (Date.now() + 1 - Number(timeNs / 1_000_000n)) / 1000;
  return Math.floor((secondsUp - secondsAgo) * TICKS_PER_SECOND);
}

/** Keeps a terminal's commands apart, so that an approval of one does not extend to the processes of another. */
export class CommandTracker {
  readonly lineage = new Lineage();
  /** What a shell runs before its first command: start-up files, which no agent can write at level high. */
  readonly startUp: GatedCommand | undefined;
  latest: GatedCommand;
  #orphans: GatedCommand;
  /** The basis of the previous command, while its jobs may still be attributed to the latest. */
  #mixedWith: GatedCommand["basis"] | undefined;

  constructor(
    private readonly clock: FileClock,
    text: string | undefined,
    basis: DecisionBasis,
  ) {
    this.latest = this.#orphans = new GatedCommand(text ?? "", basis, clock.now()).approve(basis);
    this.startUp = text === undefined ? this.latest : undefined;
  }

  /** With `isNested`, the command goes to the foreground shell and not to the terminal's own. */
  begin(text: string, basis: DecisionBasis, root: number, isNested: boolean): void {
    const last = this.latest;
    const next = new GatedCommand(text, basis, this.clock.now()).approve(basis);
    // Scanning every process is slow, so it is put off until there is an approval to keep apart.
    const mustScan = last.hasApprovals || next.hasApprovals;
    const hasJobs = mustScan && this.lineage.attributeAll(root, last);
    if (isNested) this.lineage.trackForegroundShell(root);
    this.latest = next;
    this.#mixedWith = mustScan ? undefined : last.basis;
    this.#orphans = hasJobs && next.hasApprovals ? new GatedCommand(text, basis, next.sinceNs) : next;
  }

  /** Text is typed to a program of the latest command. */
  extend(basis: DecisionBasis, root: number): void {
    if (basis.approved.length > 0) this.separateJobs(root);
    this.latest.approve(basis);
  }

  /** An elevated command has a supervisor of its own, so every orphan there is its own. */
  originOf(exec: SupervisedPid, isElevated: boolean): ProcessOrigin {
    return this.lineage.originOf(exec, this.latest, isElevated ? this.latest : this.#orphans);
  }

  /** Takes from the latest command the jobs that are older than it, before a human is asked about either. */
  separateJobs(root: number): void {
    if (!this.#mixedWith) return;
    const { sinceNs } = this.latest;
    const command = new GatedCommand("(a job that an earlier command left running)", this.#mixedWith, sinceNs);
    this.lineage.attributeAll(root, this.latest, { ticks: ticksAt(sinceNs), command });
    this.#mixedWith = undefined;
  }
}
