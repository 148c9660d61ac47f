import { hasGap, SOME } from "./word.js";
import { type WordGlob, wordGlob } from "./word-glob.js";
import type { World } from "./world.js";

const MAX_MATCHES = 500;
const MAX_NAMES_PER_LINE = 50_000;
const MAX_PATTERN_LENGTH = 4096;

const WILDCARD = /\\(.)|\*+|\?|\[[!^]?\]?[^\]/]{0,255}\]/gs;

export const escapeGlob = (text: string): string => text.replace(/[\\*?[\]{}]/g, "\\$&");

/** A glob as text, with SOME for each wildcard. */
export const outlineOf = (glob: string): string => glob.replace(WILDCARD, (_, escaped) => escaped ?? SOME);

/** Where the shell's classes are beyond `wordGlob`, it matches more than the shell would. */
export function shellGlob(glob: string): WordGlob {
  try {
    return wordGlob([glob.replace(/\[[!^]?\[:\w+:\]\]/g, "?").replace(/\\.|[{}]/gs, (s) => (s[1] ? s : `\\${s}`))]);
  } catch {
    return wordGlob(["*"]);
  }
}

/** Expands globs against the disk, looking at a bounded number of names for a whole line. */
export class Globber {
  private namesLeft = MAX_NAMES_PER_LINE;

  constructor(private readonly world: Pick<World, "names">) {}

  matches(glob: string, cwds: readonly string[]): { paths: string[]; complete: boolean } {
    if (hasGap(glob) || glob.length > MAX_PATTERN_LENGTH) return { paths: [], complete: true };
    const found = new Set<string>();
    let complete = true;
    for (const cwd of glob.startsWith("/") ? [""] : cwds.filter((folder) => !hasGap(folder))) {
      let paths = [""];
      let wild = false;
      for (const [at, part] of glob.split("/").entries()) {
        const join = (path: string, name: string): string => (at === 0 ? name : `${path}/${name}`);
        const literal = outlineOf(part);
        wild ||= literal.includes(SOME);
        if (!wild || /^\.{0,2}$/.test(literal)) {
          paths = paths.map((path) => join(path, literal));
          continue;
        }
        const pattern = shellGlob(part);
        const dotted = literal.startsWith(".");
        paths = paths.flatMap((path) => {
          const names = this.namesLeft > 0 ? this.world.names(`${cwd}/${path}`) : undefined;
          this.namesLeft -= 20 + (names?.length ?? 0);
          complete &&= names !== undefined;
          if (names?.length === 1 && names[0] === SOME) return [join(path, literal)];
          const matching = (names ?? []).filter((name) => (dotted || !name.startsWith(".")) && pattern.test(name));
          return matching.map((name) => join(path, name));
        });
      }
      for (const path of paths) found.add(path);
    }
    return { paths: [...found].sort().slice(0, MAX_MATCHES), complete: complete && found.size <= MAX_MATCHES };
  }
}
