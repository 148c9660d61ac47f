import { rename, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { z } from "zod";
import { StoredJson } from "../../common/fs/stored-json.js";
import type { Locations } from "../../common/locations.js";

const forwardPosition = z.object({
  /** SHA-256 of the collector's URL, which may contain a secret. Another collector gets the log from its start. */
  collector: z.string(),
  /** The part of that URL that is safe to show. */
  origin: z.string(),
  /** False while no collector is set. The position is kept in case the same one is set again. */
  is_on: z.boolean(),
  /** The last record that the collector accepted, or 0. */
  seq: z.int().min(0),
  /** The last line that it accepted. The hash shows whether the log still has it there. */
  line: z.object({ file: z.string(), start: z.int().min(0), end: z.int().min(0), sha256: z.string() }).optional(),
  /** Records that were removed before they were sent. */
  missed: z.int().min(0),
  sent_at: z.string().optional(),
  /** Why the last attempt failed, and when the failures began. */
  error: z.object({ message: z.string(), since: z.string() }).optional(),
  /** How the records or the token are exposed. */
  warnings: z.array(z.string()),
});

export type ForwardPosition = z.infer<typeof forwardPosition>;

const positionJson = new StoredJson({ version: 1, versionKey: "v", schema: forwardPosition });

export const forwardPositionFile = (locations: Locations): string => join(locations.state, "audit-forward.json");

/** Undefined for a file that is missing, damaged or of a later version: sending the log again is always safe. */
export const readForwardPosition = (locations: Locations): ForwardPosition | undefined =>
  positionJson.tryRead(forwardPositionFile(locations));

/** Asynchronous, unlike `StoredJson.write`, so that the fsync delays no tool call. */
export async function saveForwardPosition(locations: Locations, position: ForwardPosition): Promise<void> {
  const file = forwardPositionFile(locations);
  await writeFile(`${file}.tmp`, positionJson.serialize(position), { mode: 0o600, flush: true });
  await rename(`${file}.tmp`, file);
}

/** The last record that the collector accepted: 0 before the first, and undefined while the log is not forwarded. */
export function forwardedSeq(locations: Locations): number | undefined {
  const position = readForwardPosition(locations);
  return position?.is_on ? position.seq : undefined;
}
