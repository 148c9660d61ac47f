import type { Logger } from "pino";
import { MAX_TIMER_MS } from "../../common/timers.js";
import type { ExitStatus } from "../../terminal/terminal-types.js";
import type { ManagedTerminal } from "./managed-terminal.js";

/** Long enough for a client that restarts its server to find its terminals again. */
const CLIENT_GRACE_MS = 3000;

/** How long an ended terminal stays readable. */
const ENDED_RETENTION_MS = 10 * 60_000;
const MAX_ENDED_PER_PRINCIPAL = 20;

/** The set of terminals, with the timers that close idle, abandoned and ended ones. */
export class Lifetimes {
  readonly #timers = new Map<ManagedTerminal, NodeJS.Timeout | undefined>();
  readonly #closing = new Map<ManagedTerminal, { cause: string; done: Promise<ExitStatus> }>();

  constructor(
    private readonly logger: Logger,
    private readonly onClosed: () => void,
  ) {}

  all(): ManagedTerminal[] {
    return [...this.#timers.keys()];
  }

  /** Like `all`, plus the terminals that are closing. */
  unclosed(): ManagedTerminal[] {
    return [...this.all(), ...this.#closing.keys()];
  }

  has(managed: ManagedTerminal): boolean {
    return this.#timers.has(managed);
  }

  add(managed: ManagedTerminal): void {
    this.#closeWhenIdle(managed);
    this.closeIfAbandoned(managed);
  }

  forget(managed: ManagedTerminal): void {
    clearTimeout(this.#timers.get(managed));
    this.#timers.delete(managed);
  }

  causeOf(closing: ManagedTerminal): string | undefined {
    return this.#closing.get(closing)?.cause;
  }

  close(managed: ManagedTerminal, cause: string): Promise<ExitStatus> {
    const closing = this.#closing.get(managed);
    if (closing) return closing.done;
    this.forget(managed);
    const done = managed.terminal.close().finally(async () => {
      await managed.recording?.close();
      this.#closing.delete(managed);
      this.onClosed();
    });
    this.#closing.set(managed, { cause, done });
    return done;
  }

  /** Keeps a terminal that has exited readable for a while. */
  retainEnded(managed: ManagedTerminal): void {
    this.#setTimer(managed, ENDED_RETENTION_MS, () => this.#closeAndLog(managed, "exited"));
    const ended = this.all().filter(
      (other) => other.principal === managed.principal && other.terminal.state === "exited" && !other.isLost,
    );
    for (const oldest of ended.slice(0, -MAX_ENDED_PER_PRINCIPAL)) this.#closeAndLog(oldest, "exited");
  }

  closeIfAbandoned(managed: ManagedTerminal): void {
    if (managed.ownership.hasClients) return;
    setTimeout(() => {
      if (!managed.ownership.hasClients && this.has(managed) && !managed.outlivesClients)
        this.#closeAndLog(managed, "its client left");
    }, CLIENT_GRACE_MS).unref();
  }

  /** The timer checks again when it fires, so that a call only has to update `lastUsedAt`. */
  #closeWhenIdle(managed: ManagedTerminal): void {
    const { terminal, keyboard, ownership, spec } = managed;
    // A tmux terminal is meant to be left unattended, and may have background jobs.
    const isInUse = terminal.state === "running" || terminal.pane !== undefined || keyboard.isWatched;
    const idleMs = isInUse ? 0 : Date.now() - ownership.lastUsedAt;
    const leftMs = spec.policy.settings.terminal.idle_seconds * 1000 - idleMs;
    if (leftMs <= 0 && this.has(managed)) this.#closeAndLog(managed, "idle");
    else this.#setTimer(managed, leftMs, () => this.#closeWhenIdle(managed));
  }

  #closeAndLog(managed: ManagedTerminal, cause: string): void {
    this.close(managed, cause).catch((error) =>
      this.logger.error({ err: error, terminal: managed.id }, "closing failed"),
    );
  }

  #setTimer(managed: ManagedTerminal, delayMs: number, action: () => void): void {
    clearTimeout(this.#timers.get(managed));
    this.#timers.set(managed, setTimeout(action, Math.min(delayMs, MAX_TIMER_MS)).unref());
  }
}
