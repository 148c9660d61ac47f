import { spawnSync } from "node:child_process";
import { type Dirent, lstatSync, readlinkSync, type Stats } from "node:fs";
import { dirname, join } from "node:path";
import { systemCodeOf, tryOrUndefined } from "../../common/errors.js";
import { directoryEntries } from "../../common/fs/directory-entries.js";
import { childStdio } from "../../common/process/children.js";
import { GIT_OPTIONS, GIT_VARIABLES } from "../../common/process/safe-git.js";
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

function namesFromGit(
  cwd: string,
  args: readonly string[],
  input?: string,
  timeout = LIMITS.git.timeoutMs,
): string[] | undefined {
  const { status, stdout } = spawnSync("git", [...GIT_OPTIONS, ...args, "-z"], {
    cwd,
    input,
    env: GIT_VARIABLES,
    stdio: childStdio(input === undefined ? "ignore" : "pipe", "pipe", "ignore"),
    encoding: "utf8",
    timeout,
    killSignal: "SIGKILL",
    maxBuffer: 64 * 1024 * 1024,
  });
  // check-ignore exits with 1 if it finds nothing. Failure is 128.
  return status === 0 || status === 1 ? stdout.split("\0").slice(0, -1) : undefined;
}

/** Whether git ignores everything in `directory`, for a reason other than that its parent is ignored. */
export function isIgnored(directory: string): boolean {
  if (namesFromGit(directory, ["ls-files", "--cached", "--others", "--exclude-standard"])?.length !== 0) return false;
  const above = dirname(directory);
  if (kindOf(join(above, ".git")) !== "absent") return true;
  return namesFromGit(above, ["check-ignore", "--stdin"], ".\0")?.length === 0;
}

/** The files and all their parent directories. */
function withParents(files: readonly string[]): Set<string> {
  const all = new Set<string>();
  for (const file of files) for (let path = file; path !== "." && !all.has(path); path = dirname(path)) all.add(path);
  return all;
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
  const filesOf = cachedByPath((repository) =>
    ++repositories > git.repositories ? undefined : namesFromGit(repository, ["ls-files"], undefined, git.timeoutMs),
  );
  const entriesOf = cachedByPath((repository) => withParents(filesOf(repository) ?? []));

  const repositoryOf: (path: string) => string | undefined = cachedByPath((path) => {
    if (kind(join(path, ".git")) !== "absent") return path;
    return path === "/" ? undefined : repositoryOf(dirname(path));
  });

  function tracked(path: string): boolean {
    if (!hasGap(path) && kind(path) === "absent") return false;
    const repository = kind(path) === "file" ? repositoryOf(dirname(path)) : repositoryOf(path);
    if (repository === undefined) return false;
    const files = filesOf(repository);
    if (!files || path === repository) return true;
    const relative = path.slice(repository.length).replace(/^\//, "");
    if (!hasGap(path)) return entriesOf(repository).has(relative);
    comparisons += files.length;
    if (comparisons > git.comparisons) return true;
    const glob = knownRuns(relative.replaceAll(`${SOME}/`, SOME))
      .map(escapeGlob)
      .join("*");
    const under = wordGlob([glob, `${glob}/*`]);
    return files.some((file) => under.test(file));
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
