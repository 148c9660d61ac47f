import { matchKey } from "../../approval/held-action.js";
import type { Facts } from "../../policy/facts.js";
import { judge } from "../../policy/judge.js";
import type { PolicyRequest } from "../../policy/request.js";
import type { Allowed, Match, Stopped, Verdict } from "../../policy/verdict.js";
import type { Client } from "../client.js";
import { maskWriteBack, TYPED_TAIL_CHARS, type WriteBackContext } from "../masks/write-back.js";
import { backingOf, factsFor, type JudgeContext } from "./facts.js";
import type { Plan, PlanTerminal } from "./plan.js";

export type StoppedRequest<R extends PolicyRequest> = Stopped & { readonly request: R };
export type PlanVerdict<R extends PolicyRequest> = Allowed<R> | StoppedRequest<R>;

interface RequestContext extends JudgeContext, Pick<WriteBackContext, "typedBefore" | "onlyReads"> {
  /** Counts as one more of ptygate's own directories. */
  readonly guarded?: string;
}

/** Collects the facts for a request or a plan, and has the policy judge it. */
export class PlanJudge {
  readonly #typedTails = new WeakMap<PlanTerminal, string>();

  constructor(private readonly own: readonly string[]) {}

  request<R extends PolicyRequest>(client: Client, request: R, cwd: string, given: RequestContext = {}): Verdict<R> {
    const { typedBefore, onlyReads, guarded, ...context } = given;
    const own = guarded ? [...this.own, guarded] : this.own;
    return client.runAsUser(() => {
      const verdict = judge(request, factsFor(client, own, cwd, context));
      if (verdict.decision === "deny") return verdict;
      const writeBack = maskWriteBack(request, { client, cwd, zones: context.zones, typedBefore, onlyReads });
      return writeBack ? { decision: "deny", rules: [writeBack, ...verdict.rules] } : verdict;
    });
  }

  /** The strictest verdict on any of the plan's requests, with the matches of them all. */
  plan<R extends PolicyRequest>(client: Client, plan: Plan<R>, isApproved?: Facts["approved"]): PlanVerdict<R> {
    const { managed, upstream, onlyReads } = plan;
    const approved = plan.isAlreadyApproved
      ? (match: Match): boolean => !!(plan.isAlreadyApproved?.(match) || isApproved?.(match))
      : isApproved;
    const zones = managed ? managed.currentProfile.confinement?.zones : upstream?.zones;
    const stages = managed?.currentStages ?? client.enforcement.stages;
    const typedBefore = managed && this.#typedTails.get(managed);
    const judged = (request: R): PlanVerdict<R> => {
      // A server may run a command anywhere, so nothing about it is left to the exec gate or the sandbox.
      const backing = "unconfined" in request || upstream ? undefined : backingOf(stages);
      const context = { approved, backing, zones, typedBefore, onlyReads, guarded: upstream?.guarded };
      const verdict = this.request(client, request, plan.cwd, context);
      return verdict.decision === "allow" ? verdict : { ...verdict, request };
    };
    const [first, ...others] = plan.requests;
    return others.map(judged).reduce(stricter, judged(first));
  }

  /** Remembers the end of what was typed, since a mask may be typed in pieces. */
  noteSent(managed: PlanTerminal, request: PolicyRequest): void {
    if (request.kind === "run") this.#typedTails.delete(managed);
    else if (request.kind === "input")
      this.#typedTails.set(managed, ((this.#typedTails.get(managed) ?? "") + request.typed).slice(-TYPED_TAIL_CHARS));
  }
}

function stricter<R extends PolicyRequest>(first: PlanVerdict<R>, second: PlanVerdict<R>): PlanVerdict<R> {
  if (second.decision === "allow") return first;
  if (first.decision === "allow") return second;
  const [main, other] = second.decision === "deny" && first.decision === "ask" ? [second, first] : [first, second];
  const known = new Set(main.rules.map(matchKey));
  // A span points into its own request's text, which is not the one that is shown.
  const further = other.rules.filter((match) => !known.has(matchKey(match))).map(({ span: _span, ...match }) => match);
  return { ...main, rules: [...main.rules, ...further] };
}
