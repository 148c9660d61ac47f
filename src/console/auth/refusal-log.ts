import type { AccessEvent } from "../../audit/access-events.js";

const PERIOD_MS = 60_000;
const MAX_RECORDS_PER_PERIOD = 5;

/** Anyone can knock, and must not be able to fill the log: the first refusals of a minute are recorded, and the rest counted. */
export class ConsoleRefusalLog {
  #count = 0;

  constructor(private readonly record: (event: AccessEvent) => void) {}

  add(about: Pick<AccessEvent, "address" | "subject" | "message">): void {
    if (this.#count === 0) setTimeout(() => this.flush(), PERIOD_MS).unref();
    if (++this.#count <= MAX_RECORDS_PER_PERIOD) this.#refused(about);
  }

  flush(): void {
    const more = this.#count - MAX_RECORDS_PER_PERIOD;
    this.#count = 0;
    if (more > 0) this.#refused({ message: `${more} more within a minute.` });
  }

  #refused(about: Partial<AccessEvent>): void {
    this.record({ type: "access", state: "refused", via: "console", ...about });
  }
}
