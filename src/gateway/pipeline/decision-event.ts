import { randomUUID } from "node:crypto";
import type { ApprovalRequest } from "../../approval/approval-request.js";
import { readerName } from "../../approval/display/approval-view.js";
import type { Grant } from "../../approval/grants.js";
import { maskingReplacer } from "../../approval/held-action.js";
import type { EnforcementStage } from "../../approval/placement.js";
import type { AuditEvent } from "../../audit/events.js";
import { type PolicyRequest, remoteOf, upstreamOf } from "../../policy/request.js";
import type { Decision, Match } from "../../policy/verdict.js";
import type { Client } from "../client.js";
import type { Plan } from "./plan.js";

type DecisionEvent = Extract<AuditEvent, { type: "decision" }>;

export type RecordedPlan = Pick<Plan<PolicyRequest>, "managed" | "upstream" | "cwd" | "details" | "password">;

/** A decision on a request, and what it rests on. */
export interface Ruling {
  readonly decision: Decision;
  readonly request: PolicyRequest;
  readonly rules: readonly Match[];
  readonly approval?: ApprovalRequest;
  readonly grant?: Grant;
  /** Set if they differ from the terminal's. */
  readonly stages?: readonly EnforcementStage[];
}

export const PASSWORD_PLACEHOLDER = "[typed at a password prompt]";

function textFields(request: PolicyRequest, mask: (text: string) => string): Partial<DecisionEvent> {
  if (request.kind === "tool" || "argv" in request) return {};
  if (request.kind !== "input") return { command: request.command === undefined ? undefined : mask(request.command) };
  const { typed, submitted, reader } = request;
  return { input: mask(typed), submitted: submitted ? mask(submitted) : undefined, reader: readerName(reader) };
}

type RulingKey = "decision" | "rules" | "approval_id" | "grant" | "approved_by" | "approved_via";

export function rulingFields(ruling: Omit<Ruling, "request">): Pick<DecisionEvent, RulingKey> {
  const { decision, rules, approval, grant } = ruling;
  return {
    decision,
    rules: [...new Map(rules.map(({ id, decision, source }) => [id, { id, decision, source }])).values()],
    approval_id: approval?.id,
    grant: grant?.id,
    approved_by: decision === "allow" ? (approval?.answer?.by ?? grant?.by) : undefined,
    approved_via: decision === "allow" ? (approval?.answer?.via ?? (grant && "grant")) : undefined,
  };
}

export function decisionEvent(client: Client, plan: RecordedPlan, ruling: Ruling): DecisionEvent {
  const { request, rules } = ruling;
  const remote = remoteOf(request) ?? plan.managed?.spec.remote;
  const maskStrings = (_key: string, value: unknown): unknown =>
    typeof value === "string" ? client.mask(value) : value;
  const upstream = upstreamOf(request);
  const details =
    "unconfined" in request ? { ...plan.details, unconfined: true } : (upstream?.arguments ?? plan.details);
  const stages = ruling.stages ?? plan.managed?.currentStages ?? (plan.upstream ?? client.enforcement).stages;
  // Text that a rule matches is a command whatever the prompt says, and switching echo off must not hide it.
  const isPassword = plan.password && rules.every((match) => match.decision === "allow");
  return {
    type: "decision",
    call: randomUUID(),
    principal: client.principal,
    tool: request.tool,
    terminal: plan.managed?.id,
    workspace: client.workspace,
    cwd: plan.cwd,
    remote,
    ...textFields(request, isPassword ? () => PASSWORD_PLACEHOLDER : client.mask),
    arguments: details && JSON.parse(JSON.stringify(details, upstream ? maskingReplacer(client.mask) : maskStrings)),
    upstream: upstream && {
      server: upstream.server,
      aliases: [...upstream.aliases],
      annotations: [...upstream.annotations],
      required: [...upstream.required],
    },
    ...rulingFields(ruling),
    level: client.policy.level,
    policy: client.policy.hash,
    enforcement: remote ? ["text"] : [...stages],
  };
}
