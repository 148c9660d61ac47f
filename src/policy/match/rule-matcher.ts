import { lineScope, type Scope } from "../../shell/walk/scope.js";
import { hasGap, shown } from "../../shell/word.js";
import type { CommandAnalyzer } from "../analyze/command-analyzer.js";
import { REMOTE_TERMINAL } from "../analyze/remote-terminal.js";
import { type RequestStep, stepOf } from "../analyze/step.js";
import type { Facts } from "../facts.js";
import { memoize } from "../memoize.js";
import { joinNeeds } from "../needs.js";
import { isWithin } from "../paths/path-glob.js";
import type { PathUse } from "../paths/place-classifier.js";
import type { Policy } from "../policy.js";
import { type PolicyRequest, type Remote, remoteOf, upstreamOf } from "../request.js";
import { listOf, type NeedsDefinition } from "../rules/rule-schema.js";
import { hasPathCondition, type RuleSet, type SourcedRule } from "../rules/rule-set.js";
import { builtInVerdict } from "../tables/tables.js";
import { MAYBE, NO, YES } from "../truth.js";
import { UPSTREAM_SEPARATOR } from "../upstream/upstream-schema.js";
import type { Match } from "../verdict.js";
import { type MatchContext, matchRule, type RuleResult } from "./conditions.js";
import { isDecidedLater, isInTempRepository, pathsWorthAsking, startsUnderGate } from "./enforcement-stages.js";
import { coversDevice, isListed } from "./listed-remotes.js";
import { LossTargetCollector } from "./loss-target-collector.js";
import { matchedText } from "./matched-text.js";
import { byStrictness, STRICTNESS } from "./merge-matches.js";
import { needsOf } from "./step-needs.js";

/** A rule that names an upstream tool and no program is about the call's arguments, not those of the server's child programs. */
const appliesToPrograms = ({ definition: { tool, program } }: SourcedRule): boolean => !tool || program !== undefined;

/** The rules for an upstream call. Only a rule that names the tool can allow it; a command rule applies only through a path. */
const onUpstreamCall = memoize((rules: RuleSet) => {
  const all = rules
    .onProgram("")
    .others.filter(({ definition: { tool, path, decision } }) => tool || (path && decision !== "allow"));
  return { withoutPath: all.filter((rule) => !hasPathCondition(rule)), withPath: all.filter(hasPathCondition) };
});

export function candidateRules(rules: RuleSet, step: RequestStep): Iterable<SourcedRule> {
  if (step.kind === "argument") return onUpstreamCall(rules).withPath;
  if (step.kind === "typed" && step.program === "") return rules.onInput;
  const { bySubcommand, others } = rules.onProgram(step.program);
  if (bySubcommand.size === 0) return others;
  const found = new Set(others);
  for (const [at, { word, mayBeOptionValue }] of step.args.operands.entries()) {
    const mayBeAny = hasGap(word.text) && (at === 0 || !mayBeOptionValue);
    const indexed = mayBeAny ? [...bySubcommand.values()].flat() : bySubcommand.get(word.text);
    for (const rule of indexed ?? []) found.add(rule);
    if (!mayBeOptionValue) break;
  }
  return found;
}

/** A shipped `allow` assumes resolved symlinks and a sandbox, so it is local only, unless its `via` names remote terminals. */
const reliesOnSandbox = ({ definition, layer }: SourcedRule): boolean =>
  layer === "preset" && !listOf(definition.via).includes(REMOTE_TERMINAL);

/** The local paths to show. Patterns are shown only if there is no concrete path. */
function localPaths(uses: readonly PathUse[]): string[] {
  const local = uses.filter((use) => !use.remote && !use.unknown);
  const concrete = local.filter((use) => !hasGap(use.path));
  return [...new Set((concrete.length > 0 ? concrete : local).map((use) => shown(use.path)))];
}

const keyOf = (id: string, { span }: Scope): string => `${id} ${span[0]} ${span[1]}`;

/** Whether the policy could stop any command. At `off`, that takes a custom rule or path list. */
export const canStop = ({ level, rules, paths }: Policy): boolean =>
  level !== "off" ||
  paths.hide.length + paths.read_only.length > 0 ||
  rules.all.some(({ definition }) => definition.decision !== "allow");

/** Matches the steps of one analyzed request against the rules and the path lists. */
export class RuleMatcher {
  private readonly found = new Map<string, Match>();
  private readonly pathsSeen = new Map<string, Set<string>>();
  private readonly targets: LossTargetCollector;
  private readonly context: MatchContext;
  private readonly callIsAllowed: boolean;
  private readonly isUpstreamProgram: boolean;

  constructor(
    private readonly facts: Facts,
    request: PolicyRequest,
    private readonly analysis: CommandAnalyzer,
  ) {
    const { tool } = request;
    this.targets = new LossTargetCollector(facts, analysis);
    this.isUpstreamProgram = request.kind === "exec" && tool.includes(UPSTREAM_SEPARATOR);
    const remote = remoteOf(request);
    const unconfined = !remote && "unconfined" in request && request.unconfined === true;
    const isOnDevice = (glob: string): boolean => remote?.kind === "serial" && coversDevice(glob, remote.device, facts);
    this.context = { tool, principal: facts.principal, unconfined, places: analysis.places, remote, isOnDevice };
    const upstream = upstreamOf(request);
    if (upstream) this.context = { ...this.context, upstream, hasJudgedArguments: analysis.hasJudgedArguments };
    const call = stepOf(upstream ? "argument" : "mention", lineScope(0), {});
    // At the exec gate the tool call has already been judged. Only its `allow` rules still apply.
    const onCall = facts.policy.rules
      .onCall(tool, upstream?.aliases)
      .filter((rule) => !facts.exec || rule.definition.decision === "allow");
    if (upstream) onCall.push(...onUpstreamCall(facts.policy.rules).withoutPath);
    this.callIsAllowed = this.matchRules(onCall, call);
    if (remote && request.kind === "open") this.checkRemoteListed(remote);
  }

  private checkRemoteListed(remote: Remote): void {
    const { level } = this.facts.policy;
    if (level === "low" || isListed(remote, this.facts)) return;
    const id = remote.kind === "ssh" ? "unlisted-host" : "unlisted-device";
    this.addBuiltIn(id, lineScope(0), false, { decision: level === "high" ? "deny" : "ask" });
  }

  /** A remote terminal has no sandbox to elevate from, and a running server's sandbox cannot change. */
  private needs(step: RequestStep, paths: readonly PathUse[], stated?: NeedsDefinition): Pick<Match, "needs"> {
    const { remote, upstream } = this.context;
    return remote || upstream ? {} : { needs: needsOf(step, paths, this.facts.files, stated) };
  }

  /** Built-in verdicts do not apply at `off`, except "too complex": a large command must not evade custom rules. */
  private addBuiltIn(id: string, scope: Scope, unsettled: boolean, match: Pick<Match, "decision" | "needs">): void {
    const { policy } = this.facts;
    if (id === "too-complex" ? canStop(policy) : policy.level !== "off")
      this.add({ ...builtInVerdict(`judge.${id}`), ...match }, scope, unsettled, []);
  }

  matches(): Match[] {
    const { level, rules } = this.facts.policy;
    for (const step of this.analysis.steps) {
      const found = candidateRules(rules, step);
      const allowed =
        this.matchRules(this.isUpstreamProgram ? [...found].filter(appliesToPrograms) : found, step) ||
        this.callIsAllowed;
      this.matchPathLists(step);
      const mustBeAllowed = level === "high" && step.kind !== "mention" && !step.scope.tentative;
      if (!mustBeAllowed || allowed) continue;
      const unsettled = step.words.some(({ text }) => hasGap(text));
      this.addBuiltIn("not-allowed", step.scope, unsettled, { decision: "ask", ...this.needs(step, []) });
    }
    for (const { diagnostic, scope } of this.analysis.diagnostics) {
      const isUnknownCode = diagnostic === "unknown-code" || diagnostic === "unparsable-code";
      if (isUnknownCode && startsUnderGate(this.facts, scope)) continue;
      const isCertain = diagnostic === "fork-bomb";
      this.addBuiltIn(diagnostic, scope, !isCertain, { decision: isCertain ? "deny" : "ask" });
    }
    const matches = [...this.found].map(([key, match]) => this.targets.attach(key, match)).sort(byStrictness);
    if (!this.context.unconfined) return matches;
    // An unconfined line needs the variables of all its commands, including those that no rule asks about.
    const all = this.analysis.steps.map((step) => needsOf(step, [], this.facts.files));
    return matches.map((match) => (match.needs ? { ...match, needs: joinNeeds([match.needs, ...all]) } : match));
  }

  /** Returns whether an `allow` rule matched. */
  private matchRules(rules: Iterable<SourcedRule>, step: RequestStep): boolean {
    let allowed = false;
    for (const rule of rules) {
      const { definition, layer } = rule;
      const permits = definition.decision === "allow";
      if ((permits && this.facts.policy.level !== "high") || (step.kind === "typed" && !definition.input)) continue;
      if (permits && this.context.remote && step.kind === "command" && reliesOnSandbox(rule)) continue;
      const result = matchRule(definition, layer === "preset", step, this.context);
      if (result.truth === NO || (result.truth === MAYBE && (permits || step.scope.tentative))) continue;
      if (result.truth === MAYBE && isDecidedLater(this.facts, step, result.paths)) continue;
      if (isInTempRepository(rule, step, this.analysis)) continue;
      const paths = pathsWorthAsking(rule, result.paths, this.analysis);
      if (paths.length === 0 && result.paths.length > 0) continue;
      allowed ||= permits;
      this.addRule(rule, step, { ...result, paths });
    }
    return allowed;
  }

  private addRule({ definition, source, layer }: SourcedRule, step: RequestStep, { truth, paths }: RuleResult): void {
    const { id, reason, hint, loses, quorum } = definition;
    const decision = truth === MAYBE ? "ask" : definition.decision;
    const inRepository = (loses === "changes" || loses === "untracked") && step.scope.host === undefined;
    const shownPaths = inRepository ? step.cwds.filter((cwd) => !hasGap(cwd)) : localPaths(paths);
    const unsettled = truth === MAYBE || paths.some((use) => use.unknown);
    const match = {
      id,
      decision,
      reason,
      source,
      ...(hint && { hint }),
      ...(quorum && { quorum }),
      ...(loses && shownPaths.length > 0 && { loses }),
      ...(decision === "allow" && layer !== "preset" && { liftsTree: true }),
      ...(decision === "ask" && {
        matched: matchedText(definition, step),
        ...this.needs(step, paths, definition.needs),
      }),
    };
    if (loses && decision === "ask") this.targets.note(keyOf(id, step.scope), loses, step, paths);
    this.add(match, step.scope, unsettled, shownPaths);
  }

  private matchPathLists(step: RequestStep): void {
    const { exec, backing, policy } = this.facts;
    const { places } = this.context;
    for (const use of step.paths) {
      const changes = (use.access === "write" || use.access === "delete") && !use.remote;
      for (const list of changes ? (["hide", "read_only"] as const) : (["hide"] as const)) {
        // Programs routinely probe for their own credentials. Finding none is better for them than being killed.
        const isProbing = exec !== undefined && !isWithin(use.path, places.layout.workspace);
        const skipsPreset = isProbing && exec.isShielded;
        const presetOnlyAsks = policy.level === "low" || isProbing;
        const entries = places.coveringEntries(use, list).filter(([{ preset }]) => !(preset && skipsPreset));
        const denying = entries.find(([{ preset }, truth]) => truth === YES && !(preset && presetOnlyAsks));
        const [entry, truth] = denying ?? entries.find(([, truth]) => truth === YES) ?? entries[0] ?? [];
        if (!entry || (truth === MAYBE && (step.scope.tentative || backing === "sandbox"))) continue;
        const decision = denying ? "deny" : "ask";
        const match: Match = { ...builtInVerdict(`paths.${list}`), source: entry.source, decision };
        this.add(match, step.scope, truth === MAYBE, localPaths([use]));
      }
    }
  }

  /** A rule that matches one part of the line several times, as in a loop, is listed once, with its strictest decision. */
  private add(match: Match, scope: Scope, unsettled: boolean, paths: readonly string[]): void {
    const { span } = scope;
    const key = keyOf(match.id, scope);
    const old = this.found.get(key);
    const kept = old && STRICTNESS[old.decision] >= STRICTNESS[match.decision] ? old : match;
    const all = (old?.paths ?? []) as string[];
    const known = this.pathsSeen.get(key) ?? new Set();
    for (const path of paths) if (!known.has(path) && known.add(path)) all.push(path);
    this.pathsSeen.set(key, known);
    this.found.set(key, {
      ...kept,
      ...(span[1] > span[0] && { span }),
      ...(all.length > 0 && { paths: all }),
      ...(old?.needs && match.needs && { needs: joinNeeds([old.needs, match.needs]) }),
      ...((unsettled || old?.unsettled) && { unsettled: true }),
    });
  }
}
