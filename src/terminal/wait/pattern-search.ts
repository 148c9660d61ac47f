import type { Excerpts } from "../output/excerpts.js";
import type { WaitPatterns } from "../terminal-types.js";

/** How far a match may reach back from new output. */
const OVERLAP_BYTES = 4096;
const MAX_MATCHED_CHARS = 500;

/** Looks for patterns in a stream as it grows, so that each byte is searched a bounded number of times. */
export class PatternSearch {
  private searched: number;

  constructor(
    private readonly patterns: WaitPatterns,
    private readonly excerpts: Excerpts,
    private readonly from: number,
  ) {
    this.searched = from;
  }

  /** The first match in what has come up to `to`, redacted. */
  upTo(to: number, more: boolean): string | undefined {
    if (to <= this.searched) return undefined;
    const { transcript } = this.excerpts;
    const first = Math.max(this.from, transcript.start);
    const reach = this.searched - OVERLAP_BYTES;
    const line = reach > first ? transcript.bytes(reach, this.searched).indexOf("\n") + 1 : 0;
    const stretch = { from: Math.max(first, reach + line), to, more };
    // `^` must not match where the search happens to begin inside a line.
    const lead = reach > first && line === 0 ? "\0" : "";
    this.searched = to;
    if (this.patterns.firstMatch(lead + this.excerpts.plain(stretch)) === undefined) return undefined;
    // Only redacted text can end a wait, or patterns could spell out a secret.
    return shortMatch(this.patterns, lead + this.excerpts.masked(stretch));
  }
}

export const shortMatch = (patterns: WaitPatterns, masked: string): string | undefined =>
  patterns.firstMatch(masked)?.replace(/^\0/, "").slice(0, MAX_MATCHED_CHARS);
