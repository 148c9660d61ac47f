import { eastAsianWidth } from "get-east-asian-width";
import type { TerminalSize } from "../../common/terminal-size.js";

// An unfinished string stops at the line's end, or one stray byte in a binary file would hide all that follows.
const STRING = String.raw`\x1b[\]PX^_][^\x07\x1b\n]*(?:\x07|\x1b\\)?`;
/** Sequences that change no text as long as the cursor only moves forward. */
const INERT = new RegExp(
  String.raw`\x1b\[(?:[\d;:]*m|0?K|\?(?:1|12|25|2004)[hl])|${STRING}|\x1b[=>]|\x1b\(B|\x07`,
  "g",
);
/** A carriage return after text, followed by an erase, which is then not inert. */
const ERASES_LINE = /\r(?<=[^\r\n]\r)\r*(?:\x1b\[[\d;:?]*[mhl])*\x1b\[0?K/;
const CONTROL = /[\x00-\x08\x0b-\x1f\x7f-\x9f]/;
const TOKEN = new RegExp(
  String.raw`([^\x00-\x1f\x7f-\x9f]+)|\x1b\[([0-?]*)[ -/]*([@-~]?)|${STRING}|\x1b[ -/]*[0-~]|[^]`,
  "g",
);
const ALTERNATE_SCREEN = /^\?(?:1049|1047|47)$/;
const ZERO_WIDTH = /[\p{Mn}\p{Me}\p{Cf}]/u;
const TAB_WIDTH = 8;
/** Inserting or deleting a character scans the row, so the combining marks and tabs in one cell are limited. */
const MAX_CELL_CHARS = 32;

interface Row {
  /** One for each column. The columns that a wide character or a tab also covers contain "". */
  readonly cells: (string | undefined)[];
  /** Its line continues on the next row. */
  wrapped: boolean;
  overdrawn: boolean;
}

const emptyRow = (): Row => ({ cells: [], wrapped: false, overdrawn: false });

/**
 * A small terminal emulator with unlimited scrollback. It is synchronous and much cheaper than xterm.js, and it keeps
 * tabs and joins wrapped rows. render.test.ts compares the two, and lists the intended differences.
 */
class Page {
  private readonly rows: Row[] = [];
  /** The index of the screen's first row. */
  private top = 0;
  /** The cursor's row on the screen. */
  private y = 0;
  /** Equal to the width when the next character will wrap. */
  private column = 0;
  /** The last screen row that scrolls. apt keeps its progress bar below it. */
  private bottom: number;
  private saved: [row: number, column: number] = [0, 0];
  private lastPrinted = "";
  private alternate = false;

  constructor(private readonly size: TerminalSize) {
    this.bottom = size.rows - 1;
  }

  draw(text: string): string {
    for (const [token, printable, parameters, final] of text.matchAll(TOKEN)) {
      if (parameters && (final === "h" || final === "l") && ALTERNATE_SCREEN.test(parameters)) {
        // Output that began on the alternate screen leaves nothing.
        if (final === "l" && !this.alternate) this.clear(0);
        this.alternate = final === "h";
      } else if (this.alternate) continue;
      else if (printable) for (const character of printable) this.print(character);
      else if (parameters === undefined) this.control(token);
      else if (/^[\d;]*$/.test(parameters)) this.sequence(final, ...parameters.split(";", 2).map(Number));
    }
    return this.text();
  }

  private get row(): number {
    return this.top + this.y;
  }

  private get current(): Row {
    while (this.rows.length <= this.row) this.rows.push(emptyRow());
    return this.rows[this.row] as Row;
  }

  private print(character: string): void {
    const code = character.codePointAt(0) ?? 0;
    if (code >= 0x300 && this.column > 0 && ZERO_WIDTH.test(character) && this.attach(character)) return;
    const width = code < 0x1100 ? 1 : eastAsianWidth(code);
    if (this.column + width > this.size.cols) {
      this.erase(this.column, this.size.cols);
      this.current.cells.length = this.column;
      this.current.wrapped = true;
      this.index();
      this.column = 0;
    }
    const row = this.current;
    if (this.column < row.cells.length) {
      row.overdrawn = true;
      this.erase(this.column, this.column + width);
    }
    row.cells[this.column++] = character;
    if (width === 2) row.cells[this.column++] = "";
    this.lastPrinted = character;
  }

  /** Adds a character that takes no column to the cell before the cursor. False if that cell is full. */
  private attach(character: string): boolean {
    const { cells } = this.current;
    let at = this.column - 1;
    while (at > 0 && cells[at] === "") at--;
    const cell = cells[at] ?? " ";
    if (cell.length >= MAX_CELL_CHARS) return false;
    cells[at] = cell + character;
    return true;
  }

  /** Also blanks a wide character or a tab that lies partly within these columns. */
  private erase(from: number, to: number): void {
    const { cells } = this.current;
    let [first, last] = [from, to];
    while (first > 0 && cells[first] === "") first--;
    while (cells[last] === "") last++;
    cells.fill(undefined, first, last);
  }

  private move(y: number, column: number): void {
    this.y = Math.max(0, Math.min(y, this.size.rows - 1));
    this.column = Math.max(0, Math.min(column, this.size.cols - 1));
  }

  private index(): void {
    // The last row scrolls even below the region, or each later line would overwrite the one before.
    if (this.y !== this.bottom && this.y < this.size.rows - 1) this.y++;
    else {
      this.top++;
      if (this.rows.length > this.row) this.rows.splice(this.row, 0, emptyRow());
    }
  }

  /** Inserts rows at the cursor, or deletes them if `count` is negative. */
  private shiftRows(count: number): void {
    if (this.y > this.bottom) return;
    while (this.rows.length <= this.top + this.bottom) this.rows.push(emptyRow());
    const height = this.bottom - this.y + 1;
    const blanks = Array.from({ length: Math.min(Math.abs(count), height) }, emptyRow);
    const old = this.rows.slice(this.row, this.row + height);
    const shifted = count > 0 ? [...blanks, ...old].slice(0, height) : [...old, ...blanks].slice(-height);
    for (const row of [this.rows[this.row - 1], shifted.at(-1)]) if (row) row.wrapped = false;
    this.rows.splice(this.row, height, ...shifted);
  }

  /** Inserts blanks at the cursor, or deletes characters if `count` is negative. */
  private shiftCells(count: number): void {
    const { cells } = this.current;
    const { column } = this;
    // A tab that moves would have another width.
    for (let at = cells.length - 1; at >= column; at--) {
      const cell = cells[at];
      if (cell?.startsWith("\t")) this.erase(at, at + 1);
      else if (cell?.includes("\t")) cells[at] = cell.replaceAll("\t", "");
    }
    this.erase(column, column + Math.max(0, -count));
    if (count < 0) cells.splice(column, -count);
    else cells.splice(column, 0, ...Array(count));
    this.erase(this.size.cols, cells.length);
    cells.length = this.size.cols;
  }

  private clear(fromRow: number): void {
    this.rows.length = Math.min(this.rows.length, fromRow);
    const above = this.rows[fromRow - 1];
    if (above) above.wrapped = false;
    this.top = fromRow;
    this.move(0, 0);
  }

  private control(token: string): void {
    if (token === "\n" || token === "\v" || token === "\f" || token === "\x1bE" || token === "\x1bD") {
      this.current.wrapped = false;
      this.index();
      this.move(this.y, token === "\x1bD" ? this.column : 0);
    } else if (token === "\r") this.column = 0;
    else if (token === "\b") this.sequence("D");
    else if (token === "\t") this.tab();
    else if (token === "\x1bM") {
      if (this.y === 0) this.shiftRows(1);
      this.sequence("A");
    } else if (token === "\x1b7") this.sequence("s");
    else if (token === "\x1b8") this.sequence("u");
    else if (token === "\x1bc") {
      this.bottom = this.size.rows - 1;
      this.clear(this.top);
    }
  }

  private tab(): void {
    const { cells } = this.current;
    const stop = Math.min(this.column + TAB_WIDTH - (this.column % TAB_WIDTH), this.size.cols - 1);
    if (this.column >= cells.length) {
      if (stop <= this.column) this.attach("\t");
      else cells[this.column] = "\t";
      while (cells.length < stop) cells.push("");
    }
    this.column = Math.max(stop, this.column);
  }

  private sequence(final: string | undefined, first = 0, second = 0): void {
    const { y, size } = this;
    const column = Math.min(this.column, size.cols - 1);
    const count = Math.min(first || 1, Math.max(size.cols, size.rows));
    const below = y > this.bottom ? y + count : Math.min(y + count, this.bottom);
    if (final === "A") this.move(y - count, column);
    else if (final === "B") this.move(below, column);
    else if (final === "C") this.move(y, column + count);
    else if (final === "D") this.move(y, column - count);
    else if (final === "E") this.move(below, 0);
    else if (final === "F") this.move(y - count, 0);
    else if (final === "G" || final === "`") this.move(y, count - 1);
    else if (final === "d") this.move(count - 1, column);
    else if (final === "H" || final === "f") this.move(count - 1, (second || 1) - 1);
    else if (final === "s") this.saved = [this.row, this.column];
    else if (final === "u") this.move(this.saved[0] - this.top, this.saved[1]);
    else if (final === "K") this.eraseLine(first);
    else if (final === "J") this.eraseScreen(first);
    else if (final === "b") for (const character of this.lastPrinted.repeat(count)) this.print(character);
    else if (final === "r" && second !== 1) {
      this.bottom = Math.min(second || size.rows, size.rows) - 1;
      this.move(0, 0);
    } else if (final === "L" || final === "M") {
      this.move(y, y > this.bottom ? column : 0);
      this.shiftRows(final === "L" ? count : -count);
    } else if (final === "P" || final === "@" || final === "X") {
      this.column = column;
      if (final === "X") this.erase(column, column + count);
      else this.shiftCells(final === "@" ? count : -count);
    }
  }

  private eraseLine(part: number): void {
    const row = this.current;
    const from = part === 1 || part === 2 ? 0 : this.column;
    this.erase(from, part === 1 ? this.column + 1 : row.cells.length);
    if (part !== 1) row.cells.splice(from);
    row.wrapped &&= part === 1;
  }

  private eraseScreen(part: number): void {
    if (part === 2) this.clear(this.top);
    if (part > 1) return;
    this.eraseLine(part);
    if (part === 0) this.rows.length = this.row + 1;
    else for (let row = this.top; row < this.row; row++) this.rows[row] = emptyRow();
  }

  private text(): string {
    const cursorRow = this.current;
    const lines = this.rows.map((row) => {
      const { cells } = row;
      // Blanks that only erased something are not text. Those before the cursor end a prompt.
      const keep = row.wrapped ? cells.length : row === cursorRow ? this.column : 0;
      const isBlank = (cell?: string): boolean => cell === undefined || (cell === " " && row.overdrawn);
      while (cells.length > keep && isBlank(cells.at(-1))) cells.pop();
      return Array.from(cells, (cell) => cell ?? " ").join("");
    });
    while (lines.length > this.row + 1 && lines.at(-1) === "") lines.pop();
    return lines.map((line, at) => (at === lines.length - 1 || this.rows[at]?.wrapped ? line : `${line}\n`)).join("");
  }
}

/** The text that terminal output leaves behind: no escapes, no overdrawn frames, nothing of the alternate screen. */
export function render(output: string, size: TerminalSize): string {
  if (output.includes("\r\x1b") && ERASES_LINE.test(output)) return new Page(size).draw(output);
  let text = output.replace(INERT, "").replaceAll("\r\n", "\n");
  if (!CONTROL.test(text)) return text;
  text = text.replace(/(?<![^\n])\r+|(?<!\r)\r+(?=\n)/g, "");
  return CONTROL.test(text) ? new Page(size).draw(output) : text;
}
