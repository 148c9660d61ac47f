import { analyzeRequest } from "./analyze/analyze-request.js";
import type { Facts } from "./facts.js";
import { analyzeExactly } from "./match/exact-pass.js";
import { mergeMatches } from "./match/merge-matches.js";
import { RuleMatcher } from "./match/rule-matcher.js";
import { accessMatches } from "./network/access-matches.js";
import { isAccessRequest, type PolicyRequest } from "./request.js";
import type { Allowed, Match, Verdict } from "./verdict.js";

/** Analyzes a request into steps (`analyze/`), and matches them against the rules (`match/`). */
function actionMatches(request: PolicyRequest, facts: Facts): Match[] {
  const quick = analyzeRequest(request, facts);
  const found = new RuleMatcher(facts, request, quick).matches();
  const exact = found[0]?.decision === "deny" ? undefined : analyzeExactly(request, facts, quick);
  return exact ? mergeMatches(found, new RuleMatcher(facts, request, exact).matches()) : found;
}

/**
 * Returns the strictest result of all that matches the request.
 * Throws GateError for a command that is too long or too deeply nested, and for nothing else.
 */
export function judge<R extends PolicyRequest>(request: R, facts: Facts): Verdict<R> {
  const rules = isAccessRequest(request) ? accessMatches(request, facts) : actionMatches(request, facts);
  const stops = (match: Match): boolean =>
    match.decision === "deny" || (match.decision === "ask" && !facts.approved?.(match));
  const first = rules.find(stops);
  if (!first) return { decision: "allow", request, rules } as unknown as Allowed<R>;
  // The match that stops the request comes first, ahead of equally strict ones that were approved.
  return {
    decision: first.decision === "deny" ? "deny" : "ask",
    rules: [first, ...rules.filter((match) => match !== first)],
  };
}
