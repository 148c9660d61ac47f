import { randomUUID } from "node:crypto";
import type { Approval } from "../../approval/approval.js";
import { readerName } from "../../approval/display/approval-view.js";
import type { Grant } from "../../approval/grants.js";
import { maskedArguments, maskingReplacer } from "../../approval/held-action.js";
import type { EnforcementStage } from "../../approval/placement.js";
import type { AuditEvent } from "../../audit/events.js";
import { type ExecRequest, type Request, remoteOf, upstreamOf } from "../../policy/request.js";
import type { Decision, Match } from "../../policy/verdict.js";
import type { HeldExec } from "../../sandbox/supervisor/supervisor.js";
import type { Client } from "../client.js";
import type { ExecutionProfile } from "../elevation/confiner.js";
import { stagesOf } from "../enforcement.js";
import type { Plan } from "./plan.js";

type DecisionEvent = Extract<AuditEvent, { type: "decision" }>;

export interface Ruling {
  readonly decision: Decision;
  readonly request: Request;
  readonly rules: readonly Match[];
  readonly approval?: Approval;
  readonly grant?: Grant;
  /** Where it is not that of the terminal. */
  readonly enforcement?: readonly EnforcementStage[];
}

export const PASSWORD_PLACEHOLDER = "[typed at a password prompt]";

function textFields(request: Request, mask: (text: string) => string): Partial<DecisionEvent> {
  if (request.kind === "tool" || request.kind === "exec") return {};
  if (request.kind !== "input") return { command: request.command === undefined ? undefined : mask(request.command) };
  const { typed, submitted, reader } = request;
  return { input: mask(typed), submitted: submitted ? mask(submitted) : undefined, reader: readerName(reader) };
}

type RulingFields = Pick<
  DecisionEvent,
  "decision" | "rules" | "approval_id" | "grant" | "approved_by" | "approved_via"
>;

function rulingFields({ decision, rules, approval, grant }: Ruling): RulingFields {
  return {
    decision,
    rules: [...new Map(rules.map(({ id, decision, source }) => [id, { id, decision, source }])).values()],
    approval_id: approval?.id,
    grant: grant?.id,
    approved_by: decision === "allow" ? (approval?.answer?.by ?? grant?.by) : undefined,
    approved_via: decision === "allow" ? (approval?.answer?.via ?? (grant && "grant")) : undefined,
  };
}

export function decisionEvent(
  client: Client,
  plan: Pick<Plan<Request>, "managed" | "upstream" | "cwd" | "details" | "password">,
  ruling: Ruling,
): DecisionEvent {
  const { request, rules } = ruling;
  const remote = remoteOf(request) ?? plan.managed?.spec.remote;
  const maskStrings = (_key: string, value: unknown): unknown =>
    typeof value === "string" ? client.mask(value) : value;
  const upstream = upstreamOf(request);
  const details =
    "unconfined" in request ? { ...plan.details, unconfined: true } : (upstream?.arguments ?? plan.details);
  const layers = plan.managed ? plan.managed.currentStages : (plan.upstream ?? client.enforcement).enforcement;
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
    enforcement: remote ? ["text"] : [...(ruling.enforcement ?? layers)],
  };
}

export function execEvent(
  client: Client,
  { call, terminal, pid, parent, cwd, isTraced }: HeldExec & { call: string; terminal?: string; parent: number },
  setting: ExecutionProfile,
  ruling: Ruling & { readonly request: ExecRequest },
): AuditEvent {
  const { file, argv } = ruling.request;
  return {
    type: "exec",
    call,
    principal: client.principal,
    terminal,
    pid,
    parent,
    cwd,
    file,
    argv: maskedArguments(argv, client.mask),
    traced: isTraced || undefined,
    ...rulingFields(ruling),
    policy: client.policy.hash,
    enforcement: stagesOf(true, !!setting.confinement),
  };
}
