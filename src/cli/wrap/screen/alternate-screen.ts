import { createRequire } from "node:module";
import type { SerializeAddon } from "@xterm/addon-serialize";
import type { Terminal } from "@xterm/headless";
import type { TerminalSize } from "../../../common/terminal-size.js";
import { limitRepeatCounts } from "../../../common/xterm-repeat-limit.js";

/** The public `write` is asynchronous, and so would need a queue with its own limit. */
type Emulator = Terminal & { _core: { writeSync(bytes: Uint8Array): void } };

/** Output is parsed in batches of this size, which take a few milliseconds, and not on the way of each keystroke. */
const BATCH_BYTES = 128 * 1024;
/** In the serializer's output, the alternate screen follows this. */
const SWITCH = "\x1b[?1049h\x1b[H";

/** A copy of the alternate screen. A terminal has only one, so the prompt has to draw over the agent's. */
export class AlternateScreen {
  #emulator: Emulator | undefined;
  #batch: (Buffer | TerminalSize)[] = [];
  #batchBytes = 0;

  constructor(private readonly firstSize: TerminalSize) {}

  write(bytes: Buffer): void {
    this.#batch.push(Buffer.from(bytes));
    this.#batchBytes += bytes.length;
    if (this.#batchBytes > BATCH_BYTES) this.#catchUp();
  }

  resize(size: TerminalSize): void {
    this.#batch.push(size);
  }

  /** `cells` draws it on an empty screen. The cursor's place counts from 1. */
  snapshot(): { cells: string; row: number; column: number } {
    const emulator = this.#catchUp();
    const addon: { SerializeAddon: typeof SerializeAddon } = createRequire(import.meta.url)("@xterm/addon-serialize");
    const serializer = new addon.SerializeAddon();
    emulator.loadAddon(serializer);
    const cells = serializer.serialize({ excludeModes: true }).split(SWITCH)[1] ?? "";
    serializer.dispose();
    const { cursorX, cursorY } = emulator.buffer.active;
    return { cells, row: cursorY + 1, column: cursorX + 1 };
  }

  #catchUp(): Emulator {
    this.#emulator ??= this.#createEmulator();
    for (const item of this.#batch.splice(0)) {
      if ("cols" in item) this.#emulator.resize(item.cols, item.rows);
      else this.#emulator._core.writeSync(item);
    }
    this.#batchBytes = 0;
    return this.#emulator;
  }

  #createEmulator(): Emulator {
    const headless: { Terminal: typeof Terminal } = createRequire(import.meta.url)("@xterm/headless");
    const options = { ...this.firstSize, scrollback: 0, allowProposedApi: true, logLevel: "off" } as const;
    const emulator = new headless.Terminal(options) as Emulator;
    limitRepeatCounts(emulator);
    emulator._core.writeSync(Buffer.from(SWITCH));
    return emulator;
  }
}
