import { createRequire } from "node:module";
import type { SerializeAddon } from "@xterm/addon-serialize";
import type { Terminal as Emulator } from "@xterm/headless";
import type { TerminalSize } from "../../common/terminal-size.js";
import { limitRepeatCounts } from "../../common/xterm-repeat-limit.js";
import { RING_BYTES, type Transcript } from "./transcript.js";

export interface ScreenHost {
  /** Sends the emulator's reply to a program's query, such as for the cursor position. */
  answer(text: string): void;
  setPaused(paused: boolean): void;
}

/** Every escape but colours, erasing a line, titles and keyboard modes, which leave nothing once they scroll away. */
const STATEFUL_ESCAPE = /\x1b(?!\[[\d;:]*[mK]|\[\?(?:1|12|25|2004)[hl]|\][0-8];|\]133;|[=>\\]|\(B)/;
const QUERY = /\x1b(?:\[[?>=]?[\d;]*(?:[cn]|\$p)|\[1[468]t|\]1[01];\?|P\$q)/;
const MODE = /\x1b(?:\[\?([\d;]+)([hl])|(c)|\[[\d;]*H)/g;
const ALTERNATE_MODES = ["47", "1047", "1049"];

/** Plain text further back than this has scrolled away, if it has enough lines. */
const TAIL_BYTES = 64 * 1024;
/** The program is slowed when the emulator is this far behind. */
const MAX_BEHIND_BYTES = 512 * 1024;

/**
 * A terminal's current screen. The emulator costs memory and halves the speed of a flood, so it is made and fed from the
 * transcript only when the screen is read, a program queries it, or the ring would lose what it needs.
 */
export class Screen {
  applicationCursor = false;
  alternate = false;
  /** The offset from which a program has been painting the whole screen, while it does. */
  paintedSince: number | undefined;
  private emulator: Emulator | undefined;
  private fed = 0;
  private statefulRange: { from: number; to: number } | undefined;
  private behindBytes = 0;
  private muted = 0;

  constructor(
    private readonly transcript: Transcript,
    private readonly size: TerminalSize,
    private readonly host: ScreenHost,
  ) {}

  /** A query may not have its answer yet. */
  get busy(): boolean {
    return this.behindBytes > 0;
  }

  /** Called with the bytes that were just added to the transcript. */
  onAppended(bytes: Buffer): void {
    const { end } = this.transcript;
    if (bytes.includes(0x1b)) {
      const text = bytes.toString("latin1");
      const from = end - bytes.length;
      const isStateful = STATEFUL_ESCAPE.test(text);
      if (isStateful || text.includes("\x1b[?1")) this.trackModes(text, from);
      if (isStateful) this.statefulRange = { from: this.statefulRange?.from ?? from, to: end };
      if (isStateful && QUERY.test(text)) this.catchUp();
    }
    if (this.statefulRange && end - this.statefulRange.from > RING_BYTES / 2) this.catchUp();
  }

  private trackModes(text: string, from: number): void {
    for (const { 1: list, 2: change, 3: reset, index } of text.matchAll(MODE)) {
      const modes = reset ? ["1", "47"] : (list?.split(";") ?? []);
      if (modes.includes("1")) this.applicationCursor = change === "h";
      if (modes.some((mode) => ALTERNATE_MODES.includes(mode))) {
        this.alternate = change === "h";
        this.paintedSince = this.alternate ? from + index : undefined;
      }
      // Programs such as top paint the main screen. Unlike a log that clears it, they also switch the cursor keys.
      if (this.applicationCursor && modes.length === 0) this.paintedSince ??= from + index;
      if (!this.applicationCursor && !this.alternate) this.paintedSince = undefined;
    }
  }

  /** The program has ended, so replies that are still pending would reach another program. */
  forgetProgram(): void {
    this.paintedSince = undefined;
    if (!this.busy) return;
    this.muted++;
    this.emulator?.write("", () => this.muted--);
  }

  /** Call it before the size changes. */
  resize(cols: number, rows: number): void {
    if (!this.emulator) return;
    const emulator = this.catchUp();
    emulator.write("", () => emulator.resize(cols, rows));
  }

  /** Not redacted. Rows that were wrapped are joined. */
  async read(): Promise<{ text: string; cursorLine: number }> {
    const emulator = this.catchUp();
    await new Promise<void>((done) => emulator.write("", done));
    const { active } = emulator.buffer;
    const lines: string[] = [];
    let cursorLine = 0;
    for (let y = 0; y < emulator.rows; y++) {
      const row = active.getLine(active.baseY + y);
      lines.push(((row?.isWrapped && lines.pop()) || "") + (row?.translateToString(true) ?? ""));
      if (y === active.cursorY) cursorLine = lines.length - 1;
    }
    return { text: lines.map((line) => line.trimEnd()).join("\n"), cursorLine };
  }

  /** Output that draws the screen as it is at this call, colours and modes included. Not redacted. */
  snapshot(): Promise<string> {
    const emulator = this.catchUp();
    const addon: { SerializeAddon: typeof SerializeAddon } = createRequire(import.meta.url)("@xterm/addon-serialize");
    const serializer = new addon.SerializeAddon();
    emulator.loadAddon(serializer);
    return new Promise((resolve) =>
      emulator.write("", () => {
        resolve(serializer.serialize());
        serializer.dispose();
      }),
    );
  }

  private catchUp(): Emulator {
    this.emulator ??= this.createEmulator();
    if (this.statefulRange) {
      this.skipTowards(this.statefulRange.from);
      this.feed(this.emulator, this.statefulRange.to);
      this.statefulRange = undefined;
    }
    this.skipTowards(this.transcript.end);
    this.feed(this.emulator, this.transcript.end);
    return this.emulator;
  }

  private skipTowards(offset: number): void {
    this.fed = Math.max(this.fed, this.transcript.start);
    if (offset - this.fed <= TAIL_BYTES) return;
    const tail = this.transcript.bytes(offset - TAIL_BYTES, offset).toString("latin1");
    if (tail.split("\n").length > 2 * this.size.rows) this.fed = offset - TAIL_BYTES + tail.indexOf("\n");
  }

  private feed(emulator: Emulator, to: number): void {
    if (to <= this.fed) return;
    const bytes = Buffer.from(this.transcript.bytes(this.fed, to));
    this.fed = to;
    this.behindBytes += bytes.length;
    if (this.behindBytes > MAX_BEHIND_BYTES) this.host.setPaused(true);
    emulator.write(bytes, () => {
      this.behindBytes -= bytes.length;
      if (this.behindBytes <= MAX_BEHIND_BYTES) this.host.setPaused(false);
    });
  }

  private createEmulator(): Emulator {
    const { Terminal }: { Terminal: typeof Emulator } = createRequire(import.meta.url)("@xterm/headless");
    const emulator = new Terminal({
      ...this.size,
      scrollback: 0,
      allowProposedApi: true,
      // Otherwise it logs every sequence that it cannot parse.
      logLevel: "off",
      windowOptions: { getWinSizeChars: true },
    });
    limitRepeatCounts(emulator);
    const answer = (text: string): void => void (this.muted === 0 && this.host.answer(text));
    emulator.onData(answer);
    // Without a display it has no colours to report, so report white on black.
    for (const [code, level] of [[10, "ffff"] as const, [11, "0000"] as const]) {
      emulator.parser.registerOscHandler(code, (data) => {
        if (data === "?") answer(`\x1b]${code};rgb:${level}/${level}/${level}\x1b\\`);
        return true;
      });
    }
    return emulator;
  }
}
