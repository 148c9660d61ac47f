import { z } from "zod";

/** What a terminal's opener asked for. It is stored with a tmux terminal, and none of it grants a right. */
export const openOptionsSchema = z.object({
  // Limits, which the gateway enforces for every toolset.
  read_only: z.boolean().optional(),
  buffer_bytes: z.number().optional(),
  max_run_ms: z.number().optional(),
  // The rest is only kept for a toolset to read back. A label distinguishes agents that share one principal.
  label: z.string().optional(),
  read_wait_ms: z.number().optional(),
  command: z.string().optional(),
  cwd: z.string().optional(),
  baud: z.number().optional(),
});

export type OpenOptions = z.infer<typeof openOptionsSchema>;
