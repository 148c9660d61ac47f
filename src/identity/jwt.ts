import {
  createRemoteJWKSet,
  customFetch,
  decodeJwt,
  errors,
  type JWTPayload,
  type JWTVerifyGetKey,
  jwtVerify,
} from "jose";
import { GateError } from "../common/errors.js";
import { type Bearer, badToken, expiredToken, type IdentityProvider } from "./bearer.js";
import { jwtSubject } from "./principal.js";
import { ROLES, type Role } from "./roles.js";

/** Asymmetric only: with a shared secret, anyone who can verify a JWT can also forge one. */
const ALGORITHMS = "RS256 RS384 RS512 PS256 PS384 PS512 ES256 ES384 ES512 EdDSA Ed25519".split(" ");
const PRINTABLE_NAME = /^\P{C}{1,255}$/u;
/** Anyone can send a JWT, so the key set of a failing provider is fetched at most this often. */
const FETCH_PAUSE_MS = 2000;
/** A provider's clock may run ahead of this host's. Expiry gets no such tolerance. */
const CLOCK_SKEW_SECONDS = 30;

const keysUnavailable = (): GateError =>
  new GateError("unavailable", {
    what: "The token cannot be checked just now.",
    why: "The identity provider's key set cannot be read.",
    next: "Try again, and have the operator check http.jwt_keys_url.",
  });

function keySetAt(url: string): JWTVerifyGetKey {
  let fetchedAt = Number.NEGATIVE_INFINITY;
  const keys = createRemoteJWKSet(new URL(url), {
    [customFetch](address, options) {
      if (performance.now() - fetchedAt < FETCH_PAUSE_MS) throw keysUnavailable();
      fetchedAt = performance.now();
      return fetch(address, options);
    },
  });
  return (header, token) =>
    keys(header, token).catch((error) => {
      const isBadToken = error instanceof errors.JWKSNoMatchingKey || error instanceof errors.JWKSMultipleMatchingKeys;
      throw isBadToken ? error : keysUnavailable();
    });
}

/** Finds a claim by its full name, which may be a URL, or else by a path such as `realm_access.roles`. */
function claimOf(payload: JWTPayload, name: string): unknown {
  const member = (value: unknown, key: string): unknown =>
    Object.hasOwn(Object(value), key) ? (value as Record<string, unknown>)[key] : undefined;
  return member(payload, name) ?? name.split(".").reduce(member, payload);
}

function rolesIn(claim: unknown): Role[] {
  const listed: unknown[] = typeof claim === "string" ? claim.split(" ") : Array.isArray(claim) ? claim : [];
  return ROLES.filter((role) => listed.includes(role) || listed.includes(`ptygate:${role}`));
}

function nameIn(payload: JWTPayload, claim: string): string {
  const value = claimOf(payload, claim);
  if (typeof value === "string" && PRINTABLE_NAME.test(value)) return value;
  throw badToken(`Its ${claim} claim is missing, or is not a name.`);
}

/** Never passes on the library's message, which may quote the token. */
function toGateError(error: unknown): GateError {
  if (error instanceof GateError) return error;
  if (error instanceof errors.JWTExpired) return expiredToken();
  if (error instanceof errors.JWTClaimValidationFailed)
    return badToken(`Its ${error.claim} claim is missing or wrong.`);
  return badToken("It is not a JWT that the identity provider has signed.");
}

/** The returned function throws for an invalid or expired JWT. */
export function jwtVerifier(provider: IdentityProvider): (text: string) => Promise<Bearer> {
  const { issuer, audience, keysUrl, rolesClaim, userClaim } = provider;
  const keys = keySetAt(keysUrl);
  const options = { issuer, audience, algorithms: ALGORITHMS, requiredClaims: ["exp", "sub"] };
  return async (text) => {
    try {
      // Checked first, so that another issuer's JWT costs neither a fetch nor a signature check.
      if (decodeJwt(text).iss !== issuer) throw badToken("Its iss claim is missing or wrong.");
      const { payload } = await jwtVerify(text, keys, { ...options, clockTolerance: CLOCK_SKEW_SECONDS });
      const expiresAt = Number(payload.exp) * 1000;
      if (expiresAt <= Date.now()) throw expiredToken();
      const subject = jwtSubject(nameIn(payload, "sub"));
      const user = userClaim === undefined ? undefined : nameIn(payload, userClaim);
      const roles: Role[] = rolesClaim === undefined ? ["agent"] : rolesIn(claimOf(payload, rolesClaim));
      return { subject, name: user ?? subject, roles, expiresAt, runAs: user };
    } catch (error) {
      throw toGateError(error);
    }
  };
}
