import { readFileSync, renameSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { GateError } from "../../common/errors.js";
import { type ChainHead, headAt, MAX_LINE_BYTES, parseObject } from "../chain.js";
import type { KeyHistory } from "./key-history.js";
import { handoverFileIn } from "./key-rotation.js";

// A chain cannot show that its own end was cut off. A copy of its latest checkpoint, saved beside the key, can.

export interface SavedHead extends ChainHead {
  /** It names a key that is not in the log's key history, as when the end was cut off along with a handover. */
  readonly hasUnknownKey?: boolean;
}

const fileIn = (keysDirectory: string): string => join(keysDirectory, "audit-checkpoint.json");

/** Call it once the log is on disk up to this line. The copy needs no flush: an older one is still valid. */
export function saveCheckpoint(keysDirectory: string, line: string): void {
  const temporary = `${fileIn(keysDirectory)}.tmp`;
  writeFileSync(temporary, line, { mode: 0o600 });
  renameSync(temporary, fileIn(keysDirectory));
}

function readLine(file: string): Buffer {
  const stats = statSync(file, { throwIfNoEntry: false });
  return Buffer.from(stats?.isFile() && stats.size <= MAX_LINE_BYTES ? readFileSync(file, "utf8").trim() : "");
}

/** The latest chain head that the files beside the key prove. */
export function readSavedCheckpoint(keysDirectory: string, history: KeyHistory): ChainHead | undefined {
  const lines = [fileIn(keysDirectory), handoverFileIn(keysDirectory)].map(readLine);
  const heads = lines.filter((line) => history.signed(line)).map(headAt);
  return heads.sort((one, other) => one.seq - other.seq).at(-1);
}

export function readCheckpointFile(file: string, history: KeyHistory): SavedHead {
  const line = readLine(file);
  if (history.signed(line)) return headAt(line);
  const { type, seq, key } = parseObject(line) ?? {};
  if (type === "checkpoint" && Number.isInteger(seq) && !history.keys.some(({ id }) => id === key)) {
    return { ...headAt(line), hasUnknownKey: true };
  }
  throw new GateError("invalid", {
    what: `${file} is not a file with one checkpoint signed by key ${history.keyAt(Number(seq)).id}.`,
    next: "Give --checkpoint an exact copy of a checkpoint line.",
  });
}
