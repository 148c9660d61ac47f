import { Redis } from "ioredis";
import { RateLimiterRedis, type RateLimiterRes } from "rate-limiter-flexible";
import { systemCodeOf } from "../common/errors.js";
import { runAsRoot } from "../common/impersonation.js";

/** The longest that a call waits for Redis. After one such wait, none does until Redis answers again. */
const ANSWER_MS = 250;
const CONNECT_MS = 2000;
const RETRY_MS = 1000;

/** A message of Redis's may quote the password, so only its kind is told. */
function kindOf(error: unknown): string {
  const { name, message } = error as Error;
  const reply = name === "ReplyError" ? /^[A-Z]+/.exec(message)?.[0] : undefined;
  return systemCodeOf(error) ?? (reply ? `it answered ${reply}` : "it gave no answer");
}

/** Counts calls a minute in a Redis that several hosts use. */
export class SharedCounter {
  readonly #redis: Redis;
  readonly #limiter: RateLimiterRedis;
  readonly #closing = new AbortController();
  #isUp: boolean | undefined;

  /** `onChange` hears why Redis is of no use, and nothing when it is again. */
  constructor(
    url: string,
    private readonly onChange: (fault: string | undefined) => void,
  ) {
    // The library uses TLS only for a scheme in lower case.
    this.#redis = new Redis(new URL(url).href, {
      enableOfflineQueue: false,
      autoResendUnfulfilledCommands: false,
      connectTimeout: CONNECT_MS,
      socketTimeout: CONNECT_MS,
      retryStrategy: () => RETRY_MS,
    });
    this.#limiter = new RateLimiterRedis({
      storeClient: this.#redis,
      keyPrefix: "ptygate",
      points: Number.MAX_SAFE_INTEGER,
      duration: 60,
    });
    this.#redis
      .on("error", (error) => this.#become(kindOf(error)))
      .on("close", () => this.#become("the connection ended"))
      .on("ready", () => void this.#tryOut());
    const timer = setInterval(() => void this.#tryOut(), RETRY_MS).unref();
    this.#closing.signal.addEventListener("abort", () => clearInterval(timer));
  }

  /** Nothing while Redis is of no use. */
  async consume(key: string): Promise<RateLimiterRes | undefined> {
    return this.#isUp ? runAsRoot(() => this.#ask(key)) : undefined;
  }

  close(): void {
    this.#closing.abort();
    this.#redis.disconnect();
  }

  /** With a real count: a replica, or a user without the right, would still answer a ping. */
  async #tryOut(): Promise<void> {
    if (!this.#isUp && this.#redis.status === "ready" && (await this.#ask("trial"))) this.#become(undefined);
  }

  #ask(key: string): Promise<RateLimiterRes | undefined> {
    return new Promise<RateLimiterRes>((resolve, reject) => {
      // An answer that came while this process was busy is read before the immediate runs.
      const timer = setTimeout(() => setImmediate(reject, new Error("too slow")), ANSWER_MS);
      this.#limiter
        .consume(key)
        .then(resolve, reject)
        .finally(() => clearTimeout(timer));
    }).catch((error) => void this.#become(kindOf(error)));
  }

  #become(fault: string | undefined): void {
    if (this.#isUp === !fault || this.#closing.signal.aborted) return;
    this.#isUp = !fault;
    this.onChange(fault);
  }
}
