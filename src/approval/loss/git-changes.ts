// Counts what a git command discards from the work tree and the index.
import { listOf } from "../../policy/rules/rule-schema.js";
import { hasGap } from "../../shell/word.js";
import { type FileState, NO_STATE } from "../../undo/survey/file-walker.js";
import { pathIn } from "../../undo/working-directory.js";
import { ContentComparison } from "./content-comparison.js";
import { findUnrestorable } from "./deleted-files.js";
import { type GitInvocation, gitInvocationOf } from "./git-invocation.js";
import type { StagedFiles, Tree } from "./staged-files.js";
import { isIgnoreFile, type Tally } from "./tally.js";
import { WorkTree } from "./work-tree.js";

/** What a command overwrites, and with what. */
interface OverwriteScope {
  /** Absent for the whole work tree. */
  readonly selected?: ReadonlySet<string>;
  /** The commits that it takes files from. Their files replace untracked ones of the same name. */
  readonly sources: readonly Tree[];
  /** What is staged survives. */
  readonly keepsIndex: boolean;
  readonly isExact: boolean;
}

const WHOLE_TREE = ["reset", "read-tree", "switch"];
const BY_PATH = ["checkout", "restore", "rm", "checkout-index", "submodule"];

/** The trees that the command names, by revision. Includes a remote branch that git would create a local one from. */
async function treesOf(command: GitInvocation, repository: WorkTree): Promise<Map<string, Tree>> {
  const trees = new Map<string, Tree>();
  const add = async (revision: string): Promise<void> => {
    const tree = await repository.tree(revision);
    if (tree) trees.set(revision, tree);
  };
  const names = sourceNamesOf(command).filter((name) => !hasGap(name));
  for (const name of names) await add(name === "-" ? "@{-1}" : name);
  const { subcommand, operands } = command;
  if (trees.size > 0 || !["checkout", "switch"].includes(subcommand) || operands.length !== 1) return trees;
  const remote = await repository.git(["for-each-ref", "--format=%(refname)", `refs/remotes/*/${operands[0]}`]);
  for (const branch of remote?.split("\n") ?? []) if (branch.endsWith(`/${operands[0]}`)) await add(branch);
  return trees;
}

/** The words that may name a commit to take files from. */
function sourceNamesOf(command: GitInvocation): readonly string[] {
  const { subcommand, operands } = command;
  if (subcommand === "restore") return listOf(command.value("-s", "--source"));
  return WHOLE_TREE.includes(subcommand) ? operands : subcommand === "checkout" ? operands.slice(0, 1) : [];
}

async function overwriteScopeOf(command: GitInvocation, cwd: string, repository: WorkTree): Promise<OverwriteScope> {
  const { subcommand, operands, paths: pathspecs, isFullyKnown } = command;
  const trees = await treesOf(command, repository);
  const sources = [...trees.values()];
  if (WHOLE_TREE.includes(subcommand)) return { sources, keepsIndex: false, isExact: true };

  const skipsFirstOperand = subcommand === "submodule" || (subcommand === "checkout" && trees.size > 0);
  const specs = [...operands.slice(skipsFirstOperand ? 1 : 0), ...(pathspecs ?? [])];
  const isForced = subcommand === "checkout" && command.has("-f", "--force");
  // In a forced checkout, a single name that did not resolve here may still be a revision to git.
  const mayBeBranch = isForced && !pathspecs && specs.length === 1 && trees.size === 0;
  const isUnderstood = isFullyKnown && BY_PATH.includes(subcommand) && !command.has("--pathspec-from-file");
  const keepsIndex =
    subcommand === "checkout-index" ||
    (subcommand === "restore" && !command.has("-S", "--staged")) ||
    (subcommand === "checkout" && trees.size === 0 && specs.length > 0 && !mayBeBranch);
  if (!isUnderstood || specs.length === 0 || mayBeBranch) {
    const isExact = isUnderstood && specs.length === 0 && (isForced || command.has("-a", "--all"));
    return { sources, keepsIndex: isUnderstood && keepsIndex, isExact };
  }
  const withTrees = [...trees.keys()].map((revision) => `--with-tree=${revision}`);
  const listed = await repository.git(["ls-files", "-z", "--full-name", ...withTrees, "--", ...specs], cwd);
  if (listed === undefined) return { sources, keepsIndex, isExact: false };
  const selected = new Set(listed.split("\0").map((name) => pathIn(repository.root, name)));
  return { selected, sources, keepsIndex, isExact: !command.has("-p", "--patch") };
}

async function addUnrestorableIn(directory: string, tally: Tally): Promise<void> {
  const files = new Map<string, FileState>();
  await tally.collect([directory], true, files);
  await findUnrestorable(files, tally, (path, state) => tally.addUnrestorable(path, state));
}

async function addUntracked(repository: WorkTree, tally: Tally): Promise<void> {
  const listed = await repository.git(["ls-files", "-z", "--others"]);
  tally.mayBeMore ||= listed === undefined;
  for (const name of listed?.split("\0").slice(0, -1) ?? []) {
    const path = pathIn(repository.root, name);
    const state = tally.stateOf(path);
    if (state && state !== "directory") tally.addUnrestorable(path, state);
    await tally.yieldIfDue();
  }
}

async function entersSubmodules(command: GitInvocation, repository: WorkTree): Promise<boolean> {
  if (command.subcommand === "submodule" || command.has("--recurse-submodules")) return true;
  if (command.has("--no-recurse-submodules")) return false;
  const given = command.settings.findLast((word) => /^submodule\.recurse(=|$)/i.test(word));
  if (given) return !/=(false|no|off|0|)$/i.test(given);
  return (await repository.git(["config", "--bool", "submodule.recurse"]))?.trim() === "true";
}

async function countSubmodule(root: string, command: GitInvocation, parent: WorkTree, tally: Tally): Promise<void> {
  if (!tally.stateOf(pathIn(root, ".git"))) return;
  if (command.subcommand === "rm" || command.operands[0] === "deinit") return addUnrestorableIn(root, tally);
  if (await entersSubmodules(command, parent))
    await countChanges(root, gitInvocationOf(["reset", "--hard", "--recurse-submodules"]), tally);
}

export async function countChanges(cwd: string, command: GitInvocation, tally: Tally, home?: string): Promise<void> {
  const repository = await WorkTree.at(cwd, tally, home);
  const [index, scope] = await Promise.all([
    repository?.index(),
    repository && overwriteScopeOf(command, cwd, repository),
  ]);
  if (!repository || !index || !scope) {
    tally.mayBeMore = true;
    return;
  }
  const { selected, sources, keepsIndex, isExact } = scope;
  tally.mayBeFewer ||= !isExact;
  // An unknown word, or a merge base, may be a commit with other files.
  tally.mayBeMore ||= sourceNamesOf(command).some((name) => hasGap(name) || name.includes("..."));
  const isInScope = (path: string): boolean => selected?.has(path) ?? true;
  const comparison = new ContentComparison(tally, (path, state) => tally.addUnrestorable(path, state));
  if (!keepsIndex) tally.rewrittenIndexes.add(repository.indexFile);

  for (const [path, entry] of index.entries()) {
    await tally.yieldIfDue();
    if (!isInScope(path)) continue;
    if (entry.isSubmodule) await countSubmodule(path, command, repository, tally);
    if (entry.isSubmodule || command.subcommand === "submodule") continue;
    const state = tally.stateOf(path);
    const { committed } = entry;
    tally.changesIgnoreFile ||= isIgnoreFile(path) && sources.some((tree) => tree.get(path) !== entry.blob);
    if (!state) await countObstruction(path, entry.blob, repository, index, comparison);
    if (state === "directory") await addUnrestorableIn(path, tally);
    else if (!keepsIndex && entry.blob !== committed) {
      tally.addUnrestorable(path, state ?? NO_STATE);
      tally.staged.set(path, repository.indexFile);
    } else if (state) await comparison.add(path, state, [committed, entry.blob], entry);
  }

  for (const tree of sources.length > 0 || keepsIndex ? sources : [index.removed]) {
    for (const [path, blob] of tree) {
      await tally.yieldIfDue();
      if (!index.get(path) && isInScope(path)) await countObstruction(path, blob, repository, index, comparison);
    }
  }
  await comparison.finish();
  // A patch can name any file, even an ignored one.
  if (command.subcommand === "apply") await addUntracked(repository, tally);
}

/** To write `path`, git removes whatever is at that path, or a file at the path of one of its parent directories. */
async function countObstruction(
  path: string,
  blob: string,
  repository: WorkTree,
  index: StagedFiles,
  comparison: ContentComparison,
): Promise<void> {
  const { tally, root } = repository;
  let [obstacle, state] = [path, tally.stateOf(path)];
  if (state === "directory") return tally.stateOf(pathIn(path, ".git")) ? undefined : addUnrestorableIn(path, tally);
  while (!state && obstacle.length > root.length) {
    obstacle = obstacle.slice(0, obstacle.lastIndexOf("/"));
    state = tally.stateOf(obstacle);
  }
  if (!state || state === "directory" || index.get(obstacle)) return;
  await comparison.add(obstacle, state, obstacle === path ? [blob] : []);
}
