import type { PersonDirectory } from "../../identity/person-directory.js";
import type { Person } from "../../identity/roles.js";
import type { SignInOwner } from "./sign-in-store.js";

interface RoleLookup {
  readonly startedAt: number;
  readonly person: Promise<Person | undefined>;
}

/** Looking a user's roles up starts programs, so one look serves all that asked before it began. */
export class RoleCache {
  readonly #latest = new Map<string, RoleLookup>();

  constructor(private readonly people: PersonDirectory) {}

  /** As they stood at `moment` on the performance clock, or later. Nothing for someone who is gone. */
  lookUp({ subject, proved_ms }: SignInOwner, moment: number): Promise<Person | undefined> {
    // A token is quick to look up.
    if (proved_ms !== undefined) return this.people.find(subject, proved_ms);
    const latest = this.#latest.get(subject);
    if (latest && latest.startedAt >= moment) return latest.person;
    const look = { startedAt: performance.now(), person: this.people.find(subject) };
    this.#latest.set(subject, look);
    return look.person;
  }
}
