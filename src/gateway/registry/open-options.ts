import { z } from "zod";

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
