import { basename, dirname, join, resolve } from "node:path";
import { isWithin } from "../../policy/paths/path-glob.js";
import { readTextOrEmpty, realPathOf, statsOf } from "../disk.js";
import { SCRATCH_ROOTS } from "../scratch-roots.js";

/** A `.git` file is the agent's to write, so the folder that it names counts only if that names the work tree back. */
function linkedGitDirectory(tree: string): string[] {
  const named = /^gitdir: (.+)$/m.exec(readTextOrEmpty(join(tree, ".git")))?.[1];
  const folder = named && realPathOf(resolve(tree, named));
  if (!folder || isWithin(folder, tree)) return [];
  const leadsTo = (text: string | undefined, path: string): boolean =>
    text !== undefined && realPathOf(resolve(folder, text.trim())) === path;
  const common = dirname(dirname(folder));
  const isWorktree = basename(dirname(folder)) === "worktrees" && statsOf(join(common, "objects")) !== undefined;
  if (isWorktree && leadsTo(readTextOrEmpty(join(folder, "gitdir")), join(tree, ".git"))) return [common];
  const isSubmodule = leadsTo(/^\s*worktree = (.+)$/m.exec(readTextOrEmpty(join(folder, "config")))?.[1], tree);
  return isSubmodule ? [folder] : [];
}

/** What git must write to work in `workspace`: the whole work tree, and the data of a worktree or submodule. */
export function repositoryDirectories(workspace: string, home: string): string[] {
  // A repository of dotfiles must not make all of home writable, and anyone can put a .git in /tmp.
  for (let tree = workspace; !isWithin(home, tree) && !SCRATCH_ROOTS.includes(tree); tree = dirname(tree)) {
    if (statsOf(join(tree, ".git"))) return [tree, ...linkedGitDirectory(tree)];
  }
  return [];
}
