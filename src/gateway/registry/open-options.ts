import { z } from "zod";
import { GateError } from "../../common/errors.js";
import { MAX_TIMER_MS } from "../../common/timers.js";
import type { ManagedTerminal } from "./managed-terminal.js";

/** What a terminal's opener asked for. None of it gives a right. */
export const openOptionsSchema = z.object({
  /** Tells apart the agents that share one principal. */
  label: z.string().optional(),
  read_only: z.boolean().optional(),
  /** How long a read waits where it does not say. */
  read_wait_ms: z.number().optional(),
  buffer_bytes: z.number().optional(),
  max_run_ms: z.number().optional(),
  command: z.string().optional(),
  cwd: z.string().optional(),
  baud: z.number().optional(),
});

export type OpenOptions = z.infer<typeof openOptionsSchema>;

/** Counted since this daemon has held it. */
export interface TerminalUsage {
  typedBytes: number;
  signal?: NodeJS.Signals;
  isOverdue?: boolean;
}

export function assertAcceptsInput({ traits, name }: ManagedTerminal): void {
  if (!traits.read_only) return;
  throw new GateError("invalid", {
    what: `Nothing was sent to terminal "${name}".`,
    why: "It was opened read-only.",
    next: "Start one that takes input with terminal_open.",
  });
}

/** Ends its processes when its time is up. It stays readable, like any that has ended. */
export function limitRunTime({ traits, terminal, createdAt, usage, recording, owner }: ManagedTerminal): void {
  if (!traits.max_run_ms) return;
  const end = (): void => {
    usage.isOverdue = true;
    recording?.marker("its run time is up");
    terminal.close().catch((error) => owner.logger.error({ err: error }, "an overdue terminal could not be ended"));
  };
  const timer = setTimeout(end, Math.min(createdAt + traits.max_run_ms - Date.now(), MAX_TIMER_MS)).unref();
  void terminal.ended.then(() => clearTimeout(timer));
}
