import { EventEmitter } from "node:events";
import { join } from "node:path";
import type { Logger } from "pino";
import type { AuditLog } from "../audit/log.js";
import { Recording } from "../audit/recording.js";
import { GateError } from "../common/errors.js";
import { newId } from "../common/ids.js";
import type { Locations } from "../common/locations.js";
import { MAX_TIMER_MS } from "../common/timers.js";
import type { OpenRequest } from "../policy/request.js";
import { isAtLeastAsStrict } from "../policy/strictness.js";
import type { Allowed } from "../policy/verdict.js";
import { openTerminal } from "../terminal/open.js";
import type { Ending } from "../terminal/terminal.js";
import type { Client } from "./client.js";
import type { Confiner, Widening } from "./confiner.js";
import { enforcementOf } from "./enforcement.js";
import { FileClock } from "./file-clock.js";
import type { HeldTerminal } from "./held-terminal.js";
import { PendingInput } from "./pending-input.js";
import type { Follow, Pipeline, Waiting } from "./pipeline.js";
import type { Basis } from "./plan.js";
import { ProgramGate } from "./program-gate.js";
import { type Result, sentences } from "./result.js";
import { resultOf } from "./terminal-result.js";

export interface Wish {
  readonly name?: string;
  readonly project?: string;
  readonly cols?: number;
  readonly rows?: number;
  readonly separateStreams?: boolean;
  readonly basis: Basis;
  readonly widening?: Widening;
}

interface Opening {
  readonly principal: string;
  readonly name: string;
}

/** Long enough for a client that restarts its server to find its terminals again. */
const CLIENT_GRACE_MS = 3000;

/** An ended terminal stays readable this long, and this many stay for each principal. */
const ENDED_KEPT_MS = 10 * 60_000;
const ENDED_KEPT = 20;

const isLive = (held: HeldTerminal): boolean => held.terminal.state !== "exited";

/** Who holds which terminal, and when each one ends. */
export class Terminals extends EventEmitter<{ ended: [HeldTerminal]; closed: [] }> {
  readonly #timers = new Map<HeldTerminal, NodeJS.Timeout | undefined>();
  readonly #opening = new Map<Opening, Promise<unknown>>();
  readonly #closing = new Map<HeldTerminal, { cause: string; done: Promise<Ending> }>();
  readonly #clock: FileClock;

  constructor(
    private readonly locations: Locations,
    private readonly audit: AuditLog,
    private readonly logger: Logger,
    private readonly pipeline: Pipeline,
    readonly confiner: Confiner,
  ) {
    super();
    this.#clock = new FileClock(join(locations.run, "clock"));
  }

  all(): HeldTerminal[] {
    return [...this.#timers.keys()];
  }

  live(): HeldTerminal[] {
    return this.all().filter(isLive);
  }

  of(principal: string): HeldTerminal[] {
    return this.all().filter((held) => held.principal === principal);
  }

  has(held: HeldTerminal): boolean {
    return this.#timers.has(held);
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

  /** Notes that `client` works with it now. */
  use(client: Client, held: HeldTerminal): HeldTerminal {
    if (held.policy !== client.policy && !isAtLeastAsStrict(held.policy, client.policy)) {
      throw new GateError("invalid", {
        what: `Terminal "${held.name}" cannot be used.`,
        why: "It was opened under a weaker policy than yours is now.",
        next: "Close it with terminal_close, and open a new one.",
      });
    }
    held.lastUsedAt = Date.now();
    if (!client.hasLeft) held.clients.add(client);
    if (held.programs?.client.hasLeft) held.programs.client = client;
    return held;
  }

  /** Throws the error that `open` would, so that nobody is asked about a terminal that cannot open. */
  assertRoom({ principal, policy }: Client, name: string | undefined): void {
    const opening = [...this.#opening.keys()].filter((other) => other.principal === principal);
    const live = [...this.of(principal).filter(isLive), ...opening];
    if (live.length >= policy.settings.limits.terminals) {
      throw new GateError("limit_reached", {
        what: "No terminal was opened.",
        why: `You have ${live.length}, the most that the policy's limits.terminals allows.`,
        next: "Close one with terminal_close.",
      });
    }
    if (live.some((other) => other.name === name)) {
      throw new GateError("invalid", {
        what: "No terminal was opened.",
        why: `You already have one named "${name}".`,
        next: "Use that one, close it, or choose another name.",
      });
    }
  }

  async open(client: Client, verdict: Allowed<OpenRequest>, wish: Wish): Promise<HeldTerminal> {
    this.assertRoom(client, wish.name);
    const id = newId("term");
    const opening = { principal: client.principal, name: wish.name ?? id };
    const started = this.#start(client, verdict, id, wish);
    this.#opening.set(opening, started);
    return started.finally(() => this.#opening.delete(opening));
  }

  close(held: HeldTerminal, cause: string): Promise<Ending> {
    const closing = this.#closing.get(held);
    if (closing) return closing.done;
    clearTimeout(this.#timers.get(held));
    this.#timers.delete(held);
    const done = held.terminal.close().finally(async () => {
      await held.recording?.close();
      this.#closing.delete(held);
      this.emit("closed");
    });
    this.#closing.set(held, { cause, done });
    return done;
  }

  async closeAll(cause: string): Promise<void> {
    await Promise.allSettled(this.#opening.values());
    await Promise.allSettled([...this.all(), ...this.#closing.keys()].map((held) => this.close(held, cause)));
  }

  release(client: Client): void {
    client.hasLeft = true;
    for (const held of this.all().filter(({ clients }) => clients.delete(client))) {
      const [heir] = held.clients;
      if (heir && held.programs?.client === client) held.programs.client = heir;
      this.#closeIfAbandoned(held);
    }
  }

  async #start(client: Client, verdict: Allowed<OpenRequest>, id: string, wish: Wish): Promise<HeldTerminal> {
    const { principal, policy, redactor } = client;
    const { terminal: defaults, audit } = policy.settings;
    const { name = id, project, cols = defaults.cols, rows = defaults.rows, separateStreams = false } = wish;
    const { confiner, pipeline } = this;
    const setting = wish.widening ?? confiner.settingFor(client);
    const { isGated, confinement } = setting;
    const follow: Follow = (caller, waiting) => this.#follow(caller, id, waiting);
    const parts = { pipeline, confiner, clock: this.#clock, terminal: { id, name }, setting, follow };
    const programs = isGated ? new ProgramGate(client, parts, verdict.request.command, wish.basis) : undefined;
    const supervision = client.layers.isSupervised ? { gate: programs?.gateFor(), confinement } : undefined;
    const onHold = new AbortController();
    programs?.once("hold", () => onHold.abort());
    const recording = audit.recordings
      ? new Recording({
          folder: this.locations.recordings,
          terminal: id,
          cols,
          rows,
          maxBytes: audit.recording_max_bytes,
          redactor,
          onFault: (error) => this.logger.error({ err: error, terminal: id }, "a recording failed"),
        })
      : undefined;
    const onOutput = recording && ((bytes: Uint8Array): void => recording.output(bytes));
    const env = { ...client.keptEnv, ...wish.widening?.env };
    const options = {
      id,
      name,
      env,
      cols,
      rows,
      separateStreams,
      redactor,
      onOutput,
      supervision,
      stopWaiting: onHold.signal,
    };
    const terminal = await openTerminal(verdict, { ...options, folder: this.locations.run }).catch(async (error) => {
      await recording?.close();
      throw error;
    });
    const held: HeldTerminal = {
      id,
      name,
      project,
      principal,
      policy,
      terminal,
      setting,
      enforcement: enforcementOf(isGated, !!confinement),
      programs,
      recording,
      createdAt: Date.now(),
      clients: new Set(client.hasLeft ? [] : [client]),
      lastUsedAt: Date.now(),
      pendingInput: PendingInput.NONE,
      typing: Promise.resolve(),
    };
    const { pid } = terminal;
    this.audit.tryAppend({
      type: "terminal",
      state: "opened",
      terminal: id,
      principal,
      pid,
      sandbox: confinement?.sandbox.kind,
      shortfall: sentences(client.layers.shortfall, ...(confinement?.gaps ?? [])),
      recording: recording?.file,
    });
    this.#closeWhenIdle(held);
    this.#closeIfAbandoned(held);
    void terminal.ended.then((ending) => this.#onEnded(held, ending));
    return held;
  }

  async #follow(caller: Client, id: string, waiting: Waiting): Promise<Result> {
    const held = this.use(caller, this.find(caller, id));
    const result = await resultOf(held, waiting, "reads", (until) => held.terminal.read({ view: "new" }, until));
    const notYet = "That was the shell's start-up files. No command of yours has run here yet: make your call again.";
    return held.programs?.isStartingUp ? { ...result, warning: notYet } : result;
  }

  #onEnded(held: HeldTerminal, { exitCode }: Ending): void {
    const { id, principal } = held;
    const cause = this.#closing.get(held)?.cause ?? "exited";
    this.audit.tryAppend({ type: "terminal", state: "ended", terminal: id, principal, exit_code: exitCode, cause });
    this.emit("ended", held);
    if (!this.has(held)) return;
    void held.recording?.close();
    this.#after(held, ENDED_KEPT_MS, () => this.#closeUnasked(held, cause));
    const ended = this.of(principal).filter((other) => !isLive(other));
    for (const oldest of ended.slice(0, -ENDED_KEPT)) this.#closeUnasked(oldest, cause);
  }

  /** One timer that looks again when it fires, so that a call only has to note the time. */
  #closeWhenIdle(held: HeldTerminal): void {
    if (held.terminal.state === "running") held.lastUsedAt = Date.now();
    const leftMs = held.lastUsedAt + held.policy.settings.terminal.idle_seconds * 1000 - Date.now();
    if (leftMs <= 0 && this.has(held)) this.#closeUnasked(held, "idle");
    else this.#after(held, leftMs, () => this.#closeWhenIdle(held));
  }

  #closeIfAbandoned(held: HeldTerminal): void {
    if (held.clients.size > 0) return;
    setTimeout(() => {
      if (held.clients.size === 0 && this.has(held)) this.#closeUnasked(held, "its client left");
    }, CLIENT_GRACE_MS).unref();
  }

  #closeUnasked(held: HeldTerminal, cause: string): void {
    this.close(held, cause).catch((error) => this.logger.error({ err: error, terminal: held.id }, "closing failed"));
  }

  #after(held: HeldTerminal, delayMs: number, action: () => void): void {
    clearTimeout(this.#timers.get(held));
    this.#timers.set(held, setTimeout(action, Math.min(delayMs, MAX_TIMER_MS)).unref());
  }
}
