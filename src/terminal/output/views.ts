import { advice, joinMessages, type Message, NAME } from "../../common/advice.js";
import { GateError } from "../../common/errors.js";
import { CONTEXT_CHARS, type Redactor } from "../../redact/redactor.js";
import type { ReadQuery, TerminalOutcome } from "../terminal-types.js";
import { type Excerpts, type OutputRange, withoutFinalNewline } from "./excerpts.js";
import { MAX_PROMPT_CHARS, type Output } from "./output.js";

const DEFAULT_BYTES = 8192;
/** Room for any one character or masked secret, so that paging always moves on. */
const MIN_BYTES = 64;
const DEFAULT_TAIL_LINES = 50;

export type View = Pick<TerminalOutcome, "output" | "stderr" | "cursor" | "dropped_bytes" | "prompt" | "hint">;

export interface Moment {
  readonly status: TerminalOutcome["status"];
  readonly maxBytes: number | undefined;
  /** The output of the command that the call ran, as far as it has come. */
  readonly from?: number;
  readonly to?: number;
}

const SCREEN_HINT = joinMessages(
  "A full-screen program is up, so output is its screen.",
  advice`Send it keys with ${NAME.send}.`,
);

/** Builds the text of results. */
export class Views {
  constructor(
    private readonly output: Output,
    private readonly redactor: Redactor,
    private readonly separateStreams: boolean,
  ) {}

  streamOf({ stream }: ReadQuery): Excerpts {
    return stream === "stderr" ? this.output.stderr : this.output.stdout;
  }

  check(query: ReadQuery): void {
    const refuse = (why: string, next: Message): GateError =>
      new GateError("invalid", { what: "Nothing was read.", why, next });
    if (query.stream === "stderr" && !this.separateStreams) {
      throw refuse("This terminal shows stdout and stderr together.", "Open one with separate_streams.");
    }
    const { cursor = 0 } = query;
    const { end } = this.streamOf(query).transcript;
    if (!Number.isInteger(cursor) || cursor < 0 || cursor > end) {
      throw refuse(
        `The output has no cursor ${cursor}: it ends at ${end}.`,
        "Use a cursor from this terminal's results.",
      );
    }
  }

  /** Where a view starts, for the patterns of a wait. */
  startOf(query: ReadQuery, { transcript }: Excerpts): number {
    return query.cursor ?? (query.view === "since_input" ? transcript.lastInput : transcript.unread);
  }

  showsScreen({ view, stream, cursor }: ReadQuery): boolean {
    const { paintedSince } = this.output.screen;
    if (view === "screen") return true;
    if (paintedSince === undefined || stream === "stderr") return false;
    return view !== "history" && (cursor === undefined || cursor >= paintedSince);
  }

  async build(query: ReadQuery, moment: Moment): Promise<View> {
    const maxBytes = Math.max(moment.maxBytes ?? DEFAULT_BYTES, MIN_BYTES);
    if (this.showsScreen(query)) return this.screenView(query, moment, maxBytes);
    const source = this.streamOf(query);
    const { transcript } = source;
    const verbatim = query.view === "tail" || query.view === "history";
    const waiting = moment.status === "waiting_input";
    const more = waiting || moment.status === "running";
    const from = moment.from ?? (verbatim ? (query.cursor ?? transcript.start) : this.startOf(query, source));
    let end = moment.to ?? transcript.end;
    if (more && !verbatim && source === this.output.stdout) {
      // The prompt stays unread: if the program goes on by itself, it was the start of a line of output.
      end = Math.min(this.output.settledEnd, (waiting ? this.output.promptStart : undefined) ?? end);
    }
    const stretch = { from, to: Math.max(from, end), verbatim, more, fresh: from === moment.from };

    const both = this.separateStreams && !query.stream && !verbatim && query.cursor === undefined;
    const errors = both ? this.errors(query, more, Math.floor(maxBytes / 2)) : undefined;
    const room = maxBytes - Buffer.byteLength(errors?.output ?? "");
    const lines = query.lines ?? (query.view === "tail" ? DEFAULT_TAIL_LINES : undefined);
    let view: View;
    if (query.cursor !== undefined) view = page(source, stretch, room, query);
    else if (verbatim) view = lastLines(source, stretch, room, lines);
    else view = unread(source, stretch, room, query);
    if (errors) {
      const dropped = (view.dropped_bytes ?? 0) + (errors.dropped_bytes ?? 0);
      view = {
        ...view,
        stderr: errors.output,
        dropped_bytes: dropped || undefined,
        hint: joinMessages(view.hint, errors.hint),
      };
    }
    return waiting ? { ...view, prompt: this.prompt() } : view;
  }

  private errors(query: ReadQuery, more: boolean, maxBytes: number): View {
    const { stderr } = this.output;
    const stretch = { from: this.startOf(query, stderr), to: stderr.transcript.end, more };
    return unread(stderr, stretch, maxBytes, { ...query, stream: "stderr" });
  }

  prompt(): string {
    const { stdout, stderr, lastLineStart } = this.output;
    const lineOf = (source: Excerpts, from: number): string =>
      source.masked({ from, to: source.transcript.end, verbatim: true, more: true }).slice(-MAX_PROMPT_CHARS);
    const errors = stderr.transcript;
    // Many programs ask on stderr.
    return lineOf(stdout, lastLineStart) || lineOf(stderr, Math.max(errors.lastInput, errors.lineStart(errors.end)));
  }

  /** The screen as redacted text, and the line that the cursor is on. */
  async screen(): Promise<{ text: string; cursorLine: string }> {
    const { stdout, transcript, screen } = this.output;
    const { text, cursorLine } = await screen.read();
    // A secret may have begun in what has scrolled away.
    const [firstLine = ""] = text.split("\n", 1);
    const recent = stdout.plain({
      from: Math.max(transcript.start, transcript.end - text.length * 4 - CONTEXT_CHARS * 2),
      to: transcript.end,
      verbatim: true,
    });
    const top = firstLine ? recent.indexOf(firstLine, recent.length - text.length - CONTEXT_CHARS) : -1;
    const before = top < 0 ? "" : recent.slice(Math.max(0, top - CONTEXT_CHARS), top);
    const masked = this.redactor.maskPart(text.trimEnd(), { before, more: true });
    const lines = text.split("\n");
    const line = this.redactor.maskPart(lines[cursorLine] ?? "", {
      before: `${before}${lines.slice(0, cursorLine).join("\n")}${cursorLine > 0 ? "\n" : ""}`.slice(-CONTEXT_CHARS),
      more: true,
    });
    return { text: masked, cursorLine: line };
  }

  private async screenView(
    { view, cursor }: ReadQuery,
    { status, maxBytes: asked }: Moment,
    maxBytes: number,
  ): Promise<View> {
    const { transcript, screen } = this.output;
    const { end } = transcript;
    // What came before the alternate screen stays unread, and is there again when the program leaves.
    if (view === "new" && cursor === undefined && !screen.alternate) transcript.unread = end;
    const { text, cursorLine } = await this.screen();
    const bytes = Buffer.from(text);
    const cut = asked !== undefined && bytes.length > maxBytes;
    const output = cut ? bytes.toString("utf8", 0, maxBytes).replace(/\uFFFD$/, "") : text;
    return {
      output,
      cursor: end,
      dropped_bytes: cut ? bytes.length - Buffer.byteLength(output) : undefined,
      prompt: status === "waiting_input" ? cursorLine.slice(-MAX_PROMPT_CHARS) : undefined,
      hint: joinMessages(
        view === "screen" ? undefined : SCREEN_HINT,
        cut ? "Raise max_bytes to see the whole screen." : undefined,
      ),
    };
  }
}

const readFrom = (cursor: number, { stream, view }: ReadQuery): string =>
  `with ${view === "history" ? 'view "history", ' : ""}${stream ? `stream "${stream}", ` : ""}cursor ${cursor}`;

/** The first and last of a stretch. The `new` view also marks it as read. */
function unread(source: Excerpts, stretch: OutputRange, maxBytes: number, query: ReadQuery): View {
  const { transcript } = source;
  const { text, gap } = source.headAndTail(stretch, maxBytes);
  if (query.view === "new") transcript.unread = Math.max(transcript.unread, stretch.to);
  if (!gap) return { output: text, cursor: stretch.to };
  const kept = Math.max(gap.from, source.oldest);
  const hint =
    kept === gap.from
      ? joinMessages("The middle was left out.", advice`Read it by ${NAME.read} ${readFrom(kept, query)}.`)
      : joinMessages(
          "The middle was left out, and only its last megabyte is kept.",
          advice`Read that by ${NAME.read} ${readFrom(kept, query)}, or send the output to a file.`,
        );
  return { output: text, cursor: stretch.to, dropped_bytes: gap.to - gap.from, hint };
}

/** The next part after a cursor, with nothing left out that is still held. */
function page(source: Excerpts, stretch: OutputRange, maxBytes: number, query: ReadQuery): View {
  const from = Math.max(stretch.from, Math.min(source.oldest, stretch.to));
  const { text, to } = source.head({ ...stretch, from }, maxBytes);
  const inLine = text !== "" && !text.endsWith("\n") ? " It continues the last line." : "";
  return {
    output: withoutFinalNewline(text),
    cursor: to,
    dropped_bytes: from - stretch.from || undefined,
    hint: joinMessages(
      from > stretch.from ? "Output before this is no longer kept." : undefined,
      to < stretch.to ? advice`There is more: ${NAME.read} ${readFrom(to, query)}.${inLine}` : undefined,
    ),
  };
}

function lastLines(source: Excerpts, stretch: OutputRange, maxBytes: number, count: number | undefined): View {
  const { text, from } = source.tail(stretch, maxBytes);
  const lines = withoutFinalNewline(text).split("\n");
  if (count !== undefined && lines.length >= count) {
    return { output: lines.slice(lines.length - count).join("\n"), cursor: stretch.to };
  }
  const hint =
    from > 0
      ? joinMessages(
          "Earlier output was left out.",
          advice`Read it by ${NAME.read} ${readFrom(source.oldest, { view: "history" })}.`,
        )
      : undefined;
  return { output: lines.join("\n"), cursor: stretch.to, dropped_bytes: from || undefined, hint };
}
