import { type Dirent, lstatSync, readlinkSync, type Stats } from "node:fs";
import { dirname, join } from "node:path";
import { systemCodeOf, tryOrUndefined } from "../../common/errors.js";
import { directoryEntries } from "../../common/fs/directory-entries.js";
import { gitDirectoryOf, indexOf } from "../../common/git/index-cache.js";
import { type GitIndexFile, indexKeyOf } from "../../common/git/index-file.js";
import { LIMITS, type Limits } from "../../shell/limits.js";
import { escapeGlob } from "../../shell/pathname-globs.js";
import { hasGap, knownRuns, SOME } from "../../shell/word.js";
import { wordGlob } from "../../shell/word-glob.js";
import type { FileFacts } from "../facts.js";

function cachedByPath<T>(find: (path: string) => T): (path: string) => T {
  const known = new Map<string, T>();
  return (path) => {
    if (!known.has(path)) known.set(path, find(path));
    return known.get(path) as T;
  };
}

type Kind = ReturnType<FileFacts["kind"]>;

const kindFrom = (entry: Stats | Dirent): Kind =>
  entry.isDirectory() ? "folder" : entry.isSymbolicLink() ? "link" : "file";

function kindOf(path: string): Kind {
  const stats = tryOrUndefined(() => lstatSync(path, { throwIfNoEntry: false }));
  return stats ? kindFrom(stats) : "absent";
}

/** The shell gets these errors too, and its glob then matches nothing. */
const UNLISTABLE = ["EACCES", "EPERM", "ENOENT", "ENOTDIR"];

/** Undefined when there are more than `limit`, or they could not be read. */
function entriesIn(path: string, limit: number): Dirent[] | undefined {
  try {
    const entries: Dirent[] = [];
    for (const entry of directoryEntries(path)) if (entries.push(entry) > limit) return undefined;
    return entries;
  } catch (error) {
    return UNLISTABLE.includes(systemCodeOf(error) ?? "") ? [] : undefined;
  }
}

/** The real disk. Results are cached, so create one for each verdict. */
export function localFiles({ directoryNames, git }: Limits = LIMITS): FileFacts {
  // A listing includes each entry's type, which saves one lstat for each glob match.
  const listed = new Map<string, Map<string, Kind>>();
  const lookUp = cachedByPath(kindOf);
  function kind(path: string): Kind {
    const slash = listed.size > 0 ? path.lastIndexOf("/") : -1;
    return (slash > 0 && listed.get(path.slice(0, slash))?.get(path.slice(slash + 1))) || lookUp(path);
  }
  function names(directory: string): string[] | undefined {
    const entries = kind(directory) === "folder" ? entriesIn(directory, directoryNames) : [];
    const kinds = new Map<string, Kind>();
    // A name that is not UTF-8 cannot be looked up by its decoded form.
    for (const entry of entries ?? []) if (!entry.name.includes("\uFFFD")) kinds.set(entry.name, kindFrom(entry));
    listed.set(directory, kinds);
    return entries?.map(({ name }) => name);
  }

  let [repositories, comparisons] = [0, 0];
  const indexAt = cachedByPath((repository) => (++repositories > git.repositories ? undefined : indexOf(repository)));

  const repositoryOf: (path: string) => string | undefined = cachedByPath((path) => {
    const above = (): string | undefined => (path === "/" ? undefined : repositoryOf(dirname(path)));
    const dotGit = kind(join(path, ".git"));
    if (dotGit === "absent") return above();
    // Git passes over a `.git` folder that is not a repository.
    return dotGit === "folder" && gitDirectoryOf(path) === undefined ? (above() ?? path) : path;
  });

  function hasMatch(index: GitIndexFile, pattern: string): boolean {
    // U+FFFD stands for bytes that are not UTF-8.
    const runs = knownRuns(pattern.replaceAll(`${SOME}/`, SOME).replaceAll("\uFFFD", SOME)).map(indexKeyOf);
    const [head = ""] = runs;
    const [from, to] = [index.lowerBound(head), index.lowerBound(`${head}\u0100`)];
    comparisons += to - from;
    if (comparisons > git.comparisons || index.isInSparseDirectory(head)) return true;
    const glob = runs.map(escapeGlob).join("*");
    const under = wordGlob([glob, `${glob}/*`]);
    for (let position = from; position < to; position++) if (under.test(index.pathAt(position))) return true;
    return false;
  }

  function tracked(path: string): boolean {
    if (!hasGap(path) && kind(path) === "absent") return false;
    const repository = kind(path) === "file" ? repositoryOf(dirname(path)) : repositoryOf(path);
    if (repository === undefined) return false;
    const index = indexAt(repository);
    if (!index || path === repository) return true;
    const relative = path.slice(repository.length).replace(/^\//, "");
    const { file } = index;
    if (!file) return false;
    if (hasGap(path)) return hasMatch(file, relative);
    const key = indexKeyOf(relative);
    return !file.positionsWithin(key).next().done || file.isInSparseDirectory(key);
  }

  return {
    kind,
    target: (link) => tryOrUndefined(() => readlinkSync(link)),
    names: cachedByPath(names),
    tracked: cachedByPath(tracked),
  };
}

/** The disk as seen inside a sandbox. `onHost` translates each path. */
export const sandboxedFiles = (onHost: (path: string) => string, files: FileFacts): FileFacts => ({
  kind: (path) => files.kind(onHost(path)),
  target: (path) => files.target(onHost(path)),
  names: (path) => files.names(onHost(path)),
  tracked: (path) => files.tracked(onHost(path)),
  onHost,
});
