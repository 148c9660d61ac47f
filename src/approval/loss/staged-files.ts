import type { GitIndex } from "../../common/git/index-cache.js";
import { GIT_MODE, type GitIndexFile, indexKeyOf, pathOfIndexKey } from "../../common/git/index-file.js";
import type { FileState } from "../../undo/survey/file-walker.js";
import { pathIn } from "../../undo/working-directory.js";

/** Blob ids by absolute path. */
export type Tree = ReadonlyMap<string, string>;

export interface IndexEntry {
  readonly blob: string;
  /** Its blob in the last commit. */
  readonly committed: string | undefined;
  readonly isSubmodule: boolean;
  /** Whether the index's cached stat data shows that the file has this blob. */
  isUnchanged(state: FileState): boolean;
}

/** A repository's index, and how it differs from the last commit, by absolute path. */
export class StagedFiles {
  /** Files in the last commit that were removed from the index. */
  readonly removed = new Map<string, string>();
  /** The committed blobs of files that are staged with another. */
  readonly differing = new Map<string, string | undefined>();
  readonly #sparse = new Map<string, IndexEntry>();
  readonly #file: GitIndexFile | undefined;
  readonly #prefix: string;

  constructor(
    root: string,
    private readonly index: GitIndex,
    private readonly hasCommit: boolean,
  ) {
    this.#file = index.file;
    this.#prefix = pathIn(root, "");
  }

  /** For the files that a sparse index does not list itself. */
  addSparse(path: string, blob: string, mode: number): void {
    if (!this.get(path))
      this.#sparse.set(
        path,
        this.#entryOf(path, blob, mode, () => false),
      );
  }

  get(path: string): IndexEntry | undefined {
    const key = path.startsWith(this.#prefix) ? indexKeyOf(path.slice(this.#prefix.length)) : "";
    const position = this.#file?.positionOf(key);
    return this.#file && position !== undefined ? this.#entryAt(this.#file, position, path) : this.#sparse.get(path);
  }

  *entries(): Generator<[path: string, entry: IndexEntry]> {
    const file = this.#file;
    for (let position = 0; file && position < file.count; position++) {
      if (file.modeAt(position) === GIT_MODE.sparseDirectory) continue;
      // As in a directory listing, a name that is not UTF-8 gets U+FFFD, which makes the count a lower bound.
      const path = this.#prefix + pathOfIndexKey(file.pathAt(position)).replace(/\p{Surrogate}/gu, "\uFFFD");
      yield [path, this.#entryAt(file, position, path)];
    }
    yield* this.#sparse;
  }

  #entryAt(file: GitIndexFile, position: number, path: string): IndexEntry {
    const isUnchanged = (state: FileState): boolean => file.isUnchanged(position, state, this.index.writtenMs);
    return this.#entryOf(path, file.idAt(position), file.modeAt(position), isUnchanged);
  }

  #entryOf(path: string, blob: string, mode: number, isUnchanged: IndexEntry["isUnchanged"]): IndexEntry {
    const committed = !this.hasCommit || this.differing.has(path) ? this.differing.get(path) : blob;
    return { blob, committed, isSubmodule: mode === GIT_MODE.submodule, isUnchanged };
  }
}
