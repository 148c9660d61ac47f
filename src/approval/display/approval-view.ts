import { basename } from "node:path";
import { type InputReader, type PolicyRequest, remoteName, remoteOf, upstreamOf } from "../../policy/request.js";
import type { Match } from "../../policy/verdict.js";
import type { ApprovalRequest } from "../approval-request.js";
import { isGrantable, requestText, type SecretPrompt } from "../held-action.js";
import type { Loss } from "../loss/loss.js";
import type { ShownCount } from "../loss/loss-history.js";
import type { Placement } from "../placement.js";

/** A request as it is shown to a human, and as `approvals --json` prints it. Nothing in it is truncated. */
export interface ApprovalView {
  readonly id: string;
  readonly principal: string;
  readonly tool: string;
  /** A `secret` is answered with a value, and cannot be approved. */
  readonly kind: PolicyRequest["kind"] | "secret";
  readonly command: string;
  /** The host or device, if it is not this machine. */
  readonly remote?: string;
  readonly secret?: SecretPrompt;
  /** For typed input: the keys of this call, and who reads them. */
  readonly typed?: string;
  readonly reader?: string;
  /** For a held program: its arguments, real file and ancestor processes, and the command that the agent typed. */
  readonly argv?: readonly string[];
  readonly file?: string;
  readonly parents?: readonly string[];
  readonly started_by?: string;
  readonly runs: Placement;
  readonly arguments?: Readonly<Record<string, unknown>>;
  readonly terminal?: string;
  readonly terminal_name?: string;
  readonly workspace: string;
  readonly cwd: string;
  readonly rules: readonly RuleView[];
  readonly loss: readonly Loss[];
  /** Increases when `loss`, or the uncommitted files behind it, change. Absent if there is no loss to count. */
  readonly loss_serial?: number;
  /** The client shows a dialog for it, which an answer elsewhere does not close. */
  readonly dialog_open: boolean;
  /** The scopes that `approve --for` accepts. */
  readonly scopes: readonly string[];
  /** How many different people must approve, and who has so far. */
  readonly quorum: number;
  readonly approved_by: readonly string[];
  readonly justification?: string;
  readonly created_at: string;
  readonly expires_at: string;
}

/** `span` has offsets into the view's `command`. */
export type RuleView = Pick<Match, "id" | "reason" | "source" | "span" | "matched" | "paths" | "loses">;

/** How many more must approve after the next person has. */
export const otherApprovalsNeeded = ({ quorum, approved_by }: ApprovalView): number => quorum - approved_by.length - 1;

export function readerName({ kind, programs }: InputReader): string {
  return kind === "program" ? programs.map(([program = ""]) => basename(program)).join(", ") : kind;
}

export function scopesOf({ action }: ApprovalRequest): string[] {
  if (action.secret) return [];
  if (!isGrantable(action)) return ["once"];
  return action.terminal ? ["once", "terminal", "always"] : ["once", "always"];
}

function ruleViewOf({ id, reason, source, span, matched, paths, loses }: Match): RuleView {
  return { id, reason, source, span, matched, paths, loses };
}

/** Without `known`, the loss is counted again. */
export async function approvalViewOf(approval: ApprovalRequest, known?: ShownCount): Promise<ApprovalView> {
  const { principal, request, details, terminal, workspace, cwd, rules, placement, origin, secret } = approval.action;
  const remote = remoteOf(request);
  const count = known ?? (approval.loss.isNeeded ? await approval.loss.count() : undefined);
  return {
    id: approval.id,
    principal,
    tool: request.tool,
    kind: secret ? "secret" : request.kind,
    command: secret?.line ?? requestText(request),
    remote: secret?.remote ?? (remote && remoteName(remote)),
    secret,
    ...(request.kind === "input" && { typed: request.typed, reader: readerName(request.reader) }),
    ...(request.kind === "exec" && { argv: request.argv, file: request.file }),
    parents: origin?.parents,
    started_by: origin?.command,
    runs: placement,
    arguments: upstreamOf(request)?.arguments ?? details,
    terminal: terminal?.id,
    terminal_name: terminal?.name,
    workspace,
    cwd,
    rules: rules.map(ruleViewOf),
    loss: count?.loss ?? [],
    loss_serial: count?.serial,
    dialog_open: approval.hasOpenDialog,
    scopes: scopesOf(approval),
    quorum: approval.quorum,
    approved_by: approval.endorsements.map(({ by }) => by),
    justification: approval.justification,
    created_at: new Date(approval.createdAt).toISOString(),
    expires_at: new Date(approval.expiresAt).toISOString(),
  };
}
