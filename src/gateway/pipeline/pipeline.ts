import type { ApprovalRequest } from "../../approval/approval-request.js";
import { bindingDigest, type HeldAction, matchKey } from "../../approval/held-action.js";
import type { AuditEvent } from "../../audit/events.js";
import type { AuditLog } from "../../audit/write/audit-log.js";
import { GateError, messageOf } from "../../common/errors.js";
import type { PolicyRequest } from "../../policy/request.js";
import type { Allowed, Match } from "../../policy/verdict.js";
import type { Client } from "../client.js";
import type { Confiner } from "../elevation/confiner.js";
import { deniedResult, heldResult, type Result } from "../result.js";
import { decisionEvent, type RecordedPlan, type Ruling } from "./decision-event.js";
import type { Holds } from "./holds.js";
import type { CallWait, OutcomeFields, Plan, Planner } from "./plan.js";
import type { PlanJudge, PlanVerdict, StoppedRequest } from "./plan-judge.js";

/** A plan with its verdict and, if that is `ask`, what a human would be asked to approve. */
interface PlanEvaluation<R extends PolicyRequest> {
  readonly plan: Plan<R>;
  readonly verdict: PlanVerdict<R>;
  readonly action?: HeldAction;
}

const asking = (rules: readonly Match[]): Match[] => rules.filter((match) => match.decision === "ask");

/** Judge, hold for a human, record, act, record the outcome: the only way to a terminal or an upstream server. */
export class Pipeline {
  constructor(
    readonly judge: PlanJudge,
    readonly holds: Holds,
    private readonly confiner: Confiner,
    private readonly audit: AuditLog,
    private readonly freezer: () => { assertThawed(): void; readonly thawed: Promise<void> | undefined },
  ) {}

  /** Undefined unless agents are frozen. */
  get thawed(): Promise<void> | undefined {
    return this.freezer().thawed;
  }

  submit<R extends PolicyRequest>(client: Client, planner: Planner<R>): Promise<Result> {
    return this.#evaluate(client, planner, ({ plan, verdict, action }) => {
      if (verdict.decision === "allow") return this.#act(client, plan, verdict, plan.preApproval?.(undefined));
      if (!action) return this.deny(client, plan, verdict);
      if (plan.preApproval) {
        return this.#act(client, plan, this.#release(client, plan, action), { ...plan.preApproval(action), action });
      }
      const grant = this.holds.grantCovering(client, action);
      if (!grant) return this.hold(client, planner, { plan, verdict, action });
      // The approval that made the grant must not be left over to run the command a second time.
      this.holds.consumeMatching(action);
      return this.#act(client, plan, this.#release(client, plan, action), { grant, action });
    });
  }

  /** Judges as `submit` would, and does nothing. */
  evaluate<R extends PolicyRequest>(client: Client, planner: Planner<R>): Promise<PlanEvaluation<R>> {
    return this.#evaluate(client, planner, (evaluation) => evaluation);
  }

  hold<R extends PolicyRequest>(
    client: Client,
    planner: Planner<R>,
    { plan, verdict, action }: { plan: Plan<R>; verdict: StoppedRequest<R>; action: HeldAction },
  ): Result {
    if (client.policy.settings.approval.unattended) {
      return this.deny(client, plan, verdict, "It needs a human, and the policy says that none is there to ask.");
    }
    const record = (approval: ApprovalRequest): void => {
      if (approval.state === "pending") approval.justification = plan.justification ?? approval.justification;
      this.record(client, plan, { ...verdict, approval, stages: action.placement.enforcement });
    };
    return heldResult(this.holds.addCall(client, action, planner, record), client.mask);
  }

  /**
   * Runs an approved call, once, if nothing that the approval is bound to has changed. `growth` describes any increase
   * of its loss, which takes too long to count here.
   */
  async resume(caller: Client, approval: ApprovalRequest, wait: CallWait, growth: string | undefined): Promise<Result> {
    const { action } = approval;
    const hold = this.holds.get(approval);
    if (!hold?.planner || approval.state !== "approved") throw new Error(`request ${approval.id} is not approved`);
    const { client, planner } = hold;
    client.reloadPolicy();
    const plan = planner();
    const verdict = this.judge.plan(client, plan);
    const isSame =
      verdict.decision === "ask" &&
      caller.policy.hash === action.policyHash &&
      bindingDigest(this.#heldAction(client, plan, verdict)) === approval.binding;
    if (!isSame)
      throw this.holds.withdrawStale(approval, `${changeSince(action, caller, plan)} since the human was asked.`);
    if (growth) throw this.holds.withdrawStale(approval, client.mask(growth));
    const released = this.#release(client, plan, action);
    return this.#act(client, plan, released, { approval, action }, { ...plan.wait, ...wait });
  }

  deny(client: Client, plan: RecordedPlan, verdict: StoppedRequest<PolicyRequest>, why?: string): Result {
    this.record(client, plan, { ...verdict, decision: "deny" });
    return deniedResult(verdict.rules[0], plan.managed?.id, why);
  }

  /** Throws if the record cannot be written, so the action after it never starts. Returns the call's id. */
  record(client: Client, plan: RecordedPlan, ruling: Ruling): string {
    const event = decisionEvent(client, plan, ruling);
    this.append(client, event);
    return event.call;
  }

  append(client: Client, event: AuditEvent): void {
    this.audit.append(event, { sync: client.policy.settings.audit.sync });
  }

  tryAppend(event: AuditEvent): boolean {
    return this.audit.tryAppend(event);
  }

  /** `proceed` is a callback because nothing may be awaited between making a plan and acting on it. */
  async #evaluate<R extends PolicyRequest, Value>(
    client: Client,
    planner: Planner<R>,
    proceed: (evaluation: PlanEvaluation<R>) => Value | Promise<Value>,
    isPrepared = false,
  ): Promise<Value> {
    const plan = planner();
    const verdict = this.judge.plan(client, plan);
    if (verdict.decision !== "ask") return proceed({ plan, verdict });
    const preparing = isPrepared ? undefined : plan.prepare?.(asking(verdict.rules));
    if (preparing) return preparing.then(() => this.#evaluate(client, planner, proceed, true));
    return proceed({ plan, verdict, action: this.#heldAction(client, plan, verdict) });
  }

  #heldAction(client: Client, plan: Plan<PolicyRequest>, verdict: StoppedRequest<PolicyRequest>): HeldAction {
    const rules = asking(verdict.rules).filter((match) => !plan.isAlreadyApproved?.(match));
    const profile = plan.managed?.currentProfile ?? { isGated: false };
    return {
      principal: client.principal,
      workspace: client.workspace,
      terminal: plan.managed && { id: plan.managed.id, name: plan.managed.name },
      cwd: plan.cwd,
      request: verdict.request,
      details: plan.details,
      policyHash: client.policy.hash,
      rules,
      placement: plan.placementFor?.(rules) ?? this.confiner.inPlacePlacement(client, profile, rules),
    };
  }

  /** Only the policy makes an `Allowed`, so an approved plan is judged again with the approved matches lifted. */
  #release<R extends PolicyRequest>(client: Client, plan: Plan<R>, action: HeldAction): Allowed<R> {
    const approved = new Set(action.rules.map(matchKey));
    const verdict = this.judge.plan(client, plan, (match) => approved.has(matchKey(match)));
    if (verdict.decision === "allow") return verdict;
    const why = "The files that the command names changed while it was being judged.";
    throw new GateError("stale", { what: "Nothing ran.", why, next: "Make the call again." });
  }

  async #act<R extends PolicyRequest>(
    client: Client,
    plan: Plan<R>,
    verdict: Allowed<R>,
    { approval, grant, action }: Pick<Ruling, "approval" | "grant"> & { readonly action?: HeldAction } = {},
    wait = plan.wait,
  ): Promise<Result> {
    this.freezer().assertThawed();
    const call = this.record(client, plan, { ...verdict, approval, grant, stages: action?.placement.enforcement });
    const loss = approval?.loss.approved();
    if (approval) this.holds.consume(approval);
    if (plan.managed) this.judge.noteSent(plan.managed, verdict.request);
    if (action) plan.managed?.recording?.marker(`approved: ${approval?.id ?? grant?.id}`);
    const basis = { call, tool: verdict.request.tool, approved: action?.rules ?? [], isGrant: !!grant, loss };
    const startedAt = performance.now();
    const recordOutcome = ({ status, terminal = plan.managed?.id, exit_code, message }: OutcomeFields): void => {
      const duration_ms = Math.round((performance.now() - startedAt) * 10) / 10;
      const { principal } = client;
      this.audit.tryAppend({ type: "outcome", call, principal, terminal, status, exit_code, duration_ms, message });
    };
    try {
      return await plan.act(verdict, wait, { basis, recordOutcome });
    } catch (error) {
      recordOutcome({ status: "error", message: client.mask(messageOf(error)) });
      throw error;
    }
  }
}

function changeSince(action: HeldAction, caller: Client, plan: Plan<PolicyRequest>): string {
  if (caller.policy.hash !== action.policyHash) return "The policy has changed";
  if (plan.cwd !== action.cwd) return `The directory has changed from ${action.cwd} to ${plan.cwd}`;
  if (action.request.kind === "input") return "The pending line, its reader or the paths that it names have changed";
  return action.placement.kind === "in_place"
    ? "The paths that the command names have changed"
    : "The paths that it names, or git's hooks or settings, have changed";
}
