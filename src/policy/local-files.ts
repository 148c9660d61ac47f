import { spawnSync } from "node:child_process";
import { lstatSync, opendirSync, readlinkSync } from "node:fs";
import { dirname, join } from "node:path";
import { childStdio } from "../common/children.js";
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

/**
 * The agent can write the repository's configuration. Listing the index runs no hook or filter, only a file system
 * monitor or a lazy fetch, and both are switched off. PATH is fixed because the daemon's may lead into the workspace.
 */
function trackedIn(repository: string): string[] | undefined {
  const { status, stdout } = spawnSync("git", ["-c", "core.fsmonitor=false", "--no-pager", "ls-files", "-z"], {
    cwd: repository,
    env: { PATH: "/usr/bin:/bin:/usr/local/bin:/opt/homebrew/bin", GIT_ALLOW_PROTOCOL: "none", GIT_NO_LAZY_FETCH: "1" },
    stdio: childStdio("ignore", "pipe", "ignore"),
    encoding: "utf8",
    timeout: GIT_TIMEOUT_MS,
    killSignal: "SIGKILL",
    maxBuffer: 64 * 1024 * 1024,
  });
  return status === 0 ? stdout.split("\0").slice(0, -1) : undefined;
}

/** The real disk. It remembers what it saw, so make one for each verdict. */
export function localFiles(): FileFacts {
  const kind = remembered(kindOf);
  let [repositories, comparisons] = [0, 0];
  const filesOf = remembered((repository) => (++repositories > MAX_REPOSITORIES ? undefined : trackedIn(repository)));

  function tracked(path: string): boolean {
    if (!hasGap(path) && kind(path) === "absent") return false;
    let repository = path;
    while (kind(join(repository, ".git")) === "absent") {
      if (repository === "/") return false;
      repository = dirname(repository);
    }
    const files = filesOf(repository);
    comparisons += files?.length ?? 0;
    if (!files || comparisons > MAX_TRACKED_COMPARISONS || path === repository) return true;
    const relative = path.slice(repository.length).replace(/^\//, "");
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
});
