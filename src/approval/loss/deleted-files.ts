// Counts what a command deletes by path.
import { dirname, relative } from "node:path";
import type { LossExtent } from "../../policy/loss-target.js";
import { isWithin } from "../../policy/paths/path-glob.js";
import { escapeGlob, nameMatcher, outlineOf } from "../../shell/pathname-globs.js";
import { knownRuns, SOME } from "../../shell/word.js";
import { wordGlob } from "../../shell/word-glob.js";
import type { FileState } from "../../undo/survey/file-walker.js";
import { pathIn } from "../../undo/working-directory.js";
import { ContentComparison } from "./content-comparison.js";
import { dryRunFind } from "./find-dry-run.js";
import type { Tally } from "./tally.js";
import { WorkTree } from "./work-tree.js";

type Files = ReadonlyMap<string, FileState>;

/** Expands as a shell would, with no limit on the number of matches. */
async function expandGlob(glob: string, tally: Tally): Promise<string[]> {
  let paths = ["/"];
  for (const part of glob.split("/").slice(1)) {
    const literal = outlineOf(part);
    if (!literal.includes(SOME)) {
      paths = paths.map((path) => pathIn(path, literal));
      continue;
    }
    const isMatch = nameMatcher(part);
    const matches: string[] = [];
    for (const path of paths) {
      for (const name of await tally.namesIn(path)) {
        if (isMatch(name)) matches.push(pathIn(path, name));
        await tally.yieldIfDue();
      }
    }
    paths = matches;
  }
  return paths;
}

/** Collects every file that the pattern could match, in any letter case and at any depth. */
async function collectPattern(pattern: string, deep: boolean, tally: Tally): Promise<void> {
  const [head = ""] = knownRuns(pattern);
  const glob = knownRuns(pattern.replaceAll(`${SOME}/`, SOME).toLowerCase())
    .map(escapeGlob)
    .join("*");
  const matcher = wordGlob(deep ? [glob, `${glob}/*`] : [glob]);
  const candidates = new Map<string, FileState>();
  const directory = head === pattern ? pattern : head.slice(0, head.lastIndexOf("/")) || "/";
  tally.mayBeFewer = true;
  await tally.collect([directory], true, candidates);
  for (const [path, state] of candidates) {
    if (matcher.test(path.toLowerCase())) tally.files.set(path, state);
    await tally.yieldIfDue();
  }
}

/** Collects files by git's paths for them: parent symlinks are resolved, and a trailing slash follows one. */
async function collectAll(paths: readonly string[], deep: boolean, tally: Tally): Promise<void> {
  const directories = new Map<string, string | undefined>();
  const resolved: string[] = [];
  for (const path of paths) {
    const split = /\/\.{0,2}$/.test(path) ? path.length : path.lastIndexOf("/");
    const [directory, name] = [path.slice(0, split) || "/", path.slice(split + 1)];
    if (!directories.has(directory)) directories.set(directory, tally.realPathOf(directory));
    const real = directories.get(directory);
    if (real) resolved.push(name ? pathIn(real, name) : real);
    await tally.yieldIfDue();
  }
  await tally.collect(resolved, deep);
}

export async function collectExtent(extent: LossExtent, tally: Tally): Promise<void> {
  if (extent.kind === "path") return tally.collect([extent.path], extent.deep);
  if (extent.kind === "glob") return collectAll(await expandGlob(extent.glob, tally), extent.deep, tally);
  if (extent.kind !== "find" && extent.kind !== "pattern") return;
  const found = extent.kind === "find" ? await dryRunFind(extent, tally) : undefined;
  return found ? collectAll(found, extent.deep, tally) : collectPattern(extent.pattern, extent.deep, tally);
}

/** Groups files by the nearest ancestor with a `.git`, or by "" if they are in no repository. */
async function byRepository(files: Files, tally: Tally): Promise<Map<string, string[]>> {
  const roots = new Map<string, string>();
  const rootOf = (directory: string): string => {
    const root =
      roots.get(directory) ??
      (tally.stateOf(pathIn(directory, ".git")) ? directory : directory === "/" ? "" : rootOf(dirname(directory)));
    roots.set(directory, root);
    return root;
  };
  const groups = new Map<string, string[]>();
  for (const path of files.keys()) {
    const root = rootOf(dirname(path));
    const group = groups.get(root) ?? [];
    groups.set(root, group);
    group.push(path);
    await tally.yieldIfDue();
  }
  return groups;
}

function commonDirectoryOf([first = "/", ...others]: readonly string[]): string {
  let directory = dirname(first);
  for (const path of others) while (!isWithin(path, directory)) directory = dirname(directory);
  return directory;
}

/** Calls `onFound` for each of `files` that git could not restore after all of them are deleted. */
export async function findUnrestorable(
  files: Files,
  tally: Tally,
  onFound: (path: string, state: FileState) => void,
): Promise<void> {
  const objects = [...files.keys()].filter((path) => path.includes("/objects/"));
  for (const [root, paths] of await byRepository(files, tally)) {
    const repository = root ? await WorkTree.at(root, tally) : undefined;
    const isDeletedToo = !!repository && objects.some((path) => isWithin(path, repository.objectDirectory));
    tally.deletesRepository ||= isDeletedToo;
    const surviving = isDeletedToo ? undefined : repository;
    const directory = relative(root, commonDirectoryOf(paths)) || ".";
    const index = await surviving?.index(directory);
    const comparison = new ContentComparison(tally, onFound);
    for (const path of paths) {
      const state = files.get(path) as FileState;
      const entry = index?.get(path);
      const committed = entry?.committed ?? index?.removed.get(path);
      const pause = comparison.add(path, state, [committed], entry) ?? tally.yieldIfDue();
      if (pause) await pause;
    }
    await comparison.finish();
  }
}
