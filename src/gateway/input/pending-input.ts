import { interpretationOf, readsAsShell } from "../../policy/input-reader.js";
import type { InputReader, InputRequest } from "../../policy/request.js";
import { MAX_DRAFTS, MAX_STATEMENT_LENGTH, MAX_SUBMISSIONS } from "../../shell/limits.js";
import { isIncomplete } from "../../shell/syntax.js";
import { type Draft, EMPTY_DRAFT, typeInto } from "./line-editor.js";

/** One way in which the reader may take what was typed. */
export type InputInterpretation = Pick<InputRequest, "submitted" | "edited" | "reader" | "isPartial">;

/** The terminal at the moment of typing. */
export interface TypingContext {
  readonly reader: InputReader;
  readonly promptCount: number;
}

/** A reading that is only possible is stopped by a real rule, never for failing to parse. */
const ANY_READER: InputReader = { kind: "unknown", programs: [], shellBehind: false };

/** Only for a shell does a line ask because it is not known. */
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

/** A statement for a database client may span lines. This many are shown together, and the earlier ones only judged. */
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
  // Kept after an approval, the same statement would ask again with each further line.
  if (approved) return { ...kept, text: line };
  const whole = earlier + submitted;
  const statement = whole.slice(whole.lastIndexOf(";") + 1).trimStart();
  const shown = statement.split("\n").slice(-CONTEXT_LINES).join("\n");
  const before = takesCommands(reader) ? statement.slice(0, statement.length - shown.length) : "";
  if (before.length > MAX_STATEMENT_LENGTH) return { text: shown + line, edited, isPartial: true };
  return { ...kept, text: shown + line, earlier: before || undefined };
}

const weightOf = ({ earlier = "", isPartial }: PendingDraft): number =>
  isPartial ? MAX_STATEMENT_LENGTH + 1 : earlier.length;

/** The reading of a draft's first submission with all of its statement, if that is more than is shown. */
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
 * Text that was typed and has not run yet, kept across calls so that a command split over several is judged whole.
 * Whether an earlier reader consumed some of it cannot be seen, so there is a draft for each possibility, the
 * likeliest first.
 */
export class PendingInput {
  static readonly NONE: PendingInput = new PendingInput([], undefined);

  private constructor(
    private readonly drafts: readonly PendingDraft[],
    private readonly typedAt: TypingContext | undefined,
    /** While the shell's prompts stay at this count, the line starts with text that nobody here has seen. */
    private readonly unseenAt?: number,
  ) {}

  /** For a program that was typed to before its terminal was joined again. */
  static unseen(promptCount: number): PendingInput {
    return new PendingInput([], undefined, promptCount);
  }

  /** The same line, in a terminal that has begun to count its prompts anew. */
  withPromptCountRebased(was: number, now: number): PendingInput {
    const { drafts, typedAt, unseenAt } = this;
    const moment = typedAt && { ...typedAt, promptCount: typedAt.promptCount - was + now };
    return new PendingInput(drafts, moment, unseenAt === was ? now : undefined);
  }

  get length(): number {
    return Math.max(0, ...this.drafts.map(({ text }) => text.length));
  }

  /** What `typed` would submit, and what is pending once it is sent. */
  type(
    typed: string,
    moment: TypingContext,
  ): { readings: [InputInterpretation, ...InputInterpretation[]]; sent(approved: boolean): PendingInput } {
    const { reader } = moment;
    const results = this.#draftsAt(moment).map((before) => ({ before, ...typeInto(before, typed) }));
    const [first = { submitted: "", edited: false, reader }, ...others] = results.flatMap(({ submissions }, index) =>
      submissions.map(({ text, edited }): InputInterpretation => {
        const doubtful = index > 0 && readsAsShell(reader);
        return { submitted: text, edited, reader: doubtful ? ANY_READER : reader };
      }),
    );
    // The other drafts of a client's statement are its later lines, so the longest covers them.
    const [longest] = results.toSorted((a, b) => weightOf(b.before) - weightOf(a.before));
    if (longest) others.push(...fullStatementOf(longest.before, longest.submissions, reader));
    // Ctrl+C drops the line, and after Enter a human has been asked about it.
    const isUnseen = this.unseenAt === moment.promptCount && !typed.startsWith("\x03");
    if (isUnseen && first.submitted && takesCommands(reader)) others.push(UNKNOWN_LINE);
    const unseenAt = isUnseen && !/[\r\n\x03]/.test(typed) ? this.unseenAt : undefined;
    const sent = (approved: boolean): PendingInput => {
      const drafts = results.map(({ before, draft }) => {
        // Ctrl+C ends the statement.
        const open = typed.includes("\x03") ? draft : { ...before, ...draft };
        return { ...draft, ...carriedOver(open, reader, approved) };
      });
      const distinct = [...new Map(drafts.map((draft) => [JSON.stringify(draft), draft])).values()];
      const holdsAny = distinct.some(
        ({ text, edited, promptsOwed, isPartial }) => text || edited || promptsOwed || isPartial,
      );
      return holdsAny || unseenAt !== undefined ? new PendingInput(distinct, moment, unseenAt) : PendingInput.NONE;
    };
    return { readings: [first, ...others], sent };
  }

  #draftsAt(moment: TypingContext): readonly PendingDraft[] {
    const { typedAt } = this;
    if (!typedAt) return [EMPTY_DRAFT];
    const prompts = Math.max(0, moment.promptCount - typedAt.promptCount);
    const drafts = this.drafts.map((draft) => ({
      ...draft,
      promptsOwed: Math.max(0, (draft.promptsOwed ?? 0) - prompts),
    }));
    const sameReader = JSON.stringify(typedAt) === JSON.stringify(moment);
    // Only a driven shell shows whether it is still in the middle of a statement.
    const atNewLine = drafts.some(({ text }) => text.endsWith("\n"));
    if (sameReader && (moment.reader.kind === "shell" || !atNewLine)) return drafts;

    const consumed = !sameReader && typedAt.reader.kind !== "shell" && !typedAt.reader.shellBehind;
    const wasProgram = !sameReader && typedAt.reader.kind === "program" && !readsAsShell(typedAt.reader);
    const possible = consumed || wasProgram ? [EMPTY_DRAFT, ...drafts] : [...drafts, EMPTY_DRAFT];
    if (possible.length <= MAX_DRAFTS) return possible;
    const likeliest: PendingDraft = possible[0] ?? EMPTY_DRAFT;
    const isPartial = likeliest.isPartial || mayBeShell(moment.reader);
    return [{ ...likeliest, edited: true, isPartial }, ...possible.slice(1 - MAX_DRAFTS)];
  }
}
