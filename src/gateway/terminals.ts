import { EventEmitter } from "node:events";
import { isDeepStrictEqual } from "node:util";
import type { Logger } from "pino";
import type { AuditLog } from "../audit/log.js";
import type { AuditEvent } from "../audit/record.js";
import type { Account } from "../common/acting.js";
import { GateError } from "../common/errors.js";
import { newId } from "../common/ids.js";
import { atMost } from "../common/timers.js";
import { quotaOf } from "../identity/principal.js";
import type { OpenRequest } from "../policy/request.js";
import { isAtLeastAsStrict } from "../policy/strictness.js";
import type { Allowed } from "../policy/verdict.js";
import type { Ending } from "../terminal/terminal.js";
import type { Client } from "./client.js";
import type { Confiner } from "./confiner.js";
import { type HeldTerminal, isLost } from "./held-terminal.js";
import type { HolderState } from "./holder.js";
import { keepHolding } from "./kept-terminal.js";
import { KnownRemotes } from "./known-remotes.js";
import { Lifetimes } from "./lifetimes.js";
import { openedResult, warningOf } from "./opened.js";
import { assertOutOfReach } from "./outside-programs.js";
import type { Follow, Waiting } from "./pipeline.js";
import { type Connect, Recovery } from "./recovery.js";
import { carryPendingInput } from "./rejoined-input.js";
import type { Result } from "./result.js";
import type { Starter, Wish } from "./starter.js";
import { resultOf } from "./terminal-result.js";

export type HoldingEvent = Omit<Extract<AuditEvent, { type: "holding" }>, "type" | "terminal" | "principal">;

interface Opening {
  readonly id: string;
  readonly principal: string;
  readonly name: string;
}

/** For each step of stopping, since a tmux that does not answer must not keep the daemon. Three fit the unit's 30 s. */
const LEAVING_MS = 9000;

const isLive = (held: HeldTerminal): boolean => held.terminal.state !== "exited";

/** Who holds which terminal. */
export class Terminals extends EventEmitter<{ ended: [HeldTerminal]; handed: [HeldTerminal]; closed: []; change: [] }> {
  readonly knownRemotes: KnownRemotes = new KnownRemotes();
  readonly confiner: Confiner;
  readonly #lifetimes: Lifetimes;
  readonly #opening = new Map<Opening, Promise<unknown>>();
  readonly #recovery: Recovery;

  constructor(
    private readonly starter: Starter,
    private readonly audit: AuditLog,
    logger: Logger,
    connect: Connect,
  ) {
    super();
    this.setMaxListeners(0);
    this.confiner = starter.confiner;
    this.#lifetimes = new Lifetimes(logger, () => {
      this.emit("closed");
      this.emit("change");
    });
    this.#recovery = new Recovery(starter, logger, connect, {
      find: (id) => this.#lifetimes.unclosed().find((held) => held.id === id),
      isOpening: (id) => [...this.#opening.keys()].some((opening) => opening.id === id),
      followerOf: (id) => this.#followerOf(id),
      admit: (held, before) => this.#admit(held, before),
    });
  }

  /** The processes that every program of every terminal lies below. */
  get ancestors(): number[] {
    return [process.pid, ...this.starter.seats.tmuxProcesses];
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
  recoverStranded(account: Account | undefined): Promise<void> {
    return this.#recovery.catchUp(account);
  }

  all(): HeldTerminal[] {
    return this.#lifetimes.all();
  }

  live(): HeldTerminal[] {
    return this.all().filter(isLive);
  }

  of(principal: string): HeldTerminal[] {
    return this.all().filter((held) => held.principal === principal);
  }

  offeredTo(principal: string): HeldTerminal[] {
    return this.live().filter(({ holder }) => holder.state.offeredTo === principal);
  }

  has(held: HeldTerminal): boolean {
    return this.#lifetimes.has(held);
  }

  /** A name may be used again once its terminal has ended, so the newest counts. */
  find(client: Client, idOrName: string): HeldTerminal {
    const own = this.of(client.principal);
    const found = own.find(({ id }) => id === idOrName) ?? own.findLast(({ name }) => name === idOrName);
    if (found) return found;
    throw new GateError("not_found", {
      what: `There is no terminal "${idOrName}".`,
      why: own.length > 0 ? `Yours are: ${own.map(({ name }) => name).join(", ")}.` : "You have none.",
      next: "Use terminal_list to see them, or terminal_open to start one.",
    });
  }

  assertStrictEnough(client: Client, held: HeldTerminal): void {
    if (isAtLeastAsStrict(held.policy, client.policy)) return;
    throw new GateError("invalid", {
      what: `Terminal "${held.name}" cannot be used.`,
      why: "It was opened under a weaker policy than yours is now.",
      next: "Close it with terminal_close, and open a new one.",
    });
  }

  /** As `use`, for a call that types or signals. */
  takeKeyboard(client: Client, held: HeldTerminal): HeldTerminal {
    this.use(client, held).holder.assertAgents(held.name);
    held.events.emit("agentInput");
    return held;
  }

  /** The record comes first, and throws if it cannot be written. With `owner`, the terminal becomes that client's. */
  changeHolder(held: HeldTerminal, state: Partial<HolderState>, event: HoldingEvent, owner?: Client): void {
    const { principal } = owner ?? held;
    const record = { type: "holding", terminal: held.id, principal, ...event } as const;
    // A human must always be able to see and stop an agent.
    if (["watched", "unwatched", "keyboard_taken"].includes(event.state)) this.audit.tryAppend(record);
    else this.audit.append(record);
    held.holder.state = { ...held.holder.state, ...state };
    if (owner && owner.principal !== held.principal) {
      Object.assign(held, { owner, principal });
      held.clients.clear();
      if (held.programs) held.programs.client = owner;
      this.emit("handed", held);
    }
    keepHolding(held);
    held.events.emit("change");
    this.emit("change");
    this.closeIfAbandoned(held);
  }

  /** Notes that `client` works with it now. */
  use(client: Client, held: HeldTerminal): HeldTerminal {
    if (held.principal !== client.principal) {
      throw new GateError("not_found", {
        what: `Terminal "${held.name}" is another agent's now.`,
        next: "Open one of your own.",
      });
    }
    this.assertStrictEnough(client, held);
    held.lastUsedAt = Date.now();
    if (!client.hasLeft) held.clients.add(client);
    if (held.programs?.client.hasLeft) held.programs.client = client;
    return held;
  }

  /** Throws the error that `open` would, so that nobody is asked about a terminal that cannot open. */
  assertRoom({ principal, account, policy }: Client, name: string | undefined): void {
    const quota = quotaOf(principal, !!account);
    const live = [...this.live(), ...this.#opening.keys()].filter(
      (other) => quotaOf(other.principal, !!account) === quota,
    );
    if (live.length >= policy.settings.limits.terminals) {
      throw new GateError("limit_reached", {
        what: "No terminal was opened.",
        why: `You have ${live.length}, the most that the policy's limits.terminals allows.`,
        next: "Close one with terminal_close.",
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

  async open(client: Client, verdict: Allowed<OpenRequest>, wish: Wish): Promise<HeldTerminal> {
    const { name, persistent, backend } = wish.args ?? {};
    this.assertRoom(client, name);
    if (verdict.request.remote?.kind === "ssh") assertOutOfReach("ssh", client, this.confiner);
    else if (backend === "tmux") assertOutOfReach("tmux", client, this.confiner);
    const isSame = (other: HeldTerminal): boolean =>
      other.name === name && isDeepStrictEqual(other.remote, verdict.request.remote);
    const before = persistent ? this.of(client.principal).find((other) => isLost(other) && isSame(other)) : undefined;
    const id = before?.id ?? newId("term");
    const opening = { id, principal: client.principal, name: name ?? id };
    const started = this.starter
      .start(client, verdict, wish, { id, before, follow: this.#followerOf(id) })
      .then((held) => this.#admit(held, before));
    this.#opening.set(opening, started);
    return started.finally(() => this.#opening.delete(opening));
  }

  close(held: HeldTerminal, cause: string): Promise<Ending> {
    return this.#lifetimes.close(held, cause);
  }

  /** Lets go of those in tmux, which go on. Returns them. */
  async leaveLasting(): Promise<HeldTerminal[]> {
    await atMost(LEAVING_MS, Promise.allSettled([...this.#opening.values(), this.#recovery.stop()]));
    const lasting = this.live().filter(({ terminal }) => terminal.pane && !terminal.isConnecting);
    await atMost(LEAVING_MS, Promise.allSettled(lasting.map(({ terminal }) => terminal.pane?.release())));
    return lasting;
  }

  async closeAll(cause: string): Promise<void> {
    await atMost(LEAVING_MS, Promise.allSettled(this.#lifetimes.unclosed().map((held) => this.close(held, cause))));
  }

  release(client: Client): void {
    client.hasLeft = true;
    for (const held of this.all().filter(({ clients }) => clients.delete(client))) {
      const [heir] = held.clients;
      if (heir && held.programs?.client === client) held.programs.client = heir;
      this.closeIfAbandoned(held);
    }
  }

  /** `before` is the one with the same id, to which the way was lost. */
  #admit(held: HeldTerminal, before: HeldTerminal | undefined): HeldTerminal {
    const { id, principal, terminal, remote, setting, recording } = held;
    if (before) {
      this.#lifetimes.forget(before);
      held.holder.state = before.holder.state;
    }
    carryPendingInput(held, before);
    this.audit.tryAppend({
      type: "terminal",
      state: terminal.isRejoined || before ? "rejoined" : "opened",
      terminal: id,
      principal,
      remote,
      session: terminal.pane?.session,
      pid: terminal.pid || undefined,
      sandbox: setting.confinement?.sandbox.kind,
      shortfall: warningOf(held.owner, held),
      recording: recording?.file,
    });
    this.#lifetimes.add(held);
    void terminal.ended.then((ending) => this.#onEnded(held, ending));
    this.emit("change");
    return held;
  }

  #followerOf(id: string): Follow {
    return (caller, waiting) => this.#follow(caller, id, waiting);
  }

  async #follow(caller: Client, id: string, waiting: Waiting): Promise<Result> {
    const held = this.use(caller, this.find(caller, id));
    if (held.login?.wasRefused)
      return { status: "exited", exit_code: (await this.close(held, "its host key was refused")).exitCode };
    if (held.login) return openedResult(caller, held, waiting);
    const result = await resultOf(held, waiting, "reads", (until) => held.terminal.read({ view: "new" }, until));
    const notYet = "That was the shell's start-up files. No command of yours has run here yet: make your call again.";
    return held.programs?.isStartingUp ? { ...result, warning: notYet } : result;
  }

  #onEnded(held: HeldTerminal, { exitCode, isLost: goesOn }: Ending): void {
    const { id, principal } = held;
    const cause = this.#lifetimes.causeOf(held) ?? (held.usage.isOverdue ? "its run time was up" : "exited");
    const how = goesOn ? ({ state: "left" } as const) : ({ state: "ended", exit_code: exitCode, cause } as const);
    this.audit.tryAppend({ type: "terminal", terminal: id, principal, ...how });
    this.emit("ended", held);
    this.emit("change");
    if (!this.has(held)) return;
    void held.recording?.close();
    if (!goesOn) this.#lifetimes.keepReadable(held);
    else if (!held.remote) void this.recover(held.owner);
  }

  closeIfAbandoned(held: HeldTerminal): void {
    this.#lifetimes.closeIfAbandoned(held);
  }
}
