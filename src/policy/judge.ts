import { analyzeRequest } from "./analyze/analyze-request.js";
import type { CommandAnalyzer } from "./analyze/command-analyzer.js";
import type { Facts } from "./facts.js";
import { mergeMatches } from "./match/merge-matches.js";
import { numbersMatter } from "./match/number-ranges.js";
import { canStop, RuleMatcher } from "./match/rule-matcher.js";
import { skippedMatchesMatter } from "./match/skipped-glob-matches.js";
import type { Request } from "./request.js";
import type { Allowed, Match, Verdict } from "./verdict.js";

/**
 * Analyzes a request into steps (`analyze/`), matches them against the rules (`match/`), and returns the strictest
 * result. Throws GateError for a command that is too long or too deeply nested, and for nothing else.
 */
export function judge<R extends Request>(request: R, facts: Facts): Verdict<R> {
  const quick = analyzeRequest(request, facts);
  const found = new RuleMatcher(facts, request, quick).matches();
  const exact = found[0]?.decision === "deny" ? undefined : analyzeExactly(request, facts, quick);
  const rules = exact ? mergeMatches(found, new RuleMatcher(facts, request, exact).matches()) : found;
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

/** The exact pass, which summarizes nothing (see `shell/limits.ts`). Undefined if it could not change the verdict. */
function analyzeExactly(request: Request, facts: Facts, quick: CommandAnalyzer): CommandAnalyzer | undefined {
  if (!quick.needsExactPass || !canStop(facts.policy)) return undefined;
  const { exceeded, isIncomplete } = quick.budget;
  const isOnlyMatches =
    !isIncomplete && [...exceeded].every((limit) => limit === "globMatches" || limit === "loopMatches");
  if (isOnlyMatches && !skippedMatchesMatter(quick)) return undefined;
  // If the quick pass skipped more than numbers, it has not seen everywhere that the numbers are used.
  const isOnlyNumbers = !isIncomplete && exceeded.size === 1 && exceeded.has("numbers");
  const matter = (line: CommandAnalyzer): boolean => line.budget.exceeded.has("numbers") && numbersMatter(line);
  const line = isOnlyNumbers ? quick : analyzeRequest(request, facts, { isExact: true, summarizesNumbers: true });
  if (matter(line)) return analyzeRequest(request, facts, { isExact: true, summarizesNumbers: false });
  return isOnlyNumbers ? undefined : line;
}
