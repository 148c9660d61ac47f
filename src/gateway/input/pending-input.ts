import { interpretationOf, readsAsShell } from "../../policy/input-interpretation.js";
import type { InputReader, InputRequest } from "../../policy/request.js";
import { MAX_DRAFTS, MAX_STATEMENT_LENGTH, MAX_SUBMISSIONS } from "../../shell/limits.js";
import { isIncomplete } from "../../shell/syntax.js";
import { type Draft, EMPTY_DRAFT, typeInto } from "./line-editor.js";

/** One way in which the reader may interpret what was typed. */
type InputInterpretation = Pick<InputRequest, "submitted" | "edited" | "reader" | "isPartial">;

/** The terminal's state at the moment of typing. */
interface TypingContext {
  readonly reader: InputReader;
  readonly promptCount: number;
}

export interface TypingResult {
  /** The likeliest comes first. */
  readonly interpretations: readonly [InputInterpretation, ...InputInterpretation[]];
  afterSending(approved: boolean): PendingInput;
}

/** For a less likely interpretation: only a matching rule stops it, never a parse error. */
const ANY_READER: InputReader = { kind: "unknown", programs: [], shellBehind: false };

/** The reader is given as a shell, since an unknown line needs approval only there. */
const UNKNOWN_LINE: InputInterpretation = {
  submitted: "\n",
  edited: true,
  reader: { kind: "program", programs: [["sh"]], shellBehind: false },
};

function takesCommands(reader: InputReader): boolean {
  const { shells, clients, unknown } = interpretationOf(reader);
  return unknown || shells.length + clients.length > 0;
}

interface PendingDraft extends Draft {
  /** The lines of a client's open statement that come before `text`. */
  readonly earlier?: string;
  /** Text that may belong to the line was dropped at a limit. */
  readonly isPartial?: boolean;
}

/** A statement for a database client may span lines. This many are shown together, and earlier ones are only judged. */
const CONTEXT_LINES = 8;

const mayBeShell = (reader: InputReader): boolean => reader.kind === "unknown" || readsAsShell(reader);

const lastLine = (text: string): string => text.slice(text.lastIndexOf("\n") + 1);

/** What a draft still contributes to the next line, once its lines have been submitted. */
function carriedOver(
  { text, edited, earlier = "", isPartial }: PendingDraft,
  reader: InputReader,
  approved: boolean,
): PendingDraft {
  const line = lastLine(text);
  const submitted = text.slice(0, text.length - line.length);
  const kept = { edited, isPartial: (isPartial && !(submitted && approved)) || undefined };
  if (mayBeShell(reader)) return { ...kept, text: submitted && isIncomplete(submitted) ? text : line };
  // If it were kept after an approval, the same statement would ask again with each further line.
  if (approved) return { ...kept, text: line };
  const combined = earlier + submitted;
  const statement = combined.slice(combined.lastIndexOf(";") + 1).trimStart();
  const shown = statement.split("\n").slice(-CONTEXT_LINES).join("\n");
  const before = takesCommands(reader) ? statement.slice(0, statement.length - shown.length) : "";
  if (before.length > MAX_STATEMENT_LENGTH) return { text: shown + line, edited, isPartial: true };
  return { ...kept, text: shown + line, earlier: before || undefined };
}

const weightOf = ({ earlier = "", isPartial }: PendingDraft): number =>
  isPartial ? MAX_STATEMENT_LENGTH + 1 : earlier.length;

/** A draft's first submission with its complete statement, if that is longer than what is shown. */
function fullStatementOf(
  { earlier = "", isPartial }: PendingDraft,
  submissions: readonly Draft[],
  reader: InputReader,
): InputInterpretation[] {
  const [first] = submissions;
  if (!first || !(mayBeShell(reader) || takesCommands(reader))) return [];
  const partial = isPartial || submissions.length > MAX_SUBMISSIONS;
  if (!earlier && !partial) return [];
  return [{ submitted: earlier + first.text, edited: false, reader, isPartial: partial }];
}

/**
 * Text that was typed and has not run yet, kept across calls so that a command split over several is judged as one.
 * Whether an earlier reader consumed some of it cannot be seen, so there is a draft for each possibility, the
 * likeliest first.
 */
export class PendingInput {
  static readonly NONE: PendingInput = new PendingInput([], undefined);

  private constructor(
    private readonly drafts: readonly PendingDraft[],
    private readonly typedAt: TypingContext | undefined,
    /** While the shell's prompts stay at this count, the line starts with text that this daemon has not seen. */
    private readonly unseenAt?: number,
  ) {}

  /** For a program that received input before its terminal was rejoined. */
  static unseen(promptCount: number): PendingInput {
    return new PendingInput([], undefined, promptCount);
  }

  /** The same line, in a rejoined terminal whose prompt count has restarted. */
  withPromptCountRebased(oldCount: number, newCount: number): PendingInput {
    const { drafts, typedAt, unseenAt } = this;
    const context = typedAt && { ...typedAt, promptCount: typedAt.promptCount - oldCount + newCount };
    return new PendingInput(drafts, context, unseenAt === oldCount ? newCount : undefined);
  }

  get length(): number {
    return Math.max(0, ...this.drafts.map(({ text }) => text.length));
  }

  /** What `typed` would submit, and what is pending once it is sent. */
  type(typed: string, context: TypingContext): TypingResult {
    const { reader } = context;
    const results = this.#draftsAt(context).map((before) => ({ before, ...typeInto(before, typed) }));
    const [first = { submitted: "", edited: false, reader }, ...others] = results.flatMap(({ submissions }, index) =>
      submissions.map(({ text, edited }): InputInterpretation => {
        const isLessLikely = index > 0 && readsAsShell(reader);
        return { submitted: text, edited, reader: isLessLikely ? ANY_READER : reader };
      }),
    );
    // The other drafts of a client's statement are its later lines, so the longest covers them.
    const [longest] = results.toSorted((a, b) => weightOf(b.before) - weightOf(a.before));
    if (longest) others.push(...fullStatementOf(longest.before, longest.submissions, reader));
    // Ctrl+C drops the line, and after Enter a human has been asked about it.
    const isUnseen = this.unseenAt === context.promptCount && !typed.startsWith("\x03");
    if (isUnseen && first.submitted && takesCommands(reader)) others.push(UNKNOWN_LINE);
    const unseenAt = isUnseen && !/[\r\n\x03]/.test(typed) ? this.unseenAt : undefined;
    const afterSending = (approved: boolean): PendingInput => {
      const drafts = results.map(({ before, draft }) => {
        // Ctrl+C ends the statement.
        const open = typed.includes("\x03") ? draft : { ...before, ...draft };
        return { ...draft, ...carriedOver(open, reader, approved) };
      });
      const distinct = [...new Map(drafts.map((draft) => [JSON.stringify(draft), draft])).values()];
      const hasPending = distinct.some(
        ({ text, edited, promptsOwed, isPartial }) => text || edited || promptsOwed || isPartial,
      );
      return hasPending || unseenAt !== undefined ? new PendingInput(distinct, context, unseenAt) : PendingInput.NONE;
    };
    return { interpretations: [first, ...others], afterSending };
  }

  #draftsAt(context: TypingContext): readonly PendingDraft[] {
    const { typedAt } = this;
    if (!typedAt) return [EMPTY_DRAFT];
    const prompts = Math.max(0, context.promptCount - typedAt.promptCount);
    const drafts = this.drafts.map((draft) => ({
      ...draft,
      promptsOwed: Math.max(0, (draft.promptsOwed ?? 0) - prompts),
    }));
    const sameReader = JSON.stringify(typedAt) === JSON.stringify(context);
    // Only a driven shell shows whether it is still in the middle of a statement.
    const atNewLine = drafts.some(({ text }) => text.endsWith("\n"));
    if (sameReader && (context.reader.kind === "shell" || !atNewLine)) return drafts;

    const consumed = !sameReader && typedAt.reader.kind !== "shell" && !typedAt.reader.shellBehind;
    const wasProgram = !sameReader && typedAt.reader.kind === "program" && !readsAsShell(typedAt.reader);
    const possible = consumed || wasProgram ? [EMPTY_DRAFT, ...drafts] : [...drafts, EMPTY_DRAFT];
    if (possible.length <= MAX_DRAFTS) return possible;
    const likeliest: PendingDraft = possible[0] ?? EMPTY_DRAFT;
    const isPartial = likeliest.isPartial || mayBeShell(context.reader);
    return [{ ...likeliest, edited: true, isPartial }, ...possible.slice(1 - MAX_DRAFTS)];
  }
}
