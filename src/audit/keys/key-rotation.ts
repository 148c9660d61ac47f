import { accessSync, constants, fstatSync, fsyncSync, openSync, renameSync, rmSync, writeSync } from "node:fs";
import { join } from "node:path";
import { replacePrivateFile } from "../../common/fs/private-files.js";
import { withDescriptor } from "../../common/fs/regular-files.js";
import { readFirstLine } from "../log-lines.js";
import { syncDirectory } from "../write/log-file.js";
import { createKeyFile, type PrivateKey, privateKeyFileIn, publicKeyFileIn, readPrivateKeyFile } from "./key-pair.js";

// A rotation takes effect in one step: when a file of the log appears that starts with the new key's signature.
// The new key is on disk before that, and the old one until after, so the next writer can finish or discard it.

const nextKeyFileIn = (keysDirectory: string): string => join(keysDirectory, "audit.key.next");

/** A copy of the line that handed over to the present key, so that the history survives the loss of the log. */
export const handoverFileIn = (keysDirectory: string): string => join(keysDirectory, "audit-handover.json");

export function prepareNextKey(keysDirectory: string): PrivateKey {
  // A key that cannot be overwritten cannot be destroyed.
  accessSync(privateKeyFileIn(keysDirectory), constants.W_OK);
  const key = createKeyFile(nextKeyFileIn(keysDirectory));
  syncDirectory(keysDirectory);
  return key;
}

/** Overwrites the old key only after the rename has unlinked it, so that a crash never leaves a damaged key in force. */
function replaceKey(keysDirectory: string): void {
  withDescriptor(openSync(privateKeyFileIn(keysDirectory), "r+"), (old) => {
    renameSync(nextKeyFileIn(keysDirectory), privateKeyFileIn(keysDirectory));
    syncDirectory(keysDirectory);
    writeSync(old, Buffer.alloc(fstatSync(old).size));
    fsyncSync(old);
  });
}

/** Finishes a rotation that took effect, and discards one that did not. */
export function finishOrDiscardRotation(keysDirectory: string, newestLogFile: string | undefined): void {
  const next = readPrivateKeyFile(nextKeyFileIn(keysDirectory))?.publicKey;
  if (!next) return;
  const lines = [newestLogFile, handoverFileIn(keysDirectory)].map((file) => (file ? readFirstLine(file) : undefined));
  const handover = lines.find((line) => line && next.signed(line));
  if (!handover) {
    rmSync(nextKeyFileIn(keysDirectory));
    return;
  }
  replacePrivateFile(handoverFileIn(keysDirectory), `${handover}\n`);
  replacePrivateFile(publicKeyFileIn(keysDirectory), next.pem);
  replaceKey(keysDirectory);
}
