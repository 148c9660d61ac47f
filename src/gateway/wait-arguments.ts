import { GateError } from "../common/errors.js";
import type { Literal, WaitOptions } from "../terminal/terminal-types.js";
import { compilePatterns } from "../terminal/wait/patterns.js";
import type { Call } from "./pipeline/plan.js";

export interface WaitArguments {
  readonly wait_ms?: number;
  readonly wait_for?: readonly string[];
  readonly quiet_ms?: number;
  readonly max_bytes?: number;
  readonly literal?: Literal;
}

/** Clients give up on a call after 60 s, so no default comes near that. */
export const DEFAULT_WAIT_MS = { run: 30_000, event: 30_000, human: 40_000, send: 5000, read: 500, open: 500 } as const;

export function waitOf({ signal }: Call, args: WaitArguments, defaultMs: number): WaitOptions {
  const waitFor = args.wait_for?.length ? compilePatterns(args.wait_for) : undefined;
  const awaitsEvent = waitFor !== undefined || args.quiet_ms !== undefined;
  const waitMs = args.wait_ms ?? (awaitsEvent ? DEFAULT_WAIT_MS.event : defaultMs);
  return { waitMs, signal, waitFor, quietMs: args.quiet_ms, maxBytes: args.max_bytes, literal: args.literal };
}

export function isValidPattern(source: string): boolean {
  try {
    return compilePatterns([source]).sources.length > 0;
  } catch (error) {
    if (error instanceof GateError) return false;
    throw error;
  }
}
