import { randomUUID } from "node:crypto";
import { fchmodSync, mkdirSync, openSync, renameSync, symlinkSync, unlinkSync, writeFileSync } from "node:fs";
import { systemCodeOf } from "../../common/errors.js";
import { fsPath } from "../../common/fs/file-names.js";
import { withDescriptor } from "../../common/fs/regular-files.js";
import { enter, leave, nameOf, parentOf, setPermissions, statsOf } from "../working-directory.js";
import { lstatOf } from "./disk-view.js";
import { bytesOf, type Item } from "./item.js";

/** Runs `work` in a folder, which is created if need be. Its mode, and those above, must not keep a planted file in place. */
function inFolder(folder: string, isWritten: boolean, work: () => void): void {
  const stats = lstatOf(folder);
  const needed = isWritten ? 0o700 : 0o100;
  const name = nameOf(folder);
  const parent = parentOf(folder);
  if (folder === "/" || (stats && (Number(stats.mode) & needed) === needed)) {
    enter(folder);
    work();
    return;
  }
  const isHidden = !stats && lstatOf(parent) !== undefined && (Number(lstatOf(parent)?.mode) & 0o100) === 0;
  inFolder(parent, !stats && !isHidden, () => {
    const mode = statsOf(name)?.mode;
    if (mode === undefined) mkdirSync(fsPath(name));
    setPermissions(name, mode === undefined ? 0o755 : (mode & 0o7777) | needed);
    try {
      enter(folder);
      work();
    } finally {
      enter(parent);
      if (mode !== undefined) setPermissions(name, mode & 0o7777);
    }
  });
}

function replace(name: string, item: Item): void {
  const temporary = `.ptygate-${randomUUID()}.sample`;
  if (item.kind === "symlink") symlinkSync(bytesOf(item), temporary);
  else {
    withDescriptor(openSync(temporary, "wx", 0o600), (descriptor) => {
      writeFileSync(descriptor, bytesOf(item));
      fchmodSync(descriptor, item.mode);
    });
  }
  // A folder in its place may hold work.
  if (statsOf(name)?.isDirectory()) renameSync(fsPath(name), fsPath(`${name}.moved-${randomUUID().slice(0, 8)}`));
  renameSync(temporary, fsPath(name));
}

function remove(name: string): void {
  try {
    unlinkSync(fsPath(name));
  } catch (error) {
    if (systemCodeOf(error) !== "ENOENT") throw error;
  }
}

/**
 * Makes `path` be `item`, or absent, and follows no symlink. It gets a new inode, so that a hard link or an open
 * descriptor no longer reaches it.
 */
export function putItem(path: string, item: Item | undefined): void {
  try {
    inFolder(parentOf(path), true, () =>
      item && item.kind !== "opaque" ? replace(nameOf(path), item) : remove(nameOf(path)),
    );
  } finally {
    leave();
  }
}
