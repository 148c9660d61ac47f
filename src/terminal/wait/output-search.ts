import type { Excerpts, OutputRange } from "../output/excerpts.js";
import type { OutputSources, Read } from "../output/output-sources.js";
import type { DrivenCommand } from "../shell/driven-shell.js";
import type { TerminalParts } from "../terminal-parts.js";
import type { WaitPatterns } from "../terminal-types.js";

/** How far a match may reach back from new output, or from a prompt. */
const OVERLAP_BYTES = 4096;
const MAX_MATCHED_CHARS = 500;

interface OutputMatch {
  /** Redacted. */
  readonly text: string;
  /** Which of the patterns matched. */
  readonly index: number;
  /** The line around it, for a read that asks for context lines. */
  readonly line?: OutputRange;
}

interface SearchedStream {
  readonly excerpts: Excerpts;
  readonly from: number;
  /** Everything before this offset has been searched. */
  searched: number;
  match?: OutputMatch;
}

/**
 * Searches one read's output as it grows, each byte a bounded number of times. Echo never matches. A literal read also
 * matches the shell's prompt, unless something was typed at it.
 */
export class OutputSearch {
  /** The first result of `next`. */
  match: OutputMatch | undefined;
  private readonly streams: readonly SearchedStream[];

  constructor(
    private readonly parts: TerminalParts,
    private readonly sources: OutputSources,
    private readonly read: Read,
    private readonly patterns: WaitPatterns,
    /** Limits the search to this command's output. */
    private readonly command?: DrivenCommand,
  ) {
    // The core's screen and scrollback views wait for unread output only.
    const isFromUnread = read.cursor === undefined && read.view !== "since_input";
    this.streams = sources.of(read).map((source) => {
      const from = read.literal ? source.from : isFromUnread ? source.mark.unread : source.start;
      return { excerpts: source.excerpts, from, searched: from };
    });
  }

  /** Searches what has arrived since the last call. Returns the text that matched. */
  async next(): Promise<string | undefined> {
    const { read, command } = this;
    const { output } = this.parts;
    if (command && command.from === undefined) return undefined;
    const showsScreen = this.sources.showsScreen(read);
    const hasResponded = output.transcript.end > output.transcript.lastInput;
    if (showsScreen && (hasResponded || (read.literal && read.view === "screen"))) {
      const onScreen = this.find((await output.maskedScreen()).text);
      this.match ??= onScreen;
    }
    if (this.match || (showsScreen && !read.literal)) return this.match?.text;
    const stream = this.matchingStream();
    const wantsLine = read.literal?.contextLines !== undefined && !showsScreen;
    if (stream?.match) this.match = { ...stream.match, line: wantsLine ? this.lineOfMatch(stream) : undefined };
    return this.match?.text;
  }

  /** As `next`, but synchronous, since it leaves out the screen. */
  matchesInStream(): boolean {
    return this.matchingStream() !== undefined;
  }

  private matchingStream(): SearchedStream | undefined {
    return this.streams.find((stream) => (stream.match ??= this.inNewOutput(stream) ?? this.inPrompt(stream)));
  }

  private find(masked: string): OutputMatch | undefined {
    const found = this.patterns.find(masked);
    return found && { index: found.index, text: found.text.replace(/^\0/, "").slice(0, MAX_MATCHED_CHARS) };
  }

  private inNewOutput(stream: SearchedStream): OutputMatch | undefined {
    const { output, poller, exitStatus, idle } = this.parts;
    const { excerpts, searched } = stream;
    const { transcript } = excerpts;
    // Once the program waits again, no echo is still on its way.
    const isSettled = excerpts !== output.stdout || (this.read.literal && poller.waiting);
    const to = isSettled ? transcript.end : (this.command?.to ?? output.settledEnd);
    if (to <= searched) return undefined;
    const first = Math.max(stream.from, transcript.start);
    const reach = searched - OVERLAP_BYTES;
    const line = reach > first ? transcript.bytes(reach, searched).indexOf("\n") + 1 : 0;
    const range = { from: Math.max(first, reach + line), to, more: !exitStatus && !idle };
    // `^` must not match where the search happens to begin inside a line.
    const lead = reach > first && line === 0 ? "\0" : "";
    stream.searched = to;
    // Only redacted text can end a wait, or patterns could spell out a secret. Redacting is slow, so it comes second.
    return this.patterns.find(lead + excerpts.plain(range)) && this.find(lead + excerpts.masked(range));
  }

  private inPrompt({ excerpts, from }: SearchedStream): OutputMatch | undefined {
    const prompt = this.read.literal && excerpts === this.parts.output.stdout && this.promptRange(from);
    if (!prompt) return undefined;
    const lead = excerpts.transcript.lineStart(Math.max(0, prompt.from - OVERLAP_BYTES));
    const before = excerpts.masked({ from: Math.min(prompt.from, Math.max(from, lead)), to: prompt.from });
    return this.find(before + excerpts.masked(prompt));
  }

  /** The shell's prompt, if it is after `start` and nothing has been typed at it. */
  private promptRange(start: number): OutputRange | undefined {
    const { idle, shell, output } = this.parts;
    const { transcript } = output;
    const hidden = transcript.lastHidden;
    if (!idle || shell?.phase !== "prompt" || !hidden) return undefined;
    // After a command with no output, its echo and the next prompt are hidden as one range.
    const isOnlyPrompt = hidden.from > transcript.lastInput && !shell.dirty;
    const promptStart = isOnlyPrompt ? hidden.from : transcript.lineStart(transcript.end);
    const isTypedAt = shell.dirty ? promptStart <= transcript.lastInput : promptStart < transcript.lastInput;
    const from = Math.max(promptStart, start, output.stdout.oldest);
    const to = Math.min(hidden.to, transcript.end);
    return !isTypedAt && from < to ? { from, to, verbatim: true } : undefined;
  }

  /** The line that matches, found by bisection. It is several lines if the match spans them. */
  private lineOfMatch({ excerpts, from: start }: SearchedStream): OutputRange {
    const { transcript } = excerpts;
    const matches = (from: number, to: number): boolean =>
      this.patterns.find(excerpts.masked({ from, to }).replace(/\n$/, "")) !== undefined;
    let from = Math.max(start, excerpts.oldest);
    let to = transcript.end;
    if (!matches(from, to)) return this.promptRange(start) ?? { from, to, verbatim: true };
    for (;;) {
      const half = Math.floor((from + to) / 2);
      const cut = [transcript.lineStart(half), transcript.lineEnd(half) ?? to].find((at) => from < at && at < to);
      if (cut !== undefined && matches(from, cut)) to = cut;
      else if (cut !== undefined && matches(cut, to)) from = cut;
      else return { from, to, verbatim: true };
    }
  }
}
