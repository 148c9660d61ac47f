import type { AuditLog } from "../audit/write/audit-log.js";
import { advice, NAME } from "../common/advice.js";
import { GateError, messageOf } from "../common/errors.js";
import { outdatedNotice } from "../common/installation.js";
import { ellipsize, joinSentences } from "../common/text/format.js";
import { quotaKeyOf } from "../identity/principal.js";
import type { CallRateLimiter } from "../limits/call-rate-limiter.js";
import type { AutorunRequests } from "./autorun/autorun-requests.js";
import { diagnose } from "./diagnosis.js";
import type { Freezer } from "./freezer.js";
import type { Call } from "./pipeline/plan.js";
import { errorResult, MAX_ERROR_CHARS, type Result } from "./result.js";

/** What every call goes through: it is counted against its limits, and whatever it throws becomes a recorded result. */
export class CallRunner {
  /** A call of several steps is counted once. */
  readonly #counted = new WeakSet<Call>();
  #isClosing = false;

  constructor(
    private readonly rateLimiter: CallRateLimiter,
    private readonly freezer: Freezer,
    private readonly audit: AuditLog,
    private readonly autorun: AutorunRequests,
    private readonly onAnswer: (tool: string, result: Result, elapsedMs: number) => void,
  ) {}

  close(): void {
    this.#isClosing = true;
  }

  run(call: Call, work: () => Promise<Result>): Promise<Result> {
    const { client, tool } = call;
    return this.runUnlimited(call, async () => {
      const { limits } = client.policy.settings;
      const excess = this.#counted.has(call)
        ? undefined
        : await this.rateLimiter.count(quotaKeyOf(client.principal, !!client.account), tool, limits);
      if (excess?.first) throw excess.error;
      if (excess) return errorResult(excess.error);
      this.#counted.add(call);
      this.freezer.assertThawed();
      // After a hang, a call and its cancellation arrive together, and its client already regards it as failed.
      if (call.signal.aborted)
        throw new GateError("expired", { what: "Nothing ran.", next: "The call was cancelled." });
      if (!this.#isClosing) return work();
      throw new GateError("unavailable", { what: "Nothing ran.", why: "The daemon is stopping.", next: "Call again." });
    });
  }

  /** Skips the limits and the freeze, for a call that stops something and so must always work. */
  async runUnlimited(call: Call, work: () => Promise<Result>): Promise<Result> {
    const { client } = call;
    const startedAt = performance.now();
    let result: Result;
    client.callsInFlight++;
    try {
      client.reloadPolicy();
      result = await client.runAsUser(work);
    } catch (error) {
      result = this.#failed(call, error);
    } finally {
      client.callsInFlight--;
    }
    result = this.autorun.annotate(client, result);
    client.logger.debug({ tool: call.tool, status: result.status, code: result.code }, "answered a call");
    this.onAnswer(call.tool, result, performance.now() - startedAt);
    const { policyError } = client;
    // A shell or program whose supervisor or hooks have gone only appears to have exited.
    const outdated = result.code === undefined && (policyError || result.status === "exited") && outdatedNotice();
    if (!policyError && !outdated) return result;
    const stale = policyError && `The last good policy is still in force. Tell the user: ${policyError}`;
    return { ...result, warning: joinSentences(result.warning, outdated, stale) };
  }

  #failed({ client, tool, signal }: Call, error: unknown): Result {
    if (!(error instanceof GateError) && !signal.aborted) client.logger.error({ err: error, tool }, "a call failed");
    const cause = diagnose(error);
    const known =
      cause instanceof GateError
        ? cause
        : new GateError("internal", {
            what: "The call failed inside ptygate:",
            why: `${messageOf(error)}.`,
            next: advice`Check with ${NAME.read} what ran, and ask the user to run \`ptygate doctor\`.`,
          });
    if (known.code !== "audit_failed") {
      const message = ellipsize(client.mask(known.message), MAX_ERROR_CHARS);
      this.audit.tryAppend({ type: "refusal", principal: client.principal, tool, code: known.code, message });
    }
    const { text } = known;
    return { ...errorResult(known), message: typeof text === "string" ? client.mask(text) : text.map(client.mask) };
  }
}
