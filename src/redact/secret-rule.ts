/** Offsets of a secret in a text. */
export interface SecretRange {
  readonly start: number;
  readonly end: number;
}

/** One kind of secret. Its methods get the text from one of its `prefixes` on, and the length of that prefix. */
export interface SecretRule {
  /** Shown in the mask. */
  readonly kind: string;
  /** Literal prefixes of two or more characters. Only these are searched for, which keeps ordinary output fast. */
  readonly prefixes: readonly string[];
  /** A sticky lookbehind of at most `LOOKBEHIND_CHARS`, which must match at the prefix. */
  readonly lookbehind?: RegExp;
  /** The most characters that it reads, and so the most that a stream buffers. */
  readonly maxChars: number;
  /** A stream does not wait for the rest of it, since that delay would confirm a guess at its start. */
  readonly isNeverAwaited?: boolean;
  find(text: string, from: number): SecretRange | undefined;
  /** True whenever more text could change the answer of `find`. */
  isUndecided(text: string, from: number): boolean;
  /** Matches the end of the text if that can only be the start of a secret. */
  findPartial(text: string, from: number): SecretRange | undefined;
}

export const LOOKBEHIND_CHARS = 24;

/** The start of a word, also after a terminal escape, an escaped `\n` or a `%20`. */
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

/** Regexes for what follows a prefix. The secret is a final capturing group, or else the match with its prefix. */
interface Patterns {
  readonly complete: string;
  /** These two are anchored at the end of the text. */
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
  prefixes: readonly string[],
  patterns: Patterns,
  lookbehind = WORD_START,
): SecretRule {
  const undecided = sticky(`(?:${patterns.undecided})$`);
  return {
    kind,
    prefixes,
    lookbehind,
    maxChars: MAX_SECRET_CHARS,
    find: finder(sticky(patterns.complete)),
    isUndecided: (text, from) => matchAt(undecided, text, from) !== null,
    findPartial: finder(sticky(`(?:${patterns.partial})$`)),
  };
}

/** Matches exactly `value`, or at least `minPartialChars` of it at the end of a text. */
export const literalRule = (kind: string, value: string, prefixChars: number, minPartialChars: number): SecretRule => ({
  kind,
  prefixes: [value.slice(0, prefixChars)],
  maxChars: value.length,
  find: (text) => (text === value ? { start: 0, end: value.length } : undefined),
  isUndecided: (text) => value.startsWith(text),
  findPartial: (text) => (text.length >= minPartialChars ? { start: 0, end: text.length } : undefined),
});
