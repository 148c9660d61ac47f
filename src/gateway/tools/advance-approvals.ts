import { randomUUID } from "node:crypto";
import type { Approval } from "../../approval/approval.js";
import { bindingDigest, type HeldAction } from "../../approval/held-action.js";
import { GateError } from "../../common/errors.js";
import type { OpenRequest } from "../../policy/request.js";
import type { Pipeline } from "../pipeline/pipeline.js";
import type { Call, Planner } from "../pipeline/plan.js";
import { planTool } from "../pipeline/tool-plan.js";
import type { Result } from "../result.js";

interface Token {
  readonly action: HeldAction;
  /** Absent where a standing grant covers the action. */
  readonly approval?: Approval;
  readonly expiresAt: number;
}

const refused = (code: "invalid" | "stale", why: string): GateError =>
  new GateError(code, { what: "Nothing ran.", why, next: "Leave the token out, and a human is asked if one must be." });

/** A token goes with any size or tag, but a bound that the human saw must hold. */
const BOUNDS = ["read_only", "max_run_ms"];

const keepsBounds = ({ details: shown }: HeldAction, { details }: HeldAction): boolean =>
  BOUNDS.every((name) => shown?.[name] === undefined || shown[name] === details?.[name]);

const ruleIdsOf = ({ rules }: HeldAction): string[] => [...new Set(rules.map(({ id }) => id))];

/** Approval ahead of the call that opens a terminal. A token only names a human's answer, which is kept here and works once. */
export class AdvanceApprovals {
  readonly #tokens = new Map<string, Token>();

  constructor(private readonly pipeline: Pipeline) {}

  /** Judges `planner` and opens nothing. Without a justification nobody is asked. */
  async ask(call: Call, planner: Planner<OpenRequest>, justification: string | undefined): Promise<Result> {
    const { client } = call;
    const { pipeline } = this;
    const { plan, verdict, action } = await pipeline.evaluate(client, planner);
    const asked: object = { command: plan.requests[0].command };
    const answer = (result: () => Result): Promise<Result> =>
      pipeline.submit(client, planTool(call, asked, undefined, result));
    if (verdict.decision === "allow") return answer(() => ({ status: "done", rules: [] }));
    const rules = [...new Set(verdict.rules.filter(({ decision }) => decision !== "allow").map(({ id }) => id))];
    if (!action) return { ...pipeline.deny(client, plan, verdict), rules };
    if (!justification) return answer(() => ({ status: "done", rules }));
    const expiresAt = Date.now() + client.policy.settings.approval.expire_seconds * 1000;
    if (pipeline.holds.grantCovering(client, action)) return answer(() => this.#issue({ action, expiresAt }));
    // The call may have been tried first, and one request is enough for both.
    const open = pipeline.holds.findSimilarRequest(action);
    return { ...pipeline.hold(client, planner, { plan, verdict, action: open?.action ?? action }), rules };
  }

  issueFor(approval: Approval): Result {
    return this.#issue({ action: approval.action, approval, expiresAt: approval.expiresAt });
  }

  #issue(token: Token): Result {
    for (const [text, { expiresAt }] of this.#tokens) if (expiresAt <= Date.now()) this.#tokens.delete(text);
    const known = token.approval && [...this.#tokens].find(([, { approval }]) => approval === token.approval);
    const text = known?.[0] ?? randomUUID();
    this.#tokens.set(text, token);
    return { status: "done", rules: ruleIdsOf(token.action), token: text, expires_at: token.expiresAt };
  }

  /** Lets `planner` go ahead on the token, if what it would do is what the human saw. */
  async redeeming({ client }: Call, text: string, planner: Planner<OpenRequest>): Promise<Planner<OpenRequest>> {
    const given = this.#tokens.get(text)?.approval;
    const growth = given?.action.principal === client.principal ? await given.loss.describeExcess() : undefined;
    if (growth && given?.state === "approved") throw this.pipeline.holds.withdrawStale(given, client.mask(growth));
    return () => {
      const token = this.#tokens.get(text);
      const isOpen = token && token.expiresAt > Date.now() && (token.approval?.state ?? "approved") === "approved";
      if (!isOpen || token.action.principal !== client.principal)
        throw refused("invalid", "That token is unknown, used or expired.");
      const { action, approval } = token;
      const plan = planner();
      if (action.request.kind !== "open" || action.request.command !== plan.requests[0].command)
        throw refused("invalid", "That token is for another command.");
      return {
        ...plan,
        preApproval: (now) => {
          const grant = approval ? undefined : this.pipeline.holds.grantCovering(client, action);
          const isSame = !now || bindingDigest({ ...now, details: action.details }) === bindingDigest(action);
          if (!isSame || !(approval ?? grant))
            throw refused("stale", "The directory, variables, files or policy are not those that were approved.");
          if (now && !keepsBounds(action, now))
            throw refused(
              "stale",
              "It was approved as read-only or with a limit on its run time, which this call lacks.",
            );
          this.#tokens.delete(text);
          return { approval, grant };
        },
      };
    };
  }
}
