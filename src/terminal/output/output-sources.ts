import { GateError } from "../../common/errors.js";
import type { Literal, ReadQuery, StreamExtent, TerminalOptions } from "../terminal-types.js";
import { type Excerpts, toCharacterStart } from "./excerpts.js";
import type { Output } from "./output.js";

/** More than this counts as output without being rendered. */
const SURELY_TEXT_BYTES = 1024;
const MAX_UTF8_BYTES = 4;

/** What a call reads. See `OutputReader` for how a literal read differs. */
export interface Read extends ReadQuery {
  readonly literal?: Literal;
}

/** A literal read brings its own query. */
export const readOf = (query: ReadQuery, literal: Literal | undefined): Read =>
  literal ? { ...literal, view: literal.view ?? "new", literal } : query;

/** The views that always include prompts and echo, and start at the oldest output. */
export const isScrollback = ({ view }: Read): boolean => view === "tail" || view === "history";

/** One stream of a read. */
export interface Source {
  readonly excerpts: Excerpts;
  /** Moved when the read consumes output. */
  readonly mark: { unread: number };
  /** Where the read asks to start. */
  readonly start: number;
  /** The same, or the oldest offset that is still available if that is later. */
  readonly from: number;
}

/** Decides which streams a read covers, and from which offset. Searches and reads share it, so that they agree. */
export class OutputSources {
  /** A literal read of one stream consumes nothing from a read of both. */
  private readonly marks = { stdout: { unread: 0 }, stderr: { unread: 0 } };

  constructor(
    private readonly output: Output,
    private readonly options: Pick<TerminalOptions, "separateStreams" | "maxReadableBytes">,
  ) {}

  get extents(): { stdout: StreamExtent; stderr?: StreamExtent; lastInput: number } {
    const { stdout, stderr, transcript } = this.output;
    const extentOf = (stream: Excerpts): StreamExtent => ({
      start: this.oldestBuffered(stream),
      end: stream.transcript.end,
    });
    const errors = this.options.separateStreams ? extentOf(stderr) : undefined;
    return { stdout: extentOf(stdout), stderr: errors, lastInput: transcript.lastInput };
  }

  assertReadable({ stream = "stdout", cursor = 0 }: Read): void {
    const refuse = (why: string, next: string): GateError =>
      new GateError("invalid", { what: "Nothing was read.", why, next });
    if (stream === "stderr" && !this.options.separateStreams) {
      throw refuse("This terminal shows stdout and stderr together.", "Open one with separate_streams.");
    }
    const { end } = this.output[stream].transcript;
    if (!Number.isInteger(cursor) || cursor < 0 || cursor > end) {
      throw refuse(
        `The output has no cursor ${cursor}: it ends at ${end}.`,
        "Use a cursor from this terminal's results.",
      );
    }
  }

  /** The main stream, and stderr where the read covers both. */
  of(read: Read): [Source] | [Source, Source] {
    const { stream, cursor, view, literal } = read;
    const { stdout, stderr } = this.output;
    if (!this.options.separateStreams) return [this.source(read, stdout)];
    if (stream) return [this.source(read, this.output[stream], literal && this.marks[stream])];
    const hasBoth = cursor === undefined && (!literal || view === "new");
    return hasBoth ? [this.source(read, stdout), this.source(read, stderr)] : [this.source(read, stdout)];
  }

  /** While a full-screen program runs, most reads get its screen instead of the stream. */
  showsScreen({ view, stream, cursor, literal }: Read): boolean {
    const { paintedSince } = this.output.screen;
    if (literal && cursor !== undefined) return false;
    if (view === "screen") return true;
    if (paintedSince === undefined || stream === "stderr") return false;
    return view !== "history" && (cursor === undefined || cursor >= paintedSince);
  }

  /** Whether the read would return any text, prompts and echo included. */
  hasText(read: Read): boolean {
    return this.of(read).some(({ excerpts, start: from }) => {
      const to = excerpts.transcript.end;
      if (to <= from) return false;
      return (
        to - from > SURELY_TEXT_BYTES || this.showsScreen(read) || excerpts.plain({ from, to, verbatim: true }) !== ""
      );
    });
  }

  private source(read: Read, excerpts: Excerpts, mark: Source["mark"] = excerpts.transcript): Source {
    const start =
      read.cursor ?? (read.view === "new" ? mark.unread : isScrollback(read) ? 0 : excerpts.transcript.lastInput);
    const oldest = read.literal ? this.oldestBuffered(excerpts) : excerpts.oldest;
    return { excerpts, mark, start, from: Math.max(start, oldest) };
  }

  /** The oldest offset within `maxReadableBytes`, at the start of a character. */
  private oldestBuffered({ oldest, transcript }: Excerpts): number {
    const { end } = transcript;
    const lowered = end - (this.options.maxReadableBytes ?? end);
    if (lowered <= oldest) return oldest;
    const bytes = transcript.bytes(lowered, Math.min(end, lowered + MAX_UTF8_BYTES));
    return lowered + toCharacterStart(bytes);
  }
}
