import { userInfo } from "node:os";
import type { Account } from "../common/impersonation.js";

export interface AgentIdentity {
  /** Owns the agent's terminals, grants and audit records. */
  readonly principal: string;
  /** The person responsible for the agent, whose approval of its requests counts as self-approval. */
  readonly person: string;
  /** On a service: the OS user that the agent runs as. */
  readonly account?: Account;
  readonly relay?: RelayIdentity;
  /** It runs under `ptygate wrap`. */
  readonly isWrapped?: boolean;
}

/** Identifies a relay across daemon restarts. It grants no rights. */
export interface RelayIdentity {
  readonly id: string;
  /** The relay has run a command in its default shell under an earlier daemon. */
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

/** User names contain no slash, so none can collide with these. Each is both a subject and its only principal. */
export const tokenSubject = (name: string): string => `token/${name}`;
export const jwtSubject = (sub: string): string => `jwt/${sub}`;

export const isTokenSubject = (subject: string): boolean => /^(token|jwt)\//.test(subject);

/** The authenticated part of a principal: the OS user (without the client's chosen name), or the token's subject. */
export const subjectOf = (principal: string): string =>
  isTokenSubject(principal) ? principal : (principal.split(":", 1)[0] ?? principal);

/** The key that a principal's limits are counted under. On a service, another `--name` must not add a quota. */
export const quotaKeyOf = (principal: string, isService: boolean): string =>
  isService ? subjectOf(principal) : principal;
