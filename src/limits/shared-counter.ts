import { Redis } from "ioredis";
import { RateLimiterRedis, type RateLimiterRes } from "rate-limiter-flexible";
import { systemCodeOf } from "../common/errors.js";
import { runAsRoot } from "../common/impersonation.js";

/** The longest that a call waits for Redis. After one such wait, none does until Redis answers again. */
const ANSWER_MS = 250;
const CONNECT_MS = 2000;
const RETRY_MS = 1000;

/** A Redis error may quote the password, so only its kind is reported. */
function kindOf(error: unknown): string {
  const { name, message } = error as Error;
  const reply = name === "ReplyError" ? /^[A-Z]+/.exec(message)?.[0] : undefined;
  return systemCodeOf(error) ?? (reply ? `it answered ${reply}` : "it gave no answer");
}

/** Counts calls a minute in a Redis that several hosts use. */
export class SharedCounter {
  readonly #redis: Redis;
  readonly #limiter: RateLimiterRedis;
  readonly #probeTimer: NodeJS.Timeout;
  #isClosed = false;
  #isUp: boolean | undefined;

  /** `onChange` gets the reason when Redis becomes unusable, and undefined when it recovers. */
  constructor(
    url: string,
    private readonly onChange: (reason: string | undefined) => void,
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
      .on("error", (error) => this.#setStatus(kindOf(error)))
      .on("close", () => this.#setStatus("the connection ended"))
      .on("ready", () => void this.#probe());
    this.#probeTimer = setInterval(() => void this.#probe(), RETRY_MS).unref();
  }

  /** Undefined while Redis is unusable. */
  async consume(key: string): Promise<RateLimiterRes | undefined> {
    return this.#isUp ? runAsRoot(() => this.#count(key)) : undefined;
  }

  close(): void {
    this.#isClosed = true;
    clearInterval(this.#probeTimer);
    this.#redis.disconnect();
  }

  /** Uses a real count, since a replica or a user without permission would still answer a ping. */
  async #probe(): Promise<void> {
    if (!this.#isUp && this.#redis.status === "ready" && (await this.#count("trial"))) this.#setStatus(undefined);
  }

  #count(key: string): Promise<RateLimiterRes | undefined> {
    return new Promise<RateLimiterRes>((resolve, reject) => {
      // An answer that came while this process was busy is read before the immediate runs.
      const timer = setTimeout(() => setImmediate(reject, new Error("too slow")), ANSWER_MS);
      this.#limiter
        .consume(key)
        .then(resolve, reject)
        .finally(() => clearTimeout(timer));
    }).catch((error) => void this.#setStatus(kindOf(error)));
  }

  #setStatus(reason: string | undefined): void {
    if (this.#isUp === !reason || this.#isClosed) return;
    this.#isUp = !reason;
    this.onChange(reason);
  }
}
