import type { Approval } from "../../approval/approval.js";
import type { Grant, Grants } from "../../approval/grants.js";
import { bindingDigest, type HeldAction, matchKey } from "../../approval/held-action.js";
import type { ApprovalQueue } from "../../approval/queue.js";
import type { AuditEvent } from "../../audit/events.js";
import type { AuditLog } from "../../audit/write/audit-log.js";
import { GateError, messageOf } from "../../common/errors.js";
import { MAX_TIMER_MS } from "../../common/timers.js";
import type { Facts } from "../../policy/facts.js";
import { judge } from "../../policy/judge.js";
import type { Request } from "../../policy/request.js";
import type { Allowed, Match, Stopped, Verdict } from "../../policy/verdict.js";
import type { Client } from "../client.js";
import type { Confiner } from "../elevation/confiner.js";
import { maskWriteBack, TYPED_TAIL_CHARS, type WriteBackContext } from "../masks/write-back.js";
import { deniedResult, heldResult, type Result } from "../result.js";
import { decisionEvent, type Ruling } from "./decision-event.js";
import { backingOf, factsFor, type JudgeContext } from "./facts.js";
import type { CallWait, OutcomeFields, Plan, Planner, PlanTerminal } from "./plan.js";

type Judged<R extends Request> = Allowed<R> | (Stopped & { readonly request: R });

export type { CallWait as Waiting };

/** A held program goes on or ends with the human's answer. This gives the caller what its terminal then shows. */
export type FollowUp = (caller: Client, waiting: CallWait) => Promise<Result>;

/** What an approval comes back to. */
interface Hold {
  readonly client: Client;
  readonly planner?: Planner<Request>;
  readonly follow?: FollowUp;
}

/** A plan with its verdict and, where that asks, what a human would be asked. */
export interface PlanEvaluation<R extends Request> {
  readonly plan: Plan<R>;
  readonly verdict: Judged<R>;
  readonly action?: HeldAction;
}

const asking = (rules: readonly Match[]): Match[] => rules.filter((match) => match.decision === "ask");

const isOpen = (approval: Approval | undefined): boolean =>
  approval?.state === "pending" || approval?.state === "approved";

/** Judge, hold for a human, record, act, record the outcome: the one way to a terminal or an upstream server. */
export class Pipeline {
  readonly #holds = new WeakMap<Approval, Hold>();
  readonly #typedTails = new WeakMap<PlanTerminal, string>();
  readonly #heldCalls = new Set<Approval>();

  constructor(
    private readonly own: readonly string[],
    private readonly confiner: Confiner,
    private readonly audit: AuditLog,
    private readonly queue: ApprovalQueue,
    private readonly grants: Grants,
    private readonly freezer: () => { assertThawed(): void; readonly thawed: Promise<void> | undefined },
  ) {
    // The queue remembers closed requests, and a hold would keep each one's client and terminal in memory with it.
    queue.on("closed", (approval) => {
      const isYetToBeFollowed = approval.answer && this.followUpOf(approval);
      const keptMs = isYetToBeFollowed ? Math.min(approval.lifetimeMs, MAX_TIMER_MS) : 0;
      setTimeout(() => this.#holds.delete(approval), keptMs).unref();
    });
  }

  /** Nothing unless there is a freeze to wait out. */
  get thawed(): Promise<void> | undefined {
    return this.freezer().thawed;
  }

  /** `guarded` counts as one more of ptygate's own folders. */
  judge<R extends Request>(
    client: Client,
    request: R,
    cwd: string,
    { typedBefore, onlyReads, ...context }: JudgeContext & Pick<WriteBackContext, "typedBefore" | "onlyReads"> = {},
    guarded?: string,
  ): Verdict<R> {
    const own = guarded ? [...this.own, guarded] : this.own;
    return client.runAsUser(() => {
      const verdict = judge(request, factsFor(client, own, cwd, context));
      if (verdict.decision === "deny") return verdict;
      const writeBack = maskWriteBack(request, { client, cwd, zones: context.zones, typedBefore, onlyReads });
      return writeBack ? { decision: "deny", rules: [writeBack, ...verdict.rules] } : verdict;
    });
  }

  async submit<R extends Request>(client: Client, planner: Planner<R>, isPrepared = false): Promise<Result> {
    const plan = planner();
    const verdict = this.#judgeAll(client, plan);
    if (verdict.decision === "allow") return this.#act(client, plan, verdict, plan.wait, plan.preApproval?.(undefined));
    if (verdict.decision === "deny") return this.deny(client, plan, verdict);

    const preparing = isPrepared ? undefined : plan.prepare?.(asking(verdict.rules));
    if (preparing) return preparing.then(() => this.submit(client, planner, true));

    const action = this.#heldAction(client, plan, verdict);
    if (plan.preApproval) {
      const released = this.#release(client, plan, action);
      return this.#act(client, plan, released, plan.wait, { ...plan.preApproval(action), action });
    }
    const grant = this.grantCovering(client, action);
    if (grant) {
      const open = this.queue.matching(action);
      // The approval that made the grant must not be left over to run the command a second time.
      if (open) this.queue.use(open);
      return this.#act(client, plan, this.#release(client, plan, action), plan.wait, { grant, action });
    }
    return this.hold(client, planner, { plan, verdict, action });
  }

  /** Judges as `submit` would, and does nothing. */
  async evaluate<R extends Request>(
    client: Client,
    planner: Planner<R>,
    isPrepared = false,
  ): Promise<PlanEvaluation<R>> {
    const plan = planner();
    const verdict = this.#judgeAll(client, plan);
    if (verdict.decision !== "ask") return { plan, verdict };
    const preparing = isPrepared ? undefined : plan.prepare?.(asking(verdict.rules));
    if (preparing) return preparing.then(() => this.evaluate(client, planner, true));
    return { plan, verdict, action: this.#heldAction(client, plan, verdict) };
  }

  /** Puts a call in the human's queue, unless it is there already. */
  hold<R extends Request>(
    client: Client,
    planner: Planner<R>,
    { plan, verdict, action }: { plan: Plan<R>; verdict: Stopped & { readonly request: R }; action: HeldAction },
  ): Result {
    if (client.policy.settings.approval.unattended) {
      return this.deny(client, plan, verdict, "It needs a human, and the policy says that none is there to ask.");
    }
    const open = this.queue.matching(action);
    const approval = open ?? this.queue.draft(action, client.policy.settings);
    if (approval.state === "pending") approval.justification = plan.justification ?? approval.justification;
    this.record(client, plan, { ...verdict, approval, enforcement: action.placement.enforcement });
    this.#holds.set(approval, { client, planner });
    for (const earlier of this.#heldCalls) if (!isOpen(earlier)) this.#heldCalls.delete(earlier);
    this.#heldCalls.add(approval);
    if (!open) this.queue.add(approval);
    return heldResult(approval, client.mask);
  }

  /** An open request for the same action, whatever its call's other arguments. */
  findSimilarRequest(action: HeldAction): Approval | undefined {
    const isSame = (other: Approval): boolean =>
      other.binding === bindingDigest({ ...action, details: other.action.details });
    return [...this.#heldCalls].find((other) => isOpen(other) && isSame(other));
  }

  isOpen(approvalId: string): boolean {
    return isOpen(this.queue.find(approvalId));
  }

  /**
   * Runs an approved action, once, if everything that the approval is bound to still holds. `growth` is that of its
   * loss, which takes too long to count here.
   */
  async resume(caller: Client, approval: Approval, waiting: CallWait, growth: string | undefined): Promise<Result> {
    const hold = this.#holds.get(approval);
    if (!hold?.planner || approval.state !== "approved") throw new Error(`request ${approval.id} is not approved`);
    const { client, planner } = hold;
    client.reloadPolicy();
    const plan = planner();
    const verdict = this.#judgeAll(client, plan);
    const isSame =
      verdict.decision === "ask" &&
      caller.policy.hash === approval.action.policyHash &&
      bindingDigest(this.#heldAction(client, plan, verdict)) === approval.binding;
    if (!isSame)
      throw this.withdrawStale(approval, `${changeSince(approval.action, caller, plan)} since the human was asked.`);
    if (growth) throw this.withdrawStale(approval, client.mask(growth));
    const released = this.#release(client, plan, approval.action);
    return this.#act(client, plan, released, { ...plan.wait, ...waiting }, { approval, action: approval.action });
  }

  /** Puts what is already under way, such as a program, in the human's queue, once `record` has written that down. */
  holdInProgress(client: Client, action: HeldAction, follow: FollowUp, record: (approval: Approval) => void): Approval {
    const approval = this.queue.draft(action, client.policy.settings);
    record(approval);
    this.#holds.set(approval, { client, follow });
    this.queue.add(approval);
    return approval;
  }

  followUpOf(approval: Approval): FollowUp | undefined {
    return this.#holds.get(approval)?.follow;
  }

  grantCovering(client: Client, action: HeldAction): Grant | undefined {
    return this.grants.covering(action, client.policy.settings.approval.quorum);
  }

  consume(approval: Approval): void {
    this.queue.use(approval);
  }

  withdraw(approval: Approval): void {
    this.queue.withdraw((other) => other === approval);
  }

  /** Returns the error for its agent. */
  withdrawStale(approval: Approval, why: string): GateError {
    this.withdraw(approval);
    return new GateError("stale", {
      what: `Nothing ran, and request ${approval.id} is withdrawn.`,
      why,
      next: "Make the call again if you still want it.",
    });
  }

  /** The client whose call a request holds. */
  requesterOf(approval: Approval): Client | undefined {
    return this.#holds.get(approval)?.client;
  }

  /** Throws if the record cannot be written, so the action after it never starts. Returns the call's id. */
  record(client: Client, plan: Parameters<typeof decisionEvent>[1], ruling: Ruling): string {
    const event = decisionEvent(client, plan, ruling);
    this.append(client, event);
    return event.call;
  }

  append(client: Client, event: AuditEvent): void {
    this.audit.append(event, { sync: client.policy.settings.audit.sync });
  }

  tryAppend(event: AuditEvent): void {
    this.audit.tryAppend(event);
  }

  deny(
    client: Client,
    plan: Parameters<typeof decisionEvent>[1],
    verdict: Stopped & { readonly request: Request },
    advice?: string,
  ): Result {
    this.record(client, plan, { ...verdict, decision: "deny" });
    return deniedResult(verdict.rules[0], plan.managed?.id, advice);
  }

  /** The strictest verdict on any of the plan's requests, with the matches of them all. */
  #judgeAll<R extends Request>(client: Client, plan: Plan<R>, given?: Facts["approved"]): Judged<R> {
    const approved = plan.isAlreadyApproved
      ? (match: Match): boolean => !!(plan.isAlreadyApproved?.(match) || given?.(match))
      : given;
    const zones = plan.managed ? plan.managed.currentProfile.confinement?.zones : plan.upstream?.zones;
    const layers = plan.managed ? plan.managed.currentStages : client.enforcement.enforcement;
    const typedBefore = plan.managed && this.#typedTails.get(plan.managed);
    const judged = (request: R): Judged<R> => {
      // A server may run a command anywhere, so nothing about one is left to the layers below.
      const backing = "unconfined" in request || plan.upstream ? undefined : backingOf(layers);
      const context = { approved, backing, zones, typedBefore, onlyReads: plan.onlyReads };
      const verdict = this.judge(client, request, plan.cwd, context, plan.upstream?.guarded);
      return verdict.decision === "allow" ? verdict : { ...verdict, request };
    };
    const [first, ...others] = plan.requests;
    return others.map(judged).reduce(stricter, judged(first));
  }

  #release<R extends Request>(client: Client, plan: Plan<R>, action: HeldAction): Allowed<R> {
    const approved = new Set(action.rules.map(matchKey));
    const verdict = this.#judgeAll(client, plan, (match) => approved.has(matchKey(match)));
    if (verdict.decision === "allow") return verdict;
    throw new GateError("stale", {
      what: "Nothing ran.",
      why: "The files that the command names changed while it was being judged.",
      next: "Make the call again.",
    });
  }

  async #act<R extends Request>(
    client: Client,
    plan: Plan<R>,
    verdict: Allowed<R>,
    wait: CallWait,
    { approval, grant, action }: Pick<Ruling, "approval" | "grant"> & { readonly action?: HeldAction } = {},
  ): Promise<Result> {
    this.freezer().assertThawed();
    const call = this.record(client, plan, { ...verdict, approval, grant, enforcement: action?.placement.enforcement });
    const loss = approval?.loss.approved();
    if (approval) this.queue.use(approval);
    this.#noteTyped(plan.managed, verdict.request);
    if (action) plan.managed?.recording?.marker(`approved: ${approval?.id ?? grant?.id}`);
    const basis = {
      call,
      tool: verdict.request.tool,
      approved: action?.rules ?? [],
      isGrant: grant !== undefined,
      loss,
    };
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

  #noteTyped(managed: PlanTerminal | undefined, request: Request): void {
    if (!managed) return;
    if (request.kind === "run") this.#typedTails.delete(managed);
    else if (request.kind === "input")
      this.#typedTails.set(managed, ((this.#typedTails.get(managed) ?? "") + request.typed).slice(-TYPED_TAIL_CHARS));
  }

  #heldAction(client: Client, plan: Plan<Request>, verdict: Stopped & { readonly request: Request }): HeldAction {
    const rules = asking(verdict.rules).filter((match) => !plan.isAlreadyApproved?.(match));
    const setting = plan.managed ? plan.managed.currentProfile : { isGated: false };
    return {
      principal: client.principal,
      workspace: client.workspace,
      terminal: plan.managed && { id: plan.managed.id, name: plan.managed.name },
      cwd: plan.cwd,
      request: verdict.request,
      details: plan.details,
      policyHash: client.policy.hash,
      rules,
      placement: plan.placementFor?.(rules) ?? this.confiner.inPlacePlacement(client, setting, rules),
    };
  }
}

function stricter<R extends Request>(first: Judged<R>, second: Judged<R>): Judged<R> {
  if (second.decision === "allow") return first;
  if (first.decision === "allow") return second;
  const [main, other] = second.decision === "deny" && first.decision === "ask" ? [second, first] : [first, second];
  const known = new Set(main.rules.map(matchKey));
  // A span points into its own request's text, which is not the one that is shown.
  const further = other.rules.filter((match) => !known.has(matchKey(match))).map(({ span: _span, ...match }) => match);
  return { ...main, rules: [...main.rules, ...further] };
}

function changeSince(action: HeldAction, caller: Client, plan: Plan<Request>): string {
  if (caller.policy.hash !== action.policyHash) return "The policy has changed";
  if (plan.cwd !== action.cwd) return `The directory has changed from ${action.cwd} to ${plan.cwd}`;
  if (action.request.kind === "input") return "The pending line, its reader or the paths that it names have changed";
  return action.placement.kind === "in_place"
    ? "The paths that the command names have changed"
    : "The paths that it names, or git's hooks or settings, have changed";
}
