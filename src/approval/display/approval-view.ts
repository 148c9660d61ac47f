import { basename } from "node:path";
import { printable } from "../../common/text/printable.js";
import {
  type AccessRequest,
  type CredentialUse,
  type Destination,
  type InputReader,
  isAccessRequest,
  type PolicyRequest,
  remoteName,
  remoteOf,
  upstreamOf,
} from "../../policy/request.js";
import type { Match } from "../../policy/verdict.js";
import { destinationOf } from "../access-text.js";
import type { ApprovalRequest, ApprovalScope } from "../approval-request.js";
import { type HeldAction, requestText, type SecretPrompt, type WithheldFile } from "../held-action.js";
import type { Loss } from "../loss/loss.js";
import type { ShownCount } from "../loss/loss-history.js";
import { type UndoCoverage, withGap } from "../loss/undo-coverage.js";
import type { Placement } from "../placement.js";
import { defaultScopeOf, scopesOf } from "../scopes.js";

/** A request as it is shown to a human, and as `approvals --json` prints it. Nothing in it is truncated. */
export interface ApprovalView {
  readonly id: string;
  readonly principal: string;
  readonly tool: string;
  /** A `secret` is answered with a value, and cannot be approved. A `change` has its diff in `command`. */
  readonly kind: PolicyRequest["kind"] | "secret" | "change";
  readonly command: string;
  readonly files?: readonly Omit<WithheldFile, "diff">[];
  /** The host or device, if it is not this machine. */
  readonly remote?: string;
  readonly secret?: SecretPrompt;
  /** For typed input: the keys of this call, and who reads them. */
  readonly typed?: string;
  readonly reader?: string;
  /** For a connection or a credential, whose `command` says in words what the program wants to do. */
  readonly destination?: Destination;
  /** What the name resolved to, if that is why it asks. */
  readonly address?: string;
  readonly use?: CredentialUse;
  /** For a program's request: its arguments, real file and ancestor processes, and the command that the agent typed. */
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
  /** What undo could bring back. Absent if no file is known to be at stake. */
  readonly undo?: UndoCoverage;
  /** Increases when `loss`, `undo` or the uncommitted files change. Absent if there is no loss to count. */
  readonly loss_serial?: number;
  /** The client shows a dialog for it, which an answer elsewhere does not close. */
  readonly dialog_open: boolean;
  /** The scopes that `approve --for` accepts. */
  readonly scopes: readonly ApprovalScope[];
  /** The scope of an approval that names none. */
  readonly default_scope: ApprovalScope;
  /** How many different people must approve, and who has so far. */
  readonly quorum: number;
  readonly approved_by: readonly string[];
  readonly justification?: string;
  readonly created_at: string;
  readonly expires_at: string;
}

/** `span` has offsets into the view's `command`. */
export type RuleView = Pick<Match, "id" | "reason" | "source" | "span" | "matched" | "paths" | "loses" | "subject">;

/** How many more must approve after the next person has. */
export const otherApprovalsNeeded = ({ quorum, approved_by }: ApprovalView): number => quorum - approved_by.length - 1;

export function readerName({ kind, programs }: InputReader): string {
  return kind === "program" ? programs.map(([program = ""]) => basename(program)).join(", ") : kind;
}

function ruleViewOf({ id, reason, source, span, matched, paths, loses, subject }: Match): RuleView {
  return { id, reason, source, span, matched, paths, loses, subject };
}

function accessFields(request: AccessRequest, rules: readonly Match[]): Partial<ApprovalView> {
  return {
    destination: destinationOf(request),
    ...(request.kind === "connect" ? { address: request.address } : { use: request.use }),
    // A span would point into the program's arguments, and `command` does not have those.
    rules: rules.map((match) => ruleViewOf({ ...match, span: undefined })),
  };
}

/** Every line of a file's content starts with a sign or a space, so none can pass for this heading. */
const fileDiff = ({ path, diff }: WithheldFile): string => `=== ${printable(path)}\n${diff}`;

/** What happens in a remote terminal or inside a server cannot be counted, so those always get a caveat. */
function coverageOf(
  { request, secret, withheld }: HeldAction,
  counted: UndoCoverage | undefined,
): UndoCoverage | undefined {
  if (secret || withheld || (request.kind === "open" && !request.command)) return counted;
  if (remoteOf(request)) return withGap("remote");
  return upstreamOf(request) && counted?.unsaved.remote === undefined ? withGap("server", counted) : counted;
}

/** Without `known`, the loss is counted again. */
export async function approvalViewOf(approval: ApprovalRequest, known?: ShownCount): Promise<ApprovalView> {
  const { principal, request, details, terminal, workspace, cwd, rules, placement, origin, secret } = approval.action;
  const { withheld } = approval.action;
  const remote = remoteOf(request);
  const count = known ?? (approval.loss.isNeeded ? await approval.loss.count() : undefined);
  return {
    id: approval.id,
    principal,
    tool: request.tool,
    kind: secret ? "secret" : withheld ? "change" : request.kind,
    command: secret?.line ?? withheld?.map(fileDiff).join("\n") ?? requestText(request),
    files: withheld?.map(({ diff: _diff, ...file }) => file),
    remote: secret?.remote ?? (remote && remoteName(remote)),
    secret,
    ...(request.kind === "input" && { typed: request.typed, reader: readerName(request.reader) }),
    ...("argv" in request && { argv: request.argv, file: request.file }),
    parents: origin?.parents,
    started_by: origin?.command,
    runs: placement,
    arguments: upstreamOf(request)?.arguments ?? details,
    terminal: terminal?.id,
    terminal_name: terminal?.name,
    workspace,
    cwd,
    rules: rules.map(ruleViewOf),
    ...(isAccessRequest(request) && accessFields(request, rules)),
    loss: count?.loss ?? [],
    undo: coverageOf(approval.action, count?.undo),
    loss_serial: count?.serial,
    dialog_open: approval.hasOpenDialog,
    scopes: scopesOf(approval.action),
    default_scope: defaultScopeOf(approval.action),
    quorum: approval.quorum,
    approved_by: approval.endorsements.map(({ by }) => by),
    justification: approval.justification,
    created_at: new Date(approval.createdAt).toISOString(),
    expires_at: new Date(approval.expiresAt).toISOString(),
  };
}
