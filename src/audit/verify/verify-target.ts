import { existsSync, realpathSync, statSync } from "node:fs";
import { GateError } from "../../common/errors.js";
import type { Locations } from "../../common/locations.js";
import { KeyHistory } from "../keys/key-history.js";
import { privateKeyFileIn, publicKeyFileIn, readPrivateKey, readPublicKey } from "../keys/key-pair.js";
import { handoverFileIn } from "../keys/key-rotation.js";
import { readCheckpointFile, readSavedCheckpoint } from "../keys/saved-checkpoint.js";
import { logFilesAt } from "../log-lines.js";
import type { Verification } from "./report.js";
import { verifyLog } from "./verify-log.js";

export interface VerifyTarget {
  /** A file or a directory. By default, this user's log. */
  readonly path?: string;
  /** By default, this user's key. A key beside the log is never used: a forger would put their own there. */
  readonly keyFile?: string;
  /** Contains one checkpoint line that was kept away from the log. */
  readonly checkpointFile?: string;
  /** The directory of recordings, or false to leave them out. By default this user's, for this user's log. */
  readonly recordings?: string | false;
  /** `path` contains the lines as a collector received them. */
  readonly isReceived?: boolean;
}

const MAX_ATTEMPTS = 5;

const noLog = (path: string): GateError =>
  new GateError("not_found", {
    what: `There is no audit log in ${path}.`,
    next: "One begins with the daemon's first start. To check another, name its folder or file.",
  });

const isSameDirectory = (one: string, other: string): boolean =>
  one === other || (existsSync(one) && existsSync(other) && realpathSync(one) === realpathSync(other));

async function verifyOnce(locations: Locations, target: VerifyTarget): Promise<Verification> {
  const { path = locations.audit, keyFile, checkpointFile, isReceived } = target;
  const isOwnLog = isSameDirectory(path, locations.audit);
  const privateKey = readPrivateKey(locations.keys);
  const list = (): string[] => (isOwnLog && !existsSync(path) ? [] : logFilesAt(path));
  if (!privateKey && list().length === 0) throw noLog(path);

  const publicKey =
    privateKey && !keyFile ? privateKey.publicKey : readPublicKey(keyFile ?? publicKeyFileIn(locations.keys));
  // The host's own history also works for a copy that is older than its key, and for a log that has lost its end.
  const joined = isOwnLog ? undefined : await KeyHistory.longestIn(isReceived ? list() : list().slice(-1), publicKey);
  const inLog = joined ?? KeyHistory.find([handoverFileIn(locations.keys), ...list()], publicKey);
  const onHost = KeyHistory.find([handoverFileIn(locations.keys)], publicKey);
  const history = isOwnLog && onHost.keys.length > inLog.keys.length ? onHost : inLog;
  // Read before the log, which a live daemon may append to meanwhile.
  const requiredHeads = [
    isOwnLog ? readSavedCheckpoint(locations.keys, history) : undefined,
    checkpointFile === undefined ? undefined : readCheckpointFile(checkpointFile, history),
  ].filter((head) => head !== undefined);
  const files = list();
  if (files.length === 0 && requiredHeads.length === 0) throw noLog(path);
  const { recordings = isOwnLog && locations.recordings } = target;
  return verifyLog(path, files, {
    publicKey,
    history,
    privateKey,
    requiredHeads,
    isPart: !isOwnLog && !isReceived && files[0] === path,
    isReceived,
    recordingsDirectory: recordings === false ? undefined : recordings,
  });
}

/** Changes whenever a file is added, removed or replaced. Of the keys, only the private one counts. */
const changeStampOf = (locations: Locations, { path = locations.audit, recordings }: VerifyTarget): string =>
  [path, recordings || locations.recordings, privateKeyFileIn(locations.keys)]
    .map((entry) => existsSync(entry) && statSync(entry, { throwIfNoEntry: false })?.ctimeMs)
    .join();

/** Verifies a log with the public key and, if it is this user's own log, the private key and saved checkpoints. */
export async function verifyTarget(locations: Locations, target: VerifyTarget = {}): Promise<Verification> {
  if (target.recordings && !(existsSync(target.recordings) && statSync(target.recordings).isDirectory())) {
    const next = "Give --recordings the folder that contains the .cast files.";
    throw new GateError("not_found", { what: `${target.recordings} is not a folder.`, next });
  }
  // A live daemon may remove a file or change the key in the middle of a pass, which would look like damage.
  for (let attempt = 1; ; attempt++) {
    const stamp = changeStampOf(locations, target);
    const isFinal = (): boolean => attempt === MAX_ATTEMPTS || changeStampOf(locations, target) === stamp;
    try {
      const result = await verifyOnce(locations, target);
      if (result.ok || isFinal()) return result;
    } catch (error) {
      if (isFinal()) throw error;
    }
  }
}
