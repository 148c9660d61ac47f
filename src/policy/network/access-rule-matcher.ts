import { wordGlob } from "../../shell/word-glob.js";
import { analyzeRunningProgram, type RunningProgram } from "../analyze/exec-request.js";
import type { Facts } from "../facts.js";
import { meetsConditions } from "../match/conditions.js";
import { memoize } from "../memoize.js";
import type { AccessRequest, Destination } from "../request.js";
import { type Conditions, listOf } from "../rules/rule-schema.js";
import type { SourcedRule } from "../rules/rule-set.js";
import { namesOfTool } from "../tool-names.js";
import { and, anyOf, MAYBE, NO, not, type Truth, truthOf, YES } from "../truth.js";
import type { Match } from "../verdict.js";
import { PROGRAM_KEYS } from "./access-rules.js";
import { hostConditionOf } from "./host-condition.js";

/** What is accessed, as the conditions `host`, `port` and `credential` see it. */
export interface AccessTarget {
  readonly destination?: Destination;
  /** What the destination's name resolved to. */
  readonly resolved?: readonly Destination[];
  /** Nothing proves that the server is the destination, so its name may stop the access but never allow it. */
  readonly isUnverified?: boolean;
  readonly credential?: string;
}

export type AccessMatch = Omit<Match, "subject">;

const compiled = memoize((conditions: Conditions) => {
  const { tool, principal, credential } = conditions;
  const onProgram = PROGRAM_KEYS.filter((key) => conditions[key] !== undefined).map((key) => [key, conditions[key]]);
  return {
    tool: tool && wordGlob(listOf(tool)),
    principal: principal && wordGlob(listOf(principal)),
    credential: credential && wordGlob(listOf(credential).map((glob) => glob.toLowerCase())),
    onProgram: onProgram.length > 0 ? (Object.fromEntries(onProgram) as Conditions) : undefined,
  };
});

function meetsTarget(conditions: Conditions, target: AccessTarget, permits: boolean): boolean {
  const { destination, resolved = [] } = target;
  const { credential } = compiled(conditions);
  if (credential && !credential.test(target.credential?.toLowerCase() ?? "")) return false;
  if (conditions.port !== undefined && !listOf(conditions.port).some((port) => port === destination?.port))
    return false;
  if (conditions.host === undefined) return true;
  if (!destination || (permits && target.isUnverified)) return false;
  const host = hostConditionOf(conditions);
  return host.matches(destination) || resolved.some(host.matchesResolved);
}

/** Matches the rules on connections or credentials. The program is analyzed only when a rule depends on it. */
export class AccessRuleMatcher {
  #program: RunningProgram | undefined;

  constructor(
    private readonly request: AccessRequest,
    private readonly facts: Facts,
  ) {}

  /** A rule that might match, because the program is not known, asks. */
  matches(target: AccessTarget, isRelevant: (rule: SourcedRule) => boolean = () => true): AccessMatch[] {
    return this.facts.policy.rules.onAccess[this.request.kind].filter(isRelevant).flatMap(({ definition, source }) => {
      const { id, decision, reason, hint, quorum, unless } = definition;
      const permits = decision === "allow";
      const met = this.#meets(definition, target, permits);
      if (met === NO) return [];
      const truth = and(met, not(anyOf(listOf(unless), (exception) => this.#meets(exception, target, !permits))));
      if (truth === NO || (truth === MAYBE && permits)) return [];
      const wording = { id, reason, source, ...(hint && { hint }), ...(quorum && { quorum }) };
      return { ...wording, decision: truth === YES ? decision : "ask" };
    });
  }

  /** To be stopped, a program need only resemble the one named. To be let through, it must certainly be that one. */
  #meets(conditions: Conditions, target: AccessTarget, permits: boolean): Truth {
    const { request, facts } = this;
    const { tool, principal, onProgram } = compiled(conditions);
    if (!meetsTarget(conditions, target, permits)) return NO;
    if (tool && !namesOfTool(request.tool).some(tool.test)) return NO;
    if (principal && !principal.test(facts.principal)) return NO;
    if (!onProgram) return YES;
    this.#program ??= analyzeRunningProgram(request, facts);
    const { certain, possible, isComplete, places } = this.#program;
    const context = { tool: request.tool, principal: facts.principal, unconfined: false, places };
    const isMet = (permits ? certain : possible).some((step) => meetsConditions(onProgram, step, context, permits));
    return isMet || permits || isComplete ? truthOf(isMet) : MAYBE;
  }
}
