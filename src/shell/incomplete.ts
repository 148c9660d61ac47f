import { syntaxOf } from "./syntax.js";

/** Whether bash would answer `text` and Enter with a continuation prompt. False when in doubt. */
export function isIncomplete(text: string): boolean {
  try {
    return syntaxOf(text).error === "incomplete";
  } catch {
    return false; // Too deep, or too slow to parse.
  }
}
