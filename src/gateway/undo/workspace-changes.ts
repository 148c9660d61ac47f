import type { AuditLog } from "../../audit/write/audit-log.js";
import { GateError } from "../../common/errors.js";
import { runAsUser } from "../../common/impersonation.js";
import { waitAtMost } from "../../common/timers.js";
import type {
  ArgumentsOf,
  AutorunReport,
  ChangeOrigin,
  Operation,
  ResultOf,
  Suspect,
  TrackerReply,
  TrackerSettings,
} from "../../undo/protocol.js";
import type { StoreDirectory } from "../../undo/store-directory.js";
import { WorkspaceWriters } from "../autorun/workspace-writers.js";
import { ActiveCommand, type CommandProcesses } from "./active-command.js";
import { changeEvent } from "./change-event.js";
import { TrackerSupervisor } from "./tracker-supervisor.js";

/** How long a command waits for the store before it starts, and its result after it ends. Clients give up at 60 s. */
const MAX_WAIT_MS = { before: 20_000, after: 10_000 };
/** How often inotify is read between calls, which also keeps its queue from overflowing. */
const TICK_MS = { active: 100, idle: 1000 };
/** While a command is active, the tracker is asked this often to look for what has no event. */
const POLL_MS = 300;
/** Each tick notes that the active commands still run. Unless they are in tmux, a crash ends them within this time. */
const CRASH_MS = 500;
/** Ended commands are kept until a tracker has recorded them, which one that keeps failing never does. */
const MAX_UNFINISHED = 100;

const BEHIND =
  "Undo is still saving the workspace, so what is changed meanwhile may not be undoable, and a new git hook or the like is not held back.";

/**
 * Tells one workspace's tracker which commands may have made each change. A checkpoint before and after each command
 * divides the changes among them, and costs one system call if inotify has nothing to report.
 */
export class WorkspaceChanges {
  /** The redactor of the last client to use it. */
  mask: (text: string) => string = (text) => text;
  readonly writers = new WorkspaceWriters();
  readonly #tracker: TrackerSupervisor;
  /** Oldest first. */
  readonly #active = new Set<ActiveCommand>();
  /** Those, and the ones that have ended with no checkpoint since, as before a crash. It is kept on disk. */
  readonly #unfinished = new Map<string, ActiveCommand>();
  /** A wait has run out, and the tracker has not caught up since. */
  #isBehind = false;
  #isClosing = false;
  #timer: NodeJS.Timeout | undefined;
  #tickMs = 0;
  #polledAt = 0;

  constructor(
    readonly directory: StoreDirectory,
    settings: TrackerSettings,
    private readonly audit: AuditLog,
    private readonly onAutorun: (report: AutorunReport) => void,
  ) {
    for (const { origin, until } of directory.readUnfinished())
      this.#unfinished.set(origin.id, Object.assign(new ActiveCommand(origin), { until }));
    this.#tracker = new TrackerSupervisor(directory, settings, {
      startRequest: () => {
        const suspects = [...this.#unfinished.values()].map(({ origin, until }) => ({
          origin,
          until,
          isBackground: true,
        }));
        return { suspects, active: this.#activeIds(), suspicion: this.writers.suspicionAtStart(suspects) };
      },
      onReply: (reply) => this.#onReply(reply),
    });
  }

  /** What keeps undo from covering the workspace. */
  get problem(): string | undefined {
    return this.#isBehind ? BEHIND : this.#tracker.problem;
  }

  get isIdle(): boolean {
    return this.#active.size + this.writers.all.length === 0 && !this.#tracker.process?.isBusy;
  }

  /** Starts the tracker ahead of need. */
  start(): void {
    if (this.#isClosing) return;
    this.#tracker.start();
    this.#schedule();
  }

  configure(settings: TrackerSettings): void {
    if (!this.#tracker.configure(settings) || !this.#tracker.process) return;
    void this.#send("checkpoint", null);
    void this.#tracker.stop();
  }

  /** Call this before anything starts that may change files. Undefined if there is nothing to wait for. */
  catchUp(): Promise<void> | undefined {
    for (const { processes } of this.#active) processes?.poll();
    return this.#checkpoint(MAX_WAIT_MS.before);
  }

  /** The command that an earlier daemon left running in that tmux terminal. */
  leftRunningIn(terminal: string): ChangeOrigin | undefined {
    return [...this.#unfinished.values()].findLast(({ origin }) => origin.terminal === terminal)?.origin;
  }

  begin(origin: ChangeOrigin, processes?: CommandProcesses): ActiveCommand {
    this.start();
    const command = new ActiveCommand(origin, processes);
    this.#active.add(command);
    // So a short command never pays for reading those counters.
    this.writers.diskWrites.reset();
    this.#unfinished.set(origin.id, command);
    this.#writeUnfinished();
    this.#schedule();
    return command;
  }

  /** Records what a command that goes on has changed so far. */
  save(command: ActiveCommand): void {
    command.saving = this.#checkpoint(MAX_WAIT_MS.after);
  }

  /** With `goesOn`, it runs in tmux, so the next daemon takes what has changed by then for its work. */
  end(command: ActiveCommand, goesOn = false): void {
    if (!this.#active.has(command)) return;
    this.save(command);
    if (goesOn && this.#isClosing) return;
    this.#active.delete(command);
    command.until = Date.now() + 1;
    if (this.#unfinished.size > this.#active.size + MAX_UNFINISHED) this.#unfinished.delete(command.origin.id);
    this.#forgetEnded();
  }

  /** Lets the commands in the background take note of their processes, if nothing has changed. */
  sample(withWriters = false): void {
    if (!this.#tracker.state?.isWatching) return;
    const confirmations = [...this.#active].flatMap(({ processes }) => processes?.sample() ?? []);
    if (withWriters) confirmations.push(...this.writers.sample());
    if (confirmations.length > 0 && !this.#tracker.process?.hasEvents()) for (const confirm of confirmations) confirm();
  }

  /** Throws the tracker's refusal, or `unavailable`. */
  async request<Op extends Exclude<Operation, "start">>(op: Op, args: ArgumentsOf<Op>): Promise<ResultOf<Op>> {
    for (const { processes } of this.#active) processes?.poll();
    const reply = (await this.#send(op, args)) ?? (op === "undo" ? undefined : await this.#send(op, args));
    if (reply?.error) throw new GateError(reply.error.code, { what: reply.error.message, next: undefined });
    if (reply) return reply.value as ResultOf<Op>;
    const what = this.problem ?? "Undo has stopped.";
    throw new GateError("unavailable", { what, next: "Try again, and see `ptygate doctor`." });
  }

  /** Carries out a plan, as a change of its own. After a crash, the next tracker records how far it came. */
  async undo(args: ArgumentsOf<"undo">): Promise<ResultOf<"undo"> & { readonly command: ActiveCommand }> {
    await this.request("checkpoint", null);
    const command = new ActiveCommand(args.origin);
    this.#unfinished.set(args.origin.id, command);
    this.#writeUnfinished();
    this.#schedule();
    try {
      return { ...(await this.request("undo", args)), command };
    } finally {
      command.until = Date.now() + 1;
    }
  }

  /** From here on, a command that goes on in tmux stays unfinished. */
  prepareToClose(): void {
    this.#isClosing = true;
  }

  async close(): Promise<void> {
    this.#isClosing = true;
    clearTimeout(this.#timer);
    if (this.#unfinished.size > 0) await this.#checkpoint(MAX_WAIT_MS.after);
    this.#forgetEnded();
    this.#writeUnfinished();
    await waitAtMost(MAX_WAIT_MS.after, this.#tracker.stop());
    this.directory.close();
  }

  #isUpToDate(): boolean {
    const { process, state } = this.#tracker;
    return !!process && !process.isBusy && !!state?.isSettled && !process.hasEvents();
  }

  /** Never rejects: if the tracker fails, commands go on, and their results say so. */
  #checkpoint(maxWaitMs: number): Promise<void> | undefined {
    if (this.#isUpToDate()) return undefined;
    const saved = this.#send("checkpoint", null).then((reply) => reply ?? this.#send("checkpoint", null));
    if (this.#isBehind) return undefined;
    return new Promise((resolve) => {
      const timer = setTimeout(() => {
        this.#isBehind = true;
        resolve();
      }, maxWaitMs);
      void saved.finally(() => {
        clearTimeout(timer);
        this.#isBehind &&= !!this.#tracker.process?.isBusy;
        resolve();
      });
    });
  }

  #send<Op extends Operation>(op: Op, args: ArgumentsOf<Op>): Promise<TrackerReply | undefined> {
    if (this.#isClosing && !this.#tracker.process) return Promise.resolve(undefined);
    this.start();
    const observedAt = Date.now();
    // The events are read first: whoever caused one has run by now.
    const isExact = this.#tracker.process?.hasEvents() && this.#tracker.state?.isWatching;
    const suspects: Suspect[] = [...this.#active]
      .filter(({ processes }) => !isExact || (processes?.mayHaveRun() ?? true))
      .map(({ origin, processes }) => ({
        origin,
        isBackground: processes?.isBackground ?? false,
        quiet: processes?.quietPeriod?.(),
      }));
    const suspicion = this.writers.suspicionOf(suspects);
    // The tracker then writes an agent's content, which a job could move.
    if (op === "undo" || op === "applyWithheld") this.writers.diskWrites.reset();
    return this.#tracker.request({ op, args, suspects, active: this.#activeIds(), suspicion, observedAt });
  }

  #activeIds(): string[] {
    return [...this.#active].map(({ origin }) => origin.id);
  }

  #onReply({ recorded, autorun }: TrackerReply): void {
    if (autorun) {
      this.writers.repairMounts();
      this.onAutorun(autorun);
    }
    this.#isBehind &&= !!this.#tracker.process?.isBusy;
    for (const change of recorded) {
      this.#unfinished.get(change.origin.id)?.note(change);
      if (change.files.length > 0) this.audit.tryAppend(changeEvent(change, this.directory.workspace, this.mask));
    }
    // Other replies may have arrived with this one.
    setImmediate(() => this.#forgetEnded());
  }

  /** With no request in progress, the changes of every command that has ended are recorded. */
  #forgetEnded(): void {
    const { process, state } = this.#tracker;
    if (!state || process?.isBusy || this.#unfinished.size === this.#active.size) return;
    for (const [id, command] of this.#unfinished) if (!this.#active.has(command)) this.#unfinished.delete(id);
    this.#writeUnfinished();
  }

  #writeUnfinished(): void {
    const commands = [...this.#unfinished.values()].map(({ origin, until, processes }) => ({
      origin,
      until: until ?? (processes?.isPersistent ? Number.MAX_SAFE_INTEGER : Date.now() + CRASH_MS),
    }));
    this.directory.writeUnfinished(commands);
  }

  /** The timer is left running where it can be, since each command would otherwise pay for a new one. */
  #schedule(): void {
    const tickMs = this.#unfinished.size > 0 ? TICK_MS.active : TICK_MS.idle;
    if (this.#isClosing || (this.#timer && this.#tickMs <= tickMs)) return;
    clearTimeout(this.#timer);
    this.#tickMs = tickMs;
    this.#timer = runAsUser(this.directory.account, () => setTimeout(() => this.#tick(), tickMs).unref());
  }

  #tick(): void {
    this.#timer = undefined;
    for (const { processes } of this.#active) processes?.poll();
    const { process, state } = this.#tracker;
    if (this.#unfinished.size > 0) this.#writeUnfinished();
    if (!process?.isBusy && !process?.hasEvents()) this.writers.diskWrites.sample();
    const [oldest] = this.#active;
    const pollAt = Math.max(this.#polledAt, oldest?.origin.startedAt ?? Infinity) + POLL_MS;
    if (!process && this.#unfinished.size > 0) void this.#send("checkpoint", null);
    else if (process?.hasEvents() || (!process?.isBusy && Math.min(state?.dueAt ?? Infinity, pollAt) <= Date.now())) {
      this.#polledAt = Date.now();
      void this.#send("poll", null);
    } else this.sample(true);
    this.#schedule();
  }
}
