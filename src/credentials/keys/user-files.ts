// The user's own files as the key brokers read them, and the files that the brokers give a sandbox.
import { constants, fstatSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { tryOrUndefined } from "../../common/errors.js";
import { openRegularFile, withDescriptor } from "../../common/fs/regular-files.js";
import { resolveSymlinks } from "../../sandbox/disk.js";
import type { BrokerSite } from "../broker.js";

export const MAX_CONFIG_BYTES: number = 1024 * 1024;

export function isReadableInside({ zones }: BrokerSite, path: string): boolean {
  return zones.isVisible(path) && zones.isVisible(resolveSymlinks(path).real);
}

/** Undefined if the file is missing, too large, or one that the agent could have written. */
export function readUserFile(site: BrokerSite, path: string, maxBytes: number): Buffer | undefined {
  return tryOrUndefined(() => {
    if (!statSync(path, { throwIfNoEntry: false })?.isFile() || site.owner.agentCanChange(path)) return undefined;
    return withDescriptor(openRegularFile(path, constants.O_RDONLY), (descriptor) =>
      fstatSync(descriptor).size > maxBytes ? undefined : readFileSync(descriptor),
    );
  });
}

/** Returns the file's path in the sandbox. It is written in place, since a running sandbox may have it mounted. */
export function publish(site: BrokerSite, name: string, content: string | Buffer): string {
  writeFileSync(join(site.folder, name), content, { mode: 0o600 });
  return site.fileInside(name);
}
