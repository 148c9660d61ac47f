import { existsSync, realpathSync } from "node:fs";
import { GateError } from "../common/errors.js";
import type { Locations } from "../common/locations.js";
import { readGivenCheckpoint, readKeptCheckpoint } from "./kept-checkpoint.js";
import { publicKeyFileIn, readPrivateKey, readPublicKey } from "./keys.js";
import { logFilesAt } from "./lines.js";
import { type Verification, verifyLog } from "./verify.js";

export interface Target {
  /** A file or a folder. By default, this user's log. */
  readonly path?: string;
  /** By default, this user's key. A key that lies beside the log is never taken: a forger would put their own there. */
  readonly keyFile?: string;
  /** Holds one checkpoint line that was kept away from the log. */
  readonly checkpointFile?: string;
}

const noLog = (path: string): GateError =>
  new GateError("not_found", {
    what: `There is no audit log in ${path}.`,
    next: "One begins with the daemon's first start. To check another, name its folder or file.",
  });

const isSameFolder = (one: string, other: string): boolean =>
  one === other || (existsSync(one) && existsSync(other) && realpathSync(one) === realpathSync(other));

/** Verifies a log with all that this user has: the public key, and if it is theirs, what is kept beside it. */
export async function verifyAt(locations: Locations, target: Target = {}): Promise<Verification> {
  const { path = locations.audit, keyFile, checkpointFile } = target;
  const isOwnLog = isSameFolder(path, locations.audit);
  const list = (): string[] => (isOwnLog && !existsSync(path) ? [] : logFilesAt(path));
  const ownKey = readPrivateKey(locations.keys);
  if (!ownKey && list().length === 0) throw noLog(path);

  const publicKey = ownKey && !keyFile ? ownKey.publicKey : readPublicKey(keyFile ?? publicKeyFileIn(locations.keys));
  const privateKey = ownKey?.publicKey.id === publicKey.id ? ownKey : undefined;
  // Read ahead of the log, which a live daemon may add to meanwhile.
  const reaches = [
    isOwnLog ? readKeptCheckpoint(locations.keys, publicKey) : undefined,
    checkpointFile === undefined ? undefined : readGivenCheckpoint(checkpointFile, publicKey),
  ].filter((head) => head !== undefined);
  const files = list();
  if (files.length === 0 && reaches.length === 0) throw noLog(path);
  return verifyLog(path, files, { publicKey, privateKey, reaches, isPart: !isOwnLog && files[0] === path });
}
