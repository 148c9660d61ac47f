// The hooks and settings that git would use in an elevated command.

import { readlinkSync } from "node:fs";
import { dirname, join, normalize, resolve } from "node:path";
import { sha256 } from "../../common/digests.js";
import { tryOrUndefined } from "../../common/errors.js";
import { analyzeRequest } from "../../policy/analyze/analyze-request.js";
import type { Facts } from "../../policy/facts.js";
import { isWithin } from "../../policy/paths/path-glob.js";
import type { PolicyRequest } from "../../policy/request.js";
import {
  entriesIn,
  isDirectory,
  namesIn,
  readTextOrEmpty,
  realPathOf,
  resolveSymlinks,
  statsOf,
} from "../../sandbox/disk.js";
import type { PathZones } from "../../sandbox/zones.js";
import { hasGap } from "../../shell/word.js";
import { queryGitSync } from "./git-query.js";

/** Settings that neither start a program nor say where data goes. */
const ROUTINE_SETTING =
  /^(?:core\.(?:repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks)|user\.(?:name|email)|remote\.[^\n]*\.fetch|branch\.[^\n]*\.merge)\n|^branch\.[^\n]*\.remote\n[\w-]+$/;

const UNREADABLE = "Git's settings and hooks could not be read, and may start any program";

/** Each costs two runs of git, which block the daemon. */
const MAX_DIRECTORIES = 4;
const MAX_HOOK_BYTES = 1024 * 1024;
/** Scanning blocks the daemon too, and an agent can fill a repository with entries that are slow to follow. */
const MAX_ENTRIES = 500;
const MAX_SCAN_MS = 1000;
/** PATH_MAX on macOS, the lowest of any system. */
const MAX_PATH_BYTES = 1024;

/** The digest is part of what an approval is bound to, so a hook that is edited afterwards makes it stale. */
function describeHook(file: string): string[] {
  const real = realPathOf(file) ?? file;
  const stats = statsOf(real);
  if (!stats?.isFile() || !(stats.mode & 0o111) || file.endsWith(".sample")) return [];
  const content = stats.size > MAX_HOOK_BYTES ? `${stats.ctimeMs}` : readTextOrEmpty(real);
  const digest = sha256(content).slice(0, 16);
  return [`Git hook ${file}, changed ${stats.ctime.toISOString()} (${digest})`];
}

/** The directory may be one that the command has yet to make. */
const nearestExisting = (directory: string): string =>
  realPathOf(directory) ?? (dirname(directory) === directory ? directory : nearestExisting(dirname(directory)));

/** The nearest path that looks like a repository. Git skips one that it finds incomplete, or fails on it. */
function nearestRepository(directory: string): string | undefined {
  if (statsOf(join(directory, ".git"))) return join(directory, ".git");
  if (statsOf(join(directory, "HEAD"))?.isDirectory() === false) return directory;
  return dirname(directory) === directory ? undefined : nearestRepository(dirname(directory));
}

/** Git reaches such a path through symlinks, but the daemon cannot name it. */
const isUnnameable = (path: string): boolean => path.includes("\uFFFD") || Buffer.byteLength(path) >= MAX_PATH_BYTES;

/** A target such as `/tmp/a/../b` depends on a directory that is not part of the result. */
function hasUnnormalizedTarget(symlink: string): boolean {
  const target = tryOrUndefined(() => readlinkSync(symlink))?.replace(/^\.\//, "");
  return target === undefined || normalize(target) !== target;
}

/** Whether the command may find something else there than the daemon: a symlink can resolve differently for each. */
function mayResolveDifferently(path: string, zones: PathZones | undefined): boolean {
  const { end, real, symlinks } = resolveSymlinks(path);
  if (end === "closed" || [real, ...symlinks].some(isUnnameable) || (isDirectory(real) && !entriesIn(real)))
    return true;
  const differs = (path: string): boolean => isWithin(path, "/proc") || zones?.isVisible(path) === false;
  return symlinks.length > 0 && ([real, ...symlinks].some(differs) || symlinks.some(hasUnnormalizedTarget));
}

const pathsIn = (directory: string): string[] =>
  namesIn(directory)
    .sort()
    .map((name) => join(directory, name));

/** The hooks in `hookDirs`, and whether those or the repository's own `directories` may contain more than is visible. */
function hooksIn(hookDirs: readonly string[], directories: readonly string[], zones: PathZones | undefined): string[] {
  const deadline = performance.now() + MAX_SCAN_MS;
  const hooks = new Set(hookDirs.flatMap(pathsIn));
  const paths = new Set([...hookDirs, ...hooks, ...directories, ...directories.flatMap(pathsIn)]);
  if (paths.size > MAX_ENTRIES) return [UNREADABLE];
  const lines: string[] = [];
  for (const path of paths) {
    if (performance.now() > deadline) return [UNREADABLE];
    if (hooks.has(path)) lines.push(...describeHook(path));
    if (mayResolveDifferently(path, zones)) lines.push(UNREADABLE);
  }
  return lines;
}

function gitSetupAt(directory: string, home: string, zones: PathZones | undefined): string[] {
  const onHost = (path: string): string => zones?.hostPath(path) ?? path;
  const cwd = nearestExisting(onHost(directory));
  const nearest = nearestRepository(cwd);
  const located = queryGitSync(cwd, home, "rev-parse --absolute-git-dir --git-path hooks --git-path config");
  const [, found = "", hooks, config = ""] = /^([^\n]+)\n([^\n]+)\n([^\n]+)\n$/.exec(located ?? "") ?? [];
  const settings = hooks && queryGitSync(cwd, home, "config --list --show-scope -z")?.split("\0");
  // Git fails alike outside a repository and in one that it cannot read.
  if (!hooks || !settings) return nearest ? [UNREADABLE] : [];
  // A repository that git skipped here may be complete for the command. A `.git` file is never skipped.
  const isSkipped = nearest !== undefined && !statsOf(nearest)?.isFile() && realPathOf(nearest) !== found;
  // An elevated command sees the sandbox's /tmp, unless it is unconfined.
  const hookDirs = [...new Set([resolve(cwd, hooks), onHost(resolve(cwd, hooks))])];
  const directories = [...new Set([dirname(resolve(cwd, config)), found, nearest ?? found])];
  const local = settings.filter((_, at) => at % 2 === 1 && /^(?:local|worktree)$/.test(settings[at - 1] ?? ""));
  return [
    ...local.filter((entry) => !ROUTINE_SETTING.test(entry)).map((entry) => `Git setting ${entry.replace("\n", "=")}`),
    ...hooksIn(hookDirs, directories, zones),
    ...(isSkipped ? [UNREADABLE] : []),
  ];
}

/** Covers each repository that the command may work in, after a `cd` or with `git -C`. */
export function describeGitSetup(request: PolicyRequest, facts: Facts, zones: PathZones | undefined): string[] {
  const { steps, budget } = analyzeRequest(request, facts);
  const local = steps.filter(({ scope }) => scope.host === undefined);
  const directories = [...new Set([facts.cwd, ...local.flatMap(({ cwds }) => cwds)])];
  const known = directories.filter((directory) => !hasGap(directory)).slice(0, MAX_DIRECTORIES);
  const lines = known.flatMap((directory) => gitSetupAt(directory, facts.home, zones));
  const namesAnother = local.some(({ words }) => words.some(({ text }) => /^--git-dir\b/.test(text)));
  const isAmbiguous = known.some((directory) => mayResolveDifferently(zones?.hostPath(directory) ?? directory, zones));
  const isPartial = budget.isIncomplete || known.length < directories.length;
  return [...new Set(isPartial || namesAnother || isAmbiguous ? [...lines, UNREADABLE] : lines)];
}
