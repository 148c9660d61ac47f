import { tryOrUndefined } from "../../common/errors.js";
import { isTable, type Table } from "../../common/plain-object.js";

/** The start of the year 2100. A client that sees it never tries to refresh a placeholder. */
export const FAR_FUTURE_MS = 4_102_444_800_000;

/** These differ after each refresh, and two runs that share a copy must agree on its placeholder. */
const CHANGING_CLAIMS = ["iat", "nbf", "jti", "at_hash", "rat", "auth_time"];

/** Not verified. Undefined if the token is not a JWT. */
export function claimsOf(token: string): Table | undefined {
  const [, payload] = /^[\w-]+\.([\w-]+)\.[\w-]+$/.exec(token) ?? [];
  const claims = payload && tryOrUndefined(() => JSON.parse(Buffer.from(payload, "base64url").toString()));
  return isTable(claims) ? claims : undefined;
}

/** Clients read their account and plan from a JWT, so its stand-in has the claims, and `placeholder` as its signature. */
export function standInFor(token: string, placeholder: string): string {
  const claims = claimsOf(token);
  if (!claims) return placeholder;
  const kept = Object.entries(claims).filter(([name]) => !CHANGING_CLAIMS.includes(name));
  const parts = [
    { alg: "none", typ: "JWT" },
    { ...Object.fromEntries(kept), exp: FAR_FUTURE_MS / 1000 },
  ];
  return [...parts.map((part) => Buffer.from(JSON.stringify(part)).toString("base64url")), placeholder].join(".");
}
