import { uptime } from "node:os";
import type { HeldExec } from "../../sandbox/supervisor/supervisor.js";
import type { DecisionBasis } from "../pipeline/plan.js";
import type { FileClock } from "./file-clock.js";
import { GatedCommand } from "./gated-command.js";
import { Lineage, type ProcessOrigin } from "./lineage.js";

/** The unit of a process's start time, on every Linux. */
const TICKS_PER_SECOND = 100;

/** Rounded down at each step, so that no process of a command seems older than it. */
function ticksAt(timeNs: bigint): number {
  const secondsUp = uptime();
  const secondsAgo = (Date.now() + 1 - Number(timeNs / 1_000_000n)) / 1000;
  return Math.floor((secondsUp - secondsAgo) * TICKS_PER_SECOND);
}

/** One terminal's commands, kept apart so that what a human says of one does not reach the processes of another. */
export class CommandTracker {
  readonly lineage: Lineage<GatedCommand> = new Lineage();
  /** What a shell runs ahead of its first command: start-up files, which no agent can write at level high. */
  readonly startUp: GatedCommand | undefined;
  #latest: GatedCommand;
  #orphans: GatedCommand;
  /** The record of the command before, while its jobs may still pass for the latest's. */
  #mixedWith: GatedCommand["basis"] | undefined;

  constructor(
    private readonly clock: FileClock,
    text: string | undefined,
    basis: DecisionBasis,
  ) {
    this.#latest = this.#orphans = this.#commandOf(text ?? "", basis);
    this.startUp = text === undefined ? this.#latest : undefined;
  }

  get latest(): GatedCommand {
    return this.#latest;
  }

  /** With `isNested`, it goes to the shell in the foreground and not to the terminal's own. */
  begin(text: string, basis: DecisionBasis, root: number, isNested: boolean): void {
    const last = this.#latest;
    const next = this.#commandOf(text, basis);
    // Looking at every process is slow, so it waits until there is an approval to keep apart.
    const mustPin = last.hasCover || next.hasCover;
    const hasJobs = mustPin && this.lineage.pin(root, last);
    if (isNested) this.lineage.followForeground(root);
    this.#latest = next;
    this.#mixedWith = mustPin ? undefined : last.basis;
    this.#orphans = hasJobs && next.hasCover ? new GatedCommand(text, basis, next.sinceNs) : next;
  }

  /** Text is typed to a program of the latest command. */
  extend({ approved, isGrant, loss }: DecisionBasis, root: number): void {
    if (approved.length > 0) this.separateJobs(root);
    this.#latest.cover(approved, isGrant, loss);
  }

  /** Under a supervisor of its own, a command has no other's orphans. */
  place(start: HeldExec, isAlone: boolean): ProcessOrigin<GatedCommand> {
    return this.lineage.place(start, this.#latest, isAlone ? this.#latest : this.#orphans);
  }

  /** Takes from the latest command the jobs that are older than it, before a human is asked about either. */
  separateJobs(root: number): void {
    if (!this.#mixedWith) return;
    const { sinceNs } = this.#latest;
    const command = new GatedCommand("(a job that an earlier command left running)", this.#mixedWith, sinceNs);
    this.lineage.pin(root, this.#latest, { ticks: ticksAt(sinceNs), command });
    this.#mixedWith = undefined;
  }

  #commandOf(text: string, basis: DecisionBasis): GatedCommand {
    const command = new GatedCommand(text, basis, this.clock.now());
    command.cover(basis.approved, basis.isGrant, basis.loss);
    return command;
  }
}
