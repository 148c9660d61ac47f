// What `--write` changed, so that `--remove` can tell that from what the user had. It holds no copy of a file, which
// may have other servers' secrets.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { sha256 } from "../../common/digests.js";
import { StoredJson } from "../../common/fs/stored-json.js";
import { locationsOf } from "../../common/locations.js";
import { PURPOSES } from "./setting.js";

const path = z.array(z.string()).readonly();

const change = z.object({
  path,
  purpose: z.enum(PURPOSES),
  mode: z.enum(["set", "default", "item"]),
  value: z.unknown(),
  /** The value that it replaced. */
  was: z.unknown().optional(),
});

const fileRecord = z.object({
  file: z.string(),
  isNew: z.boolean(),
  /** The tables and lists that were made, outermost first. */
  made: z.array(path),
  changes: z.array(change),
  /** Gives the text with this digest, which is left when the changes are reverted, its first spacing and comments. */
  layout: z.object({ sha256: z.string(), splices: z.array(z.tuple([z.int(), z.int(), z.string()])) }).optional(),
});

const setupRecord = z.object({ files: z.array(fileRecord), folders: z.array(z.string()) });

export type Change = z.infer<typeof change>;
export type FileRecord = z.infer<typeof fileRecord>;
export type SetupRecord = z.infer<typeof setupRecord>;

const STORED = new StoredJson({ version: 1, schema: setupRecord, usesCallerRights: true, maxBytes: 8_000_000 });

/** A record is named after the file that has the server's entry. */
const recordFileOf = (entryFile: string): string =>
  join(locationsOf(process.env).state, "setup", `${sha256(entryFile)}.json`);

export const readRecord = (entryFile: string): SetupRecord | undefined => STORED.tryRead(recordFileOf(entryFile));

export function saveRecord(entryFile: string, record: SetupRecord | undefined): void {
  if (record?.files.length) STORED.write(recordFileOf(entryFile), record);
  else rmSync(recordFileOf(entryFile), { force: true });
}
