import { PRIVATE_KEY } from "./private-key.js";
import type { SecretMatch } from "./scanner.js";
import { WELL_KNOWN_PATH } from "./secret-rule.js";

// An agent writes the text of a command, so it can disguise code as a secret. In a command, a mask therefore covers
// only words that would tell a reader nothing, and never the syntax between them.

const ESCAPED_NEWLINE = "\\\\[rn]";
const KEY_LINE = new RegExp(`${ESCAPED_NEWLINE}|([A-Za-z0-9+/]{16,}={0,2})`, "g");
const WORD = new RegExp(`${ESCAPED_NEWLINE}|([^\\s;&|$(){}\\\\]+)`, "g");
const BREAKS = new RegExp(`^(?:\\s|${ESCAPED_NEWLINE})*$`);

/** All in one letter case, or with capitals only at word starts. Random text of any length is neither. */
const isWords = (text: string): boolean => !/[A-Z](?![a-z]{2})/.test(text) || !/[a-z]/.test(text);

const isPath = (word: string): boolean =>
  WELL_KNOWN_PATH.test(word) || /(?:^|\/)\.\.?\//.test(word) || (word.includes("/") && word.split("/").every(isWords));

/** Single-case tokens, such as hex, are longer than this. */
const NAME_MAX_CHARS = 19;

function isMeaningful(word: string, text: string, at: number, secret: SecretMatch): boolean {
  if (isPath(word)) return true;
  if (secret.kind === PRIVATE_KEY.kind) return isWords(word);
  // A word that is joined to its label or URL cannot be a program or an argument by itself.
  const isJoined = at === secret.start && /\S/.test(text[at - 1] ?? " ");
  return !isJoined && word.length <= NAME_MAX_CHARS && isWords(word);
}

/** The words of a secret in `text` that could not be a program, a path or code. */
export function opaqueParts(text: string, secret: SecretMatch): SecretMatch[] {
  const parts: SecretMatch[] = [];
  const words = text.slice(secret.start, secret.end).matchAll(secret.kind === PRIVATE_KEY.kind ? KEY_LINE : WORD);
  for (const { 1: word, index } of words) {
    const at = secret.start + index;
    if (word === undefined || isMeaningful(word, text, at, secret)) continue;
    const last = parts.at(-1);
    const start = last && BREAKS.test(text.slice(last.end, at)) ? parts.pop()?.start : undefined;
    parts.push({ kind: secret.kind, start: start ?? at, end: at + word.length });
  }
  return parts;
}

/** Sorts secrets, and merges overlapping ones under the kind of the first. */
export function mergeOverlapping(secrets: readonly SecretMatch[]): SecretMatch[] {
  const joined: SecretMatch[] = [];
  for (const secret of secrets.toSorted((a, b) => a.start - b.start || b.end - a.end)) {
    const last = joined.at(-1);
    if (last && secret.start < last.end) joined[joined.length - 1] = { ...last, end: Math.max(last.end, secret.end) };
    else joined.push(secret);
  }
  return joined;
}
