import { EventEmitter } from "node:events";
import { isDeepStrictEqual } from "node:util";
import type { Logger } from "pino";
import type { AuditEvent } from "../../audit/events.js";
import type { AuditLog } from "../../audit/write/audit-log.js";
import { advice, NAME } from "../../common/advice.js";
import { GateError } from "../../common/errors.js";
import { newId } from "../../common/ids.js";
import type { Account } from "../../common/impersonation.js";
import { waitAtMost } from "../../common/timers.js";
import { quotaKeyOf } from "../../identity/principal.js";
import type { OpenRequest } from "../../policy/request.js";
import { isAtLeastAsStrict } from "../../policy/strictness.js";
import type { Allowed } from "../../policy/verdict.js";
import type { ExitStatus } from "../../terminal/terminal-types.js";
import type { Client } from "../client.js";
import type { Confiner } from "../elevation/confiner.js";
import { assertAgentCannotChange } from "../elevation/ungated-programs.js";
import type { FollowUp, Waiting } from "../pipeline/pipeline.js";
import type { Result } from "../result.js";
import { confinementWarningOf, openResultOf } from "../tools/open-result.js";
import { terminalResultOf } from "../tools/terminal-result.js";
import { ApprovedRemotes } from "./approved-remotes.js";
import type { KeyboardState } from "./keyboard-owner.js";
import { Lifetimes } from "./lifetimes.js";
import type { ManagedTerminal } from "./managed-terminal.js";
import type { CreateOptions, TerminalFactory } from "./terminal-factory.js";
import { type ConnectClient, TmuxRecovery } from "./tmux-recovery.js";

export type OwnershipEvent = Omit<Extract<AuditEvent, { type: "holding" }>, "type" | "terminal" | "principal">;

interface PendingOpen {
  readonly id: string;
  readonly principal: string;
  readonly name: string;
}

/** For each step of stopping, since a tmux that does not answer must not keep the daemon. Three fit the unit's 30 s. */
const SHUTDOWN_STEP_MS = 9000;

const isLive = (managed: ManagedTerminal): boolean => managed.terminal.state !== "exited";

/** Who holds which terminal. */
export class TerminalRegistry extends EventEmitter<{
  ended: [ManagedTerminal];
  handed: [ManagedTerminal];
  closed: [];
  change: [];
}> {
  readonly approvedRemotes: ApprovedRemotes = new ApprovedRemotes();
  readonly confiner: Confiner;
  readonly #lifetimes: Lifetimes;
  readonly #opening = new Map<PendingOpen, Promise<unknown>>();
  readonly #recovery: TmuxRecovery;

  constructor(
    private readonly starter: TerminalFactory,
    private readonly audit: AuditLog,
    logger: Logger,
    connect: ConnectClient,
  ) {
    super();
    this.setMaxListeners(0);
    this.confiner = starter.confiner;
    this.#lifetimes = new Lifetimes(logger, () => {
      this.emit("closed");
      this.emit("change");
    });
    this.#recovery = new TmuxRecovery(starter, logger, connect, {
      find: (id) => this.#lifetimes.unclosed().find((managed) => managed.id === id),
      isOpening: (id) => [...this.#opening.keys()].some((opening) => opening.id === id),
      followerOf: (id) => this.#followerOf(id),
      admit: (managed, before) => this.#admit(managed, before),
    });
  }

  /** The processes that every program of every terminal lies below. */
  get ancestorPids(): number[] {
    return [process.pid, ...this.starter.userRuntimes.tmuxPids];
  }

  /** Takes up the terminals that went on in tmux. It never rejects. */
  recoverAll(): Promise<void> {
    return this.#recovery.runAll();
  }

  /** As `recoverAll`, in the tmux of this client's user. */
  recover({ account }: Client): Promise<void> {
    return this.#recovery.run(account);
  }

  /** Ahead of a new client: some could not be taken up, as their policy did not load. Their programs wait meanwhile. */
  retryRecovery(account: Account | undefined): Promise<void> {
    return this.#recovery.retry(account);
  }

  all(): ManagedTerminal[] {
    return this.#lifetimes.all();
  }

  live(): ManagedTerminal[] {
    return this.all().filter(isLive);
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

  /** A name may be used again once its terminal has ended, so the newest counts. */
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

  /** As `use`, for a call that types or signals. */
  useForInput(client: Client, managed: ManagedTerminal): ManagedTerminal {
    this.use(client, managed).keyboard.assertAgentMayType();
    managed.events.emit("agentInput");
    return managed;
  }

  /** The record comes first, and throws if it cannot be written. With `owner`, the terminal becomes that client's. */
  changeOwnership(
    managed: ManagedTerminal,
    state: Partial<KeyboardState>,
    event: OwnershipEvent,
    owner?: Client,
  ): void {
    const { principal } = owner ?? managed;
    const record = { type: "holding", terminal: managed.id, principal, ...event } as const;
    // A human must always be able to see and stop an agent.
    if (["watched", "unwatched", "keyboard_taken"].includes(event.state)) this.audit.tryAppend(record);
    else this.audit.append(record);
    managed.keyboard.setState({ ...managed.keyboard.state, ...state });
    if (owner && owner.principal !== managed.principal) {
      managed.ownership.transferTo(owner);
      this.emit("handed", managed);
    }
    managed.persist();
    managed.events.emit("change");
    this.emit("change");
    this.#lifetimes.closeIfAbandoned(managed);
  }

  /** Notes that `client` works with it now. */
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

  async open(client: Client, verdict: Allowed<OpenRequest>, wish: CreateOptions): Promise<ManagedTerminal> {
    const { name, persistent, backend } = wish.args ?? {};
    this.assertRoom(client, name);
    if (verdict.request.remote?.kind === "ssh") assertAgentCannotChange("ssh", client, this.confiner);
    else if (backend === "tmux") assertAgentCannotChange("tmux", client, this.confiner);
    const isSame = (other: ManagedTerminal): boolean =>
      other.name === name && isDeepStrictEqual(other.spec.remote, verdict.request.remote);
    const before = persistent
      ? this.ownedBy(client.principal).find((other) => other.isLost && isSame(other))
      : undefined;
    const id = before?.id ?? newId("term");
    const opening = { id, principal: client.principal, name: name ?? id };
    const started = this.starter
      .create(client, verdict, wish, { id, previous: before, follow: this.#followerOf(id) })
      .then((managed) => this.#admit(managed, before));
    this.#opening.set(opening, started);
    return started.finally(() => this.#opening.delete(opening));
  }

  close(managed: ManagedTerminal, cause: string): Promise<ExitStatus> {
    return this.#lifetimes.close(managed, cause);
  }

  /** Lets go of those in tmux, which go on. Returns them. */
  async releasePersistent(): Promise<ManagedTerminal[]> {
    await waitAtMost(SHUTDOWN_STEP_MS, Promise.allSettled([...this.#opening.values(), this.#recovery.stop()]));
    const lasting = this.live().filter(({ terminal }) => terminal.pane && !terminal.isConnecting);
    await waitAtMost(SHUTDOWN_STEP_MS, Promise.allSettled(lasting.map(({ terminal }) => terminal.pane?.release())));
    return lasting;
  }

  async closeAll(cause: string): Promise<void> {
    await waitAtMost(
      SHUTDOWN_STEP_MS,
      Promise.allSettled(this.#lifetimes.unclosed().map((managed) => this.close(managed, cause))),
    );
  }

  disconnect(client: Client): void {
    client.isDisconnected = true;
    for (const managed of this.all())
      if (managed.ownership.removeClient(client)) this.#lifetimes.closeIfAbandoned(managed);
  }

  /** `before` is the one with the same id, to which the way was lost. */
  #admit(managed: ManagedTerminal, before: ManagedTerminal | undefined): ManagedTerminal {
    const { id, principal, terminal, spec, recording } = managed;
    if (before) {
      this.#lifetimes.forget(before);
      managed.keyboard.setState(before.keyboard.state);
    }
    managed.input.restoreAfterRejoin(before?.input);
    this.audit.tryAppend({
      type: "terminal",
      state: terminal.isRejoined || before ? "rejoined" : "opened",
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
    void terminal.ended.then((ending) => this.#onEnded(managed, ending));
    this.emit("change");
    return managed;
  }

  #followerOf(id: string): FollowUp {
    return (caller, waiting) => this.#follow(caller, id, waiting);
  }

  async #follow(caller: Client, id: string, waiting: Waiting): Promise<Result> {
    const managed = this.use(caller, this.find(caller, id));
    if (managed.login?.wasRefused)
      return { status: "exited", exit_code: (await this.close(managed, "its host key was refused")).exitCode };
    if (managed.login) return openResultOf(caller, managed, waiting);
    const result = await terminalResultOf(managed, waiting, "reads", (until) =>
      managed.terminal.read({ view: "new" }, until),
    );
    const notYet = "That was the shell's start-up files. No command of yours has run here yet: make your call again.";
    return managed.gate?.isStartingUp ? { ...result, warning: notYet } : result;
  }

  #onEnded(managed: ManagedTerminal, { exitCode, isLost: goesOn }: ExitStatus): void {
    const { id, principal } = managed;
    const cause =
      this.#lifetimes.causeOf(managed) ??
      (managed.exit.reasonFor(exitCode) === "timeout" ? "its run time was up" : "exited");
    const how = goesOn ? ({ state: "left" } as const) : ({ state: "ended", exit_code: exitCode, cause } as const);
    this.audit.tryAppend({ type: "terminal", terminal: id, principal, ...how });
    this.emit("ended", managed);
    this.emit("change");
    if (!this.has(managed)) return;
    void managed.recording?.close();
    if (!goesOn) this.#lifetimes.retainEnded(managed);
    else if (!managed.spec.remote) void this.recover(managed.owner);
  }
}
