import type { PersonDirectory } from "../../identity/person-directory.js";
import type { Person } from "../../identity/roles.js";
import type { SignInOwner } from "./sign-in-store.js";

interface RoleLookup {
  readonly startedAt: number;
  readonly person: Promise<Person | undefined>;
}

/** Looking up a user's roles starts programs, so one lookup serves every caller that asked before it started. */
export class RoleCache {
  readonly #latest = new Map<string, RoleLookup>();

  constructor(private readonly people: PersonDirectory) {}

  /** The person as of `notBefore` (on the performance clock) or later. Undefined if they no longer exist. */
  lookUp({ subject, proved_ms }: SignInOwner, notBefore: number): Promise<Person | undefined> {
    // Tokens are cheap to look up, and are not cached.
    if (proved_ms !== undefined) return this.people.find(subject, proved_ms);
    const latest = this.#latest.get(subject);
    if (latest && latest.startedAt >= notBefore) return latest.person;
    const lookup = { startedAt: performance.now(), person: this.people.find(subject) };
    this.#latest.set(subject, lookup);
    return lookup.person;
  }
}
