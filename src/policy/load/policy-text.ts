import { isUtf8 } from "node:buffer";
import { closeSync, constants, fstatSync, openSync, readSync, realpathSync, statSync } from "node:fs";
import { systemCodeOf } from "../../common/errors.js";
import { PolicyError, policyErrorAt } from "./diagnostics.js";

export interface PolicyText {
  readonly file: string;
  /** The path with all symlinks resolved. */
  readonly realFile: string;
  /** The file has another name (a symlink or hard link), under which the agent may not be allowed to read it. */
  readonly linked: boolean;
  readonly text: string;
}

const SYSTEM_ERRORS: Readonly<Record<string, string>> = {
  ENOENT: "There is no such file, or it is a dangling symlink. Restore it, or remove what names it.",
  EACCES: "This user may not read it. Fix its permissions, or those of its folder.",
  ELOOP: "Symlink loop (ELOOP). Fix or remove the symlinks.",
  ENOTDIR: "Part of the path is a file, not a folder. Move that file away.",
};

export function unreadable(path: string, error: unknown): PolicyError {
  if (error instanceof PolicyError) return error;
  const code = systemCodeOf(error);
  if (code === undefined) throw error;
  return policyErrorAt(path, SYSTEM_ERRORS[code] ?? `It cannot be read (${code}). Fix or remove it.`);
}

function decode(file: string, bytes: Buffer): string {
  if (bytes.includes(0) || !isUtf8(bytes)) {
    throw policyErrorAt(file, "This is not UTF-8 text: it may be UTF-16 or Latin-1. Save it as UTF-8.");
  }
  return new TextDecoder().decode(bytes).replace(/\r\n?/g, "\n");
}

/** Never blocks and never reads more than `maxBytes`, whatever an agent has put at `file`. */
export function readPolicyText(file: string, maxBytes: number): PolicyText {
  let descriptor: number | undefined;
  try {
    // Stat first, because opening a device can have side effects. Stat again, because the file may have been swapped.
    if (statSync(file).isFile()) {
      descriptor = openSync(file, constants.O_RDONLY | constants.O_NONBLOCK | constants.O_NOCTTY);
    }
    const stats = descriptor === undefined ? undefined : fstatSync(descriptor);
    if (descriptor === undefined || !stats?.isFile()) {
      throw policyErrorAt(file, "This is a folder, pipe or device. Put a regular file in its place.");
    }
    if (stats.size > maxBytes) {
      throw policyErrorAt(file, `It has ${stats.size} bytes, and its layer has room for ${maxBytes}. Shorten it.`);
    }
    const bytes = Buffer.alloc(stats.size);
    const text = decode(file, bytes.subarray(0, readSync(descriptor, bytes)));
    const realFile = realpathSync.native(process.platform === "linux" ? `/proc/self/fd/${descriptor}` : file);
    return { file, realFile, linked: realFile !== file || stats.nlink > 1, text };
  } catch (error) {
    throw unreadable(file, error);
  } finally {
    if (descriptor !== undefined) closeSync(descriptor);
  }
}
