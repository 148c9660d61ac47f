import type { TerminalParts } from "../terminal-parts.js";
import type { WaitPatterns } from "../terminal-types.js";
import { PatternSearch } from "../wait/pattern-search.js";
import type { Excerpts, OutputRange } from "./excerpts.js";

/** How much output ahead of a prompt a match may take in. */
const BEFORE_PROMPT_BYTES = 4096;

/** Looks for patterns in output and in the prompt that follows it. The echo, and the prompt that it was typed at, never match. */
export class LiteralSearch {
  private readonly inOutput: PatternSearch;
  private found: string | undefined;

  constructor(
    private readonly parts: TerminalParts,
    private readonly patterns: WaitPatterns,
    private readonly source: Excerpts,
    private readonly from: number,
  ) {
    this.inOutput = new PatternSearch(patterns, source, from);
  }

  next(): string | undefined {
    this.found ??= this.inWhatIsNew();
    return this.found;
  }

  private inWhatIsNew(): string | undefined {
    const { output, exitStatus: ending, idle, poller: watch } = this.parts;
    const isMain = this.source === output.stdout;
    // Once the program waits again, no echo is still on its way.
    const found = this.inOutput.upTo(
      isMain && !watch.waiting ? output.settledEnd : this.source.transcript.end,
      !ending && !idle,
    );
    const prompt = found === undefined && isMain ? this.prompt() : undefined;
    if (!prompt) return found;
    const lead = this.source.transcript.lineStart(Math.max(0, prompt.from - BEFORE_PROMPT_BYTES));
    const before = this.source.masked({ from: Math.min(prompt.from, Math.max(this.from, lead)), to: prompt.from });
    return this.patterns.firstMatch(before + this.source.masked(prompt));
  }

  /** The line that matches, found by halving. It is several lines where the match is. */
  lineOfMatch(): OutputRange {
    const { transcript } = this.source;
    const matches = (from: number, to: number): boolean =>
      this.patterns.firstMatch(this.source.masked({ from, to }).replace(/\n$/, "")) !== undefined;
    let from = Math.max(this.from, this.source.oldest);
    let to = transcript.end;
    if (!matches(from, to)) return this.prompt() ?? { from, to, verbatim: true };
    for (;;) {
      const half = Math.floor((from + to) / 2);
      const cut = [transcript.lineStart(half), transcript.lineEnd(half) ?? to].find((at) => from < at && at < to);
      if (cut !== undefined && matches(from, cut)) to = cut;
      else if (cut !== undefined && matches(cut, to)) from = cut;
      else return { from, to, verbatim: true };
    }
  }

  /** The shell's prompt, where it is unread and nothing has been typed at it. */
  private prompt(): OutputRange | undefined {
    const { idle, shell, output } = this.parts;
    const { transcript } = output;
    const hidden = transcript.lastHidden;
    if (!idle || shell?.phase !== "prompt" || !hidden) return undefined;
    // After a command with no output, its echo and the next prompt are hidden as one.
    const isWhole = hidden.from > transcript.lastInput && !shell.dirty;
    const start = isWhole ? hidden.from : transcript.lineStart(transcript.end);
    const isTypedAt = shell.dirty ? start <= transcript.lastInput : start < transcript.lastInput;
    const from = Math.max(start, this.from, this.source.oldest);
    const to = Math.min(hidden.to, transcript.end);
    return !isTypedAt && from < to ? { from, to, verbatim: true } : undefined;
  }
}
