import { setTimeout as sleep } from "node:timers/promises";
import { SequenceScanner } from "../screen/sequence-scanner.js";
import type { Overlay, TerminalRelay } from "../terminal-relay.js";
import { sizeOf } from "../termios.js";
import { type Page, PageLayout } from "./request-page.js";

/** A question appears only after this long without input, so that nothing that was under way can answer it. */
const QUIET_MS = 250;
const MAX_LINE_CHARS = 200;
const MAX_REPLY_BYTES = 64 * 1024;

/** The terminal's answers to queries: device attributes, cursor position, modes, window size, keyboard flags, strings. */
const REPLY = /^\x1b(?:\[[?>]?[\d;]*(?:[cnRt]|\$y)|\[\?\d*u|[\]P_].*)$/s;
const SCROLL_ROWS: Readonly<Record<string, number>> = { "\x1b[A": -1, "\x1b[B": 1, "\x1b[5~": -8, "\x1b[6~": 8 };

/** Shows a page over the agent's screen, and reads lines. The agent neither sees it nor gets its keys. */
export class PromptScreen implements Overlay {
  readonly #removed = new AbortController();
  readonly #scanner = new SequenceScanner();
  #layout: PageLayout;
  #top = 0;
  #footer: readonly string[] = [];
  /** In Latin-1, as the scanner gives it. */
  #line = "";
  #onLine: ((line: string | undefined) => void) | undefined;
  #lastInputMs = 0;
  #replies = "";

  constructor(
    private readonly relay: TerminalRelay,
    private page: Page,
  ) {
    this.#layout = new PageLayout(page, sizeOf(relay.terminal.fd));
    relay.cover(this);
    this.#draw();
  }

  get removed(): AbortSignal {
    return this.#removed.signal;
  }

  show(page: Page): void {
    this.page = page;
    this.onResize();
  }

  /** The answer is typed after the last of `lines`. Resolves to undefined at Ctrl+C or `signal`, or once it is removed. */
  async ask(lines: readonly string[], signal: AbortSignal): Promise<string | undefined> {
    const stop = AbortSignal.any([signal, this.removed]);
    this.#footer = ["The question appears once no key is pressed."];
    this.#lastInputMs = performance.now();
    for (let leftMs = QUIET_MS; leftMs > 0 && !stop.aborted; ) {
      await sleep(leftMs);
      // The poll phase reads the input that a busy machine has kept waiting.
      await new Promise(setImmediate);
      leftMs = this.#lastInputMs + QUIET_MS - performance.now();
      if (leftMs > 0) this.#draw();
    }
    if (stop.aborted) return undefined;
    return new Promise((resolve) => {
      const cancel = (): void => this.#onLine?.(undefined);
      this.#onLine = (line) => {
        stop.removeEventListener("abort", cancel);
        [this.#onLine, this.#footer, this.#line] = [undefined, [], ""];
        this.#draw();
        resolve(line);
      };
      stop.addEventListener("abort", cancel);
      this.#footer = lines;
      this.#draw();
    });
  }

  close(): void {
    if (!this.removed.aborted) this.relay.uncover();
  }

  onKeys(keys: Buffer): void {
    // Esc and Alt+] look like the start of a sequence, and would swallow the keys that follow.
    if (performance.now() - this.#lastInputMs > QUIET_MS) this.#scanner.unfinished = "";
    this.#lastInputMs = performance.now();
    this.#scanner.scan(
      keys,
      (sequence) => this.#onSequence(sequence),
      (text) => this.#onText(text),
    );
    if (this.#onLine) this.#draw();
  }

  onResize(): void {
    this.#layout = new PageLayout(this.page, sizeOf(this.relay.terminal.fd));
    this.#draw();
  }

  onRemoved(): void {
    this.#removed.abort();
    // Only now, since a reply can describe the screen. The agent may be waiting for one that it asked for earlier.
    if (this.relay.isRelaying) this.relay.pty?.write(Buffer.from(this.#replies, "latin1"));
  }

  get #typed(): string {
    return Buffer.from(this.#line, "latin1").toString();
  }

  #onSequence(sequence: string): void {
    this.#top += SCROLL_ROWS[sequence] ?? 0;
    if (REPLY.test(sequence) && this.#replies.length < MAX_REPLY_BYTES) this.#replies += sequence;
  }

  #onText(text: string): void {
    for (const key of text) {
      if (!this.#onLine) return;
      if (key === "\r" || key === "\n") this.#onLine(this.#typed.trim());
      else if (key === "\x03" || key === "\x04") this.#onLine(undefined);
      else if (key === "\x15") this.#line = "";
      else if (key === "\x7f" || key === "\b") this.#line = this.#line.replace(/[^\x80-\xbf][\x80-\xbf]*$/, "");
      else if (key >= " " && this.#line.length < MAX_LINE_CHARS) this.#line += key;
    }
  }

  #draw(): void {
    if (this.removed.aborted) return;
    const typed = this.#typed.replace(/\p{C}/gu, "");
    const { rows, top } = this.#layout.rows(
      [...this.#footer.slice(0, -1), (this.#footer.at(-1) ?? "") + typed],
      this.#top,
    );
    this.#top = top;
    // No colours: the agent may have redefined them, to hide just the part that is marked as risky.
    const drawn = rows.map(
      (row, at) => `\x1b[${at + 1}H\x1b[2K${at === 0 && top === 0 ? `\x1b[1m${row}\x1b[0m` : row}`,
    );
    this.relay.terminal.write(`\x1b[0m${drawn.join("")}\x1b[J`);
  }
}
