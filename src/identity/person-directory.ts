import { GateError } from "../common/errors.js";
import type { Account } from "../common/impersonation.js";
import { findAccount, isListed } from "./accounts.js";
import { type Bearer, badToken, expiredToken, identityProviderOf, type JwtSettings } from "./bearer.js";
import { isTokenSubject, localUser, tokenSubject } from "./principal.js";
import { type Person, ROLES, type Role } from "./roles.js";
import { hasExpired, TOKEN_PREFIX, type Token, type TokenStore } from "./token-store.js";

/** The users and `@groups` that have each role on a service. */
export type RoleLists = Readonly<Record<`${Role}s`, readonly string[]>>;

/** The JWT verifier for the identity provider in the settings. `key` is that provider, serialized. */
interface CachedVerifier {
  readonly key: string;
  readonly verifier: Promise<(text: string) => Promise<Bearer>>;
}

const bearerOf = ({ name, person, role, expires_at, run_as, workspace }: Token): Bearer => ({
  subject: tokenSubject(name),
  name: person,
  roles: [role],
  expiresAt: Date.parse(expires_at),
  runAs: run_as,
  workspace,
});

/** Maps users and tokens to roles. A removed role ends at the next lookup; a JWT's roles last until it expires. */
export class PersonDirectory {
  #cached: CachedVerifier | undefined;

  /** `roleLists` is absent on a per-user daemon, whose user has every role. */
  constructor(
    readonly tokens: TokenStore,
    private readonly jwtSettings: () => JwtSettings,
    private readonly roleLists?: () => RoleLists,
  ) {}

  /**
   * Undefined for a subject that no longer exists, and for a JWT subject, which only the JWT itself can prove. Token
   * names can be reused, so `signedInAt` says when the subject authenticated: a token created later is someone else's.
   */
  async find(subject: string, signedInAt: number = Number.POSITIVE_INFINITY): Promise<Person | undefined> {
    if (isTokenSubject(subject)) return this.findToken(subject, signedInAt);
    if (!this.roleLists) return subject === localUser() ? this.owner() : undefined;
    const account = await findAccount(subject);
    return account && this.forAccount(account);
  }

  /** The user that the daemon runs as. */
  owner(): Person {
    return { subject: localUser(), name: localUser(), roles: ROLES };
  }

  async forAccount(account: Account): Promise<Person> {
    const roleLists = this.roleLists?.();
    const has = (role: Role): Promise<boolean> | boolean => {
      const entries = roleLists?.[`${role}s`] ?? [];
      if (role === "agent" && entries.length === 0) return true;
      return (role === "admin" && account.uid === 0) || isListed(account, entries);
    };
    const granted = await Promise.all(ROLES.map(has));
    return { subject: account.name, name: account.name, roles: ROLES.filter((_role, index) => granted[index]) };
  }

  findToken(subject: string, signedInAt: number = Number.POSITIVE_INFINITY): Bearer | undefined {
    const token = this.tokens.all().find(({ name }) => tokenSubject(name) === subject);
    return token && !hasExpired(token) && Date.parse(token.created_at) <= signedInAt ? bearerOf(token) : undefined;
  }

  /** Undefined for an invalid or expired token or JWT. Throws when it cannot be verified. */
  tryVerifyToken(text: string): Promise<Bearer | undefined> {
    return this.verifyToken(text).catch((error) => {
      if (error instanceof GateError && ["invalid", "expired"].includes(error.code)) return undefined;
      throw error;
    });
  }

  /** Throws a `GateError` with the code `invalid` or `expired` for a token or JWT that is refused. */
  async verifyToken(text: string): Promise<Bearer> {
    const verifier = text.startsWith(TOKEN_PREFIX) ? undefined : this.#jwtVerifier();
    if (verifier) {
      const bearer = await (await verifier)(text);
      // Only a service can run shells as the user that a JWT names.
      return this.roleLists ? bearer : { ...bearer, runAs: undefined };
    }
    const token = this.tokens.findByText(text);
    if (!token) throw badToken("It is unknown here, or was revoked.");
    if (hasExpired(token)) throw expiredToken();
    return bearerOf(token);
  }

  #jwtVerifier(): CachedVerifier["verifier"] | undefined {
    const provider = identityProviderOf(this.jwtSettings());
    const key = JSON.stringify(provider);
    if (key !== this.#cached?.key) {
      this.#cached = provider && { key, verifier: import("./jwt.js").then((jwt) => jwt.jwtVerifier(provider)) };
    }
    return this.#cached?.verifier;
  }
}
