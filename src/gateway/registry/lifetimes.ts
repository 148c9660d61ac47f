import type { Logger } from "pino";
import { MAX_TIMER_MS } from "../../common/timers.js";
import type { ExitStatus } from "../../terminal/terminal-types.js";
import { isKept, isLost, type ManagedTerminal } from "./managed-terminal.js";

/** Long enough for a client that restarts its server to find its terminals again. */
const CLIENT_GRACE_MS = 3000;

/** An ended terminal stays readable this long, and this many stay for each principal. */
const ENDED_RETENTION_MS = 10 * 60_000;
const MAX_ENDED_PER_PRINCIPAL = 20;

/** The terminals that there are, and when each one closes. */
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

  /** With those that are closing. */
  unclosed(): ManagedTerminal[] {
    return [...this.all(), ...this.#closing.keys()];
  }

  has(held: ManagedTerminal): boolean {
    return this.#timers.has(held);
  }

  add(held: ManagedTerminal): void {
    this.#closeWhenIdle(held);
    this.closeIfAbandoned(held);
  }

  forget(held: ManagedTerminal): void {
    clearTimeout(this.#timers.get(held));
    this.#timers.delete(held);
  }

  causeOf(closing: ManagedTerminal): string | undefined {
    return this.#closing.get(closing)?.cause;
  }

  close(held: ManagedTerminal, cause: string): Promise<ExitStatus> {
    const closing = this.#closing.get(held);
    if (closing) return closing.done;
    this.forget(held);
    const done = held.terminal.close().finally(async () => {
      await held.recording?.close();
      this.#closing.delete(held);
      this.onClosed();
    });
    this.#closing.set(held, { cause, done });
    return done;
  }

  /** For one that has ended by itself. */
  retainEnded(held: ManagedTerminal): void {
    this.#after(held, ENDED_RETENTION_MS, () => this.#closeUnasked(held, "exited"));
    const ended = this.all().filter(
      (other) => other.principal === held.principal && other.terminal.state === "exited" && !isLost(other),
    );
    for (const oldest of ended.slice(0, -MAX_ENDED_PER_PRINCIPAL)) this.#closeUnasked(oldest, "exited");
  }

  closeIfAbandoned(held: ManagedTerminal): void {
    if (held.clients.size > 0) return;
    setTimeout(() => {
      if (held.clients.size === 0 && this.has(held) && !isKept(held)) this.#closeUnasked(held, "its client left");
    }, CLIENT_GRACE_MS).unref();
  }

  /** One timer that looks again when it fires, so that a call only has to note the time. */
  #closeWhenIdle(held: ManagedTerminal): void {
    const { terminal, holder, policy } = held;
    // One in tmux is meant to be left alone, and may have jobs in the background.
    const isInUse = terminal.state === "running" || terminal.pane !== undefined || holder.watchers > 0;
    const leftMs = (isInUse ? Date.now() : held.lastUsedAt) + policy.settings.terminal.idle_seconds * 1000 - Date.now();
    if (leftMs <= 0 && this.has(held)) this.#closeUnasked(held, "idle");
    else this.#after(held, leftMs, () => this.#closeWhenIdle(held));
  }

  #closeUnasked(held: ManagedTerminal, cause: string): void {
    this.close(held, cause).catch((error) => this.logger.error({ err: error, terminal: held.id }, "closing failed"));
  }

  #after(held: ManagedTerminal, delayMs: number, action: () => void): void {
    clearTimeout(this.#timers.get(held));
    this.#timers.set(held, setTimeout(action, Math.min(delayMs, MAX_TIMER_MS)).unref());
  }
}
