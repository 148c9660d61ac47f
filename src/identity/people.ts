import type { Account } from "../common/acting.js";
import { findAccount, isListed } from "./accounts.js";
import { isRemote, localUser } from "./principal.js";
import { type Person, ROLES, type Role } from "./roles.js";

/** The users and `@groups` that have each role on a service. */
export type RoleLists = Readonly<Record<`${Role}s`, readonly string[]>>;

/** Who has which role. Nothing is remembered, so a role that is taken away ends with the next look. */
export class People {
  /** `lists` is absent on a user's own daemon, where that user has every role. */
  constructor(private readonly lists?: () => RoleLists) {}

  /** Nothing for a subject that is gone. */
  async find(subject: string): Promise<Person | undefined> {
    if (isRemote(subject)) return undefined;
    if (!this.lists) return subject === localUser() ? this.owner() : undefined;
    const account = await findAccount(subject);
    return account && this.withAccount(account);
  }

  /** The user that the daemon runs as. */
  owner(): Person {
    return { subject: localUser(), name: localUser(), roles: ROLES };
  }

  async withAccount(account: Account): Promise<Person> {
    const lists = this.lists?.();
    const has = (role: Role): Promise<boolean> | boolean => {
      const entries = lists?.[`${role}s`] ?? [];
      if (role === "agent" && entries.length === 0) return true;
      return (role === "admin" && account.uid === 0) || isListed(account, entries);
    };
    const held = await Promise.all(ROLES.map(has));
    return { subject: account.name, name: account.name, roles: ROLES.filter((_role, index) => held[index]) };
  }
}
