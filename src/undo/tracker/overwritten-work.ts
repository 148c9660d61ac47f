import { tryOrUndefined } from "../../common/errors.js";
import type { GitIndexFile } from "../../common/git/index-file.js";
import { type FileChange, isDirectory } from "../file-version.js";
import { gitDirectoryAround, isGitIndex, isObjectDirectory } from "../git-paths.js";
import { storedIndexOf } from "../index-refresh.js";
import type { ObjectStore } from "../store/object-store.js";
import type { Store } from "../store/store.js";
import { parentOf, statsOf } from "../working-directory.js";
import type { Repositories } from "./repositories.js";

/** What was staged in the linked worktrees that were removed. Their repository still has it. */
function* idsOfRemovedWorktrees(all: readonly FileChange[], objects: ObjectStore): Generator<string> {
  for (const { path, before, after } of all) {
    const [, common] = (!after && isGitIndex(path) && /^(.*)\/worktrees\/[^/]+\/index$/s.exec(path)) || [];
    const index = common && tryOrUndefined(() => statsOf(`${common}/objects`)) && storedIndexOf(objects, before);
    if (index) for (let position = 0; position < index.count; position++) yield index.idAt(position);
  }
}

/**
 * The paths among `candidates` whose earlier content is gone, and that git does not have. `all` is the whole checkpoint,
 * which shows what was only renamed, and what git's index had before. It starts no git, so it overlooks a blob that is
 * packed and no longer staged.
 */
export function* overwrittenWork(
  candidates: readonly FileChange[],
  all: readonly FileChange[],
  { objects, settings }: Store,
  repositories: Repositories,
): Generator<string> {
  const remaining = new Set([...all.map(({ after }) => after?.id), ...idsOfRemovedWorktrees(all, objects)]);
  const oldIndexes = new Map(all.filter(({ path }) => isGitIndex(path)).map(({ path, before }) => [path, before]));
  const parsed = new Map<string, GitIndexFile | undefined>();
  function isInGit(path: string, id: string): boolean {
    const repository = repositories.of(parentOf(path));
    if (!repository) return false;
    const isIn = (index: GitIndexFile | undefined): boolean => {
      const position = index?.positionOf(repository.keyOf(path));
      return position !== undefined && index?.idAt(position) === id;
    };
    const loose = `${repository.commonDirectory}/objects/${id.slice(0, 2)}/${id.slice(2)}`;
    if (isIn(repository.index) || tryOrUndefined(() => statsOf(loose))) return true;
    const file = `${repository.gitDirectory}/index`;
    if (!parsed.has(file)) parsed.set(file, storedIndexOf(objects, oldIndexes.get(file)));
    return isIn(parsed.get(file));
  }

  for (const { path, before, after } of candidates) {
    if (!before?.id || before.state !== "saved" || isDirectory(before) || before.size === 0) continue;
    if (after?.isAppended || remaining.has(before.id)) continue;
    const gitDirectory = gitDirectoryAround(path, settings.workspace);
    if (!gitDirectory && !isInGit(path, before.id)) yield path;
    // Git's own work never deletes HEAD, or changes an object.
    else if (gitDirectory && (after ? isObjectDirectory(parentOf(path)) : path === `${gitDirectory}/HEAD`))
      yield gitDirectory;
  }
}
