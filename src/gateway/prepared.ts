// A command that gets more rights takes along whatever the agent set up for it earlier. The human is shown that.

import { delimiter, dirname, join, resolve } from "node:path";
import { sha256 } from "../common/digests.js";
import type { Facts } from "../policy/facts.js";
import { understand } from "../policy/judging/requests.js";
import type { Request } from "../policy/request.js";
import { namesIn, realPathOf, statsOf, textIn } from "../sandbox/disk.js";
import type { Zones } from "../sandbox/zones.js";
import { hasGap } from "../shell/word.js";
import { git } from "./git-query.js";

type Variables = Readonly<Record<string, string>>;

/** What a terminal began with, and what the command would start with. */
export interface Exported {
  readonly start: Variables;
  readonly now: Variables;
}

/** The shell's own, which change with every command. */
const PASSING = /^(?:_|PWD|OLDPWD|SHLVL|LINES|COLUMNS)$/;

/** Settings that neither start a program nor say where data goes. */
const ROUTINE_SETTING =
  /^(?:core\.(?:repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|precomposeunicode|symlinks)|user\.(?:name|email)|remote\.[^\n]*\.fetch|branch\.[^\n]*\.merge)\n|^branch\.[^\n]*\.remote\n[\w-]+$/;

const UNREAD = "Git's settings and hooks could not be read, and may start any program";

/** Each costs two runs of git, which block the daemon. */
const MAX_FOLDERS = 4;
const MAX_HOOK_BYTES = 1024 * 1024;

/** They are not worth a human's time, so they do not go along: a new shell sets its own. */
export const withoutPassing = (variables: Variables): Variables =>
  Object.fromEntries(Object.entries(variables).filter(([name]) => !PASSING.test(name)));

function changedVariables(start: Variables, now: Variables): string[] {
  const changed = Object.entries(now).filter(([name, value]) => start[name] !== value);
  return changed.map(([name, value]) => `Variable ${name}=${value}`).sort();
}

function writableOnPath(path: string, cwd: string, zones: Zones | undefined): string[] {
  const isWritable = (folder: string): boolean =>
    ["write", "scratch"].includes(zones?.accessAt(realPathOf(folder) ?? folder) ?? "");
  const folders = path.split(delimiter).map((folder) => resolve(cwd, folder));
  return [...new Set(folders.filter(isWritable))].map(
    (folder) => `Programs are looked for in ${folder}, which it can write`,
  );
}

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

/** Git fails alike outside a repository and in one that it cannot read, so the disk tells them apart. */
const mayBeInRepository = (folder: string): boolean =>
  [".git", "HEAD"].some((name) => statsOf(join(folder, name))) ||
  (dirname(folder) !== folder && mayBeInRepository(dirname(folder)));

function gitPreparations(folder: string, home: string, zones: Zones | undefined): string[] {
  const onHost = (path: string): string => zones?.onHost(path) ?? path;
  const cwd = nearestThere(onHost(folder));
  const hooks = git({ cwd, home }, "rev-parse", "--git-path", "hooks")?.replace(/\n$/, "");
  const settings = hooks && git({ cwd, home }, "config", "--list", "--show-scope", "-z")?.split("\0");
  if (!hooks || !settings) return mayBeInRepository(cwd) ? [UNREAD] : [];
  // A widened command sees the sandbox's /tmp, and an unconfined one the machine's.
  const hookFolders = new Set([resolve(cwd, hooks), onHost(resolve(cwd, hooks))]);
  const local = settings.filter((_, at) => at % 2 === 1 && /^(?:local|worktree)$/.test(settings[at - 1] ?? ""));
  return [
    ...local.filter((entry) => !ROUTINE_SETTING.test(entry)).map((entry) => `Git setting ${entry.replace("\n", "=")}`),
    ...[...hookFolders].flatMap((place) =>
      namesIn(place)
        .sort()
        .flatMap((name) => describeHook(join(place, name))),
    ),
  ];
}

/** Those of each repository that the command may work in, after a `cd` or with `git -C`. */
function repositoryPreparations(request: Request, facts: Facts, zones: Zones | undefined): string[] {
  const local = understand(request, facts).steps.filter(({ scope }) => scope.host === undefined);
  const folders = [...new Set([facts.cwd, ...local.flatMap(({ cwds }) => cwds)])];
  const known = folders.filter((folder) => !hasGap(folder)).slice(0, MAX_FOLDERS);
  const lines = known.flatMap((folder) => gitPreparations(folder, facts.home, zones));
  const namesAnother = local.some(({ words }) => words.some(({ text }) => /^--git-dir\b/.test(text)));
  return [...new Set(known.length < folders.length || namesAnother ? [...lines, UNREAD] : lines)];
}

/** `zones` are those of the terminal in which the agent has worked. */
export function preparedFor(request: Request, facts: Facts, { start, now }: Exported, zones?: Zones): string[] {
  return [
    ...changedVariables(start, now),
    ...writableOnPath(now.PATH ?? "", facts.cwd, zones),
    ...repositoryPreparations(request, facts, zones),
  ];
}
