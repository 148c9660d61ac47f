export type ErrorCode =
  | "invalid"
  | "not_found"
  | "busy"
  | "rate_limited"
  | "limit_reached"
  | "expired"
  | "stale"
  | "bad_config"
  | "audit_failed"
  | "unavailable"
  | "internal";

export interface ErrorText {
  readonly what: string;
  readonly why?: string;
  readonly next: string;
}

/** Its reader may have nothing but the message, so it says what happened, why, and what to do next. */
export class GateError extends Error {
  constructor(
    readonly code: ErrorCode,
    text: ErrorText,
    readonly retryAfterMs?: number,
  ) {
    super([text.what, text.why, text.next].filter(Boolean).join(" "));
  }
}

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

export const systemCodeOf = (error: unknown): string | undefined => (error as NodeJS.ErrnoException | undefined)?.code;
