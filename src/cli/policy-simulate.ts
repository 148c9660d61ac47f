import { readFileSync, statSync } from "node:fs";
import { basename } from "node:path";
import { type AuditRecord, readRecords } from "../audit/read.js";
import { GateError } from "../common/errors.js";
import { locationsOf } from "../common/locations.js";
import { visible } from "../common/visible.js";
import { counted, shortened } from "../common/wording.js";
import type { Facts } from "../policy/facts.js";
import { judge } from "../policy/judge.js";
import { loadPolicy, type PolicyInputs } from "../policy/load.js";
import type { Request } from "../policy/request.js";
import type { Decision } from "../policy/verdict.js";
import { createRedactor } from "../redact/create-redactor.js";
import { print, printJson } from "./output.js";
import { factsOf } from "./policy-facts.js";
import { historyCommands } from "./policy-history.js";

const HISTORY_MAX_BYTES = 64_000_000;
const SHOWN_CHARS = 200;

type DecisionRecord = Extract<AuditRecord, { type: "decision" }>;

interface Ruling {
  readonly decision: Decision;
  /** The ids of the rules that decided. */
  readonly rules: readonly string[];
}

interface Replay {
  readonly command: string;
  readonly before: Ruling;
  readonly after: Ruling;
}

interface Change {
  readonly command: string;
  readonly before: Decision;
  readonly after: Decision;
  readonly rules: readonly string[];
  count: number;
}

const RAN: Ruling = { decision: "allow", rules: [] };

const rulingOf = (decision: Decision, matches: readonly { id: string; decision: Decision }[]): Ruling => ({
  decision,
  rules: [...new Set(matches.filter((match) => match.decision === decision).map(({ id }) => id))],
});

function rule(request: Request, facts: Facts): Ruling {
  try {
    const { decision, rules } = judge(request, facts);
    return rulingOf(decision, rules);
  } catch (error) {
    // The gateway refuses a command that is too long or too deep to judge.
    if (error instanceof GateError) return { decision: "deny", rules: [] };
    throw error;
  }
}

function requestOf(record: DecisionRecord, { cwd, policy }: Facts): Request {
  const { tool, command, input, submitted = "", reader = "unknown" } = record;
  if (input !== undefined) {
    const kind = reader === "shell" || reader === "unknown" ? reader : "program";
    const programs = kind === "program" ? reader.split(", ").map((name) => [name]) : [];
    return {
      kind: "input",
      tool,
      typed: input,
      submitted,
      edited: false,
      reader: { kind, programs, shellBehind: false },
    };
  }
  if (tool !== "terminal_open") return command === undefined ? { kind: "tool", tool } : { kind: "run", tool, command };
  const { shell = policy.settings.terminal.shell, env } = record.arguments ?? {};
  return { kind: "open", tool, command, cwd, shell: String(shell), env: { ...(env as Record<string, string>) } };
}

async function* replayLog(source: string, inputs: PolicyInputs): AsyncIterable<Replay> {
  const factsIn = new Map<string, Facts>();
  for await (const record of readRecords(source)) {
    // What a human answered was logged before, when it was held.
    if (record.type !== "decision" || (record.approval_id && record.decision !== "ask")) continue;
    const { workspace, cwd = workspace, principal, rules } = record;
    const there = { ...inputs, workspace };
    const known = factsIn.get(workspace) ?? factsOf(there, loadPolicy(there));
    factsIn.set(workspace, known);
    const facts = { ...known, cwd, principal };
    // The policy's own verdict, before a grant or `unattended` changed it.
    const decision = (["deny", "ask"] as const).find((stop) => rules.some((match) => match.decision === stop));
    yield {
      command: record.command ?? record.submitted ?? record.input ?? record.tool,
      before: rulingOf(decision ?? record.decision, rules),
      after: rule(requestOf(record, facts), facts),
    };
  }
}

function* replayHistory(source: string, inputs: PolicyInputs): Iterable<Replay> {
  const proposed = factsOf(inputs, loadPolicy(inputs));
  const isProposal = inputs.level !== undefined || (inputs.policyFiles ?? []).length > 0;
  const present = isProposal && { ...proposed, policy: loadPolicy({ ...inputs, level: undefined, policyFiles: [] }) };
  const replays = new Map<string, Replay>();
  for (const command of historyCommands(basename(source), readFileSync(source))) {
    const request: Request = { kind: "run", tool: "terminal_run", command };
    const replay = replays.get(command) ?? {
      command,
      before: present ? rule(request, present) : RAN,
      after: rule(request, proposed),
    };
    replays.set(command, replay);
    yield replay;
  }
}

function replaysOf(source: string, inputs: PolicyInputs): AsyncIterable<Replay> | Iterable<Replay> {
  const stats = statSync(source, { throwIfNoEntry: false });
  if (stats?.isDirectory() || source.endsWith(".jsonl")) return replayLog(source, inputs);
  if (stats?.isFile() && stats.size <= HISTORY_MAX_BYTES) return replayHistory(source, inputs);
  throw new GateError("not_found", {
    what: `There is nothing to replay at ${source}.`,
    next: `Name an audit log (a .jsonl file or its folder), or a history file of up to ${HISTORY_MAX_BYTES / 1e6} MB.`,
  });
}

export async function runSimulate(
  inputs: PolicyInputs,
  source: string | undefined,
  { json }: { json?: boolean },
): Promise<void> {
  // A bad proposal is reported also when there is nothing to try it on.
  const { warnings } = loadPolicy(inputs);
  const redactor = createRedactor([]);
  const found = new Map<string, Change>();
  let total = 0;
  for await (const { command, before, after } of replaysOf(source ?? locationsOf(inputs.env).audit, inputs)) {
    total++;
    if (before.decision === after.decision) continue;
    const key = `${before.decision} ${after.decision} ${command}`;
    const { rules } = after.decision === "allow" ? before : after;
    const change = found.get(key) ?? {
      command: redactor.mask(command),
      before: before.decision,
      after: after.decision,
      rules,
      count: 0,
    };
    change.count++;
    found.set(key, change);
  }
  const changes = [...found.values()].sort((a, b) => b.count - a.count);
  const changed = changes.reduce((sum, { count }) => sum + count, 0);
  if (json) return printJson({ total, changed, changes, warnings });
  for (const warning of warnings) print(`warning: ${warning}`);
  for (const { command, before, after, rules, count } of changes) {
    const turn = `${before} -> ${after}`.padEnd("allow -> allow".length);
    print(visible(`${turn} ${`${count}x`.padStart(5)}  ${shortened(command, SHOWN_CHARS)}  (${rules.join(", ")})`));
  }
  print(`${changed} of ${counted(total, "verdict")} would change.`);
}
