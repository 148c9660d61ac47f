import type { Request } from "../policy/request.js";
import type { Allowed } from "../policy/verdict.js";
import type { Wait } from "../terminal/terminal.js";
import type { Client } from "./client.js";
import type { HeldTerminal } from "./held-terminal.js";
import type { Result } from "./result.js";

/** One tool call, whatever the transport and toolset. */
export interface Call {
  readonly client: Client;
  /** Its name in the caller's toolset, which is what rules and limits on tools match. */
  readonly tool: string;
  readonly signal: AbortSignal;
}

export type OutcomeFields = Pick<Result, "status" | "terminal" | "exit_code" | "message">;

/** What a call would do in the present state of its terminal. */
export interface Plan<R extends Request> {
  readonly held?: HeldTerminal;
  readonly cwd: string;
  /** More than one where it cannot be known how typed text will be read. All must pass, and the first acts. */
  readonly requests: readonly [R, ...R[]];
  /** The call's other arguments, for the human and the record. */
  readonly details?: Readonly<Record<string, unknown>>;
  /** What is typed answers a password prompt. */
  readonly password?: boolean;
  readonly wait: Wait;
  /** A plan that only looks leaves no outcome in the record. Any other calls `recordOutcome` when it has one. */
  act(verdict: Allowed<R>, wait: Wait, recordOutcome: (outcome: OutcomeFields) => void): Promise<Result>;
}

/**
 * Throws if the call cannot be carried out. It runs again when an approval comes back, and nothing may be awaited
 * between it and `act`, so that what was judged is still true.
 */
export type Planner<R extends Request> = () => Plan<R>;
