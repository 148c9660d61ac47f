import { MAX_SECRET_CHARS, matchAt, type SecretRule, sticky } from "./secret-rule.js";

const LABEL = "[A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)?-----";
const BASE64 = "[A-Za-z0-9+/=]";
/** Line breaks as they appear in a file, a terminal, a JSON string and an unquoted `echo`. */
const BREAK = "(?:\\s|\\\\[rn]){1,40}";
/** Room for armour headers, or for what a diff, `grep -n`, a pager or source code puts around each line. */
const GAP_CHARS = 200;
const GAP = `(?:(?!-----)[^]){0,${GAP_CHARS}}?`;
/** After a gap only a full line counts, and a hash does not. */
const FULL_LINE = `(?<!${BASE64})(?![+]?[a-f0-9]{59})${BASE64}{60,}`;
const LINE = `(?:${BREAK}(?![xX]{16})${BASE64}{16,}|${GAP}${FULL_LINE})`;

const HEADER = sticky(LABEL);
const PART_OF_HEADER = sticky("[A-Z0-9 ]{0,41}-{0,4}$");
const KEY = sticky(`${LABEL}${LINE}+([^]{0,${GAP_CHARS}}?-----END ${LABEL})?`);
const PART_OF_LINE = sticky(`${BREAK}${BASE64}+$`);
/** The most characters that can be needed to recognise the next line or the footer. */
const UNDECIDED_CHARS = GAP_CHARS + 64;

/** Where the header, or the last key line after it, ends. Undefined if there is no header, or there is a footer. */
function endOfUnclosed(text: string, from: number): number | undefined {
  const match = matchAt(KEY, text, from) ?? matchAt(HEADER, text, from);
  return match && match[1] === undefined ? from + match[0].length : undefined;
}

/** PEM, OpenSSH and PGP. A header with no key after it, as in source code, is left alone. */
export const PRIVATE_KEY: SecretRule = {
  kind: "private-key",
  prefixes: ["-----BEGIN "],
  maxChars: MAX_SECRET_CHARS,
  find: (text, from) => (matchAt(KEY, text, from) ? { start: 0, end: KEY.lastIndex } : undefined),
  isUndecided(text, from) {
    const end = endOfUnclosed(text, from);
    return end === undefined ? matchAt(PART_OF_HEADER, text, from) !== null : text.length - end < UNDECIDED_CHARS;
  },
  findPartial(text, from) {
    const end = endOfUnclosed(text, from);
    return end !== undefined && matchAt(PART_OF_LINE, text, end) ? { start: 0, end: text.length } : undefined;
  },
};
