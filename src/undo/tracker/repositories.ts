import { resolve } from "node:path";
import { tryOrUndefined } from "../../common/errors.js";
import { fsPath } from "../../common/fs/file-names.js";
import { readRegularFile } from "../../common/fs/regular-files.js";
import { gitDirectoryOf, indexIn } from "../../common/git/index-cache.js";
import { type GitIndexFile, indexKeyOf } from "../../common/git/index-file.js";
import { parentOf, pathIn, statsOf } from "../working-directory.js";

const MAX_POINTER_BYTES = 8192;

/** A git work tree, as its index describes it. */
export class Repository {
  readonly index: GitIndexFile | undefined;
  readonly indexWrittenMs: number;
  /** The git directory that all its linked worktrees share. */
  readonly commonDirectory: string;

  constructor(
    readonly root: string,
    readonly gitDirectory: string,
  ) {
    const { file, writtenMs = 0 } = indexIn(gitDirectory) ?? {};
    this.index = file;
    this.indexWrittenMs = writtenMs;
    const pointer = `${gitDirectory}/commondir`;
    const common = tryOrUndefined(() => statsOf(pointer) && readRegularFile(fsPath(pointer), MAX_POINTER_BYTES));
    this.commonDirectory = resolve(gitDirectory, common?.trim() ?? "");
  }

  keyOf(path: string): string {
    return indexKeyOf(path.slice(this.root === "/" ? 1 : this.root.length + 1));
  }

  /** A dot file does not count for a directory: `tmp/.gitkeep` is only there to keep it. */
  tracks(path: string, isDirectory: boolean): boolean {
    const { index } = this;
    const key = this.keyOf(path);
    if (!index || index.positionOf(key) !== undefined) return !!index;
    const [from, to] = isDirectory ? index.rangeUnder(key) : [0, 0];
    for (let position = from; position < to; position++) if (!/\/\.[^/]*$/.test(index.pathAt(position))) return true;
    return false;
  }
}

/** Finds the repository that a directory belongs to, which may start above the workspace. */
export class Repositories {
  /** By directory, the nearest at or above it with a `.git`. */
  readonly #roots = new Map<string, string | undefined>();
  readonly #byRoot = new Map<string, Repository | undefined>();

  of(directory: string): Repository | undefined {
    const root = this.#rootOf(directory);
    if (root === undefined || this.#byRoot.has(root)) return this.#byRoot.get(root ?? "");
    const gitDirectory = gitDirectoryOf(root);
    const above = (): Repository | undefined => (root === "/" ? undefined : this.of(parentOf(root)));
    const repository = gitDirectory ? new Repository(root, gitDirectory) : above();
    this.#byRoot.set(root, repository);
    return repository;
  }

  /** Any command can change an index, so that is read again for each request. */
  forgetIndexes(): void {
    this.#byRoot.clear();
  }

  /** For when a `.git` may have come or gone. */
  forget(): void {
    this.#roots.clear();
    this.#byRoot.clear();
  }

  #rootOf(directory: string): string | undefined {
    if (this.#roots.has(directory)) return this.#roots.get(directory);
    const isRoot = tryOrUndefined(() => statsOf(pathIn(directory, ".git")));
    const root = isRoot ? directory : directory === "/" ? undefined : this.#rootOf(parentOf(directory));
    this.#roots.set(directory, root);
    return root;
  }
}
