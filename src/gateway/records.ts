import { randomUUID } from "node:crypto";
import type { Approval } from "../approval/approval.js";
import type { Grant } from "../approval/grants.js";
import { readerName } from "../approval/view.js";
import type { AuditEvent } from "../audit/record.js";
import type { Request } from "../policy/request.js";
import type { Decision, Match } from "../policy/verdict.js";
import type { Client } from "./client.js";
import { ENFORCEMENT } from "./enforcement.js";
import type { Plan } from "./plan.js";

type DecisionEvent = Extract<AuditEvent, { type: "decision" }>;

export interface Ruling {
  readonly decision: Decision;
  readonly request: Request;
  readonly rules: readonly Match[];
  readonly approval?: Approval;
  readonly grant?: Grant;
}

const PASSWORD = "[typed at a password prompt]";

function textFields(request: Request, mask: (text: string) => string): Partial<DecisionEvent> {
  if (request.kind === "tool") return {};
  if (request.kind !== "input") return { command: request.command === undefined ? undefined : mask(request.command) };
  const { typed, submitted, reader } = request;
  return { input: mask(typed), submitted: submitted ? mask(submitted) : undefined, reader: readerName(reader) };
}

export function decisionEvent(
  client: Client,
  plan: Pick<Plan<Request>, "held" | "cwd" | "details" | "password">,
  { decision, request, rules, approval, grant }: Ruling,
): DecisionEvent {
  const maskStrings = (_key: string, value: unknown): unknown =>
    typeof value === "string" ? client.mask(value) : value;
  // Text that a rule matches is a command whatever the prompt says, and switching echo off must not hide it.
  const isPassword = plan.password && rules.every((match) => match.decision === "allow");
  return {
    type: "decision",
    call: randomUUID(),
    principal: client.principal,
    tool: request.tool,
    terminal: plan.held?.id,
    workspace: client.workspace,
    cwd: plan.cwd,
    ...textFields(request, isPassword ? () => PASSWORD : client.mask),
    arguments: plan.details && JSON.parse(JSON.stringify(plan.details, maskStrings)),
    decision,
    rules: [...new Map(rules.map(({ id, decision, source }) => [id, { id, decision, source }])).values()],
    level: client.policy.level,
    policy: client.policy.hash,
    enforcement: [...ENFORCEMENT],
    approval_id: approval?.id,
    grant: grant?.id,
    approved_by: decision === "allow" ? (approval?.answer?.by ?? grant?.by) : undefined,
    approved_via: decision === "allow" ? (approval?.answer?.via ?? (grant && "grant")) : undefined,
  };
}
