import { mkdirSync } from "node:fs";
import { basename, dirname, join, resolve } from "node:path";
import { tryOrUndefined } from "../../common/errors.js";
import { isWithin } from "../../policy/paths/path-glob.js";
import { readTextOrEmpty, realPathOf, realPathsOf, resolveSymlinks, statsOf } from "../disk.js";
import { SCRATCH_ROOTS } from "../scratch-roots.js";
import type { ConfinementDraft } from "./confinement-draft.js";
import type { PathRule } from "./path-rules.js";

/** The preset caches directly in home that are created if absent. Others need a parent that a program has created. */
const COMMON_CACHES = [".cache", ".npm"];

function createIfAbsent(draft: ConfinementDraft, { glob, preset }: PathRule): void {
  const [root = "/"] = glob.roots;
  const parent = dirname(root);
  const isWanted = !preset || parent !== draft.home || COMMON_CACHES.includes(basename(root));
  const isInReadOnlyHome = isWithin(parent, draft.home) && !draft.isWritable(parent);
  // A program creates its own directory in ~/.local/share, but cannot do so from inside the sandbox.
  const hasParent = statsOf(parent) !== undefined || dirname(parent) === join(draft.home, ".local/share");
  const make = (): unknown => mkdirSync(root, { recursive: true });
  if (isWanted && isInReadOnlyHome && hasParent && !statsOf(root) && glob.test(root)) tryOrUndefined(make);
}

function allowPolicyWrites(draft: ConfinementDraft): void {
  const rules = draft.rules.write.filter(({ text }) => !SCRATCH_ROOTS.includes(text));
  for (const rule of rules) createIfAbsent(draft, rule);
  const matches = rules
    .flatMap((rule) => draft.find(rule).map((path) => ({ path, rule })))
    .filter(({ path, rule }) => statsOf(path) && rule.glob.test(path))
    .map((match) => ({ ...match, ...resolveSymlinks(match.path) }))
    .filter(({ end }) => end === "found");
  // A symlink that an agent could have made must not extend the writable paths.
  const isReplaceable = (symlink: string): boolean =>
    draft.isWritable(symlink) || matches.some(({ real }) => isWithin(symlink, real));
  const trusted = matches.filter(({ symlinks }) => !symlinks.some(isReplaceable));
  for (const { real, path, rule } of trusted.sort((a, b) => a.real.length - b.real.length)) {
    draft.zones.allowWrite(real);
    if (!rule.preset && rule.glob.roots.includes(path)) draft.explicitlyWritable.add(real);
  }
}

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

/** Makes writable: the workspace, its repository, the policy's `write` entries, and what an approval adds. */
export function allowWrites(draft: ConfinementDraft): void {
  const { zones, needs, workspace, home } = draft;
  for (const path of repositoryDirectories(workspace, home)) zones.allowWrite(path);
  // Always its own mount, so that it cannot be swapped for a symlink that the next client follows.
  zones.set(workspace, { access: "write" });
  allowPolicyWrites(draft);
  for (const path of realPathsOf(needs.read)) zones.allowRead(path);
  for (const path of realPathsOf([...needs.write, ...needs.changed])) zones.allowWrite(path);
}
