import { withoutColours } from "./coloured-text.js";

/** One `[REDACTED:kind]` in a text. */
export interface Mask {
  readonly text: string;
  readonly kind: string;
  /** The word before it and the one joined to its end, by which its place is known again. */
  readonly contexts: readonly string[];
}

/** A bare `[REDACTED]` is never in output, and is what programs and people write to hide a value themselves. */
const MASK = /\[REDACTED:([a-z-]{1,40})\]/g;
const NEAR_CHARS = 48;

/** Without what shell, sed or a string literal needs around the same text. */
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

/** The masks that redaction made of `original`, and not those that it held as text already. */
export function masksAdded(original: string, masked: string): Mask[] {
  if (masked === original) return [];
  const literal = new Map<string, number>();
  for (const { contexts: places } of masksIn(original))
    literal.set(places.join(), (literal.get(places.join()) ?? 0) + 1);
  return masksIn(masked).filter(({ contexts: places }) => {
    const left = literal.get(places.join()) ?? 0;
    literal.set(places.join(), left - 1);
    return left <= 0;
  });
}
