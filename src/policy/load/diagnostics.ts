import { closest, distance } from "fastest-levenshtein";
import { GateError } from "../../common/errors.js";
import { ellipsize } from "../../common/text/format.js";
import { printable } from "../../common/text/printable.js";

/** The keys and indexes that lead to one value in a policy file. */
export type KeyPath = readonly (string | number)[];

/** The result of one check, before its path is turned into a line. Without a message, the check passed. */
export type Finding = readonly [path: KeyPath, message: string | undefined];

export interface PolicyDiagnostic {
  /** `FILE:LINE`, a file, or a variable's name. */
  readonly at: string;
  /** What is wrong, and how to fix it. */
  readonly message: string;
}

const MAX_SHOWN_DIAGNOSTICS = 25;
const SHOWN_CHARS = 60;

/** The message has one line for each diagnostic, and is safe to print. */
export class PolicyError extends GateError {
  constructor(readonly diagnostics: readonly PolicyDiagnostic[]) {
    const lines = diagnostics.slice(0, MAX_SHOWN_DIAGNOSTICS).map(({ at, message }) => printable(`${at}: ${message}`));
    if (diagnostics.length > MAX_SHOWN_DIAGNOSTICS)
      lines.push(`${diagnostics.length - MAX_SHOWN_DIAGNOSTICS} more errors are not shown.`);
    super("bad_config", { what: lines.join("\n"), next: "" });
  }
}

export const policyErrorAt = (at: string, message: string): PolicyError => new PolicyError([{ at, message }]);

export function throwIfAny(errors: readonly PolicyDiagnostic[]): void {
  if (errors.length > 0) throw new PolicyError(errors);
}

export const quoted = (text: string): string => JSON.stringify(ellipsize(text, SHOWN_CHARS));

/** The known word that `word` may be a typo of. */
export function nearest(word: string, known: readonly string[]): string | undefined {
  if (known.length === 0) return undefined;
  const typed = word.slice(0, 200).toLowerCase();
  const best = closest(typed, known);
  return distance(typed, best) <= Math.max(2, best.length / 3) ? best : undefined;
}
