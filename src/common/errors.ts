export type ErrorCode =
  | "invalid"
  | "not_found"
  | "forbidden"
  | "frozen"
  | "busy"
  | "rate_limited"
  | "limit_reached"
  | "expired"
  | "stale"
  | "bad_config"
  | "audit_failed"
  | "unavailable"
  | "internal";

/** Why a terminal could not be reached, for a program that must tell these apart. */
export type ConnectErrorKind = "missing_program" | "ssh_connect" | "ssh_auth" | "ssh_host_key" | "serial_open";

export interface ErrorText {
  readonly fault?: ConnectErrorKind;
  readonly what: string;
  readonly why?: string;
  readonly next: string;
}

/** Its reader may have nothing but the message, so it says what happened, why, and what to do next. */
export class GateError extends Error {
  readonly fault: ConnectErrorKind | undefined;

  constructor(
    readonly code: ErrorCode,
    text: ErrorText,
    readonly retryAfterMs?: number,
  ) {
    super([text.what, text.why, text.next].filter(Boolean).join(" "));
    this.fault = text.fault;
  }
}

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

export const systemCodeOf = (error: unknown): string | undefined => (error as NodeJS.ErrnoException | undefined)?.code;
