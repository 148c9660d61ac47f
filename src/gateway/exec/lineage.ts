import { allProcesses, processArgv, processStatus } from "../../common/process/procfs.js";
import type { Match } from "../../policy/verdict.js";
import type { HeldExec } from "../../sandbox/supervisor/supervisor.js";

/** What is remembered of one process. */
export interface TrackedProcess<Command> {
  readonly startTicks: number;
  /** Absent for a shell that takes commands, whose children belong to the latest. */
  command: Command | undefined;
  /** What it last started, if it has. */
  program?: Pick<HeldExec, "file" | "argv">;
  /** A person's rule allowed it, or a process above it. */
  isLifted: boolean;
  /** What a standing grant gave it, or a process above it. */
  granted?: readonly Match[];
}

export interface ProcessOrigin<Command> {
  readonly command: Command;
  readonly member: TrackedProcess<Command>;
  readonly parentPid: number;
  readonly parent: TrackedProcess<Command> | undefined;
}

/** Past this many, the dead are forgotten. */
const SWEEP_AT = 2000;
const MAX_PARENTS = 64;

/** Says which of a terminal's commands a process belongs to: that of the nearest process above it that is known. */
export class Lineage<Command> {
  readonly #members = new Map<number, TrackedProcess<Command>>();
  readonly #above = new Map<number, ReadonlySet<number>>();
  #sweepAt = SWEEP_AT;

  /** `latest` takes what the terminal's shell started, and `orphans` what has lost its parents unseen. */
  place({ pid, root }: HeldExec, latest: Command, orphans: Command): ProcessOrigin<Command> {
    const own = processStatus(pid);
    const unknown: { pid: number; startTicks: number }[] = [];
    let above: TrackedProcess<Command> | undefined;
    const supervising = this.#supervising(root);
    for (
      let next = own;
      next && !supervising.has(next.pid) && unknown.length < MAX_PARENTS;
      next = processStatus(next.parent)
    ) {
      above = this.#known(next);
      if (!above && next.pid === root) above = this.#remember(next, undefined);
      if (above) break;
      unknown.push(next);
    }
    const command = above ? (above.command ?? latest) : orphans;
    for (const process of unknown) this.#remember(process, command, above);
    const member = this.#members.get(pid) ?? { startTicks: 0, command, isLifted: false };
    return { command, member, parentPid: own?.parent ?? 0, parent: this.#members.get(own?.parent ?? 0) };
  }

  /**
   * Gives all that runs now and is not yet known to `command`, but what of it began before `older.ticks` to
   * `older.command`. Returns whether anything runs beside the shell.
   */
  pin(root: number, command: Command, older?: { readonly ticks: number; readonly command: Command }): boolean {
    // Each command that runs elsewhere adds a root, and is pinned first.
    this.#above.clear();
    const all = allProcesses();
    const supervising = this.#supervising(root);
    const tree = new Map<number, Command>([...supervising].map((pid) => [pid, command]));
    // The map grows while it is walked.
    for (const [parent, inherited] of tree) {
      for (const child of all.filter((process) => process.parent === parent && !tree.has(process.pid))) {
        const member =
          this.#known(child) ??
          this.#remember(child, child.pid === root ? undefined : inherited, this.#members.get(parent));
        const isOlder = older && (child.startTicks < older.ticks || inherited === older.command);
        if (isOlder && member.command === command) member.command = older.command;
        tree.set(child.pid, member.command ?? command);
      }
    }
    return tree.size > supervising.size + 1;
  }

  /** The foreground is a shell that takes typed commands. */
  followForeground(root: number): void {
    const leader = processStatus(processStatus(root)?.foregroundGroup ?? 0);
    if (leader) this.#remember(leader, undefined);
  }

  /** The arguments of each process above, nearest first, up to the terminal's own. */
  parentsOf({ pid, root }: HeldExec): string[][] {
    const supervising = this.#supervising(root);
    const parents: string[][] = [];
    for (let next = processStatus(pid)?.parent; next && !supervising.has(next); next = processStatus(next)?.parent) {
      if (parents.push(processArgv(next)) >= MAX_PARENTS) break;
    }
    return parents;
  }

  /** The processes from the supervisor down to the terminal's first one. */
  #supervising(root: number): ReadonlySet<number> {
    const known = this.#above.get(root);
    if (known) return known;
    const pids = new Set<number>();
    for (
      let next = processStatus(root)?.parent;
      next && next !== process.pid && !pids.has(next);
      next = processStatus(next)?.parent
    ) {
      pids.add(next);
      // In tmux, what lies above the supervisor is not the daemon.
      if (processArgv(next)[1] === "supervise") break;
    }
    this.#above.set(root, pids);
    return pids;
  }

  #known({ pid, startTicks }: { pid: number; startTicks: number }): TrackedProcess<Command> | undefined {
    const member = this.#members.get(pid);
    return member?.startTicks === startTicks ? member : undefined;
  }

  #remember(
    { pid, startTicks }: { pid: number; startTicks: number },
    command: Command | undefined,
    above?: TrackedProcess<Command>,
  ): TrackedProcess<Command> {
    if (this.#members.size >= this.#sweepAt) this.#sweep();
    const member = { startTicks, command, isLifted: above?.isLifted ?? false, granted: above?.granted };
    this.#members.set(pid, member);
    return member;
  }

  #sweep(): void {
    const alive = new Set(allProcesses().map(({ pid }) => pid));
    for (const pid of this.#members.keys()) if (!alive.has(pid)) this.#members.delete(pid);
    this.#sweepAt = this.#members.size + SWEEP_AT;
  }
}
