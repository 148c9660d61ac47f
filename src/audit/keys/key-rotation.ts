import {
  accessSync,
  closeSync,
  constants,
  fstatSync,
  fsyncSync,
  openSync,
  renameSync,
  rmSync,
  writeSync,
} from "node:fs";
import { join } from "node:path";
import { replacePrivateFile } from "../../common/fs/private-files.js";
import { readFirstLine } from "../log-lines.js";
import { syncDirectory } from "../write/log-file.js";
import { createKeyFile, type PrivateKey, privateKeyFileIn, publicKeyFileIn, readPrivateKeyFile } from "./key-pair.js";

// A rotation takes effect in one step: when a file of the log appears that starts with the new key's signature.
// The new key is on disk before that, and the old one until after, so whoever comes next can finish or drop it.

const nextKeyFileIn = (keysFolder: string): string => join(keysFolder, "audit.key.next");

/** A copy of the line that handed over to the present key, so that the history survives the loss of the log. */
export const handoverFileIn = (keysFolder: string): string => join(keysFolder, "audit-handover.json");

export function prepareNextKey(keysFolder: string): PrivateKey {
  // A key that cannot be overwritten cannot be destroyed.
  accessSync(privateKeyFileIn(keysFolder), constants.W_OK);
  const key = createKeyFile(nextKeyFileIn(keysFolder));
  syncDirectory(keysFolder);
  return key;
}

/** Overwrites the old key only once it has lost its name, so that a crash never leaves a damaged key in force. */
function replaceKey(keysFolder: string): void {
  const old = openSync(privateKeyFileIn(keysFolder), "r+");
  try {
    renameSync(nextKeyFileIn(keysFolder), privateKeyFileIn(keysFolder));
    syncDirectory(keysFolder);
    writeSync(old, Buffer.alloc(fstatSync(old).size));
    fsyncSync(old);
  } finally {
    closeSync(old);
  }
}

/** Finishes a rotation that took effect, and drops one that did not. */
export function finishOrDiscardRotation(keysFolder: string, newestLogFile: string | undefined): void {
  const next = readPrivateKeyFile(nextKeyFileIn(keysFolder))?.publicKey;
  if (!next) return;
  const lines = [newestLogFile, handoverFileIn(keysFolder)].map((file) => (file ? readFirstLine(file) : undefined));
  const handover = lines.find((line) => line && next.signed(line));
  if (!handover) {
    rmSync(nextKeyFileIn(keysFolder));
    return;
  }
  replacePrivateFile(handoverFileIn(keysFolder), `${handover}\n`);
  replacePrivateFile(publicKeyFileIn(keysFolder), next.pem);
  replaceKey(keysFolder);
}
