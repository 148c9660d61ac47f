import type { ApprovalView } from "../../../approval/display/approval-view.js";
import { describeApproval, displayText, findingRows } from "../../../approval/display/describe.js";
import type { TerminalSize } from "../../../common/terminal-size.js";

/** What stays beside the question when a request is longer than the screen, most important first. */
const PINNED_LABELS = ["Why", "Would lose", "Warning", "Undo", "Risky part"];
const LABEL_WIDTH = 14;
const ROWS_PER_PINNED_LINE = 2;

export interface Page {
  readonly body: readonly string[];
  readonly pinned: readonly string[];
}

export function requestPage(view: ApprovalView): Page {
  const findings = findingRows(view);
  const labelled = (label: string, texts: readonly (string | undefined)[]): string[] =>
    texts.some(Boolean) ? [`  ${label}`.padEnd(LABEL_WIDTH) + displayText(texts.filter(Boolean).join("; "))] : [];
  const textsOf = (label: string): (string | undefined)[] =>
    findings.filter(([name]) => name === label).map(([, text]) => text);
  const subject = view.files?.map(({ path }) => path) ?? [view.command];
  return {
    body: describeApproval(view).split("\n"),
    pinned: [...labelled("Request", subject), ...PINNED_LABELS.flatMap((label) => labelled(label, textsOf(label)))],
  };
}

/** Terminals disagree on widths, and text that is wider than assumed would be cut off, so this assumes the most. */
const widthOf = (character: string): number => (character < "\u0300" ? 1 : 2);

/** Continuation rows are indented, so that the agent's text cannot imitate a row of ptygate's. */
function wrapLine(line: string, cols: number): string[] {
  const margin = line.startsWith("  | ") ? "  | " : " ".repeat(line.startsWith("  ") ? LABEL_WIDTH : 2);
  const indent = margin.slice(0, Math.floor(cols / 2));
  const rows: string[] = [];
  let [row, width] = ["", 0];
  for (const word of line.split(/(?<= )/)) {
    const fitsAlone = indent.length + word.length <= cols;
    let mustBreak = fitsAlone && width + word.trimEnd().length > cols;
    for (const character of word) {
      if (mustBreak || width + widthOf(character) > cols) {
        rows.push(row);
        [row, width, mustBreak] = [indent, indent.length, false];
      }
      row += character;
      width += widthOf(character);
    }
  }
  return [...rows, row];
}

function clipLine(line: string, cols: number): string[] {
  const rows = wrapLine(line, cols - 2);
  const kept = rows.slice(0, ROWS_PER_PINNED_LINE);
  return kept.map((row, at) => (at === kept.length - 1 && rows.length > kept.length ? `${row} …` : row));
}

/** A page in rows of one width. */
export class PageLayout {
  readonly #body: readonly string[];
  readonly #pinned: readonly string[];

  constructor(
    { body, pinned }: Page,
    readonly size: TerminalSize,
  ) {
    this.#body = body.flatMap((line) => wrapLine(line, size.cols));
    this.#pinned = pinned.flatMap((line) => clipLine(line, size.cols));
  }

  /** The screen's rows with the body scrolled to about `wantedTop`, and where that really is. */
  rows(footerLines: readonly string[], wantedTop: number): { rows: string[]; top: number } {
    const { rows: height, cols } = this.size;
    const footer = ["", ...footerLines.flatMap((line) => wrapLine(line, cols - 1))];
    if (this.#body.length + footer.length <= height) return { rows: [...this.#body, ...footer], top: 0 };
    const pinned = this.#pinned.slice(0, Math.max(height - footer.length - 2, 0));
    const room = Math.max(height - footer.length - pinned.length - 1, 1);
    const top = Math.max(Math.min(wantedTop, this.#body.length - room), 0);
    const rule = `-- Rows ${top + 1} to ${top + room} of ${this.#body.length}. Up, Down, PgUp and PgDn scroll. `;
    const rows = [...this.#body.slice(top, top + room), rule.padEnd(cols, "-").slice(0, cols), ...pinned, ...footer];
    return { rows: rows.slice(-height), top };
  }
}
