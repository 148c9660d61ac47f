import { userInfo } from "node:os";
import type { Account } from "../common/impersonation.js";

/** Who an agent is. */
export interface AgentIdentity {
  /** Terminals, grants and records belong to it. */
  readonly principal: string;
  /** Who stands behind the agent, and so is no second pair of eyes for it. */
  readonly person: string;
  /** On a service: the user whose rights it has. */
  readonly account?: Account;
  readonly relay?: RelayIdentity;
}

/** A relay outlives the daemon, and is known again by this. It gives no right. */
export interface RelayIdentity {
  readonly id: string;
  /** It has run a command in its own shell, under an earlier daemon. */
  readonly hadShell: boolean;
}

/** The user that this process runs as. */
export function localUser(): string {
  try {
    return userInfo().username;
  } catch {
    // Containers often run under an id that has no passwd entry.
    return `uid-${process.geteuid?.()}`;
  }
}

/** On a socket a principal is the OS user and the client's name. */
export const localPrincipal = (name: string, user: string = localUser()): string => `${user}:${name}`;

/** No user's name has a slash, so none can pass for one of these. Each is a subject, and also its one principal. */
export const tokenSubject = (name: string): string => `token/${name}`;
export const jwtSubject = (sub: string): string => `jwt/${sub}`;

export const isTokenSubject = (subject: string): boolean => /^(token|jwt)\//.test(subject);

/** What was proved of a principal: the OS user, whatever name their client chose, or the token's subject. */
export const subjectOf = (principal: string): string =>
  isTokenSubject(principal) ? principal : (principal.split(":", 1)[0] ?? principal);

/** Whose limits a principal counts against. On a service, another `--name` must not bring another share. */
export const quotaKeyOf = (principal: string, isService: boolean): string =>
  isService ? subjectOf(principal) : principal;
