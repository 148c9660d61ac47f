import { join } from "node:path";
import type { PathGlob } from "../policy/judging/path-glob.js";
import { entriesIn, statsOf } from "./disk.js";

/** A terminal waits for this search, and each match costs a mount. */
export const MAX_ENTRIES = 20_000;
export const MAX_MATCHES = 200;

/** Finds what globs match now, since a mount needs a path that exists. One search has one budget. */
export class Search {
  isCutShort = false;
  readonly #listings = new Map<string, ReturnType<typeof entriesIn>>();
  #entries = 0;
  #matches = 0;

  /** The topmost matches. Under `**`, only the folders for which `enters` is true are looked into. */
  find(glob: PathGlob, enters: (folder: string) => boolean): string[] {
    const [root = "/"] = glob.roots;
    if (glob.test(root)) return statsOf(root) ? [root] : [];
    const isEndless = /\*\*./.test(glob.rest);
    const found: string[] = [];
    let folders = [root];
    for (let depth = glob.rest.split("/").length; folders.length > 0 && (depth > 0 || isEndless); depth--) {
      const deeper: string[] = [];
      for (const folder of folders) {
        for (const entry of this.#list(folder)) {
          const path = join(folder, entry.name);
          if (glob.test(path)) found.push(path);
          else if (entry.isDirectory() && (!isEndless || enters(path))) deeper.push(path);
        }
      }
      folders = deeper;
    }
    const kept = found.slice(0, MAX_MATCHES - this.#matches);
    this.#matches += kept.length;
    this.isCutShort ||= kept.length < found.length;
    return kept;
  }

  #list(folder: string): ReturnType<typeof entriesIn> {
    const known = this.#listings.get(folder);
    if (known) return known;
    const isSpent = this.#entries > MAX_ENTRIES;
    const entries = isSpent ? [] : entriesIn(folder);
    this.isCutShort ||= isSpent;
    this.#entries += entries.length;
    this.#listings.set(folder, entries);
    return entries;
  }
}
