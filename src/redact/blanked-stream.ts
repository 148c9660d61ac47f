import type { TypedSecrets } from "./typed-secrets.js";

/** How long a possible start of a secret is buffered, waiting for the rest. */
const BUFFER_MS = 200;
/** A single byte is not buffered, or the echo of a person's typing would lag. */
const MIN_BUFFERED_BYTES = 2;
/** A shorter secret would match inside escape sequences, and corrupt the screen. */
const MIN_SECRET_BYTES = 4;

/** The length of the longest suffix of `text` that is a proper prefix of `value`. */
function partialMatchLength(text: string, value: string): number {
  for (let at = Math.max(0, text.length - value.length + 1); at < text.length; at++) {
    if (text[at] === value[0] && value.startsWith(text.slice(at))) return text.length - at;
  }
  return 0;
}

/** Raw terminal output with asterisks for typed secrets, which keeps the screen's layout. Strings are Latin-1. */
export class BlankedStream {
  #tail = "";
  /** How much of the tail has been emitted already. */
  #emitted = 0;
  #timer: NodeJS.Timeout | undefined;

  constructor(
    private readonly secrets: () => TypedSecrets,
    private readonly emit: (bytes: Buffer) => void,
  ) {}

  write(bytes: Uint8Array): void {
    const values = this.#values();
    if (values.length === 0) return void this.emit(Buffer.from(bytes));
    const text = blanked(this.#tail + Buffer.from(bytes).toString("latin1"), values);
    const partial = Math.max(...values.map((value) => partialMatchLength(text, value)));
    const end = Math.max(this.#emitted, partial < MIN_BUFFERED_BYTES ? text.length : text.length - partial);
    const ready = text.slice(this.#emitted, end);
    this.#tail = text.slice(text.length - partial);
    this.#emitted = end - (text.length - partial);
    clearTimeout(this.#timer);
    if (this.#emitted < partial) this.#timer = setTimeout(() => this.flush(), BUFFER_MS).unref();
    if (ready) this.emit(Buffer.from(ready, "latin1"));
  }

  flush(): void {
    const buffered = this.#tail.slice(this.#emitted);
    this.#emitted = this.#tail.length;
    if (buffered) this.emit(Buffer.from(buffered, "latin1"));
  }

  /** For a full redraw, which already includes the buffered bytes. */
  discardBuffered(): void {
    this.#emitted = this.#tail.length;
  }

  blankSnapshot(snapshot: string): string {
    return Buffer.from(blanked(Buffer.from(snapshot).toString("latin1"), this.#values()), "latin1").toString();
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
