import { closest, distance } from "fastest-levenshtein";
import { GateError } from "../../common/errors.js";
import { visible } from "../../common/visible.js";
import { shortened } from "../../common/wording.js";

/** The keys and indexes that lead to one value of a policy file. */
export type KeyPath = readonly (string | number)[];

export interface Fault {
  /** `FILE:LINE`, a file, or a variable's name. */
  readonly at: string;
  /** What is wrong, and the fix. */
  readonly message: string;
}

const SHOWN_FAULTS = 25;
const SHOWN_CHARS = 60;

/** One line for each fault, safe to print. */
export class PolicyError extends GateError {
  constructor(readonly faults: readonly Fault[]) {
    const lines = faults.slice(0, SHOWN_FAULTS).map(({ at, message }) => visible(`${at}: ${message}`));
    if (faults.length > SHOWN_FAULTS) lines.push(`${faults.length - SHOWN_FAULTS} more faults are not shown.`);
    super("bad_config", { what: lines.join("\n"), next: "" });
  }
}

export const faultAt = (at: string, message: string): PolicyError => new PolicyError([{ at, message }]);

export function throwAny(faults: readonly Fault[]): void {
  if (faults.length > 0) throw new PolicyError(faults);
}

export const quoted = (text: string): string => JSON.stringify(shortened(text, SHOWN_CHARS));

/** The known word that `word` could be a slip for. */
export function nearest(word: string, known: readonly string[]): string | undefined {
  if (known.length === 0) return undefined;
  const typed = word.slice(0, 200).toLowerCase();
  const best = closest(typed, known);
  return distance(typed, best) <= Math.max(2, best.length / 3) ? best : undefined;
}
