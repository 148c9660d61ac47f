import { dirname, join, relative, resolve } from "node:path";
import { GateError } from "../../common/errors.js";
import { isWithin } from "../../policy/paths/path-glob.js";
import { realPathOf } from "../../sandbox/disk.js";

/** An absolute path and the directories above it, nearest first. */
export function lineageOf(path: string): string[] {
  const paths = [path];
  for (let at = path; at !== dirname(at); at = dirname(at)) paths.push(dirname(at));
  return paths;
}

/** The real path of a folder, as far as it still exists. */
export function realFolderOf(folder: string): string {
  for (const above of lineageOf(folder)) {
    const real = realPathOf(above);
    if (real) return join(real, relative(above, folder));
  }
  return folder;
}

/** A path as changes name it. A symlink counts only on the way to the workspace, since one inside may be the change. */
export function workspacePathOf(given: string, workspace: string): string {
  const path = resolve(workspace, given);
  const root = isWithin(path, workspace)
    ? workspace
    : lineageOf(path).findLast((above) => realPathOf(above) === workspace);
  if (root !== undefined) return relative(root, path) || ".";
  throw new GateError("invalid", {
    what: `${path} is outside the workspace ${workspace}.`,
    next: "Undo covers only what is inside it.",
  });
}
