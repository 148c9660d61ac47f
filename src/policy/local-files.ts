import { spawnSync } from "node:child_process";
import { lstatSync, opendirSync, readlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { childStdio } from "../common/children.js";
import { GIT_OPTIONS, GIT_VARIABLES } from "../common/git.js";
import { escapeGlob } from "../shell/globs.js";
import { hasGap, knownRuns, SOME } from "../shell/word.js";
import { wordGlob } from "../shell/word-glob.js";
import type { FileFacts } from "./facts.js";

// Judging blocks the daemon, so what one verdict may ask of the disk is bounded.
const MAX_NAMES = 20_000;
const MAX_REPOSITORIES = 4;
const MAX_TRACKED_COMPARISONS = 5_000_000;
const GIT_TIMEOUT_MS = 1000;

function orElse<T>(fallback: T, attempt: () => T): T {
  try {
    return attempt();
  } catch {
    return fallback;
  }
}

function remembered<T>(find: (path: string) => T): (path: string) => T {
  const known = new Map<string, T>();
  return (path) => {
    if (!known.has(path)) known.set(path, find(path));
    return known.get(path) as T;
  };
}

function kindOf(path: string): ReturnType<FileFacts["kind"]> {
  const stats = orElse(undefined, () => lstatSync(path, { throwIfNoEntry: false }));
  if (!stats) return "absent";
  return stats.isDirectory() ? "folder" : stats.isSymbolicLink() ? "link" : "file";
}

function namesIn(path: string): string[] | undefined {
  const folder = opendirSync(path, { bufferSize: 256 });
  try {
    const names: string[] = [];
    for (let entry = folder.readSync(); entry; entry = folder.readSync())
      if (names.push(entry.name) > MAX_NAMES) return undefined;
    return names;
  } finally {
    folder.closeSync();
  }
}

function namesFromGit(cwd: string, args: readonly string[], input?: string): string[] | undefined {
  const { status, stdout } = spawnSync("git", [...GIT_OPTIONS, ...args, "-z"], {
    cwd,
    input,
    env: GIT_VARIABLES,
    stdio: childStdio(input === undefined ? "ignore" : "pipe", "pipe", "ignore"),
    encoding: "utf8",
    timeout: GIT_TIMEOUT_MS,
    killSignal: "SIGKILL",
    maxBuffer: 64 * 1024 * 1024,
  });
  // With 1, check-ignore says that it found nothing. Failure is 128.
  return status === 0 || status === 1 ? stdout.split("\0").slice(0, -1) : undefined;
}

/** Whether git ignores all that `folder` holds, and not because it ignores the folder above. */
export function isIgnored(folder: string): boolean {
  if (namesFromGit(folder, ["ls-files", "--cached", "--others", "--exclude-standard"])?.length !== 0) return false;
  const above = dirname(folder);
  if (kindOf(join(above, ".git")) !== "absent") return true;
  return namesFromGit(above, ["check-ignore", "--stdin"], ".\0")?.length === 0;
}

/** The files, and the folders that hold them. */
function withFolders(files: readonly string[]): Set<string> {
  const all = new Set<string>();
  for (const file of files) for (let path = file; path !== "." && !all.has(path); path = dirname(path)) all.add(path);
  return all;
}

/** The real disk. It remembers what it saw, so make one for each verdict. */
export function localFiles(): FileFacts {
  const kind = remembered(kindOf);
  let [repositories, comparisons] = [0, 0];
  const filesOf = remembered((repository) =>
    ++repositories > MAX_REPOSITORIES ? undefined : namesFromGit(repository, ["ls-files"]),
  );
  const entriesOf = remembered((repository) => withFolders(filesOf(repository) ?? []));

  function tracked(path: string): boolean {
    if (!hasGap(path) && kind(path) === "absent") return false;
    let repository = path;
    while (kind(join(repository, ".git")) === "absent") {
      if (repository === "/") return false;
      repository = dirname(repository);
    }
    const files = filesOf(repository);
    if (!files || path === repository) return true;
    const relative = path.slice(repository.length).replace(/^\//, "");
    if (!hasGap(path)) return entriesOf(repository).has(relative);
    comparisons += files.length;
    if (comparisons > MAX_TRACKED_COMPARISONS) return true;
    const glob = knownRuns(relative.replaceAll(`${SOME}/`, SOME))
      .map(escapeGlob)
      .join("*");
    const under = wordGlob([glob, `${glob}/*`]);
    return files.some((file) => under.test(file));
  }

  return {
    kind,
    target: (link) => orElse(undefined, () => readlinkSync(link)),
    names: remembered((folder) => (kind(folder) === "folder" ? orElse([], () => namesIn(folder)) : [])),
    tracked: remembered(tracked),
  };
}

/** The disk as a sandbox has it, where `onHost` says that the machine keeps a path somewhere else. */
export const filesThrough = (onHost: (path: string) => string, files: FileFacts): FileFacts => ({
  kind: (path) => files.kind(onHost(path)),
  target: (path) => files.target(onHost(path)),
  names: (path) => files.names(onHost(path)),
  tracked: (path) => files.tracked(onHost(path)),
  onHost,
});
