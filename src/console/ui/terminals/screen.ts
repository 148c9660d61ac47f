import { type IFunctionIdentifier, Terminal } from "@xterm/xterm";
import { limitRepeatCounts } from "../../../common/xterm-repeat-limit.js";

/** What a terminal answers. The daemon has answered already, and a second answer would count as the human's typing. */
const QUERIES: readonly IFunctionIdentifier[] = [
  { final: "c" },
  { prefix: ">", final: "c" },
  { final: "n" },
  { prefix: "?", final: "n" },
  { intermediates: "$", final: "p" },
  { prefix: "?", intermediates: "$", final: "p" },
  { prefix: ">", final: "q" },
  { prefix: "?", final: "u" },
  { final: "t" },
];

/** Titles, links, the clipboard, and colours, which can also be asked for. */
const IGNORED_COMMANDS = [0, 1, 2, 4, 8, 10, 11, 12, 52];

const FOCUS_REPORT = /^\x1b\[[IO]$/;
const MOUSE_REPORT = /^\x1b\[[<M]/;

const FONT_PX = { least: 10, most: 14 };
/** A cell's width over the font's size, with room to spare. */
const CELL_RATIO = 0.61;

export interface Keyboard {
  type(keys: string): void;
  /** Otherwise a program could turn a passing pointer into input. */
  usesMouse(): boolean;
}

/** An xterm.js that only draws, and passes on nothing but what a person does. It keeps the size that it is given. */
export class Screen {
  readonly #terminal: Terminal;
  readonly #resizes = new ResizeObserver(() => this.#fit());

  constructor(
    private readonly box: HTMLElement,
    keyboard?: Keyboard,
  ) {
    const style = getComputedStyle(box);
    const terminal = new Terminal({
      fontFamily: style.getPropertyValue("--mono"),
      lineHeight: 1.15,
      scrollback: 5000,
      disableStdin: !keyboard,
      cursorInactiveStyle: keyboard ? "outline" : "none",
      minimumContrastRatio: 4.5,
      theme: { background: style.getPropertyValue("--screen"), foreground: style.getPropertyValue("--on-screen") },
    });
    limitRepeatCounts(terminal);
    this.#terminal = terminal;
    for (const query of QUERIES) terminal.parser.registerCsiHandler(query, () => true);
    for (const command of IGNORED_COMMANDS) terminal.parser.registerOscHandler(command, () => true);
    terminal.parser.registerDcsHandler({ intermediates: "$", final: "q" }, () => true);
    terminal.onData((keys) => {
      if (!FOCUS_REPORT.test(keys) && (!MOUSE_REPORT.test(keys) || keyboard?.usesMouse())) keyboard?.type(keys);
    });
    terminal.attachCustomWheelEventHandler(() => terminal.buffer.active.type === "normal" || !!keyboard?.usesMouse());
    terminal.attachCustomKeyEventHandler((event) => {
      const leaves = event.ctrlKey && event.key === "]";
      // Tab is the program's, so a keyboard needs another way out.
      if (leaves) document.querySelector("main")?.focus({ preventScroll: true });
      return !leaves && keyboard !== undefined;
    });
    terminal.open(box);
    this.#resizes.observe(box);
  }

  write(output: string | Uint8Array, onDrawn?: () => void): void {
    this.#terminal.write(output, onDrawn);
  }

  /** Like `clear`, it takes its turn after what has been written. */
  resize(cols: number, rows: number): void {
    this.write("", () => {
      this.#terminal.resize(cols, rows);
      this.#fit();
    });
  }

  /** CAN ends a sequence that was cut off. */
  clear(): void {
    this.write("\x18\x1bc");
  }

  focus(): void {
    this.#terminal.focus();
  }

  dispose(): void {
    this.#resizes.disconnect();
    this.#terminal.dispose();
  }

  #fit(): void {
    const fitting = Math.floor(((this.box.clientWidth - 16) / this.#terminal.cols / CELL_RATIO) * 2) / 2;
    this.#terminal.options.fontSize = Math.max(FONT_PX.least, Math.min(FONT_PX.most, fitting));
  }
}
