import { GateError } from "../common/errors.js";
import { subjectOf } from "./principal.js";

export const ROLES = ["agent", "approver", "auditor", "admin"] as const;
export type Role = (typeof ROLES)[number];

/** A user of the CLI or the console, with their roles at the time of the lookup. */
export interface Person {
  /** An OS user's name, or a token's subject. */
  readonly subject: string;
  /** The name in audit records. A quorum counts distinct names, so a user and a token in their name count once. */
  readonly name: string;
  readonly roles: readonly Role[];
}

interface Right {
  readonly description: string;
  readonly roles: readonly Role[];
  /** Everyone has this right over their own agents, whatever their roles. */
  readonly coversOwnAgents?: true;
}

const RIGHTS = {
  run: { description: "run an agent", roles: ["agent"] },
  see: {
    description: "see requests, terminals and grants",
    roles: ["approver", "auditor", "admin"],
    coversOwnAgents: true,
  },
  approve: { description: "approve a request", roles: ["approver", "admin"] },
  supply: { description: "supply a secret", roles: ["approver", "admin"], coversOwnAgents: true },
  stop: {
    description: "deny a request, revoke a grant or end a terminal",
    roles: ["approver", "admin"],
    coversOwnAgents: true,
  },
  watch: { description: "watch a terminal", roles: ["approver", "admin"], coversOwnAgents: true },
  type: { description: "type in a terminal", roles: ["admin"], coversOwnAgents: true },
  audit: { description: "read records and recordings", roles: ["auditor", "admin"], coversOwnAgents: true },
  administer: { description: "administer the gate", roles: ["admin"] },
} as const satisfies Record<string, Right>;

export type RightName = keyof typeof RIGHTS;

/** Without `principal`, checks whether they have the right over all agents. */
export function may(person: Person, name: RightName, principal?: string): boolean {
  const { roles, coversOwnAgents }: Right = RIGHTS[name];
  if (roles.some((role) => person.roles.includes(role))) return true;
  return !!coversOwnAgents && principal !== undefined && subjectOf(principal) === person.subject;
}

export function forbiddenError(person: Person, name: RightName): GateError {
  const { description, roles, coversOwnAgents }: Right = RIGHTS[name];
  return new GateError("forbidden", {
    what: `${person.name} may not ${description}${coversOwnAgents ? " except for their own agents" : ""}.`,
    why: `That takes the role ${roles.join(" or ")}.`,
    next: "Ask this host's operator for it.",
  });
}

export function assertMay(person: Person, name: RightName, principal?: string): void {
  if (!may(person, name, principal)) throw forbiddenError(person, name);
}
