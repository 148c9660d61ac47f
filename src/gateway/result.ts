import type { Approval } from "../approval/approval.js";
import { maskedRequestText } from "../approval/held-action.js";
import type { ConnectErrorKind, ErrorCode, GateError } from "../common/errors.js";
import { ellipsize, joinSentences } from "../common/text/format.js";
import type { Match } from "../policy/verdict.js";
import type { TerminalOutcome } from "../terminal/terminal-types.js";
import type { UpstreamReply } from "../upstream/types.js";

/** Under this a result carries an upstream server's reply, which is what the agent then gets. It outlives a copy, and is no field. */
export const RELAYED: unique symbol = Symbol("relayed");

/** What every tool returns, by its public field names. */
export interface Result extends Partial<Omit<TerminalOutcome, "status">> {
  readonly status: TerminalOutcome["status"] | "needs_approval" | "denied" | "error";
  readonly terminal?: string;
  readonly code?: ErrorCode;
  readonly fault?: ConnectErrorKind;
  readonly message?: string;
  readonly retry_after_ms?: number;
  readonly approval_id?: string;
  readonly rule?: string;
  readonly reason?: string;
  /** The human's words on a denial. */
  readonly note?: string;
  readonly warning?: string;
  readonly [RELAYED]?: UpstreamReply;
  readonly [field: string]: unknown;
}

export function errorResult({ code, fault, message, retryAfterMs }: GateError): Result {
  return { status: "error", code, fault, message, retry_after_ms: retryAfterMs };
}

export function deniedResult(match: Match, terminal: string | undefined, advice?: string): Result {
  const hint = joinSentences("Nothing ran, and no approval can change that.", advice, match.hint);
  return { status: "denied", terminal, rule: match.id, reason: match.reason, hint };
}

function approvalFields({ id, action }: Approval): Omit<Result, "status"> {
  const [match] = action.rules;
  return { approval_id: id, terminal: action.terminal?.id, rule: match?.id, reason: match?.reason };
}

export function heldResult(approval: Approval, mask: (text: string) => string): Result {
  const { id, state, action } = approval;
  if (action.secret) {
    const message =
      `No human has typed the secret yet. Tell the user to run \`ptygate secret ${id}\` in a terminal of their own, ` +
      `and wait with confirm_dangerous_command and approval_id "${id}". Never ask them for it in the chat.`;
    return { status: "needs_approval", ...approvalFields(approval), message };
  }
  const confirm = `Call confirm_dangerous_command with approval_id "${id}"`;
  const isProgram = action.request.kind === "exec";
  const what = isProgram
    ? `\`${ellipsize(maskedRequestText(action.request, mask), 200)}\` is held before its start`
    : "Nothing ran";
  const message =
    state === "approved"
      ? `Nothing ran yet, but a human has approved it. ${confirm} to run it.`
      : `${what}: a human must approve this first. ${confirm} to ask and wait. Tell the user that they can ` +
        `also answer in a terminal of their own, with \`ptygate approve ${id}\` or \`ptygate deny ${id}\`.`;
  return { status: "needs_approval", ...approvalFields(approval), message, hint: action.rules[0]?.hint };
}

export function humanDeniedResult(approval: Approval): Result {
  const note = approval.answer?.note;
  const { request, secret } = approval.action;
  const what =
    request.kind === "exec" ? "the program was ended before it started" : secret ? "nothing was typed" : "nothing ran";
  return {
    status: "denied",
    ...approvalFields(approval),
    note,
    message: joinSentences(`A human denied this, and ${what}.`, note && `Their note: ${note}`),
    hint: "Do not try to reach the same effect another way. Ask the user how to go on.",
  };
}
