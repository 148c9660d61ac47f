/** Offsets of a secret in a text. */
export interface Span {
  readonly start: number;
  readonly end: number;
}

/** One kind of secret. Its methods are given the text from one of its `starts` on, and the length of that start. */
export interface SecretRule {
  /** Shown in the mask. */
  readonly kind: string;
  /** Literal openings, of two characters or more. Only these are searched for, which keeps ordinary output fast. */
  readonly prefixes: readonly string[];
  /** A sticky lookbehind, of at most `LOOKBEHIND_CHARS`, that must hold where the opening stands. */
  readonly lookbehind?: RegExp;
  /** The most it reads, and so the most that a stream holds back. */
  readonly maxChars: number;
  find(text: string, from: number): Span | undefined;
  /** True whenever more text could change the answer of `find`. */
  isUndecided(text: string, from: number): boolean;
  /** The end of the text, if that can only be the start of a secret. */
  findPartial(text: string, from: number): Span | undefined;
}

export const LOOKBEHIND_CHARS = 24;

/** The start of a word, also where the letter before it ends a terminal escape, a written `\n` or a `%20`. */
const WORD_START = /(?<![A-Za-z0-9])|(?<=\x1b\[[0-9;?]{0,20}[A-Za-z]|\\[nrt]|%[0-9A-F]{2})/y;

/** Well above the largest real tokens and private keys: a PGP key with 4,096-bit subkeys is 10 KB. */
export const MAX_SECRET_CHARS = 32 * 1024;

export const WELL_KNOWN_PATH =
  /^(?:~|\/(?:Users|Library|bin|dev|etc|home|mnt|nix|opt|private|proc|root|run|sbin|srv|tmp|usr|var))(?:\/\S*)?$/;

export const sticky = (source: string): RegExp => new RegExp(source, "y");

export function matchAt(pattern: RegExp, text: string, at: number): RegExpExecArray | null {
  pattern.lastIndex = at;
  return pattern.exec(text);
}

/** What follows an opening. A capturing group is the secret, and ends the match; with none, the opening is part of it. */
interface Patterns {
  readonly complete: string;
  /** These two are matched up to the end of the text. */
  readonly undecided: string;
  readonly partial: string;
}

function finder(pattern: RegExp): SecretRule["find"] {
  return (text, from) => {
    const match = matchAt(pattern, text, from);
    if (!match) return undefined;
    const end = from + match[0].length;
    return { start: match[1] === undefined ? 0 : end - match[1].length, end };
  };
}

export function patternRule(
  kind: string,
  starts: readonly string[],
  patterns: Patterns,
  after = WORD_START,
): SecretRule {
  const open = sticky(`(?:${patterns.undecided})$`);
  return {
    kind,
    prefixes: starts,
    lookbehind: after,
    maxChars: MAX_SECRET_CHARS,
    find: finder(sticky(patterns.complete)),
    isUndecided: (text, from) => matchAt(open, text, from) !== null,
    findPartial: finder(sticky(`(?:${patterns.partial})$`)),
  };
}
