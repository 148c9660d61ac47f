import type { SecretMatch } from "./scanner.js";
import { matchAt } from "./secret-rule.js";

/** What `grep --color`, a highlighter or `tput sgr0` may put in the middle of a word. */
const COLOUR = /\x1b(?:\[[0-9;:]{0,40}[mK]|\(B)/g;
const PART_OF_COLOUR = /\x1b(?:\[[0-9;:]{0,40}|\()?$/;
const LONGEST_COLOUR = 43;

export const withoutColours = (text: string): string => (text.includes("\x1b") ? text.replace(COLOUR, "") : text);

export const coloursOf = (text: string): string => text.match(COLOUR)?.join("") ?? "";

/** The end of a text, if a colour escape was cut off there. */
export const unfinishedColour = (text: string): string => PART_OF_COLOUR.exec(text.slice(-LONGEST_COLOUR))?.[0] ?? "";

/** Turns rising offsets in `withoutColours(text)` into offsets in `text`, past the colours that stand there. */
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
 * Replaces secrets that were found in some other text of `lead` characters followed by `withoutColours(text)`.
 * Colours within a secret follow its mask, so that what comes next looks as it did.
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
