import { withoutColours } from "./coloured-text.js";

/** One `[REDACTED:kind]` in a text. */
export interface Mask {
  readonly text: string;
  readonly kind: string;
  /** The mask with the word before it, and with the word joined to its end. These identify where it was shown. */
  readonly contexts: readonly string[];
}

/** ptygate never puts a bare `[REDACTED]` in output. Programs and people write that to hide a value themselves. */
const MASK = /\[REDACTED:([a-z-]{1,40})\]/g;
const NEAR_CHARS = 48;

/** Strips the quoting that a shell, sed or a string literal would add to the same text. */
const unquoted = (text: string): string =>
  withoutColours(text)
    .replace(/\\[nr]/g, "\n")
    .replace(/[\\'"]/g, "");

export function masksIn(given: string): Mask[] {
  if (!given.includes("REDACTED")) return [];
  const text = unquoted(given);
  return Array.from(text.matchAll(MASK), ({ 0: mask, 1: kind = "", index }) => {
    const line = text.slice(Math.max(0, index - NEAR_CHARS), index).replace(/^.*[\r\n]/s, "");
    const before = /\w*\W*$/.exec(line)?.[0].replace(/\s/g, "") ?? "";
    const after = /^[@&;]\w+/.exec(text.slice(index + mask.length, index + mask.length + NEAR_CHARS))?.[0];
    return { text: mask, kind, contexts: [before + mask, ...(after ? [mask + after] : [])] };
  });
}

/** The masks that redaction added to `original`, excluding those that were already in it as literal text. */
export function masksAdded(original: string, masked: string): Mask[] {
  if (masked === original) return [];
  const literal = new Map<string, number>();
  for (const { contexts } of masksIn(original)) literal.set(contexts.join(), (literal.get(contexts.join()) ?? 0) + 1);
  return masksIn(masked).filter(({ contexts }) => {
    const left = literal.get(contexts.join()) ?? 0;
    literal.set(contexts.join(), left - 1);
    return left <= 0;
  });
}
