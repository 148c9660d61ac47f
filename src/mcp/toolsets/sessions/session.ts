import { type ConnectErrorKind, type ErrorCode, InputRefusedError } from "../../../common/errors.js";
import type { TerminalDetails } from "../../../gateway/registry/terminal-details.js";
import { CAUSE, type Result } from "../../../gateway/result.js";
import { Adapter } from "../compat/adapter.js";
import { CONFIRM } from "../confirm.js";

/** The original's codes, by a result's `fault` or else its `code`. */
const CODES: Partial<Record<ConnectErrorKind | ErrorCode, string>> = {
  ssh_auth: "SSH_AUTH_FAILED",
  ssh_connect: "SSH_CONNECT_FAILED",
  ssh_host_key: "SSH_CONNECT_FAILED",
  serial_open: "SERIAL_OPEN_FAILED",
  not_found: "SESSION_NOT_FOUND",
  limit_reached: "SESSION_LIMIT_REACHED",
  rate_limited: "SESSION_LIMIT_REACHED",
  invalid: "INVALID_PARAMS",
  expired: "INVALID_PARAMS",
  busy: "WRITE_FAILED",
  stale: "WRITE_FAILED",
};

const RETRYABLE: readonly (keyof typeof CODES)[] = ["rate_limited", "limit_reached", "busy", "ssh_connect"];

function codeOf({ code = "internal", fault, [CAUSE]: cause }: Result, tool: string): string {
  if (code === "not_found" && tool === CONFIRM) return "INVALID_PARAMS";
  if (code === "invalid" && cause instanceof InputRefusedError) return "WRITE_FAILED";
  if (code === "unavailable" && !fault && tool === "list_remote_sessions") return "SSH_CONNECT_FAILED";
  return (fault && CODES[fault]) ?? CODES[code] ?? "INTERNAL_ERROR";
}

export const adapter = new Adapter({
  vocabulary: {
    open: "a create tool",
    send: "send_input",
    sendKey: "send_control",
    read: "read_output",
    secret: "send_secret",
    signal: "send_control",
    list: "list_sessions",
    close: "close_session",
    runAgainWith: "type the command at a shell's prompt, with send_input and",
  },
  failure(error, tool) {
    const retryable = RETRYABLE.includes(error.fault ?? error.code ?? "internal");
    return { value: { code: codeOf(error, tool), message: error.message, retryable }, isError: true };
  },
});

/** A persistent session is identified by its name, which outlasts the connection and the daemon. */
export const idOf = ({ terminal, name, persistent }: TerminalDetails): string => (persistent ? name : terminal);

export const typeOf = ({ kind, persistent }: TerminalDetails): string => (persistent ? "remote" : kind);

export function targetOf({ kind, target, options }: TerminalDetails): string | undefined {
  if (kind === "local") return options.command;
  return kind === "serial" ? `${target}@${options.baud ?? 9600}` : target?.replace(/:\d+$/, "");
}

export const summaryOf = (details: TerminalDetails): object => ({
  type: typeOf(details),
  target: targetOf(details),
  is_alive: details.is_alive,
  created_at: details.created_at,
  last_used: details.last_used_at,
});
