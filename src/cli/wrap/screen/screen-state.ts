import type { TerminalSize } from "../../../common/terminal-size.js";
import { AlternateScreen } from "./alternate-screen.js";
import { SequenceScanner } from "./sequence-scanner.js";

/** Cursor keys, reverse video, origin, keypad, margins, mouse, focus, paste, synchronized output, and two kinds of report. */
const MODES_OFF = [1, 5, 6, 66, 69, 9, 1000, 1002, 1003, 1004, 1005, 1006, 1015, 1016, 2004, 2026, 2031, 2048];
/** Autowrap, and a visible cursor. */
const MODES_ON = [7, 25];
const MODE_RESETS = new Map([
  ...MODES_OFF.map((mode) => [mode, `\x1b[?${mode}l`] as const),
  ...MODES_ON.map((mode) => [mode, `\x1b[?${mode}h`] as const),
]);
const ALTERNATE_MODES = [47, 1047, 1049];

/** The other settings, each with the sequence that resets it. */
const SETTINGS: readonly (readonly [pattern: RegExp, reset: string])[] = [
  [/^\x1b\[4[hl]/, "\x1b[4l"],
  [/^\x1b[=>]/, "\x1b>"],
  [/^\x1b\(/, "\x1b(B"],
  [/^[\x0e\x0f]/, "\x0f"],
  [/^\x1b\[>4(;\d*)?m/, "\x1b[>4;0m"],
];
/** These have defaults of the user's, so they are reset only if the agent has set them. */
const PREFERENCES: typeof SETTINGS = [
  [/^\x1b\[\d* q/, "\x1b[0 q"],
  [/^\x1b\](10;[^?]|110)/, "\x1b]110\x07"],
  [/^\x1b\](11;[^?]|111)/, "\x1b]111\x07"],
];
const ALL_SETTINGS = [...SETTINGS, ...PREFERENCES];

/** Ends an open sequence or string, and then printing and VT52 mode, in which no other sequence would work. */
const CANCEL = "\x18\x1b\\\x1b[4i\x1b<";
const PLAIN = "\x1b[0m";
const CLEAR = `${PLAIN}\x1b[H\x1b[2J`;
/** Far more than a style has parts. */
const MAX_STYLES = 64;

/** Attributes, status, window, modes, version, keyboard flags, and the strings that can ask for something. */
const QUERY = /^\x1b(?:\[[^a-zA-Z]*[cntx]|\[.*\$p|\[>\d*q|\[\?\d*[um]|\](?!8;).*\?|[P_Z])/s;

/** Setting a scroll region moves the cursor. */
const keepingCursor = (sequence: string): string => `\x1b7${sequence}\x1b8`;

/** Each screen has its own stack of the kitty keyboard protocol's flags. */
class KeyboardFlags {
  #depth = 0;
  #isBaseSet = false;

  apply(operation: string, count: number): void {
    if (operation === ">") this.#depth++;
    else if (operation === "<") this.#depth = Math.max(this.#depth - (count || 1), 0);
    else this.#isBaseSet ||= this.#depth === 0;
  }

  get reset(): string {
    return (this.#depth > 0 ? `\x1b[<${this.#depth}u` : "") + (this.#isBaseSet ? "\x1b[=0u" : "");
  }
}

/** What the agent's output has done to the terminal, so that it can be taken back and put back. */
export class ScreenState {
  /** When it last asked the terminal something. */
  askedAtMs = -Infinity;
  readonly #scanner = new SequenceScanner();
  /** The last sequence for each setting, by the one that resets it, in the order in which they came. */
  readonly #settings = new Map<string, string>();
  readonly #styles = new Set<string>();
  #region = "";
  #mainFlags = new KeyboardFlags();
  #alternate: { mode: number; screen: AlternateScreen; flags: KeyboardFlags } | undefined;

  constructor(private size: TerminalSize) {}

  get isInSequence(): boolean {
    return this.#scanner.unfinished !== "";
  }

  write(bytes: Buffer): void {
    let sinceSwitch: string | undefined;
    this.#scanner.scan(bytes, (sequence, rest) => {
      const before = this.#alternate;
      if (QUERY.test(sequence)) this.askedAtMs = performance.now();
      this.#apply(sequence);
      if (this.#alternate !== before) sinceSwitch = rest;
    });
    this.#alternate?.screen.write(sinceSwitch === undefined ? bytes : Buffer.from(sinceSwitch, "latin1"));
  }

  resize(size: TerminalSize): void {
    if (size.cols === this.size.cols && size.rows === this.size.rows) return;
    this.size = size;
    this.#region = "";
    this.#alternate?.screen.resize(size);
  }

  /** Gives an empty screen with plain keys. It resets more than was seen, since a terminal may parse output otherwise. */
  cover(): string {
    const resets = [...MODE_RESETS.values(), ...SETTINGS.map(([, reset]) => reset), ...this.#resets()];
    return `${CANCEL}${this.#alternate ? "" : "\x1b[?1049h"}\x1b[>0u${resets.join("")}\x1b[r${CLEAR}`;
  }

  /** Takes back `cover`. */
  uncover(): Buffer {
    const settings = [...this.#settings.values()].join("");
    const { cells = "", row = 1, column = 1 } = this.#alternate?.screen.snapshot() ?? {};
    const isRelative = this.#settings.get("\x1b[?6l") === "\x1b[?6h";
    const top = (isRelative && Number.parseInt(this.#region.slice(2), 10)) || 1;
    const place = this.#alternate
      ? `${this.#region}\x1b[${row - top + 1};${column}H`
      : `\x1b[?1049l${this.#region && keepingCursor(this.#region)}`;
    const state = settings + place + PLAIN + [...this.#styles].join("") + this.#scanner.unfinished;
    return Buffer.concat([Buffer.from(`\x1b[<u${CLEAR}${cells}`), Buffer.from(state, "latin1")]);
  }

  /** Takes back what the agent has left on. Empty for a program that has cleaned up. */
  reset(): string {
    const alternate = this.#alternate;
    return [
      this.#scanner.unfinished.startsWith("\x1b") ? CANCEL : "",
      alternate ? `${alternate.flags.reset}\x1b[?${alternate.mode}l` : "",
      this.#mainFlags.reset,
      this.#region && keepingCursor("\x1b[r"),
      ...this.#resets(),
      this.#styles.size > 0 ? PLAIN : "",
    ].join("");
  }

  #resets(): string[] {
    return [...this.#settings].flatMap(([reset, last]) => (last === reset ? [] : [reset]));
  }

  #set(reset: string, sequence: string): void {
    this.#settings.delete(reset);
    this.#settings.set(reset, sequence);
  }

  #apply(sequence: string): void {
    const [, prefix, numbers = "", final] = /^\x1b\[([<=>?]?)([\d;:]*)([a-zA-Z])$/.exec(sequence) ?? [];
    if (prefix === "" && final === "m") this.#addStyle(sequence, numbers);
    else if (prefix === "" && final === "r") this.#setRegion(sequence, numbers);
    else if (prefix === "?" && (final === "h" || final === "l")) {
      for (const mode of numbers.split(";")) this.#setMode(Number(mode), final);
    } else if (prefix && prefix !== "?" && final === "u") {
      (this.#alternate?.flags ?? this.#mainFlags).apply(prefix, Number(numbers));
    } else if (sequence === "\x1bc") this.#forgetAll();
    else {
      const reset = ALL_SETTINGS.find(([pattern]) => pattern.test(sequence))?.[1];
      if (reset) this.#set(reset, sequence);
    }
  }

  #addStyle(sequence: string, numbers: string): void {
    if (/^0*(;|$)/.test(numbers)) this.#styles.clear();
    this.#styles.delete(sequence);
    if (!/^0*$/.test(numbers)) this.#styles.add(sequence);
    if (this.#styles.size > MAX_STYLES) this.#styles.delete(this.#styles.values().next().value ?? "");
  }

  #setRegion(sequence: string, numbers: string): void {
    const [top, bottom] = numbers.split(";").map(Number);
    this.#region = (top || 1) === 1 && (bottom || this.size.rows) >= this.size.rows ? "" : sequence;
  }

  #setMode(mode: number, final: "h" | "l"): void {
    const reset = MODE_RESETS.get(mode);
    if (reset) this.#set(reset, `\x1b[?${mode}${final}`);
    if (!ALTERNATE_MODES.includes(mode)) return;
    if (final === "l") this.#alternate = undefined;
    else this.#alternate ??= { mode, screen: new AlternateScreen(this.size), flags: new KeyboardFlags() };
  }

  #forgetAll(): void {
    this.#settings.clear();
    this.#styles.clear();
    this.#region = "";
    this.#mainFlags = new KeyboardFlags();
    this.#alternate = undefined;
  }
}
