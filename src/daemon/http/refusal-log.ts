import type { AccessEvent } from "../../audit/events.js";

const WINDOW_MS = 60_000;
/** Within a minute. What a flood can take of the log and of memory ends here. */
const MAX_RECORDS = 20;
const MAX_ADDRESSES = 1000;
const MAX_BAD_TOKENS = 20;

export type HttpRefusal = Pick<AccessEvent, "subject" | "message"> & { readonly address: string };

/** Records who was turned away, and counts each address's wrong tokens. */
export class HttpRefusalLog {
  readonly #recorded = new Set<string>();
  readonly #guesses = new Map<string, number>();
  #unrecorded = 0;
  #endsAt = Date.now() + WINDOW_MS;

  constructor(private readonly record: (event: AccessEvent) => void) {}

  add(refused: HttpRefusal): void {
    const key = JSON.stringify(refused);
    if (this.#recorded.has(key) || this.#recorded.size >= MAX_RECORDS) {
      this.#unrecorded++;
      return;
    }
    this.#recorded.add(key);
    this.record({ type: "access", state: "refused", via: "http", ...refused });
  }

  /** How long an address is told to wait, once it has shown too many. Past the most addresses, the rest count as one. */
  countBadToken(address: string): number | undefined {
    const key = this.#guesses.has(address) || this.#guesses.size < MAX_ADDRESSES ? address : "";
    const guesses = (this.#guesses.get(key) ?? 0) + 1;
    this.#guesses.set(key, guesses);
    return guesses > MAX_BAD_TOKENS ? Math.max(1, this.#endsAt - Date.now()) : undefined;
  }

  sweep(): void {
    if (Date.now() >= this.#endsAt) this.flush();
  }

  flush(): void {
    const message = `Refusals in the last minute that have no record of their own: ${this.#unrecorded}.`;
    if (this.#unrecorded > 0) this.record({ type: "access", state: "refused", via: "http", message });
    this.#unrecorded = 0;
    this.#recorded.clear();
    this.#guesses.clear();
    this.#endsAt = Date.now() + WINDOW_MS;
  }
}
