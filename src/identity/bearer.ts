import { GateError } from "../common/errors.js";
import { isLoopback } from "../common/loopback.js";
import type { Person } from "./roles.js";

/** A caller who has presented a valid token or JWT. */
export interface Bearer extends Person {
  readonly expiresAt: number;
  readonly runAs?: string;
  readonly workspace?: string;
}

export interface JwtSettings {
  readonly jwt_issuer?: string;
  readonly jwt_audience?: string;
  readonly jwt_keys_url?: string;
  readonly jwt_roles_claim?: string;
  readonly jwt_user_claim?: string;
}

export interface IdentityProvider {
  readonly issuer: string;
  readonly audience: string;
  readonly keysUrl: string;
  readonly rolesClaim?: string;
  readonly userClaim?: string;
}

export const badToken = (why: string): GateError =>
  new GateError("invalid", { what: "The token was refused.", why, next: "Get a new one." });

export const expiredToken = (): GateError =>
  new GateError("expired", { what: "The token has expired.", next: "Get a new one." });

/** Undefined when no provider is configured. Throws for settings under which a JWT cannot be verified safely. */
export function identityProviderOf(settings: JwtSettings): IdentityProvider | undefined {
  const { jwt_issuer: issuer, jwt_audience: audience, jwt_keys_url: keysUrl } = settings;
  const { jwt_roles_claim: rolesClaim, jwt_user_claim: userClaim } = settings;
  if ([issuer, audience, keysUrl, rolesClaim, userClaim].every((value) => value === undefined)) return undefined;
  const what = "No JWT can be checked.";
  if (!issuer || !audience || !keysUrl) {
    const next = "Set all of http.jwt_issuer, http.jwt_audience and http.jwt_keys_url.";
    throw new GateError("bad_config", { what, next });
  }
  const { protocol, hostname } = new URL(keysUrl);
  if (protocol === "https:" || isLoopback(hostname)) return { issuer, audience, keysUrl, rolesClaim, userClaim };
  throw new GateError("bad_config", {
    what,
    why: "Keys that come over plain HTTP could be anyone's.",
    next: "Give http.jwt_keys_url an https URL.",
  });
}
