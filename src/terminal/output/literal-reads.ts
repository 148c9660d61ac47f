import type { TerminalParts } from "../terminal-parts.js";
import type { Literal, StreamExtent, Terminal, TerminalOutcome, WaitOptions, WaitPatterns } from "../terminal-types.js";
import { type Excerpts, type OutputRange, withoutFinalNewline } from "./excerpts.js";
import { LiteralSearch } from "./literal-search.js";
import type { View, Views } from "./views.js";

const DEFAULT_BYTES = 64 * 1024;
/** Room for any one character or masked secret, so that reading always moves on. */
const PROGRESS_BYTES = 64;
const MATCH_LINE_BYTES = 4096;
const MAX_MATCHED_CHARS = 500;
/** More than this is output, whatever escapes it holds. */
const SURELY_TEXT_BYTES = 1024;

export type LiteralView = View & Pick<TerminalOutcome, "has_more" | "match_line" | "context">;

export interface Waited extends Pick<TerminalOutcome, "matched" | "pattern_index" | "timed_out"> {
  readonly line?: OutputRange;
}

/** A stream, and how far it has been read. */
interface Place {
  readonly source: Excerpts;
  readonly mark: { unread: number };
}

/** Reads that give output as it was shown, with prompts and echo, and that wait as the compatible toolsets do. */
export class LiteralReads {
  /** Reading one of two separate streams takes nothing from a read of both. */
  private readonly marks = { stdout: { unread: 0 }, stderr: { unread: 0 } };

  constructor(
    private readonly parts: TerminalParts,
    private readonly views: Views,
    private readonly options: { readonly separateStreams: boolean; readonly bufferBytes?: number },
  ) {}

  get streams(): Terminal["streams"] {
    const { stdout, stderr, transcript } = this.parts.output;
    const extentOf = (source: Excerpts): StreamExtent => ({ start: this.oldestOf(source), end: source.transcript.end });
    const errors = this.options.separateStreams ? extentOf(stderr) : undefined;
    return { stdout: extentOf(stdout), stderr: errors, lastInput: transcript.lastInput };
  }

  /** The first offset that a read can still have. */
  private oldestOf({ oldest, transcript }: Excerpts): number {
    const lowered = transcript.end - (this.options.bufferBytes ?? transcript.end);
    if (lowered <= oldest) return oldest;
    const inCharacter = transcript.bytes(lowered, transcript.end).findIndex((byte) => byte < 0x80 || byte >= 0xc0);
    return lowered + Math.max(0, inCharacter);
  }

  private placesOf({ stream, cursor, view = "new" }: Literal): [Place] | [Place, Place] {
    const { output } = this.parts;
    const whole = (source: Excerpts): Place => ({ source, mark: source.transcript });
    if (!this.options.separateStreams) return [whole(output.stdout)];
    if (stream) return [{ source: output[stream], mark: this.marks[stream] }];
    return cursor === undefined && view === "new"
      ? [whole(output.stdout), whole(output.stderr)]
      : [whole(output.stdout)];
  }

  private startOf({ cursor, view = "new" }: Literal, { source, mark }: Place): number {
    if (cursor !== undefined || view === "new") return cursor ?? mark.unread;
    return view === "tail" || view === "history" ? 0 : source.transcript.lastInput;
  }

  /** `isAtPrompt`: a shell or a program is seen to wait for input. */
  async wait(literal: Literal, wait: WaitOptions, isAtPrompt: () => boolean): Promise<Waited> {
    const { until } = literal;
    if (wait.waitFor) return this.search(literal, wait, wait.waitFor);
    if (until === "now") return {};
    const deadline = performance.now() + wait.waitMs;
    const { quietMs } = wait;
    const answered = (): boolean => until !== "end" && quietMs !== undefined && this.hasOutput(literal);
    const settled = (): boolean => isAtPrompt() && (until === "prompt" || (until === "output" && answered()));
    await this.until({ ...wait, quietMs: undefined }, () => settled() || answered());
    if (this.parts.exitStatus || settled()) return {};
    if (!answered()) return { timed_out: true };
    await this.until({ ...wait, waitMs: deadline - performance.now() }, settled);
    // A timer may fire up to a millisecond early.
    return this.parts.exitStatus || settled() || performance.now() < deadline - 2 ? {} : { timed_out: true };
  }

  private until(wait: WaitOptions, over: () => boolean): Promise<unknown> {
    const goal = { over: () => this.parts.exitStatus !== undefined || over(), definite: () => false };
    return this.parts.waiters.until(wait, goal);
  }

  private hasOutput(literal: Literal): boolean {
    return this.placesOf(literal).some((place) => {
      const { source } = place;
      const stretch = { from: this.startOf(literal, place), to: source.transcript.end, verbatim: true };
      if (stretch.to <= stretch.from) return false;
      return stretch.to - stretch.from > SURELY_TEXT_BYTES || this.isPainted(literal) || source.plain(stretch) !== "";
    });
  }

  private isPainted({ view = "new", stream, cursor }: Literal): boolean {
    return cursor === undefined && this.views.showsScreen({ view, stream });
  }

  private async search(literal: Literal, wait: WaitOptions, given: WaitPatterns): Promise<Waited> {
    const { parts } = this;
    let index: number | undefined;
    const patterns: WaitPatterns = {
      ...given,
      firstMatch(text) {
        const found = given.find(text);
        index = found?.index ?? index;
        return found?.text;
      },
    };
    const searches = this.placesOf(literal).map(
      (place) =>
        new LiteralSearch(
          parts,
          patterns,
          place.source,
          Math.max(this.startOf(literal, place), this.oldestOf(place.source)),
        ),
    );
    let line: OutputRange | undefined;
    const search = async (): Promise<string | undefined> => {
      const { end, lastInput } = parts.output.transcript;
      if (literal.view === "screen" || (this.isPainted(literal) && end > lastInput)) {
        const onScreen = patterns.firstMatch((await this.views.screen()).text);
        if (onScreen !== undefined) return onScreen;
      }
      for (const one of searches) {
        const found = one.next();
        if (found === undefined) continue;
        if (literal.contextLines !== undefined && !this.isPainted(literal)) line = one.lineOfMatch();
        return found;
      }
      return undefined;
    };
    const definite = (): boolean => parts.poller.waiting || (parts.idle && parts.shell?.phase === "prompt");
    const over = (): boolean =>
      parts.exitStatus !== undefined || (parts.poller.waiting && searches.some((one) => one.next() !== undefined));
    const matched = await parts.waiters.until(wait, { over, definite, search });
    if (matched === undefined) return { timed_out: parts.exitStatus ? undefined : true };
    return { matched: matched.replace(/^\0/, "").slice(0, MAX_MATCHED_CHARS), pattern_index: index, line };
  }

  async build(literal: Literal, wait: WaitOptions, { matched, line }: Waited): Promise<LiteralView> {
    const [main, errors] = this.placesOf(literal);
    const { maxBytes = DEFAULT_BYTES } = wait;
    const { view = "new", cursor, peek, contextLines } = literal;
    const isMiss = contextLines !== undefined && matched === undefined;
    // What a cancelled or held call leaves unread is there for the next one.
    const takes = view === "new" && cursor === undefined && !peek && !isMiss && !wait.signal.aborted;
    if (line) return this.around(main, literal, line, takes);
    if (maxBytes === 0) return { output: "", cursor: main.source.transcript.end };
    if (this.isPainted(literal)) return this.screen(main, literal, { maxBytes, matched, takes });
    const fromEnd = matched !== undefined || isMiss || view !== "new";
    const first = this.text(main, literal, { maxBytes, fromEnd, takes });
    const room = maxBytes - Buffer.byteLength(first.output);
    if (!errors || room < Math.min(PROGRESS_BYTES, maxBytes)) return first;
    const second = this.text(errors, literal, { maxBytes: room, fromEnd, takes });
    const dropped_bytes = (first.dropped_bytes ?? 0) + (second.dropped_bytes ?? 0) || undefined;
    return { ...first, output: first.output + second.output, dropped_bytes };
  }

  private text(
    place: Place,
    literal: Literal,
    { maxBytes, fromEnd, takes }: { maxBytes: number; fromEnd: boolean; takes: boolean },
  ): LiteralView {
    const { source, mark } = place;
    const start = this.startOf(literal, place);
    const { end } = source.transcript;
    const more = !this.parts.exitStatus && !this.parts.idle;
    const stretch = { from: Math.min(end, Math.max(start, this.oldestOf(source))), to: end, verbatim: true, more };
    const cut = (bytes: number): ReturnType<Excerpts["head"]> => source[fromEnd ? "tail" : "head"](stretch, bytes);
    let part = cut(maxBytes);
    // An excerpt does not count its last line break.
    if (Buffer.byteLength(part.text) > maxBytes) part = cut(maxBytes - 1);
    for (let bytes = maxBytes; part.from === part.to && bytes <= PROGRESS_BYTES; bytes++) part = cut(bytes);
    if (takes) mark.unread = part.to;
    const lines = literal.lines === undefined ? undefined : withoutFinalNewline(part.text).split("\n");
    const isEnough = lines !== undefined && lines.length >= (literal.lines ?? 0);
    return {
      output: lines?.slice(lines.length - Math.min(lines.length, literal.lines ?? 0)).join("\n") ?? part.text,
      cursor: part.to,
      dropped_bytes: isEnough ? undefined : part.from - start || undefined,
      has_more: part.to < end,
    };
  }

  private async screen(
    place: Place,
    literal: Literal,
    { maxBytes, matched, takes }: { maxBytes: number; matched: string | undefined; takes: boolean },
  ): Promise<LiteralView> {
    const { source, mark } = place;
    const { view = "new", lines } = literal;
    const cursor = source.transcript.end;
    const from = Math.max(this.startOf(literal, place), this.oldestOf(source));
    const { paintedSince = from } = this.parts.output.screen;
    if (view === "new" && from >= cursor && matched === undefined) return { output: "", cursor };
    if (takes) mark.unread = cursor;
    // What came ahead of a full-screen program is no longer on the screen.
    const hasLead = view !== "screen" && from < paintedSince;
    const lead = hasLead ? source.tail({ from, to: paintedSince, verbatim: true }, maxBytes / 2).text : "";
    const all = (lead + (await this.views.screen()).text).split("\n");
    const bytes = Buffer.from(all.slice(Math.max(0, all.length - (lines ?? all.length))).join("\n"));
    const excess = Math.max(0, bytes.length - maxBytes);
    return {
      output: bytes.toString("utf8", excess).replace(/^\uFFFD+/, ""),
      cursor,
      dropped_bytes: excess || undefined,
      match_line: matched && (all.find((one) => one.includes(matched)) ?? matched),
    };
  }

  /** What follows the line stays unread, so that the next wait finds what came in the same breath. */
  private around(place: Place, literal: Literal, line: OutputRange, takes: boolean): LiteralView {
    const { source, mark } = place;
    const { contextLines: count = 0 } = literal;
    const start = this.startOf(literal, place);
    const from = Math.min(line.from, Math.max(start, this.oldestOf(source)));
    const more = !this.parts.exitStatus && !this.parts.idle;
    const linesOf = ({ text }: { text: string }): string[] =>
      text === "" ? [] : withoutFinalNewline(text).split("\n");
    const match = linesOf(source.tail({ ...line, more }, MATCH_LINE_BYTES));
    const context = (): string[] => [
      ...linesOf(source.tail({ from, to: line.from, verbatim: true }, DEFAULT_BYTES)).slice(-count),
      ...match,
      ...linesOf(source.head({ from: line.to, to: source.transcript.end, verbatim: true, more }, DEFAULT_BYTES)).slice(
        0,
        count,
      ),
    ];
    if (takes) mark.unread = Math.max(mark.unread, line.to);
    return {
      output: "",
      cursor: line.to,
      dropped_bytes: Math.max(0, from - start) || undefined,
      match_line: match.join("\n"),
      context: count > 0 ? context().join("\n") : undefined,
    };
  }
}
