import { MAX_SUBMISSIONS } from "../../shell/limits.js";

/** The lines of an unfinished statement and the line being typed. */
export interface Draft {
  readonly text: string;
  /** A key whose effect cannot be modelled has changed the line being typed. */
  readonly edited: boolean;
  /**
   * After some keys an editor treats Enter as text, or as the end of a search, and the line continues. No line is then
   * known until Ctrl+C, or until the shell has drawn this many prompts.
   */
  readonly promptsOwed?: number;
}

export const EMPTY_DRAFT: Draft = { text: "", edited: false };

const CTRL_C = "\x03";
const CTRL_D = "\x04";
const CTRL_L = "\x0c";
const CTRL_U = "\x15";
const BACKSPACE = "\x7f";

/** Plain text, an escape sequence, Alt and a key, or one control character. */
const KEYSTROKE = /[^\x00-\x1f\x7f]+|\x1b(?:\[[0-?]*[@-~]|O[@-~]|[^\r\n\x03])?|[\s\S]/g;

/** Keys that move, delete or recall, and that no line editor uses to run anything. */
const ONLY_EDITS =
  /^(?:[\x01\x02\x05\x06\x08\x0b\x0e\x10\x12\x14\x17\x19]|\x1b[bdf\x7f]|\x1b[[O][\d;]*[A-DFH]|\x1b\[[1-8]~)$/;

/** The terminal driver throws away a half-typed line on these, and a line editor does not. */
const MAY_DISCARD = /^[\x1a\x1c]$/;

class LineEditor {
  readonly submissions: Draft[] = [];
  /** The finished lines, each with its newline. */
  #lines: string;
  #line: string[];
  #edited: boolean;
  #promptsOwed: number;
  /** How much of the text may have reached the reader, and whether it was known then. */
  #delivered: { length: number; edited: boolean } | undefined;

  constructor({ text, edited, promptsOwed = 0 }: Draft) {
    this.#lines = text.slice(0, text.lastIndexOf("\n") + 1);
    this.#line = text.slice(this.#lines.length).split("");
    this.#edited = edited;
    this.#promptsOwed = promptsOwed;
  }

  press(key: string): void {
    const isBlank = this.#line.length === 0;
    // In a search of the history, a line feed only ends the search.
    if (key === "\n" && this.#edited) this.#distrustEnter();
    if (key === "\r" || key === "\n") this.#enter();
    else if (key === CTRL_C || (key === CTRL_D && isBlank && !this.#edited && !this.#promptsOwed)) this.#abandon();
    else if (key === BACKSPACE) this.#backspace();
    else if (key === CTRL_U) this.#line = this.#edited ? this.#line : [];
    else if (key >= " ") this.#append(key);
    else if (MAY_DISCARD.test(key)) this.#edited ||= !isBlank;
    else if (ONLY_EDITS.test(key)) this.#edited = true;
    else if (key !== CTRL_L) this.#pressUnmodelledKey(key);
  }

  /** Emits the pending submission at the end of a call or a statement, and returns the remaining draft. */
  flush(): Draft {
    const text = this.#lines + this.#line.join("");
    // Empty text would mean that nothing was submitted, though a recalled line may have run.
    if (this.#delivered) {
      this.submissions.push({ text: text.slice(0, this.#delivered.length) || "\n", edited: this.#delivered.edited });
    }
    this.#delivered = undefined;
    return { text, edited: this.#edited, promptsOwed: this.#promptsOwed };
  }

  #append(text: string): void {
    for (let index = 0; index < text.length; index++) this.#line.push(text.charAt(index));
  }

  #markDelivered(length: number, edited: boolean): void {
    this.#delivered = { length, edited: edited || this.#promptsOwed > 0 || (this.#delivered?.edited ?? false) };
  }

  /** The first prompt may be for a line that was submitted just before. */
  #distrustEnter(): void {
    this.#promptsOwed = Math.max(this.#promptsOwed, this.#delivered ? 2 : 1);
  }

  #enter(): void {
    this.#lines += `${this.#line.join("")}\n`;
    this.#markDelivered(this.#lines.length, this.#edited);
    this.#line = [];
    this.#edited = false;
  }

  #abandon(): void {
    this.flush();
    this.#lines = "";
    this.#line = [];
    this.#edited = false;
    this.#promptsOwed = 0;
  }

  /** Editors differ on how much of a non-ASCII character one backspace deletes. */
  #backspace(): void {
    this.#edited ||= (this.#line.at(-1) ?? "") > "~";
    if (!this.#edited) this.#line.pop();
  }

  /**
   * Completion can run a substitution in the line, and Ctrl+D hands the line to a plain shell, so the line is
   * judged. Any other key may be bound to run an unknown line, as Ctrl+O and Ctrl+X Ctrl+E are.
   */
  #pressUnmodelledKey(key: string): void {
    const length = this.#lines.length + this.#line.length;
    // A second tab may ask whether to list what it found.
    if (key === "\t" ? this.#line.at(-1) === key : key !== CTRL_D) this.#distrustEnter();
    if (key !== "\t" && key !== CTRL_D && key !== "\x1b") this.#markDelivered(length, true);
    else if (this.#line.length > 0) this.#markDelivered(length, key === CTRL_D && this.#edited);
    if (key === "\t") this.#append(key);
    this.#edited = true;
  }
}

/** Applies `typed` as a line editor would. Each submission is text that may reach the reader as one unit. */
export function typeInto(draft: Draft, typed: string): { submissions: Draft[]; draft: Draft } {
  const editor = new LineEditor(draft);
  for (const [key] of typed.matchAll(KEYSTROKE)) editor.press(key);
  const rest = editor.flush();
  const { submissions } = editor;
  const surplus = submissions.splice(MAX_SUBMISSIONS);
  if (surplus.length > 0) submissions.push({ text: surplus.map(({ text }) => text).join("\n"), edited: true });
  return { submissions, draft: rest };
}
