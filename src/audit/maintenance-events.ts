import { z } from "zod";

// Events about the log itself and its recordings.

export const sha256Hex = z.string().regex(/^[0-9a-f]{64}$/);

const recordingFile = z.object({
  file: z.string().describe("Its name in the folder of recordings."),
  bytes: z.int(),
  sha256: sha256Hex.describe("Of the whole file."),
});

export const recordingEventSchema = z.object({
  type: z.literal("recording"),
  state: z
    .enum(["closed", "failed", "found"])
    .describe(
      "`failed`: a write failed, so it ends early. `found`: it had no seal, and this is how a daemon found it.",
    ),
  terminal: z.string(),
  ...recordingFile.shape,
});

export const retentionEventSchema = z.object({
  type: z.literal("retention"),
  setting: z.enum(["retain_days", "retain_bytes"]).describe("The setting that called for the removal."),
  limit: z.int().describe("Its value."),
  log: z
    .object({
      file: z.string(),
      bytes: z.int(),
      first_seq: z.int(),
      last_seq: z.int(),
      unforwarded_from: z.int().optional().describe("The collector had not taken the records from this one on."),
    })
    .optional()
    .describe("The oldest file of the log, which is removed next."),
  recordings: z.array(recordingFile).optional().describe("Recordings that are removed next, as they were found."),
  fault: z.string().optional().describe("Damage in that file of the log, or records missing on either side of it."),
});

const keyEvent = z.object({
  type: z.literal("key"),
  state: z.literal("rotated"),
  key: z.string().describe("The id of the key that signs from now on."),
  previous: z.string(),
  by: z.string(),
});

const lossEvent = z.object({
  type: z.literal("loss"),
  records: z.int().describe("How many records could not be written. Nothing new ran without its record."),
  since: z.string().describe("When the first of them was due."),
});

export const maintenanceEvents = [recordingEventSchema, retentionEventSchema, keyEvent, lossEvent] as const;

export type RecordingFile = z.infer<typeof recordingFile>;
export type RecordingEvent = z.infer<typeof recordingEventSchema>;
export type RetentionEvent = z.infer<typeof retentionEventSchema>;
export type KeyEvent = z.infer<typeof keyEvent>;

const handover = z.object({
  seq: z.int().min(1).describe("The first line that the new key signs."),
  prev: sha256Hex.describe("That line's `prev`."),
  key: z.string().describe("The new public key: SPKI DER, in base64."),
  voucher: z.string().describe("Ed25519 by the key before, in base64, of `ptygate audit key SEQ PREV KEY`."),
});

/** The key history in a checkpoint. It is here because a daemon never builds the full record schemas. */
export const keyMembers = z.object({
  first_key: z.string().optional().describe("The log's first public key, once it has had others: SPKI DER, in base64."),
  handovers: z.array(handover).optional().describe("Every change of key so far, oldest first."),
});

export type Handover = z.infer<typeof handover>;
