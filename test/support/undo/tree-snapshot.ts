import { lstatSync, readdirSync, readFileSync, readlinkSync } from "node:fs";
import { fsPath, nameFromBytes } from "../../../src/common/fs/file-names.js";

/** Every path under `root`, as "type permissions content", read without the tracker's code. */
export function snapshotOf(root) {
  const tree = {};
  function visit(path) {
    const file = fsPath(`${root}/${path}`);
    const stats = lstatSync(file);
    const mode = (stats.mode & 0o7777).toString(8);
    if (stats.isSymbolicLink()) tree[path] = `symlink ${mode} ${readlinkSync(file, "latin1")}`;
    else if (!stats.isDirectory()) tree[path] = `file ${mode} ${readFileSync(file, "latin1")}`;
    else {
      tree[path] = `directory ${mode} `;
      for (const name of readdirSync(file, "buffer").map(nameFromBytes)) visit(path === "." ? name : `${path}/${name}`);
    }
  }
  visit(".");
  return tree;
}

export const differingPaths = (one, other) =>
  Object.keys({ ...one, ...other })
    .filter((path) => one[path] !== other[path])
    .sort();

/** A listed change's files, as "change path", with the reason if undo cannot bring one back. */
export const linesOf = ({ files }) =>
  files.map(({ change, path, unsaved }) => `${change} ${path}${unsaved ? ` (${unsaved})` : ""}`);
