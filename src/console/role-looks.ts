import type { People } from "../identity/people.js";
import type { Person } from "../identity/roles.js";
import type { Holder } from "./sign-ins.js";

interface Look {
  readonly begunAt: number;
  readonly person: Promise<Person | undefined>;
}

/** Looking a user's roles up starts programs, so one look serves all that asked before it began. */
export class RoleLooks {
  readonly #latest = new Map<string, Look>();

  constructor(private readonly people: People) {}

  /** As they stood at `moment` on the performance clock, or later. Nothing for someone who is gone. */
  since({ subject, proved_ms }: Holder, moment: number): Promise<Person | undefined> {
    // A token is quick to look up.
    if (proved_ms !== undefined) return this.people.find(subject, proved_ms);
    const latest = this.#latest.get(subject);
    if (latest && latest.begunAt >= moment) return latest.person;
    const look = { begunAt: performance.now(), person: this.people.find(subject) };
    this.#latest.set(subject, look);
    return look.person;
  }
}
