import type { Logger } from "pino";
import type { AccessEvent } from "../audit/events.js";
import type { CallRateLimiter } from "../limits/call-rate-limiter.js";
import type { SharedCounter } from "../limits/shared-counter.js";

/** How long the daemon's start waits for Redis, so that its first calls are counted there too. */
const CONNECT_WAIT_MS = 500;

export interface SharedLimitsStatus {
  readonly shared: boolean;
  readonly fault?: string;
}

/** Counts rate limits in the Redis that `limits.redis` names, and records each switch to or from local counting. */
export class SharedLimits {
  /** Undefined while `limits.redis` is not set. */
  status: SharedLimitsStatus | undefined;
  #url: string | undefined;
  #counter: SharedCounter | undefined;

  constructor(
    private readonly rates: CallRateLimiter,
    private readonly record: (event: AccessEvent) => void,
    private readonly logger: Logger,
  ) {}

  async applySettings(url: string | undefined): Promise<void> {
    if (url === this.#url) return;
    this.#url = url;
    this.close();
    if (url === undefined) {
      this.#report("limits_local", "limits.redis is no longer set.");
      return;
    }
    this.status = { shared: false };
    const { SharedCounter } = await import("../limits/shared-counter.js");
    if (url !== this.#url) return;
    await new Promise<void>((resolve) => {
      setTimeout(resolve, CONNECT_WAIT_MS).unref();
      const onChange = (fault: string | undefined): void => {
        this.#onConnectionChange(new URL(url).host, fault);
        resolve();
      };
      try {
        this.#counter = new SharedCounter(url, onChange);
        this.rates.shared = this.#counter;
      } catch {
        onChange("limits.redis cannot be read, and a % in its password must be written %25");
      }
    });
  }

  close(): void {
    this.#counter?.close();
    this.rates.shared = undefined;
    this.status = undefined;
  }

  #onConnectionChange(host: string, why: string | undefined): void {
    const fault = why && `Redis at ${host} cannot be used: ${why}. Each host applies its own limits meanwhile.`;
    this.status = { shared: !fault, fault };
    this.#report(fault ? "limits_local" : "limits_shared", fault ?? `Rates are counted in Redis at ${host}.`);
  }

  #report(state: "limits_local" | "limits_shared", message: string): void {
    this.record({ type: "access", state, message });
    this.logger[state === "limits_local" ? "warn" : "info"]({ state }, message);
  }
}
