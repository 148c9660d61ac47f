import type { Output } from "../output/output.js";

/** No theme prints more than this before its prompt. */
const MAX_BYTES = 8192;

/**
 * The lines that a theme prints from a hook, before the prompt itself. A background job can print at the same moment,
 * so they are hidden only when there are as many as at the first prompt, and the last line is the same.
 */
export class PromptPreamble {
  private usual: { count: number; last: string | undefined } | undefined;
  /** Where the last command ended, until the prompt starts. */
  private from: number | undefined;

  constructor(private readonly output: Output) {}

  /** The offset from which output may still turn out to be preamble. */
  get undecidedFrom(): number | undefined {
    return this.usual && this.usual.count > 1 ? this.from : undefined;
  }

  /** Call when another shell, with its own theme, has taken over. */
  forget(): void {
    this.usual = undefined;
  }

  commandEnded(): void {
    this.from = this.output.transcript.end;
  }

  /** Returns the offset at which the prompt starts, its preamble included. */
  promptStarts(): number {
    const { from, output } = this;
    const { transcript } = output;
    this.from = undefined;
    if (from === undefined || transcript.end - from > MAX_BYTES) return transcript.end;
    const lines = output.stdout.plain({ from, to: transcript.end, verbatim: true }).split("\n");
    this.usual ??= { count: lines.length, last: lines.at(-1) };
    return lines.length === this.usual.count && lines.at(-1) === this.usual.last ? from : transcript.end;
  }
}
