import type { Settings } from "../policy/policy.js";

type Limits = Pick<Settings["limits"], "execs_per_minute" | "exec_burst">;

/** A program that waits for the exec gate's answer. */
interface Exec {
  readonly cwd: string;
  readonly argv: readonly string[];
  onGone?: () => void;
}

/** A long argument list makes a long record, so it counts as one exec for each of these. */
const BYTES_PER_EXEC = 1024;
/** A wait is cut into steps, so that a raised limit takes effect during it. */
const MAX_STEP_MS = 1000;
/** A loop spends a moment between two waits, and counts as slowed throughout. */
const SLOWED_FOR_MS = 2000;
/** A tight loop takes minutes to use up the default burst, so humans are warned once a command has used this much of it. */
const WARNING_SHARE = 0.1;

const costOf = ({ cwd, argv }: Exec): number =>
  Math.max(1, Buffer.byteLength(JSON.stringify([cwd, argv])) / BYTES_PER_EXEC);

/**
 * A token bucket for the execs of one terminal or upstream server, which bounds how fast a runaway loop grows the audit
 * log. It only delays: no exec fails because of it.
 */
export class ExecThrottle {
  /** Tokens taken and not yet refilled. Counting these, and not those left, lets the limits change at any time. */
  #used = 0;
  #refilledAt = performance.now();
  /** In order of arrival. */
  readonly #waiting = new Map<Exec, () => void>();
  #timer: NodeJS.Timeout | undefined;
  #delayedAt: number | undefined;
  #hasUnreportedDelay = false;
  #usedBeforeCommand = 0;
  /** The share of the burst that was last given back for a new command. */
  #refund = 1;

  constructor(private readonly limits: () => Limits) {}

  get isSlowing(): boolean {
    return this.#waiting.size > 0 || performance.now() - (this.#delayedAt ?? -Infinity) < SLOWED_FOR_MS;
  }

  /** The latest command has used much of the burst, and still starts programs. */
  get isDraining(): boolean {
    const isActive = performance.now() - this.#refilledAt < SLOWED_FOR_MS;
    return isActive && this.#used - this.#usedBeforeCommand >= this.limits().exec_burst * WARNING_SHARE;
  }

  /** Calls `proceed` at once while there are tokens, and otherwise in its turn, unless the process is gone by then. */
  admit(exec: Exec, proceed: () => void): void {
    if (this.#waiting.size === 0 && this.#take(exec)) {
      proceed();
      return;
    }
    const { onGone } = exec;
    exec.onGone = () => {
      this.#waiting.delete(exec);
      onGone?.();
    };
    this.#waiting.set(exec, proceed);
    this.#delayedAt = performance.now();
    this.#hasUnreportedDelay = true;
    this.#schedule();
  }

  /**
   * Once a runaway has ended, the next command gets half a burst, and after another a quarter. So a loop that is run again
   * and again gets two bursts in all, until the bucket has refilled. A job that still loops keeps it empty.
   */
  beginCommand(): void {
    if (this.#delayedAt !== undefined && this.#waiting.size === 0) {
      this.#refund /= 2;
      this.#used = Math.min(this.#used, this.limits().exec_burst * (1 - this.#refund));
      this.#delayedAt = undefined;
      this.#hasUnreportedDelay = false;
    }
    this.#usedBeforeCommand = this.#used;
  }

  /** A warning for the agent, if an exec has had to wait since the last one. */
  takeWarning(): string | undefined {
    if (!this.#hasUnreportedDelay && this.#waiting.size === 0) return undefined;
    this.#hasUnreportedDelay = false;
    const { execs_per_minute, exec_burst } = this.limits();
    return (
      `Programs here are being slowed to ${execs_per_minute} starts a minute (limits.execs_per_minute), after a burst ` +
      `of ${exec_burst} (limits.exec_burst), since each start adds to the audit log. None fails because of it. ` +
      "If this is a runaway loop, interrupt it. If it is real work, ask the user to raise those limits."
    );
  }

  /** One free token admits an exec of any cost, so that none is too large for the bucket. Those after it pay the debt. */
  #take(exec: Exec): boolean {
    if (this.#msUntilToken() > 0) return false;
    this.#used += costOf(exec);
    return true;
  }

  #msUntilToken(): number {
    const { execs_per_minute, exec_burst } = this.limits();
    const perMs = execs_per_minute / 60_000;
    const now = performance.now();
    this.#used = Math.max(0, this.#used - (now - this.#refilledAt) * perMs);
    this.#refilledAt = now;
    this.#usedBeforeCommand = Math.min(this.#usedBeforeCommand, this.#used);
    if (this.#used === 0) this.#refund = 1;
    return (this.#used + 1 - exec_burst) / perMs;
  }

  #schedule(): void {
    this.#timer ??= setTimeout(() => this.#release(), Math.min(Math.max(this.#msUntilToken(), 1), MAX_STEP_MS)).unref();
  }

  #release(): void {
    this.#timer = undefined;
    for (const [exec, proceed] of this.#waiting) {
      if (!this.#take(exec)) break;
      this.#waiting.delete(exec);
      this.#delayedAt = performance.now();
      proceed();
    }
    if (this.#waiting.size > 0) this.#schedule();
  }
}
