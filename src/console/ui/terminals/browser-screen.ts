import { type IFunctionIdentifier, Terminal } from "@xterm/xterm";
import { limitRepeatCounts } from "../../../common/xterm-repeat-limit.js";

/** Terminal queries. The daemon has already replied to them, and a second reply would count as human input. */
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

/** OSC commands for titles, links, the clipboard and colours, some of which are also queries. */
const IGNORED_COMMANDS = [0, 1, 2, 4, 8, 10, 11, 12, 52];

const FOCUS_REPORT = /^\x1b\[[IO]$/;
const MOUSE_REPORT = /^\x1b\[[<M]/;

const FONT_PX = { min: 10, max: 14 };
/** A cell's width divided by the font size, rounded up. */
const CELL_RATIO = 0.61;

export interface ScreenKeyboard {
  type(keys: string): void;
  /** Otherwise a program could turn a passing pointer into input. */
  usesMouse(): boolean;
}

/** An xterm.js that only draws, and forwards nothing but a person's input. It keeps the size that it is given. */
export class BrowserScreen {
  readonly #terminal: Terminal;
  readonly #resizes = new ResizeObserver(() => this.#fit());

  constructor(
    private readonly box: HTMLElement,
    keyboard?: ScreenKeyboard,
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
      const releasesFocus = event.ctrlKey && event.key === "]";
      // Tab goes to the program, so keyboard users need another way to move the focus out.
      if (releasesFocus) document.querySelector("main")?.focus({ preventScroll: true });
      return !releasesFocus && keyboard !== undefined;
    });
    terminal.open(box);
    this.#resizes.observe(box);
  }

  write(output: string | Uint8Array, onDrawn?: () => void): void {
    this.#terminal.write(output, onDrawn);
  }

  /** Like `clear`, it is queued behind pending output. */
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
    this.#terminal.options.fontSize = Math.max(FONT_PX.min, Math.min(FONT_PX.max, fitting));
  }
}
