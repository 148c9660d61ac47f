// What a path inside a `.git` directory is for. Paths may be absolute or relative.

/** The `.git` directory that is or contains `path`. One above `workspace` does not count: people keep worktrees there. */
export function gitDirectoryAround(path: string, workspace = ""): string | undefined {
  const from = workspace.lastIndexOf("/") + 1;
  const found = /(?<=^|\/)\.git(?=\/|$)/.exec(path.slice(from));
  return found ? path.slice(0, from + found.index + found[0].length) : undefined;
}

const inGit = (rest: string): RegExp => new RegExp(`(?:^|/)\\.git/(?:(?:modules|worktrees)/.+/)?${rest}$`, "s");

const OBJECT_DIRECTORY = inGit("objects/(?:[0-9a-f]{2}|pack)");
const INDEX = inGit("index");
const UNDER_OBJECTS = inGit("objects/.+");

/** Its files are named by their content, and git never changes them. */
export const isObjectDirectory = (path: string): boolean => OBJECT_DIRECTORY.test(path);
export const isUnderObjects = (path: string): boolean => UNDER_OBJECTS.test(path);
export const isGitIndex = (path: string): boolean => INDEX.test(path);

/** A lock or a half-written object. To bring one back would block git. */
export const isTransientInGit = (directory: string, name: string): boolean =>
  name.endsWith(".lock") ||
  name === "gc.pid" ||
  (/^(?:tmp_|\.tmp-)/.test(name) && isUnderObjects(`${directory}/${name}`));
