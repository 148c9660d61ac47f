import { AgentPty } from "./agent-pty.js";
import { type CallerTerminal, MAX_REPLY_MS } from "./caller-terminal.js";
import type { OutputPipe } from "./output-pipe.js";
import { ScreenState } from "./screen/screen-state.js";
import { keyOf, sizeOf } from "./termios.js";

/** Beyond these, the agent waits in its write, and the terminal with its paste. */
const MAX_HELD_BYTES = 1024 * 1024;
const MAX_UNSENT_BYTES = 1024 * 1024;

/** A pause this long means that the person is not in the middle of a word. */
const TYPING_MS = 400;
const PASTE_START = "\x1b[200~";
const PASTE_END = "\x1b[201~";
const RETURN = 13;

/** What draws over the agent's screen, and gets its keys. */
export interface Overlay {
  onKeys(keys: Buffer): void;
  onResize(): void;
  /** The relay has taken the screen back. */
  onRemoved(): void;
}

interface RelayOptions {
  readonly hasPty: boolean;
  /** Other programs then write to the terminal too, and need it to add a CR to each LF. */
  readonly isInPipeline: boolean;
  readonly pipes: readonly OutputPipe[];
}

/** Copies between the caller's terminal and the agent's PTY, except while an overlay covers the screen. */
export class TerminalRelay {
  /** Undefined if the agent has only pipes and files. */
  readonly pty: AgentPty | undefined;
  /** Whether keys go to the agent. Output always comes from it. */
  isRelaying = false;
  /** Whether the last keys included Ctrl+C, which the caller's other processes have then not seen. */
  wasInterrupted = false;
  /** Returns the keys that are the agent's. */
  filterKeys: ((keys: Buffer) => Buffer) | undefined;
  readonly #screen: ScreenState;
  #overlay: Overlay | undefined;
  #held: Buffer[] = [];
  #heldBytes = 0;
  #typingUntilMs = 0;
  #isPasting = false;
  /** A paste's mark may be split between two reads. */
  #lastKeys = "";

  constructor(
    readonly terminal: CallerTerminal,
    private readonly options: RelayOptions,
  ) {
    this.#screen = new ScreenState(sizeOf(terminal.fd));
    if (!options.hasPty) return;
    this.pty = new AgentPty(terminal.fd, (bytes) => this.#onOutput(bytes));
    this.pty.onInputSent = () => terminal.setPaused(false);
  }

  get isCovered(): boolean {
    return this.#overlay !== undefined;
  }

  /** Whether this is a bad moment for an overlay. */
  get isBusy(): boolean {
    return this.#isPasting || performance.now() < this.#typingUntilMs || this.#screen.isInSequence;
  }

  start(): void {
    this.uncover();
    if (!this.isRelaying) this.pty?.copyModes();
    this.isRelaying = true;
    this.terminal.take((keys) => this.#onKeys(keys), this.options.isInPipeline);
  }

  /** Shows the agent's last output, and gives the terminal back. */
  stop(): void {
    this.uncover();
    this.pty?.drain();
    if (performance.now() - this.#screen.askedAtMs < MAX_REPLY_MS) this.terminal.discardReplies();
    this.isRelaying = false;
    this.terminal.release();
  }

  /** The agent has ended, perhaps with no chance to clean up. */
  end(): void {
    this.uncover();
    this.pty?.drain();
    this.terminal.write(this.#screen.reset());
    this.stop();
  }

  /** Under an overlay the agent learns of it later, so that it redraws on its own screen. */
  resize(): void {
    if (this.#overlay) return void this.#overlay.onResize();
    this.#screen.resize(sizeOf(this.terminal.fd));
    this.pty?.copySize();
  }

  cover(overlay: Overlay): void {
    // The overlay gets the rest of the paste, and the agent would wait for its end.
    if (this.#isPasting) this.#onKeys(Buffer.from(PASTE_END));
    this.#overlay = overlay;
    for (const pipe of this.options.pipes) pipe.setPaused(true);
    this.terminal.take((keys) => overlay.onKeys(keys), this.options.isInPipeline);
    this.terminal.write(this.#screen.cover());
  }

  uncover(): void {
    const overlay = this.#overlay;
    if (!overlay) return;
    this.#overlay = undefined;
    this.#screen.resize(sizeOf(this.terminal.fd));
    this.terminal.write(this.#screen.uncover());
    if (this.isRelaying) this.start();
    else this.terminal.release();
    for (const bytes of this.#held.splice(0)) this.#onOutput(bytes);
    this.#heldBytes = 0;
    for (const output of [this.pty, ...this.options.pipes]) output?.setPaused(false);
    this.resize();
    overlay.onRemoved();
  }

  #onOutput(bytes: Buffer): void {
    if (this.#overlay) {
      this.#held.push(Buffer.from(bytes));
      this.#heldBytes += bytes.length;
      if (this.#heldBytes > MAX_HELD_BYTES) this.pty?.setPaused(true);
      return;
    }
    const { terminal, pty } = this;
    terminal.write(pty && terminal.addsCarriageReturns ? pty.withoutCarriageReturns(bytes) : bytes);
    this.#screen.write(bytes);
  }

  #onKeys(typed: Buffer): void {
    const { pty } = this;
    if (!pty) return;
    const recent = this.#lastKeys + typed.toString("latin1");
    this.#lastKeys = recent.slice(1 - PASTE_END.length);
    const [start, end] = [recent.lastIndexOf(PASTE_START), recent.lastIndexOf(PASTE_END)];
    const keys = this.#isPasting || start >= 0 ? typed : (this.filterKeys?.(typed) ?? typed);
    pty.write(keys);
    if (pty.unsentBytes > MAX_UNSENT_BYTES) this.terminal.setPaused(true);
    if (start !== end) this.#isPasting = start > end;
    this.#typingUntilMs = keys.length === 0 || keys.at(-1) === RETURN ? 0 : performance.now() + TYPING_MS;
    this.wasInterrupted = keys.includes(keyOf(pty.modes, "interrupt"));
  }
}
