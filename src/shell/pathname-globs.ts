import { tryOrUndefined } from "../common/errors.js";
import type { Budget } from "./budget.js";
import { MAX_GLOB_PART_LENGTH, NAME_MAX } from "./limits.js";
import { hasGap, SOME } from "./word.js";
import { type WordGlob, wordGlob } from "./word-glob.js";

const SIMPLE_WILDCARD = /\\(.)|\*+|\?/gs;
/** The last alternative consumes an unclosed bracket in one step, so that a run of them is scanned only once. */
const WILDCARD = new RegExp(`${SIMPLE_WILDCARD.source}|\\[[!^]?\\]?[^\\]/]*\\]|(\\[[^\\]/]*)`, "gs");

export const escapeGlob = (text: string): string => text.replace(/[\\*?[\]{}]/g, "\\$&");

/** A glob as text, with SOME for each wildcard. */
export const outlineOf = (glob: string): string =>
  glob.replace(
    WILDCARD,
    (_, escaped?: string, unclosed?: string) =>
      escaped ?? unclosed?.replace(SIMPLE_WILDCARD, (_all, inner) => inner ?? SOME) ?? SOME,
  );

/** Character classes that `wordGlob` does not support are widened, so this may match more than the shell would. */
export function shellGlob(glob: string): WordGlob {
  const widened = glob.replace(/\[[!^]?\[:\w+:\]\]/g, "?").replace(/\\.|[{}]/gs, (s) => (s[1] ? s : `\\${s}`));
  return tryOrUndefined(() => wordGlob([widened])) ?? wordGlob(["*"]);
}

/** Matches one path segment of a glob. A dot file matches only a segment that starts with a dot. */
export function nameMatcher(part: string): (name: string) => boolean {
  const pattern = shellGlob(part);
  const dotted = outlineOf(part).startsWith(".");
  return (name) => (dotted || !name.startsWith(".")) && pattern.test(name);
}

/** Expands globs against the disk, comparing a bounded number of names for a whole line. */
export class Globber {
  /** Each glob that matched something, with all of its matches. */
  readonly expanded: { readonly glob: string; readonly cwds: readonly string[]; readonly paths: readonly string[] }[] =
    [];

  constructor(
    private readonly namesIn: (directory: string) => readonly string[] | undefined,
    private readonly budget: Budget,
  ) {}

  matches(glob: string, cwds: readonly string[]): { paths: readonly string[]; complete: boolean } {
    if (hasGap(glob)) return { paths: [], complete: true };
    const { budget } = this;
    const found = new Set<string>();
    let complete = true;
    for (const cwd of glob.startsWith("/") ? [""] : cwds.filter((directory) => !hasGap(directory))) {
      let paths = [""];
      let wild = false;
      for (const [at, part] of glob.split("/").entries()) {
        const join = (path: string, name: string): string => (at === 0 ? name : `${path}/${name}`);
        const literal = outlineOf(part);
        wild ||= literal.includes(SOME);
        if (!wild || /^\.{0,2}$/.test(literal)) {
          budget.spend(paths.length);
          paths = paths.map((path) => join(path, literal));
          continue;
        }
        if (part.length > MAX_GLOB_PART_LENGTH) {
          // Such text is usually data, not a glob, and too long to match any file name.
          complete &&= literal.replaceAll(SOME, "").length > NAME_MAX;
          paths = [];
        }
        if (paths.length === 0) break;
        const matches = nameMatcher(part);
        paths = paths.flatMap((path) => {
          const names = budget.globNamesLeft > 0 ? this.namesIn(`${cwd}/${path}`) : undefined;
          budget.globNamesLeft -= 20 + (names?.length ?? 0);
          complete &&= names !== undefined;
          if (names?.length === 1 && names[0] === SOME) return [join(path, literal)];
          return (names ?? []).filter(matches).map((name) => join(path, name));
        });
      }
      for (const path of paths) found.add(path);
    }
    budget.allowFor(found.size);
    budget.isIncomplete ||= !complete;
    const all = [...found].sort();
    if (all.length > 0) this.expanded.push({ glob, cwds, paths: all });
    const paths = budget.take("globMatches", all);
    return { paths, complete: complete && paths.length === found.size };
  }
}
