import {
  accessSync,
  constants,
  existsSync,
  lstatSync,
  mkdirSync,
  readFileSync,
  rmdirSync,
  rmSync,
  writeFileSync,
} from "node:fs";
import { dirname } from "node:path";
import { parse as parseJson } from "jsonc-parser";
import { parse as parseToml } from "smol-toml";
import { GateError, messageOf, tryOrUndefined } from "../../common/errors.js";
import { readPolicyText } from "../../policy/load/policy-text.js";

const MAX_EDITED_BYTES = 2_000_000;
/** Claude Code keeps its history among its settings. */
const MAX_READ_BYTES = 50_000_000;

/** Undefined stands for no file. */
export interface FileUpdate {
  readonly file: string;
  readonly before: string | undefined;
  readonly after: string | undefined;
}

/** The text exactly as it was saved, or undefined when there is no file. */
export function readClientFile(file: string): string | undefined {
  if (!lstatSync(file, { throwIfNoEntry: false })) return undefined;
  return readFileSync(readPolicyText(file, MAX_EDITED_BYTES).realFile, "utf8");
}

/** For files that are only looked at. Gives what it can of a malformed one, and reads each once. */
export function lenientReader(): (file: string) => unknown {
  const values = new Map<string, unknown>();
  return (file) => {
    const parse = file.endsWith(".toml") ? parseToml : parseJson;
    const value = values.get(file) ?? tryOrUndefined(() => parse(readPolicyText(file, MAX_READ_BYTES).text));
    values.set(file, value);
    return value;
  };
}

/** The folders that writing `file` would make, innermost first. */
export const missingFolders = (file: string): string[] =>
  existsSync(dirname(file)) ? [] : [dirname(file), ...missingFolders(dirname(file))];

export function removeEmptyFolders(folders: readonly string[]): void {
  for (const folder of folders.toSorted().reverse()) tryOrUndefined(() => rmdirSync(folder));
}

/**
 * Writes in place, with a backup copy. Replacing the file would lose its owner, hard links and ACL, and
 * the mount that keeps a running agent from changing it.
 */
function update({ file, before, after }: FileUpdate): void {
  if (after === undefined) {
    rmSync(file);
    return;
  }
  if (before === undefined) {
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, after, { flag: "wx" });
    return;
  }
  const copy = `${file}.${process.pid}.bak`;
  writeFileSync(copy, before, { flag: "wx", mode: 0o600, flush: true });
  try {
    writeFileSync(file, after, { flush: true });
  } catch (error) {
    if (tryOrUndefined(() => readFileSync(file, "utf8")) === before) {
      rmSync(copy);
      throw error;
    }
    const what = `${file} could not be written: ${messageOf(error)}.`;
    throw new GateError("unavailable", { what, next: `Its earlier content is in ${copy}.` });
  }
  rmSync(copy);
}

/** Changes all the files or none. `finish` is the last step, and its failure takes them back too. */
export function updateClientFiles(updates: readonly FileUpdate[], finish: () => void): void {
  const folders = updates.flatMap(({ file }) => missingFolders(file));
  for (const { file, before } of updates) if (before !== undefined) accessSync(file, constants.W_OK);
  const done: FileUpdate[] = [];
  try {
    for (const one of updates) {
      update(one);
      done.unshift(one);
    }
    finish();
  } catch (error) {
    for (const { file, before, after } of done) update({ file, before: after, after: before });
    removeEmptyFolders(folders);
    throw error;
  }
}
