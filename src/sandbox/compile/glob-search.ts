import { join } from "node:path";
import { exists } from "../../common/impersonation.js";
import type { PathGlob } from "../../policy/paths/path-glob.js";
import { entriesIn, isDirectory, isOwnedByUser, resolveSymlinks } from "../disk.js";

/** A terminal waits for this search, and each match costs a mount. */
export const MAX_ENTRIES = 20_000;
export const MAX_MATCHES = 200;

const isOwnDirectory = (path: string): boolean => isDirectory(path) && isOwnedByUser(path);

/** Finds what globs match now, since a mount needs a path that exists. One search has one budget. */
export class GlobSearch {
  isTruncated = false;
  readonly #listings = new Map<string, ReturnType<typeof entriesIn>>();
  readonly #matches = new Set<string>();
  #entries = 0;

  /**
   * The topmost paths that match, or may: a folder that was closed to its owner stands for all that is in it.
   * Under `**`, only the folders for which `enters` is true are looked into.
   */
  find(glob: PathGlob, enters: (folder: string) => boolean): string[] {
    const [root = "/"] = glob.roots;
    if (glob.test(root) || !exists(root)) return [root];
    const isEndless = /\*\*./.test(glob.rest);
    const found: string[] = [];
    let folders = [root];
    for (let depth = glob.rest.split("/").length; folders.length > 0 && (depth > 0 || isEndless); depth--) {
      const deeper: string[] = [];
      for (const folder of folders) {
        const entries = this.#list(folder);
        if (!entries && isOwnDirectory(resolveSymlinks(folder).real)) found.push(folder);
        for (const entry of entries ?? []) {
          const path = join(folder, entry.name);
          if (glob.test(path)) found.push(path);
          else if (entry.isDirectory() && (!isEndless || enters(path))) deeper.push(path);
        }
      }
      folders = deeper;
    }
    return this.withinBudget(found);
  }

  /** As many as the budget has room for. */
  withinBudget(paths: readonly string[]): string[] {
    for (const path of paths) if (this.#matches.size < MAX_MATCHES) this.#matches.add(path);
    const kept = paths.filter((path) => this.#matches.has(path));
    this.isTruncated ||= kept.length < paths.length;
    return kept;
  }

  #list(folder: string): ReturnType<typeof entriesIn> {
    if (this.#listings.has(folder)) return this.#listings.get(folder);
    const isSpent = this.#entries > MAX_ENTRIES;
    const entries = isSpent ? [] : entriesIn(folder);
    this.isTruncated ||= isSpent;
    this.#entries += entries?.length ?? 0;
    this.#listings.set(folder, entries);
    return entries;
  }
}
