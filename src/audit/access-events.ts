import { z } from "zod";

// Who may use the gate, and changes to that.

export const accessEvent = z.object({
  type: z.literal("access"),
  state: z.enum([
    "signed_in",
    "refused",
    "token_created",
    "token_revoked",
    "frozen",
    "thawed",
    "limits_local",
    "limits_shared",
  ]),
  by: z.string().optional().describe("The person, where that is known."),
  via: z.string().optional().describe("`cli`, `console` or `http`."),
  subject: z.string().optional().describe("The user or token that it is about."),
  role: z.string().optional(),
  address: z.string().optional().describe("The network address of the caller."),
  message: z.string().optional(),
});

export type AccessEvent = z.infer<typeof accessEvent>;
