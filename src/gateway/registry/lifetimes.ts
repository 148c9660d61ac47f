import type { Logger } from "pino";
import { MAX_TIMER_MS } from "../../common/timers.js";
import type { ExitStatus } from "../../terminal/terminal-types.js";
import type { ManagedTerminal } from "./managed-terminal.js";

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

  /** For one that has ended by itself. */
  retainEnded(managed: ManagedTerminal): void {
    this.#after(managed, ENDED_RETENTION_MS, () => this.#closeUnasked(managed, "exited"));
    const ended = this.all().filter(
      (other) => other.principal === managed.principal && other.terminal.state === "exited" && !other.isLost,
    );
    for (const oldest of ended.slice(0, -MAX_ENDED_PER_PRINCIPAL)) this.#closeUnasked(oldest, "exited");
  }

  closeIfAbandoned(managed: ManagedTerminal): void {
    if (managed.ownership.hasClients) return;
    setTimeout(() => {
      if (!managed.ownership.hasClients && this.has(managed) && !managed.outlivesClients)
        this.#closeUnasked(managed, "its client left");
    }, CLIENT_GRACE_MS).unref();
  }

  /** One timer that looks again when it fires, so that a call only has to note the time. */
  #closeWhenIdle(managed: ManagedTerminal): void {
    const { terminal, keyboard, ownership, spec } = managed;
    // One in tmux is meant to be left alone, and may have jobs in the background.
    const isInUse = terminal.state === "running" || terminal.pane !== undefined || keyboard.isWatched;
    const leftMs =
      (isInUse ? Date.now() : ownership.lastUsedAt) + spec.policy.settings.terminal.idle_seconds * 1000 - Date.now();
    if (leftMs <= 0 && this.has(managed)) this.#closeUnasked(managed, "idle");
    else this.#after(managed, leftMs, () => this.#closeWhenIdle(managed));
  }

  #closeUnasked(managed: ManagedTerminal, cause: string): void {
    this.close(managed, cause).catch((error) =>
      this.logger.error({ err: error, terminal: managed.id }, "closing failed"),
    );
  }

  #after(managed: ManagedTerminal, delayMs: number, action: () => void): void {
    clearTimeout(this.#timers.get(managed));
    this.#timers.set(managed, setTimeout(action, Math.min(delayMs, MAX_TIMER_MS)).unref());
  }
}
