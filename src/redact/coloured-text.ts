import type { SecretMatch } from "./scanner.js";
import { matchAt } from "./secret-rule.js";

/** The escapes that `grep --color`, a highlighter or `tput sgr0` may put in the middle of a word. */
const COLOUR = /\x1b(?:\[[0-9;:]{0,40}[mK]|\(B)/g;
const PART_OF_COLOUR = /\x1b(?:\[[0-9;:]{0,40}|\()?$/;
const LONGEST_COLOUR = 43;

export const withoutColours = (text: string): string => (text.includes("\x1b") ? text.replace(COLOUR, "") : text);

export const coloursOf = (text: string): string => text.match(COLOUR)?.join("") ?? "";

/** The incomplete colour escape at the end of a text, if there is one. */
export const unfinishedColour = (text: string): string => PART_OF_COLOUR.exec(text.slice(-LONGEST_COLOUR))?.[0] ?? "";

/** Maps increasing offsets in `withoutColours(text)` to offsets in `text`, after any colours at that position. */
function offsetsIn(text: string): (plainOffset: number) => number {
  let skipped = 0;
  let colour = matchAt(COLOUR, text, 0);
  return (plainOffset) => {
    while (colour && colour.index <= plainOffset + skipped) {
      skipped += colour[0].length;
      colour = matchAt(COLOUR, text, colour.index + colour[0].length);
    }
    return plainOffset + skipped;
  };
}

export const offsetIn = (text: string, plainOffset: number): number => offsetsIn(text)(plainOffset);

/**
 * Replaces secrets in `text`. Their offsets refer to `lead` characters of context followed by `withoutColours(text)`.
 * Colours inside a secret are moved after its mask, so that the following text keeps its colour.
 */
export function applyMasks(text: string, secrets: readonly SecretMatch[], lead: number): string {
  if (secrets.length === 0) return text;
  const offsetOf = offsetsIn(text);
  let masked = "";
  let done = 0;
  for (const secret of secrets) {
    if (secret.end <= lead) continue;
    const start = offsetOf(Math.max(secret.start - lead, 0));
    const end = offsetOf(secret.end - lead);
    masked += `${text.slice(done, start)}[REDACTED:${secret.kind}]${coloursOf(text.slice(start, end))}`;
    done = end;
  }
  return masked + text.slice(done);
}
