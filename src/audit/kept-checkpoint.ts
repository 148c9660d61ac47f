import { existsSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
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

export function readKeptCheckpoint(keysFolder: string, key: PublicKey): Head | undefined {
  if (!existsSync(fileIn(keysFolder))) return undefined;
  const line = readFileSync(fileIn(keysFolder));
  return key.signed(line) ? headAt(line) : undefined;
}
