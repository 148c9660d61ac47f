import type { AccessEvent } from "../../audit/events.js";

const WINDOW_MS = 60_000;
/** Limits for each window. They bound the log space and memory that a flood can use. */
const MAX_RECORDS = 20;
const MAX_ADDRESSES = 1000;
const MAX_BAD_TOKENS = 20;

type HttpRefusal = Pick<AccessEvent, "subject" | "message"> & { readonly address: string };

/** Records refused requests, and counts the invalid tokens from each address. */
export class HttpRefusalLog {
  readonly #recorded = new Set<string>();
  readonly #badTokens = new Map<string, number>();
  #unrecorded = 0;
  #endsAt = Date.now() + WINDOW_MS;

  constructor(private readonly record: (event: AccessEvent) => void) {}

  add(refusal: HttpRefusal): void {
    const key = JSON.stringify(refusal);
    if (this.#recorded.has(key) || this.#recorded.size >= MAX_RECORDS) {
      this.#unrecorded++;
      return;
    }
    this.#recorded.add(key);
    this.record({ type: "access", state: "refused", via: "http", ...refusal });
  }

  /** The time that an address must wait once it has sent too many. Addresses beyond `MAX_ADDRESSES` share one count. */
  countBadToken(address: string): number | undefined {
    const key = this.#badTokens.has(address) || this.#badTokens.size < MAX_ADDRESSES ? address : "";
    const count = (this.#badTokens.get(key) ?? 0) + 1;
    this.#badTokens.set(key, count);
    return count > MAX_BAD_TOKENS ? Math.max(1, this.#endsAt - Date.now()) : undefined;
  }

  sweep(): void {
    if (Date.now() >= this.#endsAt) this.flush();
  }

  flush(): void {
    const message = `Refusals in the last minute that have no record of their own: ${this.#unrecorded}.`;
    if (this.#unrecorded > 0) this.record({ type: "access", state: "refused", via: "http", message });
    this.#unrecorded = 0;
    this.#recorded.clear();
    this.#badTokens.clear();
    this.#endsAt = Date.now() + WINDOW_MS;
  }
}
