import { accessSync, constants, lstatSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { dirname } from "node:path";
import { GateError, messageOf } from "../../common/errors.js";
import { readPolicyText } from "../../policy/load/policy-text.js";

const MAX_FILE_BYTES = 2_000_000;

/** The text exactly as it was saved, or undefined when there is no file. */
export function readClientFile(file: string): string | undefined {
  if (!lstatSync(file, { throwIfNoEntry: false })) return undefined;
  return readFileSync(readPolicyText(file, MAX_FILE_BYTES).realFile, "utf8");
}

/**
 * Writes in place, with a backup copy. Replacing the file would lose its owner, hard links and ACL, and
 * the mount that keeps a running agent from changing it.
 */
export function writeClientFile(file: string, old: string | undefined, text: string): void {
  if (old === undefined) {
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, text, { flag: "wx" });
    return;
  }
  accessSync(file, constants.W_OK);
  const copy = `${file}.${process.pid}.bak`;
  writeFileSync(copy, old, { flag: "wx", mode: 0o600, flush: true });
  try {
    writeFileSync(file, text, { flush: true });
  } catch (error) {
    const what = `${file} could not be written: ${messageOf(error)}.`;
    throw new GateError("unavailable", { what, next: `Its earlier content is in ${copy}.` });
  }
  rmSync(copy);
}
