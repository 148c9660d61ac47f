// Separate from the record schemas, which a daemon never needs and would otherwise build at each start.
import { z } from "zod";
import { sha256Hex } from "../maintenance-events.js";

const handover = z.object({
  seq: z.int().min(1).describe("The first line that the new key signs."),
  prev: sha256Hex.describe("That line's `prev`."),
  key: z.string().describe("The new public key: SPKI DER, in base64."),
  voucher: z.string().describe("Ed25519 by the key before, in base64, of `ptygate audit key SEQ PREV KEY`."),
});

export const keyMembers = z.object({
  first_key: z.string().optional().describe("The log's first public key, once it has had others: SPKI DER, in base64."),
  handovers: z.array(handover).optional().describe("Every change of key so far, oldest first."),
});

export type Handover = z.infer<typeof handover>;
