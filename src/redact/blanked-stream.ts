import type { TypedSecrets } from "./typed-secrets.js";

/** What may be the start of a secret waits this long for the rest. */
const BUFFER_MS = 200;
/** One character is not held, or the echo of a person's typing would lag. */
const MIN_BUFFERED_BYTES = 2;
/** A shorter one would be found inside escape sequences, and spoil the screen. */
const MIN_SECRET_BYTES = 4;

/** How much of the end of `text` is the start of `value`. */
function partialMatchLength(text: string, value: string): number {
  for (let at = Math.max(0, text.length - value.length + 1); at < text.length; at++) {
    if (text[at] === value[0] && value.startsWith(text.slice(at))) return text.length - at;
  }
  return 0;
}

/** A terminal's raw output with stars for each typed secret, so that the screen keeps its layout. Text here is a byte a character. */
export class BlankedStream {
  #tail = "";
  /** How much of the tail has been passed on. */
  #passed = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly secrets: () => TypedSecrets,
    private readonly pass: (bytes: Buffer) => void,
  ) {}

  write(bytes: Uint8Array): void {
    const values = this.#values();
    if (values.length === 0) return void this.pass(Buffer.from(bytes));
    const text = blanked(this.#tail + Buffer.from(bytes).toString("latin1"), values);
    const begun = Math.max(...values.map((value) => partialMatchLength(text, value)));
    const end = Math.max(this.#passed, begun < MIN_BUFFERED_BYTES ? text.length : text.length - begun);
    const ready = text.slice(this.#passed, end);
    this.#tail = text.slice(text.length - begun);
    this.#passed = end - (text.length - begun);
    clearTimeout(this.#timer);
    if (this.#passed < begun) this.#timer = setTimeout(() => this.flush(), BUFFER_MS).unref();
    if (ready) this.pass(Buffer.from(ready, "latin1"));
  }

  flush(): void {
    const held = this.#tail.slice(this.#passed);
    this.#passed = this.#tail.length;
    if (held) this.pass(Buffer.from(held, "latin1"));
  }

  /** For a screen that is drawn anew, which has what was held. */
  discardBuffered(): void {
    this.#passed = this.#tail.length;
  }

  blankSnapshot(drawing: string): string {
    return Buffer.from(blanked(Buffer.from(drawing).toString("latin1"), this.#values()), "latin1").toString();
  }

  #values(): string[] {
    return this.secrets()
      .values.map((value) => Buffer.from(value).toString("latin1"))
      .filter(({ length }) => length >= MIN_SECRET_BYTES)
      .sort((one, other) => other.length - one.length);
  }
}

const blanked = (text: string, values: readonly string[]): string =>
  values.reduce((rest, value) => rest.replaceAll(value, "*".repeat(value.length)), text);
