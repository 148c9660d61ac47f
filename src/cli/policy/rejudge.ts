import { readFileSync } from "node:fs";
import { basename, resolve } from "node:path";
import { accessText } from "../../approval/access-text.js";
import { readRecords } from "../../audit/query/read-records.js";
import type { AuditRecord } from "../../audit/record-schema.js";
import { GateError } from "../../common/errors.js";
import { expandHome } from "../../common/locations.js";
import { backingOf } from "../../gateway/pipeline/facts.js";
import { logPathOf, logRequestOf } from "../../gateway/tools/output-log.js";
import { runRequestsOf } from "../../gateway/tools/plan-run.js";
import type { ExecFacts, Facts } from "../../policy/facts.js";
import { judge } from "../../policy/judge.js";
import { loadPolicy } from "../../policy/load/load-policy.js";
import type { PolicyInputs } from "../../policy/load/sources.js";
import { isWithin } from "../../policy/paths/path-glob.js";
import type { PolicyRequest, Remote, UpstreamCall } from "../../policy/request.js";
import { namesOfTool } from "../../policy/tool-names.js";
import type { Decision } from "../../policy/verdict.js";
import { shellTextOf } from "../../shell/shell-text.js";
import { workspaceFacts } from "./effective-inputs.js";
import { type AccessRecord, recordedAccess } from "./recorded-access.js";
import { historyCommands } from "./shell-history.js";

type DecisionRecord = Extract<AuditRecord, { type: "decision" }> & { readonly remote?: Remote };
type ExecRecord = Extract<AuditRecord, { type: "exec" }>;
type Matches = readonly { id: string; decision: Decision }[];

interface VerdictSummary {
  readonly decision: Decision;
  /** The ids of the rules that decided. */
  readonly rules: readonly string[];
}

export interface Rejudged {
  readonly command: string;
  readonly before: VerdictSummary;
  readonly after: VerdictSummary;
  /** How many times it happened, if the record counts repeats. */
  readonly times?: number;
}

const RAN: VerdictSummary = { decision: "allow", rules: [] };

const summarize = (decision: Decision, matches: Matches): VerdictSummary => ({
  decision,
  rules: [...new Set(matches.filter((match) => match.decision === decision).map(({ id }) => id))],
});

function judgeOrDeny(request: PolicyRequest, facts: Facts): VerdictSummary {
  try {
    const { decision, rules } = judge(request, facts);
    return summarize(decision, rules);
  } catch (error) {
    // The gateway refuses a command that is too long or too deep to judge.
    if (error instanceof GateError) return { decision: "deny", rules: [] };
    throw error;
  }
}

/** A task's shell and its command are two records of one tool. An SSH login counts as an open, whichever tool needed it. */
function isOpening({ tool, command, arguments: given }: DecisionRecord): boolean {
  const names = namesOfTool(tool);
  if (names.includes("terminal_run") && command !== undefined) return false;
  return names.includes("terminal_open") || given?.host !== undefined;
}

/** Every request that the gateway judged for the call. */
function requestsOf(record: DecisionRecord, { cwd, policy, workspace, home }: Facts): PolicyRequest[] {
  const { tool, remote, command, input, submitted = "", reader = "unknown" } = record;
  if (record.upstream) {
    const upstream = { ...record.upstream, arguments: record.arguments ?? {} } as UpstreamCall;
    return [{ kind: "tool", tool, upstream }];
  }
  if (input !== undefined) {
    const kind = reader === "shell" || reader === "unknown" ? reader : "program";
    const programs = kind === "program" ? reader.split(", ").map((name) => [name]) : [];
    const read = { kind, programs, shellBehind: false } as const;
    return [{ kind: "input", tool, remote, typed: input, submitted, edited: false, reader: read }];
  }
  const { shell = remote ? "" : policy.settings.terminal.shell, env, unconfined, log_file } = record.arguments ?? {};
  const common = { tool, remote, ...(unconfined === true && ({ unconfined } as const)) };
  if (!isOpening(record))
    return command === undefined ? [{ kind: "tool", tool }] : runRequestsOf({ kind: "run", ...common, command });
  const variables = { ...(env as Record<string, string>) };
  const open = { kind: "open", ...common, command, cwd, shell: String(shell), env: variables } as const;
  if (typeof log_file !== "string") return [open];
  // The record's own command is that of whichever request stopped the call.
  const asked = { ...open, command: record.arguments?.command as string | undefined };
  const path = resolve(workspace, expandHome(log_file, home));
  return [asked, logRequestOf({ client: { workspace }, tool }, logPathOf(path))];
}

const strictestOf = (matches: Matches, otherwise: Decision = "allow"): VerdictSummary =>
  summarize(
    (["deny", "ask"] as const).find((stop) => matches.some(({ decision }) => decision === stop)) ?? otherwise,
    matches,
  );

const hasGate = ({ policy }: Facts): boolean => policy.level === "medium" || policy.level === "high";

/** `before` is the policy's own verdict, before a grant or `unattended` changed it. */
function rejudgeCall(record: DecisionRecord, facts: Facts): Rejudged {
  const verdicts = requestsOf(record, facts).map((request) => {
    const isBacked = hasGate(facts) && !("unconfined" in request) && !record.upstream;
    const backing = isBacked ? backingOf(record.enforcement) : undefined;
    return judgeOrDeny(request, { ...facts, backing });
  });
  const { decision } = strictestOf(verdicts.map(({ decision }) => ({ id: "", decision })));
  const rules = new Set(verdicts.filter((one) => one.decision === decision).flatMap((one) => one.rules));
  return {
    command: record.upstream
      ? `${record.tool} ${JSON.stringify(record.arguments ?? {})}`
      : (record.command ?? record.submitted ?? record.input ?? record.tool),
    before: strictestOf(record.rules, record.decision),
    after: { decision, rules: [...rules] },
  };
}

/**
 * A shipped rule's verdict on a program depends on files and parent processes that are gone. So it counts only if it
 * matched then, and is assumed to match again while the policy has it. Users' own rules are evaluated again.
 */
function rejudgeProgram({ file, argv, rules, enforcement }: ExecRecord, tool: string, facts: Facts): Rejudged {
  const { policy, workspace } = facts;
  const exec: ExecFacts = {
    command: "",
    isShielded: enforcement.includes("sandbox"),
    canChange: (path) => isWithin(path, workspace),
    containsOlderWork: () => true,
    deletedSingly: new Set(),
    variables: () => [],
  };
  const layerOf = (id: string): string | undefined => policy.rules.all.find((one) => one.definition.id === id)?.layer;
  const isOwn = (id: string): boolean => (layerOf(id) ?? "preset") !== "preset";
  const again = judge({ kind: "exec", tool, file, argv }, { ...facts, exec }).rules;
  const matches = [
    ...again.filter(({ id }) => isOwn(id) || rules.some((old) => old.id === id)),
    ...rules.filter(({ id }) => layerOf(id) === "preset"),
  ];
  return { command: shellTextOf(argv), before: strictestOf(rules), after: hasGate(facts) ? strictestOf(matches) : RAN };
}

function rejudgeAccess(record: AccessRecord, tool: string, given: Facts): Rejudged {
  const [request, facts] = recordedAccess(record, tool, given);
  const after = hasGate(facts) ? judgeOrDeny(request, facts) : RAN;
  return {
    command: accessText(request),
    before: strictestOf(record.rules, record.decision),
    after,
    times: record.repeats,
  };
}

const isJudged = (record: AuditRecord): record is DecisionRecord | ExecRecord | AccessRecord =>
  record.type === "connection"
    ? record.message === undefined
    : ["decision", "exec", "credential"].includes(record.type);

export async function* rejudgeLog(source: string, inputs: PolicyInputs): AsyncIterable<Rejudged> {
  const factsIn = new Map<string, Facts>();
  const lastCalls = new Map<string, { facts: Facts; tool: string }>();
  /** Calls whose programs need no separate report: a human answered for the call, or its verdict changes. */
  const settled = new Set<string>();
  for await (const record of readRecords(source)) {
    if (!isJudged(record)) continue;
    const { principal, call } = record;
    // A request that a human answered was already logged when it was held.
    const isAnswer = record.approval_id !== undefined && record.decision !== "ask";
    if (record.type === "connection" || record.type === "credential") {
      const last = lastCalls.get(principal);
      if (last && !isAnswer) yield rejudgeAccess(record, last.tool, last.facts);
      continue;
    }
    if (record.type === "exec") {
      const last = lastCalls.get(principal);
      if (!last || isAnswer || (settled.has(call) && record.decision !== "ask")) continue;
      yield rejudgeProgram(record, last.tool, { ...last.facts, cwd: record.cwd ?? last.facts.cwd });
      continue;
    }
    const { workspace, remote, cwd = remote ? "" : workspace, tool }: DecisionRecord = record;
    const inWorkspace = { ...inputs, workspace };
    const known = factsIn.get(workspace) ?? workspaceFacts(inWorkspace, loadPolicy(inWorkspace));
    factsIn.set(workspace, known);
    const facts = { ...known, cwd, principal };
    // Only a local terminal has programs at the exec gate.
    if (!remote) lastCalls.set(principal, { facts, tool });
    const rejudged = isAnswer ? undefined : rejudgeCall(record, facts);
    if (!rejudged || record.grant || rejudged.before.decision !== rejudged.after.decision) settled.add(call);
    if (rejudged) yield rejudged;
  }
}

export function* rejudgeHistory(source: string, inputs: PolicyInputs): Iterable<Rejudged> {
  const proposed = workspaceFacts(inputs, loadPolicy(inputs));
  const isProposal = inputs.level !== undefined || (inputs.policyFiles ?? []).length > 0;
  const current = isProposal && { ...proposed, policy: loadPolicy({ ...inputs, level: undefined, policyFiles: [] }) };
  const byCommand = new Map<string, Rejudged>();
  for (const command of historyCommands(basename(source), readFileSync(source))) {
    const request: PolicyRequest = { kind: "run", tool: "terminal_run", command };
    const rejudged = byCommand.get(command) ?? {
      command,
      before: current ? judgeOrDeny(request, current) : RAN,
      after: judgeOrDeny(request, proposed),
    };
    byCommand.set(command, rejudged);
    yield rejudged;
  }
}
