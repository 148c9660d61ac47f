import { eastAsianWidth } from "get-east-asian-width";
import type { TerminalSize } from "../channel.js";

// An unfinished string stops at the line's end, or one stray byte in a binary file would hide all that follows.
const STRING = String.raw`\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?`;
/** What changes no text as long as the cursor only moves forward. */
const INERT = new RegExp(
  String.raw`\x1b\[(?:[\d;:]*m|0?K|\?(?:1|12|25|2004)[hl])|${STRING}|\x1b[=>]|\x1b\(B|\x07`,
  "g",
);
const CONTROL = /[\x00-\x08\x0b-\x1f\x7f-\x9f]/;
const TOKEN = new RegExp(
  String.raw`([^\x00-\x1f\x7f-\x9f]+)|\x1b\[([0-?]*)[ -/]*([@-~]?)|${STRING}|\x1b[ -/]*[0-~]|[^]`,
  "g",
);
const ALTERNATE_SCREEN = /^\?(?:1049|1047|47)$/;
const ZERO_WIDTH = /[\p{Mn}\p{Me}\p{Cf}]/u;
const TAB_WIDTH = 8;

interface Row {
  /** One for each column. The columns that a wide character or a tab also covers hold "". */
  cells: (string | undefined)[];
  wrapped: boolean;
  overdrawn: boolean;
}

/** Paper of a terminal's width and of any length. Unlike a screen it keeps tabs, and joins the lines that it wrapped. */
class Page {
  private rows: Row[] = [];
  private row = 0;
  private column = 0;
  private saved: [row: number, column: number] = [0, 0];
  private alternate = false;

  constructor(private readonly size: TerminalSize) {}

  draw(text: string): string {
    for (const [token, printable, parameters, final] of text.matchAll(TOKEN)) {
      if (parameters && (final === "h" || final === "l") && ALTERNATE_SCREEN.test(parameters)) {
        // A stretch that began on the alternate screen holds nothing that stays.
        if (final === "l" && !this.alternate) this.clear(0);
        this.alternate = final === "h";
      } else if (this.alternate) continue;
      else if (printable) for (const character of printable) this.print(character);
      else if (parameters === undefined) this.control(token);
      else if (/^[\d;]*$/.test(parameters)) this.sequence(final, ...parameters.split(";", 2).map(Number));
    }
    return this.text();
  }

  private get top(): number {
    return Math.max(0, this.rows.length - this.size.rows, this.row + 1 - this.size.rows);
  }

  private get current(): Row {
    while (this.rows.length <= this.row) this.rows.push({ cells: [], wrapped: false, overdrawn: false });
    return this.rows[this.row] as Row;
  }

  private print(character: string): void {
    const code = character.codePointAt(0) ?? 0;
    if (code >= 0x300 && this.column > 0 && ZERO_WIDTH.test(character)) {
      const { cells } = this.current;
      cells[this.column - 1] = (cells[this.column - 1] ?? " ") + character;
      return;
    }
    const width = code < 0x1100 ? 1 : eastAsianWidth(code);
    if (this.column + width > this.size.cols) {
      this.current.wrapped = true;
      this.row++;
      this.column = 0;
    }
    const row = this.current;
    if (this.column < row.cells.length) {
      row.overdrawn = true;
      this.split(this.column);
      this.split(this.column + width);
    }
    row.cells[this.column++] = character;
    if (width === 2) row.cells[this.column++] = "";
  }

  /** Blanks a wide character or a tab that lies across the left edge of `column`. */
  private split(column: number): void {
    const { cells } = this.current;
    if (cells[column] !== "") return;
    let from = column;
    let to = column;
    while (from > 0 && cells[from] === "") from--;
    while (cells[to] === "") to++;
    cells.fill(" ", from, to);
  }

  private move(row: number, column: number): void {
    const { top } = this;
    this.row = Math.max(top, Math.min(row, top + this.size.rows - 1));
    this.column = Math.max(0, Math.min(column, this.size.cols - 1));
  }

  private clear(fromRow: number): void {
    this.rows.length = Math.min(this.rows.length, fromRow);
    this.row = fromRow;
    this.column = 0;
  }

  private control(token: string): void {
    if (token === "\n" || token === "\v" || token === "\f" || token === "\x1bE") {
      this.current.wrapped = false;
      this.row++;
      this.column = 0;
    } else if (token === "\r") this.column = 0;
    else if (token === "\b") this.move(this.row, Math.min(this.column, this.size.cols - 1) - 1);
    else if (token === "\t") this.tab();
    else if (token === "\x1bM") this.move(this.row - 1, this.column);
    else if (token === "\x1b7") this.sequence("s");
    else if (token === "\x1b8") this.sequence("u");
    else if (token === "\x1bc") this.clear(this.top);
  }

  private tab(): void {
    const { cells } = this.current;
    const stop = Math.min(this.column + TAB_WIDTH - (this.column % TAB_WIDTH), this.size.cols);
    if (this.column >= cells.length) {
      cells[this.column] = "\t";
      while (cells.length < stop) cells.push("");
    }
    this.column = Math.max(stop, cells.length > this.size.cols ? cells.length : 0);
  }

  private sequence(final: string | undefined, first = 0, second = 0): void {
    const { row, column } = this;
    const count = Math.min(first || 1, Math.max(this.size.cols, this.size.rows));
    if (final === "A") this.move(row - count, column);
    else if (final === "B") this.move(row + count, column);
    else if (final === "C") this.move(row, column + count);
    else if (final === "D") this.move(row, column - count);
    else if (final === "E") this.move(row + count, 0);
    else if (final === "F") this.move(row - count, 0);
    else if (final === "G") this.move(row, count - 1);
    else if (final === "d") this.move(this.top + count - 1, column);
    else if (final === "H" || final === "f") this.move(this.top + count - 1, (second || 1) - 1);
    else if (final === "s") this.saved = [row, column];
    else if (final === "u") this.move(...this.saved);
    else if (final === "K") this.eraseLine(first);
    else if (final === "J") this.eraseScreen(first);
    else if (final === "P") this.current.cells.splice(column, count);
    else if (final === "X") this.current.cells.fill(undefined, column, column + count);
    else if (final === "@") {
      const { cells } = this.current;
      cells.splice(column, 0, ...Array(count).fill(undefined));
      cells.splice(this.size.cols);
    }
  }

  private eraseLine(part: number): void {
    const row = this.current;
    this.split(this.column);
    if (part === 1) row.cells.fill(undefined, 0, this.column + 1);
    else row.cells.splice(part === 2 ? 0 : this.column);
    row.wrapped &&= part === 1;
  }

  private eraseScreen(part: number): void {
    if (part === 2) this.clear(this.top);
    if (part !== 0) return;
    this.eraseLine(0);
    this.rows.length = this.row + 1;
  }

  private text(): string {
    const cursorRow = this.current;
    const lines = this.rows.map((row) => {
      const { cells } = row;
      // Blanks that only rubbed something out are not text. Those before the cursor end a prompt.
      const keep = row === cursorRow ? this.column : 0;
      const isBlank = (cell?: string): boolean => cell === undefined || (cell === " " && row.overdrawn && !row.wrapped);
      while (cells.length > keep && isBlank(cells.at(-1))) cells.pop();
      return Array.from(cells, (cell) => cell ?? " ").join("");
    });
    while (lines.length > this.row + 1 && lines.at(-1) === "") lines.pop();
    return lines.map((line, at) => (at === lines.length - 1 || this.rows[at]?.wrapped ? line : `${line}\n`)).join("");
  }
}

/** The text that terminal output leaves behind: no escapes, no overdrawn frames, nothing of the alternate screen. */
export function render(output: string, size: TerminalSize): string {
  let text = output.replace(INERT, "").replaceAll("\r\n", "\n");
  if (!CONTROL.test(text)) return text;
  text = text.replace(/(?<![^\n])\r+|(?<!\r)\r+(?=\n)/g, "");
  return CONTROL.test(text) ? new Page(size).draw(output) : text;
}
