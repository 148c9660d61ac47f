import { readFileSync, renameSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { GateError } from "../common/errors.js";
import { type Head, headAt } from "./chain.js";
import type { PublicKey } from "./keys.js";

// A chain cannot show that its own end was cut off. A copy of its latest checkpoint, kept beside the key, can.

const fileIn = (keysFolder: string): string => join(keysFolder, "audit-checkpoint.json");

/** Call it once the log is on disk up to this line. The copy needs no flush: an older one is still true. */
export function keepCheckpoint(keysFolder: string, line: string): void {
  const draft = `${fileIn(keysFolder)}.tmp`;
  writeFileSync(draft, line, { mode: 0o600 });
  renameSync(draft, fileIn(keysFolder));
}

/** Far more than a checkpoint takes. */
const MAX_BYTES = 64 * 1024;

function readCheckpoint(file: string, key: PublicKey): Head | undefined {
  const stats = statSync(file, { throwIfNoEntry: false });
  if (!stats?.isFile() || stats.size > MAX_BYTES) return undefined;
  const line = Buffer.from(readFileSync(file, "utf8").trim());
  return key.signed(line) ? headAt(line) : undefined;
}

export const readKeptCheckpoint = (keysFolder: string, key: PublicKey): Head | undefined =>
  readCheckpoint(fileIn(keysFolder), key);

export function readGivenCheckpoint(file: string, key: PublicKey): Head {
  const head = readCheckpoint(file, key);
  if (head) return head;
  throw new GateError("invalid", {
    what: `${file} is not a file with one checkpoint signed by key ${key.id}.`,
    next: "Give --checkpoint an exact copy of a checkpoint line. If it is one, the log's key has been replaced.",
  });
}
