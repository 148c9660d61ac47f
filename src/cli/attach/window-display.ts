import headless from "@xterm/headless";
import { printable } from "../../common/text/printable.js";
import { limitRepeatCounts } from "../../common/xterm-repeat-limit.js";
import type { Move } from "./attach-keys.js";
import { drawRow } from "./draw-row.js";

export interface WindowSize {
  readonly cols: number;
  readonly rows: number;
}

/** Where an attached terminal is shown. */
export interface Display {
  /** These two resolve once there is room for more. */
  screen(drawing: string, size: WindowSize): Promise<void>;
  output(text: string): Promise<void>;
  resize?(size: WindowSize): void;
  move?(move: Move): void;
  /** Shows a status line until the next call. */
  status(text: string): void;
  /** Leaves the human's terminal as it was. It may be called more than once. */
  close(keepsScreen?: boolean): void;
}

const FRAME_MS = 16;
const STEP = { cols: 20, rows: 5 };

/** Enters the alternate screen with wrapping off, and leaves it, resetting every mode that was set in between. */
const ENTER = "\x1b[?1049h\x1b[?7l\x1b[2J";
const LEAVE = "\x1b[0m\x1b[?1l\x1b[?2004l\x1b[?7h\x1b[?25h\x1b[?1049l";

const clamp = (value: number, min: number, max: number): number => Math.max(min, Math.min(value, max));

/**
 * The human's window. A program's output goes to an emulator, and only its cells are drawn: so no sequence of the
 * program's reaches the real terminal, the status line cannot be written over, and the sizes need not agree.
 */
export class WindowDisplay implements Display {
  readonly #emulator = new headless.Terminal({ scrollback: 0, allowProposedApi: true, logLevel: "off" });
  #drawn: string[] = [];
  #status = "";
  #left = 0;
  #top = 0;
  #followsCursor = true;
  #frame: NodeJS.Timeout | undefined;
  #isClosed = false;

  constructor(private readonly out: NodeJS.WriteStream) {
    limitRepeatCounts(this.#emulator);
    out.write(ENTER);
    out.on("resize", () => {
      this.#drawn = [];
      this.#drawSoon();
    });
  }

  screen(drawing: string, size: WindowSize): Promise<void> {
    this.#emulator.reset();
    this.resize(size);
    return this.output(drawing);
  }

  async output(text: string): Promise<void> {
    await new Promise<void>((done) => this.#emulator.write(text, done));
    this.#drawSoon();
  }

  resize({ cols, rows }: WindowSize): void {
    this.#emulator.resize(cols, rows);
    this.#drawSoon();
  }

  /** The view stays there until a move of [0, 0], after which it follows the cursor again. */
  move([right, down]: Move): void {
    this.#followsCursor = right === 0 && down === 0;
    this.#left += right * STEP.cols;
    this.#top += down * STEP.rows;
    this.#drawSoon();
  }

  status(text: string): void {
    this.#status = text;
    this.#drawSoon();
  }

  close(keepsScreen = false): void {
    if (this.#isClosed) return;
    this.#isClosed = true;
    clearTimeout(this.#frame);
    this.out.write(LEAVE);
    if (!keepsScreen) return;
    const { rows, buffer } = this.#emulator;
    const lineAt = (y: number): string => printable(buffer.active.getLine(y)?.translateToString(true) ?? "").trimEnd();
    const lines = Array.from({ length: rows }, (_, y) => lineAt(y));
    this.out.write(`${lines.join("\n").trimEnd()}\n`);
  }

  #drawSoon(): void {
    if (!this.#isClosed) this.#frame ??= setTimeout(() => this.#draw(), FRAME_MS);
  }

  #draw(): void {
    this.#frame = undefined;
    const { cols, rows, modes, buffer } = this.#emulator;
    // A terminal that was never given a size reports none.
    const width = this.out.columns || cols;
    const height = Math.max((this.out.rows || rows + 1) - 1, 1);
    const cursor = { x: Math.min(buffer.active.cursorX, cols - 1), y: buffer.active.cursorY };
    if (this.#followsCursor) {
      this.#left = cursor.x < width ? 0 : clamp(this.#left, cursor.x - width + 1, cursor.x);
      this.#top = clamp(cursor.y < height ? 0 : this.#top, cursor.y - height + 1, cursor.y);
    }
    this.#left = clamp(this.#left, 0, cols - width);
    this.#top = clamp(this.#top, 0, rows - height);

    const lineAt = (y: number): string =>
      drawRow(this.#top + y < rows ? buffer.active.getLine(this.#top + y) : undefined, this.#left, width);
    const part = cols > width || rows > height ? `Part of ${cols}x${rows} | ` : "";
    const statusText = printable(part + this.#status);
    const status = `\x1b[7m${statusText.slice(0, width).padEnd(width)}\x1b[0m`;
    const lines = [...Array.from({ length: height }, (_, y) => lineAt(y)), status];
    const changed = lines.map((line, y) => (line === this.#drawn[y] ? "" : `\x1b[${y + 1}H\x1b[2K${line}`));
    this.#drawn = lines;

    const [x, y] = [cursor.x - this.#left, cursor.y - this.#top];
    const shown = x >= 0 && x < width && y >= 0 && y < height ? `\x1b[${y + 1};${x + 1}H\x1b[?25h` : "";
    // These two only change what the human's own keys send.
    const keys = `\x1b[?1${modes.applicationCursorKeysMode ? "h" : "l"}\x1b[?2004${modes.bracketedPasteMode ? "h" : "l"}`;
    this.out.write(`\x1b[?25l${changed.join("")}${keys}${shown}`);
  }
}
