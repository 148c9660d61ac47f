import { EventEmitter } from "node:events";
import { isDeepStrictEqual } from "node:util";
import type { Logger } from "pino";
import type { AuditEvent } from "../../audit/events.js";
import type { AuditLog } from "../../audit/write/audit-log.js";
import { advice, NAME } from "../../common/advice.js";
import { GateError } from "../../common/errors.js";
import { newId } from "../../common/ids.js";
import { waitAtMost } from "../../common/timers.js";
import { quotaKeyOf } from "../../identity/principal.js";
import type { OpenRequest } from "../../policy/request.js";
import { isAtLeastAsStrict } from "../../policy/strictness.js";
import type { Allowed } from "../../policy/verdict.js";
import type { ExitStatus } from "../../terminal/terminal-types.js";
import type { Client } from "../client.js";
import type { Confiner } from "../elevation/confiner.js";
import { assertAgentCannotChange } from "../elevation/ungated-programs.js";
import type { ResultAfterAnswer } from "../pipeline/plan.js";
import { confinementWarningOf, openResultOf } from "../tools/open-result.js";
import { readResultOf } from "../tools/terminal-result.js";
import type { ChangeTrackers } from "../undo/change-trackers.js";
import { ApprovedRemotes } from "./approved-remotes.js";
import type { KeyboardState } from "./keyboard-owner.js";
import { Lifetimes } from "./lifetimes.js";
import type { ManagedTerminal } from "./managed-terminal.js";
import type { CreateOptions, TerminalFactory } from "./terminal-factory.js";
import { type ConnectClient, TmuxRecovery } from "./tmux-recovery.js";

type OwnershipEvent = Omit<Extract<AuditEvent, { type: "holding" }>, "type" | "terminal" | "principal">;

/** Bounds each of the three shutdown steps, so that a hung tmux cannot exceed the systemd unit's 30 s. */
const SHUTDOWN_STEP_MS = 9000;

const START_UP_WARNING =
  "That was the shell's start-up files. No command of yours has run here yet: make your call again.";

/** All of the daemon's terminals: opens, finds and closes them, and checks that a client may use one. */
export class TerminalRegistry extends EventEmitter<{
  ended: [ManagedTerminal];
  handed: [ManagedTerminal];
  closed: [];
  change: [];
}> {
  readonly approvedRemotes: ApprovedRemotes = new ApprovedRemotes();
  readonly confiner: Confiner;
  readonly trackers: ChangeTrackers;
  readonly #lifetimes: Lifetimes;
  readonly #opening = new Map<Pick<ManagedTerminal, "id" | "name" | "principal">, Promise<unknown>>();
  readonly recovery: TmuxRecovery;

  constructor(
    private readonly factory: TerminalFactory,
    private readonly audit: AuditLog,
    logger: Logger,
    connect: ConnectClient,
  ) {
    super();
    this.setMaxListeners(0);
    this.confiner = factory.confiner;
    this.trackers = factory.trackers;
    this.#lifetimes = new Lifetimes(logger, () => {
      this.emit("closed");
      this.emit("change");
    });
    this.recovery = new TmuxRecovery(factory, logger, connect, {
      find: (id) => this.#lifetimes.unclosed().find((managed) => managed.id === id),
      isOpening: (id) => [...this.#opening.keys()].some((opening) => opening.id === id),
      resultAfterAnswerFor: (id) => this.#resultAfterAnswerFor(id),
      admit: (managed, previous) => this.#admit(managed, previous),
    });
  }

  /** The daemon and the tmux servers: every terminal's processes descend from one of these. */
  get ancestorPids(): number[] {
    return [process.pid, ...this.factory.userRuntimes.tmuxPids];
  }

  all(): ManagedTerminal[] {
    return this.#lifetimes.all();
  }

  live(): ManagedTerminal[] {
    return this.all().filter(({ terminal }) => terminal.state !== "exited");
  }

  ownedBy(principal: string): ManagedTerminal[] {
    return this.all().filter((managed) => managed.principal === principal);
  }

  offeredTo(principal: string): ManagedTerminal[] {
    return this.live().filter(({ keyboard }) => keyboard.state.offeredTo === principal);
  }

  has(managed: ManagedTerminal): boolean {
    return this.#lifetimes.has(managed);
  }

  /** A name can be reused once its terminal has ended, so this returns the newest. */
  find(client: Client, idOrName: string): ManagedTerminal {
    const own = this.ownedBy(client.principal);
    const found = own.find(({ id }) => id === idOrName) ?? own.findLast(({ name }) => name === idOrName);
    if (found) return found;
    throw new GateError("not_found", {
      what: `There is no terminal "${idOrName}".`,
      why: own.length > 0 ? `Yours are: ${own.map(({ name }) => name).join(", ")}.` : "You have none.",
      next: advice`Use ${NAME.list} to see them, or ${NAME.open} to start one.`,
    });
  }

  assertStrictEnough(client: Client, managed: ManagedTerminal): void {
    if (isAtLeastAsStrict(managed.spec.policy, client.policy)) return;
    throw new GateError("invalid", {
      what: `Terminal "${managed.name}" cannot be used.`,
      why: "It was opened under a weaker policy than yours is now.",
      next: advice`Close it with ${NAME.close}, and open a new one.`,
    });
  }

  /** Like `use`, for a call that types or signals. */
  useForInput(client: Client, managed: ManagedTerminal): ManagedTerminal {
    this.use(client, managed).keyboard.assertAgentMayType();
    managed.events.emit("agentInput");
    return managed;
  }

  /** Throws, changing nothing, if the audit record cannot be written. With `to`, that client becomes the owner. */
  changeOwnership(managed: ManagedTerminal, state: Partial<KeyboardState>, event: OwnershipEvent, to?: Client): void {
    const { principal } = to ?? managed;
    const record = { type: "holding", terminal: managed.id, principal, ...event } as const;
    // A human must always be able to see and stop an agent.
    if (["watched", "unwatched", "keyboard_taken"].includes(event.state)) this.audit.tryAppend(record);
    else this.audit.append(record);
    managed.keyboard.setState({ ...managed.keyboard.state, ...state });
    if (to && principal !== managed.principal) {
      managed.ownership.transferTo(to);
      this.emit("handed", managed);
    }
    managed.persist();
    managed.events.emit("change");
    this.emit("change");
    this.#lifetimes.closeIfAbandoned(managed);
  }

  /** Checks that `client` may use the terminal, and counts it among the terminal's clients. */
  use(client: Client, managed: ManagedTerminal): ManagedTerminal {
    if (managed.principal !== client.principal) {
      throw new GateError("not_found", {
        what: `Terminal "${managed.name}" is another agent's now.`,
        next: "Open one of your own.",
      });
    }
    this.assertStrictEnough(client, managed);
    managed.ownership.addClient(client);
    return managed;
  }

  /** Throws the error that `open` would, so that nobody is asked about a terminal that cannot open. */
  assertRoom({ principal, account, policy }: Client, name: string | undefined): void {
    const quota = quotaKeyOf(principal, !!account);
    const live = [...this.live(), ...this.#opening.keys()].filter(
      (other) => quotaKeyOf(other.principal, !!account) === quota,
    );
    if (live.length >= policy.settings.limits.terminals) {
      throw new GateError("limit_reached", {
        what: "No terminal was opened.",
        why: `You have ${live.length}, the most that the policy's limits.terminals allows.`,
        next: advice`Close one with ${NAME.close}.`,
      });
    }
    if (live.some((other) => other.name === name && other.principal === principal)) {
      throw new GateError("invalid", {
        what: "No terminal was opened.",
        why: `You already have one named "${name}".`,
        next: "Use that one, close it, or choose another name.",
      });
    }
  }

  async open(client: Client, verdict: Allowed<OpenRequest>, options: CreateOptions): Promise<ManagedTerminal> {
    const { name, persistent, backend } = options.args ?? {};
    this.assertRoom(client, name);
    if (verdict.request.remote?.kind === "ssh") assertAgentCannotChange("ssh", client, this.confiner);
    else if (backend === "tmux") assertAgentCannotChange("tmux", client, this.confiner);
    const isResumed = ({ isLost, spec }: ManagedTerminal): boolean =>
      isLost && spec.name === name && isDeepStrictEqual(spec.remote, verdict.request.remote);
    const previous = persistent ? this.ownedBy(client.principal).find(isResumed) : undefined;
    const id = previous?.id ?? newId("term");
    const opening = { id, principal: client.principal, name: name ?? id };
    const started = this.factory
      .create(client, verdict, options, { id, previous, resultAfterAnswer: this.#resultAfterAnswerFor(id) })
      .then((managed) => this.#admit(managed, previous));
    this.#opening.set(opening, started);
    return started.finally(() => this.#opening.delete(opening));
  }

  close(managed: ManagedTerminal, cause: string): Promise<ExitStatus> {
    return this.#lifetimes.close(managed, cause);
  }

  /** Detaches from the terminals in tmux, which keep running, and returns them. */
  async releasePersistent(): Promise<ManagedTerminal[]> {
    await waitAtMost(SHUTDOWN_STEP_MS, Promise.allSettled([...this.#opening.values(), this.recovery.stop()]));
    const persistent = this.live().filter(({ terminal }) => terminal.pane && !terminal.isConnecting);
    await waitAtMost(SHUTDOWN_STEP_MS, Promise.allSettled(persistent.map(({ terminal }) => terminal.pane?.release())));
    return persistent;
  }

  async closeAll(cause: string): Promise<void> {
    const closing = this.#lifetimes.unclosed().map((managed) => this.close(managed, cause));
    await waitAtMost(SHUTDOWN_STEP_MS, Promise.allSettled(closing));
  }

  disconnect(client: Client): void {
    client.isDisconnected = true;
    for (const managed of this.all())
      if (managed.ownership.removeClient(client)) this.#lifetimes.closeIfAbandoned(managed);
  }

  /** `previous` is the lost terminal with the same id, which this one replaces. */
  #admit(managed: ManagedTerminal, previous: ManagedTerminal | undefined): ManagedTerminal {
    const { id, principal, terminal, spec, recording } = managed;
    if (previous) {
      this.#lifetimes.forget(previous);
      managed.keyboard.setState(previous.keyboard.state);
    }
    managed.input.restoreAfterRejoin(previous?.input);
    this.audit.tryAppend({
      type: "terminal",
      state: terminal.isRejoined || previous ? "rejoined" : "opened",
      terminal: id,
      principal,
      remote: spec.remote,
      session: terminal.pane?.session,
      pid: terminal.pid || undefined,
      sandbox: spec.profile.confinement?.sandbox.kind,
      shortfall: confinementWarningOf(managed.owner, managed),
      recording: recording?.file,
    });
    this.#lifetimes.add(managed);
    void terminal.ended.then((status) => this.#onEnded(managed, status));
    this.emit("change");
    return managed;
  }

  /** The result for a call that waited for one of the terminal's held programs, or for its login. */
  #resultAfterAnswerFor(id: string): ResultAfterAnswer {
    return async (caller, wait) => {
      const managed = this.use(caller, this.find(caller, id));
      if (managed.login?.wasRefused)
        return { status: "exited", exit_code: (await this.close(managed, "its host key was refused")).exitCode };
      if (managed.login) return openResultOf(caller, managed, wait);
      const result = await readResultOf(managed, wait);
      return managed.gate?.isStartingUp ? { ...result, warning: START_UP_WARNING } : result;
    };
  }

  #onEnded(managed: ManagedTerminal, { exitCode, isLost }: ExitStatus): void {
    const { id, principal } = managed;
    const ownCause = managed.exit.reasonFor(exitCode) === "timeout" ? "its run time was up" : "exited";
    const cause = this.#lifetimes.causeOf(managed) ?? ownCause;
    const outcome = isLost ? ({ state: "left" } as const) : ({ state: "ended", exit_code: exitCode, cause } as const);
    this.audit.tryAppend({ type: "terminal", terminal: id, principal, ...outcome });
    this.emit("ended", managed);
    this.emit("change");
    if (!this.has(managed)) return;
    void managed.recording?.close();
    if (!isLost) this.#lifetimes.retainEnded(managed);
    else if (!managed.spec.remote) void this.recovery.run(managed.owner.account);
  }
}
