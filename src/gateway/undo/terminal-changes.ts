import { joinSentences } from "../../common/text/format.js";
import type { Terminal } from "../../terminal/terminal.js";
import type { ChangeOrigin } from "../../undo/protocol.js";
import { IdleShell } from "../autorun/idle-shell.js";
import type { Writer } from "../autorun/workspace-writers.js";
import type { Client } from "../client.js";
import { supervisorChainOf } from "../exec/lineage.js";
import { type ActiveCommand, type ChangeFields, newOrigin } from "./active-command.js";
import { type ChangeTrackers, hasUndo } from "./change-trackers.js";
import { childrenOf, SleepWatch, sleepStateOf } from "./process-activity.js";
import type { WorkspaceChanges } from "./workspace-changes.js";

/** Typed text takes a moment to make its shell busy. */
const TYPING_MS = 50;

const UNDO_OFF =
  "Undo is off, so nothing holds back a new git hook or another file that runs later, outside the sandbox.";

export interface CommandStart {
  /** Redacted. */
  readonly command: string;
  readonly call: string;
  readonly by?: string;
  /** It runs under another supervisor, where its processes are not followed. */
  readonly isElevated?: boolean;
}

/** A command of this terminal, in the foreground and then for as long as it has jobs. */
interface TerminalCommand {
  readonly workspace: WorkspaceChanges;
  readonly active: ActiveCommand;
  readonly sleep: SleepWatch;
  readonly beganAt: number;
  /** Its processes that are children of the shell, or orphans. Undefined while it is in the foreground. */
  jobs?: readonly number[];
  isEndReported?: boolean;
}

/** Tells the workspace's tracker when each command of a local terminal starts and ends, and results what it changed. */
export class TerminalChanges {
  #terminal: Terminal | undefined;
  #foreground: TerminalCommand | undefined;
  #latest: TerminalCommand | undefined;
  readonly #withJobs = new Set<TerminalCommand>();
  /** The shell, and the processes that supervise it and adopt its orphans. */
  #parents: readonly number[] = [];
  /** What the shell's start-up files left running, such as a prompt's helper. */
  #residents: readonly number[] | undefined;
  #waitingCalls = 0;
  /** Those that started or typed something. */
  #waitingRuns = 0;
  #reportedProblem: string | undefined;
  readonly #idle = new IdleShell(() => this.#parents[0]);
  readonly #residentSleep = new SleepWatch(() => {
    const running = this.#residents?.length ? this.#children().filter((pid) => this.#residents?.includes(pid)) : [];
    return running.length > 0 ? sleepStateOf(running, () => false) : "";
  });
  /** Who gave the last command, for whatever the shell does after it. */
  #last: { readonly client: Client; readonly origin: ChangeOrigin } | undefined;
  #writesIn: WorkspaceChanges | undefined;
  #hasEnded = false;

  constructor(
    private readonly trackers: ChangeTrackers,
    /** Its workspace is the terminal's, also after a handoff. */
    private readonly opener: Client,
    private readonly id: string,
    private readonly sandboxes: Writer["sandboxes"],
  ) {
    trackers.of(opener)?.start();
  }

  /** Called once the terminal has opened, or with nothing if it could not. */
  attach(terminal: Terminal | undefined): void {
    this.#terminal = terminal;
    if (!terminal) this.#endAll(false);
    void terminal?.ended.then(({ isLost }) => this.#endAll(isLost === true));
  }

  get hasForeground(): boolean {
    return this.#foreground !== undefined;
  }

  /** Saves what others have changed, so that it is not taken for the next command's work. */
  catchUp(client: Client): Promise<void> | undefined {
    return this.#workspaceOf(client)?.catchUp();
  }

  /** Text that is typed to a running program is a command of its own, and takes over that program's processes. */
  begin(client: Client, { isElevated, ...start }: CommandStart): void {
    const previous = this.#foreground;
    if (previous) this.#end(previous);
    const workspace = this.#workspaceOf(client);
    this.#latest = undefined;
    if (!workspace) return;
    if (this.#terminal?.state === "ready") this.#residents ??= this.#children();
    const sleep = new SleepWatch(() => (isElevated ? undefined : this.#sleepStateOf(command)));
    const isBackground = (): boolean => command.jobs !== undefined || this.#waitingCalls === 0;
    const isPersistent = (): boolean => this.#terminal?.pane !== undefined;
    const origin =
      (this.#terminal ? undefined : workspace.leftRunningIn(this.id)) ??
      newOrigin({ ...start, kind: "command", principal: client.principal, terminal: this.id });
    this.#last = { client, origin };
    if (workspace !== this.#writesIn) workspace.writers.add(this.#asWriter(this.#last));
    this.#writesIn = workspace;
    const active = workspace.begin(origin, {
      get isBackground() {
        return isBackground();
      },
      get isPersistent() {
        return isPersistent();
      },
      poll: () => this.#poll(command),
      mayHaveRun: () => sleep.mayHaveRun(),
      sample: () => sleep.sample(),
    });
    const command: TerminalCommand = { workspace, active, sleep, beganAt: performance.now() };
    this.#foreground = this.#latest = command;
  }

  /** The shell is back at its prompt. */
  leaveForeground(): void {
    const command = this.#foreground;
    if (!command) return;
    // It may have waited for an earlier command's jobs, or killed them.
    for (const earlier of this.#withJobs) this.#poll(earlier);
    // Before the checkpoint, so that a job either is found here, or has made all its changes.
    const jobs = this.#children().filter((pid) => !this.#isOwned(pid));
    command.sleep.reset();
    this.#idle.begin();
    if (jobs.length === 0) {
      this.#end(command);
      return;
    }
    command.workspace.save(command.active);
    this.#foreground = undefined;
    command.jobs = jobs;
    this.#withJobs.add(command);
  }

  /** ptygate has run a line of its own in the shell, which must not make a person's next edit suspect. */
  afterInternalLine(): void {
    this.#idle.begin(() => void this.#writesIn?.catchUp());
  }

  /** Runs a call's wait. A read does not wait for the changes of a command that goes on. */
  async during<Outcome>(
    work: () => Promise<Outcome>,
    client: Client,
    isRead: boolean,
  ): Promise<[Outcome, ChangeFields]> {
    this.#waitingCalls++;
    this.#waitingRuns += Number(!isRead);
    try {
      const outcome = await work();
      const command = this.#latest;
      if (!command) return [outcome, { warning: this.#unguardedWarning(client) }];
      if (this.#hasLeftForeground()) this.leaveForeground();
      else if (!isRead && command === this.#foreground) command.workspace.save(command.active);
      if (command.active.saving) await command.active.saving;
      // It may have run since its last sample, and a fresh one is taken before it waits for input or a human.
      if (!isRead) command.sleep.reset();
      return [outcome, this.#fieldsOf(command, client)];
    } finally {
      this.#waitingCalls--;
      this.#waitingRuns -= Number(!isRead);
    }
  }

  #asWriter(first: { readonly client: Client; readonly origin: ChangeOrigin }): Writer {
    const hasStrays = (): boolean => this.#children().some((pid) => !this.#isOwned(pid));
    return {
      terminal: this.id,
      client: () => (this.#last ?? first).client,
      origin: () => (this.#last ?? first).origin,
      isGone: () => this.#hasEnded,
      isCallWaiting: () => this.#waitingRuns > 0,
      mayHaveWritten: () =>
        !this.#hasEnded &&
        ((!!this.#residents?.length && this.#residentSleep.mayHaveRun()) ||
          (!this.#foreground && (hasStrays() || this.#idle.mayHaveWritten()))),
      sample: () => [this.#residentSleep.sample(), this.#foreground ? undefined : this.#idle.sample()],
      sandboxes: this.sandboxes,
    };
  }

  /** Once for each terminal. */
  #unguardedWarning(client: Client): string | undefined {
    const isDue = !hasUndo(client) && client.policy.level !== "off" && this.#reportedProblem !== UNDO_OFF;
    if (isDue) this.#reportedProblem = UNDO_OFF;
    return isDue ? UNDO_OFF : undefined;
  }

  #fieldsOf(command: TerminalCommand, client: Client): ChangeFields {
    const { mask } = client;
    const { workspace, active } = command;
    const isFinal = command !== this.#foreground && !command.isEndReported;
    command.isEndReported ||= isFinal;
    if (command === this.#foreground || command.jobs) workspace.sample();
    const { by, principal } = active.origin;
    const mayUndo = !by && principal === client.principal && this.#sharesTracker(client);
    const fields = active.takeFields(mask, isFinal, mayUndo);
    const { problem } = workspace;
    const news = problem !== this.#reportedProblem && problem;
    this.#reportedProblem = problem;
    return news ? { ...fields, warning: joinSentences(fields.warning, mask(news)) } : fields;
  }

  #workspaceOf(client: Client): WorkspaceChanges | undefined {
    return this.trackers.of(this.#sharesTracker(client) ? client : this.opener);
  }

  #sharesTracker({ workspace, account }: Client): boolean {
    return workspace === this.opener.workspace && account?.uid === this.opener.account?.uid;
  }

  #hasLeftForeground(): boolean {
    return this.#terminal !== undefined && this.#terminal.state !== "running" && !this.#terminal.isHumanTyping;
  }

  #poll(command: TerminalCommand): void {
    // What is still active then goes on in tmux.
    if (this.#hasEnded && command !== this.#foreground) return;
    if (command === this.#foreground) {
      if (performance.now() - command.beganAt > TYPING_MS && this.#hasLeftForeground()) this.leaveForeground();
      return;
    }
    const children = this.#children();
    if (command.jobs?.every((pid) => children.includes(pid))) return;
    // A job that has exited may have left orphans.
    const orphans = children.filter((pid) => !this.#isOwned(pid));
    command.jobs = [...children.filter((pid) => command.jobs?.includes(pid)), ...(this.#foreground ? [] : orphans)];
    command.sleep.reset();
    if (command.jobs.length === 0) this.#end(command);
  }

  #children(): number[] {
    const root = this.#terminal?.state === "exited" ? undefined : this.#terminal?.pid;
    if (!root) return [];
    if (this.#parents[0] !== root) this.#parents = [root, ...supervisorChainOf(root)];
    const parents = this.#parents;
    return parents.flatMap((pid) => childrenOf(pid)).filter((pid) => !parents.includes(pid));
  }

  #isOwned(pid: number): boolean {
    return !!this.#residents?.includes(pid) || [...this.#withJobs].some(({ jobs }) => jobs?.includes(pid));
  }

  #sleepStateOf({ jobs }: TerminalCommand): string | undefined {
    if (jobs) return sleepStateOf(jobs, () => false);
    const unowned = this.#children().filter((pid) => !this.#isOwned(pid));
    const [root] = this.#parents;
    return root ? sleepStateOf([root, ...unowned], (pid) => this.#isOwned(pid) || unowned.includes(pid)) : undefined;
  }

  #end(command: TerminalCommand, goesOn = false): void {
    command.workspace.end(command.active, goesOn);
    this.#withJobs.delete(command);
    command.jobs = undefined;
    if (command === this.#foreground) this.#foreground = undefined;
  }

  #endAll(goesOn: boolean): void {
    // What a trap has written on the way out is still this terminal's.
    if (!this.#foreground && this.#idle.mayHaveWritten()) void this.#writesIn?.catchUp();
    this.#hasEnded = true;
    for (const command of [...this.#withJobs, ...(this.#foreground ? [this.#foreground] : [])]) {
      command.sleep.reset();
      this.#end(command, goesOn);
    }
  }
}
