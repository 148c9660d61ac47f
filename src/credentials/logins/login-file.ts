// Once a refresh token is spent, the login is lost unless its successor is stored.
import { closeSync, constants, fstatSync, fsyncSync, ftruncateSync, statSync, writeSync } from "node:fs";
import { replacePrivateFile } from "../../common/fs/private-files.js";
import { openRegularFile, withDescriptor } from "../../common/fs/regular-files.js";

/** To be called before a token is spent. */
export const assertWritable = (path: string): void => closeSync(openRegularFile(path, constants.O_WRONLY));

/** Spaces claim any new room first, so a full disk leaves the old JSON valid. */
function overwrite(path: string, json: string): void {
  withDescriptor(openRegularFile(path, constants.O_WRONLY), (descriptor) => {
    const [{ size }, length] = [fstatSync(descriptor), Buffer.byteLength(json)];
    const padded = Buffer.alloc(Math.max(size, length), " ");
    const writeFrom = (start: number): void => {
      for (let at = start; at < padded.length; ) at += writeSync(descriptor, padded, at, padded.length - at, at);
    };
    writeFrom(size);
    padded.write(json);
    writeFrom(0);
    ftruncateSync(descriptor, length);
    fsyncSync(descriptor);
  });
}

/** Atomically where it can be. A file that is mounted or hard-linked, or on a full disk, is written in place. */
export function storeLogin(path: string, json: string): void {
  try {
    if (statSync(path).nlink === 1) {
      replacePrivateFile(path, json);
      return;
    }
  } catch {
    // Its own error says more, if writing in place fails too.
  }
  overwrite(path, json);
}
