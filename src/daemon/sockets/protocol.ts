import type { Socket } from "node:net";
import { type ErrorCode, GateError, messageOf } from "../../common/errors.js";
import type { Environment } from "../../common/locations.js";
import type { Problem } from "../../common/problem.js";
import type { ConsoleStatus } from "../../console/web-console.js";
import type { FreezeState } from "../../gateway/freezer.js";
import type { WrapRequest, WrapStart } from "../../gateway/wrap/protocol.js";
import type { RelayIdentity } from "../../identity/principal.js";
import type { HttpStatus } from "../http/manager.js";
import type { SharedLimitsStatus } from "../shared-limits.js";

/** Incremented when a CLI and a daemon of different releases could misread each other. */
export const PROTOCOL = 1;

/** The first line on the agent socket. MCP follows the reply to it. */
export interface AgentHello {
  readonly workspace: string;
  readonly level?: string;
  readonly toolset?: string;
  readonly name?: string;
  readonly policyFiles: readonly string[];
  readonly env: Environment;
  readonly relay?: RelayIdentity;
  readonly wrap?: WrapRequest;
}

/** Identifies the build of a client or a daemon. The first release sends no `build`. */
export interface BuildIdentity {
  readonly version: string;
  readonly build?: string;
}

export interface AgentWelcome extends BuildIdentity {
  readonly warnings: readonly string[];
  readonly wrap?: WrapStart;
}

export interface DaemonStatus extends BuildIdentity {
  readonly pid: number;
  /** The directory of the package that the daemon runs from. */
  readonly installation?: string;
  readonly problems?: readonly Problem[];
  readonly started_at: string;
  readonly clients: readonly {
    principal: string;
    workspace: string;
    level: string;
    enforcement: readonly string[];
    /** Whether its commands' changes are recorded. */
    undo?: boolean;
    policy_fault?: string;
  }[];
  readonly terminals: number;
  /** How many of the terminals are in tmux, and so outlive the daemon. */
  readonly lasting_terminals?: number;
  readonly pending_approvals: number;
  /** The daemon is the host's service, not a per-user daemon. */
  readonly service?: boolean;
  /** The roles of the person who asked. */
  readonly roles?: readonly string[];
  readonly frozen?: FreezeState;
  readonly console?: ConsoleStatus;
  readonly http?: HttpStatus;
  readonly limits?: SharedLimitsStatus;
  /** What this machine can enforce. */
  readonly enforcement: readonly string[];
}

export const replyLine = (value: unknown): string => `${JSON.stringify({ value })}\n`;

export function errorLine(error: unknown): string {
  const code = error instanceof GateError ? error.code : "internal";
  return `${JSON.stringify({ error: { code, message: messageOf(error) } })}\n`;
}

/** Why a connection has closed: the reason that it was destroyed with, if there is one. */
export const daemonGone = (socket?: Socket, what = "The daemon went away before it answered."): GateError =>
  socket?.errored instanceof GateError ? socket.errored : new GateError("unavailable", { what, next: "Try again." });

/** Returns a reply's value, or throws its error. */
export function readReply<T>(line: string | undefined): T {
  if (line === undefined) throw daemonGone();
  const { value, error } = JSON.parse(line) as { value: T; error?: { code: ErrorCode; message: string } };
  if (error) throw new GateError(error.code, { what: error.message, next: "" });
  return value;
}

export const releaseMismatch = (what: string): GateError =>
  new GateError("bad_config", { what, next: "End it with `ptygate stop`, which closes its terminals, and try again." });

export function assertProtocol(protocol: unknown): void {
  if (protocol !== PROTOCOL) throw releaseMismatch("The running daemon is of another ptygate release.");
}
