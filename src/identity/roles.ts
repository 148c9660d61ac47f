import { GateError } from "../common/errors.js";
import { subjectOf } from "./principal.js";

export const ROLES = ["agent", "approver", "auditor", "admin"] as const;
export type Role = (typeof ROLES)[number];

/** Someone at the CLI or the console, with their roles as they stood when they were looked up. */
export interface Person {
  /** An OS user's name, or a token's subject. */
  readonly subject: string;
  /** For records. A quorum counts these, so a user and a token in their name are one. */
  readonly name: string;
  readonly roles: readonly Role[];
}

interface Right {
  readonly words: string;
  readonly roles: readonly Role[];
  /** Everyone has it over their own agents. */
  readonly overOwn?: true;
}

const RIGHTS = {
  run: { words: "run an agent", roles: ["agent"] },
  see: { words: "see requests, terminals and grants", roles: ["approver", "auditor", "admin"], overOwn: true },
  approve: { words: "approve a request", roles: ["approver", "admin"] },
  supply: { words: "supply a secret", roles: ["approver", "admin"], overOwn: true },
  stop: { words: "deny a request, revoke a grant or end a terminal", roles: ["approver", "admin"], overOwn: true },
  watch: { words: "watch a terminal", roles: ["approver", "admin"], overOwn: true },
  type: { words: "type in a terminal", roles: ["admin"], overOwn: true },
  audit: { words: "read records and recordings", roles: ["auditor", "admin"], overOwn: true },
  administer: { words: "administer the gate", roles: ["admin"] },
} as const satisfies Record<string, Right>;

export type RightName = keyof typeof RIGHTS;

/** Without `principal`: whether they have the right over everyone's. */
export function may(person: Person, name: RightName, principal?: string): boolean {
  const { roles, overOwn }: Right = RIGHTS[name];
  if (roles.some((role) => person.roles.includes(role))) return true;
  return !!overOwn && principal !== undefined && subjectOf(principal) === person.subject;
}

export function refusalFor(person: Person, name: RightName): GateError {
  const { words, roles, overOwn }: Right = RIGHTS[name];
  return new GateError("forbidden", {
    what: `${person.name} may not ${words}${overOwn ? " but for their own agents" : ""}.`,
    why: `That takes the role ${roles.join(" or ")}.`,
    next: "Ask this host's operator for it.",
  });
}

export function assertMay(person: Person, name: RightName, principal?: string): void {
  if (!may(person, name, principal)) throw refusalFor(person, name);
}
