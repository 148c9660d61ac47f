import RateLimiterMemory from "rate-limiter-flexible/lib/RateLimiterMemory.js";
import { advice, joinMessages, NAME } from "../common/advice.js";
import { GateError } from "../common/errors.js";
import type { Settings } from "../policy/policy.js";
import { namesOfTool } from "../policy/tool-names.js";
import type { SharedCounter } from "./shared-counter.js";

interface RateExcess {
  readonly error: GateError;
  /** Whether it is the first refusal of its minute. Recording the others would let a flood fill the log. */
  readonly first: boolean;
}

export class CallRateLimiter {
  /** The counter shared with other hosts. This host also counts locally, so that its limits apply when Redis fails. */
  shared: Pick<SharedCounter, "consume"> | undefined;
  // It only counts: a limit comes from the caller's policy, which may change within the minute.
  readonly #counter = new RateLimiterMemory({ points: Number.MAX_SAFE_INTEGER, duration: 60 });

  /** Counts a call. The tool's limit comes first, so that calls it refuses do not count against other tools. */
  async count(principal: string, tool: string, limits: Settings["limits"]): Promise<RateExcess | undefined> {
    for (const name of namesOfTool(tool)) {
      const limit = limits.tools[name];
      const excess = limit === undefined ? undefined : await this.#count(principal, `limits.tools.${name}`, limit);
      if (excess) return excess;
    }
    return this.#count(principal, "limits.calls_per_minute", limits.calls_per_minute);
  }

  async #count(principal: string, setting: string, limit: number): Promise<RateExcess | undefined> {
    const key = `${setting} ${principal}`;
    const counts = await Promise.all([this.#counter.consume(key), this.shared?.consume(key)]);
    const waitsMs = counts.flatMap((count) => (count && count.consumedPoints > limit ? [count.msBeforeNext] : []));
    if (waitsMs.length === 0) return undefined;
    const retryAfterMs = Math.max(1, ...waitsMs);
    const refusals = await this.#counter.penalty(`refused ${key}`, 1, { customDuration: retryAfterMs / 1000 });
    const text = {
      what: "The call was refused.",
      why: `The policy's ${setting} allows ${limit} a minute.`,
      next: joinMessages(
        `Try again in ${Math.ceil(retryAfterMs / 1000)} s.`,
        advice`Ctrl+C and ${NAME.close} always work.`,
      ),
    };
    return { error: new GateError("rate_limited", text, retryAfterMs), first: refusals.consumedPoints === 1 };
  }
}
