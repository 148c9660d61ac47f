import { joinMessages, type Message } from "./advice.js";
import { printable } from "./text/printable.js";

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

/** Why a terminal could not be reached. Results carry it as `fault`. */
export type ConnectErrorKind = "missing_program" | "ssh_connect" | "ssh_auth" | "ssh_host_key" | "serial_open";

export interface ErrorText {
  readonly fault?: ConnectErrorKind;
  readonly what: Message;
  readonly why?: Message;
  readonly next: Message | undefined;
}

/** Its reader may have nothing but the message, so it says what happened, why, and what to do next. */
export class GateError extends Error {
  readonly fault: ConnectErrorKind | undefined;
  /** `message`, before the core toolset's names are put in. */
  readonly text: Message;

  constructor(
    readonly code: ErrorCode,
    { fault, what, why, next }: ErrorText,
    readonly retryAfterMs?: number,
  ) {
    const text = joinMessages(what, why, next) ?? "";
    super(String(text));
    this.fault = fault;
    this.text = text;
  }
}

/** A terminal takes no input or command in its present state. */
export class InputRefusedError extends GateError {
  constructor(code: ErrorCode, terminalName: string, text: Omit<ErrorText, "what">) {
    super(code, { what: `Nothing was sent to terminal "${printable(terminalName)}".`, ...text });
  }
}

export const messageOf = (error: unknown): string => (error instanceof Error ? error.message : String(error));

/** As `messageOf`, for text that will reach an agent. */
export const textOf = (error: unknown): Message => (error instanceof GateError ? error.text : messageOf(error));

export const systemCodeOf = (error: unknown): string | undefined => (error as NodeJS.ErrnoException | undefined)?.code;

/** For work whose failure needs no handling, such as reading a file that may have vanished. */
export function tryOrUndefined<T>(work: () => T): T | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}
