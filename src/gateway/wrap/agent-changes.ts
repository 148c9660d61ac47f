import { isStillRunning } from "../../common/process/procfs.js";
import type { ChangeOrigin } from "../../undo/protocol.js";
import type { Writer } from "../autorun/workspace-writers.js";
import type { Client } from "../client.js";
import type { GatedCommand } from "../exec/gated-command.js";
import { supervisorChainOf } from "../exec/lineage.js";
import { type ActiveCommand, newOrigin } from "../undo/active-command.js";
import type { ChangeTrackers } from "../undo/change-trackers.js";
import { SleepWatch, sleepStateOf } from "../undo/process-activity.js";
import type { WorkspaceChanges } from "../undo/workspace-changes.js";
import type { ShellCommand } from "./agent-commands.js";
import { OwnWrites } from "./own-writes.js";

/** The agent's own edits make one change until it pauses for this long. */
const PAUSE_MS = 1500;
/** After this long a command may be a server, beside which the agent goes on editing. */
const FOREGROUND_MS = 2000;
/** An edit can follow a command's end at once, and must not be taken for its work. */
const EXIT_POLL_MS = 5;

interface Running {
  readonly active: ActiveCommand | undefined;
  readonly beganAt: number;
}

interface AgentParts {
  readonly id: string;
  readonly client: Client;
  readonly trackers: ChangeTrackers;
  readonly own: GatedCommand;
  readonly sandboxes: Writer["sandboxes"];
  onCommandEnd(command: ShellCommand, durationMs: number): void;
}

/** Tells the workspace's tracker whose work a change is: a shell command's, or else the wrapped agent's own. */
export class AgentChanges {
  readonly #workspace: WorkspaceChanges | undefined;
  readonly #running = new Map<ShellCommand, Running>();
  readonly #sleep = new SleepWatch(() => sleepStateOf(this.#supervising.slice(-1), (pid) => this.#isCommand(pid)));
  readonly #writes = new OwnWrites(
    () => this.#supervising,
    (pid) => this.#isCommand(pid),
  );
  /** From the job monitor up, without the supervisor, which wakes for every program. */
  #supervising: readonly number[] = [];
  /** What the agent changes with no shell. Undefined just after a command has begun. */
  #edits: ActiveCommand | undefined;
  #latest: ChangeOrigin;
  #timer: NodeJS.Timeout | undefined;
  #isEnding = false;
  #hasEnded = false;

  constructor(private readonly parts: AgentParts) {
    this.#workspace = parts.trackers.of(parts.client);
    this.#latest = this.#originOf(parts.own);
  }

  /** What keeps undo from covering the workspace. */
  get problem(): string | undefined {
    return this.#workspace?.problem;
  }

  /** The command that began last, if it still runs. */
  get newestCommand(): ShellCommand | undefined {
    return [...this.#running.keys()].at(-1);
  }

  /** Saves what has changed so far. Undefined if there is nothing to wait for. */
  catchUp(): Promise<void> | undefined {
    this.#poll();
    return this.#workspace?.catchUp();
  }

  /** Called before the agent's first instruction. */
  start(root: number): void {
    const { id, client, sandboxes } = this.parts;
    this.#supervising = supervisorChainOf(root).slice(0, -1);
    this.#workspace?.writers.add({
      terminal: id,
      monitor: this.#supervising[0],
      client: () => client,
      origin: () => this.#latest,
      isGone: () => this.#hasEnded,
      // The client is the agent here, so not even a routine edit of its settings is taken for the user's choice.
      isCallWaiting: () => true,
      mayHaveWritten: () => !this.#hasEnded && this.#sleep.mayHaveRun(),
      sample: () => [this.#sleep.sample()],
      sandboxes,
    });
    this.#beginEdits();
  }

  /** A program has started that belongs to no shell command. */
  noteOwnProgram(): void {
    this.#writes.reset();
  }

  /** Call `catchUp` first. */
  begin(command: ShellCommand): void {
    if (this.#isEnding) return;
    const sleep = new SleepWatch(() => sleepStateOf([command.shell.pid], () => false));
    const beganAt = performance.now();
    this.#endEdits();
    this.#latest = this.#originOf(command);
    const active = this.#workspace?.begin(this.#latest, {
      get isBackground() {
        return performance.now() - beganAt > FOREGROUND_MS;
      },
      isPersistent: false,
      poll: () => this.#poll(),
      mayHaveRun: () => sleep.mayHaveRun(),
      sample: () => sleep.sample(),
    });
    this.#running.set(command, { active, beganAt });
    this.#poll();
  }

  /** Resolves once the last changes are recorded. */
  async end(): Promise<void> {
    this.#isEnding = true;
    clearTimeout(this.#timer);
    this.#sleep.reset();
    this.#writes.reset();
    for (const command of this.#running.keys()) this.#endCommand(command);
    this.#endEdits();
    await this.#workspace?.catchUp();
    // Only now, since a human is asked about a planted file in its writer's name.
    this.#hasEnded = true;
  }

  #originOf({ text, basis }: GatedCommand): ChangeOrigin {
    const { id, client } = this.parts;
    const { principal } = client;
    return newOrigin({ kind: "command", command: client.mask(text), call: basis.call, principal, terminal: id });
  }

  #isCommand(pid: number): boolean {
    return [...this.#running.keys()].some(({ shell }) => shell.pid === pid);
  }

  #poll(): void {
    if (this.#isEnding || this.#supervising.length === 0) return;
    for (const command of this.#running.keys()) if (!isStillRunning(command.shell)) this.#endCommand(command);
    const beganAt = [...this.#running.values()].at(-1)?.beganAt ?? -Infinity;
    const isInForeground = performance.now() - beganAt < FOREGROUND_MS;
    if (Date.now() - (this.#edits?.changedAt ?? Infinity) > PAUSE_MS) this.#endEdits();
    if (!isInForeground && !this.#edits) this.#beginEdits();
    clearTimeout(this.#timer);
    if (this.#running.size > 0)
      this.#timer = setTimeout(() => this.#poll(), isInForeground ? EXIT_POLL_MS : PAUSE_MS).unref();
  }

  #endCommand(command: ShellCommand): void {
    const running = this.#running.get(command);
    if (!running) return;
    this.#running.delete(command);
    // Its jobs are the agent's from now on.
    this.#sleep.reset();
    if (running.active) this.#workspace?.end(running.active);
    this.parts.onCommandEnd(command, performance.now() - running.beganAt);
  }

  #beginEdits(): void {
    this.#sleep.reset();
    this.#writes.quietPeriod();
    this.#latest = this.#originOf(this.parts.own);
    this.#edits = this.#workspace?.begin(this.#latest, {
      isBackground: true,
      isPersistent: false,
      poll: () => this.#poll(),
      // A client's spinner runs all through a long build, whose output is not the client's.
      mayHaveRun: () => this.#sleep.mayHaveRun() && (this.#isAlone() || !this.#writes.quietPeriod()),
      quietPeriod: () => this.#writes.quietPeriod(),
      sample: () => {
        this.#writes.sample();
        return this.#sleep.sample();
      },
    });
  }

  #endEdits(): void {
    const edits = this.#edits;
    this.#edits = undefined;
    if (edits) this.#workspace?.end(edits);
  }

  /** No command can have made a change instead. */
  #isAlone(): boolean {
    return ![...this.#running.values()].some(({ active }) => active?.processes?.mayHaveRun());
  }
}
