import { chmodSync, mkdirSync, renameSync, statSync, unlinkSync } from "node:fs";
import { dirname } from "node:path";
import { GateError, tryOrUndefined } from "../errors.js";
import { writeRegularFile } from "./regular-files.js";

/** Makes `path` a directory that only this user can enter, even if it already exists. */
export function makePrivateDirectory(path: string): void {
  mkdirSync(path, { recursive: true, mode: 0o700 });
  const { uid, mode } = statSync(path);
  if (uid !== process.geteuid?.()) {
    throw new GateError("bad_config", {
      what: `${path} cannot store ptygate's private files.`,
      why: "It belongs to another user.",
      next: "Set PTYGATE_HOME to a folder of your own.",
    });
  }
  if (mode & 0o077) chmodSync(path, 0o700);
}

/** Replaces a private file atomically, so a crash leaves the old content or the new. */
export function replacePrivateFile(path: string, content: string): void {
  mkdirSync(dirname(path), { recursive: true, mode: 0o700 });
  const temporary = `${path}.ptygate-${process.pid}.tmp`;
  try {
    writeRegularFile(temporary, content, { flush: true });
    renameSync(temporary, path);
  } catch (error) {
    tryOrUndefined(() => unlinkSync(temporary));
    throw error;
  }
}
