import { z } from "zod";
import { AUDIT_FORMAT } from "./chain.js";
import { auditEvent } from "./events.js";
import { keyMembers, sha256Hex } from "./maintenance-events.js";

const chainLink = z.object({
  v: z.literal(AUDIT_FORMAT).describe("Version of the format."),
  seq: z.int().min(1).describe("Counts lines from 1, across files."),
  time: z.string().describe("UTC, as in `2026-01-31T09:30:00.000Z`."),
  prev: sha256Hex.describe("SHA-256 of the line before, without its newline. All zeros on the first line of a log."),
});

const checkpoint = z.object({
  type: z.literal("checkpoint"),
  reason: z.enum(["start", "interval", "stop"]).describe("`start` is the first line of each file."),
  key: z.string().describe("The first 16 hex digits of the SHA-256 of the public key, in SPKI DER."),
  torn: z
    .object({ bytes: z.int(), sha256: sha256Hex })
    .optional()
    .describe("The unfinished line that a crash left at the end of the file before."),
  fault: z.string().optional().describe("Why the writer would not go on from the log that it found."),
  ...keyMembers.shape,
  signature: z.string().describe('Ed25519, in base64, of this line up to `,"signature"`.'),
});

const mac = z.object({ mac: z.string().describe('HMAC-SHA-256, in base64, of this line up to `,"mac"`.') });

export const auditRecord = z
  .discriminatedUnion("type", [
    chainLink.extend(checkpoint.shape),
    ...auditEvent.options.map((event) => chainLink.extend(event.shape).extend(mac.shape)),
  ])
  .meta({ title: "One line of a ptygate audit log" });

export type ChainLink = z.infer<typeof chainLink>;
export type Checkpoint = z.infer<typeof checkpoint>;
export type AuditRecord = ChainLink & (Checkpoint | (z.infer<typeof auditEvent> & z.infer<typeof mac>));
