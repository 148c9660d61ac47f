// The compile step for hidden paths that appear, or are replaced, while the sandbox runs.
import { basename, dirname, join } from "node:path";
import { isWithin } from "../../policy/paths/path-glob.js";
import { PACKAGE_MANAGER_FILES } from "../../redact/package-manager-secrets.js";
import { realPathOf, resolveSymlinks, statsOf } from "../disk.js";
import { type HiddenPattern, HiddenPatterns } from "../hidden-patterns.js";
import { otherProjectsFiles } from "../watch/late-matches.js";
import type { ConfinementDraft } from "./confinement-draft.js";
import { ANY_NAME, type PathRule } from "./path-rules.js";
import { repositoryDirectories } from "./writable-paths.js";

/** A program may write through a symlink on the way to a path, or replace it. */
function spellingsOf(path: string, realDirectories: Map<string, string>): string[] {
  const directory = realDirectories.get(dirname(path)) ?? resolveSymlinks(dirname(path)).real;
  realDirectories.set(dirname(path), directory);
  const entry = join(directory, basename(path));
  const target = statsOf(entry)?.isSymbolicLink() ? resolveSymlinks(entry) : undefined;
  return [...new Set([path, entry, ...(target && target.end !== "closed" ? [target.real] : [])])];
}

/** A file that exists is shown as it is now, since a token that is saved in it later would have no placeholder. */
function snapshotPackageManagerFiles({ zones, home }: ConfinementDraft, opened: readonly string[]): void {
  const files = PACKAGE_MANAGER_FILES.map((name) => join(home, name)).filter((path) => realPathOf(path));
  for (const path of files.flatMap((file) => spellingsOf(file, new Map()))) {
    const isOpened = opened.some((other) => isWithin(path, other));
    if (!isOpened && realPathOf(dirname(path)) === dirname(path) && zones.accessAt(path) === "read")
      zones.set(path, { access: "read", isSnapshot: true });
  }
}

/** Whose `.env` files stay readable: first the workspace, then a worktree's main checkout, and what is approved. */
function ownProjects({ workspace, home }: ConfinementDraft, opened: readonly string[]): string[] {
  const repositories = repositoryDirectories(workspace, home).map((path) => path.replace(/\/\.git$/, ""));
  return [...new Set([workspace, ...repositories, ...opened])];
}

/** `opened` is what an approval, or an exact entry of `paths.write`, leaves visible. */
function patternsOf(
  rest: string,
  { home, workspace }: ConfinementDraft,
  spellings: readonly string[],
  opened: readonly string[],
): HiddenPattern[] {
  if (spellings.some((path) => opened.some((other) => isWithin(path, other)))) return [];
  return spellings
    .filter((path) => rest !== "" || !isWithin(workspace, path))
    .map((path) => {
      const top = isWithin(path, home) && home !== "/" ? home : `/${path.split("/")[1]}`;
      const except = opened.filter((other) => isWithin(other, path));
      return { root: path, rest, top, ...(except.length > 0 && { except }) };
    });
}

/**
 * `rules` are those that hide secrets, and `secrets` the real paths that they have hidden, among them the targets of
 * symlinks.
 */
export function hideLatePaths(
  draft: ConfinementDraft,
  rules: readonly PathRule[],
  approved: readonly string[],
  secrets: readonly string[],
): void {
  const { zones, home, workspace, context } = draft;
  const realDirectories = new Map<string, string>();
  const resolved = (root: string, rest = "", opened: readonly string[] = []): HiddenPattern[] =>
    patternsOf(rest, draft, spellingsOf(root, realDirectories), opened);
  const fromRules = rules.flatMap(({ glob, preset }) => {
    const [root = "/"] = glob.roots;
    // Only root could read a system file of the preset's that is made later.
    if (preset && process.geteuid?.() !== 0 && !isWithin(root, home) && !isWithin(root, workspace)) return [];
    const isNamed = (path: string): boolean =>
      glob.test(path) || glob.test(join(path, ANY_NAME)) || (path === realPathOf(root) && glob.test(root));
    const opened = preset ? [...approved, ...[...draft.explicitlyWritable].filter(isNamed)] : [];
    return resolved(root, glob.rest === "**" ? "" : glob.rest, opened);
  });
  const ofRules = new HiddenPatterns({ list: fromRules, skipped: [] });
  const settings = PACKAGE_MANAGER_FILES.map((name) => join(home, name)).filter((path) => !draft.isWritable(path));
  const list = [
    ...fromRules,
    ...settings.flatMap((path) => resolved(path, "", approved)),
    ...secrets.filter((path) => !ofRules.hide(path) && !ofRules.name(path)).flatMap((path) => resolved(path)),
    ...context.ownDirectories.filter((path) => isWithin(path, context.home)).flatMap((path) => resolved(path)),
  ];
  const skipped = draft.rules.disposable.filter(({ preset }) => preset).map(({ text }) => basename(text));
  const otherProjects = zones.accessAt(home) === "read" ? { home, own: ownProjects(draft, approved) } : undefined;
  snapshotPackageManagerFiles(draft, approved);
  zones.patterns = new HiddenPatterns({ list, skipped: [".git", ...skipped], otherProjects });
  for (const path of otherProjectsFiles(zones)) zones.hide(path, false);
}
