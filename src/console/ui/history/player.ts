import { Store } from "../store.js";
import type { BrowserScreen } from "../terminals/browser-screen.js";
import type { Frame, ParsedCast } from "./parse-cast.js";

const TICK_MS = 40;
/** A seek replays at most this much output before its target, which is many times the scrollback. */
const MAX_SEEK_CHARS = 4 * 1024 * 1024;
const MAX_CELLS = 1000;

interface PlayerState {
  readonly atMs: number;
  readonly isPlaying: boolean;
  readonly speed: number;
}

export const STOPPED: PlayerState = { atMs: 0, isPlaying: false, speed: 1 };

export class Player {
  readonly state = new Store(STOPPED);
  #timer: ReturnType<typeof setInterval> | undefined;
  /** How many frames are on the screen. */
  #drawn = 0;
  #isDrawing = false;

  constructor(
    private readonly recording: ParsedCast,
    private readonly screen: BrowserScreen,
  ) {}

  seek(atMs: number): void {
    this.state.update({ atMs: Math.min(atMs, this.recording.lengthMs) });
    this.#draw();
  }

  play(): void {
    if (this.state.value.atMs >= this.recording.lengthMs) this.seek(0);
    clearInterval(this.#timer);
    this.state.update({ isPlaying: true });
    this.#timer = setInterval(() => {
      const { atMs, speed } = this.state.value;
      this.seek(atMs + TICK_MS * speed);
      if (this.state.value.atMs >= this.recording.lengthMs) this.pause();
    }, TICK_MS);
  }

  pause(): void {
    clearInterval(this.#timer);
    this.state.update({ isPlaying: false });
  }

  setSpeed(speed: number): void {
    this.state.update({ speed });
  }

  /** One batch at a time, so that dragging the slider piles nothing up. */
  #draw(): void {
    const { frames } = this.recording;
    const target = frames.findLastIndex(({ atMs }) => atMs <= this.state.value.atMs) + 1;
    if (this.#isDrawing || target === this.#drawn) return;
    if (target < this.#drawn) {
      this.screen.clear();
      this.#drawn = 0;
    }
    const due = frames.slice(this.#drawn, target);
    let charsLeft = due.reduce((sum, { text }) => sum + text.length, 0);
    for (const frame of due) {
      charsLeft -= frame.text.length;
      if (frame.kind !== "output" || charsLeft <= MAX_SEEK_CHARS) this.#show(frame);
    }
    this.#drawn = target;
    this.#isDrawing = true;
    this.screen.write("", () => {
      this.#isDrawing = false;
      queueMicrotask(() => this.#draw());
    });
  }

  #show({ kind, text }: Frame): void {
    if (kind === "output") {
      this.screen.write(text);
      return;
    }
    const [cols = 80, rows = 24] = text.split("x").map((part) => Math.min(Number.parseInt(part, 10) || 24, MAX_CELLS));
    if (kind === "start") this.screen.clear();
    this.screen.resize(cols, rows);
  }
}
