import type { AccessEvent } from "../../audit/events.js";

const PERIOD_MS = 60_000;
const MAX_RECORDS_PER_PERIOD = 5;

/** Records the first refused sign-ins of each minute and only counts the rest, so that nobody can flood the log. */
export class ConsoleRefusalLog {
  #count = 0;

  constructor(private readonly record: (event: AccessEvent) => void) {}

  add(details: Pick<AccessEvent, "address" | "subject" | "message">): void {
    if (this.#count === 0) setTimeout(() => this.flush(), PERIOD_MS).unref();
    if (++this.#count <= MAX_RECORDS_PER_PERIOD) this.#recordRefusal(details);
  }

  flush(): void {
    const unrecorded = this.#count - MAX_RECORDS_PER_PERIOD;
    this.#count = 0;
    if (unrecorded > 0) this.#recordRefusal({ message: `${unrecorded} more within a minute.` });
  }

  #recordRefusal(details: Partial<AccessEvent>): void {
    this.record({ type: "access", state: "refused", via: "console", ...details });
  }
}
