import { basename, dirname, join, resolve } from "node:path";
import { isWithin } from "../../policy/paths/path-glob.js";
import { readTextOrEmpty, realPathOf, statsOf } from "../disk.js";
import { SCRATCH_ROOTS } from "../scratch-roots.js";

/** An agent can write a `.git` file, so the directory it names is trusted only if that points back to the tree. */
function linkedGitDirectory(tree: string): string[] {
  const named = /^gitdir: (.+)$/m.exec(readTextOrEmpty(join(tree, ".git")))?.[1];
  const gitDirectory = named && realPathOf(resolve(tree, named));
  if (!gitDirectory || isWithin(gitDirectory, tree)) return [];
  const pointsTo = (text: string | undefined, path: string): boolean =>
    text !== undefined && realPathOf(resolve(gitDirectory, text.trim())) === path;
  const common = dirname(dirname(gitDirectory));
  const isWorktree = basename(dirname(gitDirectory)) === "worktrees" && statsOf(join(common, "objects")) !== undefined;
  if (isWorktree && pointsTo(readTextOrEmpty(join(gitDirectory, "gitdir")), join(tree, ".git"))) return [common];
  const isSubmodule = pointsTo(/^\s*worktree = (.+)$/m.exec(readTextOrEmpty(join(gitDirectory, "config")))?.[1], tree);
  return isSubmodule ? [gitDirectory] : [];
}

/** What git must write for `workspace`: the work tree, and the git directory of a worktree or submodule. */
export function repositoryDirectories(workspace: string, home: string): string[] {
  // A dotfiles repository must not make all of home writable, and anyone can create /tmp/.git.
  for (let tree = workspace; !isWithin(home, tree) && !SCRATCH_ROOTS.includes(tree); tree = dirname(tree)) {
    if (statsOf(join(tree, ".git"))) return [tree, ...linkedGitDirectory(tree)];
  }
  return [];
}
