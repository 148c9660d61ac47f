// The compile step for hidden paths that appear, or are replaced, while the sandbox runs.
import { basename, dirname, join } from "node:path";
import { isWithin } from "../../policy/paths/path-glob.js";
import { PACKAGE_MANAGER_FILES } from "../../redact/package-manager-secrets.js";
import { realPathOf, resolveSymlinks, statsOf } from "../disk.js";
import { type HiddenPattern, HiddenPatterns } from "../hidden-patterns.js";
import { otherProjectsFiles } from "../watch/late-matches.js";
import type { ConfinementDraft } from "./confinement-draft.js";
import { repositoryDirectories } from "./writable-paths.js";

type Glob = Pick<HiddenPattern, "root" | "rest">;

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

/** The checkouts whose `.env` files stay readable: this one, the main one of a worktree, and what an approval names. */
function ownProjects({ workspace, home }: ConfinementDraft, opened: readonly string[]): string[] {
  const repositories = repositoryDirectories(workspace, home).map((path) => path.replace(/\/\.git$/, ""));
  return [...new Set([workspace, ...repositories, ...opened])];
}

/** `secrets` are the real paths that the rules have hidden, among them the targets of symlinks. */
export function hideLatePaths(draft: ConfinementDraft, approved: readonly string[], secrets: readonly string[]): void {
  const { zones, home, workspace, rules, explicitlyWritable } = draft;
  const opened = [...approved, ...explicitlyWritable];
  const realDirectories = new Map<string, string>();
  const patternsOf = ({ root, rest }: Glob, canBeOpened: boolean): HiddenPattern[] => {
    const spellings = spellingsOf(root, realDirectories);
    const isOpened = (path: string): boolean =>
      approved.some((other) => isWithin(path, other)) || explicitlyWritable.has(path);
    if (canBeOpened && spellings.some(isOpened) && (rest === "" || !isWithin(workspace, root))) return [];
    return spellings
      .filter((path) => rest !== "" || !isWithin(workspace, path))
      .map((path) => {
        const top = isWithin(path, home) && home !== "/" ? home : `/${path.split("/")[1]}`;
        const except = canBeOpened ? opened.filter((other) => isWithin(other, path) && other !== workspace) : [];
        return { root: path, rest, top, ...(except.length > 0 && { except }) };
      });
  };
  const literal = (root: string): Glob => ({ root, rest: "" });
  // Only root could read a system file of the preset's that is made later.
  const isInReach = (root: string): boolean =>
    process.geteuid?.() === 0 || isWithin(root, home) || isWithin(root, workspace);
  const fromRules = rules.hide.flatMap(({ glob: { roots, rest }, preset }) => {
    const [root = "/"] = roots;
    return preset && !isInReach(root) ? [] : patternsOf({ root, rest: rest === "**" ? "" : rest }, preset);
  });
  const ofRules = new HiddenPatterns({ list: fromRules, skipped: [] });
  const settings = PACKAGE_MANAGER_FILES.map((name) => join(home, name)).filter((path) => !draft.isWritable(path));
  const ownDirectories = draft.context.ownDirectories.filter((path) => isWithin(path, draft.context.home));
  const list = [
    ...fromRules,
    ...settings.flatMap((path) => patternsOf(literal(path), true)),
    ...[...secrets.filter((path) => !ofRules.hide(path) && !ofRules.name(path)), ...ownDirectories].flatMap((path) =>
      patternsOf(literal(path), false),
    ),
  ];
  const skipped = rules.disposable.filter(({ preset }) => preset).map(({ text }) => basename(text));
  const otherProjects = zones.accessAt(home) === "read" ? { home, own: ownProjects(draft, opened) } : undefined;
  snapshotPackageManagerFiles(draft, opened);
  zones.patterns = new HiddenPatterns({ list, skipped: [".git", ...skipped], otherProjects });
  for (const path of otherProjectsFiles(zones)) zones.hide(path, false);
}
