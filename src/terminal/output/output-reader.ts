import { advice, joinMessages, type Message, NAME } from "../../common/advice.js";
import type { TerminalOutcome } from "../terminal-types.js";
import { type Excerpt, type Excerpts, type OutputRange, withoutFinalNewline } from "./excerpts.js";
import { MAX_PROMPT_CHARS, type Output } from "./output.js";
import { isScrollback, type OutputSources, type Read, type Source } from "./output-sources.js";

const DEFAULT_BYTES = 8192;
const DEFAULT_LITERAL_BYTES = 64 * 1024;
/** Room for any one character or masked secret, so that paging always advances. */
const MIN_BYTES = 64;
const MATCH_LINE_BYTES = 4096;
const DEFAULT_TAIL_LINES = 50;

const SCREEN_HINT = joinMessages(
  "A full-screen program is up, so output is its screen.",
  advice`Send it keys with ${NAME.send}.`,
);

type View = Pick<
  TerminalOutcome,
  "output" | "stderr" | "cursor" | "dropped_bytes" | "prompt" | "hint" | "has_more" | "match_line" | "context"
>;

/** The state of the terminal and of the call when its wait ended. */
interface ReadState {
  readonly status: TerminalOutcome["status"];
  readonly maxBytes: number | undefined;
  /** The last line may be unfinished, so it could be the start of a secret. */
  readonly more: boolean;
  /** The part of stdout that belongs to the call's command, as far as it has come. */
  readonly from?: number;
  readonly to?: number;
  readonly match?: { readonly text: string; readonly line?: OutputRange };
  readonly isCancelled?: boolean;
}

/**
 * Builds the redacted text of every result, in one of two formats.
 *
 * |                  | Default (the core toolset)        | Literal (the compatible toolsets) |
 * | ---------------- | --------------------------------- | --------------------------------- |
 * | Prompts and echo | only in the scrollback views      | always                            |
 * | Too much output  | both ends, and a hint to the rest | one end, and `has_more`           |
 * | Final newline    | removed                           | kept, so that reads add up        |
 * | Separate stderr  | a field of its own                | appended to `output`              |
 */
export class OutputReader {
  constructor(
    private readonly output: Output,
    private readonly sources: OutputSources,
  ) {}

  async read(read: Read, state: ReadState): Promise<View> {
    const { literal } = read;
    const [main, errors] = this.sources.of(read);
    const maxBytes = literal
      ? (state.maxBytes ?? DEFAULT_LITERAL_BYTES)
      : Math.max(state.maxBytes ?? DEFAULT_BYTES, MIN_BYTES);
    if (state.match?.line) return matchingLine(main, read, state, state.match.line);
    if (maxBytes === 0) return { output: "", cursor: main.excerpts.transcript.end };
    if (this.sources.showsScreen(read)) {
      return literal ? this.screenTail(main, read, state, maxBytes) : this.screenHead(main, read, state, maxBytes);
    }
    const view =
      errors && !isScrollback(read)
        ? this.bothStreams(main, errors, read, state, maxBytes)
        : this.text(main, read, state, maxBytes);
    return state.status === "waiting_input" && !literal ? { ...view, prompt: this.output.maskedPrompt() } : view;
  }

  private bothStreams(main: Source, errors: Source, read: Read, state: ReadState, maxBytes: number): View {
    const roomAfter = ({ output }: View): number => maxBytes - Buffer.byteLength(output);
    if (read.literal) {
      const out = this.text(main, read, state, maxBytes);
      if (roomAfter(out) < Math.min(MIN_BYTES, maxBytes)) return out;
      const err = this.text(errors, read, state, roomAfter(out));
      return { ...out, output: out.output + err.output, dropped_bytes: droppedIn(out, err) };
    }
    const err = this.text(errors, { ...read, stream: "stderr" }, state, Math.floor(maxBytes / 2));
    const out = this.text(main, read, state, roomAfter(err));
    return { ...out, stderr: err.output, dropped_bytes: droppedIn(out, err), hint: joinMessages(out.hint, err.hint) };
  }

  private text(source: Source, read: Read, state: ReadState, maxBytes: number): View {
    const { excerpts, mark, start } = source;
    const { literal } = read;
    const range = this.rangeOf(source, read, state);
    const kept = keptPartOf(read, state);
    const part =
      literal && kept !== "headAndTail" ? strictPart(excerpts, kept, range, maxBytes) : excerpts[kept](range, maxBytes);
    if (consumes(read, state)) mark.unread = Math.max(mark.unread, part.to);
    const { gap, to: cursor } = part;
    if (gap)
      return { output: part.text, cursor, dropped_bytes: gap.to - gap.from, hint: gapHint(excerpts, read, gap.from) };
    if (kept === "headAndTail") return { output: part.text, cursor };
    const count = literal ? read.lines : kept === "tail" ? (read.lines ?? defaultLinesOf(read)) : undefined;
    const lines = count === undefined ? [] : withoutFinalNewline(part.text).split("\n");
    const hasAllLines = count !== undefined && lines.length >= count;
    const whole = literal ? part.text : withoutFinalNewline(part.text);
    const output = count === undefined ? whole : lastOf(lines, count).join("\n");
    const dropped_bytes = hasAllLines ? undefined : part.from - start || undefined;
    if (literal) return { output, cursor, dropped_bytes, has_more: cursor < range.to };
    const hint =
      kept === "head" ? pageHint(read, part, !!dropped_bytes, range.to) : dropped_bytes && tailHint(excerpts);
    return { output, cursor, dropped_bytes, hint: hint || undefined };
  }

  private rangeOf({ excerpts, start, from }: Source, read: Read, state: ReadState): OutputRange {
    const { end } = excerpts.transcript;
    const { more } = state;
    if (read.literal) return { from: Math.min(from, end), to: end, verbatim: true, more };
    const verbatim = isScrollback(read);
    const isStdout = excerpts === this.output.stdout;
    const commandFrom = isStdout ? state.from : undefined;
    let to = (isStdout ? state.to : undefined) ?? end;
    if (more && !verbatim && isStdout) {
      // The prompt stays unread: if the program goes on by itself, it was the start of a line of output.
      const promptStart = state.status === "waiting_input" ? this.output.promptStart : undefined;
      to = Math.min(this.output.settledEnd, promptStart ?? to);
    }
    to = Math.max(to, commandFrom ?? start);
    const first = read.cursor === undefined ? (commandFrom ?? start) : Math.min(from, to);
    return { from: first, to, verbatim, more, fresh: commandFrom !== undefined };
  }

  /** The whole screen, cut only if the call gave a limit. */
  private async screenHead({ excerpts, mark }: Source, read: Read, state: ReadState, maxBytes: number): Promise<View> {
    const cursor = this.output.transcript.end;
    // What came before the alternate screen stays unread, and is there again when the program exits.
    if (consumes(read, state) && !this.output.screen.alternate) mark.unread = excerpts.transcript.end;
    const { text, cursorLine } = await this.output.maskedScreen();
    const bytes = Buffer.from(text);
    const isCut = state.maxBytes !== undefined && bytes.length > maxBytes;
    const output = isCut ? bytes.toString("utf8", 0, maxBytes).replace(/\uFFFD$/, "") : text;
    return {
      output,
      cursor,
      dropped_bytes: isCut ? bytes.length - Buffer.byteLength(output) : undefined,
      prompt: state.status === "waiting_input" ? cursorLine.slice(-MAX_PROMPT_CHARS) : undefined,
      hint: joinMessages(read.view !== "screen" && SCREEN_HINT, isCut && "Raise max_bytes to see the whole screen."),
    };
  }

  /** The end of the screen, after any unread output from before the full-screen program. */
  private async screenTail(
    { excerpts, mark, from }: Source,
    read: Read,
    state: ReadState,
    maxBytes: number,
  ): Promise<View> {
    const matched = state.match?.text;
    const cursor = excerpts.transcript.end;
    const { paintedSince = from } = this.output.screen;
    if (read.view === "new" && from >= cursor && matched === undefined) return { output: "", cursor };
    if (consumes(read, state)) mark.unread = cursor;
    const hasLead = read.view !== "screen" && from < paintedSince;
    const lead = hasLead ? excerpts.tail({ from, to: paintedSince, verbatim: true }, maxBytes / 2).text : "";
    const lines = (lead + (await this.output.maskedScreen()).text).split("\n");
    const bytes = Buffer.from(lastOf(lines, read.lines ?? lines.length).join("\n"));
    const excess = Math.max(0, bytes.length - maxBytes);
    return {
      output: bytes.toString("utf8", excess).replace(/^\uFFFD+/, ""),
      cursor,
      dropped_bytes: excess || undefined,
      match_line: matched && (lines.find((line) => line.includes(matched)) ?? matched),
    };
  }
}

const lastOf = (lines: readonly string[], count: number): string[] => lines.slice(Math.max(0, lines.length - count));

const defaultLinesOf = ({ view }: Read): number | undefined => (view === "tail" ? DEFAULT_TAIL_LINES : undefined);

const droppedIn = (one: View, other: View): number | undefined =>
  (one.dropped_bytes ?? 0) + (other.dropped_bytes ?? 0) || undefined;

const missedLine = ({ literal }: Read, { match }: ReadState): boolean => literal?.contextLines !== undefined && !match;

/** Whether the read marks output as read. What a cancelled or held literal read returns is there again for the next. */
function consumes(read: Read, state: ReadState): boolean {
  const { view, cursor, literal } = read;
  if (view !== "new" || cursor !== undefined) return false;
  return !literal || !(literal.peek || state.isCancelled || missedLine(read, state));
}

/** Which part to return of more output than fits. */
function keptPartOf(read: Read, state: ReadState): "head" | "tail" | "headAndTail" {
  if (read.literal) return state.match || missedLine(read, state) || read.view !== "new" ? "tail" : "head";
  return read.cursor !== undefined ? "head" : isScrollback(read) ? "tail" : "headAndTail";
}

/** Counts the final newline against `maxBytes`, which an excerpt does not, and exceeds it only to make progress. */
function strictPart(excerpts: Excerpts, kept: "head" | "tail", range: OutputRange, maxBytes: number): Excerpt {
  let part = excerpts[kept](range, maxBytes);
  if (Buffer.byteLength(part.text) > maxBytes) part = excerpts[kept](range, maxBytes - 1);
  for (let bytes = maxBytes; part.from === part.to && bytes <= MIN_BYTES; bytes++) part = excerpts[kept](range, bytes);
  return part;
}

/** Consumes up to the matching line only, so that the next wait finds what arrived together with it. */
function matchingLine(source: Source, read: Read, state: ReadState, line: OutputRange): View {
  const { excerpts, mark, start } = source;
  const { more } = state;
  const { end } = excerpts.transcript;
  const count = read.literal?.contextLines ?? 0;
  const from = Math.min(line.from, source.from);
  const linesOf = ({ text }: Excerpt): string[] => (text === "" ? [] : withoutFinalNewline(text).split("\n"));
  const match = linesOf(excerpts.tail({ ...line, more }, MATCH_LINE_BYTES));
  const context = (): string[] => {
    const before = excerpts.tail({ from, to: line.from, verbatim: true }, DEFAULT_LITERAL_BYTES);
    const after = excerpts.head({ from: line.to, to: end, verbatim: true, more }, DEFAULT_LITERAL_BYTES);
    return [...linesOf(before).slice(-count), ...match, ...linesOf(after).slice(0, count)];
  };
  if (consumes(read, state)) mark.unread = Math.max(mark.unread, line.to);
  return {
    output: "",
    cursor: line.to,
    dropped_bytes: Math.max(0, from - start) || undefined,
    match_line: match.join("\n"),
    context: count > 0 ? context().join("\n") : undefined,
  };
}

const argumentsFor = ({ stream, view }: Read, cursor: number): string =>
  `${view === "history" ? 'view "history", ' : ""}${stream ? `stream "${stream}", ` : ""}cursor ${cursor}`;

function gapHint({ oldest }: Excerpts, read: Read, gapFrom: number): Message | undefined {
  const rest = argumentsFor(read, Math.max(gapFrom, oldest));
  if (gapFrom >= oldest) return joinMessages("The middle was left out.", advice`Read it by ${NAME.read} with ${rest}.`);
  return joinMessages(
    "The middle was left out, and only its last megabyte is kept.",
    advice`Read that by ${NAME.read} with ${rest}, or send the output to a file.`,
  );
}

function tailHint({ oldest }: Excerpts): Message | undefined {
  const rest = argumentsFor({ view: "history" }, oldest);
  return joinMessages("Earlier output was left out.", advice`Read it by ${NAME.read} with ${rest}.`);
}

function pageHint(read: Read, { text, to }: Excerpt, hasDropped: boolean, end: number): Message | undefined {
  return joinMessages(
    hasDropped && "Output before this is no longer kept.",
    to < end && advice`There is more: ${NAME.read} with ${argumentsFor(read, to)}.`,
    to < end && text !== "" && !text.endsWith("\n") && "It continues the last line.",
  );
}
