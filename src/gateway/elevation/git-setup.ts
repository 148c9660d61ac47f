// The hooks and settings that git would take up in a command that gets more rights.

import { readlinkSync } from "node:fs";
import { dirname, join, normalize, resolve } from "node:path";
import { sha256 } from "../../common/digests.js";
import { tryOrUndefined } from "../../common/process/procfs.js";
import { analyzeRequest } from "../../policy/analyze/analyze-request.js";
import type { Facts } from "../../policy/facts.js";
import { isWithin } from "../../policy/paths/path-glob.js";
import type { Request } from "../../policy/request.js";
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

const UNREAD = "Git's settings and hooks could not be read, and may start any program";

/** Each costs two runs of git, which block the daemon. */
const MAX_DIRECTORIES = 4;
const MAX_HOOK_BYTES = 1024 * 1024;
/** Looking blocks the daemon too, and an agent can fill a repository with entries that are slow to follow. */
const MAX_ENTRIES = 500;
const MAX_SCAN_MS = 1000;
/** That of macOS, the lowest. */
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

/** The folder may be one that the command has yet to make. */
const nearestExisting = (folder: string): string =>
  realPathOf(folder) ?? (dirname(folder) === folder ? folder : nearestExisting(dirname(folder)));

/** The nearest place that looks like a repository. Git passes over one that it finds incomplete, or fails on it. */
function nearestRepository(folder: string): string | undefined {
  if (statsOf(join(folder, ".git"))) return join(folder, ".git");
  if (statsOf(join(folder, "HEAD"))?.isDirectory() === false) return folder;
  return dirname(folder) === folder ? undefined : nearestRepository(dirname(folder));
}

/** Git reaches such a path by way of links, and the daemon cannot look it up. */
const isUnnameable = (path: string): boolean => path.includes("\uFFFD") || Buffer.byteLength(path) >= MAX_PATH_BYTES;

/** A target such as `/tmp/a/../b` depends on a folder that it does not end in. */
function hasUnnormalizedTarget(link: string): boolean {
  const target = tryOrUndefined(() => readlinkSync(link))?.replace(/^\.\//, "");
  return target === undefined || normalize(target) !== target;
}

/** Whether the command may find there what the daemon does not: a link can lead each of them to a place of its own. */
function mayResolveDifferently(path: string, zones: PathZones | undefined): boolean {
  const { end, real, symlinks: links } = resolveSymlinks(path);
  if (end === "closed" || [real, ...links].some(isUnnameable) || (isDirectory(real) && !entriesIn(real))) return true;
  const differs = (place: string): boolean => isWithin(place, "/proc") || zones?.isVisible(place) === false;
  return links.length > 0 && ([real, ...links].some(differs) || links.some(hasUnnormalizedTarget));
}

const pathsIn = (folder: string): string[] =>
  namesIn(folder)
    .sort()
    .map((name) => join(folder, name));

/** The hooks in `hookFolders`, and whether those or the repository's own `folders` may hold more than is seen. */
function hooksIn(hookFolders: readonly string[], folders: readonly string[], zones: PathZones | undefined): string[] {
  const deadline = performance.now() + MAX_SCAN_MS;
  const hooks = new Set(hookFolders.flatMap(pathsIn));
  const paths = new Set([...hookFolders, ...hooks, ...folders, ...folders.flatMap(pathsIn)]);
  if (paths.size > MAX_ENTRIES) return [UNREAD];
  const lines: string[] = [];
  for (const path of paths) {
    if (performance.now() > deadline) return [UNREAD];
    if (hooks.has(path)) lines.push(...describeHook(path));
    if (mayResolveDifferently(path, zones)) lines.push(UNREAD);
  }
  return lines;
}

function gitSetupAt(folder: string, home: string, zones: PathZones | undefined): string[] {
  const onHost = (path: string): string => zones?.hostPath(path) ?? path;
  const cwd = nearestExisting(onHost(folder));
  const nearest = nearestRepository(cwd);
  const places = queryGitSync(
    { cwd, home },
    "rev-parse",
    "--absolute-git-dir",
    "--git-path",
    "hooks",
    "--git-path",
    "config",
  );
  const [, found = "", hooks, config = ""] = /^([^\n]+)\n([^\n]+)\n([^\n]+)\n$/.exec(places ?? "") ?? [];
  const settings = hooks && queryGitSync({ cwd, home }, "config", "--list", "--show-scope", "-z")?.split("\0");
  // Git fails alike outside a repository and in one that it cannot read.
  if (!hooks || !settings) return nearest ? [UNREAD] : [];
  // The command may find whole what git passed over here. A `.git` file is never passed over.
  const isPassedOver = nearest !== undefined && !statsOf(nearest)?.isFile() && realPathOf(nearest) !== found;
  // A widened command sees the sandbox's /tmp, and an unconfined one the machine's.
  const hookFolders = [...new Set([resolve(cwd, hooks), onHost(resolve(cwd, hooks))])];
  const folders = [...new Set([dirname(resolve(cwd, config)), found, nearest ?? found])];
  const local = settings.filter((_, at) => at % 2 === 1 && /^(?:local|worktree)$/.test(settings[at - 1] ?? ""));
  return [
    ...local.filter((entry) => !ROUTINE_SETTING.test(entry)).map((entry) => `Git setting ${entry.replace("\n", "=")}`),
    ...hooksIn(hookFolders, folders, zones),
    ...(isPassedOver ? [UNREAD] : []),
  ];
}

/** Those of each repository that the command may work in, after a `cd` or with `git -C`. */
export function describeGitSetup(request: Request, facts: Facts, zones: PathZones | undefined): string[] {
  const { steps, budget } = analyzeRequest(request, facts);
  const local = steps.filter(({ scope }) => scope.host === undefined);
  const folders = [...new Set([facts.cwd, ...local.flatMap(({ cwds }) => cwds)])];
  const known = folders.filter((folder) => !hasGap(folder)).slice(0, MAX_DIRECTORIES);
  const lines = known.flatMap((folder) => gitSetupAt(folder, facts.home, zones));
  const namesAnother = local.some(({ words }) => words.some(({ text }) => /^--git-dir\b/.test(text)));
  const isElsewhere = known.some((folder) => mayResolveDifferently(zones?.hostPath(folder) ?? folder, zones));
  const isPartial = budget.isIncomplete || known.length < folders.length;
  return [...new Set(isPartial || namesAnother || isElsewhere ? [...lines, UNREAD] : lines)];
}
