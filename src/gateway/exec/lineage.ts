import { allProcesses, type ProcessStatus, processArgv, processStatus } from "../../common/process/procfs.js";
import type { Match } from "../../policy/verdict.js";
import type { HeldExec } from "../../sandbox/supervisor/supervisor.js";
import type { GatedCommand } from "./gated-command.js";

export type SupervisedPid = Pick<HeldExec, "pid" | "root">;

export interface TrackedProcess {
  readonly startTicks: number;
  /** Absent for a shell that takes commands, whose children belong to the latest command. */
  command?: GatedCommand;
  /** The program of its last exec, if any. */
  program?: Pick<HeldExec, "file" | "argv">;
  /** What it or its nearest ancestor was started as. A program such as npm overwrites its arguments with a title. */
  startedAs?: Pick<HeldExec, "file" | "argv">;
  /** A user's rule allowed it or one of its ancestors. */
  isAllowedTree?: boolean;
  /** What a standing grant gave it or one of its ancestors. */
  granted?: readonly Match[];
}

export interface ProcessOrigin {
  command: GatedCommand;
  readonly process: TrackedProcess;
  readonly parentPid: number;
  readonly parent?: TrackedProcess;
}

/** Exited processes are dropped each time that this many more are tracked. */
const SWEEP_AT = 2000;
const MAX_PARENTS = 64;

/** Attributes a process to one of a terminal's commands: that of its nearest tracked ancestor. */
export class Lineage {
  readonly #tracked = new Map<number, TrackedProcess>();
  readonly #supervisingByRoot = new Map<number, ReadonlySet<number>>();
  #sweepAt = SWEEP_AT;

  /** `latest` gets what the terminal's shell started, and `orphans` what was reparented before it was seen. */
  originOf({ pid, root }: SupervisedPid, latest: GatedCommand, orphans: GatedCommand): ProcessOrigin {
    const own = processStatus(pid);
    const untracked: ProcessStatus[] = [];
    let ancestor: TrackedProcess | undefined;
    const supervising = this.#supervising(root);
    for (let next = own; next && !supervising.has(next.pid); next = processStatus(next.parent)) {
      ancestor = this.#find(next) ?? (next.pid === root ? this.#track(next, undefined) : undefined);
      if (ancestor || untracked.push(next) >= MAX_PARENTS) break;
    }
    const command = ancestor ? (ancestor.command ?? latest) : orphans;
    for (const status of untracked) this.#track(status, command, ancestor);
    const parentPid = own?.parent ?? 0;
    const process = this.#tracked.get(pid) ?? { startTicks: 0, command };
    return { command, process, parentPid, parent: this.#tracked.get(parentPid) };
  }

  /**
   * Attributes every untracked process to `command`, except that those which began before `older.ticks` go to
   * `older.command`. Returns whether anything runs beside the shell.
   */
  attributeAll(root: number, command: GatedCommand, older?: { ticks: number; command: GatedCommand }): boolean {
    // Each elevated command adds a root, and is preceded by a call of this.
    this.#supervisingByRoot.clear();
    const all = allProcesses();
    const supervising = this.#supervising(root);
    const tree = new Map([...supervising].map((pid) => [pid, command]));
    // The map grows while it is walked.
    for (const [parent, inherited] of tree) {
      for (const child of all.filter((status) => status.parent === parent && !tree.has(status.pid))) {
        const tracked =
          this.#find(child) ??
          this.#track(child, child.pid === root ? undefined : inherited, this.#tracked.get(parent));
        const isOlder = older && (child.startTicks < older.ticks || inherited === older.command);
        if (isOlder && tracked.command === command) tracked.command = older.command;
        tree.set(child.pid, tracked.command ?? command);
      }
    }
    return tree.size > supervising.size + 1;
  }

  /** Marks the foreground process as a shell that takes typed commands. */
  trackForegroundShell(root: number): void {
    const leader = processStatus(processStatus(root)?.foregroundGroup ?? 0);
    if (leader) this.#track(leader, undefined);
  }

  /** The arguments of each ancestor, nearest first, up to the terminal's first process. */
  parentsOf({ pid, root }: SupervisedPid): string[][] {
    const supervising = this.#supervising(root);
    const parents: string[][] = [];
    for (let next = parentOf(pid); next && !supervising.has(next); next = parentOf(next)) {
      if (parents.push(processArgv(next)) >= MAX_PARENTS) break;
    }
    return parents;
  }

  #supervising(root: number): ReadonlySet<number> {
    const known = this.#supervisingByRoot.get(root);
    if (known) return known;
    const pids = new Set(supervisorChainOf(root));
    this.#supervisingByRoot.set(root, pids);
    return pids;
  }

  #find({ pid, startTicks }: ProcessStatus): TrackedProcess | undefined {
    const tracked = this.#tracked.get(pid);
    return tracked?.startTicks === startTicks ? tracked : undefined;
  }

  #track({ pid, startTicks }: ProcessStatus, command?: GatedCommand, ancestor?: TrackedProcess): TrackedProcess {
    if (this.#tracked.size >= this.#sweepAt) this.#sweep();
    const { isAllowedTree, granted, startedAs } = ancestor ?? {};
    const tracked = { startTicks, command, isAllowedTree, granted, startedAs };
    this.#tracked.set(pid, tracked);
    return tracked;
  }

  #sweep(): void {
    const alive = new Set(allProcesses().map(({ pid }) => pid));
    for (const pid of this.#tracked.keys()) if (!alive.has(pid)) this.#tracked.delete(pid);
    this.#sweepAt = this.#tracked.size + SWEEP_AT;
  }
}

const parentOf = (pid: number): number | undefined => processStatus(pid)?.parent;

const isSupervisor = (pid: number): boolean => processArgv(pid)[1] === "supervise";

/** The processes from the parent of `root` up to its supervisor. Empty if it has none. */
export function supervisorChainOf(root: number): number[] {
  const pids: number[] = [];
  for (let next = parentOf(root); next && next !== process.pid && !pids.includes(next); next = parentOf(next)) {
    pids.push(next);
    // In tmux, the supervisor's parent is not the daemon. Under Landlock, a job monitor is a fork of the supervisor.
    if (isSupervisor(next) && !isSupervisor(parentOf(next) ?? 0)) return pids;
  }
  return [];
}
