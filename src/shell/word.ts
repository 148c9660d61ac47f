// Text that is unknown until a command runs is a "gap". It is marked by a Unicode noncharacter, which survives joining
// and reparsing.

/** Any text at all. */
export const UNKNOWN = "\uFDD0";
/** Any text, from a downloader. */
export const FETCHED = "\uFDD1";
/** One plain name or number: no option, no `/`, no shell syntax. */
export const NAME = "\uFDD2";
/** Any of several names, as a glob or a search produces them. */
export const SOME = "\uFDD3";

const ANYTHING = /[\uFDD0\uFDD1]/;
const ANY_GAP = /[\uFDD0-\uFDD3]/;

export const isUnknown = (text: string): boolean => ANYTHING.test(text);
export const hasGap = (text: string): boolean => ANY_GAP.test(text);
export const knownRuns = (text: string): string[] => text.split(ANY_GAP);

/** The gap for text that is derived from `sources` in some unknown way. */
export const unknownFrom = (...sources: (string | undefined)[]): string =>
  sources.some((source) => source?.includes(FETCHED)) ? FETCHED : UNKNOWN;

const SHOWN: Readonly<Record<string, string>> = {
  [UNKNOWN]: "<unknown>",
  [FETCHED]: "<downloaded>",
  [NAME]: "<name>",
  [SOME]: "*",
};

export const shown = (text: string): string => text.replace(/[\uFDD0-\uFDD3]/g, (gap) => SHOWN[gap] ?? gap);

export type Span = readonly [start: number, end: number];

/** How to list all the names that a word may be. It is used only to count what would be lost. */
export type Listing =
  | { readonly kind: "glob"; readonly glob: string; readonly isExact: boolean }
  /** `action` is the range of the arguments that act on the names. */
  | { readonly kind: "find"; readonly args: readonly string[]; readonly action: Span };

/** One argument, after expansion. */
export interface Word {
  readonly text: string;
  /** The glob that it came from, with SOME for each wildcard. */
  readonly pattern?: string;
  readonly listing?: Listing;
  /** For a process substitution: what reading it gives. */
  readonly content?: string;
}

export const lastName = (path: string): string => path.slice(path.lastIndexOf("/") + 1);

/** The words' texts. A glob's pattern comes before its matches, to cover files created before the command runs. */
export const withPatterns = (words: readonly Word[]): string[] =>
  words.flatMap(({ text, pattern }, at) => (pattern && pattern !== words[at - 1]?.pattern ? [pattern, text] : [text]));

export const wordsOf = (texts: readonly string[]): Word[] => texts.map((text) => ({ text }));
