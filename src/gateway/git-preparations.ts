// The hooks and settings that git would take up in a command that gets more rights.

import { readlinkSync } from "node:fs";
import { dirname, join, normalize, resolve } from "node:path";
import { sha256 } from "../common/digests.js";
import { ifVisible } from "../common/processes.js";
import type { Facts } from "../policy/facts.js";
import { isWithin } from "../policy/judging/path-glob.js";
import { understand } from "../policy/judging/requests.js";
import type { Request } from "../policy/request.js";
import { entriesIn, isFolder, namesIn, realPathOf, routeOf, statsOf, textIn } from "../sandbox/disk.js";
import type { Zones } from "../sandbox/zones.js";
import { hasGap } from "../shell/word.js";
import { git } from "./git-query.js";

/** Settings that neither start a program nor say where data goes. */
const ROUTINE_SETTING =
  /^(?:core\.(?:repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks)|user\.(?:name|email)|remote\.[^\n]*\.fetch|branch\.[^\n]*\.merge)\n|^branch\.[^\n]*\.remote\n[\w-]+$/;

const UNREAD = "Git's settings and hooks could not be read, and may start any program";

/** Each costs two runs of git, which block the daemon. */
const MAX_FOLDERS = 4;
const MAX_HOOK_BYTES = 1024 * 1024;
/** Looking blocks the daemon too, and an agent can fill a repository with entries that are slow to follow. */
const MAX_ENTRIES = 500;
const MAX_LOOK_MS = 1000;
/** That of macOS, the lowest. */
const MAX_PATH_BYTES = 1024;

/** The digest is part of what an approval is bound to, so a hook that is edited afterwards makes it stale. */
function describeHook(file: string): string[] {
  const real = realPathOf(file) ?? file;
  const stats = statsOf(real);
  if (!stats?.isFile() || !(stats.mode & 0o111) || file.endsWith(".sample")) return [];
  const content = stats.size > MAX_HOOK_BYTES ? `${stats.ctimeMs}` : textIn(real);
  const digest = sha256(content).slice(0, 16);
  return [`Git hook ${file}, changed ${stats.ctime.toISOString()} (${digest})`];
}

/** The folder may be one that the command has yet to make. */
const nearestThere = (folder: string): string =>
  realPathOf(folder) ?? (dirname(folder) === folder ? folder : nearestThere(dirname(folder)));

/** The nearest place that looks like a repository. Git passes over one that it finds incomplete, or fails on it. */
function nearestRepository(folder: string): string | undefined {
  if (statsOf(join(folder, ".git"))) return join(folder, ".git");
  if (statsOf(join(folder, "HEAD"))?.isDirectory() === false) return folder;
  return dirname(folder) === folder ? undefined : nearestRepository(dirname(folder));
}

/** Git reaches such a path by way of links, and the daemon cannot look it up. */
const isUnnameable = (path: string): boolean => path.includes("\uFFFD") || Buffer.byteLength(path) >= MAX_PATH_BYTES;

/** A target such as `/tmp/a/../b` depends on a folder that it does not end in. */
function isRoundabout(link: string): boolean {
  const target = ifVisible(() => readlinkSync(link))?.replace(/^\.\//, "");
  return target === undefined || normalize(target) !== target;
}

/** Whether the command may find there what the daemon does not: a link can lead each of them to a place of its own. */
function isObscure(path: string, zones: Zones | undefined): boolean {
  const { end, real, links } = routeOf(path);
  if (end === "closed" || [real, ...links].some(isUnnameable) || (isFolder(real) && !entriesIn(real))) return true;
  const differs = (place: string): boolean => isWithin(place, "/proc") || zones?.shows(place) === false;
  return links.length > 0 && ([real, ...links].some(differs) || links.some(isRoundabout));
}

const pathsIn = (folder: string): string[] =>
  namesIn(folder)
    .sort()
    .map((name) => join(folder, name));

/** The hooks in `hookFolders`, and whether those or the repository's own `folders` may hold more than is seen. */
function hooksIn(hookFolders: readonly string[], folders: readonly string[], zones: Zones | undefined): string[] {
  const deadline = performance.now() + MAX_LOOK_MS;
  const hooks = new Set(hookFolders.flatMap(pathsIn));
  const paths = new Set([...hookFolders, ...hooks, ...folders, ...folders.flatMap(pathsIn)]);
  if (paths.size > MAX_ENTRIES) return [UNREAD];
  const lines: string[] = [];
  for (const path of paths) {
    if (performance.now() > deadline) return [UNREAD];
    if (hooks.has(path)) lines.push(...describeHook(path));
    if (isObscure(path, zones)) lines.push(UNREAD);
  }
  return lines;
}

function preparationsAt(folder: string, home: string, zones: Zones | undefined): string[] {
  const onHost = (path: string): string => zones?.onHost(path) ?? path;
  const cwd = nearestThere(onHost(folder));
  const nearest = nearestRepository(cwd);
  const places = git({ cwd, home }, "rev-parse", "--absolute-git-dir", "--git-path", "hooks", "--git-path", "config");
  const [, found = "", hooks, config = ""] = /^([^\n]+)\n([^\n]+)\n([^\n]+)\n$/.exec(places ?? "") ?? [];
  const settings = hooks && git({ cwd, home }, "config", "--list", "--show-scope", "-z")?.split("\0");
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
export function gitPreparations(request: Request, facts: Facts, zones: Zones | undefined): string[] {
  const { steps, budget } = understand(request, facts);
  const local = steps.filter(({ scope }) => scope.host === undefined);
  const folders = [...new Set([facts.cwd, ...local.flatMap(({ cwds }) => cwds)])];
  const known = folders.filter((folder) => !hasGap(folder)).slice(0, MAX_FOLDERS);
  const lines = known.flatMap((folder) => preparationsAt(folder, facts.home, zones));
  const namesAnother = local.some(({ words }) => words.some(({ text }) => /^--git-dir\b/.test(text)));
  const isElsewhere = known.some((folder) => isObscure(zones?.onHost(folder) ?? folder, zones));
  const isPartial = budget.isIncomplete || known.length < folders.length;
  return [...new Set(isPartial || namesAnother || isElsewhere ? [...lines, UNREAD] : lines)];
}
