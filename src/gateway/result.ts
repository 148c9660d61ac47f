import { programName } from "../approval/access-text.js";
import type { ApprovalRequest, ApprovalScope } from "../approval/approval-request.js";
import { describeExtent } from "../approval/display/describe-scope.js";
import { type HeldAction, type MaskText, maskedRequestText } from "../approval/held-action.js";
import { defaultScopeOf, scopesOf } from "../approval/scopes.js";
import { joinMessages, type Message, renderMessage, type Vocabulary } from "../common/advice.js";
import type { ConnectErrorKind, ErrorCode, GateError } from "../common/errors.js";
import { ellipsize, joinSentences } from "../common/text/format.js";
import { type AccessRequest, isAccessRequest } from "../policy/request.js";
import type { Match } from "../policy/verdict.js";
import type { TerminalOutcome } from "../terminal/terminal-types.js";
import type { UpstreamReply } from "../upstream/types.js";
import { hintOf } from "./rule-hints.js";

/** The key of an upstream server's reply, which the agent gets in place of the result. It survives a spread, and is not serialized. */
export const RELAYED: unique symbol = Symbol("relayed");

/** The key of the error behind a result, for a toolset that has its own error codes. It is not serialized. */
export const CAUSE: unique symbol = Symbol("cause");

/** The key of what `Gateway.inspect` finds. It is not serialized. */
export const INSPECTION: unique symbol = Symbol("inspection");

export interface Inspection {
  readonly state: "ready" | "running" | "exited";
  readonly lastLine: string;
  /** Present at what looks like a password prompt. It is verified if the terminal's modes say so. */
  readonly password?: { readonly isVerified: boolean; readonly line: string };
  /** The names of the foreground programs. */
  readonly programs: readonly string[];
}

/** What every tool returns, by its public field names. */
export interface Result extends Partial<Omit<TerminalOutcome, "status">> {
  readonly status: TerminalOutcome["status"] | "needs_approval" | "denied" | "error";
  readonly terminal?: string;
  readonly code?: ErrorCode;
  readonly fault?: ConnectErrorKind;
  readonly message?: Message;
  readonly retry_after_ms?: number;
  /** The id of what the command changed in the workspace. */
  readonly change?: string;
  readonly approval_id?: string;
  readonly rule?: string;
  readonly reason?: string;
  /** The human's note on a denial. */
  readonly note?: string;
  readonly warning?: string;
  readonly [RELAYED]?: UpstreamReply;
  readonly [CAUSE]?: GateError;
  readonly [INSPECTION]?: Inspection;
  readonly [field: string]: unknown;
}

/** An error may quote an argument, which the agent can make arbitrarily long. */
export const MAX_ERROR_CHARS = 2000;

/** A result as a client gets it. */
export type RenderedResult = Result & { readonly message?: string; readonly hint?: string };

/** Puts in a toolset's names for tools and arguments, by default the core's. */
export function renderResult(result: Result, vocabulary?: Vocabulary): RenderedResult {
  const [message, hint] = [result.message, result.hint].map((text) => renderMessage(text, vocabulary));
  return {
    ...result,
    message: message && result.status === "error" ? ellipsize(message, MAX_ERROR_CHARS) : message,
    hint,
  };
}

export function errorResult(error: GateError): Result {
  const { code, fault, text, retryAfterMs } = error;
  return { status: "error", code, fault, message: text, retry_after_ms: retryAfterMs, [CAUSE]: error };
}

export function deniedResult(match: Match, terminal: string | undefined, why?: string): Result {
  const hint = joinMessages("Nothing ran, and no approval can change that.", why, hintOf(match));
  return { status: "denied", terminal, rule: match.id, reason: match.reason, hint };
}

function approvalFields({ id, action }: ApprovalRequest): Omit<Result, "status"> {
  const [match] = action.rules;
  return { approval_id: id, terminal: action.terminal?.id, rule: match?.id, reason: match?.reason };
}

const MAX_SHOWN_CHARS = 200;

/** Such as "`curl` is waiting to connect to example.com:443". */
const accessClause = (request: AccessRequest, verb: string, mask: MaskText): string =>
  `\`${ellipsize(mask(programName(request)), MAX_SHOWN_CHARS)}\` ${verb} ${maskedRequestText(request, mask)}`;

const extentOf = (action: HeldAction, scope: ApprovalScope): string =>
  describeExtent({ ...action, terminal: action.terminal?.id }, scope);

function whatWaits({ request, withheld }: HeldAction, mask: MaskText): string {
  if (withheld) return "The change is not in place";
  if (isAccessRequest(request)) return accessClause(request, "is waiting to", mask);
  if (request.kind !== "exec") return "Nothing ran";
  return `\`${ellipsize(maskedRequestText(request, mask), MAX_SHOWN_CHARS)}\` is held before its start`;
}

function scopeAdvice(action: HeldAction): string | undefined {
  if (!scopesOf(action).includes("project")) return undefined;
  const plain = `A plain approval holds ${extentOf(action, defaultScopeOf(action))}`;
  return `${plain}; \`--for project\` remembers it for this workspace.`;
}

export function heldResult(approval: ApprovalRequest, mask: MaskText): Result {
  const { id, state, action } = approval;
  if (action.secret) {
    const message =
      `No human has typed the secret yet. Tell the user to run \`ptygate secret ${id}\` in a terminal of their own, ` +
      `and wait with confirm_dangerous_command and approval_id "${id}". Never ask them for it in the chat.`;
    return { status: "needs_approval", ...approvalFields(approval), message };
  }
  const confirm = `Call confirm_dangerous_command with approval_id "${id}"`;
  const message =
    state === "approved"
      ? `Nothing ran yet, but a human has approved it. ${confirm} to run it.`
      : joinSentences(
          `${whatWaits(action, mask)}: a human must approve this first. ${confirm} to ask and wait.`,
          "Tell the user that they can also answer in a terminal of their own,",
          `with \`ptygate approve ${id}\` or \`ptygate deny ${id}\`.`,
          scopeAdvice(action),
        );
  const hint = action.rules[0] && hintOf(action.rules[0]);
  return { status: "needs_approval", ...approvalFields(approval), message, hint };
}

/** A client's dialog just closes, so this is where its user reads how long their answer holds. */
export function approvedAccessMessage({ action, answer }: ApprovalRequest, mask: MaskText): string | undefined {
  if (!isAccessRequest(action.request) || answer?.decision !== "approve" || !answer.scope) return undefined;
  return `A human allowed programs to ${maskedRequestText(action.request, mask)} ${extentOf(action, answer.scope)}.`;
}

/** What follows from a request that was not approved, as a clause. */
export function whatDidNotHappen({ request, secret, withheld }: HeldAction, mask: MaskText): string {
  if (withheld) return "the change stays out";
  if (isAccessRequest(request)) return accessClause(request, "was not allowed to", mask);
  if (request.kind === "exec") return "the program was ended before it started";
  return secret ? "nothing was typed" : "nothing ran";
}

export function humanDeniedResult(approval: ApprovalRequest, mask: MaskText): Result {
  const note = approval.answer?.note;
  const denied = `A human denied this, and ${whatDidNotHappen(approval.action, mask)}.`;
  return {
    status: "denied",
    ...approvalFields(approval),
    note,
    message: joinSentences(denied, note && `Their note: ${note}`),
    hint: "Do not try to reach the same effect another way. Ask the user how to go on.",
  };
}
