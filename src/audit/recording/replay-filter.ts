// A recording contains whatever an agent made its terminal print. Only sequences known to do nothing but draw pass.

/** OSC, DCS and similar strings: titles, the clipboard, images. The terminator is a separate control, and is dropped too. */
const STRING = "\\x1b[\\]PX^_][^\\x07\\x18\\x1a\\x1b\\x9c]*";
const CSI_START = "\\x1b\\[[\\x20-\\x3f]{0,128}";
const ESCAPE_START = "\\x1b[\\x20-\\x2f]{0,4}";
const CONTROL = "[\\x00-\\x07\\x0b\\x0c\\x0e-\\x1f\\x7f-\\x9f]";
const SEQUENCE = new RegExp(`${STRING}|${CSI_START}[\\x40-\\x7e]?|${ESCAPE_START}[\\x30-\\x7e]?|${CONTROL}`, "g");
const UNFINISHED = new RegExp(`^(?:(?<string>${STRING})|${CSI_START}|${ESCAPE_START})$`);

/** Colours, the cursor, erasing (but not the scrollback), scrolling, line drawing, and modes that `end` undoes. */
const DRAWS = /^\x1b(?:\[[0-9;:]*m|\[[0-9;]*[@A-IKLMPSTXZ`abdefr]|\[[012]?J|\[[su]|\[\?(?:7|25)[hl]|\([0B]|[78DEM])$/;
const ALTERNATE_SCREEN = /^\x1b\[\?(?:47|1047|1049)([hl])$/;

/** Resets the scroll region without moving the cursor, then colours, character set, wrapping and the cursor itself. */
const RESET = "\x1b7\x1b[r\x1b8\x1b[0m\x1b(B\x1b[?7h\x1b[?25h";

export class ReplayFilter {
  private unfinished = "";
  private hasDrawn = false;
  private isOnAlternateScreen = false;

  write(output: string): string {
    const text = this.unfinished + output;
    this.unfinished = "";
    return text.replace(SEQUENCE, (sequence: string, at: number) => {
      const cutOff = at + sequence.length === text.length ? UNFINISHED.exec(sequence) : null;
      if (cutOff) this.unfinished = cutOff.groups?.string ? sequence.slice(0, 2) : sequence;
      return this.allowed(sequence);
    });
  }

  /** Puts the viewer's terminal back as it was. */
  end(): string {
    return this.switchScreen(false) + (this.hasDrawn ? RESET : "");
  }

  private allowed(sequence: string): string {
    const screen = ALTERNATE_SCREEN.exec(sequence);
    if (screen) return this.switchScreen(screen[1] === "h");
    if (!DRAWS.test(sequence)) return "";
    this.hasDrawn = true;
    return sequence;
  }

  private switchScreen(toAlternate: boolean): string {
    if (toAlternate === this.isOnAlternateScreen) return "";
    this.isOnAlternateScreen = toAlternate;
    return `\x1b[?1049${toAlternate ? "h" : "l"}`;
  }
}
