import type { ApprovalRequest } from "../../approval/approval-request.js";
import { bindingDigest, type HeldAction } from "../../approval/held-action.js";
import { GateError } from "../../common/errors.js";
import type { OpenRequest } from "../../policy/request.js";
import type { Client } from "../client.js";
import type { Pipeline } from "../pipeline/pipeline.js";
import type { Call, Planner } from "../pipeline/plan.js";
import { planTool } from "../pipeline/tool-plan.js";
import type { Result } from "../result.js";

const refused = (code: "invalid" | "stale", why: string): GateError =>
  new GateError(code, { what: "Nothing ran.", why, next: "Leave the token out, and a human is asked if one must be." });

export const unknownApprovalError = (): GateError => refused("invalid", "That token is unknown, used or expired.");

/** The opening call may differ in details such as `cols` or `label`, but not in these if the human saw them. */
const LIMITS = ["read_only", "max_run_ms"];

const keepsLimits = ({ details: shown }: HeldAction, { details }: HeldAction): boolean =>
  LIMITS.every((name) => shown?.[name] === undefined || shown[name] === details?.[name]);

/** An approval given ahead of the call that opens a terminal. It works once, and a toolset can only pass it back. */
export class AdvanceApproval {
  readonly #action: HeldAction;
  /** Absent where a standing grant covers the action. */
  readonly #approval: ApprovalRequest | undefined;
  #isUsed = false;

  constructor(
    action: HeldAction,
    readonly expiresAt: number,
    approval?: ApprovalRequest,
  ) {
    this.#action = action;
    this.#approval = approval;
  }

  get id(): string | undefined {
    return this.#approval?.id;
  }

  /** Lets `planner` go ahead without asking, if what it would do is what the human saw. */
  async redeem({ holds }: Pipeline, client: Client, planner: Planner<OpenRequest>): Promise<Planner<OpenRequest>> {
    const [action, approval] = [this.#action, this.#approval];
    if (action.principal !== client.principal) throw unknownApprovalError();
    const excess = await approval?.loss.describeExcess();
    if (excess && approval?.state === "approved") throw holds.withdrawStale(approval, client.mask(excess));
    return () => {
      if (this.#isUsed || this.expiresAt <= Date.now() || (approval && approval.state !== "approved"))
        throw unknownApprovalError();
      const plan = planner();
      if (action.request.kind !== "open" || action.request.command !== plan.requests[0].command)
        throw refused("invalid", "That token is for another command.");
      return {
        ...plan,
        preApproval: (now) => {
          const grant = approval ? undefined : holds.grantCovering(client, action);
          const isSame = !now || bindingDigest({ ...now, details: action.details }) === bindingDigest(action);
          if (!isSame || !(approval ?? grant))
            throw refused("stale", "The directory, variables, files or policy are not those that were approved.");
          if (now && !keepsLimits(action, now))
            throw refused("stale", "It was approved as read-only or with a run time limit, which this call lacks.");
          this.#isUsed = true;
          return { approval, grant };
        },
      };
    };
  }
}

/** Judges `planner` and opens nothing. Without a justification nobody is asked. */
export async function askInAdvance(
  pipeline: Pipeline,
  call: Call,
  planner: Planner<OpenRequest>,
  justification: string | undefined,
): Promise<Result> {
  const { client } = call;
  const { plan, verdict, action } = await pipeline.evaluate(client, planner);
  const asked: object = { command: plan.requests[0].command };
  const answer = (fields: object): Promise<Result> =>
    pipeline.submit(
      client,
      planTool(call, asked, undefined, () => ({ status: "done", ...fields })),
    );
  if (verdict.decision === "allow") return answer({ rules: [] });
  const rules = [...new Set(verdict.rules.filter(({ decision }) => decision !== "allow").map(({ id }) => id))];
  if (!action) return { ...pipeline.deny(client, plan, verdict), rules };
  if (!justification) return answer({ rules });
  const expiresAt = Date.now() + client.policy.settings.approval.expire_seconds * 1000;
  if (pipeline.holds.grantCovering(client, action)) {
    const granted = [...new Set(action.rules.map(({ id }) => id))];
    return answer({ rules: granted, advance: new AdvanceApproval(action, expiresAt) });
  }
  // The call itself may have been tried first, and one request is enough for both.
  const open = pipeline.holds.findSimilarRequest(action);
  return { ...pipeline.hold(client, planner, { plan, verdict, action: open?.action ?? action }), rules };
}
