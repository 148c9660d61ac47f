import { join } from "node:path";
import { exists } from "../../common/impersonation.js";
import type { PathGlob } from "../../policy/paths/path-glob.js";
import { entriesIn, isDirectory, isOwnedByUser, resolveSymlinks } from "../disk.js";

/** Opening a terminal waits for this search, and each match costs a mount. */
export const MAX_ENTRIES = 20_000;
export const MAX_MATCHES = 200;

const isOwnDirectory = (path: string): boolean => isDirectory(path) && isOwnedByUser(path);

/** Finds the current matches of globs, since a mount needs a path that exists. Each instance has one budget. */
export class GlobSearch {
  isTruncated = false;
  readonly #listings = new Map<string, ReturnType<typeof entriesIn>>();
  readonly #matches = new Set<string>();
  #entries = 0;

  /**
   * The topmost paths that match, plus the user's own unlistable directories, which may contain matches. `**` descends
   * only into directories for which `shouldEnter` is true.
   */
  find(glob: PathGlob, shouldEnter: (directory: string) => boolean): string[] {
    const [root = "/"] = glob.roots;
    if (glob.test(root) || !exists(root)) return [root];
    const isRecursive = /\*\*./.test(glob.rest);
    const found: string[] = [];
    let directories = [root];
    for (let depth = glob.rest.split("/").length; directories.length > 0 && (depth > 0 || isRecursive); depth--) {
      const deeper: string[] = [];
      for (const directory of directories) {
        const entries = this.#list(directory);
        if (!entries && isOwnDirectory(resolveSymlinks(directory).real)) found.push(directory);
        for (const entry of entries ?? []) {
          const path = join(directory, entry.name);
          if (glob.test(path)) found.push(path);
          else if (entry.isDirectory() && (!isRecursive || shouldEnter(path))) deeper.push(path);
        }
      }
      directories = deeper;
    }
    return this.withinBudget(found);
  }

  /** The paths that still fit within MAX_MATCHES. */
  withinBudget(paths: readonly string[]): string[] {
    for (const path of paths) if (this.#matches.size < MAX_MATCHES) this.#matches.add(path);
    const kept = paths.filter((path) => this.#matches.has(path));
    this.isTruncated ||= kept.length < paths.length;
    return kept;
  }

  #list(directory: string): ReturnType<typeof entriesIn> {
    if (this.#listings.has(directory)) return this.#listings.get(directory);
    const isOverBudget = this.#entries > MAX_ENTRIES;
    const entries = isOverBudget ? [] : entriesIn(directory);
    this.isTruncated ||= isOverBudget;
    this.#entries += entries?.length ?? 0;
    this.#listings.set(directory, entries);
    return entries;
  }
}
